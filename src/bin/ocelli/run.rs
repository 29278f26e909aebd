//! `ocelli run`.

use std::io::{self, Write};
use std::path::Path;

use ocelli::{Constraint, ErrorKind, FinishReason, Generation, Model};

use crate::arguments::{Loading, Run};
use crate::failure::{Failure, Result};
use crate::setup;
use crate::terminal::note;

pub fn run(arguments: &Run) -> Result<()> {
    // The caller's own files come first, so that a slip in them does not wait for a download.
    let messages = arguments.context.messages(&arguments.prompt)?;
    let options = arguments.asking.to_options()?;

    let mut generation =
        load(&arguments.model, &arguments.asking.loading)?.generate(&messages, &options)?;
    let answer = if arguments.json {
        let (answer, mut output) = (generation.finish()?, io::stdout().lock());
        serde_json::to_writer(&mut output, &answer).map_err(io::Error::from)?;
        writeln!(output)?;
        answer
    } else {
        show(&mut generation, |piece| piece)?;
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
    if answer.finish_reason == Some(FinishReason::Length) {
        let tokens = answer.usage.completion_tokens;
        let cut =
            format!("the answer was cut off after {tokens} tokens, by the limit or the context");
        if options.constraint.is_some() {
            return Err(Failure::CutOff(format!(
                "{cut}, inside its constraint; raise --max-new-tokens"
            )));
        } else if !arguments.json {
            log::warn!("{cut}");
        }
    }
    Ok(())
}

/// Streams the answer and ends its line, so that its warnings or its error start on a new one.
/// `opening` picks what to show of each piece until something has been shown.
pub fn show(generation: &mut Generation, opening: fn(&str) -> &str) -> Result<()> {
    let (mut output, mut has_begun) = (io::stdout().lock(), false);
    let streamed = generation.try_for_each(|piece| -> Result<()> {
        let piece = piece?;
        let piece = if has_begun { &piece } else { opening(&piece) };
        has_begun |= !piece.is_empty();
        output.write_all(piece.as_bytes())?;
        Ok(output.flush()?)
    });
    let ended = if has_begun || streamed.is_ok() { writeln!(output) } else { Ok(()) };
    streamed?;
    ended?;
    for warning in &generation.answer().warnings {
        log::warn!("{warning}");
    }
    Ok(())
}

pub fn load(model: &Path, loading: &Loading) -> Result<Model> {
    let options = loading.to_options()?;
    match Model::load(model, &options) {
        Err(error) if error.kind() == ErrorKind::EngineNotFound => {
            setup::install_missing(&error, loading.backend())?;
            Ok(Model::load(model, &options)?)
        }
        loaded => Ok(loaded?),
    }
}
