//! The sections that a request's answer may have, in its model's tokens.

use super::GenerationOptions;
use super::options::Callable;
use crate::error::{Result, error};
use crate::sampler::{BareOpening, CallBody, Calls, Constraint, Layout, Reasoning, Vocabulary};
use crate::text::{CallSyntax, ReasoningFormat, Tokenizer, Tool};

pub(crate) struct AnswerLayout {
    pub(crate) layout: Layout,
    pub(crate) syntax: Option<CallSyntax>,
    /// The tokens that would open a section which the request has turned off.
    pub(crate) banned: Vec<u32>,
}

pub(crate) struct Speller<'a> {
    pub(crate) tokenizer: &'a Tokenizer,
    pub(crate) vocabulary: &'a Vocabulary,
}

impl Speller<'_> {
    /// It needs the large stack.
    pub(crate) fn lay_out(
        &self,
        options: &GenerationOptions,
        prompt: &[u32],
        skips_reasoning: bool,
    ) -> Result<AnswerLayout> {
        let (callable, mut layout, mut banned) = (options.callable()?, Layout::default(), vec![]);
        let mut syntax = None;
        if let Some(callable) = &callable {
            // In the schema of all calls, a fault would have a strange path, or only rule its tool out.
            let place = |tool: &Tool| format!("the parameters of the tool {}", tool.name);
            let schemas = callable.tools.iter().map(|tool| (place(tool), tool.parameters()));
            Constraint::check_schemas(schemas, &options.cancel)?;
            let own = self.tokenizer.tool_format()?.syntax(&callable.tools, callable.is_parallel);
            layout.calls = Some(self.calls(callable, syntax.insert(own))?);
        } else if options.tool_choice.as_deref() == Some("none") && !options.raw {
            banned.extend(
                self.tokenizer.control_id(self.tokenizer.tool_format()?.syntax(&[], false).opener),
            );
        }
        match self.tokenizer.reasoning_format().filter(|_| !options.raw) {
            Some(format) if skips_reasoning => banned.extend(self.tokenizer.id(format.open)),
            Some(format) => {
                let is_led = options.constraint.is_some() || options.reasoning_budget.is_some();
                let is_led = is_led || callable.is_some_and(|callable| callable.is_required);
                layout.reasoning =
                    Some(self.reasoning(format, prompt, options.reasoning_budget, is_led)?);
            }
            None => {}
        }
        Ok(AnswerLayout { layout, syntax, banned })
    }

    /// Only an answer that `is_led` needs the blanks, and with them the slow index of the vocabulary.
    fn reasoning(
        &self,
        format: &ReasoningFormat,
        prompt: &[u32],
        budget: Option<usize>,
        is_led: bool,
    ) -> Result<Reasoning> {
        let [open, close] = [format.open, format.close].map(|marker| self.ids(&[marker]));
        let (open, close) = (open?[0], close?[0]);
        let since_open = prompt.iter().rposition(|&id| id == open).map(|at| &prompt[at + 1..]);
        let is_label = |ids: &[u32]| {
            let bytes = ids.iter().flat_map(|&id| self.tokenizer.bytes(id));
            bytes.filter(|byte| !byte.is_ascii_whitespace()).eq(format.label.trim().bytes())
        };
        let blanks = |text| if is_led { self.ids(&[text]) } else { Ok(Vec::new()) };
        let (before_close, after_close) =
            (blanks(format.before_close)?, blanks(format.after_close)?);
        Ok(Reasoning {
            open,
            close,
            is_open: since_open.is_some_and(is_label),
            budget,
            before_close,
            after_close,
        })
    }

    fn calls(&self, callable: &Callable<'_>, syntax: &CallSyntax) -> Result<Calls> {
        let bodies = syntax.bodies.iter().map(|body| {
            Ok(CallBody {
                head: self.ids(&body.head)?,
                json: Constraint::JsonSchema(body.schema.clone()),
                is_tagged: body.is_tagged,
            })
        });
        let names = callable.tools.iter().map(|tool| tool.name.as_str());
        let openings = syntax
            .bare_key
            .iter()
            .flat_map(|key| names.clone().flat_map(|name| bare_openings(name, key)));
        Ok(Calls {
            is_required: callable.is_required,
            opener: self.tokenizer.control_id(syntax.opener),
            bare_openings: openings.collect(),
            bodies: bodies.collect::<Result<_>>()?,
            tail: self.ids(syntax.tail)?,
            repeats: syntax.repeats,
        })
    }

    /// Each piece is a control token, or text.
    fn ids(&self, pieces: &[impl AsRef<str>]) -> Result<Vec<u32>> {
        let ids = |piece: &str| match self.tokenizer.control_id(piece) {
            Some(id) => Ok(vec![id]),
            None => self.vocabulary.spell(piece)?.ok_or_else(|| {
                error!(InvalidArgument, "the model's vocabulary cannot spell {piece:?}")
            }),
        };
        Ok(pieces.iter().map(|piece| ids(piece.as_ref())).collect::<Result<Vec<_>>>()?.concat())
    }
}

/// Models mix up the two keys for the arguments, and copy the type from a tool's definition.
fn bare_openings(name: &str, key: &str) -> [BareOpening; 4] {
    let opening = |kind: &str, key: &str| format!(r#"{{{kind}"name":"{name}","{key}"#);
    let typed = r#""type":"function","#;
    [("", "arguments"), ("", "parameters"), (typed, "arguments"), (typed, "parameters")].map(
        |(kind, written)| BareOpening { written: opening(kind, written), meant: opening("", key) },
    )
}
