//! Enums and booleans, whose choices are each scored.

use super::Field;
use super::interview::{Form, Question};
use super::reader::Reader;
use super::reading::Reading;
use super::wording::Subject;
use crate::sampler::log_softmax;
use crate::sampler::outline::{Kind, Outline};

/// The choice that stands for an absent value.
const NOT_SHOWN: &str = "unknown";

impl Reader<'_, '_> {
    pub(super) fn choice(
        &mut self,
        outline: &Outline,
        subject: &Subject,
        may_be_absent: bool,
    ) -> Option<Reading> {
        let (questions, mut choices) = match &outline.kind {
            Kind::Choice(members) => (vec![subject.what()], labelled(members)),
            _ => {
                let flags = [("true", "yes"), ("false", "no")]
                    .map(|(json, label)| (json.into(), label.into()));
                (subject.whether(self.interview.medium()), flags.into())
            }
        };
        let has_own_word = choices.iter().any(|(_, label)| label.eq_ignore_ascii_case(NOT_SHOWN));
        if choices.is_empty() || may_be_absent && !has_own_word {
            choices.push(("null".into(), NOT_SHOWN.into()));
        }
        let (values, labels): (Vec<String>, Vec<_>) = choices.into_iter().unzip();
        let probabilities =
            if values.len() > 1 { self.probabilities(questions, &labels)? } else { vec![1.0] };
        let best = (0..values.len())
            .rev()
            .max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b]))?;
        let field = Field {
            confidence: probabilities[best],
            printed: None,
            probabilities: values.iter().map(|json| plain(json)).zip(probabilities).collect(),
        };
        let mut reading = Reading::of(values[best].clone(), field);
        reading.is_absent = reading.json == "null";
        Some(reading)
    }

    pub(super) fn probability_of_yes(&mut self, question: String) -> Option<f32> {
        Some(self.probabilities(vec![question], &["yes".into(), "no".into()])?[0])
    }

    /// The geometric mean over several ways of asking.
    fn probabilities(&mut self, questions: Vec<String>, choices: &[String]) -> Option<Vec<f32>> {
        let ask = |text| {
            self.interview.reply(Question {
                text,
                opening: None,
                form: Form::Choice(choices.into()),
                tokens: 0,
            })
        };
        let (replies, mut means) =
            (Vec::from_iter(questions.into_iter().map(ask)), vec![0.0; choices.len()]);
        for reply in &replies {
            let scores = reply.as_ref()?.answer.choice.as_ref();
            for (mean, probability) in
                means.iter_mut().zip(&scores.expect("scoring has no invalid answer").probabilities)
            {
                *mean += probability.max(f32::MIN_POSITIVE).ln() / replies.len() as f32;
            }
        }
        let share = log_softmax(&means);
        Some(means.iter().map(|&mean| share(mean).exp()).collect())
    }
}

/// A string without its quotes, and any other value as its JSON.
fn plain(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

/// Each choice's JSON, and the words by which the model knows it.
fn labelled(members: &[(String, Option<String>)]) -> Vec<(String, String)> {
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
