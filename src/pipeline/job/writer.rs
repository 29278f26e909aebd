//! One answer as it is written: what may come next, what that adds, and when it ends.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::request::{Answer, FinishReason};
use crate::sampler::{Sampler, Transcript};
use crate::text::{TextStream, Tokenizer};

pub(crate) struct AnswerWriter {
    pub(crate) answer: Answer,
    pub(super) sampler: Sampler,
    stream: TextStream,
    /// The most tokens that the answer may have.
    limit: usize,
    /// The tokens that add nothing to the text.
    hidden_ids: Arc<HashSet<u32>>,
    /// How many of the answer's first warnings are about its request.
    request_warnings: usize,
    /// Where values are converted: how many of the bytes that the model wrote the stream has had.
    converted: usize,
}

impl AnswerWriter {
    pub(crate) fn new(
        answer: Answer,
        sampler: Sampler,
        stream: TextStream,
        limit: usize,
        hidden_ids: HashSet<u32>,
    ) -> Self {
        let (request_warnings, hidden_ids) = (answer.warnings.len(), hidden_ids.into());
        Self { answer, sampler, stream, limit, hidden_ids, request_warnings, converted: 0 }
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            answer: self.answer.clone(),
            sampler: self.sampler.fork(),
            stream: self.stream.clone(),
            hidden_ids: Arc::clone(&self.hidden_ids),
            ..*self
        }
    }

    pub(crate) fn transcript(&self) -> Option<&Transcript> {
        self.sampler.transcript()
    }

    /// How many more tokens the answer may have.
    pub(super) fn room(&self) -> usize {
        self.limit - self.answer.token_ids.len()
    }

    /// Adds a token that the sampler has accepted. `logits` are those that predicted it.
    pub(super) fn record(&mut self, id: u32, logits: Option<&[f32]>, tokenizer: &Tokenizer) {
        let answer = &mut self.answer;
        if self.sampler.stop_token_ids().contains(&id) {
            answer.stop_token_id = Some(id);
            return;
        } else if self.sampler.has_left() {
            return;
        }
        answer.token_ids.push(id);
        answer.usage.completion_tokens += 1;
        let start = self.stream.len();
        if !self.hidden_ids.contains(&id) && self.sampler.transcript().is_none() {
            self.stream.push(&tokenizer.bytes(id));
        }
        if let (Some(entries), Some(logits)) = (&mut answer.logprobs, logits) {
            entries.extend(self.sampler.logprobs(logits, id, start..self.stream.len()));
        }
    }

    /// `unrecorded` tokens have been accepted by the sampler, and are not yet in the answer.
    pub(super) fn reason_to_end(&mut self, unrecorded: usize) -> Result<Option<FinishReason>> {
        let is_full = unrecorded >= self.room();
        if is_full {
            self.sampler.complete_if_whole()?;
        }
        if self.stream.is_stopped() || self.sampler.is_complete() {
            return Ok(Some(FinishReason::Stop));
        }
        Ok(is_full.then_some(FinishReason::Length))
    }

    pub(super) fn end(&mut self, reason: FinishReason) {
        self.answer.finish_reason = Some(reason);
        self.release_text();
    }

    /// Adds to the answer the text that can no longer change.
    pub(super) fn release_text(&mut self) {
        let answer = &mut self.answer;
        let has_ended = answer.finish_reason.is_some();
        if let Some(transcript) = self.sampler.transcript() {
            // A value that a limit cuts short stays as it was printed.
            let written = transcript.end_of(answer.token_ids.len());
            let range =
                self.converted..if has_ended { written } else { written.min(transcript.settled()) };
            let start = self.stream.len();
            self.stream.push(&transcript.text(range.clone()));
            self.converted = range.end;
            place_tokens(answer, transcript, range, start);
            answer.warnings.splice(self.request_warnings.., transcript.warnings());
        }
        let piece = if has_ended { self.stream.take_rest() } else { self.stream.take_settled() };
        answer.text.push_str(&piece);
        if has_ended {
            // A stop string shortens the text, and the U+FFFD for a cut character lengthens it.
            let mut end = answer.text.len();
            for entry in answer.logprobs.iter_mut().flatten().rev() {
                entry.byte_range = entry.byte_range.start.min(end)..end;
                end = entry.byte_range.start;
            }
        }
    }
}

/// Moves the byte ranges of the tokens that wrote `printed` to its text, which starts at `start`.
/// Tokens beyond it have empty ranges until their text is settled.
fn place_tokens(answer: &mut Answer, transcript: &Transcript, printed: Range<usize>, start: usize) {
    let place = |offset: usize| start + transcript.position(&printed, offset.min(printed.end));
    for (index, entry) in
        answer.logprobs.iter_mut().flat_map(|all| all.iter_mut().enumerate()).rev()
    {
        let (from, to) = (transcript.end_of(index), transcript.end_of(index + 1));
        if to < printed.start {
            break;
        }
        let first = if from < printed.start { entry.byte_range.start } else { place(from) };
        entry.byte_range = first..place(to);
    }
}
