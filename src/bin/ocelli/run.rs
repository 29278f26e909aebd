//! `ocelli run`.

use std::io::{self, Write};

use ocelli::{ErrorKind, FinishReason, Model};

use crate::arguments::Run;
use crate::failure::Result;
use crate::setup;

pub fn run(arguments: &Run) -> Result<()> {
    // The caller's own files come first, so that a slip in them does not wait for a download.
    let messages = arguments.context.messages(&arguments.prompt)?;
    let mut options = arguments.context.to_options()?;
    arguments.sampling.apply(&mut options)?;
    arguments.constraint.apply(&mut options)?;

    let mut generation = load(arguments)?.generate(&messages, &options)?;
    let mut output = io::stdout().lock();
    if arguments.json {
        serde_json::to_writer(&mut output, &generation.finish()?).map_err(io::Error::from)?;
        return Ok(writeln!(output)?);
    }
    for piece in &mut generation {
        output.write_all(piece?.as_bytes())?;
        output.flush()?;
    }
    writeln!(output)?;
    let answer = generation.answer();
    if answer.finish_reason == Some(FinishReason::Length) {
        let tokens = answer.usage.completion_tokens;
        log::warn!("the answer was cut off after {tokens} tokens, by the limit or the context");
    }
    Ok(())
}

fn load(arguments: &Run) -> Result<Model> {
    let options = arguments.loading.to_options()?;
    match Model::load(&arguments.model, &options) {
        Err(error) if error.kind() == ErrorKind::EngineNotFound => {
            setup::install_missing(&error, &arguments.loading.target.backend)?;
            Ok(Model::load(&arguments.model, &options)?)
        }
        loaded => Ok(loaded?),
    }
}
