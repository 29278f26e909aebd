//! Fills a schema's outline from the model's replies.
//!
//! Every method gives `None` while a reply is missing, having first asked all that it can.

use super::interview::{Form, Interview, Question};
use super::reading::Reading;
use super::vote;
use super::wording::Subject;
use crate::error::{Result, error};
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
        let replies: Vec<_> = ways.map(ask).into_iter().collect::<Option<_>>()?;
        let whole = replies.iter().enumerate().filter(|(_, reply)| reply.shortfall().is_none());
        let readings = whole.filter_map(|(way, reply)| match (way, &outline.kind) {
            (0, _) => Some(reply.in_json(Some(&subject.key))),
            (_, Kind::Text) => reply.in_words(&subject.opening()),
            _ => Some(reply.in_json(None)),
        });
        let valid = readings.filter(|reading| self.schema.allows(outline, &reading.json));
        match vote::winner(valid.collect(), replies.len()) {
            // A form has labels for the fields that were left empty, too.
            Some(reading) if may_be_absent && reading.is_blank() => Some(Ok(Reading::absent(0.5))),
            Some(reading) => Some(Ok(reading)),
            None => {
                let why = replies.iter().find_map(|reply| reply.shortfall());
                let why = why.as_deref().unwrap_or("what the model read does not fit the schema");
                self.forced(outline, subject, may_be_absent, why)
            }
        }
    }

    /// One constrained pass.
    fn whole(&mut self, outline: &Outline, subject: &Subject, may_be_absent: bool) -> Pending {
        let form = Form::Json(self.schema.text_for(outline, Some(&subject.key)));
        let reply = self.interview.reply(in_one_pass(outline, subject, form))?;
        let Some(why) = reply.shortfall() else {
            return Some(Ok(reply.in_json(Some(&subject.key))));
        };
        let items = reply.items_so_far(&subject.key);
        if items.fields.is_empty() || !self.schema.allows(outline, &items.json) {
            return self.forced(outline, subject, may_be_absent, &why);
        }
        // A list that does not end has often gone round in circles, of which the model is very sure.
        let (code, trust) =
            if reply.fault.is_some() { ("unreadable_value", 1.0) } else { ("list_cut", 0.0) };
        Some(Ok(items.scaled(trust).noting(code, format!("the list lacks its later items: {why}"))))
    }

    /// For a value of which the model gave no valid reading.
    fn forced(
        &mut self,
        outline: &Outline,
        subject: &Subject,
        may_be_absent: bool,
        why: &str,
    ) -> Pending {
        if may_be_absent {
            return Some(Ok(
                Reading::absent(0.0).noting("unreadable_value", format!("it is left out: {why}"))
            ));
        }
        let form = Form::ExactJson(self.schema.text_for(outline, Some(&subject.key)));
        let reply = self.interview.reply(in_one_pass(outline, subject, form))?;
        if let Some(why) = reply.shortfall() {
            return Some(Err(error!(InvalidAnswer, "the field {:?}: {why}", subject.key)));
        }
        let message = format!("this value is only a guess that fits the schema: {why}");
        Some(Ok(reply.in_json(Some(&subject.key)).scaled(0.0).noting("unreadable_value", message)))
    }
}

fn in_one_pass(outline: &Outline, subject: &Subject, form: Form) -> Question {
    let has_parts = matches!(outline.kind, Kind::Object(_) | Kind::List { .. } | Kind::Whole);
    let tokens = if has_parts { COMPOUND_TOKENS } else { VALUE_TOKENS };
    Question { text: subject.in_json(outline), opening: None, form, tokens }
}

fn may_be_left_out(property: &Property) -> bool {
    property.outline.is_nullable || !property.is_required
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
