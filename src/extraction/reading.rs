//! A value as it was read, and how sure that is.

use std::ops::Range;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Field;
use super::interview::Reply;
use crate::feedback::Warning;
use crate::sampler::{DateOrder, below};

/// Its pointers start at its own value.
#[derive(Clone, Default)]
pub(super) struct Reading {
    pub(super) json: String,
    /// The document does not show it.
    pub(super) is_absent: bool,
    /// It may be absent, and the document has no label for it.
    pub(super) is_unlabelled: bool,
    pub(super) fields: Vec<(String, Field)>,
    notes: Vec<Warning>,
    /// The replies that its parts came from: each part's pointer here, and its pointer there.
    sources: Vec<(String, String, Arc<Reply>)>,
}

impl Reading {
    pub(super) fn of(json: String, field: Field) -> Self {
        Self { json, fields: vec![(String::new(), field)], ..Self::default() }
    }

    pub(super) fn absent(confidence: f32) -> Self {
        Self {
            is_absent: true,
            ..Self::of("null".into(), Field { confidence, ..Field::default() })
        }
    }

    pub(super) fn empty_list(confidence: f32) -> Self {
        Self::of("[]".into(), Field { confidence, ..Field::default() })
    }

    /// A reply that is one JSON value, or with a `key`, an object that has it there.
    pub(super) fn in_json(reply: &Arc<Reply>, key: Option<&str>) -> Option<Self> {
        let text = &reply.answer.text;
        let Some(key) = key else {
            return Some(Self::in_reply(reply, String::new(), serde_json::from_str(text).ok()?));
        };
        let members: IndexMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        Some(Self::in_reply(reply, below("", key), members.get(key)?))
    }

    /// The whole items of the list under `key`, in a reply that was cut off.
    pub(super) fn in_cut_list(reply: &Arc<Reply>, key: &str) -> Self {
        fn after(text: &str, mark: char) -> Option<(&RawValue, &str)> {
            let text = text.trim_start().strip_prefix(mark)?;
            let mut values = serde_json::Deserializer::from_str(text).into_iter();
            Some((values.next()?.ok()?, &text[values.byte_offset()..]))
        }
        let list = after(&reply.answer.text, '{')
            .and_then(|(_, rest)| rest.trim_start().strip_prefix(':'));
        let items = std::iter::successors(list.and_then(|list| after(list, '[')), |(_, rest)| {
            after(rest, ',')
        });
        // A number at the very end may lack digits.
        let whole = items.filter(|(_, rest)| !rest.is_empty()).enumerate();
        Self::list(
            whole.map(|(at, (item, _))| Self::in_reply(reply, below(&below("", key), at), item)),
        )
    }

