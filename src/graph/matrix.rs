//! A weight matrix that stays in the checkpoint until a writer reads it, a few rows at a time.

use crate::checkpoint::StoredTensor;

const BLOCK_ELEMENTS: usize = 1 << 20;

/// `[outputs, inputs]`. Stacking several tensors makes one product of several.
pub(crate) struct Matrix {
    parts: Vec<StoredTensor>,
    columns: usize,
}

impl Matrix {
    /// Each part is read as rows of `columns` elements, whatever its own shape.
    pub(crate) fn stack(parts: Vec<StoredTensor>, columns: usize) -> Self {
        Self { parts, columns }
    }

    pub(super) fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.len() / self.columns).sum()
    }

    pub(super) fn columns(&self) -> usize {
        self.columns
    }

    /// All the elements in row-major order, in blocks of whole rows.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Vec<f32>> {
        let step = BLOCK_ELEMENTS.next_multiple_of(self.columns);
        self.parts.iter().flat_map(move |part| {
            (0..part.len()).step_by(step).map(move |start| {
                let elements = start..part.len().min(start + step);
                let block = part.read(elements.clone());
                part.release(elements);
                block
            })
        })
    }
}
