//! One answer as it is written: what may come next, what that adds, and when it ends.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView1;

use super::{Answer, FinishReason};
use crate::error::Result;
use crate::sampler::{Sampler, Transcript};
use crate::text::{TextStream, Tokenizer};

pub(super) struct Draft {
    pub(super) sampler: Sampler,
    pub(super) stream: TextStream,
    /// The most tokens that the answer may have.
    pub(super) limit: usize,
    /// The tokens that add nothing to the text.
    pub(super) hidden_ids: Arc<HashSet<u32>>,
    /// How many of the answer's first warnings are about its request.
    pub(super) request_warnings: usize,
    /// Where values are converted: how many of the bytes that the model wrote the stream has had.
    pub(super) converted: usize,
    pub(super) opens_with_space: bool,
}

impl Draft {
    pub(super) fn fork(&self) -> Self {
        Self {
            sampler: self.sampler.fork(),
            stream: self.stream.clone(),
            hidden_ids: Arc::clone(&self.hidden_ids),
            ..*self
        }
    }

    /// Adds a token that the sampler has accepted. `logits` are those that predicted it.
    pub(super) fn record(
        &mut self,
        id: u32,
        logits: Option<&[f32]>,
        tokenizer: &Tokenizer,
        answer: &mut Answer,
    ) {
        if self.sampler.stop_token_ids().contains(&id) {
            answer.stop_token_id = Some(id);
            return;
        } else if self.sampler.has_left() {
            return;
        }
        self.opens_with_space |=
            answer.token_ids.is_empty() && tokenizer.bytes(id).starts_with(b" ");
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

    /// For an answer that has this many tokens.
    pub(super) fn reason_to_end(&mut self, tokens: usize) -> Result<Option<FinishReason>> {
        if tokens >= self.limit {
            self.sampler.complete_if_whole()?;
        }
        if self.stream.is_stopped() || self.sampler.is_complete() {
            return Ok(Some(FinishReason::Stop));
        }
        Ok((tokens >= self.limit).then_some(FinishReason::Length))
    }

    /// Adds to the answer the text that can no longer change, and returns it.
    pub(super) fn release_text(&mut self, answer: &mut Answer) -> String {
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
        piece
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

pub(super) fn contiguous(row: ArrayView1<'_, f32>) -> &[f32] {
    row.to_slice().expect("logits are row-major")
}
