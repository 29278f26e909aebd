//! Fills a schema's outline from the model's replies.
//!
//! Every method gives `None` while a reply is missing, having first asked all that it can.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::Field;
use super::interview::{Form, Interview, Outcome, Question, Reply};
use super::reading::Reading;
use super::wording::Subject;
use crate::error::{Error, Result, error};
use crate::sampler::below;
use crate::sampler::outline::{Kind, Outline, Property, Schema};

/// Tokens for one value, and for one that has parts.
const VALUE_TOKENS: usize = 256;
const COMPOUND_TOKENS: usize = 2048;
/// Models lean to yes, so a field counts as shown only above this.
const SHOWN: f32 = 0.9;
const NOT_SHOWN: &str = "unknown";

type Pending = Option<Result<Reading>>;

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
        let shown = match &outline.kind {
            Kind::Boolean | Kind::Choice(_) => return self.choice(outline, subject, may_be_absent),
            Kind::Object(properties) if properties.iter().all(may_be_left_out) => {
                let object = self.object(properties, &subject.as_owner())?;
                return Some(object.map(|object| match may_be_absent && object.is_absent {
                    true => Reading::absent(object.confidence()),
                    false => Reading { is_absent: false, ..object },
                }));
            }
            Kind::List { least: 0, .. } => self.shown(subject, true)?,
            _ if may_be_absent => self.shown(subject, false)?,
            _ => 1.0,
        };
        if shown < 0.5 {
            let empty =
                Reading { is_absent: false, json: "[]".into(), ..Reading::absent(1.0 - shown) };
            return Some(Ok(if may_be_absent { Reading::absent(1.0 - shown) } else { empty }));
        }
        let reading = match &outline.kind {
            Kind::Object(properties) => self.object(properties, &subject.as_owner()),
            Kind::List { .. } | Kind::Whole => self.whole(outline, subject, may_be_absent),
            _ => self.value(outline, subject, may_be_absent),
        };
        Some(reading?.map(|reading| reading.scaled(shown)))
    }

    /// It counts as absent if all its fields are.
    fn object(&mut self, properties: &[Property], owner: &str) -> Pending {
        let read = |property: &Property| {
            let Property { name, outline, .. } = property;
            let subject = Subject::new(name, outline, owner.into());
            let reading = self.read(outline, &subject, may_be_left_out(property))?;
            Some(reading.map(|own| (name.clone(), outline.is_nullable || !own.is_absent, own)))
        };
        let members = Vec::from_iter(properties.iter().map(read));
        Some(members.into_iter().collect::<Option<Result<Vec<_>>>>()?.map(|members| {
            let is_absent = members.iter().all(|(.., member)| member.is_absent);
            Reading { is_absent, ..Reading::object(members.into_iter()) }
        }))
    }

    fn probabilities(&mut self, text: String, choices: Vec<String>) -> Option<Vec<f32>> {
        let question = Question { text, opening: None, form: Form::Choice(choices), tokens: 0 };
        let reply = self.interview.reply(question)?.ok()?;
        reply.answer.choice.as_ref().map(|scores| scores.probabilities.clone())
    }

    /// How likely it is that the document shows it, with the model's lean to yes taken out.
    fn shown(&mut self, subject: &Subject, is_list: bool) -> Option<f32> {
        let yes =
            self.probabilities(subject.whether_shown(is_list), vec!["yes".into(), "no".into()])?[0];
        let even = if is_list { 0.5 } else { SHOWN };
        Some(yes * (1.0 - even) / (yes * (1.0 - even) + (1.0 - yes) * even))
    }

    fn choice(&mut self, outline: &Outline, subject: &Subject, may_be_absent: bool) -> Pending {
        let (question, mut choices) = match &outline.kind {
            Kind::Choice(members) => (subject.what(), labelled(members)),
            _ => (
                subject.whether(),
                vec![("true".into(), "yes".into()), ("false".into(), "no".into())],
            ),
        };
        if choices.is_empty()
            || may_be_absent && choices.iter().all(|(_, label)| label != NOT_SHOWN)
        {
            choices.push(("null".into(), NOT_SHOWN.into()));
        }
        let (values, labels): (Vec<String>, Vec<_>) = choices.into_iter().unzip();
        let probabilities =
            if values.len() > 1 { self.probabilities(question, labels)? } else { vec![1.0] };
        let best = (0..values.len())
            .rev()
            .max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b]))?;
        let name = |json: &String| serde_json::from_str(json).unwrap_or_else(|_| json.clone());
        let field = Field {
            confidence: probabilities[best],
            printed: None,
            probabilities: values.iter().map(name).zip(probabilities).collect(),
        };
        Some(Ok(Reading {
            is_absent: values[best] == "null",
            ..Reading::of(values[best].clone(), field)
        }))
    }

    /// A number or a string, asked for in several ways. Readings that agree add up.
    fn value(&mut self, outline: &Outline, subject: &Subject, may_be_absent: bool) -> Pending {
        let bare = match outline.kind {
            Kind::Text => Form::Text,
            _ => Form::Json(self.schema.text_for(outline, None)),
        };
        let keyed = Form::Json(self.schema.text_for(outline, Some(&subject.key)));
        let ways = [
            (subject.what(), None, keyed),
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
                Ok(reply) if way == 0 => readings.extend(keyed_reading(&reply, &subject.key)),
                Ok(reply) if reply.transcript.is_none() => readings.push(Reading::in_words(&reply)),
                Ok(reply) => readings.extend(json_reading(&reply)),
                Err(fault) => faults.push(fault),
            }
        }
        readings.retain(|reading| self.schema.allows(outline, &reading.json));
        match vote(readings, count) {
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
        match whole_reply(self.interview.reply(question)?) {
            Ok(reply) => keyed_reading(&reply, &subject.key).map(Ok),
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
                Some(Ok(keyed_reading(&reply, &subject.key)?
                    .scaled(0.0)
                    .noting("unreadable_value", message)))
            }
            Err(fault) => Some(Err(fault.within(format_args!("the field {:?}", subject.key)))),
        }
    }
}

