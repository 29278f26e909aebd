//! The files that a run writes: its rows in JSON Lines, and perhaps a table made from those.

use std::path::{Path, PathBuf};

use super::table::Table;
use crate::failure::{Failure, Result};
use crate::resumable::output::{Output, Tail};

pub struct Paths {
    pub record: PathBuf,
    pub table: Option<PathBuf>,
}

impl Paths {
    pub fn of(output: &Path) -> Result<Self> {
        let extension = output.extension().unwrap_or_default();
        if extension.eq_ignore_ascii_case("jsonl") {
            Ok(Self { record: output.into(), table: None })
        } else if extension.eq_ignore_ascii_case("csv") {
            Ok(Self { record: output.with_added_extension("jsonl"), table: Some(output.into()) })
        } else {
            Err(Failure::Input(format!(
                "cannot write {}: end its name with .jsonl for a JSON object on each line, or with \
                 .csv for a spreadsheet; or leave out --output for standard output",
                output.display()
            )))
        }
    }
}

pub struct Store {
    pub record: Output,
    table: Option<Table>,
}

impl Store {
    pub fn open(paths: &Paths) -> Result<Self> {
        let table = paths.table.as_deref().map(Table::open).transpose()?;
        // The table is to be compared with the rows that it was made from.
        let record = Output::open_as_left(&paths.record)
            .inspect_err(|_| table.iter().for_each(Table::remove_if_unused))?;
        Ok(Self { record, table })
    }

    /// Mends what an interruption has left, unless somebody has changed the table.
    pub fn take_up(&mut self, fields: &[String], tail: &Tail) -> Result<()> {
        if let Some(table) = &mut self.table {
            table.take_up(fields, &self.record)?;
        }
        self.record.mend(tail)
    }

    pub fn append(&mut self, line: &str) -> Result<()> {
        if let Some(table) = self.table.as_mut().filter(|table| !table.has_columns_for(line)) {
            table.clear(&self.record)?;
            return self.record.append(line).and(table.catch_up(&self.record));
        }
        self.record.append(line)?;
        self.table.as_mut().map_or(Ok(()), |table| table.append(line, &self.record))
    }

    pub fn apply_journal(&mut self) -> Result<()> {
        let Some(table) = &mut self.table else { return self.record.apply_journal() };
        table.clear(&self.record)?;
        let applied = self.record.apply_journal();
        applied.and(table.catch_up(&self.record))
    }

    pub fn remove_if_unused(&self) {
        self.record.remove_if_unused();
        self.table.iter().for_each(Table::remove_if_unused);
    }
}
