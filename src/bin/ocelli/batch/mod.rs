//! `ocelli batch`: a JSON Lines file of conversations, in order and resumably.

mod input;
mod keys;
mod row;
mod survey;
mod worker;

use std::path::Path;
use std::task::Poll;

use ocelli::{FileAccess, GenerationOptions};
use serde_json::{Map, Value};

use self::input::{Input, Next};
use self::keys::Keys;
use self::row::Row;
use self::survey::{Stale, Survey, survey};
use self::worker::Worker;
use crate::arguments::{self, Files};
use crate::failure::{Failure, Result};
use crate::progress;
use crate::resumable::origin;
use crate::resumable::output::Output;
use crate::resumable::tally::Tally;
use crate::terminal::note;

/// What the flags ask for.
struct Job<'a> {
    arguments: &'a arguments::Batch,
    options: GenerationOptions,
    keys: Keys,
    /// Where the rows' relative paths start.
    folder: &'a Path,
    files: FileAccess,
    /// As each result records them.
    settings: Map<String, Value>,
}

pub fn batch(arguments: &arguments::Batch) -> Result<()> {
    let job = Job::new(arguments)?;
    let input = Input::open(&arguments.input, arguments.shard)?;
    let mut output = Output::open(&arguments.output)?;
    if output.is(&arguments.input) {
        return Err(Failure::Input(format!(
            "{} is the input; name another output",
            arguments.output.display()
        )));
    }
    let tally = job.run(input, &mut output).inspect_err(|_| output.remove_if_unused())?;
    if tally.rows == 0 {
        note(format_args!("{} has no rows to answer", arguments.input.display()));
    }
    tally.report(&arguments.output)
}

impl<'a> Job<'a> {
    fn new(arguments: &'a arguments::Batch) -> Result<Self> {
        let options = arguments.asking.to_options()?;
        let keys = Keys {
            request: arguments.request_key.clone(),
            own: arguments.own_key.clone(),
            prefix: arguments.key_prefix.clone(),
        };
        keys.check().map_err(Failure::Input)?;
        // `/dev/stdin` and the shell's `<(..)` have no folder of their own.
        let has_no_files =
            |folder: &&Path| ["/dev", "/dev/fd", "/proc/self/fd"].map(Path::new).contains(folder);
        let folder = arguments
            .input
            .parent()
            .filter(|folder| !has_no_files(folder))
            .unwrap_or(Path::new(""));
        let files = match arguments.files {
            Files::Any => FileAccess::Any(folder.into()),
            Files::Within => FileAccess::Within(folder.into()),
            Files::None => FileAccess::None,
        };
        Ok(Self {
            settings: origin::settings(&arguments.asking.loading, &options, &keys.settings()),
            arguments,
            options,
            keys,
            folder,
            files,
        })
    }

    fn run(&self, mut input: Input, output: &mut Output) -> Result<Tally> {
        // A new job's pipe is answered as it flows, so its rows are checked only as they come.
        let Survey { mut tally, stale, last_line, tail, models } =
            if input.is_file() || !output.is_empty() {
                input.rewind()?;
                let survey = survey(self, &mut input, output)?;
                input.rewind()?;
                survey
            } else {
                Survey::default()
            };
        if input.is_at_end()? {
            return Ok(tally);
        }
        let model = crate::run::load(&self.arguments.model, &self.arguments.asking.loading)?;
        let mut worker = Worker::new(self, &model)?;
        for (earlier, line) in models {
            self.check_mix(line, earlier.difference_from(&worker.weights).as_slice())?;
        }

        output.mend(&tail)?;
        if tally.rows > 0 {
            note(format_args!("rows already done: {}", tally.rows));
        }
        if !stale.is_empty() {
            retry(&stale, &mut worker, &mut input, output, &mut tally)?;
        }
        input.skip_to(last_line + 1)?;
        let bar = progress::through(input.bytes(), input.position());
        let mut next_row: Box<dyn FnMut(bool) -> Next> = if input.is_file() {
            Box::new(|_| {
                bar.set_position(input.position());
                Poll::Ready(input.next_row())
            })
        } else {
            Box::new(input.into_flow())
        };
        let checked = |row: Row| self.check_keys(&row).map(|()| row);
        let rows = |may_wait| next_row(may_wait).map(|row| row?.map(checked).transpose());
        worker.answer(rows, &mut tally, |_, line, tally| {
            bar.set_message(format!("{} rows", tally.rows));
            output.append(line)
        })?;
        bar.finish_and_clear();
        Ok(tally)
    }

    fn check_keys(&self, row: &Row) -> Result<()> {
        let place = || format!("line {} of {}", row.line, self.arguments.input.display());
        self.keys
            .check_row(row)
            .map_err(|objection| Failure::Input(format!("{} {objection}", place())))
    }

    fn check_mix(&self, line: u64, differences: &[String]) -> Result<()> {
        origin::check_mix(self.arguments.mix, &self.arguments.output, line, differences)
    }
}

fn retry(
    stale: &[Stale],
    worker: &mut Worker<'_>,
    input: &mut Input,
    output: &mut Output,
    tally: &mut Tally,
) -> Result<()> {
    let again = Vec::from_iter(stale.iter().filter_map(|line| line.input_line));
    if !again.is_empty() {
        note(format_args!("rows to try again: {}", again.len()));
    }
    if let removed @ 1.. = stale.len() - again.len() {
        log::warn!(
            "failed rows that are no longer in the input, and so leave the output: {removed}"
        );
    }
    let (mut journal, mut stale) = (output.start_journal()?, stale.iter());
    let mut replace_up_to = |input_line: Option<u64>, line: &str| {
        for old in stale.by_ref() {
            let is_its_own = old.input_line.is_some() && old.input_line == input_line;
            let written = journal.replace(old.output_line, if is_its_own { line } else { "" });
            written.map_err(|cause| output.failure(&cause))?;
            if is_its_own {
                break;
            }
        }
        Ok(())
    };
    let bar = progress::through(again.len() as u64, 0);
    let mut rows = again.iter().map(|&line| input.row_at(line));
    let rows = |_| Poll::Ready(rows.next().transpose());
    worker.answer(rows, tally, |row, line, _| {
        bar.inc(1);
        replace_up_to(Some(row.line), line)
    })?;
    replace_up_to(None, "")?;
    bar.finish_and_clear();
    drop(journal);
    output.apply_journal()
}
