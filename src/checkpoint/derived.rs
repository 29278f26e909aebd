//! Tensors that are made from others as they are read.

use std::ops::Range;

use super::tensor::{StoredTensor, TensorSource};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::quantized::{OwnGrid, Quantized};

impl StoredTensor {
    /// Its row `i` is this one's row `source_of(i)`. Whole rows move, so any levels stay.
    pub(super) fn reordered(
        self,
        source_of: impl Fn(usize) -> usize + Send + Sync + 'static,
    ) -> Self {
        Self::new(self.name.clone(), self.shape.clone(), Reordered { tensor: self, source_of })
    }

    pub(super) fn mapped(self, change: impl Fn(f32) -> f32 + Send + Sync + 'static) -> Self {
        Self::new(self.name.clone(), self.shape.clone(), Mapped { tensor: self, change })
    }
}

struct Reordered<F> {
    tensor: StoredTensor,
    source_of: F,
}

impl<F: Fn(usize) -> usize> Reordered<F> {
    /// Where the inner tensor has these elements, row by row.
    fn pieces(&self, elements: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let width = self.tensor.row_len();
        (elements.start / width..elements.end.div_ceil(width)).map(move |row| {
            let (start, moved) = (row * width, (self.source_of)(row) * width);
            moved + elements.start.saturating_sub(start)..moved + width.min(elements.end - start)
        })
    }
}

impl<F: Fn(usize) -> usize + Send + Sync> TensorSource for Reordered<F> {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let mut values = Vec::with_capacity(elements.len());
        for piece in self.pieces(elements) {
            values.extend(self.tensor.values(piece)?);
        }
        Ok(values)
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        self.tensor.source.check_unchanged(cancel)
    }

    fn own_grid(&self) -> Option<OwnGrid> {
        self.tensor.own_grid()
    }

    fn append_levels(&self, elements: Range<usize>, matrix: &mut Quantized) -> Result<()> {
        let mut pieces = self.pieces(elements).map(|piece| self.tensor.in_source(piece));
        pieces.try_for_each(|piece| self.tensor.source.append_levels(piece, matrix))
    }
}

struct Mapped<F> {
    tensor: StoredTensor,
    change: F,
}

impl<F: Fn(f32) -> f32 + Send + Sync> TensorSource for Mapped<F> {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        Ok(self.tensor.values(elements)?.into_iter().map(&self.change).collect())
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        self.tensor.source.check_unchanged(cancel)
    }
}
