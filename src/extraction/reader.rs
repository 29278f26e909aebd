//! Fills a schema's outline from the model's replies.
//!
//! Every method gives `None` while a reply is missing, having first asked all that it can.

use std::sync::Arc;

use super::interview::{Form, Interview, Outcome, Question, Reply};
use super::reading::Reading;
use super::wording::Subject;
use crate::error::{Error, Result, error};
use crate::sampler::below;
use crate::sampler::outline::{Kind, Outline, Property, Schema};

/// Tokens for one value, and for one that has parts.
const VALUE_TOKENS: usize = 256;
const COMPOUND_TOKENS: usize = 2048;

pub(super) type Pending = Option<Result<Reading>>;

pub(super) struct Reader<'a, 'm> {
    pub(super) schema: &'a mut Schema,
    pub(super) interview: &'a mut Interview<'m>,
}

impl Reader<'_, '_> {
    pub(super) fn read_document(&mut self, outline: &Outline) -> Result<Option<Reading>> {
        let subject = Subject::root(outline);
        let first = match &outline.kind {
            Kind::Object(properties) => self.object(properties, ""),
            _ => self.read(outline, &subject, outline.is_nullable),
        };
        let Some(mut reading) = first.transpose()? else { return Ok(None) };
        if let (None, Some(order)) = (self.interview.date_order, reading.date_order()) {
            self.interview.date_order = Some(order);
            return self.read_document(outline);
        }
        // The parts may depend on each other in a way that the outline does not show.
        if self.schema.judge(&reading.json).is_err() {
            let Some(whole) = self.whole(outline, &subject, false) else { return Ok(None) };
            reading = whole?;
            self.schema.judge(&reading.json)?;
        }
        Ok(Some(reading))
    }

    fn read(&mut self, outline: &Outline, subject: &Subject, may_be_absent: bool) -> Pending {
        match &outline.kind {
            Kind::Boolean | Kind::Choice(_) => self.choice(outline, subject, may_be_absent).map(Ok),
            Kind::Object(properties) if properties.iter().all(may_be_left_out) => {
                Some(self.object(properties, &subject.as_owner())?.map(|mut object| {
                    object.is_absent &= may_be_absent;
                    if object.is_absent { Reading::absent(object.confidence()) } else { object }
                }))
            }
            Kind::List { may_be_empty, .. } if may_be_absent || *may_be_empty => {
                self.list_if_shown(outline, subject, may_be_absent)
            }
            _ if may_be_absent => self.read_if_shown(outline, subject),
            _ => self.read_shown(outline, subject, false),
        }
    }

    /// For what the document is taken to show.
    pub(super) fn read_shown(
        &mut self,
        outline: &Outline,
        subject: &Subject,
        may_be_absent: bool,
    ) -> Pending {
        match &outline.kind {
            Kind::Object(properties) => self.object(properties, &subject.as_owner()),
            Kind::List { .. } | Kind::Whole => self.whole(outline, subject, may_be_absent),
            _ => self.value(outline, subject, may_be_absent),
        }
    }

    fn object(&mut self, properties: &[Property], owner: &str) -> Pending {
        let read = |own: &Property| {
            self.read(
                &own.outline,
                &Subject::new(&own.name, &own.outline, owner.into()),
                may_be_left_out(own),
            )
        };
        let members = Vec::from_iter(properties.iter().map(read));
        Some(members.into_iter().collect::<Option<Result<Vec<_>>>>()?.map(|mut members| {
            super::presence::drop_borrowed(&mut members);
            Reading::object(properties.iter().zip(members).map(|(own, member)| {
                (own.name.clone(), own.outline.is_nullable || !member.is_absent, member)
            }))
        }))
    }

