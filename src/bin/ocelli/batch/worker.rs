//! Keeps the batch full of rows, and gives their lines in order.

use std::collections::VecDeque;
use std::task::Poll;

use ocelli::{Answer, Batch, ChatRequest, Model};
use serde::Serialize;

use super::Job;
use super::input::Next;
use super::row::Row;
use crate::failure::Result;
use crate::resumable::fault::Fault;
use crate::resumable::origin::{Origin, Weights, digest_of_file};
use crate::resumable::tally::Tally;
use crate::run::is_constrained;

/// No further row starts once the lines and picture files of the unwritten ones come to this.
const WINDOW_BYTES: u64 = 128 << 20;
/// Answers that may wait for an earlier row to end. An interruption loses them.
const WINDOW_ROWS: usize = 1024;

pub struct Worker<'a> {
    job: &'a Job<'a>,
    batch: Batch,
    pub weights: Weights,
}

#[derive(Serialize)]
struct RowResult {
    #[serde(flatten)]
    answer: Answer,
    produced_by: Origin,
}

/// A row that has been read, and not yet written.
struct Unwritten {
    row: Row,
    /// Of its line, and while it runs, of its pictures.
    bytes: u64,
    state: State,
}

enum State {
    /// With its index in the batch.
    Running(usize, Origin),
    Ended(std::result::Result<Box<RowResult>, Fault>),
}

impl<'a> Worker<'a> {
    pub fn new(job: &'a Job<'a>, model: &Model) -> Result<Self> {
        model.check(&job.options)?;
        Ok(Self {
            job,
            batch: model.session()?.batch()?,
            weights: Weights::of(&job.arguments.model, model)?,
        })
    }

    /// `write` gets each row's line as soon as that row and those before it have ended.
    /// `next_row` is told whether it may wait, which is when there is nothing else to do.
    pub fn answer(
        &mut self,
        mut next_row: impl FnMut(bool) -> Next,
        tally: &mut Tally,
        mut write: impl FnMut(&Row, &str, &Tally) -> Result<()>,
    ) -> Result<()> {
        let (mut window, mut read) = (VecDeque::<Unwritten>::new(), Ok(true));
        loop {
            if let Some(Unwritten { row, state: State::Ended(result), .. }) =
                window.pop_front_if(|first| matches!(first.state, State::Ended(_)))
            {
                write(&row, &self.line_of(&row, result, tally), tally)?;
            } else if matches!(read, Ok(true))
                && self.has_room(&window)
                && let Poll::Ready(next) = next_row(window.is_empty())
            {
                // A pipe cannot give its rows again, so those before a fault are still answered.
                read = next.map(|row| row.map(|row| window.push_back(self.begin(row))).is_some());
            } else if !self.batch.is_empty() {
                // After each step, a row that has come meanwhile may join.
                for (index, answer) in self.batch.step().ended {
                    end_row(&mut window, index, answer);
                }
            } else {
                return read.map(drop);
            }
        }
    }

    fn has_room(&self, window: &VecDeque<Unwritten>) -> bool {
        let running = window.iter().filter(|row| matches!(row.state, State::Running(..)));
        running.count() < self.job.arguments.batch_size.into()
            && window.len() < WINDOW_ROWS
            && window.iter().map(|row| row.bytes).sum::<u64>() < WINDOW_BYTES
    }

    fn line_of(
        &self,
        row: &Row,
        result: std::result::Result<Box<RowResult>, Fault>,
        tally: &mut Tally,
    ) -> String {
        let prefix = &self.job.keys.prefix;
        match result {
            Ok(result) => {
                // Through text, since a call's arguments may hold numbers that no `Value` can.
                let text = serde_json::to_string(&result);
                let recorded = text.and_then(|text| serde_json::from_str(&text));
                tally.add_answer(&row.line.into(), &recorded.expect("a result can be read back"));
                row.with_answer(prefix, &result.answer, &result)
            }
            Err(fault) => {
                tally.add_fault(&row.line.into(), &fault.kind_name(), &fault.message);
                row.with_fault(prefix, &fault)
            }
        }
    }

    fn begin(&mut self, row: Row) -> Unwritten {
        let mut bytes = row.text.len() as u64;
        let state = self.start(&row, &mut bytes).unwrap_or_else(|fault| State::Ended(Err(fault)));
        Unwritten { row, bytes, state }
    }

    fn start(&mut self, row: &Row, bytes: &mut u64) -> std::result::Result<State, Fault> {
        let Job { keys, options, files, folder, settings, .. } = self.job;
        row.check_messages()?;
        let request = ChatRequest::from_fields(&keys.request_of(row), options, files)?;
        let mut origin = Origin {
            model: self.weights.clone(),
            settings: settings.clone(),
            constrained: is_constrained(&request.options),
            ..Origin::default()
        };
        for name in request.files {
            let path = folder.join(&name);
            *bytes += path.metadata().map_or(0, |metadata| metadata.len());
            origin.pictures.extend(digest_of_file(&path).map(|digest| (name, digest)));
        }
        Ok(State::Running(self.batch.add(&request.messages, &request.options)?, origin))
    }
}

fn end_row(window: &mut VecDeque<Unwritten>, index: usize, answer: ocelli::Result<Answer>) {
    for Unwritten { row, bytes, state } in window {
        if let State::Running(own, origin) = state
            && *own == index
        {
            let produced_by = std::mem::take(origin);
            let result = answer.map(|answer| RowResult { answer, produced_by }.into());
            (*state, *bytes) = (State::Ended(result.map_err(Fault::from)), row.text.len() as u64);
            return;
        }
    }
}
