//! A small engine-neutral graph, and its writers.
//!
//! Every value is an f32 tensor `[rows, tokens, width]` whose width is fixed. Operations are
//! coarse, so that each writer can emit the form that its engine fuses.

mod matrix;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
#[cfg(feature = "openvino")]
pub(crate) mod openvino;
mod outliers;
mod recurrent;
mod role;
mod weight_file;

pub(crate) use matrix::Matrix;
pub(crate) use recurrent::{Convolution, DeltaHeads, DeltaRule};
pub(crate) use role::MatrixRole;

use crate::backend::Precision;

/// What a writer is asked for.
pub(crate) struct WriteOptions<'a> {
    pub(crate) precision: Precision,
    /// Called with the number of operations written so far.
    pub(crate) progress: &'a dyn Fn(usize) -> crate::Result<()>,
}

/// Nodes come after the nodes that they read.
#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<(String, Value)>,
}

/// One output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    node: usize,
    output: usize,
    pub(crate) width: usize,
}

pub(crate) struct Node {
    /// The checkpoint path of its weights, or a port's name. It need not be unique.
    name: String,
    op: Op,
}

pub(crate) enum Op {
    /// The port that has the node's name.
    Input {
        width: usize,
    },
    /// `[1, values.len() / width, width]`.
    Constant {
        values: Vec<f32>,
        width: usize,
    },
    /// `input * weight^T + bias`.
    Linear {
        input: Value,
        weight: Matrix,
        bias: Option<Vec<f32>>,
        role: MatrixRole,
    },
    LayerNorm {
        input: Value,
        weight: Vec<f32>,
        bias: Vec<f32>,
        epsilon: f32,
    },
    /// With a weight that is narrower than the input, each head of that width is normalised alone.
    RmsNorm {
        input: Value,
        weight: Vec<f32>,
        epsilon: f32,
    },
    Activation(Value, Activation),
    Add(Value, Value),
    Multiply(Value, Value),
    Scale(Value, f32),
    Clamp {
        input: Value,
        low: f32,
        high: f32,
    },
    /// Cuts the width into several outputs.
    Split {
        input: Value,
        widths: Vec<usize>,
    },
    /// Token `i` of each row becomes what token `order[i]` was.
    Reorder {
        input: Value,
        order: Vec<usize>,
    },
    /// Makes each `count` neighbouring tokens into one, `count` times as wide.
    Join {
        input: Value,
        count: usize,
    },
    /// Deals all the tokens into rows of this many, or else into one row.
    Rows {
        input: Value,
        tokens: Option<usize>,
    },
    /// `[1, n, width]`: the tokens that an i64 `[n]` port lists, counted through all rows. `n` may
    /// be zero.
    Select {
        input: Value,
        port: &'static str,
    },
    /// Turns channels `i` and `i + cos.width` of each head by one angle; a head is
    /// `2 * cos.width` wide.
    Rotary {
        input: Value,
        cos: Value,
        sin: Value,
    },
    /// Every token of a row attends to all of that row.
    Attention(Attention),
    /// Attention within each run of `bias.width` tokens of a single row; the runs become the
    /// result's rows. `bias` is `[runs, 1, tokens]`, and is added to each key's scores.
    WindowAttention {
        attention: Attention,
        bias: Value,
    },
    /// Causal attention over the keys and values of earlier steps too.
    CachedAttention(Attention, CachedLayer),
    Convolution(Convolution),
    DeltaRule(DeltaRule),
}

/// Scaled by `head_width^-0.5`. Query head `h` reads key and value head `h / (heads / kv_heads)`.
#[derive(Clone, Copy)]
pub(crate) struct Attention {
    pub(crate) query: Value,
    pub(crate) key: Value,
    pub(crate) value: Value,
    pub(crate) head_width: usize,
}

impl Attention {
    fn heads(&self) -> usize {
        self.query.width / self.head_width
    }

    fn kv_heads(&self) -> usize {
        self.key.width / self.head_width
    }
}

