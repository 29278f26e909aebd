//! Answers rows in groups, and gives their lines in order.

use std::collections::HashMap;

use ocelli::{Answer, Batch, ChatRequest, Model};
use serde::Serialize;

use super::Job;
use super::origin::{Origin, Weights, digest_of_file};
use super::row::{Fault, Row};
use super::tally::Tally;
use crate::failure::Result;

/// A group takes no further row once its lines and its picture files come to this.
const GROUP_BYTES: u64 = 128 << 20;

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

/// A row, and its index in the batch.
type Started = (Row, std::result::Result<(usize, Origin), Fault>);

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
    pub fn answer(
        &mut self,
        mut rows: impl Iterator<Item = Result<Row>>,
        tally: &mut Tally,
        mut write: impl FnMut(&Row, &str, &Tally) -> Result<()>,
    ) -> Result<()> {
        loop {
            // A pipe cannot give its rows again, so those before a fault are still answered.
            let (mut group, mut ended) = (Vec::new(), HashMap::new());
            let read = self.fill(&mut group, &mut rows);
            if group.is_empty() {
                return read;
            }
            for (row, started) in group {
                let result = started.and_then(|(index, produced_by)| {
                    while !ended.contains_key(&index) {
                        ended.extend([self.batch.next().expect("every request ends")]);
                    }
                    Ok(RowResult {
                        answer: ended.remove(&index).expect("it has just ended")?,
                        produced_by,
                    })
                });
                let prefix = &self.job.keys.prefix;
                let line = match result {
                    Ok(result) => {
                        let recorded =
                            serde_json::to_value(&result).and_then(serde_json::from_value);
                        tally.add_answer(row.line, &recorded.expect("a result can be read back"));
                        row.with_answer(prefix, &result.answer.text, &result)
                    }
                    Err(fault) => {
                        tally.add_fault(row.line, &fault);
                        row.with_fault(prefix, &fault)
                    }
                };
                write(&row, &line, tally)?;
            }
            read?;
        }
    }

    fn fill(
        &mut self,
        group: &mut Vec<Started>,
        rows: &mut impl Iterator<Item = Result<Row>>,
    ) -> Result<()> {
        let mut bytes = 0;
        while group.len() < self.job.arguments.batch_size.into()
            && bytes < GROUP_BYTES
            && let Some(row) = rows.next().transpose()?
        {
            bytes += row.text.len() as u64;
            let started = self.start(&row, &mut bytes);
            group.push((row, started));
        }
        Ok(())
    }

    fn start(&mut self, row: &Row, bytes: &mut u64) -> std::result::Result<(usize, Origin), Fault> {
        let Job { keys, options, files, folder, settings, .. } = self.job;
        row.check_messages()?;
        let request = ChatRequest::from_fields(&keys.request_of(row), options, files)?;
        let mut origin = Origin {
            model: self.weights.clone(),
            settings: settings.clone(),
            constrained: request.options.constraint.is_some(),
            ..Origin::default()
        };
        for name in request.files {
            let path = folder.join(&name);
            *bytes += path.metadata().map_or(0, |metadata| metadata.len());
            origin.pictures.extend(digest_of_file(&path).map(|digest| (name, digest)));
        }
        Ok((self.batch.add(&request.messages, &request.options)?, origin))
    }
}
