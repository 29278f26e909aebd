//! Log-probabilities, as both of OpenAI's protocols list them.

use ocelli::{GenerationOptions, Model, TokenLogprobs};
use serde_json::{Value, json};

use super::refusal::{Refusal, Result};

/// JSON has no infinity.
const IMPOSSIBLE: f32 = -9999.0;

/// Of one body or event. Each takes about a kilobyte while it is written.
const MOST_ENTRIES: usize = 1 << 17;

/// Limits the length of answers whose log-probabilities will be listed all at once.
pub fn bound(options: &mut GenerationOptions, choices: usize) -> Result<()> {
    let Some(top) = options.logprobs else { return Ok(()) };
    let most = (MOST_ENTRIES / (top + 1) / choices.max(1)).max(1);
    match options.max_new_tokens.or(options.max_length) {
        None => options.max_new_tokens = Some(most),
        Some(tokens) if tokens <= most => {}
        Some(_) => {
            let message = format!(
                "with these logprobs an answer may have at most {most} tokens; ask for fewer, or \
                 stream a chat completion"
            );
            return Err(Refusal::invalid(message).about("top_logprobs"));
        }
    }
    Ok(())
}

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
