//! A KV cache, and the record of exactly which tokens and pictures each of its rows holds.

use std::time::{Duration, Instant};

use ndarray::Array2;

use super::model::LoadedModel;
use crate::backend::tensor::TokenInputs;
use crate::backend::{DecoderState, Rotary, RowStep};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::family::{Embedding, GraphOrigin, Plan, Span, shared_tokens};

/// Tokens in one step of the prefill. It bounds the step's memory, and how long a cancel waits.
pub(crate) const CHUNK: usize = 256;
/// A step of the prefill is never cut finer than this.
pub(super) const SMALLEST_CHUNK: usize = 32;

pub(crate) struct Conversation {
    state: Box<dyn DecoderState>,
    /// More than one only during a beam search or a batch, or after one that was abandoned.
    rows: Vec<Row>,
}

#[derive(Clone, Default)]
struct Row {
    /// Only tokens that have been through the decoder.
    ids: Vec<u32>,
    /// Those of the last plan, of which `ids` may cover only a part.
    spans: Vec<Span>,
    /// The tokens were turned by the rotary frequencies of a long sequence.
    is_long: bool,
    /// It gave a NaN, which may be in its cache, where even a mask does not hide it.
    is_spoilt: bool,
}

/// A row's new tokens, and how many of the last need logits.
pub(super) type Feed = (TokenInputs, usize);

/// What a prefill did, whether or not it got to its end.
#[derive(Default)]
pub(crate) struct PrefillReport {
    pub(crate) cached_tokens: usize,
    pub(super) vision: Duration,
    pub(super) decoder: Duration,
}

impl Conversation {
    pub(crate) fn new(model: &LoadedModel) -> Result<Self> {
        Ok(Self { state: model.networks.decoder.new_state()?, rows: vec![Row::default()] })
    }

    /// How many tokens a row holds.
    pub(super) fn len(&self, row: usize) -> usize {
        self.rows[row].ids.len()
    }

    /// How many of the plan's first tokens a row holds in a form that the plan can use.
    pub(super) fn reusable(&self, row: usize, model: &LoadedModel, plan: &Plan) -> usize {
        let Row { ids, spans, is_long, is_spoilt } = &self.rows[row];
        let same = shared_tokens((ids, spans), (&plan.ids, &plan.spans));
        if !is_spoilt && *is_long == model.is_long(plan.ids.len()) { same } else { 0 }
    }

    /// Cuts a row back to what it shares with the plan's first `most` tokens, to go on with it.
    pub(super) fn rewind(
        &mut self,
        row: usize,
        model: &LoadedModel,
        plan: &Plan,
        most: usize,
    ) -> Result<()> {
        let kept = plan.boundary_before(self.reusable(row, model, plan).min(most));
        self.rows[row].ids.truncate(kept);
        self.state.truncate(row, kept)?;
        self.rows[row].is_spoilt = false;
        self.rows[row].spans.clone_from(&plan.spans);
        self.rows[row].is_long = model.is_long(plan.ids.len());
        Ok(())
    }

    /// Where a row's next step of about `tokens` tokens of the plan can end.
    pub(super) fn chunk_end(
        &self,
        row: usize,
        model: &LoadedModel,
        plan: &Plan,
        tokens: usize,
    ) -> usize {
        // A token costs more the more there are before it, and a cancel must not wait long.
        let shorter = (CHUNK * CHUNK / (CHUNK + 2 * self.len(row))).max(SMALLEST_CHUNK);
        let tokens = if self.state.is_interruptible() { tokens } else { tokens.min(shorter) };
        // An export picks its rotary frequencies step by step, from the step's last position.
        let is_blind =
            self.rows[row].is_long && model.networks.encoders.origin != GraphOrigin::Built;
        let longest_short = model.description.embedder.decoder().rotary.long_after;
        let earliest = longest_short.filter(|_| is_blind).map_or(0, |short| short + 1);
        plan.boundary_after(earliest.max(self.len(row) + tokens))
    }

    /// Makes a row hold the plan's tokens, and returns the logits after the last `logits`.
    pub(crate) fn prefill(
        &mut self,
        row: usize,
        model: &LoadedModel,
        plan: &Plan,
        logits: usize,
        report: &mut PrefillReport,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let first_wanted = plan.ids.len() - logits;
        self.rewind(row, model, plan, first_wanted)?;
        report.cached_tokens = self.len(row);
        let mut embedding =
            Embedding::new(&*model.description.embedder, &model.networks.encoders, plan);
        loop {
            let end = self.chunk_end(row, model, plan, CHUNK);
            let (end, logits) =
                if end > first_wanted { (plan.ids.len(), logits) } else { (end, 0) };
            let inputs = embedding.embed(self.len(row)..end, cancel);
            report.vision = embedding.vision_time;
            let started = Instant::now();
            let outcome = self.step_alone(row, (inputs?, logits), cancel);
            report.decoder += started.elapsed();
            if end == plan.ids.len() || outcome.is_err() {
                return outcome;
            }
        }
    }

