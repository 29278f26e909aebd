//! The generation loop, which runs as its caller pulls.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use ndarray::{Array2, ArrayView1};

use super::answer::milliseconds;
use super::conversation::PrefillReport;
use super::model::{Lease, Loaded};
use super::request::Request;
use super::{Answer, FinishReason};
use crate::cancel::Cancel;
use crate::error::{ErrorKind, Result};
use crate::threads::on_large_stack;

/// Forced tokens in one step. Each may need a row of logits.
const MOST_FORCED: usize = 64;

/// An answer in the making. Each item is the next piece of its text, in whole characters.
///
/// Dropping it ends the answer, and frees its session for the next.
pub struct Generation {
    answer: Answer,
    /// `None` once the answer has ended or failed.
    run: Option<Run>,
}

struct Run {
    lease: Lease,
    model: Arc<Loaded>,
    request: Request,
    cancel: Cancel,
    started: Instant,
    first_token: Option<Instant>,
}

impl Generation {
    pub(super) fn new(
        model: Arc<Loaded>,
        lease: Lease,
        request: Request,
        cancel: Cancel,
        started: Instant,
    ) -> Self {
        let mut answer =
            Answer { logprobs: request.wants_logprobs.then(Vec::new), ..Answer::default() };
        answer.usage.prompt_tokens = request.plan.ids.len();
        answer.timings.load_ms = milliseconds(model.load_time);
        Self {
            answer,
            run: Some(Run { lease, model, request, cancel, started, first_token: None }),
        }
    }

    /// The answer so far.
    pub fn answer(&self) -> &Answer {
        &self.answer
    }

    /// Runs to the end, and returns the whole answer.
    ///
    /// # Errors
    ///
    /// When a picture turns out to be damaged, or the engine fails.
    pub fn finish(mut self) -> Result<Answer> {
        self.try_for_each(|piece| piece.map(drop))?;
        Ok(self.answer)
    }
}

impl Iterator for Generation {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        // Taken out, so that an error or a panic ends the answer and frees the session.
        let mut run = self.run.take()?;
        let piece = match on_large_stack(|| run.next_piece(&mut self.answer)) {
            Ok(piece) => piece,
            Err(error) => return Some(Err(error)),
        };
        self.answer.text.push_str(&piece);
        self.run = self.answer.finish_reason.is_none().then_some(run);
        (!piece.is_empty()).then_some(Ok(piece))
    }
}

impl std::iter::FusedIterator for Generation {}

impl Run {
    /// Empty only at the end.
    fn next_piece(&mut self, answer: &mut Answer) -> Result<String> {
        loop {
            answer.finish_reason = match self.advance(answer) {
                Err(error) if error.kind() == ErrorKind::Cancelled => Some(FinishReason::Cancelled),
                outcome => outcome?,
            };
            if answer.finish_reason.is_some() {
                return Ok(self.request.stream.take_rest());
            }
            let piece = self.request.stream.take_settled();
            if !piece.is_empty() {
                return Ok(piece);
            }
        }
    }

    /// One step of the decoder, and one choice.
    fn advance(&mut self, answer: &mut Answer) -> Result<Option<FinishReason>> {
        let logits = match answer.token_ids.last() {
            None => self.prefill(answer)?,
            Some(&last) => match self.feed_with_forced_tokens(last, answer)? {
                Some(logits) => logits,
                None => return Ok(self.reason_to_end(answer.token_ids.len())),
            },
        };
        let logits = logits.row(logits.nrows() - 1);
        let id = self.request.sampler.sample(contiguous(logits))?;
        self.first_token.get_or_insert_with(Instant::now);
        self.note_times(answer);
        if self.request.stop_token_ids.contains(&id) {
            answer.stop_token_id = Some(id);
            return Ok(Some(FinishReason::Stop));
        }
        self.append(id, Some(logits), answer);
        Ok(self.reason_to_end(answer.token_ids.len()))
    }

    fn prefill(&mut self, answer: &mut Answer) -> Result<Array2<f32>> {
        let (mut report, plan) = (PrefillReport::default(), &self.request.plan);
        let logits =
            self.lease.conversation().prefill(&self.model, plan, 1, &mut report, &self.cancel);
        answer.usage.cached_tokens = report.cached_tokens;
        answer.timings.vision_ms = milliseconds(report.vision);
        answer.timings.prefill_ms = milliseconds(report.decoder);
        logits
    }

    /// Feeds the last token together with those that the constraint forces after it. `None` means
    /// that they end the answer.
    fn feed_with_forced_tokens(
        &mut self,
        last: u32,
        answer: &mut Answer,
    ) -> Result<Option<Array2<f32>>> {
        let room = self.request.limit - answer.token_ids.len();
        let forced = self.request.sampler.take_forced_tokens(room.min(MOST_FORCED))?;
        let goes_on = self.reason_to_end(answer.token_ids.len() + forced.len()).is_none();

        let fed = &[&[last], &forced[..]].concat()[..forced.len() + usize::from(goes_on)];
        let rows = if self.request.wants_logprobs { fed.len() } else { goes_on.into() };
        let logits = match rows {
            0 => Array2::default((0, 0)),
            _ => self.lease.conversation().feed(
                &self.model,
                &self.request.plan,
                fed,
                rows,
                &self.cancel,
            )?,
        };
        for (index, &id) in forced.iter().enumerate() {
            self.append(id, self.request.wants_logprobs.then(|| logits.row(index)), answer);
        }
        self.note_times(answer);
        Ok(goes_on.then_some(logits))
    }

    fn append(&mut self, id: u32, logits: Option<ArrayView1<'_, f32>>, answer: &mut Answer) {
        answer.token_ids.push(id);
        answer.usage.completion_tokens += 1;
        if let (Some(entries), Some(logits)) = (&mut answer.logprobs, logits) {
            entries.extend(self.request.sampler.logprobs(contiguous(logits), id));
        }
        self.request.stream.push(&self.model.description.tokenizer.bytes(id));
    }

    fn reason_to_end(&self, tokens: usize) -> Option<FinishReason> {
        if self.request.stream.is_stopped() || self.request.sampler.is_complete() {
            return Some(FinishReason::Stop);
        }
        (tokens >= self.request.limit).then_some(FinishReason::Length)
    }

    fn note_times(&self, answer: &mut Answer) {
        if let Some(first_token) = self.first_token {
            answer.timings.first_token_ms = milliseconds(first_token - self.started);
            answer.timings.decode_ms = milliseconds(first_token.elapsed());
        }
    }
}

fn contiguous(row: ArrayView1<'_, f32>) -> &[f32] {
    row.to_slice().expect("logits are row-major")
}

impl fmt::Debug for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("answer", &self.answer).finish_non_exhaustive()
    }
}