    /// `value` lies within the reply's text, at `pointer`.
    fn in_reply(reply: &Arc<Reply>, pointer: String, value: &RawValue) -> Self {
        let text = value.get();
        if let Ok(members) = serde_json::from_str::<IndexMap<String, &RawValue>>(text) {
            let read = |(name, value): (String, _)| {
                let reading = Self::in_reply(reply, below(&pointer, &name), value);
                (name, true, reading)
            };
            return Self::object(members.into_iter().map(read));
        } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
            let read = |(at, item)| Self::in_reply(reply, below(&pointer, at), item);
            return Self::list(items.into_iter().enumerate().map(read));
        }
        let start = text.as_ptr().addr() - reply.answer.text.as_ptr().addr();
        let quote = usize::from(text.starts_with('"'));
        let printed =
            reply.transcript.as_ref().map(|all| all.printed_for(start..start + text.len()));
        let printed = printed.map_or(text.into(), String::from_utf8_lossy);
        let field = Field {
            confidence: probability(reply, start + quote..start + text.len() - quote),
            printed: Some(serde_json::from_str(&printed).unwrap_or_else(|_| bare(&printed).into())),
            probabilities: Vec::new(),
        };
        let sources = vec![(String::new(), pointer, Arc::clone(reply))];
        Self { sources, ..Self::of(text.into(), field) }
    }

    /// A reply in words that is the value alone, but for the `opening` and the end of its sentence.
    pub(super) fn in_words(reply: &Reply, opening: &str) -> Self {
        let text = reply.answer.text.trim_start();
        let value = bare(
            text.strip_prefix(opening).filter(|rest| rest.starts_with([' ', ':'])).unwrap_or(text),
        );
        let start = value.as_ptr().addr() - reply.answer.text.as_ptr().addr();
        let confidence = probability(reply, start..start + value.len());
        let field = Field { confidence, printed: Some(value.into()), probabilities: Vec::new() };
        Self::of(Value::from(value).to_string(), field)
    }

    /// Each member has its name, and whether it is written. It counts as absent if they all are.
    pub(super) fn object(members: impl Iterator<Item = (String, bool, Self)>) -> Self {
        let (mut whole, mut written) = (Self { is_absent: true, ..Self::default() }, Vec::new());
        for (name, is_written, member) in members {
            whole.is_absent &= member.is_absent;
            written.extend(is_written.then(|| format!("{}:{}", Value::from(&*name), member.json)));
            whole.take_in(&below("", name), member);
        }
        Self { json: format!("{{{}}}", written.join(",")), ..whole }
    }

    pub(super) fn list(items: impl Iterator<Item = Self>) -> Self {
        let (mut whole, mut written) = (Self::default(), Vec::new());
        for (index, item) in items.enumerate() {
            written.push(item.json.clone());
            whole.take_in(&below("", index), item);
        }
        Self { json: format!("[{}]", written.join(",")), ..whole }
    }

    fn take_in(&mut self, step: &str, part: Self) {
        let moved = |pointer: String| format!("{step}{pointer}");
        self.fields.extend(part.fields.into_iter().map(|(at, field)| (moved(at), field)));
        self.sources
            .extend(part.sources.into_iter().map(|(at, there, reply)| (moved(at), there, reply)));
        self.notes.extend(
            part.notes.into_iter().map(|note| Warning { path: note.path.map(moved), ..note }),
        );
    }

    /// The same for two spellings of one number, and for texts that differ only in case and marks.
    pub(super) fn gist(&self) -> String {
        match self.json.parse::<BigDecimal>() {
            Ok(number) => number.normalized().to_string(),
            Err(_) => {
                self.json.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
            }
        }
    }

    /// The reading that most of `ways` ways of asking gave, and among equals the likeliest.
    pub(super) fn voted(readings: Vec<Self>, ways: usize) -> Option<Self> {
        let mut alike = IndexMap::<String, (usize, f32, Self)>::new();
        for reading in readings {
            let confidence = reading.confidence();
            let (votes, total, _) = alike.entry(reading.gist()).or_insert((0, 0.0, reading));
            (*votes, *total) = (*votes + 1, *total + confidence);
        }
        let ranked = alike.into_values().rev();
        let (_, total, mut best) = ranked.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        best.fields[0].1.confidence = total / ways as f32;
        Some(best)
    }

    /// That of its least sure part.
    pub(super) fn confidence(&self) -> f32 {
        self.fields.iter().map(|(_, field)| field.confidence).fold(1.0, f32::min)
    }

    pub(super) fn scaled(mut self, factor: f32) -> Self {
        self.fields.iter_mut().for_each(|(_, field)| field.confidence *= factor);
        self
    }

    pub(super) fn labelled(self, is_labelled: bool) -> Self {
        Self { is_unlabelled: !is_labelled, ..self }
    }

    pub(super) fn noting(mut self, code: &'static str, message: String) -> Self {
        self.notes.push(Warning { code, message, path: Some(String::new()) });
        self
    }

    /// The order of day and month, if some of its dates can only be read in one, and they agree.
    pub(super) fn date_order(&self) -> Option<DateOrder> {
        let mut orders =
            self.sources.iter().filter_map(|(.., reply)| reply.transcript.as_ref()?.date_order());
        orders.next().filter(|first| orders.all(|other| other == *first))
    }

    pub(super) fn warnings(&self) -> Vec<Warning> {
        let transcripts = || {
            self.sources
                .iter()
                .filter_map(|(at, there, reply)| Some((at, there, reply.transcript.as_ref()?)))
        };
        let has_comma = transcripts().any(|(.., transcript)| transcript.has_decimal_comma());
        let converted = transcripts().flat_map(|(at, there, transcript)| {
            let own = transcript.warnings_beside(has_comma).into_iter();
            let own = own.filter(move |warning| warning.path.as_ref() == Some(there));
            own.map(move |warning| Warning { path: Some(at.clone()), ..warning })
        });
        converted.chain(self.notes.iter().cloned()).collect()
    }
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

/// The model's own probability for the tokens that wrote these bytes of a reply.
fn probability(reply: &Reply, bytes: Range<usize>) -> f32 {
    let tokens = reply.answer.logprobs.iter().flatten().filter(|token| {
        let Range { start, end } = token.byte_range;
        // A converted value's tokens may have no bytes of their own, and an empty value has none.
        start < bytes.end.max(bytes.start + 1) && (end > bytes.start || start == bytes.start)
    });
    tokens.map(|token| token.logprob).sum::<f32>().exp()
}
