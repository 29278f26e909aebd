//! A KV cache, and the record of exactly which tokens and pictures it holds.

use std::time::{Duration, Instant};

use ndarray::Array2;

use super::model::Loaded;
use crate::backend::{DecoderState, Rotary, RowStep};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::family::{Embedding, Layout, Plan, Span, text_positions};
use crate::tensor::TokenInputs;

/// Tokens in one step of the prefill. It bounds the step's memory, and how long a cancel waits.
const CHUNK: usize = 256;

pub(crate) struct Conversation {
    state: Box<dyn DecoderState>,
    /// More than one only during a beam search, or after one that was abandoned.
    rows: usize,
    /// The first row's, and only tokens that have been through the decoder.
    ids: Vec<u32>,
    /// Those of the last plan, of which `ids` may cover only a part.
    spans: Vec<Span>,
    next_position: i64,
    /// The tokens were turned by the rotary frequencies of a long sequence.
    is_long: bool,
}

/// What a prefill did, whether or not it got to its end.
#[derive(Default)]
pub(crate) struct PrefillReport {
    pub(super) cached_tokens: usize,
    pub(super) vision: Duration,
    pub(super) decoder: Duration,
}

impl Conversation {
    pub(crate) fn new(model: &Loaded) -> Result<Self> {
        let state = model.networks.decoder.new_state()?;
        Ok(Self {
            state,
            rows: 1,
            ids: Vec::new(),
            spans: Vec::new(),
            next_position: 0,
            is_long: false,
        })
    }

    /// Makes the cache hold the plan's tokens, and returns the logits after the last `logits`.
    pub(crate) fn prefill(
        &mut self,
        model: &Loaded,
        plan: &Plan,
        logits: usize,
        report: &mut PrefillReport,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        self.keep_first_row()?;
        let (embedder, encoders) = (&*model.description.embedder, &model.networks.encoders);
        let rotary = &embedder.decoder().rotary;
        let is_long = rotary.is_long(plan.ids.len());
        let first_wanted = plan.ids.len() - logits;
        let reusable =
            if is_long == self.is_long { self.reusable(plan).min(first_wanted) } else { 0 };
        report.cached_tokens = plan.boundary_before(reusable);
        self.ids.truncate(report.cached_tokens);
        self.state.truncate(0, self.ids.len())?;
        self.spans.clone_from(&plan.spans);
        (self.is_long, self.next_position) = (is_long, plan.next_position());

        // An export picks its rotary frequencies step by step, from the step's last position.
        let is_blind = is_long && encoders.layout != Layout::Built;
        let earliest_end = rotary.long_after.filter(|_| is_blind).map_or(0, |short| short + 1);
        let mut embedding = Embedding::new(embedder, encoders, plan);
        loop {
            let end = plan.boundary_after(earliest_end.max(self.ids.len() + CHUNK));
            let (end, logits) =
                if end > first_wanted { (plan.ids.len(), logits) } else { (end, 0) };
            let inputs = embedding.embed(self.ids.len()..end, cancel);
            report.vision = embedding.vision_time;
            let started = Instant::now();
            let outcome = self.step(inputs?, logits, cancel);
            report.decoder += started.elapsed();
            if end == plan.ids.len() || outcome.is_err() {
                return outcome;
            }
        }
    }

    /// Appends tokens of the answer to `plan`, and returns the logits after the last `logits`.
    pub(crate) fn feed(
        &mut self,
        model: &Loaded,
        plan: &Plan,
        ids: &[u32],
        logits: usize,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let rotary = &model.description.embedder.decoder().rotary;
        if rotary.is_long(self.ids.len() + ids.len()) != self.is_long {
            // Every key in the cache was turned by frequencies that no longer hold.
            let whole = plan.followed_by(&[&self.ids[plan.ids.len()..], ids].concat());
            return self.prefill(model, &whole, logits, &mut PrefillReport::default(), cancel);
        }
        let positions = text_positions(self.next_position, ids.len(), plan.positions.ncols());
        let logits =
            self.step(model.networks.encoders.text(ids, positions, cancel)?, logits, cancel)?;
        self.next_position += ids.len() as i64;
        Ok(logits)
    }

    /// Makes row `i` hold `answers[i]`, which is the answer in row `sources[i]` and one more token.
    /// Returns each row's logits.
    pub(super) fn feed_rows(
        &mut self,
        model: &Loaded,
        plan: &Plan,
        sources: &[usize],
        answers: &[&[u32]],
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let (first, prompt) = (answers[0], plan.ids.len());
        let mut held = first.len() - 1;
        let is_long = model.description.embedder.decoder().rotary.is_long(prompt + first.len());
        if is_long != self.is_long || self.ids.is_empty() {
            // The whole of one answer, because its length decides the rotary frequencies.
            self.prefill(model, &plan.followed_by(first), 1, &mut Default::default(), cancel)?;
            let is_shared = |&at: &usize| answers.iter().all(|answer| answer[at] == first[at]);
            held = (0..held).take_while(is_shared).count();
            self.ids.truncate(prompt + held);
            self.state.truncate(0, prompt + held)?;
            self.select_rows(&vec![0; answers.len()])?;
        } else {
            self.select_rows(sources)?;
            self.ids[prompt..].copy_from_slice(&first[..held]);
        }

        let start = plan.next_position() + held as i64;
        let positions = text_positions(start, first.len() - held, plan.positions.ncols());
        let inputs = answers
            .iter()
            .map(|answer| model.networks.encoders.text(&answer[held..], positions.clone(), cancel));
        self.step_rows(inputs.collect::<Result<_>>()?, 1, cancel)
    }

    /// Frees the rows of a beam search.
    pub(super) fn keep_first_row(&mut self) -> Result<()> {
        self.select_rows(&[0])
    }

    /// Makes the next prefill, or the next `feed_rows`, compute every token.
    pub(super) fn forget(&mut self) {
        self.ids.clear();
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        // Selecting may copy the whole cache.
        if !sources.iter().copied().eq(0..self.rows) {
            self.state.select_rows(sources)?;
            self.rows = sources.len();
        }
        Ok(())
    }

    fn step(&mut self, inputs: TokenInputs, logits: usize, cancel: &Cancel) -> Result<Array2<f32>> {
        self.step_rows(vec![inputs], logits, cancel)
    }

    fn step_rows(
        &mut self,
        mut rows: Vec<TokenInputs>,
        logits: usize,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        cancel.check()?;
        if self.is_long {
            rows.iter_mut().for_each(Rotary::mark_long);
        }
        let steps = Vec::from_iter(rows.iter().map(|inputs| RowStep { inputs, logits }));
        let logits = self.state.step(&steps, cancel)?;
        self.ids.extend(&rows[0].ids);
        Ok(logits)
    }

    /// How many of the plan's first tokens the cache holds.
    fn reusable(&self, plan: &Plan) -> usize {
        let same_ids = self.ids.iter().zip(&plan.ids).take_while(|(held, new)| held == new).count();
        let same_spans =
            self.spans.iter().zip(&plan.spans).take_while(|(held, new)| held == new).count();
        let first_other = [&self.spans, &plan.spans].map(|spans| spans.get(same_spans));
        let starts = first_other.into_iter().flatten().map(|span| span.tokens.start);
        starts.fold(same_ids, usize::min)
    }
}
