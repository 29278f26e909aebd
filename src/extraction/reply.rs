//! What the model replied to a question, and the values in that.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Field;
use super::reading::Reading;
use crate::error::Error;
use crate::request::{Answer, FinishReason};
use crate::sampler::{TokenLogprobs, Transcript, below};

pub(super) struct Reply {
    pub(super) answer: Answer,
    pub(super) transcript: Option<Transcript>,
    /// The model wrote a value that cannot be made valid, and the answer ends before it.
    pub(super) fault: Option<Error>,
}

impl Reply {
    /// Why it is not whole, if it is not.
    pub(super) fn shortfall(&self) -> Option<String> {
        let tokens = self.answer.token_ids.len();
        match &self.fault {
            Some(fault) => Some(fault.to_string()),
            None if self.answer.finish_reason == Some(FinishReason::Stop) => None,
            None => Some(format!(
                "the model had not ended it after {tokens} tokens; raise max_new_tokens, or leave it more of the context"
            )),
        }
    }

    pub(super) fn has_ambiguous_date(&self) -> bool {
        self.answer.warnings.iter().any(|warning| warning.code == "ambiguous_date")
    }

    /// For a whole reply that is one JSON value, or with a `key`, an object that has it there.
    pub(super) fn in_json(self: &Arc<Self>, key: Option<&str>) -> Reading {
        let text = &self.answer.text;
        let member = |key| serde_json::from_str::<IndexMap<String, _>>(text).ok()?.swap_remove(key);
        let value = key.map_or_else(|| serde_json::from_str(text).ok(), member);
        let pointer = key.map(|key| below("", key)).unwrap_or_default();
        self.value_at(&pointer, value.expect("a whole reply fits its schema"))
            .taken_from(self, pointer)
    }

    /// The whole items of the list under `key`, in a reply that is not whole.
    pub(super) fn items_so_far(self: &Arc<Self>, key: &str) -> Reading {
        fn after(text: &str, mark: char) -> Option<(&RawValue, &str)> {
            let text = text.trim_start().strip_prefix(mark)?;
            let mut values = serde_json::Deserializer::from_str(text).into_iter();
            Some((values.next()?.ok()?, &text[values.byte_offset()..]))
        }
        let list =
            after(&self.answer.text, '{').and_then(|(_, rest)| rest.trim_start().strip_prefix(':'));
        let items = std::iter::successors(list.and_then(|list| after(list, '[')), |(_, rest)| {
            after(rest, ',')
        });
        // A number at the very end may lack digits.
        let (whole, pointer) = (items.filter(|(_, rest)| !rest.is_empty()), below("", key));
        let items =
            whole.enumerate().map(|(at, (item, _))| self.value_at(&below(&pointer, at), item));
        Reading::list(items).taken_from(self, pointer)
    }

    /// For a reply in words: the value, without the `opening` and the end of its sentence.
    pub(super) fn in_words(&self, opening: &str) -> Option<Reading> {
        let text = self.answer.text.trim_start();
        let rest = text.strip_prefix(opening).filter(|rest| rest.starts_with([' ', ':']));
        let value = Some(bare(rest.unwrap_or(text))).filter(|value| !value.is_empty())?;
        let bytes = self.range_of(value);
        let tokens = self.tokens().iter().filter(|token| overlap(&token.byte_range, &bytes));
        let confidence = tokens.map(|token| token.logprob).sum::<f32>().exp();
        let field = Field { confidence, printed: Some(value.into()), probabilities: Vec::new() };
        Some(Reading::of(Value::from(value).to_string(), field))
    }

    /// `value` lies within its text.
    fn value_at(&self, pointer: &str, value: &RawValue) -> Reading {
        let text = value.get();
        let members = serde_json::from_str::<IndexMap<String, &RawValue>>(text).unwrap_or_default();
        let items = serde_json::from_str::<Vec<&RawValue>>(text).unwrap_or_default();
        if !members.is_empty() {
            let read = |(name, value): (String, _)| {
                let reading = self.value_at(&below(pointer, &name), value);
                (name, true, reading)
            };
            return Reading::object(members.into_iter().map(read));
        } else if !items.is_empty() {
            let read = |(at, item)| self.value_at(&below(pointer, at), item);
            return Reading::list(items.into_iter().enumerate().map(read));
        }
        let json = if text.starts_with(['[', '{']) {
            text.replace(char::is_whitespace, "")
        } else {
            text.into()
        };
        let Some(transcript) = &self.transcript else { return Reading::of(json, Field::default()) };
        let bytes = transcript.printed_range(self.range_of(text));
        let printed = String::from_utf8_lossy(transcript.printed(bytes.clone()));
        let printed = serde_json::from_str(&printed).unwrap_or_else(|_| bare(&printed).into());
        // The nearest number that the schema allows is not what the model read.
        let is_replaced = (self.answer.warnings.iter()).any(|warning| {
            warning.code == "out_of_range" && warning.path.as_deref() == Some(pointer)
        });
        let is_number = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        let field = Field {
            confidence: if is_replaced {
                0.0
            } else {
                self.probability(transcript, bytes, is_number)
            },
            printed: Some(printed).filter(|_| !text.starts_with(['[', '{'])),
            probabilities: Vec::new(),
        };
        Reading::of(json, field)
    }

    /// That of the tokens which wrote these printed bytes. Doubt about the quotes, currency or unit
    /// around a value is no doubt about the value.
    fn probability(&self, transcript: &Transcript, bytes: Range<usize>, is_number: bool) -> f32 {
        let written = |token: usize| transcript.end_of(token)..transcript.end_of(token + 1);
        let own = Vec::from_iter(
            (0..self.tokens().len()).filter(|&token| overlap(&written(token), &bytes)),
        );
        let matters = |byte: &u8| match is_number {
            true => byte.is_ascii_digit(),
            false => !byte.is_ascii_punctuation() && !byte.is_ascii_whitespace(),
        };
        let is_inner = |&token: &usize| transcript.printed(written(token)).iter().any(matters);
        let inner = own.iter().position(is_inner).zip(own.iter().rposition(is_inner));
        let counted = inner.map_or(&own[..], |(first, last)| &own[first..=last]);
        counted.iter().map(|&token| self.tokens()[token].logprob).sum::<f32>().exp()
    }

    fn tokens(&self) -> &[TokenLogprobs] {
        self.answer.logprobs.as_deref().unwrap_or_default()
    }

    /// Of a part of its text.
    fn range_of(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.answer.text.as_ptr().addr();
        start..start + part.len()
    }
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Without the blanks, quotes and full stop around it.
fn bare(text: &str) -> &str {
    fn unquoted(text: &str) -> Option<&str> {
        text.strip_prefix('"')?.strip_suffix('"').filter(|inner| !inner.contains('"'))
    }
    let text = text.trim().trim_start_matches(':').trim_start();
    let text = text.strip_suffix('.').unwrap_or(text);
    unquoted(text).map_or(text, |inner| inner.strip_suffix('.').unwrap_or(inner))
}
