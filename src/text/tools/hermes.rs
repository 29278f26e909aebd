//! The format of Hermes and Qwen: `<tool_call>\n{"name": "f", "arguments": {..}}\n</tool_call>`.

use super::syntax::any_call;
use super::{Body, CallSyntax, Tool, ToolFormat};

pub(super) const OPENER: &str = "<tool_call>";
pub(super) const CLOSER: &str = "</tool_call>";

pub(super) struct Hermes;

impl ToolFormat for Hermes {
    fn name(&self) -> &'static str {
        "hermes"
    }

    fn markers(&self) -> &'static [&'static str] {
        &[OPENER, CLOSER, "<tool_response>", "</tool_response>"]
    }

    fn spells(&self, prompt: &str, tool: &str) -> bool {
        prompt.contains(&format!("{OPENER}\n{{\"name\": \"{tool}\""))
    }

    fn syntax(&self, tools: &[&Tool], is_parallel: bool) -> CallSyntax {
        CallSyntax {
            opener: OPENER,
            bare_key: None,
            bodies: Body::of_json(&["\n"], any_call(tools, "arguments", &[])),
            tail: &["\n", CLOSER],
            repeats: is_parallel,
        }
    }
}
