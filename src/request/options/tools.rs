//! What the options about tools come to.

use super::GenerationOptions;
use crate::error::{Result, bail, shortened};
use crate::text::{Offer, Tool};

/// What the answer may call.
pub(crate) struct Callable<'a> {
    pub(crate) tools: Vec<&'a Tool>,
    pub(crate) is_required: bool,
    pub(crate) is_parallel: bool,
}

impl GenerationOptions {
    /// What the model is shown.
    pub(super) fn offer(&self) -> Option<Offer> {
        let tools = self.tools.clone().filter(|tools| !tools.all().is_empty());
        let tools = tools.filter(|_| self.tool_choice.as_deref() != Some("none"))?;
        let is_chosen =
            self.tool_choice.as_deref().is_some_and(|it| !["auto", "required"].contains(&it));
        Some(Offer { tools, is_chosen, is_parallel: self.parallel_tool_calls() })
    }

    pub(crate) fn callable(&self) -> Result<Option<Callable<'_>>> {
        let mut tools = Vec::from_iter(self.tools.iter().flat_map(|tools| tools.all()));
        let (is_required, is_parallel) = match self.tool_choice.as_deref().unwrap_or("auto") {
            "none" => return Ok(None),
            "auto" if tools.is_empty() => return Ok(None),
            choice if tools.is_empty() => bail!(
                InvalidArgument,
                "tool_choice is {:?}, and there are no tools; give some, or leave it out",
                shortened(choice)
            ),
            "auto" => (false, self.parallel_tool_calls()),
            "required" => (true, self.parallel_tool_calls()),
            name => {
                tools.retain(|tool| tool.name == name);
                if tools.is_empty() {
                    bail!(
                        InvalidArgument,
                        "tool_choice is {:?}, and no tool has that name; use none, auto, required or a tool's name",
                        shortened(name)
                    );
                }
                (true, false)
            }
        };
        let unsuited = [("raw", self.raw), ("choice_probabilities", self.choice_probabilities)];
        if let Some((name, _)) = unsuited.into_iter().find(|(_, is_set)| *is_set) {
            bail!(InvalidArgument, "{name} cannot go with tools; leave one of them out");
        }
        Ok(Some(Callable { tools, is_required, is_parallel }))
    }
}
