//! A run of products and mixers that one crew works through without a break.

use serde::{Deserialize, Serialize};

use super::attention::{AttentionStep, Caches};
use super::buffers::{Buffer, Buffers};
use super::crew::Crew;
use super::pool::Pool;
use super::product::ProductStep;
use super::simd::{InstructionSet, TileBlock};
use super::{CachedRow, ConvolutionStep, DeltaStep, NewTokens, Rows, RowsMut, Weights};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};

/// Its result is that of its last step.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chain {
    pub(crate) steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    /// Values are numbered: first the chain's inputs, and then each step's result.
    pub(crate) inputs: Vec<usize>,
    /// The results that no later step reads.
    pub(crate) frees: Vec<usize>,
    pub(crate) operation: Operation,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Operation {
    Product(ProductStep),
    Attention(AttentionStep),
    Convolution(ConvolutionStep),
    DeltaRule(DeltaStep),
}

/// A tensor `[rows, tokens, width]`.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub(crate) shape: [usize; 3],
    pub(crate) values: &'a [f32],
}

impl<'a> Operand<'a> {
    /// Those of all its rows, end to end.
    pub(super) fn tokens(self) -> Rows<'a> {
        let [rows, tokens, width] = self.shape;
        Rows::from_shape((rows * tokens, width), self.values).expect("it is as large as its shape")
    }
}

/// What the chains of one graph share. They run one at a time.
#[derive(Default)]
pub(crate) struct Workspace {
    /// It is asked before each step.
    pub(crate) cancel: Cancel,
    buffers: Buffers,
    tiles: Vec<TileBlock>,
    caches: Caches,
}

impl Workspace {
    /// Has causal attention work on these rows, and returns those that it had. It leaves their
    /// lengths as they are.
    pub(crate) fn swap_rows(
        &mut self,
        rows: Vec<CachedRow>,
        feeds: Vec<NewTokens>,
    ) -> Vec<CachedRow> {
        self.caches.feeds = feeds;
        std::mem::replace(&mut self.caches.rows, rows)
    }
}

pub(super) fn require(holds: bool, what: &str) -> Result<()> {
    if !holds {
        bail!(Engine, "a kernel's {what} do not fit");
    }
    Ok(())
}

impl Chain {
    pub(crate) fn output_shape(&self, inputs: &[Operand<'_>]) -> [usize; 3] {
        self.shapes(inputs).pop().expect("a chain has a step")
    }

    /// Of all its values. Each step gives as many tokens as its first input has.
    fn shapes(&self, inputs: &[Operand<'_>]) -> Vec<[usize; 3]> {
        let mut shapes = Vec::from_iter(inputs.iter().map(|input| input.shape));
        for step in &self.steps {
            let [rows, tokens, _] = shapes[step.inputs[0]];
            let width = match &step.operation {
                Operation::Product(product) => product.width(),
                Operation::Attention(attention) => attention.width(),
                Operation::Convolution(convolution) => convolution.columns.len(),
                Operation::DeltaRule(rule) => rule.width(),
            };
            shapes.push([rows, tokens, width]);
        }
        shapes
    }

    pub(crate) fn run(
        &self,
        (instructions, crew): (InstructionSet, &Crew),
        weights: &Weights,
        Workspace { cancel, buffers, tiles, caches }: &mut Workspace,
        inputs: &[Operand<'_>],
        output: &mut [f32],
    ) -> Result<()> {
        let pool = Pool { instructions, crew };
        let (shapes, mut results) = (self.shapes(inputs), Vec::<Buffer>::new());
        for (index, step) in self.steps.iter().enumerate() {
            cancel.check()?;
            let [rows, tokens, width] = shapes[inputs.len() + index];
            let (len, is_last) = (rows * tokens * width, index + 1 == self.steps.len());
            let mut result = if is_last { Buffer::default() } else { buffers.take(len) };
            let room = if is_last { &mut *output } else { &mut result.values_mut()[..len] };
            let room = RowsMut::from_shape((rows * tokens, width), room).expect("it has the size");
            let operands = step.inputs.iter().map(|&value| match value.checked_sub(inputs.len()) {
                None => inputs[value],
                Some(step) => Operand { shape: shapes[value], values: results[step].values() },
            });
            let operands = Vec::from_iter(operands);
            match &step.operation {
                _ if len == 0 => {}
                Operation::Product(product) => {
                    let residual = operands.get(1).map(|residual| residual.tokens());
                    product.run(pool, weights, tiles, (operands[0].tokens(), residual), room)?;
                }
                Operation::Attention(attention) => attention.run(pool, caches, &operands, room)?,
                Operation::Convolution(step) => {
                    step.run(pool, weights, caches, operands[0], room)?
                }
                Operation::DeltaRule(step) => step.run(pool, weights, caches, &operands, room)?,
            }
            results.push(result);
            for value in &step.frees {
                buffers.give_back(std::mem::take(&mut results[value - inputs.len()]));
            }
        }
        Ok(())
    }
}
