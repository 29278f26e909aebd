//! Positions into the cosine and sine tables that a built graph takes.
//!
//! This is done on the host because the angles need f32, which a device may not keep.

use ndarray::Array2;

use crate::backend::tensor::TokenInputs;

#[derive(Clone, Debug)]
pub(crate) struct Rotary {
    /// Names the graph's two ports.
    pub(crate) name: &'static str,
    /// One for each pair of a head's channels.
    pub(crate) pairs: Vec<RotaryPair>,
    /// A sequence of more tokens than this takes the long frequencies, from its first token on.
    pub(crate) long_after: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RotaryPair {
    /// The position axis that it reads.
    pub(crate) axis: usize,
    pub(crate) frequency: f32,
    pub(crate) long_frequency: f32,
    /// Scales the cosine and the sine.
    pub(crate) magnitude: f32,
}

/// Among a step's extra inputs, says that its tokens are part of a long sequence.
const LONG: &str = "long_sequence";

impl Rotary {
    /// f32 `[rows, tokens, pairs]`.
    pub(crate) fn cos_port(&self) -> String {
        format!("{}_cos", self.name)
    }

    /// f32 `[rows, tokens, pairs]`.
    pub(crate) fn sin_port(&self) -> String {
        format!("{}_sin", self.name)
    }

    pub(crate) fn is_long(&self, sequence: usize) -> bool {
        self.long_after.is_some_and(|longest_short| sequence > longest_short)
    }

    pub(crate) fn mark_long(inputs: &mut TokenInputs) {
        inputs.extras.push((LONG.into(), Array2::zeros((inputs.len(), 0))));
    }

    /// `function` is the cosine or the sine.
    pub(super) fn table(&self, inputs: &TokenInputs, function: fn(f32) -> f32) -> Array2<f32> {
        let is_long = inputs.extras.iter().any(|(name, _)| name == LONG);
        Array2::from_shape_fn((inputs.len(), self.pairs.len()), |(token, pair)| {
            let pair = self.pairs[pair];
            let frequency = if is_long { pair.long_frequency } else { pair.frequency };
            function(inputs.positions[[token, pair.axis]] as f32 * frequency) * pair.magnitude
        })
    }
}