fn may_be_left_out(property: &Property) -> bool {
    property.outline.is_nullable || !property.is_required
}

/// Each choice's JSON, and the words by which the model knows it.
fn labelled(members: &[(String, Option<String>)]) -> Vec<(String, String)> {
    let plain = |json: &String| serde_json::from_str(json).unwrap_or_else(|_| json.clone());
    let in_words = |(json, title): &(String, Option<String>)| {
        title.clone().unwrap_or_else(|| plain(json).replace('_', " "))
    };
    let labels = indexmap::IndexSet::<String>::from_iter(members.iter().map(in_words));
    let values = members.iter().map(|(json, _)| json.clone());
    match labels.len() == members.len() {
        true => values.zip(labels).collect(),
        false => values.map(|json| (json.clone(), json)).collect(),
    }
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

fn json_reading(reply: &Arc<Reply>) -> Option<Reading> {
    Some(Reading::in_reply(reply, String::new(), serde_json::from_str(&reply.answer.text).ok()?))
}

fn keyed_reading(reply: &Arc<Reply>, key: &str) -> Option<Reading> {
    let members: IndexMap<String, &RawValue> = serde_json::from_str(&reply.answer.text).ok()?;
    Some(Reading::in_reply(reply, below("", key), members.get(key)?))
}

/// The reading with the most probability behind it, over `ways` ways of asking.
fn vote(readings: Vec<Reading>, ways: usize) -> Option<Reading> {
    let mut alike = IndexMap::<String, (f32, Reading)>::new();
    for reading in readings {
        let (key, confidence) = (reading.json.to_lowercase(), reading.confidence());
        alike.entry(key).or_insert((0.0, reading)).0 += confidence;
    }
    let (total, mut best) = alike.into_values().rev().max_by(|a, b| a.0.total_cmp(&b.0))?;
    best.fields[0].1.confidence = total / ways as f32;
    Some(best)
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
