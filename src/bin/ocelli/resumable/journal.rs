//! New lines among those that the output already has.
//!
//! The output is never edited in place. Each new line goes into a hidden file beside it, and a copy
//! with those lines then takes its name. So whenever a run is killed, the output has each row once,
//! and the next run finds the lines that were finished.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::lines::{Cursor, Lines};
use super::origin::digest;

/// Its first line is a digest of the output. Each other is a line's number, a space and what replaces that line,
/// or a `+` and what goes before it.
pub struct Journal(File);

impl Journal {
    pub fn start(path: &Path, output: &File) -> io::Result<Self> {
        let mut file = create_like(&beside(path, "retried"), output)?;
        writeln!(file, "{}", digest(Cursor::new(output, 0))?)?;
        Ok(Self(file))
    }

    /// The numbers must rise. An empty `line` removes the old one.
    pub fn replace(&mut self, number: u64, line: &str) -> io::Result<()> {
        self.0.write_all(format!("{number} {}\n", line.trim_end()).as_bytes())
    }

    /// Puts `line` before the old one, which stays unless it is replaced next.
    pub fn insert(&mut self, number: u64, line: &str) -> io::Result<()> {
        self.replace(number, &format!("+{line}"))
    }
}

pub fn exists(path: &Path) -> bool {
    beside(path, "retried").exists()
}

/// Applies the journal of the output at `path`, if it has one. `output` becomes the new file,
/// locked, and the old one is returned if it is still open.
pub fn apply(path: &Path, output: &mut File) -> io::Result<Option<File>> {
    let journal_path = beside(path, "retried");
    if !journal_path.exists() {
        return Ok(None);
    }
    let (mut journal, mut header) = (BufReader::new(File::open(&journal_path)?), Vec::new());
    journal.read_until(b'\n', &mut header)?;
    // Otherwise it has been applied, or the output has been replaced.
    let is_current = header.trim_ascii_end() == digest(Cursor::new(output, 0))?.as_bytes();
    let old = is_current.then(|| rewrite(path, output, journal)).transpose()?;
    fs::remove_file(journal_path)?;
    Ok(old.flatten())
}

fn rewrite(path: &Path, output: &mut File, mut journal: impl BufRead) -> io::Result<Option<File>> {
    let copy_path = beside(path, "new");
    let copy = create_like(&copy_path, output)?;
    // Where the file system has locks, no other run may take the name over.
    let _ = copy.try_lock();
    let (mut writer, mut next) = (BufWriter::new(&copy), next_entry(&mut journal)?);
    for line in Lines::new(output, 0, 0) {
        let line = line?;
        while let Some((_, new)) =
            next.take_if(|(number, new)| *number == line.number && new.starts_with(b"+"))
        {
            writer.write_all(&new[1..])?;
            next = next_entry(&mut journal)?;
        }
        match next.take_if(|(number, _)| *number == line.number) {
            Some((_, new)) => {
                writer.write_all(new.trim_ascii_start())?;
                next = next_entry(&mut journal)?;
            }
            None => writer.write_all(&line.bytes)?,
        }
    }
    writer.into_inner()?.sync_all()?;
    take_place(path, output, &copy_path, copy)
}

fn take_place(
    path: &Path,
    output: &mut File,
    copy_path: &Path,
    copy: File,
) -> io::Result<Option<File>> {
    match fs::rename(copy_path, path) {
        // On Windows, only some file systems replace a file that is open. Where this one does not,
        // no other run can be left holding the old file either.
        Err(cause) if cfg!(windows) && cause.kind() == io::ErrorKind::PermissionDenied => {
            *output = copy;
            if let Err(cause) = fs::rename(copy_path, path) {
                // What is made from the output must not get ahead of it.
                *output = File::open(path)?;
                let hint = format!("{cause}; close any program that has it open");
                return Err(io::Error::new(cause.kind(), hint));
            }
            Ok(None)
        }
        renamed => renamed.map(|()| Some(std::mem::replace(output, copy))),
    }
}

/// `None` at the end, or at an entry that is half written.
fn next_entry(journal: &mut impl BufRead) -> io::Result<Option<(u64, Vec<u8>)>> {
    let (mut number, mut line) = (Vec::new(), Vec::new());
    journal.read_until(b' ', &mut number)?;
    journal.read_until(b'\n', &mut line)?;
    let number = str::from_utf8(number.trim_ascii()).ok().and_then(|number| number.parse().ok());
    Ok(number.filter(|_| line.ends_with(b"\n")).map(|number| (number, line)))
}

/// A new file that nobody can read who cannot read `model`.
fn create_like(path: &Path, model: &File) -> io::Result<File> {
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    let file = File::options().read(true).write(true).create_new(true).open(path)?;
    file.set_permissions(model.metadata()?.permissions())?;
    Ok(file)
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{ending}", path.file_name().unwrap_or_default().display()))
}
