//! The recurrent operations. Their states pass through ports, since the C API cannot copy a variable.
//!
//! A mask cannot take a token out of a state again, so each operation passes over the padding.

use super::Writer;
use super::builder::{Attributes, Builder, EXTENSION, Output};
use crate::backend::ports;
use crate::error::Result;
use crate::graph::{Convolution, DeltaHeads, DeltaRule};

/// Added to the squared length of each query and key.
const UNIT_EPSILON: f32 = 1e-6;

impl Writer {
    pub(super) fn convolution(&mut self, convolution: &Convolution) -> Result<Output> {
        let Convolution { input, weight, bias, has_silu, state } = convolution;
        let (width, taps, input) = (input.width, convolution.taps(), self.flat(*input)?);
        let (ir, [before, after]) = (&mut self.ir, ports::state(*state));
        let earlier = ir.input(&before, "f32", &format!("?,{},{width}", taps - 1));
        let all = ir.concat(&[earlier, input], 1);

        let (counts, offsets) =
            (ir.input(ports::TOKEN_COUNTS, "i64", "?,1"), Vec::from_iter(0..taps - 1));
        let offsets = ir.sizes(&offsets)?;
        let (last, axis) = (ir.binary("Add", counts, offsets), ir.integers(&[1])?);
        let kept = ir.op(("Gather", 8), &[all, last, axis], &[("batch_dims", &1)]);
        ir.output(&after, kept);

        let mut sum = bias.as_ref().map(|bias| ir.per_channel(bias)).transpose()?;
        for tap in 0..taps {
            let factors =
                ir.per_channel(&Vec::from_iter(weight[tap..].iter().step_by(taps).copied()))?;
            let tokens =
                if tap + 1 == taps { input } else { without_ends(ir, all, tap, taps - 1 - tap)? };
            let term = ir.binary("Multiply", tokens, factors);
            sum = Some(sum.map_or(term, |sum| ir.binary("Add", sum, term)));
        }
        let sum = sum.expect("it has a tap");
        Ok(if *has_silu { ir.op(("Swish", 4), &[sum], &[]) } else { sum })
    }

    pub(super) fn delta_rule(&mut self, rule: &DeltaRule) -> Result<Output> {
        let (qkv, gate) = (self.flat(rule.qkv)?, self.flat(rule.gate)?);
        let (write, forget) = (self.flat(rule.write)?, self.flat(rule.forget)?);
        let (ir, [before, after]) = (&mut self.ir, ports::state(rule.state));
        let mut inputs = ir.split(qkv, 2, &rule.heads.widths())?;
        for (part, [heads, width]) in inputs.iter_mut().zip(rule.heads.shapes()) {
            *part = ir.reshape(*part, &[0, 0, heads as i64, width as i64])?;
        }
        let DeltaHeads { key_width, value_heads, value_width, .. } = rule.heads;
        inputs.push(ir.input(
            &before,
            "f32",
            &format!("?,{value_heads},{key_width},{value_width}"),
        ));

        let rates = Vec::from_iter(rule.log_rates.iter().map(|rate| -rate.exp()));
        let (rates, bias) = (ir.per_channel(&rates)?, ir.per_channel(&rule.forget_bias)?);
        let forget = ir.binary("Add", forget, bias);
        let forget = ir.op(("SoftPlus", 4), &[forget], &[]);
        let (log_decay, share) =
            (ir.binary("Multiply", forget, rates), ir.op(("Sigmoid", 1), &[write], &[]));
        let is_token = ir.input(ports::TOKEN_MASK, "f32", "?,?,1");
        inputs.extend([log_decay, share].map(|values| ir.binary("Multiply", values, is_token)));

        let attributes: Attributes = &[
            ("fuse_qk_l2norm", &true),
            ("q_l2_norm_eps", &UNIT_EPSILON),
            ("k_l2_norm_eps", &UNIT_EPSILON),
        ];
        let outputs = ir.layer(("GatedDeltaNet", EXTENSION), &inputs, attributes, 2);
        ir.output(&after, outputs[1]);
        let normed = self.rms_norm(outputs[0], &rule.norm_weight, rule.epsilon)?;
        let normed = self.ir.reshape(normed, &[0, 0, rule.gate.width as i64])?;
        let gate = self.ir.op(("Swish", 4), &[gate], &[]);
        Ok(self.ir.binary("Multiply", normed, gate))
    }
}

/// All but some first tokens and at least one last.
fn without_ends(ir: &mut Builder, input: Output, first: usize, last: usize) -> Result<Output> {
    let (start, end, one) = (ir.sizes(&[first])?, ir.integers(&[-(last as i64)])?, ir.sizes(&[1])?);
    Ok(ir.op(("Slice", 8), &[input, start, end, one, one], &[]))
}
