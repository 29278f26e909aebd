//! The flags that say how an answer is generated.

use clap::Arg;
use ocelli::option_description::{Description, Section};
use ocelli::{Constraint, GenerationOptions};

use super::flags::{Flags, Selection};
use crate::failure::{Failure, Result};

pub type Generating = Flags<ForRequests<false>>;
/// How messages become a prompt.
pub type Prompting = Flags<ForRequests<true>>;

pub struct ForRequests<const PROMPT_ONLY: bool>;

impl<const PROMPT_ONLY: bool> Selection for ForRequests<PROMPT_ONLY> {
    fn rows() -> Vec<Description> {
        let rows = GenerationOptions::descriptions().into_iter();
        rows.filter(|row| !PROMPT_ONLY || [Section::Prompt, Section::Tools].contains(&row.section))
            .collect()
    }

    fn adjust(row: &Description, flag: Arg) -> Arg {
        let flag = flag.help_heading(match row.section {
            Section::Prompt | Section::Request => None,
            Section::Constraints => Some("Constraints"),
            Section::Tools => Some("Tools and reasoning"),
            _ => Some("Generation (the defaults are the model's)"),
        });
        match row.name {
            "json_schema" | "json_object" | "grammar" | "choice" => flag.group("form"),
            "regex" => flag.group("form").allow_hyphen_values(true),
            // As OpenAI and most runtimes call it.
            "max_new_tokens" => flag.alias("max-tokens"),
            "schema_in_prompt" => flag.requires("json_schema"),
            "logprobs" | "num_return_sequences" => {
                let help =
                    flag.get_help().map(|help| format!("{help}; run shows them with --json"));
                flag.help(help.unwrap_or_default())
            }
            _ => flag,
        }
    }
}

impl<const PROMPT_ONLY: bool> Flags<ForRequests<PROMPT_ONLY>> {
    pub fn to_options(&self) -> Result<GenerationOptions> {
        let mut options = GenerationOptions::default();
        self.apply(|name, value| options.set(name, value))?;
        // One choice leaves nothing to choose, so its commas were meant to part several.
        if let Some(Constraint::Choice(choices)) = &options.constraint
            && let [only] = &choices[..]
            && only.contains(',')
        {
            let flags = only.split(',').map(|choice| format!("--choice {:?}", choice.trim()));
            return Err(Failure::Input(format!(
                "--choice takes one choice, commas and all; repeat it: {}",
                Vec::from_iter(flags).join(" ")
            )));
        }
        Ok(options)
    }
}
