//! `ocelli run`.

use std::io::{self, Write};
use std::path::Path;

use ocelli::{ErrorKind, FinishReason, Model};

use crate::arguments::{Loading, Run};
use crate::failure::Result;
use crate::setup;

pub fn run(arguments: &Run) -> Result<()> {
    // The caller's own files come first, so that a slip in them does not wait for a download.
    let messages = arguments.context.messages(&arguments.prompt)?;
    let options = arguments.asking.to_options()?;

    let mut generation =
        load(&arguments.model, &arguments.asking.loading)?.generate(&messages, &options)?;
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

pub fn load(model: &Path, loading: &Loading) -> Result<Model> {
    let options = loading.to_options()?;
    match Model::load(model, &options) {
        Err(error) if error.kind() == ErrorKind::EngineNotFound => {
            setup::install_missing(&error, &loading.target.backend)?;
            Ok(Model::load(model, &options)?)
        }
        loaded => Ok(loaded?),
    }
}
