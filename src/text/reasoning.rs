//! The control tokens between which a model thinks before it answers.

pub(crate) struct ReasoningFormat {
    pub(crate) open: &'static str,
    pub(crate) close: &'static str,
    /// What the model writes before and after `close`.
    pub(crate) before_close: &'static str,
    pub(crate) after_close: &'static str,
}

/// That of Qwen3 and DeepSeek-R1, and Mistral's.
pub(super) const FORMATS: [&ReasoningFormat; 2] = [
    &ReasoningFormat {
        open: "<think>",
        close: "</think>",
        before_close: "\n",
        after_close: "\n\n",
    },
    &ReasoningFormat { open: "[THINK]", close: "[/THINK]", before_close: "", after_close: "" },
];

impl ReasoningFormat {
    /// Some templates open the reasoning themselves, and have no switch for it.
    pub(super) fn close_if_open(&self, prompt: &mut String) {
        if prompt.trim_end().ends_with(self.open) {
            prompt.extend([self.before_close, self.close, self.after_close]);
        }
    }
}
