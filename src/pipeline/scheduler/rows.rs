//! A KV cache, and the record of exactly which tokens and pictures each of its rows holds.

use ndarray::Array2;

use crate::backend::tensor::TokenInputs;
use crate::backend::{DecoderState, Rotary, RowStep, Traits};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::family::{Plan, Span};
use crate::pipeline::job::Want;
use crate::pipeline::model::LoadedModel;

pub(crate) struct KvRows {
    state: Box<dyn DecoderState>,
    rows: Vec<Held>,
}

#[derive(Clone, Default)]
struct Held {
    /// Only tokens that have been through the decoder.
    ids: Vec<u32>,
    /// Those of the last plan, of which `ids` may cover only a part.
    spans: Vec<Span>,
    /// The tokens were rotated by the frequencies of a long sequence.
    is_long: bool,
    /// It gave a NaN, which may be in its cache, where even a mask does not hide it.
    is_spoilt: bool,
}

/// The sequence that a row is to catch up with.
#[derive(Clone, Copy)]
pub(super) struct Goal<'a> {
    pub(super) plan: &'a Plan,
    pub(super) want: &'a Want,
    pub(super) is_long: bool,
}

impl Goal<'_> {
    pub(super) fn len(&self) -> usize {
        self.plan.ids.len() + self.want.after_prompt.len()
    }

    /// The tokens from here on need logits, so they must run even if a row holds them.
    pub(super) fn first_wanted(&self) -> usize {
        self.len() - self.want.logits
    }

    /// How many of its first tokens it could take over from another sequence.
    pub(super) fn usable_of(&self, other: (&[u32], &[Span]), is_long: bool) -> usize {
        let same = self.plan.shared_tokens(&self.want.after_prompt, other).min(self.first_wanted());
        if is_long == self.is_long { self.plan.boundary_before(same) } else { 0 }
    }
}

impl KvRows {
    pub(crate) fn new(model: &LoadedModel) -> Result<Self> {
        Ok(Self { state: model.networks.decoder.new_state()?, rows: vec![Held::default()] })
    }

    pub(super) fn traits(&self) -> Traits {
        self.state.traits()
    }

    pub(super) fn count(&self) -> usize {
        self.rows.len()
    }

    /// How many tokens a row holds.
    pub(super) fn len(&self, row: usize) -> usize {
        self.rows[row].ids.len()
    }

    /// How many of the goal's first tokens a row holds.
    pub(super) fn shared(&self, row: usize, goal: Goal<'_>) -> usize {
        let Held { ids, spans, is_long, is_spoilt } = &self.rows[row];
        if *is_spoilt { 0 } else { goal.usable_of((ids, spans), *is_long) }
    }

    /// How many of those it would keep if it were cut back to them.
    pub(super) fn usable(&self, row: usize, goal: Goal<'_>) -> usize {
        self.kept_by_cut(row, self.shared(row, goal))
    }

    pub(super) fn kept_by_cut(&self, row: usize, tokens: usize) -> usize {
        self.state.kept_by_cut(row, tokens)
    }

    pub(super) fn take_snapshot(&mut self, row: usize) {
        self.state.take_snapshot(row);
    }

    /// The longest usable prefix, and the row that holds it.
    pub(super) fn best_for(&self, goal: Goal<'_>) -> (usize, usize) {
        let all = (0..self.count()).map(|row| {
            let shared = self.shared(row, goal);
            (self.kept_by_cut(row, shared), !self.rows[row].is_spoilt, shared, row)
        });
        all.max().map_or((0, 0), |(usable, .., row)| (usable, row))
    }

    /// Makes row `i` what row `sources[i]` was.
    pub(super) fn select(&mut self, sources: &[usize]) -> Result<()> {
        // Selecting may copy the whole cache.
        if !sources.iter().copied().eq(0..self.count()) {
            self.state.select_rows(sources)?;
            self.rows = sources.iter().map(|&source| self.rows[source].clone()).collect();
        }
        Ok(())
    }

    /// Cuts a row back to the goal's first `tokens` tokens, or to as many as the engine can keep.
    pub(super) fn rewind(&mut self, row: usize, goal: Goal<'_>, tokens: usize) -> Result<()> {
        let held = &mut self.rows[row];
        held.is_spoilt = true;
        if tokens < held.ids.len() || tokens == 0 {
            held.ids.truncate(self.state.truncate(row, tokens)?);
        }
        held.spans.clone_from(&goal.plan.spans);
        (held.is_long, held.is_spoilt) = (goal.is_long, false);
        Ok(())
    }

    /// Takes each row's new tokens, and how many of the last need logits. Those come row after row.
    pub(super) fn step(
        &mut self,
        mut feeds: Vec<(TokenInputs, usize)>,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        cancel.check()?;
        for ((inputs, _), _) in feeds.iter_mut().zip(&self.rows).filter(|(_, row)| row.is_long) {
            Rotary::mark_long(inputs);
        }
        let steps = feeds.iter().map(|(inputs, logits)| RowStep { inputs, logits: *logits });
        let logits = self.state.step(&Vec::from_iter(steps), cancel)?;
        // A NaN in a token's state reaches every one of its logits.
        let mut are_nan = logits.outer_iter().map(|row| row.first().is_some_and(|l| l.is_nan()));
        for (row, (inputs, wanted)) in self.rows.iter_mut().zip(&feeds) {
            row.ids.extend(&inputs.ids);
            row.is_spoilt |= are_nan.by_ref().take(*wanted).filter(|&is_nan| is_nan).count() > 0;
        }
        Ok(logits)
    }
}
