//! Tools: what a caller offers, how each kind of model writes a call, and the call that comes back.

mod call;
mod definition;
mod hermes;
mod llama;
mod mistral;
mod plain;
mod qwen3_coder;
mod syntax;

pub use call::ToolCall;
pub(crate) use definition::Tool;
pub use definition::Tools;
pub(crate) use syntax::{Body, CallSyntax};

use super::Message;
use crate::error::Result;

/// The formats that a chat template may have.
pub(super) const NATIVE: [&dyn ToolFormat; 5] =
    [&hermes::Hermes, &mistral::Listed, &mistral::Named, &llama::Llama3, &qwen3_coder::Qwen3Coder];

/// For a template that has none of them. Many vision models have learnt Hermes' opener, though their
/// templates leave tools out, and Gemma 4 and LFM2 have their own.
pub(super) fn plain(is_control: impl Fn(&str) -> bool) -> &'static dyn ToolFormat {
    const OWN: &[plain::Plain] =
        &[plain::Plain("<|tool_call>"), plain::Plain("<|tool_call_start|>")];
    OWN.iter().find(|format| is_control(format.0)).unwrap_or(&plain::Plain(hermes::OPENER))
}

pub(crate) trait ToolFormat: Sync {
    fn name(&self) -> &'static str;

    /// The control tokens of its calls and results, where a vocabulary has them.
    fn markers(&self) -> &'static [&'static str];

    /// Whether a prompt has a call of this tool in this format.
    fn spells(&self, prompt: &str, tool: &str) -> bool;

    /// How the model is to write calls of `tools`.
    fn syntax(&self, tools: &[&Tool], is_parallel: bool) -> CallSyntax;

    /// Fits a conversation to what the template takes. Returns the tools that it is to be given.
    fn adapt<'a>(
        &self,
        _messages: &mut Vec<Message>,
        offer: Option<&'a Offer>,
    ) -> Result<Option<&'a Tools>> {
        Ok(offer.map(|offer| &offer.tools))
    }
}

/// The tools that the model is shown.
#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) tools: Tools,
    pub(crate) is_parallel: bool,
    /// The caller has chosen the tool, and the model only fills in its arguments.
    pub(crate) is_chosen: bool,
}
