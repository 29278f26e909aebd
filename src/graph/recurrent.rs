//! Operations whose rows each keep a state of a fixed size from one step to the next.

use super::Value;

/// A causal convolution of each channel alone. Its state is the tokens before the step that it reads.
pub(crate) struct Convolution {
    pub(crate) input: Value,
    /// `[width, taps]`. The last tap is the token's own.
    pub(crate) weight: Vec<f32>,
    pub(crate) bias: Option<Vec<f32>>,
    pub(crate) has_silu: bool,
    /// The number of its state among the graph's.
    pub(crate) state: usize,
}

impl Convolution {
    pub(super) fn taps(&self) -> usize {
        self.weight.len() / self.input.width
    }
}

/// Value head `h` reads query and key head `h / (value_heads / key_heads)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeltaHeads {
    pub(crate) key_heads: usize,
    pub(crate) key_width: usize,
    pub(crate) value_heads: usize,
    pub(crate) value_width: usize,
}

impl DeltaHeads {
    /// Those of all queries, all keys and all values.
    pub(crate) fn widths(self) -> [usize; 3] {
        self.shapes().map(|[heads, width]| heads * width)
    }

    pub(super) fn shapes(self) -> [[usize; 2]; 3] {
        let keys = [self.key_heads, self.key_width];
        [keys, keys, [self.value_heads, self.value_width]]
    }
}

/// The gated delta rule. With `q` and `k` of unit length, each token does this to a head's matrix:
///
/// ```text
/// S *= exp(-exp(log_rate) * softplus(forget + forget_bias))
/// S += outer(k, (v - k * S) * sigmoid(write))
/// result = rms_norm(q * S / sqrt(key_width)) * silu(gate)
/// ```
pub(crate) struct DeltaRule {
    /// As [`DeltaHeads::widths`] cuts it.
    pub(crate) qkv: Value,
    /// One for each value head, as in `forget`, `log_rates` and `forget_bias`.
    pub(crate) write: Value,
    pub(crate) forget: Value,
    pub(crate) gate: Value,
    pub(crate) heads: DeltaHeads,
    pub(crate) log_rates: Vec<f32>,
    pub(crate) forget_bias: Vec<f32>,
    pub(crate) norm_weight: Vec<f32>,
    pub(crate) epsilon: f32,
    /// The number of its state among the graph's.
    pub(crate) state: usize,
}
