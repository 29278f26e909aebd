//! `ocelli batch`: a JSON Lines file of conversations, in order and resumably.

mod input;
mod output;
mod request;
mod row;

use std::collections::HashMap;
use std::path::Path;

use ocelli::{Batch, GenerationOptions};

use self::input::Input;
use self::output::Output;
use self::row::{Fault, Row};
use crate::arguments;
use crate::failure::{Failure, Result};
use crate::terminal;

pub fn batch(arguments: &arguments::Batch) -> Result<()> {
    let options = arguments.asking.to_options()?;
    let mut input = Input::open(&arguments.input, arguments.shard)?;
    let mut output = Output::resume(&arguments.output, &mut input)?;
    if output.rows > 0 {
        terminal::note(format_args!("{} rows are already done", output.rows));
    }

    let done = input.position();
    let mut rows = input.take(arguments.batch_size.into())?;
    if !rows.is_empty() {
        let mut batch =
            crate::run::load(&arguments.model, &arguments.asking.loading)?.session()?.batch()?;
        let folder = arguments.input.parent().unwrap_or(Path::new(""));
        let bar = terminal::file_bar(input.bytes, done);
        while !rows.is_empty() {
            answer(&rows, folder, &options, &mut batch, &mut output)?;
            bar.set_message(format!("{} rows", output.rows));
            bar.set_position(input.position());
            rows = input.take(arguments.batch_size.into())?;
        }
        bar.finish_and_clear();
    } else if output.rows == 0 {
        terminal::note(format_args!("{} has no rows to answer", arguments.input.display()));
    }
    match output.failed {
        0 => Ok(()),
        failed => Err(Failure::Input(format!(
            "{failed} of {} rows failed; each has an \"error\" in {}",
            output.rows,
            arguments.output.display()
        ))),
    }
}

/// Writes each row as soon as it and those before it have ended.
fn answer(
    rows: &[Row],
    folder: &Path,
    options: &GenerationOptions,
    batch: &mut Batch,
    output: &mut Output,
) -> Result<()> {
    let add = |row: &Row| {
        let (messages, options) = request::parse(row, folder, options)?;
        batch.add(&messages, &options).map_err(Fault::from)
    };
    let indices = Vec::from_iter(rows.iter().map(add));
    let mut ended = HashMap::new();
    for (row, index) in rows.iter().zip(indices) {
        let answer = index.and_then(|index| {
            while !ended.contains_key(&index) {
                ended.extend([batch.next().expect("every request ends")]);
            }
            ended.remove(&index).expect("it has just ended").map_err(Fault::from)
        });
        output.write(row, &answer)?;
    }
    Ok(())
}
