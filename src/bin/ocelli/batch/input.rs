//! The input file, read as the work goes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, TryRecvError};
use std::task::Poll;

use ocelli::ErrorKind;

use super::row::Row;
use crate::arguments::Shard;
use crate::failure::{Failure, Result};
use crate::resumable::fault::Fault;
use crate::text_file::{self, unreadable};

/// The next row, `None` at the end, or `Pending` if it has not come and may not be waited for.
pub type Next = Poll<Result<Option<Row>>>;

pub struct Input {
    path: PathBuf,
    reader: BufReader<text_file::Reader>,
    /// The same file, to ask how far it has been read.
    file: File,
    line_bytes: u64,
    shard: Shard,
    put_back: Option<Row>,
    lines: u64,
    rows: u64,
}

impl Input {
    pub fn open(path: &Path, shard: Shard) -> Result<Self> {
        Self::of(File::open(path).map_err(|cause| unreadable(path, &cause))?, path, shard)
    }

    fn of(file: File, path: &Path, shard: Shard) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            file: file.try_clone().map_err(|cause| unreadable(path, &cause))?,
            reader: BufReader::new(text_file::reader(file)),
            line_bytes: ocelli::limit("batch_line_bytes")?,
            shard,
            put_back: None,
            lines: 0,
            rows: 0,
        })
    }

    pub fn is_file(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.is_file())
    }

    /// Starts again. A pipe, of which nothing may have been read, is first copied to a file.
    pub fn rewind(&mut self) -> Result<()> {
        let rewound = || {
            let mut file =
                if self.is_file() { self.file.try_clone()? } else { tempfile::tempfile()? };
            if !self.is_file() {
                io::copy(&mut &self.file, &mut file)?;
            }
            file.rewind().map(|()| file)
        };
        *self = Self::of(
            rewound().map_err(|cause| unreadable(&self.path, &cause))?,
            &self.path,
            self.shard,
        )?;
        Ok(())
    }

    /// A pipe has none.
    pub fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// A pipe has none.
    pub fn position(&self) -> u64 {
        (&self.file).stream_position().unwrap_or(0)
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        self.skip_to(0).map(|()| self.put_back.is_none())
    }

    /// Leaves out the rows before this line.
    pub fn skip_to(&mut self, line: u64) -> Result<()> {
        let mut rows = std::iter::from_fn(|| self.next_row().transpose());
        let first = rows.find(|row| !row.as_ref().is_ok_and(|row| row.line < line));
        self.put_back = first.transpose()?;
        Ok(())
    }

    /// A row that an earlier reading found on this line.
    pub fn row_at(&mut self, line: u64) -> Result<Row> {
        self.skip_to(line)?;
        self.next_row()?.filter(|row| row.line == line).ok_or_else(|| {
            Failure::Input(format!("{} has changed during the run; run again", self.path.display()))
        })
    }

    /// Gives a row each time that it is asked, and told whether it may wait for one.
    pub fn into_flow(mut self) -> impl FnMut(bool) -> Next {
        let (sender, rows) = mpsc::sync_channel(0);
        // Nothing joins this thread, so a silent pipe cannot hold up the exit.
        std::thread::spawn(move || {
            while let Some(row) = self.next_row().transpose()
                && sender.send(row).is_ok()
            {}
        });
        move |may_wait| match rows.try_recv() {
            Err(TryRecvError::Empty) if !may_wait => Poll::Pending,
            tried => Poll::Ready(tried.or_else(|_| rows.recv()).ok().transpose()),
        }
    }

    /// The next row of this shard. Blank lines are no rows.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        if let Some(row) = self.put_back.take() {
            return Ok(Some(row));
        }
        let most = self.line_bytes;
        loop {
            let mut line = Vec::new();
            let read = (&mut self.reader).take(most + 1).read_until(b'\n', &mut line);
            if read.map_err(|cause| unreadable(&self.path, &cause))? == 0 {
                return Ok(None);
            }
            let is_too_long = line.len() as u64 > most && !line.ends_with(b"\n");
            if is_too_long {
                self.reader.skip_until(b'\n').map_err(|cause| unreadable(&self.path, &cause))?;
            }
            self.lines += 1;
            // Files that were joined have a byte-order mark at each seam.
            let unmarked =
                successors(Some(&line[..]), |rest| rest.strip_prefix("\u{feff}".as_bytes()));
            let line = unmarked.last().unwrap_or_default().trim_ascii();
            let is_row = is_too_long || !line.is_empty();
            self.rows += u64::from(is_row);
            if !is_row || !self.shard.has(self.rows) {
                continue;
            }
            if !is_too_long {
                return Ok(Some(Row::new(self.lines, line)));
            }
            let message = format!(
                "the line is over the limit batch_line_bytes of {most}; give pictures by their \
                 paths, or raise that with --limit"
            );
            let why = Fault { kind: ErrorKind::LimitExceeded, message };
            return Ok(Some(Row::refused(self.lines, &line[..line.len().min(200)], why)));
        }
    }
}
