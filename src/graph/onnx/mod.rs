//! The ONNX writer.

mod attention;
mod builder;
mod linear;
mod narrow;
mod own;
mod proto;
mod recurrent;
mod specialise;

use std::path::Path;

pub(crate) use specialise::{has_planes, specialise, unfused};

use self::builder::Builder;
use self::proto::{Attribute, Element};
use super::{Activation, Graph, Op, QUICK_GELU_SLOPE, Value, WriteOptions};
use crate::backend::Precision;
use crate::error::Result;

/// Which operators a graph is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// The CPU provider's fused kernels, with a KV cache that is updated in place.
    Fused,
    /// As `Fused`, with weights that are rounded for our own kernels. The engine can run it too.
    ForKernels,
    /// Plain operators that other providers have in f32, with a cache that is passed in and out.
    Portable,
}

/// Writes `path`, and its weights beside it with the extension `onnx_data`.
pub(crate) fn write(graph: &Graph, path: &Path, form: Form, options: &WriteOptions) -> Result<()> {
    let onnx = Builder::new(path)?;
    let mut writer = Writer { onnx, form, precision: options.precision, names: Vec::new() };
    for (index, node) in graph.nodes.iter().enumerate() {
        writer.onnx.scope.clone_from(&node.name);
        let outputs = writer.lower(&node.name, &node.op)?;
        writer.names.push(outputs);
        (options.progress)(index + 1)?;
    }
    for (port, value) in &graph.outputs {
        let name = writer.name(*value);
        writer.onnx.op_into("Identity", &[&name], &[], &[port]);
        writer.onnx.output(port, &[None, None, Some(value.width)]);
    }
    let opset = match form {
        Form::Fused | Form::ForKernels => 23,
        Form::Portable => 20,
    };
    writer.onnx.finish(opset, &[])
}

struct Writer {
    onnx: Builder,
    form: Form,
    precision: Precision,
    /// The ONNX names of each node's outputs.
    names: Vec<Vec<String>>,
}

impl Writer {
    fn name(&self, value: Value) -> String {
        self.names[value.node][value.output].clone()
    }

    fn lower(&mut self, name: &str, op: &Op) -> Result<Vec<String>> {
        let names = &self.names;
        let of = |value: &Value| names[value.node][value.output].as_str();
        let onnx = &mut self.onnx;
        let tokens_axis = [Attribute::int("axis", 1)];
        let output = match op {
            Op::Split { input, widths } => return Ok(onnx.split(of(input), 2, widths)),
            Op::Input { width } => onnx.input(name, Element::F32, &[None, None, Some(*width)]),
            Op::Constant { values, width } => {
                onnx.weight(Element::F32, &[1, values.len() / width, *width], [values])?
            }
            Op::LayerNorm { input, weight, bias, epsilon } => {
                let inputs = [of(input), &onnx.vector(weight)?, &onnx.vector(bias)?];
                onnx.op("LayerNormalization", &inputs, &[Attribute::float("epsilon", *epsilon)])
            }
            Op::Activation(input, Activation::Silu) => onnx.silu(of(input)),
            Op::Activation(input, Activation::Sigmoid) => onnx.op("Sigmoid", &[of(input)], &[]),
            Op::Activation(input, Activation::Tanh) => onnx.op("Tanh", &[of(input)], &[]),
            Op::Scale(input, factor) => {
                let factor = onnx.scalar(*factor);
                onnx.op("Mul", &[of(input), &factor], &[])
            }
            Op::Clamp { input, low, high } => {
                let (low, high) = (onnx.scalar(*low), onnx.scalar(*high));
                onnx.op("Clip", &[of(input), &low, &high], &[])
            }
            Op::Activation(input, Activation::QuickGelu) => {
                let slope = onnx.scalar(QUICK_GELU_SLOPE);
                let steeper = onnx.op("Mul", &[of(input), &slope], &[]);
                let gate = onnx.op("Sigmoid", &[&steeper], &[]);
                onnx.op("Mul", &[of(input), &gate], &[])
            }
            Op::Activation(input, Activation::Gelu) => onnx.op("Gelu", &[of(input)], &[]),
            Op::Activation(input, Activation::GeluTanh) => {
                onnx.op("Gelu", &[of(input)], &[Attribute::string("approximate", "tanh")])
            }
            Op::Add(left, right) => onnx.op("Add", &[of(left), of(right)], &[]),
            Op::Multiply(left, right) => onnx.op("Mul", &[of(left), of(right)], &[]),
            Op::Reorder { input, order } => {
                let order = onnx.integers(&order.iter().map(|&i| i as i64).collect::<Vec<_>>());
                onnx.op("Gather", &[of(input), &order], &tokens_axis)
            }
            Op::Join { input, count } => {
                onnx.reshape(of(input), &[0, -1, (input.width * count) as i64])
            }
            Op::Rows { input, tokens } => {
                onnx.reshape(of(input), &super::shape_of_rows(*input, *tokens))
            }
            Op::Select { input, port } => {
                let indices = onnx.input(port, Element::I64, &[None]);
                let flat = onnx.reshape(of(input), &[1, -1, input.width as i64]);
                onnx.op("Gather", &[&flat, &indices], &tokens_axis)
            }
            Op::Linear { input, weight, bias, role } => {
                self.linear(*input, weight, bias.as_deref(), *role)?
            }
            Op::RmsNorm { input, weight, epsilon } => self.rms_norm(*input, weight, *epsilon)?,
            Op::Rotary { input, cos, sin } => self.rotary(*input, *cos, *sin),
            Op::Attention(attention) => self.attention(attention),
            Op::WindowAttention { attention, bias } => self.window_attention(attention, *bias),
            Op::CachedAttention(attention, cache) => self.cached_attention(attention, cache),
            Op::Convolution(convolution) => self.convolution(convolution)?,
            Op::DeltaRule(rule) => self.delta_rule(rule)?,
        };
        Ok(vec![output])
    }

