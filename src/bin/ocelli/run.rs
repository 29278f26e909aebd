//! `ocelli run`.

use std::io::{self, Write};
use std::path::Path;

use ocelli::{Constraint, ErrorKind, FinishReason, GenerationOptions, Model};

use crate::arguments::{Loading, Run};
use crate::failure::{Failure, Result};
use crate::progress::Status;
use crate::showing::{show, spent_on_reasoning};
use crate::terminal::note;
use crate::{question, setup};

pub fn run(arguments: &Run) -> Result<()> {
    // The caller's own files come first, so that a slip in them does not wait for a download.
    let (words, options) = (arguments.words.sort()?, arguments.asking.with_status()?);
    if words.prompt.is_empty() {
        return Err(Failure::Input(
            "there is no prompt; put one in quotes after the model, or - to read it from standard input".into(),
        ));
    }
    let messages = question::messages(&words, &arguments.context, &options)?;

    let model = load(&words.model, &arguments.asking.loading)?;
    let status = Status::show("preparing the request");
    let mut generation = model.generate(&messages, &options)?;
    let answer = if arguments.json {
        let (answer, mut output) = (generation.finish()?, io::stdout().lock());
        drop(status);
        serde_json::to_writer(&mut output, &answer).map_err(io::Error::from)?;
        writeln!(output)?;
        answer
    } else {
        show(&mut generation, status, |piece| piece)?;
        let answer = generation.finish()?;
        if let (Some(Constraint::Choice(choices)), Some(scores)) =
            (&options.constraint, &answer.choice)
        {
            for (choice, probability) in choices.iter().zip(&scores.probabilities) {
                note(format_args!("{probability:.4} {choice}"));
            }
        }
        answer
    };
    if answer.finish_reason != Some(FinishReason::Length) {
        return Ok(());
    }
    let tokens = answer.usage.completion_tokens;
    let cut = format!("the answer was cut off after {tokens} tokens, by the limit or the context");
    let empty = spent_on_reasoning(&answer);
    if is_constrained(&options) {
        let form = if requires_a_call(&options) { "a required call" } else { "its constraint" };
        let cut = format!("{cut}, inside {form}; raise --max-new-tokens");
        return Err(Failure::CutOff(empty.unwrap_or(cut)));
    } else if !arguments.json {
        log::warn!("{}", empty.unwrap_or(cut));
    }
    Ok(())
}

/// Whether an answer that a limit cuts may lack the form that was asked for.
pub fn is_constrained(options: &GenerationOptions) -> bool {
    options.constraint.is_some() || requires_a_call(options)
}

pub fn requires_a_call(options: &GenerationOptions) -> bool {
    !matches!(options.tool_choice.as_deref(), None | Some("auto" | "none"))
}

pub fn load(model: &Path, loading: &Loading) -> Result<Model> {
    let options = loading.to_options()?;
    let load = || {
        let _status = Status::show(format!("loading {}", model.display()));
        Model::load(model, &options)
    };
    match load() {
        Err(error) if error.kind() == ErrorKind::EngineNotFound => {
            setup::install_missing(&error, loading.backend())?;
            Ok(load()?)
        }
        loaded => Ok(loaded?),
    }
}
