//! The OpenVINO IR writer.
//!
//! The plugins find their fused kernels by matching patterns of small operations, so the order and
//! spelling of those operations matter.

mod attention;
mod builder;
mod fixed_view;
mod hadamard;
mod linear;
mod ops;
mod recurrent;

use std::collections::HashMap;
use std::path::Path;

use self::builder::{Attributes, Builder, Output};
use self::fixed_view::FixedView;
use super::{Activation, Graph, Op, QUICK_GELU_SLOPE, Value, WriteOptions};
use crate::backend::Precision;
use crate::error::Result;

/// Writes `path`, and its weights beside it with the extension `bin`.
pub(crate) fn write(graph: &Graph, path: &Path, options: &WriteOptions) -> Result<()> {
    let mut writer = Writer {
        ir: Builder::new(path)?,
        precision: options.precision,
        fixed_view: FixedView::of(graph),
        lowered: Vec::new(),
        rotary_tables: HashMap::new(),
    };
    for (index, node) in graph.nodes.iter().enumerate() {
        writer.ir.scope.clone_from(&node.name);
        let outputs = writer.lower(&node.name, &node.op)?;
        writer.lowered.push(outputs);
        (options.progress)(index + 1)?;
    }
    for (port, value) in &graph.outputs {
        let output = writer.flat(*value)?;
        writer.ir.output(port, output);
    }
    writer.ir.finish()
}

struct Writer {
    ir: Builder,
    precision: Precision,
    fixed_view: Option<FixedView>,
    /// Each node's outputs.
    lowered: Vec<Vec<Lowered>>,
    /// Cosine and sine tables in the shape that turns a head, which all layers share.
    rotary_tables: HashMap<Value, Output>,
}

/// A value stays in the layout that made it, so that rotary feeds attention directly.
#[derive(Clone, Copy)]
enum Lowered {
    /// `[rows, tokens, width]`.
    Flat(Output),
    /// `[rows, heads, tokens, head_width]`.
    ByHead { output: Output, head_width: usize },
}

const SWAP_TOKENS_AND_HEADS: [i64; 4] = [0, 2, 1, 3];

impl Writer {
    fn flat(&mut self, value: Value) -> Result<Output> {
        match self.lowered[value.node][value.output] {
            Lowered::Flat(output) => Ok(output),
            Lowered::ByHead { output, .. } => {
                let by_token = self.ir.transpose(output, &SWAP_TOKENS_AND_HEADS)?;
                self.ir.reshape(by_token, &[0, 0, value.width as i64])
            }
        }
    }

    fn by_head(&mut self, value: Value, width: usize) -> Result<Output> {
        if let Lowered::ByHead { output, head_width } = self.lowered[value.node][value.output]
            && head_width == width
        {
            return Ok(output);
        }
        let flat = self.flat(value)?;
        let by_token =
            self.ir.reshape(flat, &[0, 0, (value.width / width) as i64, width as i64])?;
        self.ir.transpose(by_token, &SWAP_TOKENS_AND_HEADS)
    }

    fn lower(&mut self, name: &str, op: &Op) -> Result<Vec<Lowered>> {
        let output = match op {
            Op::Split { input, widths } => {
                let input = self.flat(*input)?;
                return Ok(self
                    .ir
                    .split(input, 2, widths)?
                    .into_iter()
                    .map(Lowered::Flat)
                    .collect());
            }
            Op::Rotary { input, cos, sin } => return Ok(vec![self.rotary(*input, *cos, *sin)?]),
            Op::Attention(attention) => return Ok(vec![self.attention(attention, None)?]),
            Op::WindowAttention { attention, bias } => {
                return Ok(vec![self.window_attention(attention, *bias)?]);
            }
            Op::RmsNorm { input, weight, epsilon } if weight.len() < input.width => {
                let (heads, head_width) = (self.by_head(*input, weight.len())?, weight.len());
                let output = self.rms_norm(heads, weight, *epsilon)?;
                return Ok(vec![Lowered::ByHead { output, head_width }]);
            }
            Op::CachedAttention(attention, cache) => {
                return Ok(vec![self.attention(attention, Some(cache))?]);
            }
            Op::Input { width } => {
                let shape = match &self.fixed_view {
                    Some(view) => format!("1,{},{width}", view.patches),
                    None => format!("?,?,{width}"),
                };
                self.ir.input(name, "f32", &shape)
            }
            Op::Constant { values, width } => {
                self.ir.floats(&[1, values.len() / width, *width], values)?
            }
            Op::Linear { input, weight, bias, role } => {
                self.linear(*input, weight, bias.as_deref(), *role)?
            }
            Op::LayerNorm { input, weight, bias, epsilon } => {
                self.layer_norm(*input, weight, bias, *epsilon)?
            }
            Op::RmsNorm { input, weight, epsilon } => {
                let input = self.flat(*input)?;
                self.rms_norm(input, weight, *epsilon)?
            }
            Op::Activation(input, activation) => self.activation(*input, *activation)?,
            Op::Scale(input, factor) => {
                let input = self.flat(*input)?;
                self.ir.with_scalar("Multiply", input, *factor)?
            }
            Op::Clamp { input, low, high } => {
                let input = self.flat(*input)?;
                self.ir.op(("Clamp", 1), &[input], &[("min", low), ("max", high)])
            }
            Op::Convolution(convolution) => self.convolution(convolution)?,
            Op::DeltaRule(rule) => self.delta_rule(rule)?,
            Op::Add(left, right) => self.binary("Add", *left, *right)?,
            Op::Multiply(left, right) => self.binary("Multiply", *left, *right)?,
            Op::Reorder { input, order } => {
                let (input, order) = (self.flat(*input)?, self.ir.sizes(order)?);
                self.ir.gather(input, order, 1)?
            }
            Op::Join { input, count } => {
                let flat = self.flat(*input)?;
                self.ir.reshape(flat, &[0, -1, (input.width * count) as i64])?
            }
            Op::Rows { input, tokens } => {
                let flat = self.flat(*input)?;
                self.ir.reshape(flat, &super::shape_of_rows(*input, *tokens))?
            }
            Op::Select { input, port } => {
                let indices = self.ir.input(port, "i64", "?");
                let flat = self.flat(*input)?;
                let one_row = self.ir.reshape(flat, &[1, -1, input.width as i64])?;
                self.ir.gather(one_row, indices, 1)?
            }
        };
        Ok(vec![Lowered::Flat(output)])
    }

