//! One answer as it is written: what may come next, what that adds, and when it ends.

use ndarray::ArrayView1;

use super::{Answer, FinishReason};
use crate::sampler::Sampler;
use crate::text::{TextStream, Tokenizer};

pub(super) struct Draft {
    pub(super) sampler: Sampler,
    pub(super) stream: TextStream,
    /// The most tokens that the answer may have.
    pub(super) limit: usize,
    pub(super) spells_special_tokens: bool,
}

impl Draft {
    pub(super) fn fork(&self) -> Self {
        Self { sampler: self.sampler.fork(), stream: self.stream.clone(), ..*self }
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
        }
        answer.token_ids.push(id);
        answer.usage.completion_tokens += 1;
        let start = self.stream.len();
        if self.spells_special_tokens || !tokenizer.is_special(id) {
            self.stream.push(&tokenizer.bytes(id));
        }
        if let (Some(entries), Some(logits)) = (&mut answer.logprobs, logits) {
            entries.extend(self.sampler.logprobs(logits, id, start..self.stream.len()));
        }
    }

    /// For an answer that has this many tokens.
    pub(super) fn reason_to_end(&self, tokens: usize) -> Option<FinishReason> {
        if self.stream.is_stopped() || self.sampler.is_complete() {
            return Some(FinishReason::Stop);
        }
        (tokens >= self.limit).then_some(FinishReason::Length)
    }

    /// Adds to the answer the text that can no longer change, and returns it.
    pub(super) fn release_text(&mut self, answer: &mut Answer) -> String {
        let has_ended = answer.finish_reason.is_some();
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

pub(super) fn contiguous(row: ArrayView1<'_, f32>) -> &[f32] {
    row.to_slice().expect("logits are row-major")
}
