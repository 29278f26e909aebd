//! The output file, which is its own record of how far a run has come.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::journal::{self, Journal};
use super::lines::{Cursor, Line, Lines};
use crate::failure::{Failure, Result};

pub struct Output {
    pub path: PathBuf,
    file: File,
    /// Where the file really is. A pipe or a terminal has no such place, and nothing to read back.
    place: Option<PathBuf>,
    /// Files that it has taken the place of, kept for their locks.
    replaced: Vec<File>,
    is_new: bool,
}

/// How the output ends.
#[derive(Default)]
pub enum Tail {
    #[default]
    Whole,
    LacksNewline,
    /// The line that starts at this offset is half written.
    CutAt(u64),
}

impl Output {
    pub fn open(path: &Path) -> Result<Self> {
        let mut output = Self::open_as_left(path)?;
        output.apply_journal()?;
        Ok(output)
    }

    /// Without applying the journal of a run that was interrupted.
    pub fn open_as_left(path: &Path) -> Result<Self> {
        let unopened = |cause| Failure::Input(format!("cannot open {}: {cause}", path.display()));
        let (is_new, is_file) =
            (path.symlink_metadata().is_err(), !path.exists() || path.is_file());
        // While we had a pipe open for reading, we would never learn that its reader has gone.
        // And Windows cannot shorten a file through a handle that only appends.
        let mut options = File::options();
        options.read(is_file).write(true).append(!is_file).create(true).truncate(false);
        let file = options.open(path).map_err(unopened)?;
        if is_file && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(Failure::Input(format!(
                "another run is writing {}; give each its own output",
                path.display()
            )));
        }
        let place = is_file.then(|| path.canonicalize().unwrap_or(path.into()));
        Ok(Self { path: path.into(), file, place, replaced: Vec::new(), is_new })
    }

    pub fn is_empty(&self) -> bool {
        self.place.is_none() || self.file.metadata().is_ok_and(|metadata| metadata.len() == 0)
    }

    pub fn is(&self, path: &Path) -> bool {
        self.place.is_some() && self.place == path.canonicalize().ok()
    }

    /// Those after the line with this number and this end.
    pub fn lines_after(&self, number: u64, end: u64) -> impl Iterator<Item = Result<Line>> {
        let lines = (!self.is_empty()).then(|| Lines::new(&self.file, number, end));
        let unread =
            |cause| Failure::Input(format!("cannot read {}: {cause}", self.path.display()));
        lines.into_iter().flatten().map(move |line| line.map_err(unread))
    }

    pub fn reader(&self) -> impl Read {
        Cursor::new(&self.file, 0)
    }

    pub fn mend(&self, tail: &Tail) -> Result<()> {
        match *tail {
            Tail::Whole => Ok(()),
            Tail::LacksNewline => self.append("\n"),
            Tail::CutAt(offset) => self.cut_to(offset),
        }
    }

    pub fn has_journal(&self) -> bool {
        self.place.as_deref().is_some_and(journal::exists)
    }

    pub fn cut_to(&self, bytes: u64) -> Result<()> {
        self.file.set_len(bytes).map_err(|cause| self.failure(&cause))
    }

    pub fn append(&self, line: impl AsRef<[u8]>) -> Result<()> {
        let mut file = &self.file;
        if self.place.is_some() {
            file.seek(SeekFrom::End(0)).map_err(|cause| self.failure(&cause))?;
        }
        file.write_all(line.as_ref()).map_err(|cause| self.failure(&cause))
    }

    /// For an output that has lines.
    pub fn start_journal(&self) -> Result<Journal> {
        let place = self.place.as_ref().expect("only a file has lines");
        Journal::start(place, &self.file).map_err(|cause| self.failure(&cause))
    }

    pub fn apply_journal(&mut self) -> Result<()> {
        let Some(place) = &self.place else { return Ok(()) };
        let old = journal::apply(place, &mut self.file).map_err(|cause| self.failure(&cause))?;
        self.replaced.extend(old);
        Ok(())
    }

    /// A run that is refused leaves no file behind.
    pub fn remove_if_unused(&self) {
        if self.is_new && self.is_empty() {
            // It is only empty, and the run has a failure of its own to report.
            let _ = fs::remove_file(&self.path);
        }
    }

    pub fn failure(&self, cause: &io::Error) -> Failure {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Failure::OutputClosed,
            _ => Failure::Other(format!(
                "cannot write {} or the files beside it: {cause}; run again to carry on",
                self.path.display()
            )),
        }
    }
}
