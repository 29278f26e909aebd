//! A weight matrix that stays in the checkpoint until a writer reads it, a few rows at a time.

use ndarray::Array2;

use crate::checkpoint::StoredTensor;
use crate::quantized::{Grid, Quantized};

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
        let grid = grid.or_bytes(&self.blocks().next().unwrap_or_default(), self.columns, group);
        Quantized::new(self.blocks(), self.columns, grid, group)
    }

    /// All the elements in row-major order, in blocks of whole rows.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Vec<f32>> {
        let stored = self.parts.iter().flat_map(move |part| {
            let stride = part.len() / part.shape()[0];
            let step = BLOCK_ELEMENTS.next_multiple_of(stride);
            (0..part.len()).step_by(step).map(move |start| {
                let block = part.read(start..part.len().min(start + step));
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