    /// The inputs for further tokens of a row's answer. `None` if they take it past the length at
    /// which the rotary frequencies change, since no key in its cache would then hold.
    pub(super) fn continuation(
        &self,
        row: usize,
        model: &LoadedModel,
        plan: &Plan,
        ids: &[u32],
        cancel: &Cancel,
    ) -> Result<Option<TokenInputs>> {
        if model.is_long(self.len(row) + ids.len()) != self.rows[row].is_long {
            return Ok(None);
        }
        let positions = plan.answer_positions(self.len(row) - plan.ids.len(), ids.len());
        model.networks.encoders.text(ids, positions, cancel).map(Some)
    }

    /// Appends tokens of the answer to a row, and returns the logits after the last `logits`.
    pub(crate) fn feed(
        &mut self,
        row: usize,
        model: &LoadedModel,
        plan: &Plan,
        ids: &[u32],
        logits: usize,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        if let Some(inputs) = self.continuation(row, model, plan, ids, cancel)? {
            return self.step_alone(row, (inputs, logits), cancel);
        }
        let whole = plan.followed_by(&[&self.rows[row].ids[plan.ids.len()..], ids].concat());
        self.prefill(row, model, &whole, logits, &mut PrefillReport::default(), cancel)
    }

    /// How many guesses may follow a row's next `sure` tokens. They must not be what takes it past
    /// the length at which the rotary frequencies change.
    pub(super) fn room_for_guesses(&self, row: usize, model: &LoadedModel, sure: usize) -> usize {
        let longest_short = model.description.embedder.decoder().rotary.long_after;
        let room = longest_short.and_then(|short| short.checked_sub(self.len(row) + sure));
        if self.state.takes_guesses() { room.unwrap_or(usize::MAX) } else { 0 }
    }

    /// Takes back a row's last tokens.
    pub(super) fn cut(&mut self, row: usize, tokens: usize) -> Result<()> {
        let kept = self.len(row) - tokens;
        self.rows[row].ids.truncate(kept);
        self.state.truncate(row, kept)
    }

    /// Makes row `i` hold `answers[i]`, which is the answer in row `sources[i]` and one more token.
    /// Returns each row's logits.
    pub(super) fn feed_rows(
        &mut self,
        model: &LoadedModel,
        plan: &Plan,
        sources: &[usize],
        answers: &[&[u32]],
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let (first, prompt) = (answers[0], plan.ids.len());
        let mut held = first.len() - 1;
        if model.is_long(prompt + first.len()) != self.rows[0].is_long || self.len(0) == 0 {
            // The whole of one answer, because its length decides the rotary frequencies.
            let whole = plan.followed_by(first);
            self.keep_first_row()?;
            self.prefill(0, model, &whole, 1, &mut Default::default(), cancel)?;
            let is_shared = |&at: &usize| answers.iter().all(|answer| answer[at] == first[at]);
            held = (0..held).take_while(is_shared).count();
            self.rewind(0, model, &whole, prompt + held)?;
            self.select_rows(&vec![0; answers.len()])?;
        } else {
            self.select_rows(sources)?;
        }
        let positions = plan.answer_positions(held, first.len() - held);
        let feed = |answer: &&[u32]| {
            Ok((model.networks.encoders.text(&answer[held..], positions.clone(), cancel)?, 1))
        };
        self.step(answers.iter().map(feed).collect::<Result<_>>()?, cancel)
    }

    /// Frees the rows of a beam search or a batch.
    pub(super) fn keep_first_row(&mut self) -> Result<()> {
        self.select_rows(&[0])
    }

    /// Makes the next prefill, or the next `feed_rows`, compute every token.
    pub(super) fn forget(&mut self) {
        self.rows.iter_mut().for_each(|row| row.ids.clear());
    }

    pub(super) fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        // Selecting may copy the whole cache.
        if !sources.iter().copied().eq(0..self.rows.len()) {
            self.state.select_rows(sources)?;
            self.rows = sources.iter().map(|&source| self.rows[source].clone()).collect();
        }
        Ok(())
    }

    pub(super) fn row_count(&self) -> usize {
        self.rows.len()
    }

    fn step_alone(&mut self, row: usize, feed: Feed, cancel: &Cancel) -> Result<Array2<f32>> {
        let mut feeds = vec![Feed::default(); self.rows.len()];
        feeds[row] = feed;
        self.step(feeds, cancel)
    }

    /// One feed for each row. The logits come row after row.
    pub(super) fn step(&mut self, mut feeds: Vec<Feed>, cancel: &Cancel) -> Result<Array2<f32>> {
        cancel.check()?;
        for ((inputs, _), _) in feeds.iter_mut().zip(&self.rows).filter(|(_, row)| row.is_long) {
            Rotary::mark_long(inputs);
        }
        let steps = Vec::from_iter(
            feeds.iter().map(|(inputs, logits)| RowStep { inputs, logits: *logits }),
        );
        let logits = self.state.step(&steps, cancel)?;
        // A NaN in a token's state reaches every one of its logits.
        let mut are_nan =
            logits.outer_iter().map(|logits| logits.first().is_some_and(|l| l.is_nan()));
        for (row, (inputs, wanted)) in self.rows.iter_mut().zip(&feeds) {
            row.ids.extend(&inputs.ids);
            row.is_spoilt |= are_nan.by_ref().take(*wanted).filter(|&is_nan| is_nan).count() > 0;
        }
        Ok(logits)
    }
}
