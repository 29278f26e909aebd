//! What a request gives back. The fields' names are those of `ocelli run --json`.

use serde::Serialize;

use crate::feedback::Warning;
use crate::sampler::TokenLogprobs;
use crate::text::ToolCall;

/// An answer, whole or so far.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The streamed pieces, joined.
    pub text: String,
    /// What a thinking model wrote before its answer.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The calls that the model wants made. Each is whole, and fits its tool's schema.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// What the model wrote, before any value was converted. Without the stop token.
    pub token_ids: Vec<u32>,
    /// `None` until the answer has ended, and after an error.
    pub finish_reason: Option<FinishReason>,
    /// The stop token that ended the answer, if one did.
    pub stop_token_id: Option<u32>,
    /// One entry for each token, if the options asked for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<TokenLogprobs>>,
    /// What was ambiguous, changed or left out. It is complete once the answer has ended.
    pub warnings: Vec<Warning>,
    /// How many messages after the system messages `drop_oldest_turns` left out.
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped_messages: usize,
    /// Token counts.
    pub usage: Usage,
    /// Where the time went.
    pub timings: Timings,
    /// After a beam search, the best `num_return_sequences` answers. The first is the one above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sequences: Vec<Sequence>,
    /// With `choice_probabilities`, how the choices scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<ChoiceScores>,
}

/// What an answer has gained. Its parts were written in the order of the fields.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Delta {
    /// More of the reasoning, in whole characters.
    pub reasoning: String,
    /// More of the text, in whole characters.
    pub text: String,
    /// The calls that have become whole.
    pub tool_calls: Vec<ToolCall>,
    /// An entry for each new token, if the options asked for them. Only the whole answer has their
    /// final byte ranges.
    pub logprobs: Vec<TokenLogprobs>,
}

impl Delta {
    /// Whether the answer has gained nothing.
    pub fn is_empty(&self) -> bool {
        let Self { reasoning, text, tool_calls, logprobs } = self;
        reasoning.is_empty() && text.is_empty() && tool_calls.is_empty() && logprobs.is_empty()
    }
}

/// How likely the model finds each of a `choice` constraint's texts as its whole answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChoiceScores {
    /// The likeliest choice's place in the list, from 0.
    pub index: usize,
    /// One for each choice, in their order. They sum to 1.
    pub probabilities: Vec<f32>,
}

/// One of the answers that a beam search found. The fields mean what they do in [`Answer`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sequence {
    /// The whole text.
    pub text: String,
    /// What came before it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip)]
    pub(crate) reasoning_tokens: usize,
    /// What came after it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// Without the stop token.
    pub token_ids: Vec<u32>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// The stop token that ended it, if one did.
    pub stop_token_id: Option<u32>,
    /// One entry for each token, if the options asked for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<TokenLogprobs>>,
    /// What was ambiguous, changed or left out.
    pub warnings: Vec<Warning>,
    /// The sum of its tokens' log-probabilities after penalties, divided by their number to the
    /// power of `length_penalty`. A stop token counts.
    pub score: f32,
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FinishReason {
    /// At a stop token, a stop string or the end of the constraint. It fits its constraint.
    Stop,
    /// At the token limit, or with the context full.
    Length,
    /// The request was cancelled.
    Cancelled,
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// In the whole prompt, pictures included.
    pub prompt_tokens: usize,
    /// Of those, how many the session already held.
    pub cached_tokens: usize,
    /// In the answer, without the stop token.
    pub completion_tokens: usize,
    /// Of those, how many are reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning_tokens: usize,
}

/// Times in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Timings {
    /// Loading the model, with any download and preparing.
    pub load_ms: f64,
    /// Decoding, cutting and encoding the pictures.
    pub vision_ms: f64,
    /// The decoder's pass over the prompt.
    pub prefill_ms: f64,
    /// From the request to the first token.
    pub first_token_ms: f64,
    /// From the first token to the last.
    pub decode_ms: f64,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

pub(crate) fn milliseconds(time: std::time::Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
