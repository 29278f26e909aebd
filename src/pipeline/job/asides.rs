//! What an answer has beside its text: reasoning and calls.

use std::sync::Arc;

use crate::error::Result;
use crate::family::Plan;
use crate::feedback::Warning;
use crate::request::{Answer, FinishReason};
use crate::sampler::Sections;
use crate::storage::hash::{Hash, hash};
use crate::text::{CallSyntax, TextStream};

#[derive(Clone)]
pub(crate) struct Asides {
    reasoning: TextStream,
    /// What the reasoning may start with, and how many bytes of that have come.
    label: Option<(&'static [u8], usize)>,
    /// With the prompt's digest, which makes the ids of one turn unlike those of another.
    syntax: Option<(Arc<CallSyntax>, Hash)>,
    /// How many of the sampler's written calls the answer has.
    taken: usize,
}

impl Asides {
    pub(crate) fn new(syntax: Option<CallSyntax>, label: &'static str, prompt: &Plan) -> Self {
        let mut reasoning = TextStream::default().holding_blanks(true);
        reasoning.skip_newlines();
        let pictures = prompt.spans.iter().map(|span| &span.content[..]);
        let syntax =
            syntax.map(|it| (it.into(), hash(pictures.chain([bytemuck::cast_slice(&prompt.ids)]))));
        Self { reasoning, label: Some((label.as_bytes(), 0)), syntax, taken: 0 }
    }

    pub(super) fn reason(&mut self, answer: &mut Answer, mut bytes: &[u8]) {
        if let Some((label, seen)) = self.label.take() {
            if let Some(after) = bytes.strip_prefix(&label[seen..]) {
                bytes = after;
            } else if label[seen..].starts_with(bytes) {
                self.label = Some((label, seen + bytes.len()));
                return;
            } else {
                self.reasoning.push(&label[..seen]);
            }
        }
        self.reasoning.push(bytes);
        answer.reasoning.push_str(&self.reasoning.take_settled());
    }

    pub(super) fn end_reasoning(&mut self, answer: &mut Answer) {
        self.reasoning.trim_end();
        answer.reasoning.push_str(&self.reasoning.take_rest());
    }

    /// Adds the calls whose tokens the answer has, and returns what there is to say of their values.
    pub(super) fn take_calls(
        &mut self,
        answer: &mut Answer,
        sections: &Sections,
    ) -> Result<Vec<Warning>> {
        let (Some((syntax, prompt)), mut warnings) = (&self.syntax, Vec::new()) else {
            return Ok(Vec::new());
        };
        while let Some(written) = sections.calls().get(self.taken)
            && let Some(tokens) = answer.token_ids.get(..written.end)
        {
            self.taken += 1;
            let place = hash([prompt, bytemuck::cast_slice::<_, u8>(tokens)]);
            for (call, pointer) in syntax.parse(written.body, &written.json, &place)? {
                warnings.extend(written.warnings.iter().filter_map(|warning| {
                    let inside = warning.path.as_ref()?.strip_prefix(&pointer)?;
                    let path = format!("/tool_calls/{}/arguments{inside}", answer.tool_calls.len());
                    Some(Warning { path: Some(path), ..warning.clone() })
                }));
                answer.tool_calls.push(call);
            }
        }
        Ok(warnings)
    }
}

/// What a limit has cut short in an answer that has ended.
pub(super) fn cuts(
    sections: &Sections,
    reason: FinishReason,
) -> impl Iterator<Item = Warning> + use<> {
    let is_at_limit = reason == FinishReason::Length;
    let cuts = [
        (
            sections.has_spent_budget(),
            "reasoning_cut",
            "the reasoning was ended at reasoning_budget",
        ),
        (
            is_at_limit && sections.is_in_reasoning(),
            "reasoning_cut",
            "the token limit came before the reasoning had ended; raise max_new_tokens, or set a \
             lower reasoning_budget",
        ),
        (
            is_at_limit && sections.is_in_call(),
            "tool_call_cut",
            "the token limit came inside a tool call, which is left out; raise max_new_tokens",
        ),
    ];
    let found = cuts.into_iter().filter(|(is_so, ..)| *is_so);
    found.map(|(_, code, message)| Warning::about_request(code, message.into()))
}
