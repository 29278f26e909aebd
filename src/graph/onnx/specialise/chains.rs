//! Writing neighbouring steps as one node, which runs them as a chain.

use super::attention::{Attention, CACHED};
use super::linear::Linear;
use super::recurrent::{Convolution, DeltaRule};
use super::written::WrittenGraph;
use crate::backend::operator::{CHAIN, DOMAIN, NODE};
use crate::error::Result;
use crate::graph::onnx::builder::Builder;
use crate::graph::onnx::proto::{Attribute, Node};
use crate::kernels::{Chain, Operation, Step};

pub(super) enum Fused<'a> {
    Linear(Linear<'a>),
    Attention(Attention<'a>),
    Convolution(Convolution<'a>),
    DeltaRule(DeltaRule<'a>),
}

impl<'a> Fused<'a> {
    /// The step that ends in `node`. Without `owns_cache`, it is one that keeps nothing.
    pub(super) fn ending_in(
        source: &'a WrittenGraph,
        node: &'a Node,
        owns_cache: bool,
    ) -> Option<Self> {
        let value = &node.output[0];
        let recurrent = || {
            let delta_rule = || DeltaRule::giving(source, value).map(Self::DeltaRule);
            Convolution::of(source, node).map(Self::Convolution).or_else(delta_rule)
        };
        let attention =
            Attention::of(source, node).filter(|_| owns_cache || node.op_type != CACHED);
        (attention.map(Self::Attention))
            .or_else(|| recurrent().filter(|_| owns_cache))
            .or_else(|| Linear::giving(source, value).map(Self::Linear))
    }

    pub(super) fn inputs(&self) -> &[&'a str] {
        match self {
            Self::Linear(linear) => &linear.inputs,
            Self::Attention(attention) => &attention.inputs,
            Self::Convolution(convolution) => &convolution.input,
            Self::DeltaRule(rule) => &rule.inputs,
        }
    }
}

/// Each step comes with the last node that it stands for. Only the last one's result is read
/// outside the chain.
pub(super) fn write(
    source: &WrittenGraph,
    fused: Vec<(&Node, Fused<'_>)>,
    onnx: &mut Builder,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let results = Vec::from_iter(fused.iter().map(|(node, _)| node.output[0].as_str()));
    let mut inputs = Vec::new();
    for &input in fused.iter().flat_map(|(_, step)| step.inputs()) {
        if !results.contains(&input) && !inputs.contains(&input) {
            inputs.push(input);
        }
    }
    let values = [&inputs[..], &results].concat();
    let number = |name: &&str| values.iter().position(|value| value == name).expect("it is listed");

    let mut steps = Vec::new();
    for (node, step) in fused {
        go_on()?;
        onnx.scope.clone_from(&node.name);
        let inputs = step.inputs().iter().map(number).collect();
        let operation = match step {
            Fused::Linear(linear) => Operation::Product(linear.write(source, &mut onnx.weights)?),
            Fused::Attention(attention) => Operation::Attention(attention.step),
            Fused::Convolution(it) => Operation::Convolution(it.write(source, &mut onnx.weights)?),
            Fused::DeltaRule(rule) => Operation::DeltaRule(rule.write(source, &mut onnx.weights)?),
        };
        steps.push(Step { inputs, frees: Vec::new(), operation });
    }
    for result in inputs.len()..values.len() {
        if let Some(last_reader) = steps.iter_mut().rfind(|step| step.inputs.contains(&result)) {
            last_reader.frees.push(result);
        }
    }
    let chain = serde_json::to_string(&Chain { steps }).expect("its keys are strings");
    let (op, output) = (format!("{DOMAIN}.{NODE}"), &results[results.len() - 1..]);
    onnx.op_into(&op, &inputs, &[Attribute::string(CHAIN, &chain)], output);
    Ok(())
}
