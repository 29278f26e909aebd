//! How likely the model found a token, and what else it considered.

use std::ops::Range;

use serde::Serialize;

use super::ranking::{self, Candidate, Ranking};

/// A token's log-probability under the model alone: before penalties, filters and constraints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TokenLogprobs {
    /// The token in the answer.
    pub id: u32,
    /// The natural logarithm of its probability.
    pub logprob: f32,
    /// The likeliest tokens at this position, likeliest first. The chosen one may be among them.
    pub top: Vec<Alternative>,
    /// Its bytes in the answer's text. The ranges follow each other without gaps, so one may start
    /// or end inside a character. A token that adds nothing to the text has an empty range.
    pub byte_range: Range<usize>,
}

/// One of the likeliest tokens at a position.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Alternative {
    /// The token.
    pub id: u32,
    /// The natural logarithm of its probability.
    pub logprob: f32,
}

impl TokenLogprobs {
    /// Logits past the vocabulary count in the total, as in transformers, but are never listed.
    pub(super) fn new(
        logits: &[f32],
        id: u32,
        byte_range: Range<usize>,
        alternatives: usize,
        vocabulary: usize,
    ) -> Self {
        let logprob = log_softmax(logits);
        let top = Ranking::new(&logits[..logits.len().min(vocabulary)]).top(alternatives);
        Self {
            id,
            logprob: logits.get(id as usize).copied().map_or(f32::NEG_INFINITY, &logprob),
            top: top
                .into_iter()
                .map(|Candidate { id, value }| Alternative { id, logprob: logprob(value) })
                .collect(),
            byte_range,
        }
    }
}

/// The function from one of these logits to its log-probability.
pub(crate) fn log_softmax(logits: &[f32]) -> impl Fn(f32) -> f32 + use<> {
    let highest = ranking::highest(logits);
    let total: f64 = logits.iter().map(|logit| f64::from((logit - highest).exp())).sum();
    let log_total = total.ln() as f32;
    move |logit| logit - highest - log_total
}
