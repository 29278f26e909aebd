//! Finding a convolution, or a delta rule with its norm and gate, and making each one step.

use std::ops::Range;

use super::written::WrittenGraph;
use crate::backend::ports;
use crate::error::Result;
use crate::graph::onnx::proto::{Node, Tensor};
use crate::graph::onnx::recurrent::{CONVOLUTION, DELTA_RULE};
use crate::graph::weight_file::WeightFile;
use crate::kernels::{ConvolutionStep, DeltaStep};

pub(super) struct Convolution<'a> {
    pub(super) input: [&'a str; 1],
    first_column: usize,
    weight: &'a Tensor,
    bias: Option<&'a Tensor>,
    shape: [usize; 2],
    has_silu: bool,
    state: usize,
}

impl<'a> Convolution<'a> {
    pub(super) fn of(source: &'a WrittenGraph, node: &'a Node) -> Option<Self> {
        let [input, weight, bias, state] = source.operands(&node.output[0], CONVOLUTION)?;
        let ((input, first_column), weight) = (whole_of(source, input), source.constant(weight)?);
        let &[width @ 1..=i64::MAX, 1, taps @ 2..=i64::MAX] = &weight.dims[..] else { return None };
        Some(Self {
            input: [input],
            first_column,
            weight,
            bias: source.constant(bias),
            shape: [width as usize, taps as usize],
            has_silu: node.attribute("activation")?.s.as_deref() == Some("silu"),
            state: ports::number_of_state(state)?,
        })
    }

    pub(super) fn write(
        &self,
        source: &WrittenGraph,
        file: &mut WeightFile,
    ) -> Result<ConvolutionStep> {
        let Self { shape: [width, taps], first_column, has_silu, state, .. } = *self;
        let weight = source.exactly::<f32>(self.weight, width.saturating_mul(taps))?;
        let bias = self.bias.map_or(Ok(vec![0.0; width]), |bias| source.exactly(bias, width))?;
        let tap = |tap: usize| Vec::from_iter(weight[tap..].iter().step_by(taps).copied());
        let weights = file.append((0..taps).map(tap).chain([bias]))?;
        let columns = first_column..first_column + width;
        Ok(ConvolutionStep { columns, taps, weights, has_silu, state })
    }
}

pub(super) struct DeltaRule<'a> {
    /// The queries, keys and values together; the gate; and what writes and what forgets.
    pub(super) inputs: [&'a str; 4],
    /// The heads and their width, for the keys and for the values.
    shapes: [[usize; 2]; 2],
    first_columns: [usize; 4],
    /// The rates, the bias of forgetting, and the norm's weight.
    constants: [&'a Tensor; 3],
    epsilon: f32,
    state: usize,
}

impl<'a> DeltaRule<'a> {
    pub(super) fn giving(source: &'a WrittenGraph, value: &str) -> Option<Self> {
        let [normed, silu] = source.operands(value, "Mul")?;
        let ([by_head, _], [gate, _]) =
            (source.operands(normed, "Reshape")?, source.operands(silu, "Mul")?);
        let [recalled, norm_weight] = source.operands(by_head, "RMSNormalization")?;
        let [query, _, value, _, forget, write, state, rates, bias] =
            source.operands(recalled, DELTA_RULE)?;
        let [qkv, _] = source.operands(source.operands::<2>(query, "Reshape")?[0], "Split")?;
        let heads = |value| source.reshaped_to(value)?.last_chunk().copied();
        let parts = [qkv, gate, write, forget].map(|input| whole_of(source, input));
        Some(Self {
            inputs: parts.map(|(whole, _)| whole),
            shapes: [heads(query)?, heads(value)?],
            first_columns: parts.map(|(_, first)| first),
            constants: [
                source.constant(rates)?,
                source.constant(bias)?,
                source.constant(norm_weight)?,
            ],
            epsilon: source.producer(by_head, "RMSNormalization")?.attribute("epsilon")?.f?,
            state: ports::number_of_state(state)?,
        })
    }

    pub(super) fn write(&self, source: &WrittenGraph, file: &mut WeightFile) -> Result<DeltaStep> {
        let Self { shapes, first_columns, epsilon, state, .. } = *self;
        let [[key_heads, key_width], [value_heads, value_width]] = shapes;
        let constants = self.constants.into_iter().zip([value_heads, value_heads, value_width]);
        let constants = constants.map(|(tensor, len)| source.exactly::<f32>(tensor, len));
        let weights = file.append(constants.collect::<Result<Vec<_>>>()?)?;
        Ok(DeltaStep {
            key_heads,
            key_width,
            value_heads,
            value_width,
            first_columns,
            weights,
            epsilon,
            state,
        })
    }
}

/// The tensor that `value` is cut from, or itself; and its first column there.
fn whole_of<'a>(source: &'a WrittenGraph, value: &'a str) -> (&'a str, usize) {
    source.part_of_split(value).map_or((value, 0), |(whole, Range { start, .. })| (whole, start))
}
