//! The recurrent operations, as ONNX Runtime's own operators. They take no padded rows.

use super::Writer;
use super::builder::Builder;
use super::proto::{Attribute, Element};
use crate::backend::ports;
use crate::error::Result;
use crate::graph::{Convolution, DeltaHeads, DeltaRule};

pub(super) const CONVOLUTION: &str = "CausalConvWithState";
pub(super) const DELTA_RULE: &str = "GatedDeltaNet";

impl Writer {
    pub(super) fn convolution(&mut self, convolution: &Convolution) -> Result<String> {
        let Convolution { input, weight, bias, has_silu, state } = convolution;
        let (width, taps, input) = (input.width, convolution.taps(), self.name(*input));
        let onnx = &mut self.onnx;
        let weight = onnx.weight(Element::F32, &[width, 1, taps], [weight])?;
        let bias = bias.as_ref().map(|bias| onnx.vector(bias)).transpose()?.unwrap_or_default();
        let [before, after] = state_ports(onnx, *state, &[taps - 1, width]);
        let attributes = [
            Attribute::int("channels_last", 1),
            Attribute::string("activation", if *has_silu { "silu" } else { "none" }),
        ];
        let (op, output) = (format!("com.microsoft.{CONVOLUTION}"), onnx.fresh_name());
        onnx.op_into(&op, &[&input, &weight, &bias, &before], &attributes, &[&output, &after]);
        Ok(output)
    }

    pub(super) fn delta_rule(&mut self, rule: &DeltaRule) -> Result<String> {
        let [qkv, write, forget, gate] =
            [rule.qkv, rule.write, rule.forget, rule.gate].map(|value| self.name(value));
        let (onnx, heads) = (&mut self.onnx, rule.heads);
        let parts = onnx.split(&qkv, 2, &heads.widths());
        let [query, key, value] = std::array::from_fn(|part| {
            let [heads, width] = heads.shapes()[part];
            onnx.reshape(&parts[part], &[0, 0, heads as i64, width as i64])
        });
        let DeltaHeads { key_width, value_heads, value_width, .. } = heads;
        let [before, after] = state_ports(onnx, rule.state, &[value_heads, value_width, key_width]);
        let (rates, bias) = (onnx.vector(&rule.log_rates)?, onnx.vector(&rule.forget_bias)?);
        let inputs = [&query, &key, &value, "", &forget, &write, &before, &rates, &bias];
        let attributes = [
            Attribute::string("gate_activation", "softplus"),
            Attribute::string("beta_activation", "sigmoid"),
            Attribute::int("qk_l2_norm", 1),
        ];
        let (op, recalled) = (format!("com.microsoft.{DELTA_RULE}"), onnx.fresh_name());
        onnx.op_into(&op, &inputs, &attributes, &[&recalled, &after]);

        let normed = self.norm_last_axis(recalled, &rule.norm_weight, rule.epsilon)?;
        let normed = self.onnx.reshape(&normed, &[0, 0, rule.gate.width as i64]);
        let gate = self.onnx.silu(&gate);
        Ok(self.onnx.op("Mul", &[&normed, &gate], &[]))
    }
}

/// Declares a state's input and output. `shape` is that of one row.
fn state_ports(onnx: &mut Builder, state: usize, shape: &[usize]) -> [String; 2] {
    let shape = Vec::from_iter([None].into_iter().chain(shape.iter().copied().map(Some)));
    let [before, after] = ports::state(state);
    onnx.output(&after, &shape);
    [onnx.input(&before, Element::F32, &shape), after]
}
