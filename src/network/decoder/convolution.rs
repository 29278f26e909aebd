//! A short causal convolution between two gates.

use super::build::Wiring;
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Convolution, MatrixRole, Op, Value};
use crate::network::layers::linear;

const MOST_TAPS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ConvolutionConfig {
    /// The tokens that one result reads.
    pub(super) taps: usize,
    has_biases: bool,
}

impl ConvolutionConfig {
    /// `key` gives the taps.
    pub(crate) fn new(config: &Config, key: &str, has_biases: bool) -> Result<Self> {
        let taps = config.require_size(key)?;
        if !(2..=MOST_TAPS).contains(&taps) {
            let place = config.place();
            bail!(UnsupportedModel, "{key} in {place} is {taps}; it must be from 2 to {MOST_TAPS}");
        }
        Ok(Self { taps, has_biases })
    }

    pub(super) fn read(self, layer: &Scope<'_>, input: Value, state: usize) -> Result<Convolution> {
        let weight = layer.tensor("weight", &[input.width, 1, self.taps])?.to_vec();
        let bias = layer.biased(self.has_biases).bias("bias", input.width)?;
        Ok(Convolution { input, weight, bias, has_silu: false, state })
    }
}

impl Wiring<'_> {
    /// The gated result, and the layer that turns it into an update.
    pub(super) fn convolve<'w>(
        &mut self,
        config: &ConvolutionConfig,
        layer: &Scope<'w>,
        input: Value,
    ) -> Result<(Value, Scope<'w>)> {
        let (scope, state) = (layer.at("conv").biased(config.has_biases), self.next_state());
        let (graph, name, role) = (&mut self.graph, scope.path(), MatrixRole::QueryKeyValue);
        let packed = linear(graph, &scope.at("in_proj"), input, 3 * input.width, role)?;
        let [gate_before, gate_after, signal] = graph.split_evenly(name, packed, 3)[..] else {
            unreachable!("it was cut in three")
        };
        let gated = graph.add(name, Op::Multiply(gate_before, signal));
        let convolved =
            graph.add(name, Op::Convolution(config.read(&scope.at("conv"), gated, state)?));
        Ok((graph.add(name, Op::Multiply(gate_after, convolved)), scope.at("out_proj")))
    }
}
