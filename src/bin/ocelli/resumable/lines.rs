//! The lines of an output, through its one handle, since on Windows its lock shuts out any other.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

/// Reads from a place of its own.
pub struct Cursor<'a> {
    file: &'a File,
    offset: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a File, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.offset))?;
        self.file.read(buffer).inspect(|&bytes| self.offset += bytes as u64)
    }
}

pub struct Line {
    /// From 1.
    pub number: u64,
    /// The offset of the next line.
    pub end: u64,
    /// With the newline, if it has one.
    pub bytes: Vec<u8>,
}

impl Line {
    /// Without what an editor may have put around it. `None` if it is not UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.bytes)
            .ok()
            .map(|text| text.trim_start_matches('\u{feff}').trim_ascii())
    }
}

pub struct Lines<'a> {
    reader: BufReader<Cursor<'a>>,
    number: u64,
    end: u64,
}

impl<'a> Lines<'a> {
    /// Those after the line with this number and this end.
    pub fn new(file: &'a File, number: u64, end: u64) -> Self {
        Self { reader: BufReader::with_capacity(1 << 16, Cursor::new(file, end)), number, end }
    }
}

impl Iterator for Lines<'_> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut bytes = Vec::new();
        match self.reader.read_until(b'\n', &mut bytes) {
            Ok(0) => None,
            Ok(length) => {
                (self.number, self.end) = (self.number + 1, self.end + length as u64);
                Some(Ok(Line { number: self.number, end: self.end, bytes }))
            }
            Err(cause) => Some(Err(cause)),
        }
    }
}
