//! The control tokens between which a model thinks before it answers.

use super::{Message, Part, Role};

pub(crate) struct ReasoningFormat {
    pub(crate) open: &'static str,
    /// Text that follows `open`, and is no part of the reasoning.
    pub(crate) label: &'static str,
    pub(crate) close: &'static str,
    /// What the model writes before and after `close`.
    pub(crate) before_close: &'static str,
    pub(crate) after_close: &'static str,
}

/// That of Qwen3 and DeepSeek-R1, Mistral's, and Gemma's.
pub(super) const FORMATS: [&ReasoningFormat; 3] = [
    &ReasoningFormat {
        open: "<think>",
        label: "",
        close: "</think>",
        before_close: "\n",
        after_close: "\n\n",
    },
    &ReasoningFormat {
        open: "[THINK]",
        label: "",
        close: "[/THINK]",
        before_close: "",
        after_close: "",
    },
    &ReasoningFormat {
        open: "<|channel>",
        label: "thought\n",
        close: "<channel|>",
        before_close: "",
        after_close: "",
    },
];

impl ReasoningFormat {
    /// Other runtimes leave the reasoning in an answer's text. Templates look for it there, but cannot
    /// once the markers are escaped.
    pub(super) fn moved_out_of(&self, message: &Message) -> Option<Message> {
        let is_whole_answer = message.role == Role::Assistant && message.reasoning.is_empty();
        let Part::Text(first) = message.parts.first().filter(|_| is_whole_answer)? else {
            return None;
        };
        let (thought, text) = first.rsplit_once(self.close)?;
        let thought = thought.trim_start().trim_start_matches(self.open);
        let thought = thought.strip_prefix(self.label).unwrap_or(thought).trim_matches('\n');
        let mut moved = message.clone().reasoning(thought);
        moved.parts[0] = Part::Text(text.trim_start_matches('\n').into());
        Some(moved)
    }

    /// Some templates open the reasoning themselves, and have no switch for it.
    pub(super) fn close_if_open(&self, prompt: &mut String) {
        let end = prompt.trim_end();
        if end.strip_suffix(self.label.trim_end()).is_some_and(|it| it.ends_with(self.open)) {
            prompt.extend([self.before_close, self.close, self.after_close]);
        }
    }
}
