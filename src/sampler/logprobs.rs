//! How likely the model found a token, and what else it considered.

use serde::Serialize;

use super::ranking::{self, Candidate};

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
    pub(super) fn new(logits: &[f32], id: u32, alternatives: usize, vocabulary: usize) -> Self {
        let highest = ranking::best(logits).map_or(0.0, |best| best.value);
        let total: f64 = logits.iter().map(|logit| f64::from((logit - highest).exp())).sum();
        let log_total = total.ln() as f32;
        let logprob = |logit: f32| logit - highest - log_total;

        let mut top = Vec::new();
        ranking::keep_highest(&logits[..logits.len().min(vocabulary)], alternatives, &mut top);
        top.sort_unstable_by(Candidate::by_rank);
        Self {
            id,
            logprob: logits.get(id as usize).copied().map_or(f32::NEG_INFINITY, logprob),
            top: top
                .into_iter()
                .map(|Candidate { id, value }| Alternative { id, logprob: logprob(value) })
                .collect(),
        }
    }
}
