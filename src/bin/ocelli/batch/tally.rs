//! The summary of a whole output: what failed, was cut off, or has warnings.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;

use super::origin::Origin;
use super::row::Fault;
use crate::failure::{Failure, Result};
use crate::terminal::note;

/// As much of a stored result as a later run needs.
#[derive(Deserialize)]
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

/// Some rows, with the input's line of the first and what was said of it.
#[derive(Default)]
struct Rows {
    count: u64,
    line: u64,
    message: String,
}

impl Rows {
    fn add(&mut self, line: u64, message: &str) {
        if self.count == 0 || line < self.line {
            (self.line, self.message) = (line, message.into());
        }
        self.count += 1;
    }
}

impl Tally {
    pub fn add_answer(&mut self, line: u64, result: &Recorded) {
        self.rows += 1;
        if result.is_cut_inside_constraint() {
            self.cut_inside_constraint.add(line, "");
        } else if result.is_cut() {
            self.cut.add(line, "");
        }
        let by_code = IndexMap::<_, _>::from_iter(
            result.warnings.iter().map(|warning| (&warning.code, &warning.message)),
        );
        by_code.into_iter().for_each(|(code, message)| {
            self.warned.entry(code.clone()).or_default().add(line, message)
        });
    }

    pub fn add_fault(&mut self, line: u64, fault: &Fault) {
        self.rows += 1;
        let kind = serde_json::json!(fault.kind).as_str().unwrap_or_default().into();
        self.failed.entry(kind).or_default().add(line, &fault.message);
    }

    /// Writes the summary, and fails as the worst of it asks.
    pub fn report(&self, output: &Path) -> Result<()> {
        let some = |rows: &Rows| format!("{} of {} rows", rows.count, self.rows);
        for (code, rows) in &self.warned {
            log::warn!(
                "{} have the warning {code}, such as line {}: {}",
                some(rows),
                rows.line,
                rows.message
            );
        }
        if self.cut.count > 0 {
            log::warn!(
                "{} were cut off by the limit or the context, such as line {}",
                some(&self.cut),
                self.cut.line
            );
        }
        for (kind, rows) in &self.failed {
            note(format_args!(
                "{} have the error {kind}, such as line {}: {}",
                some(rows),
                rows.line,
                rows.message
            ));
        }
        let cut = &self.cut_inside_constraint;
        let cut = (cut.count > 0).then(|| {
            format!(
                "{} were cut off inside their constraint, such as line {}; to answer those again, raise \
                 --max-new-tokens or the row's own limit, and add --mix",
                some(cut),
                cut.line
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
