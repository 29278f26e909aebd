//! A KV cache, and the record of exactly which tokens and pictures it holds.

use std::time::{Duration, Instant};

use ndarray::Array2;

use super::model::Loaded;
use crate::backend::{DecoderState, RowStep};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::family::{Embedding, Plan, Span};
use crate::tensor::TokenInputs;

/// Tokens in one step of the prefill. It bounds the step's memory, and how long a cancel waits.
const CHUNK: usize = 256;

pub(super) struct Conversation {
    state: Box<dyn DecoderState>,
    /// Only tokens that have been through the decoder.
    ids: Vec<u32>,
    /// Those of the last plan, of which `ids` may cover only a part.
    spans: Vec<Span>,
    next_position: i64,
    position_axes: usize,
}

/// What a prefill did, whether or not it got to its end.
#[derive(Default)]
pub(super) struct PrefillReport {
    pub(super) cached_tokens: usize,
    pub(super) vision: Duration,
    pub(super) decoder: Duration,
}

impl Conversation {
    pub(super) fn new(model: &Loaded) -> Result<Self> {
        let state = model.networks.decoder.new_state()?;
        Ok(Self { state, ids: Vec::new(), spans: Vec::new(), next_position: 0, position_axes: 1 })
    }

    /// Makes the cache hold the plan's tokens, and returns one row: the logits after the last.
    pub(super) fn prefill(
        &mut self,
        model: &Loaded,
        plan: &Plan,
        report: &mut PrefillReport,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        report.cached_tokens = self.reusable(plan);
        self.ids.truncate(report.cached_tokens);
        self.state.truncate(0, self.ids.len())?;
        self.spans.clone_from(&plan.spans);
        (self.next_position, self.position_axes) = (plan.next_position(), plan.positions.ncols());

        let mut embedding =
            Embedding::new(&*model.description.embedder, &model.networks.encoders, plan);
        loop {
            let end = plan.boundary_after(self.ids.len() + CHUNK).min(plan.ids.len());
            let is_last = end == plan.ids.len();
            let inputs = embedding.embed(self.ids.len()..end, cancel);
            report.vision = embedding.vision_time;
            let started = Instant::now();
            let logits = self.step(&inputs?, is_last.into(), cancel);
            report.decoder += started.elapsed();
            if is_last || logits.is_err() {
                return logits;
            }
        }
    }

    /// Appends tokens of the answer, and returns the logits after the last `logits` of them.
    pub(super) fn feed(
        &mut self,
        model: &Loaded,
        ids: &[u32],
        logits: usize,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let shape = (ids.len(), self.position_axes);
        let positions =
            Array2::from_shape_fn(shape, |(token, _)| self.next_position + token as i64);
        let logits =
            self.step(&model.networks.encoders.text(ids, positions, cancel)?, logits, cancel)?;
        self.next_position += ids.len() as i64;
        Ok(logits)
    }

    fn step(
        &mut self,
        inputs: &TokenInputs,
        logits: usize,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        cancel.check()?;
        let logits = self.state.step(&[RowStep { inputs, logits }], cancel)?;
        self.ids.extend(&inputs.ids);
        Ok(logits)
    }

    /// How many of the plan's first tokens the cache holds. The last is always run, for its logits.
    fn reusable(&self, plan: &Plan) -> usize {
        let same_ids = self.ids.iter().zip(&plan.ids).take_while(|(held, new)| held == new).count();
        let same_spans =
            self.spans.iter().zip(&plan.spans).take_while(|(held, new)| held == new).count();
        let first_other = [&self.spans, &plan.spans].map(|spans| spans.get(same_spans));
        let starts = first_other.into_iter().flatten().map(|span| span.tokens.start);
        plan.boundary_before(starts.fold(same_ids.min(plan.ids.len() - 1), usize::min))
    }
}