#[derive(Clone, Copy)]
pub(crate) struct CachedLayer {
    pub(crate) layer: usize,
    /// How many tokens a token sees, itself included.
    pub(crate) window: Option<usize>,
    /// Some runs of tokens attend both ways, which takes an explicit mask.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code))]
    pub(crate) two_way: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activation {
    Silu,
    Gelu,
    GeluTanh,
    /// `x * sigmoid(QUICK_GELU_SLOPE * x)`.
    QuickGelu,
    Sigmoid,
    Tanh,
}

const QUICK_GELU_SLOPE: f32 = 1.702;

/// Where a token is scaled to fit 8 bits: keeps one of zeros from being divided by zero, also in
/// half precision.
const SMALLEST_MAGNITUDE: f32 = 1e-4;

impl Op {
    fn inputs(&self) -> Vec<Value> {
        let of = |attention: &Attention| vec![attention.query, attention.key, attention.value];
        match self {
            Self::Input { .. } | Self::Constant { .. } => Vec::new(),
            Self::Linear { input, .. }
            | Self::LayerNorm { input, .. }
            | Self::RmsNorm { input, .. }
            | Self::Activation(input, _)
            | Self::Scale(input, _)
            | Self::Clamp { input, .. }
            | Self::Convolution(Convolution { input, .. })
            | Self::Split { input, .. }
            | Self::Reorder { input, .. }
            | Self::Join { input, .. }
            | Self::Rows { input, .. }
            | Self::Select { input, .. } => vec![*input],
            Self::Add(left, right) | Self::Multiply(left, right) => vec![*left, *right],
            Self::DeltaRule(rule) => vec![rule.qkv, rule.write, rule.forget, rule.gate],
            Self::Rotary { input, cos, sin } => vec![*input, *cos, *sin],
            Self::Attention(attention) | Self::CachedAttention(attention, _) => of(attention),
            Self::WindowAttention { attention, bias } => [of(attention), vec![*bias]].concat(),
        }
    }

    fn output_widths(&self) -> Vec<usize> {
        let width = match self {
            Self::Split { widths, .. } => return widths.clone(),
            Self::Input { width } | Self::Constant { width, .. } => *width,
            Self::Linear { weight, .. } => weight.rows(),
            Self::Join { input, count } => input.width * count,
            Self::Attention(attention)
            | Self::WindowAttention { attention, .. }
            | Self::CachedAttention(attention, _) => attention.query.width,
            Self::LayerNorm { input, .. }
            | Self::RmsNorm { input, .. }
            | Self::Activation(input, _)
            | Self::Scale(input, _)
            | Self::Clamp { input, .. }
            | Self::Convolution(Convolution { input, .. })
            | Self::DeltaRule(DeltaRule { gate: input, .. })
            | Self::Add(input, _)
            | Self::Multiply(input, _)
            | Self::Reorder { input, .. }
            | Self::Rows { input, .. }
            | Self::Select { input, .. }
            | Self::Rotary { input, .. } => input.width,
        };
        vec![width]
    }
}

/// What [`Op::Rows`] reshapes to, with -1 for the size that follows from the others.
fn shape_of_rows(input: Value, tokens: Option<usize>) -> [i64; 3] {
    let width = input.width as i64;
    tokens.map_or([1, -1, width], |tokens| [-1, tokens as i64, width])
}

impl Graph {
    /// Adds an operation and returns its first output.
    pub(crate) fn add(&mut self, name: &str, op: Op) -> Value {
        let value = Value { node: self.nodes.len(), output: 0, width: op.output_widths()[0] };
        self.nodes.push(Node { name: name.into(), op });
        value
    }

    pub(crate) fn input(&mut self, port: &str, width: usize) -> Value {
        self.add(port, Op::Input { width })
    }

    pub(crate) fn split(&mut self, name: &str, input: Value, widths: Vec<usize>) -> Vec<Value> {
        let node = self.add(name, Op::Split { input, widths: widths.clone() }).node;
        widths
            .into_iter()
            .enumerate()
            .map(|(output, width)| Value { node, output, width })
            .collect()
    }

    pub(crate) fn split_evenly(&mut self, name: &str, input: Value, count: usize) -> Vec<Value> {
        self.split(name, input, vec![input.width / count; count])
    }

    pub(crate) fn output(&mut self, port: &str, value: Value) {
        self.outputs.push((port.into(), value));
    }
}
