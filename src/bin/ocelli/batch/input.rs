//! The input file, read as the work goes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::row::Row;
use crate::arguments::Shard;
use crate::failure::{Failure, Result};

/// Room for a large photo in base64.
const LINE_BYTES: u64 = 256 << 20;

pub struct Input {
    pub path: PathBuf,
    reader: BufReader<File>,
    shard: Shard,
    put_back: Option<Row>,
    lines: u64,
    rows: u64,
    pub bytes: u64,
    pub position: u64,
}

impl Input {
    pub fn open(path: &Path, shard: Shard) -> Result<Self> {
        let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
        let bytes = file.metadata().map_or(0, |metadata| metadata.len());
        Ok(Self {
            path: path.into(),
            reader: BufReader::new(file),
            shard,
            put_back: None,
            lines: 0,
            rows: 0,
            bytes,
            position: 0,
        })
    }

    pub fn take(&mut self, count: usize) -> Result<Vec<Row>> {
        std::iter::from_fn(|| self.next_row().transpose()).take(count).collect()
    }

    pub fn put_back(&mut self, row: Row) {
        self.put_back = Some(row);
    }

    /// The next row of this shard. Blank lines are no rows.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        if let Some(row) = self.put_back.take() {
            return Ok(Some(row));
        }
        loop {
            let mut line = Vec::new();
            let read = (&mut self.reader).take(LINE_BYTES + 1).read_until(b'\n', &mut line);
            let mut read = read.map_err(|cause| unreadable(&self.path, &cause))?;
            if read == 0 {
                return Ok(None);
            }
            let is_too_long = read as u64 > LINE_BYTES && !line.ends_with(b"\n");
            if is_too_long {
                read += self
                    .reader
                    .skip_until(b'\n')
                    .map_err(|cause| unreadable(&self.path, &cause))?;
            }
            self.position += read as u64;
            self.lines += 1;
            if self.lines == 1 && (line.starts_with(b"\xff\xfe") || line.starts_with(b"\xfe\xff")) {
                return Err(Failure::Input(format!(
                    "{} is UTF-16; save it as UTF-8",
                    self.path.display()
                )));
            }
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            self.rows += u64::from(!line.is_empty());
            if !line.is_empty() && self.shard.has(self.rows) {
                return Ok(Some(match is_too_long {
                    true => Row::refused(
                        self.lines,
                        &line[..line.len().min(200)],
                        format!(
                            "the line is over the limit of {LINE_BYTES} bytes; give pictures by their paths"
                        ),
                    ),
                    false => Row::new(self.lines, line),
                }));
            }
        }
    }
}

fn unreadable(path: &Path, cause: &io::Error) -> Failure {
    Failure::Input(format!(
        "cannot read {}: {cause}; give the path of a JSON Lines file",
        path.display()
    ))
}
