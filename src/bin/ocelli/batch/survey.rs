//! What a run has to do, found by reading its input and its output side by side before any work.

use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::Job;
use super::input::Input;
use super::row::{Row, added_field, is_failure};
use crate::failure::{Failure, Result};
use crate::resumable::lines::Line;
use crate::resumable::origin::Weights;
use crate::resumable::output::{Output, Tail};
use crate::resumable::tally::{Recorded, Tally};

#[derive(Default)]
pub struct Survey {
    /// Of the answers that stay.
    pub tally: Tally,
    /// Lines of the output that are to be replaced, in order.
    pub stale: Vec<Stale>,
    /// The input's line of the last row that the output has.
    pub last_line: u64,
    pub tail: Tail,
    /// The models that wrote the answers, each with the first line that it wrote.
    pub models: IndexMap<Weights, u64>,
}

pub struct Stale {
    pub output_line: u64,
    /// `None` for a failed row that is no longer in the input.
    pub input_line: Option<u64>,
}

pub fn survey(job: &Job<'_>, input: &mut Input, output: &Output) -> Result<Survey> {
    let (mut survey, mut row) = (Survey::default(), input.next_row()?);
    let mut ahead = NextAnswer { output, found: None };
    for line in output.lines_after(0, 0) {
        let line = line?;
        if !line.bytes.ends_with(b"\n") {
            let text = line.text();
            if text.is_some_and(|text| {
                text.is_empty() || serde_json::from_str::<IgnoredAny>(text).is_ok()
            }) {
                survey.tail = Tail::LacksNewline;
            } else if row.as_ref().is_some_and(|row| row.could_start_with(&line.bytes)) {
                survey.tail = Tail::CutAt(line.end - line.bytes.len() as u64);
                break;
            }
        }
        let text = line.text().ok_or_else(|| foreign(job, &line))?;
        if text.is_empty() {
            continue;
        }
        match (&row, row.as_ref().and_then(|row| row.result_in(text))) {
            (Some(row), Some(result)) => survey.add_answer(job, row, &line, &result)?,
            // Its own limit may have been raised.
            (Some(row), _) if job.arguments.mix && is_cut_inside_constraint(text) => {
                survey.redo(job, row, &line)?
            }
            _ if !is_failure(text) => return Err(foreign(job, &line)),
            // To mend a failed row, the user may have edited it, or taken it out.
            (Some(row), _) if row.failed_in(text) || !ahead.is_of(row, &line)? => {
                survey.redo(job, row, &line)?
            }
            // Taking a row out moves the later ones to other shards, and an empty input is an accident.
            _ if !job.arguments.shard.is_whole() || row.is_none() && survey.last_line == 0 => {
                return Err(foreign(job, &line));
            }
            _ => {
                survey.stale.push(Stale { output_line: line.number, input_line: None });
                continue;
            }
        }
        survey.last_line = row.map_or(0, |row| row.line);
        row = input.next_row()?;
    }
    while let Some(new) = row {
        job.check_keys(&new)?;
        row = input.next_row()?;
    }
    Ok(survey)
}

impl Survey {
    fn add_answer(&mut self, job: &Job<'_>, row: &Row, line: &Line, result: &str) -> Result<()> {
        let result: Recorded = serde_json::from_str(result).map_err(|_| foreign(job, line))?;
        // The first release recorded none.
        if let Some(origin) = &result.produced_by {
            let (settings, pictures) = (
                origin.settings_that_differ(&job.settings),
                origin.pictures_that_differ(job.folder),
            );
            job.check_mix(line.number, &[&settings[..], &pictures].concat())?;
            if !pictures.is_empty() || job.arguments.mix && result.is_cut_inside_constraint() {
                return self.redo(job, row, line);
            }
            self.models.entry(origin.model.clone()).or_insert(line.number);
        }
        self.tally.add_answer(&row.line.into(), &result);
        Ok(())
    }

    fn redo(&mut self, job: &Job<'_>, row: &Row, line: &Line) -> Result<()> {
        self.stale.push(Stale { output_line: line.number, input_line: Some(row.line) });
        job.check_keys(row)
    }
}

/// Looks past a run of failed lines, once for the whole run.
struct NextAnswer<'a> {
    output: &'a Output,
    /// Holds `None` once no answer is left.
    found: Option<Option<Line>>,
}

impl NextAnswer<'_> {
    fn is_of(&mut self, row: &Row, after: &Line) -> Result<bool> {
        if self
            .found
            .as_ref()
            .is_none_or(|found| found.as_ref().is_some_and(|line| line.number < after.number))
        {
            let has_no_answer =
                |line: &Line| line.text().is_some_and(|text| text.is_empty() || is_failure(text));
            let mut lines = self.output.lines_after(after.number, after.end);
            self.found =
                Some(lines.find(|line| !line.as_ref().is_ok_and(has_no_answer)).transpose()?);
        }
        let text = self.found.iter().flatten().find_map(Line::text);
        Ok(text.is_some_and(|text| row.result_in(text).is_some()))
    }
}

fn is_cut_inside_constraint(output: &str) -> bool {
    let result =
        added_field(output).and_then(|(_, json)| serde_json::from_str::<Recorded>(json).ok());
    result.is_some_and(|result| result.is_cut_inside_constraint())
}

fn foreign(job: &Job<'_>, line: &Line) -> Failure {
    Failure::Input(format!(
        "line {} of {} does not belong to {}, or to this shard of it; name another output",
        line.number,
        job.arguments.output.display(),
        job.arguments.input.display()
    ))
}
