//! A weight matrix that stays in the checkpoint until a writer reads it, a few rows at a time.

use std::ops::Range;

use ndarray::Array2;

use crate::checkpoint::StoredTensor;
use crate::quantized::{Grid, OwnGrid, Quantized};

const BLOCK_ELEMENTS: usize = 1 << 20;

/// `[outputs, inputs]`. Stacking several tensors makes one product of several.
pub(crate) struct Matrix {
    parts: Vec<StoredTensor>,
    /// Rows that no checkpoint holds in this form.
    computed: Vec<f32>,
    columns: usize,
    /// Multiply the columns as they are read, and repeat along a row. It may be empty.
    factors: Vec<f32>,
}

impl Matrix {
    /// A part's first axis counts its rows. Of each row, the first `columns` elements are used.
    pub(crate) fn stack(parts: Vec<StoredTensor>, columns: usize) -> Self {
        Self { parts, computed: Vec::new(), columns, factors: Vec::new() }
    }

    /// It stays in memory with its graph, so this is for a network's odd matrix out.
    pub(crate) fn computed(values: Array2<f32>) -> Self {
        Self {
            parts: Vec::new(),
            computed: values.iter().copied().collect(),
            columns: values.ncols(),
            factors: Vec::new(),
        }
    }

    pub(super) fn rows(&self) -> usize {
        let stored: usize = self.parts.iter().map(|part| part.shape()[0]).sum();
        stored + self.computed.len() / self.columns
    }

    pub(super) fn columns(&self) -> usize {
        self.columns
    }

    /// There are as many factors as columns, or a number that divides them.
    pub(super) fn scale_columns(&mut self, factors: &[f32]) {
        assert!(self.factors.is_empty() && self.columns.is_multiple_of(factors.len()));
        self.factors = factors.to_vec();
    }

    pub(super) fn quantized(&self, grid: Grid, group: usize) -> Quantized {
        #[cfg(feature = "onnx")]
        let grid = grid.or_bytes(|| self.blocks().next().unwrap_or_default(), self.columns, group);
        Quantized::new(self.blocks(), (self.rows(), self.columns), grid, group)
    }

    /// The grid that the checkpoint has all its rows on, if there is one.
    pub(super) fn own_grid(&self) -> Option<OwnGrid> {
        let grid = self.parts.first()?.own_grid()?;
        let fits =
            |part: &StoredTensor| part.own_grid() == Some(grid) && part.row_len() == self.columns;
        (self.parts.iter().all(fits) && self.factors.is_empty()).then_some(grid)
    }

    /// For a matrix that has an [`own_grid`](Self::own_grid).
    pub(super) fn own_levels(&self) -> Quantized {
        let mut matrix =
            Quantized::on(self.own_grid().expect("it has a grid"), self.rows(), self.columns);
        for part in &self.parts {
            pieces(part).for_each(|elements| part.read_levels(elements, &mut matrix));
        }
        matrix
    }

    /// All the elements in row-major order, in blocks of whole rows.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Vec<f32>> {
        let stored = self.parts.iter().flat_map(move |part| {
            pieces(part).map(move |elements| {
                let (block, stride) = (part.read(elements), part.row_len());
                match stride == self.columns {
                    true => block,
                    false => {
                        block.chunks(stride).flat_map(|row| &row[..self.columns]).copied().collect()
                    }
                }
            })
        });
        let computed = self.computed.chunks(BLOCK_ELEMENTS.next_multiple_of(self.columns));
        stored.chain(computed.map(Vec::from)).map(|mut block| {
            let factors = self.factors.iter().cycle();
            block.iter_mut().zip(factors).for_each(|(weight, factor)| *weight *= factor);
            block
        })
    }
}

/// A tensor's elements, a few whole rows at a time.
fn pieces(tensor: &StoredTensor) -> impl Iterator<Item = Range<usize>> {
    let (len, step) = (tensor.len(), BLOCK_ELEMENTS.next_multiple_of(tensor.row_len()));
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}
