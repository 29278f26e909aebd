//! Rewriting a quantised graph of ours so that it uses our own kernels.
//!
//! It works on the written graph, so that a shipped folder, which holds only the engine's
//! operators, gains as much as a checkpoint does. What it does not know it copies, and [`unfused`]
//! reports.

mod attention;
mod chains;
mod linear;
mod planes;
mod product;
mod recurrent;
#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests;
mod written;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use self::attention::{Attention, CACHED};
use self::chains::Fused;
use self::planes::Planes;
use self::written::WrittenGraph;
use super::builder::Builder;
use super::proto::Node;
use super::recurrent::{CONVOLUTION, DELTA_RULE};
use crate::backend::operator::DOMAIN;
use crate::backend::ports;
use crate::error::Result;

enum Piece<'a> {
    /// From its last step to its first.
    Chain(Vec<(&'a Node, Fused<'a>)>),
    Widened(&'a str, Planes<'a>),
    Copy(&'a Node),
}

/// Writes `to`, and its weights beside it. `go_on` is asked before each step. Without `fuses`, it
/// keeps the engine's operators, and only widens the levels that those do not take.
pub(crate) fn specialise(
    from: &Path,
    to: &Path,
    fuses: bool,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let source = WrittenGraph::read(from)?;
    let graph = &source.graph;
    // A decoder's caches and states are all ours or all the engine's. Ours do not pass
    // through the ports.
    let mut cached = graph.node.iter().filter(|node| node.op_type == CACHED).peekable();
    let owns_cache = fuses
        && cached.peek().is_some()
        && cached.all(|node| Attention::of(&source, node).is_some());
    let outputs = graph.output.iter();
    let outputs = Vec::from_iter(outputs.filter(|port| !owns_cache || port.name == ports::LOGITS));

    // From the outputs back, so that each step takes in as much as it can. A chain gives out one
    // value, so it grows only by steps that nothing after it reads.
    let mut needed: HashSet<&str> = outputs.iter().map(|port| port.name.as_str()).collect();
    let (mut pieces, mut read_after_chain) = (Vec::new(), HashSet::new());
    for node in graph.node.iter().rev() {
        if !node.output.iter().any(|output| needed.contains(output.as_str())) {
            continue;
        }
        if let Some(planes) = Planes::giving(&source, &node.output[0]) {
            pieces.push(Piece::Widened(&node.output[0], planes));
            continue;
        }
        let Some(step) = Fused::ending_in(&source, node, owns_cache).filter(|_| fuses) else {
            needed.extend(node.input.iter().map(String::as_str));
            pieces.push(Piece::Copy(node));
            continue;
        };
        let inputs = step.inputs().to_vec();
        match pieces.last_mut() {
            Some(Piece::Chain(steps)) if !read_after_chain.contains(&*node.output[0]) => {
                steps.push((node, step));
            }
            _ => {
                read_after_chain.clone_from(&needed);
                pieces.push(Piece::Chain(vec![(node, step)]));
            }
        }
        needed.extend(inputs);
    }

    let mut onnx = Builder::new(to)?;
    for piece in pieces.into_iter().rev() {
        match piece {
            Piece::Copy(node) => onnx.graph.node.push(node.clone()),
            Piece::Widened(name, planes) => {
                go_on()?;
                planes.write_widened(&source, &mut onnx, name)?;
            }
            Piece::Chain(mut steps) => {
                steps.reverse();
                chains::write(&source, steps, &mut onnx, go_on)?;
            }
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
    onnx.finish(source.opset, if fuses { &[DOMAIN] } else { &[] })
}

/// The products and mixers that a graph of ours leaves to the engine, counted by operator.
/// `None` if it leaves everything.
pub(crate) fn unfused(graph: &Path) -> Result<Option<BTreeMap<String, usize>>> {
    let (mut counts, mut has_kernels) = (BTreeMap::new(), false);
    for Node { op_type, domain, .. } in WrittenGraph::read(graph)?.graph.node {
        has_kernels |= domain == DOMAIN;
        let recurs = [CONVOLUTION, DELTA_RULE].contains(&op_type.as_str());
        if recurs || op_type.contains("MatMul") || op_type.ends_with("Attention") {
            *counts.entry(op_type).or_default() += 1;
        }
    }
    Ok(has_kernels.then_some(counts))
}

/// Whether a graph of ours has levels that the engine would have to widen as it loads them.
pub(crate) fn has_planes(graph: &Path) -> Result<bool> {
    Ok(WrittenGraph::read(graph)?.graph.node.iter().any(|node| node.op_type == "BitwiseAnd"))
}
