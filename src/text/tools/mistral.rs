//! Mistral's two formats.

use serde_json::json;

use super::call::{id_for, is_short_id};
use super::syntax::{any_call, arguments};
use super::{Body, CallSyntax, Offer, Tool, ToolFormat, Tools};
use crate::error::Result;
use crate::text::Message;

const OPENER: &str = "[TOOL_CALLS]";
const ARGUMENTS: &str = "[ARGS]";
const MARKERS: &[&str] = &[
    OPENER,
    ARGUMENTS,
    "[CALL_ID]",
    "[AVAILABLE_TOOLS]",
    "[/AVAILABLE_TOOLS]",
    "[TOOL_RESULTS]",
    "[/TOOL_RESULTS]",
    "[TOOL_CONTENT]",
];

/// That of Mistral 7B and Nemo: `[TOOL_CALLS][{"name": "f", "arguments": {..}, "id": ".."}]`.
pub(super) struct Listed;

/// That of Mistral Small 3.2 and Ministral: `[TOOL_CALLS]f[ARGS]{..}`, for each call.
pub(super) struct Named;

impl ToolFormat for Listed {
    fn name(&self) -> &'static str {
        "mistral"
    }

    fn markers(&self) -> &'static [&'static str] {
        MARKERS
    }

    fn spells(&self, prompt: &str, tool: &str) -> bool {
        let list = format!("[{{\"name\": \"{tool}\"");
        prompt.split(OPENER).skip(1).any(|after| after.trim_start().starts_with(&list))
    }

    fn syntax(&self, tools: &[&Tool], is_parallel: bool) -> CallSyntax {
        // The model may write an id, as it has learnt to. Ours takes its place, since it may repeat one.
        let call =
            any_call(tools, "arguments", &[("id", json!({ "type": "string", "maxLength": 40 }))]);
        let mut list = json!({ "type": "array", "items": call, "minItems": 1 });
        if !is_parallel {
            list["maxItems"] = 1.into();
        }
        let bodies = Body::of_json(&[], list);
        CallSyntax { opener: OPENER, bare_key: None, bodies, tail: &[], repeats: false }
    }

    fn adapt<'a>(
        &self,
        messages: &mut Vec<Message>,
        offer: Option<&'a Offer>,
    ) -> Result<Option<&'a Tools>> {
        shorten_ids(messages);
        Ok(offer.map(|offer| &offer.tools))
    }
}

impl ToolFormat for Named {
    fn name(&self) -> &'static str {
        "mistral"
    }

    fn markers(&self) -> &'static [&'static str] {
        MARKERS
    }

    fn spells(&self, prompt: &str, tool: &str) -> bool {
        prompt.contains(&format!("{OPENER}{tool}[")) && prompt.contains(ARGUMENTS)
    }

    fn syntax(&self, tools: &[&Tool], is_parallel: bool) -> CallSyntax {
        let body = |tool: &&Tool| Body {
            head: vec![tool.name.clone(), ARGUMENTS.into()],
            schema: arguments(tool, 0),
            tool: Some(tool.name.clone()),
            is_tagged: false,
        };
        let bodies = tools.iter().map(body).collect();
        CallSyntax { opener: OPENER, bare_key: None, bodies, tail: &[], repeats: is_parallel }
    }

    fn adapt<'a>(
        &self,
        messages: &mut Vec<Message>,
        offer: Option<&'a Offer>,
    ) -> Result<Option<&'a Tools>> {
        Listed.adapt(messages, offer)
    }
}

/// The templates refuse any id but one of nine letters and digits, and other services' are longer.
fn shorten_ids(messages: &mut [Message]) {
    for message in messages {
        let ids = message.tool_calls.iter_mut().map(|call| &mut call.id);
        for id in ids.chain(message.call.as_mut().map(|call| &mut call.id)) {
            if !is_short_id(id) {
                *id = id_for(&[id.as_bytes()]);
            }
        }
    }
}
