//! One request from its start to its answer, whoever runs the decoder for it.

use std::time::Instant;

use ndarray::ArrayRef2;

use super::answer::milliseconds;
use super::conversation::PrefillReport;
use super::draft::contiguous;
use super::model::LoadedModel;
use super::request::Request;
use super::{Answer, FinishReason, GenerationOptions, guess};
use crate::concurrency::Cancel;
use crate::concurrency::threads::on_large_stack;
use crate::error::{ErrorKind, Result};
use crate::feedback::Warning;
use crate::text::Message;

/// Forced tokens in one step. Each may need a row of logits.
const MOST_FORCED: usize = 64;

pub(super) struct Task {
    pub(super) request: Request,
    pub(super) answer: Answer,
    pub(super) cancel: Cancel,
    started: Instant,
    first_token: Option<Instant>,
}

/// What the decoder is to run before a task can go on.
pub(super) struct Step {
    /// The last token, those that the constraint forces after it, and any guesses.
    pub(super) fed: Vec<u32>,
    /// How many of them need logits. With none, the decoder need not run.
    pub(super) logits: usize,
    forced: Vec<u32>,
    guesses: usize,
    /// The forced tokens do not end the answer.
    goes_on: bool,
}

impl Step {
    /// The one that follows the prompt.
    pub(super) const FIRST: Self =
        Self { fed: Vec::new(), logits: 1, forced: Vec::new(), guesses: 0, goes_on: true };
}

impl Task {
    pub(super) fn new(
        model: &LoadedModel,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Self> {
        let started = Instant::now();
        let cancel = options.cancel.with_timeout(started, options.timeout_ms);
        let request = on_large_stack(|| Request::new(model, messages, options, &cancel))?;
        let mut answer = Answer {
            logprobs: request.wants_logprobs.then(Vec::new),
            warnings: request.warnings.clone(),
            dropped_messages: request.dropped.len(),
            ..Answer::default()
        };
        answer
            .warnings
            .iter()
            .for_each(|warning| log::warn!(target: Warning::LOG_TARGET, "{warning}"));
        answer.usage.prompt_tokens = request.plan.ids.len();
        answer.timings.load_ms = milliseconds(model.load_time);
        Ok(Self { request, answer, cancel, started, first_token: None })
    }

    /// Whether it can share the decoder's steps with other tasks.
    pub(super) fn is_plain(&self) -> bool {
        self.request.beams.is_none()
            && self.request.uses_cache
            && !self.request.draft.sampler.is_complete()
    }

    pub(super) fn next_step(&mut self) -> Result<Step> {
        let (draft, tokens) = (&mut self.request.draft, &self.answer.token_ids);
        let forced =
            draft.sampler.take_forced_tokens((draft.limit - tokens.len()).min(MOST_FORCED))?;
        let goes_on = draft.reason_to_end(tokens.len() + forced.len())?.is_none();
        let mut fed = [&tokens[tokens.len() - 1..], &forced].concat();
        fed.truncate(forced.len() + usize::from(goes_on));
        let logits = if self.request.wants_logprobs { fed.len() } else { goes_on.into() };
        Ok(Step { fed, logits, forced, guesses: 0, goes_on })
    }

    /// Adds the tokens that are likely to come after a step's, but no more than `most`.
    pub(super) fn guess(&self, step: &mut Step, most: usize) {
        let (Request { plan, draft, uses_cache, .. }, answer) =
            (&self.request, &self.answer.token_ids);
        if most > 0 && step.goes_on && *uses_cache {
            let tokens = [&plan.ids[..], answer, &step.forced].concat();
            let room = draft.limit - answer.len() - step.forced.len() - 1;
            let guesses = guess::guesses(&tokens, &draft.sampler);
            step.guesses = guesses.len().min(room).min(most);
            step.fed.extend(&guesses[..step.guesses]);
            step.logits += step.guesses;
        }
    }

    /// Records the step's forced tokens, and chooses one more; and another for each guess that was
    /// right. Returns how many of the fed tokens are not part of the answer.
    pub(super) fn absorb(
        &mut self,
        model: &LoadedModel,
        step: &Step,
        logits: &ArrayRef2<f32>,
    ) -> Result<usize> {
        let (draft, tokenizer) = (&mut self.request.draft, &model.description.tokenizer);
        for (index, &id) in step.forced.iter().enumerate() {
            let logits = self.request.wants_logprobs.then(|| contiguous(logits.row(index)));
            draft.record(id, logits, tokenizer, &mut self.answer);
        }
        let mut unchecked = &step.fed[step.fed.len() - step.guesses..];
        let choices = usize::from(step.goes_on) + step.guesses;
        for row in logits.nrows() - choices..logits.nrows() {
            let logits = contiguous(logits.row(row));
            let id = draft.sampler.sample(logits)?;
            draft.record(id, Some(logits), tokenizer, &mut self.answer);
            let has_ended = draft.reason_to_end(self.answer.token_ids.len())?.is_some();
            match unchecked.strip_prefix(&[id]) {
                Some(rest) if !has_ended => unchecked = rest,
                _ => break,
            }
        }
        self.answer.finish_reason = draft.reason_to_end(self.answer.token_ids.len())?;
        self.note_token();
        Ok(unchecked.len())
    }

    /// A cancel ends the answer, and is no error.
    pub(super) fn settle(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                self.answer.finish_reason = Some(FinishReason::Cancelled);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// The text that has become final since the last call.
    pub(super) fn release_text(&mut self) -> String {
        self.request.draft.release_text(&mut self.answer)
    }

    pub(super) fn note_prefill(&mut self, report: &PrefillReport) {
        self.answer.usage.cached_tokens = report.cached_tokens;
        self.answer.timings.vision_ms = milliseconds(report.vision);
        self.answer.timings.prefill_ms = milliseconds(report.decoder);
    }

    pub(super) fn note_token(&mut self) {
        let first_token = *self.first_token.get_or_insert_with(Instant::now);
        self.answer.timings.first_token_ms = milliseconds(first_token - self.started);
        self.answer.timings.decode_ms = milliseconds(first_token.elapsed());
    }
}
