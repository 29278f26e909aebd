//! The CSV file, which is made from the rows in JSON Lines beside it.
//!
//! At every moment it is the start of what those rows give. So one that is not has been changed by
//! somebody else, and is left alone.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use super::cells::Columns;
use super::row::Row;
use crate::failure::{Failure, Result};
use crate::resumable::output::Output;

pub struct Table {
    file: Output,
    columns: Columns,
    /// The length and time that we left it with.
    stamp: Option<(u64, SystemTime)>,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        if path.exists() && !path.is_file() {
            return Err(Failure::Input(format!(
                "{} is not a file; name another output",
                path.display()
            )));
        }
        Ok(Self { file: Output::open_as_left(path)?, columns: Columns::new(&[]), stamp: None })
    }

    pub fn take_up(&mut self, fields: &[String], record: &Output) -> Result<()> {
        self.columns = Columns::new(fields);
        self.catch_up(record)
    }

    /// Writes what it lacks of the record's rows.
    pub fn catch_up(&mut self, record: &Output) -> Result<()> {
        let mut lines = record.lines_after(0, 0).map_while(Result::ok);
        self.columns.has_times = lines.any(|line| line.text().is_some_and(has_times));
        let (mut reader, mut has_ended) = (BufReader::new(self.file.reader()), false);
        let rows = record
            .lines_after(0, 0)
            .map(|line| Ok(line?.text().map(|text| self.text_of(text)).unwrap_or_default()));
        for text in [Ok::<_, Failure>(self.columns.header())].into_iter().chain(rows) {
            let (text, mut found) = (text?, Vec::new());
            if !has_ended {
                let read = reader.by_ref().take(text.len() as u64).read_to_end(&mut found);
                read.map_err(|cause| self.file.failure(&cause))?;
            }
            let lacking =
                text.as_bytes().strip_prefix(&*found).ok_or_else(|| self.changed(record))?;
            has_ended |= !lacking.is_empty();
            self.file.append(lacking)?;
        }
        if !has_ended && !reader.fill_buf().map_err(|cause| self.file.failure(&cause))?.is_empty() {
            return Err(self.changed(record));
        }
        drop(reader);
        self.stamp = self.stamp_now();
        Ok(())
    }

    pub fn has_columns_for(&self, line: &str) -> bool {
        self.columns.has_times || !has_times(line)
    }

    pub fn append(&mut self, line: &str, record: &Output) -> Result<()> {
        self.change(record, |table| table.file.append(table.text_of(line)))
    }

    /// For when the record's rows are about to change.
    pub fn clear(&mut self, record: &Output) -> Result<()> {
        self.change(record, |table| table.file.cut_to(0))
    }

    pub fn remove_if_unused(&self) {
        self.file.remove_if_unused();
    }

    /// A spreadsheet may have saved it during the run.
    fn change(&mut self, record: &Output, change: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if self.stamp != self.stamp_now() {
            return Err(self.changed(record));
        }
        change(self)?;
        self.stamp = self.stamp_now();
        Ok(())
    }

    fn stamp_now(&self) -> Option<(u64, SystemTime)> {
        let metadata = self.file.path.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }

    /// Empty for a line that is blank or half written.
    fn text_of(&self, line: &str) -> String {
        Row::parse(line).map(|row| self.columns.line(&row)).unwrap_or_default()
    }

    fn changed(&self, record: &Output) -> Failure {
        let (table, rows) = (self.file.path.display(), record.path.display());
        Failure::Input(match record.is_empty() {
            true => format!(
                "{table} is there already, without its rows in {rows}, and is left as it is; rename it, or name another output"
            ),
            false => format!(
                "{table} has been edited or saved again, or no longer fits the rows or the schema, and is left as it is. Rename it, \
                 and the same command writes it anew from {rows} without reading those files again"
            ),
        })
    }
}

fn has_times(line: &str) -> bool {
    line.contains("\"start\"") && Row::parse(line).is_some_and(|row| row.start.is_some())
}
