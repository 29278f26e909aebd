//! The summary of a whole output: what failed, was cut off, or has warnings.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;

use super::origin::Origin;
use crate::failure::{Failure, Result};
use crate::terminal::note;

/// As much of a stored result as a later run needs.
#[derive(Default, Deserialize)]
pub struct Recorded {
    pub finish_reason: Option<String>,
    #[serde(default)]
    pub warnings: Vec<RecordedWarning>,
    pub produced_by: Option<Origin>,
}

#[derive(Deserialize)]
pub struct RecordedWarning {
    pub code: String,
    pub message: String,
}

impl Recorded {
    fn is_cut(&self) -> bool {
        self.finish_reason.as_deref() == Some("length")
    }

    pub fn is_cut_inside_constraint(&self) -> bool {
        self.is_cut() && self.produced_by.as_ref().is_some_and(|origin| origin.constrained)
            || self.warnings.iter().any(|warning| warning.code == "list_cut")
    }
}

#[derive(Default)]
pub struct Tally {
    pub rows: u64,
    /// By the kind of error.
    failed: IndexMap<String, Rows>,
    /// By the warning's code.
    warned: IndexMap<String, Rows>,
    cut: Rows,
    cut_inside_constraint: Rows,
}

/// A row, as the summary names it.
#[derive(Clone, Default)]
pub struct Place {
    pub order: u64,
    pub name: String,
}

impl From<u64> for Place {
    fn from(line: u64) -> Self {
        Self { order: line, name: format!("line {line}") }
    }
}

/// Some rows, with the first and what was said of it.
#[derive(Default)]
struct Rows {
    count: u64,
    first: Place,
    message: String,
}

impl Rows {
    fn add(&mut self, place: &Place, message: &str) {
        if self.count == 0 || place.order < self.first.order {
            (self.first, self.message) = (place.clone(), message.into());
        }
        self.count += 1;
    }
}

impl Tally {
    pub fn add_answer(&mut self, place: &Place, result: &Recorded) {
        self.rows += 1;
        if result.is_cut_inside_constraint() {
            self.cut_inside_constraint.add(place, "");
        } else if result.is_cut() {
            self.cut.add(place, "");
        }
        let by_code = IndexMap::<_, _>::from_iter(
            result.warnings.iter().map(|warning| (&warning.code, &warning.message)),
        );
        by_code.into_iter().for_each(|(code, message)| {
            self.warned.entry(code.clone()).or_default().add(place, message)
        });
    }

    pub fn add_fault(&mut self, place: &Place, kind: &str, message: &str) {
        self.rows += 1;
        self.failed.entry(kind.into()).or_default().add(place, message);
    }

    /// Writes the summary, and fails as the worst of it asks.
    pub fn report(&self, output: &Path) -> Result<()> {
        let some = |rows: &Rows| format!("{} of {} rows", rows.count, self.rows);
        for (code, rows) in &self.warned {
            log::warn!(
                "{} have the warning {code}, such as {}: {}",
                some(rows),
                rows.first.name,
                rows.message
            );
        }
        if self.cut.count > 0 {
            log::warn!(
                "{} were cut off by the limit or the context, such as {}",
                some(&self.cut),
                self.cut.first.name
            );
        }
        for (kind, rows) in &self.failed {
            note(format_args!(
                "{} have the error {kind}, such as {}: {}",
                some(rows),
                rows.first.name,
                rows.message
            ));
        }
        let cut = &self.cut_inside_constraint;
        let cut = (cut.count > 0).then(|| {
            format!(
                "{} were cut off inside their constraint, such as {}; to answer those again, raise \
                 --max-new-tokens or the row's own limit, and add --mix",
                some(cut),
                cut.first.name
            )
        });
        match self.failed.values().map(|rows| rows.count).sum::<u64>() {
            0 => cut.map_or(Ok(()), |cut| Err(Failure::CutOff(cut))),
            failed => {
                cut.inspect(|cut| log::warn!("{cut}"));
                Err(Failure::Input(format!(
                    "{failed} of {} rows failed, and each has its error in {}; the same command tries them again",
                    self.rows,
                    output.display()
                )))
            }
        }
    }
}
