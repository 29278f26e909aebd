//! Log-probabilities, as both of OpenAI's protocols list them.

use ocelli::{Model, TokenLogprobs};
use serde_json::{Value, json};

/// JSON has no infinity.
const IMPOSSIBLE: f32 = -9999.0;

pub fn listed(model: &Model, tokens: &[TokenLogprobs]) -> Vec<Value> {
    let entry = |id, logprob: f32| {
        let (bytes, logprob) = (model.token_bytes(id), as_printed(logprob.max(IMPOSSIBLE)));
        json!({ "token": String::from_utf8_lossy(&bytes), "logprob": logprob, "bytes": bytes })
    };
    let with_top = |token: &TokenLogprobs| {
        let mut own = entry(token.id, token.logprob);
        own["top_logprobs"] =
            token.top.iter().map(|other| entry(other.id, other.logprob)).collect();
        own
    };
    tokens.iter().map(with_top).collect()
}

/// Widening alone would turn 0.7 into 0.699999988079071.
pub fn as_printed(number: f32) -> f64 {
    number.to_string().parse().unwrap_or(number.into())
}
