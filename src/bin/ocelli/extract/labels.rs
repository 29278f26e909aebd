//! The right values that `--expect` gives, matched with the inputs and the schema.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::Job;
use super::accuracy::Accuracy;
use super::expected::Expected;
use super::inputs::{Inputs, place_of};
use super::row::{Part, Row};
use super::values::{dotted, is_within, leaves};
use crate::failure::{Failure, Result};
use crate::text_file::{self, unreadable};

pub struct Labels {
    /// By file and part, until they are judged.
    rows: IndexMap<(usize, Part), Label>,
    accuracy: Accuracy,
}

struct Label {
    line: u64,
    value: Box<RawValue>,
}

impl Labels {
    pub fn read(path: &Path, job: &Job<'_>) -> Result<Self> {
        let shown = path.display();
        if job.arguments.output.as_deref().is_some_and(|output| place_of(output) == place_of(path))
        {
            return Err(Failure::Input(format!(
                "{shown} is the output; correct a copy of it, and give that to --expect"
            )));
        }
        let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
        let (mut reader, most) =
            (BufReader::new(text_file::reader(file)), ocelli::limit("batch_line_bytes")?);
        let (mut rows, mut unmatched, mut failed) = (IndexMap::new(), Vec::new(), Vec::new());
        for line in 1.. {
            let refusal = |why: &str| Failure::Input(format!("line {line} of {shown} {why}"));
            let mut bytes = Vec::new();
            let read = reader.by_ref().take(most + 1).read_until(b'\n', &mut bytes);
            match read.map_err(|cause| unreadable(path, &cause))? as u64 {
                0 => break,
                length if length > most => {
                    return Err(refusal(&format!(
                        "is over the limit batch_line_bytes of {most}; raise that with --limit"
                    )));
                }
                _ => {}
            }
            let Some(row) = Expected::parse(&bytes).map_err(|why| refusal(&why))? else { continue };
            if row.page.is_some() && !job.arguments.each_page {
                return Err(refusal("has a \"page\"; give --each-page, or take that out"));
            }
            let part = Part::of(row.page, row.start);
            match (row.value, find(&row, path, &job.inputs)) {
                (None, _) => failed.push(row.source),
                (_, None) => unmatched.push(row.source),
                (Some(value), Some(file)) => {
                    if let Some(first) =
                        rows.insert((file, part), Label { line, value: value.to_owned() })
                    {
                        let name = part.name(&row.source);
                        return Err(refusal(&format!(
                            "is about {name}, as line {} is; keep one",
                            first.line
                        )));
                    }
                }
            }
        }
        warn("expected rows that match no input", &unmatched);
        warn("expected rows that have an error and no value", &failed);
        if rows.is_empty() {
            return Err(Failure::Input(format!(
                "{shown} has no value for any input; give each \"source\" from that file's folder, or as the output has it"
            )));
        }
        rows.retain(|(file, _), _| job.inputs.files[*file].is_in_shard);
        Ok(Self { rows, accuracy: Accuracy::default() })
    }

    /// `fields` are the schema's, as JSON Pointers.
    pub fn set_fields(&mut self, fields: &[String]) {
        let (mut unknown, mut unnamed) = (IndexSet::new(), IndexSet::<_>::from_iter(fields));
        for (pointer, leaf) in self.rows.values().flat_map(|label| leaves(&label.value)) {
            let names = |field: &String| {
                is_within(&pointer, field) || leaf.json == "null" && is_within(field, &pointer)
            };
            unnamed.retain(|field| !names(field));
            if !fields.iter().any(names) {
                unknown.insert(dotted(&leaf.column));
            }
        }
        warn("expected fields that are not in the schema", &Vec::from_iter(unknown));
        warn(
            "fields that no expected row has, which are right only when absent",
            &Vec::from_iter(unnamed.into_iter().map(|field| dotted(field))),
        );
        self.accuracy = Accuracy::new(fields);
    }

    pub fn judge(&mut self, file: usize, row: &Row<'_>) {
        let parts = match row.part() {
            // One row stands for all of a file that cannot be opened, or all that a clip has lost.
            first @ (Part::Whole | Part::Window(_)) if row.error.is_some() && row.end.is_none() => {
                let lost = self.rows.keys().filter(|key| key.0 == file && key.1 >= first);
                Vec::from_iter(lost.map(|key| key.1))
            }
            part if !self.rows.contains_key(&(file, part)) && row.is_of_only_part() => {
                vec![Part::Whole]
            }
            part => vec![part],
        };
        for label in parts.into_iter().filter_map(|part| self.rows.swap_remove(&(file, part))) {
            self.accuracy.add(&label.value, row);
        }
    }

    pub fn report(mut self, inputs: &Inputs) -> String {
        self.rows.sort_keys();
        let left = self.rows.keys().map(|(file, part)| part.name(&inputs.files[*file].source));
        warn(
            "expected rows whose \"page\" or \"start\" is missing, or is that of no row",
            &Vec::from_iter(left),
        );
        self.accuracy.report()
    }
}

/// A source starts from the folder of the file at `path`, or from where the command runs.
fn find(row: &Expected<'_>, path: &Path, inputs: &Inputs) -> Option<usize> {
    [row.source.clone(), row.source.replace('\\', "/")].iter().find_map(|source| {
        let (beside, as_written) =
            (inputs.find_path(&path.with_file_name(source)), inputs.find(source));
        if row.produced_by.is_some() { as_written.or(beside) } else { beside.or(as_written) }
    })
}

fn warn(what: &str, names: &[String]) {
    const SHOWN: usize = 10;
    if !names.is_empty() {
        let more = if names.len() > SHOWN { ", ..." } else { "" };
        log::warn!(
            "{what}: {} ({}{more})",
            names.len(),
            names[..names.len().min(SHOWN)].join(", ")
        );
    }
}