    fn binary(&mut self, kind: &'static str, left: Value, right: Value) -> Result<Output> {
        let (left, right) = (self.flat(left)?, self.flat(right)?);
        Ok(self.ir.binary(kind, left, right))
    }

    fn activation(&mut self, input: Value, activation: Activation) -> Result<Output> {
        let input = [self.flat(input)?];
        let mut gelu =
            |mode: &str| self.ir.op(("Gelu", 7), &input, &[("approximation_mode", &mode)]);
        Ok(match activation {
            Activation::Gelu => gelu("ERF"),
            Activation::GeluTanh if self.fixed_view.is_some() => self.gelu_by_sigmoid(input[0])?,
            Activation::GeluTanh => gelu("TANH"),
            Activation::QuickGelu => {
                let slope = self.ir.scalar(QUICK_GELU_SLOPE)?;
                self.ir.op(("Swish", 4), &[input[0], slope], &[])
            }
            Activation::Sigmoid => self.ir.op(("Sigmoid", 1), &input, &[]),
            Activation::Tanh => self.ir.op(("Tanh", 1), &input, &[]),
            Activation::Silu => self.ir.op(("Swish", 4), &input, &[]),
        })
    }

    /// The tanh form, since `1 + tanh(z) = 2 * sigmoid(2 * z)`. The CPU plugin's sigmoid is several
    /// times as fast as its tanh, and with fixed shapes it makes one kernel of these operations.
    fn gelu_by_sigmoid(&mut self, input: Output) -> Result<Output> {
        let (ir, slope) = (&mut self.ir, (8.0 / std::f32::consts::PI).sqrt());
        let square = ir.binary("Multiply", input, input);
        let bend = ir.with_scalar("Multiply", square, 0.044_715 * slope)?;
        let factor = ir.with_scalar("Add", bend, slope)?;
        let logit = ir.binary("Multiply", input, factor);
        let share = ir.op(("Sigmoid", 1), &[logit], &[]);
        Ok(ir.binary("Multiply", input, share))
    }

    fn layer_norm(
        &mut self,
        input: Value,
        weight: &[f32],
        bias: &[f32],
        epsilon: f32,
    ) -> Result<Output> {
        let input = self.flat(input)?;
        let ir = &mut self.ir;
        let (axes, weight, bias) =
            (ir.integers(&[-1])?, ir.per_channel(weight)?, ir.per_channel(bias)?);
        let attributes: Attributes =
            &[("eps", &epsilon), ("eps_mode", &"INSIDE_SQRT"), ("normalize_variance", &true)];
        let normed = ir.op(("MVN", 6), &[input, axes], attributes);
        let scaled = ir.binary("Multiply", normed, weight);
        Ok(ir.binary("Add", scaled, bias))
    }

    fn rms_norm(&mut self, input: Output, weight: &[f32], epsilon: f32) -> Result<Output> {
        let ir = &mut self.ir;
        let squares = ir.with_scalar("Power", input, 2.0)?;
        let mean = ir.reduce("ReduceMean", squares)?;
        let mean = ir.with_scalar("Add", mean, epsilon)?;
        let size = ir.op(("Sqrt", 1), &[mean], &[]);
        let inverse = ir.with_scalar("Power", size, -1.0)?;
        let normed = ir.binary("Multiply", input, inverse);
        let weight = ir.per_channel(weight)?;
        Ok(ir.binary("Multiply", weight, normed))
    }
}
