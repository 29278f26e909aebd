//! The inputs of a row's tokens, kept so that its cache can be built again.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, s};

use crate::backend::tensor::TokenInputs;

/// Forked rows share the steps that they have in common.
#[derive(Clone, Default)]
pub(super) struct History {
    /// Each step, after the index of its first token.
    steps: Vec<(usize, Arc<TokenInputs>)>,
}

impl History {
    pub(super) fn len(&self) -> usize {
        self.steps.last().map_or(0, |(start, step)| start + step.len())
    }

    pub(super) fn push(&mut self, inputs: &TokenInputs) {
        if inputs.len() > 0 {
            self.steps.push((self.len(), Arc::new(inputs.clone())));
        }
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.steps.truncate(self.steps.partition_point(|(start, _)| *start < len));
        if let Some((start, step)) = self.steps.last_mut()
            && *start + step.len() > len
        {
            *step = Arc::new(step.prefix(len - *start));
        }
    }

    pub(super) fn has_runs(&self) -> bool {
        self.steps.iter().any(|(_, step)| !step.two_way.is_empty())
    }

    /// All of its tokens as one step, after as many blank ones as make `len`.
    pub(super) fn padded_to(&self, len: usize) -> TokenInputs {
        let Some((_, model)) = self.steps.first() else { return TokenInputs::default() };
        let mut padded = Self::default();
        padded.push(&blank_like(model, len - self.len()));
        self.steps.iter().for_each(|(_, step)| padded.push(step));
        padded.join(0..len)
    }

    /// The tokens of `range` as one step. If it ends inside a two-way run, it gets all of that.
    pub(super) fn join(&self, mut range: Range<usize>) -> TokenInputs {
        let first = self.steps.partition_point(|(start, step)| start + step.len() <= range.start);
        let steps = &self.steps[first..];
        let steps = &steps[..steps.partition_point(|(start, _)| *start < range.end)];
        let Some((_, model)) = steps.first().filter(|_| !range.is_empty()) else {
            return TokenInputs::default();
        };

        let runs = steps.iter().flat_map(|(start, step)| {
            step.two_way.iter().map(move |run| start + run.start..start + run.end)
        });
        let runs: Vec<_> = runs.filter(|run| range.contains(&run.start)).collect();
        range.end = runs.iter().map(|run| run.end).fold(range.end, usize::max);

        let mut joined = blank_like(model, range.len());
        joined.two_way =
            runs.iter().map(|run| run.start - range.start..run.end - range.start).collect();
        for (start, step) in steps {
            let shared = range.start.max(*start)..range.end.min(start + step.len());
            let within = |origin: usize| shared.start - origin..shared.end - origin;
            copy_tokens(step, within(*start), &mut joined, within(range.start));
        }
        joined
    }
}

/// `len` tokens of zeros, with the widths and extra inputs of `model`.
pub(super) fn blank_like(model: &TokenInputs, len: usize) -> TokenInputs {
    let zeros = |values: &Array2<f32>| Array2::zeros((len, values.ncols()));
    TokenInputs {
        ids: vec![0; len],
        embeddings: zeros(&model.embeddings),
        positions: Array2::zeros((len, model.positions.ncols())),
        extras: model.extras.iter().map(|(name, values)| (name.clone(), zeros(values))).collect(),
        two_way: Vec::new(),
    }
}

fn copy_tokens(
    source: &TokenInputs,
    from: Range<usize>,
    target: &mut TokenInputs,
    to: Range<usize>,
) {
    target.ids[to.clone()].copy_from_slice(&source.ids[from.clone()]);
    target.set_values(to.clone(), (&source.embeddings, &source.extras), from.clone());
    target.positions.slice_mut(s![to, ..]).assign(&source.positions.slice(s![from, ..]));
}
