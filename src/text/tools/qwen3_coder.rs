//! The format of Qwen3-Coder and Qwen3.5, in which each argument has tags of its own:
//! `<tool_call>\n<function=f>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call>`.

use super::hermes::{CLOSER, Hermes, OPENER};
use super::syntax::arguments;
use super::{Body, CallSyntax, Tool, ToolFormat};

pub(super) struct Qwen3Coder;

impl ToolFormat for Qwen3Coder {
    fn name(&self) -> &'static str {
        "qwen3_coder"
    }

    fn markers(&self) -> &'static [&'static str] {
        Hermes.markers()
    }

    fn spells(&self, prompt: &str, tool: &str) -> bool {
        prompt.contains(&format!("{OPENER}{}", head(tool)))
    }

    fn syntax(&self, tools: &[&Tool], is_parallel: bool) -> CallSyntax {
        let body = |tool: &&Tool| Body {
            head: vec![head(&tool.name)],
            schema: arguments(tool, 0),
            tool: Some(tool.name.clone()),
            is_tagged: true,
        };
        let bodies = tools.iter().map(body).collect();
        CallSyntax { opener: OPENER, bare_key: None, bodies, tail: &[CLOSER], repeats: is_parallel }
    }
}

fn head(tool: &str) -> String {
    format!("\n<function={tool}>\n")
}
