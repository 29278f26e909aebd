//! Llama 3's format: the whole turn is `{"name": "f", "parameters": {..}}`, and has one call.

use super::syntax::any_call;
use super::{Body, CallSyntax, Tool, ToolFormat};

const OPENER: &str = "<|python_tag|>";
const KEY: &str = "parameters";

pub(super) struct Llama3;

impl ToolFormat for Llama3 {
    fn name(&self) -> &'static str {
        "llama3"
    }

    fn markers(&self) -> &'static [&'static str] {
        &[OPENER, "<|eom_id|>"]
    }

    fn spells(&self, prompt: &str, tool: &str) -> bool {
        prompt.contains(&format!("{{\"name\": \"{tool}\", \"{KEY}\": "))
    }

    fn syntax(&self, tools: &[&Tool], _is_parallel: bool) -> CallSyntax {
        CallSyntax {
            opener: OPENER,
            bare_key: Some(KEY),
            bodies: Body::of_json(&[], any_call(tools, KEY, &[])),
            tail: &[],
            repeats: false,
        }
    }
}
