//! The output file, which is its own record of how far a run has come.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use ocelli::Answer;

use super::input::Input;
use super::row::{Fault, Row};
use crate::failure::{Failure, Result};

pub struct Output {
    path: PathBuf,
    file: File,
    pub rows: u64,
    pub failed: u64,
}

impl Output {
    /// Takes from `input` the rows that the file has, and cuts off a half-written last line.
    pub fn resume(path: &Path, input: &mut Input) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file
            .map_err(|cause| Failure::Input(format!("cannot open {}: {cause}", path.display())))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Failure::Input(format!(
                "another run is writing {}; give each its own output",
                path.display()
            )));
        }
        let mut output = Self { path: path.into(), file, rows: 0, failed: 0 };
        // A pipe or a terminal has nothing to read back.
        if output.file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            output.read_back(input)?;
        }
        Ok(output)
    }

    fn read_back(&mut self, input: &mut Input) -> Result<()> {
        let (mut reader, mut whole_bytes) = (BufReader::new(&self.file), 0);
        loop {
            let mut line = Vec::new();
            if reader.read_until(b'\n', &mut line).map_err(|cause| self.failure(&cause))? == 0 {
                return Ok(());
            }
            let row = input.next_row()?;
            if let Some(succeeded) = row
                .as_ref()
                .filter(|_| line.ends_with(b"\n"))
                .and_then(|row| row.succeeded_in(&line))
            {
                self.rows += 1;
                self.failed += u64::from(!succeeded);
                whole_bytes += line.len() as u64;
            } else if let Some(row) =
                row.filter(|row| !line.ends_with(b"\n") && row.could_start_with(&line))
            {
                input.put_back(row);
                return self.file.set_len(whole_bytes).map_err(|cause| self.failure(&cause));
            } else {
                return Err(Failure::Input(format!(
                    "line {} of {} does not belong to {}, or to this shard of it; name another output",
                    self.rows + 1,
                    self.path.display(),
                    input.path.display()
                )));
            }
        }
    }

    pub fn write(&mut self, row: &Row, answer: &std::result::Result<Answer, Fault>) -> Result<()> {
        self.file.write_all(row.with(answer).as_bytes()).map_err(|cause| self.failure(&cause))?;
        self.rows += 1;
        self.failed += u64::from(answer.is_err());
        Ok(())
    }

    fn failure(&self, cause: &io::Error) -> Failure {
        Failure::Other(format!(
            "cannot write {}: {cause}; run again to carry on",
            self.path.display()
        ))
    }
}