    fn rms_norm(&mut self, input: Value, weight: &[f32], epsilon: f32) -> Result<String> {
        let name = self.name(input);
        if weight.len() == input.width {
            return self.norm_last_axis(name, weight, epsilon);
        }
        let heads = self.onnx.reshape(&name, &[0, 0, -1, weight.len() as i64]);
        let normed = self.norm_last_axis(heads, weight, epsilon)?;
        Ok(self.onnx.reshape(&normed, &[0, 0, input.width as i64]))
    }

    fn norm_last_axis(&mut self, input: String, weight: &[f32], epsilon: f32) -> Result<String> {
        let onnx = &mut self.onnx;
        let weight = onnx.vector(weight)?;
        if self.form != Form::Portable {
            let epsilon = Attribute::float("epsilon", epsilon);
            return Ok(onnx.op("RMSNormalization", &[&input, &weight], &[epsilon]));
        }
        let (two, last_axis, epsilon) =
            (onnx.scalar(2.0), onnx.integers(&[-1]), onnx.scalar(epsilon));
        let squares = onnx.op("Pow", &[&input, &two], &[]);
        let mean = onnx.op("ReduceMean", &[&squares, &last_axis], &[]);
        let mean = onnx.op("Add", &[&mean, &epsilon], &[]);
        let size = onnx.op("Sqrt", &[&mean], &[]);
        let normed = onnx.op("Div", &[&input, &size], &[]);
        Ok(onnx.op("Mul", &[&normed, &weight], &[]))
    }

    fn rotary(&mut self, input: Value, cos: Value, sin: Value) -> String {
        let (width, half) = (input.width, cos.width);
        let [input, cos, sin] = [input, cos, sin].map(|value| self.name(value));
        let onnx = &mut self.onnx;
        if self.form != Form::Portable {
            let heads = Attribute::int("num_heads", width / (2 * half));
            return onnx.op("RotaryEmbedding", &[&input, &cos, &sin], &[heads]);
        }
        let [cos, sin] = [cos, sin].map(|table| onnx.reshape(&table, &[0, 0, 1, -1]));
        let heads = onnx.reshape(&input, &[0, 0, -1, 2 * half as i64]);
        let halves = onnx.split(&heads, 3, &[half, half]);
        let [low, high] = [("Sub", 0, 1), ("Add", 1, 0)].map(|(combine, own, other)| {
            let own = onnx.op("Mul", &[&halves[own], &cos], &[]);
            let other = onnx.op("Mul", &[&halves[other], &sin], &[]);
            onnx.op(combine, &[&own, &other], &[])
        });
        let turned = onnx.op("Concat", &[&low, &high], &[Attribute::int("axis", 3)]);
        onnx.reshape(&turned, &[0, 0, width as i64])
    }
}
