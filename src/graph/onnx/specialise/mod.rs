//! Rewriting a quantised graph of ours so that it uses our own kernels.
//!
//! It works on the written graph, so that a shipped folder, which holds only the engine's
//! operators, gains as much as a checkpoint does. What it does not know, it copies.

mod attention;
mod linear;
mod packing;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod written;

use std::collections::HashSet;
use std::path::Path;

use self::attention::Attention;
use self::linear::Linear;
use self::written::WrittenGraph;
use super::builder::Builder;
use crate::backend::kernels::DOMAIN;
use crate::backend::ports;
use crate::error::Result;

enum Rewrite<'a> {
    Linear(Linear<'a>),
    Attention(Attention<'a>),
    Copy,
}

/// Writes `to`, and its weights beside it. `go_on` is asked before each node.
pub(crate) fn specialise(from: &Path, to: &Path, go_on: &dyn Fn() -> Result<()>) -> Result<()> {
    let source = WrittenGraph::read(from)?;
    let graph = &source.graph;
    // Our attention keeps its cache to itself. Any other must still hand it out.
    let attentions = graph.node.iter().filter(|node| Attention::of(&source, node).is_some());
    let dropped: HashSet<&str> = (attentions.flat_map(|node| &node.output))
        .filter(|output| output.starts_with(ports::PRESENT))
        .map(String::as_str)
        .collect();
    let outputs = Vec::from_iter(graph.output.iter().filter(|port| !dropped.contains(&*port.name)));

    // From the outputs back, so that each rewrite takes in as much as it can.
    let mut needed: HashSet<&str> = outputs.iter().map(|port| port.name.as_str()).collect();
    let mut rewrites = Vec::new();
    for node in graph.node.iter().rev() {
        if !node.output.iter().any(|output| needed.contains(output.as_str())) {
            continue;
        }
        let rewrite = (Attention::of(&source, node).map(Rewrite::Attention))
            .or_else(|| Linear::giving(&source, &node.output[0]).map(Rewrite::Linear))
            .unwrap_or(Rewrite::Copy);
        match &rewrite {
            Rewrite::Linear(linear) => needed.extend(linear.inputs),
            Rewrite::Attention(attention) => needed.extend(attention.inputs),
            Rewrite::Copy => needed.extend(node.input.iter().map(String::as_str)),
        }
        rewrites.push((node, rewrite));
    }

    let mut onnx = Builder::new(to)?;
    for (node, rewrite) in rewrites.into_iter().rev() {
        go_on()?;
        onnx.scope.clone_from(&node.name);
        match rewrite {
            Rewrite::Linear(linear) => linear.write(&source, &mut onnx, &node.output[0])?,
            Rewrite::Attention(attention) => attention.write(&mut onnx, &node.output[0]),
            Rewrite::Copy => onnx.graph.node.push(node.clone()),
        }
    }
    for tensor in graph.initializer.iter().filter(|tensor| needed.contains(&*tensor.name)) {
        let mut copy = tensor.clone();
        if tensor.is_external {
            copy.external_data = onnx.store([source.elements::<u8>(tensor)?])?;
        }
        onnx.graph.initializer.push(copy);
    }
    onnx.graph
        .input
        .extend(graph.input.iter().filter(|port| needed.contains(&*port.name)).cloned());
    onnx.graph.output.extend(outputs.into_iter().cloned());
    onnx.finish(source.opset, &[DOMAIN])
}
