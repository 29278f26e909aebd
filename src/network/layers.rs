//! Layers with their weights looked up by the names that checkpoints use.

use ndarray::Array2;

use super::Projection;
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, Matrix, MatrixRole, Op, Value};

/// A linear layer, with a bias if the checkpoint has one.
pub(crate) fn linear(
    graph: &mut Graph,
    layer: &Scope<'_>,
    input: Value,
    width: usize,
    role: MatrixRole,
) -> Result<Value> {
    Ok(Projection::of(layer, width, input.width)?.apply(graph, layer.path(), input, role))
}

/// A product with a matrix that is stored as `[inputs, outputs]`.
pub(crate) fn transposed_linear(
    graph: &mut Graph,
    scope: &Scope<'_>,
    name: &str,
    input: Value,
    width: usize,
) -> Result<Value> {
    let stored = scope.tensor(name, &[input.width, width])?.to_vec();
    let stored = Array2::from_shape_vec((input.width, width), stored);
    let weight = Matrix::computed(stored.expect("its shape was checked").reversed_axes());
    let role = MatrixRole::TowerEnd;
    Ok(graph.add(scope.path(), Op::Linear { input, weight, bias: None, role }))
}

/// A normalisation over the width, with its epsilon.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Norm {
    Layer(f32),
    Rms(f32),
    /// Its weight is stored less one.
    RmsFromZero(f32),
}

impl Norm {
    pub(crate) fn apply(self, graph: &mut Graph, layer: &Scope<'_>, input: Value) -> Result<Value> {
        let (weight, epsilon) = (self.weight(layer, input.width)?, self.epsilon());
        let op = match self {
            Self::Layer(_) => {
                Op::LayerNorm { input, weight, bias: layer.vector("bias", input.width)?, epsilon }
            }
            Self::Rms(_) | Self::RmsFromZero(_) => Op::RmsNorm { input, weight, epsilon },
        };
        Ok(graph.add(layer.path(), op))
    }

    /// Normalises each head alone, and multiplies it by `gain`.
    pub(super) fn apply_by_head(
        self,
        graph: &mut Graph,
        layer: &Scope<'_>,
        input: Value,
        head_width: usize,
        gain: f32,
    ) -> Result<Value> {
        let weight = Vec::from_iter(self.weight(layer, head_width)?.iter().map(|w| w * gain));
        Ok(graph.add(layer.path(), Op::RmsNorm { input, weight, epsilon: self.epsilon() }))
    }

    pub(crate) fn epsilon(self) -> f32 {
        let (Self::Layer(epsilon) | Self::Rms(epsilon) | Self::RmsFromZero(epsilon)) = self;
        epsilon
    }

    pub(super) fn weight(self, layer: &Scope<'_>, width: usize) -> Result<Vec<f32>> {
        let mut weight = layer.vector("weight", width)?;
        if let Self::RmsFromZero(_) = self {
            weight.iter_mut().for_each(|value| *value += 1.0);
        }
        Ok(weight)
    }
}

/// Two linear layers with their widths, and an activation between them.
pub(crate) fn mlp(
    graph: &mut Graph,
    input: Value,
    [(first, inner), (second, width)]: [(Scope<'_>, usize); 2],
    activation: Activation,
    first_role: MatrixRole,
) -> Result<Value> {
    let hidden = linear(graph, &first, input, inner, first_role)?;
    let hidden = graph.add(first.path(), Op::Activation(hidden, activation));
    let role = if first_role == MatrixRole::Tower { MatrixRole::TowerDown } else { first_role };
    linear(graph, &second, hidden, width, role)
}

/// The first half of a gated MLP: `activation(gate(input)) * up(input)`.
pub(super) fn gated(
    graph: &mut Graph,
    name: &str,
    input: Value,
    gate_and_up: [Projection; 2],
    activation: Activation,
    role: MatrixRole,
) -> Value {
    let [gate, up] = gate_and_up.map(|rows| rows.apply(graph, name, input, role));
    let gate = graph.add(name, Op::Activation(gate, activation));
    graph.add(name, Op::Multiply(gate, up))
}

/// Cuts each token into `count` parts, and adds them up.
pub(crate) fn sum_parts(graph: &mut Graph, input: Value, count: usize) -> Value {
    let parts = graph.split_evenly("sum", input, count).into_iter();
    parts.reduce(|sum, part| graph.add("sum", Op::Add(sum, part))).expect("there is a part")
}

/// A square grid of tokens in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct TokenGrid {
    /// Tokens before the grid, which are dropped.
    pub(crate) skipped: usize,
    pub(crate) side: usize,
}

/// Makes each `factor` by `factor` block of the grid into one token. The blocks come row by row, or
/// else column by column.
pub(crate) fn space_to_depth(
    graph: &mut Graph,
    input: Value,
    TokenGrid { skipped, side }: TokenGrid,
    factor: usize,
    by_column: bool,
) -> Value {
    let (blocks, count) = (side / factor, factor * factor);
    let source = |index: usize| {
        let (block, within) = (index / count, index % count);
        let (major, minor) = (block / blocks, block % blocks);
        let (row, column) = if by_column { (minor, major) } else { (major, minor) };
        skipped + (row * factor + within / factor) * side + column * factor + within % factor
    };
    let order = (0..blocks * blocks * count).map(source).collect();
    let input = graph.add("space_to_depth", Op::Reorder { input, order });
    graph.add("space_to_depth", Op::Join { input, count })
}

/// The function that `key` names.
pub(crate) fn activation(config: &Config, key: &str, default: Activation) -> Result<Activation> {
    Ok(match config.get::<String>(key)?.as_deref() {
        None => default,
        Some("silu" | "swish") => Activation::Silu,
        Some("gelu") => Activation::Gelu,
        Some("gelu_pytorch_tanh" | "gelu_new") => Activation::GeluTanh,
        Some("quick_gelu") => Activation::QuickGelu,
        Some(other) => {
            bail!(UnsupportedModel, "{key} {other:?} in {} is not supported", config.place())
        }
    })
}
