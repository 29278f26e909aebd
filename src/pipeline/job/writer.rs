//! One answer as it is written: what may come next, what that adds, and when it ends.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::asides::{self, Asides};
use crate::error::Result;
use crate::feedback::Warning;
use crate::request::{Answer, FinishReason};
use crate::sampler::{Channel, Sampler, Sections, TokenLogprobs, Transcript};
use crate::text::{TextStream, Tokenizer};

pub(crate) struct AnswerWriter {
    pub(crate) answer: Answer,
    pub(super) sampler: Sampler,
    stream: TextStream,
    asides: Asides,
    /// The bytes of the last tokens, while they may be text or the start of a call.
    unrouted: VecDeque<Vec<u8>>,
    /// The most tokens that the answer may have.
    limit: usize,
    /// The tokens that add nothing to the text.
    hidden_ids: Arc<HashSet<u32>>,
    /// How many of the answer's first warnings are not about its text's values.
    settled_warnings: usize,
    /// Where values are converted: how many of the bytes that the model wrote the stream has had.
    converted: usize,
}

impl AnswerWriter {
    pub(crate) fn new(
        answer: Answer,
        sampler: Sampler,
        stream: TextStream,
        asides: Asides,
        limit: usize,
        hidden_ids: HashSet<u32>,
    ) -> Self {
        let (settled_warnings, hidden_ids) = (answer.warnings.len(), hidden_ids.into());
        Self {
            answer,
            sampler,
            stream,
            asides,
            unrouted: VecDeque::new(),
            limit,
            hidden_ids,
            settled_warnings,
            converted: 0,
        }
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            answer: self.answer.clone(),
            sampler: self.sampler.fork(),
            stream: self.stream.clone(),
            asides: self.asides.clone(),
            unrouted: self.unrouted.clone(),
            hidden_ids: Arc::clone(&self.hidden_ids),
            ..*self
        }
    }

    pub(crate) fn transcript(&self) -> Option<&Transcript> {
        self.sampler.transcript()
    }

    /// How many of the answer's tokens will never be taken back.
    pub(crate) fn settled_tokens(&self) -> usize {
        self.answer.token_ids.len() - self.unrouted.len()
    }

    /// How many more tokens the answer may have.
    pub(super) fn room(&self) -> usize {
        self.limit - self.answer.token_ids.len()
    }

    /// Adds a token that the sampler has accepted. `logits` are those that predicted it.
    pub(super) fn record(
        &mut self,
        id: u32,
        logits: Option<&[f32]>,
        tokenizer: &Tokenizer,
    ) -> Result<()> {
        let answer = &mut self.answer;
        if let Some(kept) = self.sampler.take_retreat() {
            answer.token_ids.truncate(kept);
            answer.logprobs.iter_mut().for_each(|entries| entries.truncate(kept));
            answer.usage.completion_tokens = kept;
            self.unrouted.clear();
            return Ok(());
        } else if self.sampler.stop_token_ids().contains(&id) {
            answer.stop_token_id = Some(id);
            return Ok(());
        } else if self.sampler.has_left() {
            return Ok(());
        }
        answer.token_ids.push(id);
        answer.usage.completion_tokens += 1;
        if let (Some(entries), Some(logits)) = (&mut answer.logprobs, logits) {
            entries.extend(self.sampler.logprobs(logits, id, self.stream.len()..self.stream.len()));
        }
        let is_hidden = self.hidden_ids.contains(&id);
        self.unrouted.push_back(if is_hidden { Vec::new() } else { tokenizer.bytes(id) });
        self.route();
        if let Some(sections) = self.sampler.sections() {
            let warnings = self.asides.take_calls(&mut self.answer, sections)?;
            self.warn(warnings);
        }
        Ok(())
    }

    /// Gives each token's bytes to the part of the answer that it belongs to, once that is known.
    fn route(&mut self) {
        let answer = &mut self.answer;
        loop {
            let at = answer.token_ids.len() - self.unrouted.len();
            let channel = self.sampler.sections().map_or(Some(Channel::Text), |it| it.channel(at));
            let Some((channel, bytes)) =
                channel.and_then(|it| Some((it, self.unrouted.pop_front()?)))
            else {
                return;
            };
            let start = self.stream.len();
            match channel {
                Channel::Text if self.sampler.converts_text() || self.stream.is_stopped() => {}
                Channel::Text => self.stream.push(&bytes),
                Channel::Reasoning => self.asides.reason(answer, &bytes),
                Channel::Marker => {
                    self.asides.end_reasoning(answer);
                    if !self.sampler.constrains_text() {
                        self.stream.skip_newlines();
                    }
                }
                // Templates put their own blanks before a call.
                Channel::Call => {
                    self.stream.trim_end();
                    answer.text.push_str(&self.stream.take_rest());
                }
            }
            answer.usage.reasoning_tokens +=
                usize::from(matches!(channel, Channel::Reasoning | Channel::Marker));
            if let Some(entry) = answer.logprobs.as_mut().and_then(|entries| entries.get_mut(at)) {
                entry.byte_range = start..self.stream.len();
            }
        }
    }

    fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            self.answer.warnings.insert(self.settled_warnings, warning);
            self.settled_warnings += 1;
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
        self.sampler.settle();
        self.route();
        self.asides.end_reasoning(&mut self.answer);
        self.warn(self.sampler.sections().map(|it| asides::cuts(it, reason)).into_iter().flatten());
        self.release_text();
    }

    /// Adds to the answer the text that can no longer change.
    pub(super) fn release_text(&mut self) {
        let answer = &mut self.answer;
        let has_ended = answer.finish_reason.is_some();
        if let Some(transcript) = self.sampler.transcript() {
            // A value that a limit cuts short stays as it was printed.
            let first = self.sampler.sections().map_or(0, Sections::text_start);
            let written = transcript.end_of(answer.token_ids.len().saturating_sub(first));
            let range =
                self.converted..if has_ended { written } else { written.min(transcript.settled()) };
            let start = self.stream.len();
            self.stream.push(&transcript.text(range.clone()));
            self.converted = range.end;
            let entries = answer.logprobs.as_mut().and_then(|entries| entries.get_mut(first..));
            place_tokens(entries.unwrap_or_default(), transcript, range, start);
            answer.warnings.splice(self.settled_warnings.., transcript.warnings());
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
fn place_tokens(
    entries: &mut [TokenLogprobs],
    transcript: &Transcript,
    printed: Range<usize>,
    start: usize,
) {
    let place = |offset: usize| start + transcript.position(&printed, offset.min(printed.end));
    for (index, entry) in entries.iter_mut().enumerate().rev() {
        let (from, to) = (transcript.end_of(index), transcript.end_of(index + 1));
        if to < printed.start {
            break;
        }
        let first = if from < printed.start { entry.byte_range.start } else { place(from) };
        entry.byte_range = first..place(to);
    }
}
