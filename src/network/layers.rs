//! Layers with their weights looked up by the names that checkpoints use.

use super::Projection;
use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, Op, Role, Value};

/// A linear layer, with a bias if the checkpoint has one.
pub(crate) fn linear(
    graph: &mut Graph,
    layer: &Scope<'_>,
    input: Value,
    width: usize,
    role: Role,
) -> Result<Value> {
    Ok(Projection::of(layer, width, input.width)?.apply(graph, layer.path(), input, role))
}

/// A normalisation over the width, with its epsilon.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Norm {
    Layer(f32),
    Rms(f32),
}

impl Norm {
    pub(crate) fn apply(self, graph: &mut Graph, layer: &Scope<'_>, input: Value) -> Result<Value> {
        let weight = layer.vector("weight", input.width)?;
        let op = match self {
            Self::Layer(epsilon) => {
                Op::LayerNorm { input, weight, bias: layer.vector("bias", input.width)?, epsilon }
            }
            Self::Rms(epsilon) => Op::RmsNorm { input, weight, epsilon },
        };
        Ok(graph.add(layer.path(), op))
    }
}

/// Two linear layers with their widths, and an activation between them.
pub(crate) fn mlp(
    graph: &mut Graph,
    input: Value,
    [(first, inner), (second, width)]: [(Scope<'_>, usize); 2],
    activation: Activation,
    first_role: Role,
) -> Result<Value> {
    let hidden = linear(graph, &first, input, inner, first_role)?;
    let hidden = graph.add(first.path(), Op::Activation(hidden, activation));
    linear(graph, &second, hidden, width, Role::TowerWithOutliers)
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
