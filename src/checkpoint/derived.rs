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

    /// In each row, its run `i` of `run` columns is this one's run `source_of(i)`. Any levels stay
    /// if a run is whole groups.
    pub(super) fn with_columns_reordered(
        self,
        run: usize,
        source_of: impl Fn(usize) -> usize,
    ) -> Self {
        assert!(self.row_len().is_multiple_of(run));
        let sources = (0..self.row_len() / run).map(source_of).collect();
        let (name, shape) = (self.name.clone(), self.shape.clone());
        Self::new(name, shape, ColumnsReordered { tensor: self, run, sources })
    }

    pub(super) fn mapped(self, change: impl Fn(f32) -> f32 + Send + Sync + 'static) -> Self {
        Self::new(self.name.clone(), self.shape.clone(), Mapped { tensor: self, change })
    }

    /// The same elements in the same order.
    pub(super) fn reshaped(self, shape: &[usize]) -> Self {
        assert_eq!(self.len(), shape.iter().product::<usize>());
        Self { shape: shape.to_vec(), ..self }
    }

    /// Of a matrix. Each read takes all of it, so this is for one that is read whole.
    pub(super) fn transposed(self) -> Self {
        Self::new(self.name.clone(), vec![self.shape[1], self.shape[0]], Transposed(self))
    }

    /// The rows of tensors of one shape, one after another. They keep a grid that they all have.
    pub(super) fn stacked(parts: Vec<Self>) -> Option<Self> {
        let mut shape = parts.first()?.shape.clone();
        if parts.iter().any(|part| part.shape != shape || part.len() == 0) {
            return None;
        }
        *shape.first_mut()? *= parts.len();
        Some(Self::new(parts[0].name.clone(), shape, Stacked(parts)))
    }
}

/// Each run of `len` that has any of these elements, with their places in it.
fn by_run(elements: Range<usize>, len: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (elements.start / len..elements.end.div_ceil(len)).map(move |run| {
        let start = run * len;
        (run, elements.start.saturating_sub(start)..len.min(elements.end - start))
    })
}

struct Reordered<F> {
    tensor: StoredTensor,
    source_of: F,
}

impl<F: Fn(usize) -> usize> Reordered<F> {
    /// Where the inner tensor has these elements, row by row.
    fn pieces(&self, elements: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let width = self.tensor.row_len();
        by_run(elements, width).map(move |(row, within)| {
            let moved = (self.source_of)(row) * width;
            moved + within.start..moved + within.end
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

struct ColumnsReordered {
    tensor: StoredTensor,
    run: usize,
    sources: Vec<usize>,
}

impl ColumnsReordered {
    /// `rows` have `len` items for each run.
    fn reorder<T: Copy>(&self, rows: &mut [T], len: usize) {
        for row in rows.chunks_mut(self.sources.len() * len) {
            let stored = row.to_vec();
            for (run, source) in row.chunks_mut(len).zip(&self.sources) {
                run.copy_from_slice(&stored[source * len..][..len]);
            }
        }
    }
}

impl TensorSource for ColumnsReordered {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let width = self.tensor.row_len();
        let skipped = elements.start % width;
        let mut values =
            self.tensor.values(elements.start - skipped..elements.end.next_multiple_of(width))?;
        self.reorder(&mut values, self.run);
        values.drain(..skipped);
        values.truncate(elements.len());
        Ok(values)
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        self.tensor.source.check_unchanged(cancel)
    }

    fn own_grid(&self) -> Option<OwnGrid> {
        self.tensor.own_grid().filter(|grid| self.run.is_multiple_of(grid.group))
    }

    fn append_levels(&self, elements: Range<usize>, matrix: &mut Quantized) -> Result<()> {
        let (earlier, groups) = (matrix.scales.len(), self.run / matrix.group);
        self.tensor.source.append_levels(self.tensor.in_source(elements), matrix)?;
        self.reorder(&mut matrix.levels[earlier * matrix.group..], self.run);
        self.reorder(&mut matrix.scales[earlier..], groups);
        self.reorder(&mut matrix.zero_points[earlier..], groups);
        self.reorder(matrix.offsets.get_mut(earlier..).unwrap_or_default(), groups);
        Ok(())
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

struct Stacked(Vec<StoredTensor>);

impl Stacked {
    /// The parts that have any of these elements, and where.
    fn pieces(
        &self,
        elements: Range<usize>,
    ) -> impl Iterator<Item = (&StoredTensor, Range<usize>)> {
        by_run(elements, self.0[0].len()).map(|(index, within)| (&self.0[index], within))
    }
}

impl TensorSource for Stacked {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let mut values = Vec::with_capacity(elements.len());
        for (part, piece) in self.pieces(elements) {
            values.extend(part.values(piece)?);
        }
        Ok(values)
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        self.0.iter().try_for_each(|part| part.source.check_unchanged(cancel))
    }

    fn own_grid(&self) -> Option<OwnGrid> {
        self.0[0].own_grid().filter(|&grid| self.0.iter().all(|part| part.own_grid() == Some(grid)))
    }

    fn append_levels(&self, elements: Range<usize>, matrix: &mut Quantized) -> Result<()> {
        self.pieces(elements)
            .try_for_each(|(part, piece)| part.source.append_levels(part.in_source(piece), matrix))
    }
}

struct Transposed(StoredTensor);

impl TensorSource for Transposed {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let (all, rows, columns) =
            (self.0.values(0..self.0.len())?, self.0.shape[0], self.0.shape[1]);
        Ok(elements.map(|at| all[at % rows * columns + at / rows]).collect())
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        self.0.source.check_unchanged(cancel)
    }
}