    /// A number or a string, asked for in several ways. The first is the most literal.
    fn value(&mut self, outline: &Outline, subject: &Subject, may_be_absent: bool) -> Pending {
        let bare = match outline.kind {
            Kind::Text => Form::Text,
            _ => Form::Json(self.schema.text_for(outline, None)),
        };
        let in_object = Form::Json(self.schema.text_for(outline, Some(&subject.key)));
        let ways = [
            (subject.what(), None, in_object),
            (subject.what(), Some(subject.opening()), bare.clone()),
            (subject.briefly(), None, bare),
        ];
        let ask = |(text, opening, form)| {
            self.interview.reply(Question { text, opening, form, tokens: VALUE_TOKENS })
        };
        let outcomes: Vec<_> = ways.map(ask).into_iter().collect::<Option<_>>()?;
        let (count, mut readings, mut faults) = (outcomes.len(), Vec::new(), Vec::new());
        for (way, outcome) in outcomes.into_iter().enumerate() {
            match whole_reply(outcome) {
                Ok(reply) if way == 0 => {
                    readings.extend(Reading::in_json(&reply, Some(&subject.key)))
                }
                Ok(reply) if reply.transcript.is_none() => {
                    readings.push(Reading::in_words(&reply, &subject.opening()))
                }
                Ok(reply) => readings.extend(Reading::in_json(&reply, None)),
                Err(fault) => faults.push(fault),
            }
        }
        readings.retain(|reading| self.schema.allows(outline, &reading.json));
        match Reading::voted(readings, count) {
            Some(reading) => Some(Ok(reading)),
            None => self.forced(outline, subject, may_be_absent, faults.first(), VALUE_TOKENS),
        }
    }

    /// One constrained pass.
    fn whole(&mut self, outline: &Outline, subject: &Subject, may_be_absent: bool) -> Pending {
        let form = Form::Json(self.schema.text_for(outline, Some(&subject.key)));
        let question = Question {
            text: subject.in_json(outline),
            opening: None,
            form,
            tokens: COMPOUND_TOKENS,
        };
        let outcome = self.interview.reply(question)?;
        if let (Ok(reply), Kind::List { .. }) = (&outcome, &outline.kind)
            && reply.is_cut()
            && let items = Reading::in_cut_list(reply, &subject.key)
            && self.schema.allows(outline, &items.json)
        {
            let message = "the list had not ended at the token limit, so later items are missing or the last \
                 ones repeat; raise max_new_tokens if it is that long";
            return Some(Ok(items.scaled(0.0).noting("value_cut", message.into())));
        }
        match whole_reply(outcome) {
            Ok(reply) => Some(Ok(keyed(&reply, subject))),
            Err(fault) => {
                self.forced(outline, subject, may_be_absent, Some(&fault), COMPOUND_TOKENS)
            }
        }
    }

    /// For a value of which the model gave no valid reading.
    fn forced(
        &mut self,
        outline: &Outline,
        subject: &Subject,
        may_be_absent: bool,
        fault: Option<&Error>,
        tokens: usize,
    ) -> Pending {
        let why =
            fault.map_or("what the model read does not fit the schema".into(), Error::to_string);
        if may_be_absent {
            return Some(Ok(
                Reading::absent(0.0).noting("unreadable_value", format!("it is left out: {why}"))
            ));
        }
        let form = Form::ExactJson(self.schema.text_for(outline, Some(&subject.key)));
        let question = Question { text: subject.in_json(outline), opening: None, form, tokens };
        match whole_reply(self.interview.reply(question)?) {
            Ok(reply) => {
                let message = format!("this value is only a guess that fits the schema: {why}");
                Some(Ok(keyed(&reply, subject).scaled(0.0).noting("unreadable_value", message)))
            }
            Err(fault) => Some(Err(fault.within(format_args!("the field {:?}", subject.key)))),
        }
    }
}

fn may_be_left_out(property: &Property) -> bool {
    property.outline.is_nullable || !property.is_required
}

fn whole_reply(outcome: Outcome) -> Outcome {
    let reply = outcome?;
    let tokens = reply.answer.token_ids.len();
    match reply.is_cut() {
        true => Err(error!(
            InvalidAnswer,
            "the model had not ended it after {tokens} tokens; raise max_new_tokens if it is that long"
        )),
        false => Ok(reply),
    }
}

fn keyed(reply: &Arc<Reply>, subject: &Subject) -> Reading {
    Reading::in_json(reply, Some(&subject.key)).expect("a reply that has ended fits its schema")
}

/// A JSON Pointer to each field that is not an object with fields of its own.
pub(super) fn pointers(outline: &Outline, at: &str) -> Vec<String> {
    match &outline.kind {
        Kind::Object(all) => {
            all.iter().flat_map(|own| pointers(&own.outline, &below(at, &own.name))).collect()
        }
        _ => vec![at.into()],
    }
}
