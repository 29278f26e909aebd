//! Positions into the cosine and sine tables that a built graph takes.
//!
//! This is done on the host because the angles need f32, which a device may not keep.

use ndarray::{Array2, ArrayView2};

#[derive(Clone, Debug)]
pub(crate) struct Rotary {
    /// Names the graph's two ports.
    pub(crate) name: &'static str,
    /// For each pair of a head's channels: the position axis that it reads, and its frequency.
    pub(crate) pairs: Vec<(usize, f32)>,
}

impl Rotary {
    /// f32 `[rows, tokens, pairs]`.
    pub(crate) fn cos_port(&self) -> String {
        format!("{}_cos", self.name)
    }

    /// f32 `[rows, tokens, pairs]`.
    pub(crate) fn sin_port(&self) -> String {
        format!("{}_sin", self.name)
    }

    pub(super) fn angles(&self, positions: ArrayView2<'_, i64>) -> Array2<f32> {
        Array2::from_shape_fn((positions.nrows(), self.pairs.len()), |(token, pair)| {
            let (axis, frequency) = self.pairs[pair];
            positions[[token, axis]] as f32 * frequency
        })
    }
}
