//! Layers with their weights looked up by the names that checkpoints use.

use crate::checkpoint::{Config, Scope};
use crate::error::{Result, bail};
use crate::graph::{Activation, Graph, Matrix, Op, Role, Value};

/// A linear layer, with a bias if the checkpoint has one.
pub(crate) fn linear(
    graph: &mut Graph,
    layer: &Scope<'_>,
    input: Value,
    width: usize,
    role: Role,
) -> Result<Value> {
    stacked(graph, layer.path(), &[(layer.clone(), width)], input, role)
}

/// Several linear layers over one input, as a single product.
pub(super) fn packed_linear<const N: usize>(
    graph: &mut Graph,
    parent: &Scope<'_>,
    layers: [(&str, usize); N],
    input: Value,
    role: Role,
) -> Result<[Value; N]> {
    let parts = layers.map(|(name, width)| (parent.at(name), width));
    let packed = stacked(graph, parent.path(), &parts, input, role)?;
    Ok(graph.split(parent.path(), packed, layers.map(|(_, width)| width)))
}

fn stacked(
    graph: &mut Graph,
    name: &str,
    layers: &[(Scope<'_>, usize)],
    input: Value,
    role: Role,
) -> Result<Value> {
    let mut parts = Vec::new();
    let mut bias = Vec::new();
    for (layer, width) in layers {
        parts.push(layer.tensor("weight", &[*width, input.width])?);
        if layer.has("bias") {
            bias.extend(layer.tensor("bias", &[*width])?.to_vec());
        } else {
            bias.resize(bias.len() + width, 0.0);
        }
    }
    let bias = layers.iter().any(|(layer, _)| layer.has("bias")).then_some(bias);
    let weight = Matrix::stack(parts, input.width);
    Ok(graph.add(name, Op::Linear { input, weight, bias, role }))
}

pub(super) fn layer_norm(
    graph: &mut Graph,
    layer: &Scope<'_>,
    input: Value,
    epsilon: f32,
) -> Result<Value> {
    let weight = layer.tensor("weight", &[input.width])?.to_vec();
    let bias = layer.tensor("bias", &[input.width])?.to_vec();
    Ok(graph.add(layer.path(), Op::LayerNorm { input, weight, bias, epsilon }))
}

pub(super) fn rms_norm(
    graph: &mut Graph,
    layer: &Scope<'_>,
    input: Value,
    epsilon: f32,
) -> Result<Value> {
    let weight = layer.tensor("weight", &[input.width])?.to_vec();
    Ok(graph.add(layer.path(), Op::RmsNorm { input, weight, epsilon }))
}

/// Makes each `factor` by `factor` block of a `side` by `side` grid of tokens into one token.
pub(crate) fn space_to_depth(graph: &mut Graph, input: Value, side: usize, factor: usize) -> Value {
    let (cells, count) = (side / factor, factor * factor);
    let source = |index: usize| {
        let (cell, within) = (index / count, index % count);
        let row = cell / cells * factor + within / factor;
        row * side + cell % cells * factor + within % factor
    };
    let order = (0..cells * cells * count).map(source).collect();
    let input = graph.add("space_to_depth", Op::Reorder { input, order });
    graph.add("space_to_depth", Op::Join { input, count })
}

/// The function that `hidden_act` names.
pub(super) fn activation(config: &Config, default: Activation) -> Result<Activation> {
    Ok(match config.get::<String>("hidden_act")?.as_deref() {
        None => default,
        Some("silu" | "swish") => Activation::Silu,
        Some("gelu") => Activation::Gelu,
        Some("gelu_pytorch_tanh" | "gelu_new") => Activation::GeluTanh,
        Some(other) => {
            bail!(UnsupportedModel, "hidden_act {other:?} in {} is not supported", config.place())
        }
    })
}
