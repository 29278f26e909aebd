//! A value as it was read, and how sure that is.

use std::sync::Arc;

use serde_json::Value;

use super::Field;
use super::reply::Reply;
use super::vote::UNLIKELY;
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

    /// A line that is made up or lost moves all the later ones. That shows as doubt about a line's
    /// first cell, so no later cell is surer than that.
    pub(super) fn list(items: impl Iterator<Item = Self>) -> Self {
        let (mut whole, mut written) = (Self::default(), Vec::new());
        let mut in_step = 1.0_f32;
        for (index, mut item) in items.enumerate() {
            in_step =
                item.fields.first().map_or(in_step, |(_, first)| in_step.min(first.confidence));
            item.fields
                .iter_mut()
                .for_each(|(_, cell)| cell.confidence = cell.confidence.min(in_step));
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

    /// That of its least sure part.
    pub(super) fn confidence(&self) -> f32 {
        self.fields.iter().map(|(_, field)| field.confidence).fold(1.0, f32::min)
    }

    pub(super) fn scaled(mut self, factor: f32) -> Self {
        self.fields.iter_mut().for_each(|(_, field)| field.confidence *= factor);
        self
    }

    /// `pointer` says where it is in the reply.
    pub(super) fn taken_from(self, reply: &Arc<Reply>, pointer: String) -> Self {
        Self { sources: vec![(String::new(), pointer, Arc::clone(reply))], ..self }
    }

    /// Whether it only says that there is no value, or the constraint wrote it in the model's place.
    pub(super) fn is_blank(&self) -> bool {
        const BLANKS: [&str; 7] = ["", "na", "nil", "none", "null", "unanswerable", "unknown"];
        let letters =
            self.json.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        let is_forced = || self.warnings().iter().any(|warning| warning.code == "value_incomplete");
        self.json.starts_with('"') && BLANKS.contains(&&*letters)
            || self.fields.len() == 1 && self.confidence() < UNLIKELY && is_forced()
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
        let clear = self.sources.iter().filter(|(.., reply)| !reply.has_ambiguous_date());
        let mut orders = clear.filter_map(|(.., reply)| reply.transcript.as_ref()?.date_order());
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
            transcript.warnings_beside(has_comma).into_iter().map(move |warning| {
                let within = warning.path.as_deref().and_then(|path| path.strip_prefix(there));
                Warning { path: Some(format!("{at}{}", within.unwrap_or_default())), ..warning }
            })
        });
        converted.chain(self.notes.iter().cloned()).collect()
    }
}
