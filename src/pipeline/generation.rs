//! The generation loop, which runs as its caller pulls.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use ndarray::Array2;

use super::answer::milliseconds;
use super::beams::Search;
use super::conversation::PrefillReport;
use super::draft::contiguous;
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
        self.run = self.answer.finish_reason.is_none().then_some(run);
        (!piece.is_empty()).then_some(Ok(piece))
    }
}

impl std::iter::FusedIterator for Generation {}

impl Run {
    /// Adds the piece to the answer too. Empty only at the end.
    fn next_piece(&mut self, answer: &mut Answer) -> Result<String> {
        if let Some(beams) = self.request.beams {
            let mut search = Search::new(beams, self.request.draft.fork(), answer.clone());
            match self.search(&mut search, answer) {
                Err(error) if error.kind() == ErrorKind::Cancelled => search.cancel(),
                outcome => outcome?,
            }
            self.lease.conversation().keep_first_row()?;
            search.report(answer);
            return Ok(answer.text.clone());
        }
        loop {
            answer.finish_reason = match self.advance(answer) {
                Err(error) if error.kind() == ErrorKind::Cancelled => Some(FinishReason::Cancelled),
                outcome => outcome?,
            };
            let piece = self.request.draft.release_text(answer);
            if !piece.is_empty() || answer.finish_reason.is_some() {
                return Ok(piece);
            }
        }
    }

    /// Runs to the end, since the best beam is not known before.
    fn search(&mut self, search: &mut Search, answer: &mut Answer) -> Result<()> {
        if search.answers().is_empty() {
            return Ok(());
        }
        let mut logits = self.prefill(answer)?;
        loop {
            let sources = search.advance(&logits, &self.model.description.tokenizer)?;
            self.first_token.get_or_insert_with(Instant::now);
            self.note_times(answer);
            if sources.is_empty() {
                return Ok(());
            }
            let (conversation, plan) = (self.lease.conversation(), &self.request.plan);
            if !self.request.uses_cache {
                conversation.forget();
            }
            logits = conversation.feed_rows(
                &self.model,
                plan,
                &sources,
                &search.answers(),
                &self.cancel,
            )?;
        }
    }

    /// One step of the decoder, and one choice.
    fn advance(&mut self, answer: &mut Answer) -> Result<Option<FinishReason>> {
        let logits = match answer.token_ids.is_empty() {
            // A constraint may allow only the empty text.
            true if self.request.draft.sampler.is_complete() => {
                return Ok(Some(FinishReason::Stop));
            }
            true => self.prefill(answer)?,
            false => match self.feed_with_forced_tokens(answer)? {
                Some(logits) => logits,
                None => return Ok(self.request.draft.reason_to_end(answer.token_ids.len())),
            },
        };
        let (draft, logits) = (&mut self.request.draft, contiguous(logits.row(logits.nrows() - 1)));
        let id = draft.sampler.sample(logits)?;
        draft.record(id, Some(logits), &self.model.description.tokenizer, answer);
        self.first_token.get_or_insert_with(Instant::now);
        self.note_times(answer);
        Ok(self.request.draft.reason_to_end(answer.token_ids.len()))
    }

    fn prefill(&mut self, answer: &mut Answer) -> Result<Array2<f32>> {
        let (mut report, plan) = (PrefillReport::default(), &self.request.plan);
        if !self.request.uses_cache {
            self.lease.conversation().forget();
        }
        let logits =
            self.lease.conversation().prefill(&self.model, plan, 1, &mut report, &self.cancel);
        answer.usage.cached_tokens = report.cached_tokens;
        answer.timings.vision_ms = milliseconds(report.vision);
        answer.timings.prefill_ms = milliseconds(report.decoder);
        logits
    }

    /// Feeds the last token together with those that the constraint forces after it. `None` means
    /// that they end the answer.
    fn feed_with_forced_tokens(&mut self, answer: &mut Answer) -> Result<Option<Array2<f32>>> {
        let (draft, tokens) = (&mut self.request.draft, answer.token_ids.len());
        let forced = draft.sampler.take_forced_tokens((draft.limit - tokens).min(MOST_FORCED))?;
        let goes_on = draft.reason_to_end(tokens + forced.len()).is_none();

        let (earlier, last) = answer.token_ids.split_at(tokens - 1);
        let fed = &[last, &forced].concat()[..forced.len() + usize::from(goes_on)];
        let wants_logprobs = self.request.wants_logprobs;
        let logits = match if wants_logprobs { fed.len() } else { goes_on.into() } {
            0 => Array2::default((0, 0)),
            rows => self.feed(earlier, fed, rows)?,
        };
        for (index, &id) in forced.iter().enumerate() {
            let logits = wants_logprobs.then(|| contiguous(logits.row(index)));
            self.request.draft.record(id, logits, &self.model.description.tokenizer, answer);
        }
        self.note_times(answer);
        Ok(goes_on.then_some(logits))
    }

    fn feed(&mut self, earlier: &[u32], new: &[u32], logits: usize) -> Result<Array2<f32>> {
        let (conversation, plan) = (self.lease.conversation(), &self.request.plan);
        if self.request.uses_cache {
            return conversation.feed(&self.model, plan, new, logits, &self.cancel);
        }
        conversation.forget();
        let whole = plan.followed_by(&[earlier, new].concat());
        conversation.prefill(&self.model, &whole, logits, &mut Default::default(), &self.cancel)
    }

    fn note_times(&self, answer: &mut Answer) {
        if let Some(first_token) = self.first_token {
            answer.timings.first_token_ms = milliseconds(first_token - self.started);
            answer.timings.decode_ms = milliseconds(first_token.elapsed());
        }
    }
}

impl fmt::Debug for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("answer", &self.answer).finish_non_exhaustive()
    }
}
