//! Gated DeltaNet: a convolution, and then a matrix for each head that remembers values by key.

use super::ConvolutionConfig;
use super::build::Wiring;
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Convolution, DeltaHeads, DeltaRule, MatrixRole, Op, Value};
use crate::network::{Norm, Projection};

#[derive(Clone, Copy, Debug)]
pub(crate) struct DeltaNetConfig {
    convolution: ConvolutionConfig,
    heads: DeltaHeads,
}

impl DeltaNetConfig {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        config.refuse_unless("hidden_act", "silu")?;
        let heads = DeltaHeads {
            key_heads: config.require_size("linear_num_key_heads")?,
            key_width: config.require_size("linear_key_head_dim")?,
            value_heads: config.require_size("linear_num_value_heads")?,
            value_width: config.require_size("linear_value_head_dim")?,
        };
        if !heads.value_heads.is_multiple_of(heads.key_heads) {
            let place = config.place();
            bail!(
                InvalidModel,
                "linear_num_key_heads in {place} must divide linear_num_value_heads"
            );
        }
        let convolution = ConvolutionConfig::new(config, "linear_conv_kernel_dim", false)?;
        Ok(Self { convolution, heads })
    }

    pub(super) fn states(&self) -> Vec<Vec<usize>> {
        let DeltaHeads { key_width, value_heads, value_width, .. } = self.heads;
        let last_tokens = vec![self.convolution.taps - 1, self.heads.widths().iter().sum()];
        vec![last_tokens, vec![value_heads, key_width, value_width]]
    }
}

impl Wiring<'_> {
    /// What the heads recall, and the layer that turns it into an update.
    pub(super) fn recur<'w>(
        &mut self,
        &DeltaNetConfig { convolution, heads }: &DeltaNetConfig,
        layer: &Scope<'w>,
        input: Value,
    ) -> Result<(Value, Scope<'w>)> {
        let (scope, states) = (layer.at("linear_attn"), [self.next_state(), self.next_state()]);
        let (graph, name, widths) = (&mut self.graph, scope.path(), heads.widths());
        let read = |name: &str, outputs| Projection::of(&scope.at(name), outputs, input.width);
        let layers = [
            read("in_proj_qkv", widths.iter().sum())?,
            read("in_proj_z", widths[2])?,
            read("in_proj_b", heads.value_heads)?,
            read("in_proj_a", heads.value_heads)?,
        ];
        let [qkv, gate, write, forget] =
            Projection::apply_packed(layers, graph, name, input, MatrixRole::QueryKeyValue);

        let convolution = convolution.read(&scope.at("conv1d"), qkv, states[0])?;
        let qkv = graph.add(name, Op::Convolution(Convolution { has_silu: true, ..convolution }));
        // Its weight is stored as it is, also where the other norms' are stored less one.
        let norm = Norm::Rms(self.decoder.norm.epsilon());
        let rule = DeltaRule {
            qkv,
            write,
            forget,
            gate,
            heads,
            log_rates: scope.vector("A_log", heads.value_heads)?,
            forget_bias: scope.vector("dt_bias", heads.value_heads)?,
            norm_weight: norm.weight(&scope.at("norm"), heads.value_width)?,
            epsilon: norm.epsilon(),
            state: states[1],
        };
        Ok((graph.add(name, Op::DeltaRule(rule)), scope.at("out_proj")))
    }
}
