//! The file of raw tensors that stands beside a graph's file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::NoUninit;

use crate::error::{Error, Result};

/// Engines map the file and read tensors in place, with vector instructions.
const ALIGNMENT: u64 = 64;

/// Written in whole pieces of this size, the file is cached in huge pages, which are faster to read.
const HUGE_PAGE: usize = 2 << 20;

pub(super) struct WeightFile {
    path: PathBuf,
    writer: BufWriter<File>,
    len: u64,
}

impl WeightFile {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(|cause| Error::io("create", path, &cause))?;
        Ok(Self {
            path: path.to_owned(),
            writer: BufWriter::with_capacity(HUGE_PAGE, file),
            len: 0,
        })
    }

    /// Appends one tensor, given in pieces, and returns where its bytes lie.
    pub(super) fn append<T: NoUninit>(
        &mut self,
        pieces: impl IntoIterator<Item = impl AsRef<[T]>>,
    ) -> Result<Range<u64>> {
        let start = self.len.next_multiple_of(ALIGNMENT);
        self.write(&[0; ALIGNMENT as usize][..(start - self.len) as usize])?;
        for piece in pieces {
            self.write(bytemuck::cast_slice(piece.as_ref()))?;
        }
        Ok(start..self.len)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.writer.flush().map_err(|cause| Error::io("write", &self.path, &cause))
    }

    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = HUGE_PAGE - (self.len % HUGE_PAGE as u64) as usize;
            let (piece, rest) = bytes.split_at(room.min(bytes.len()));
            self.writer.write_all(piece).map_err(|cause| Error::io("write", &self.path, &cause))?;
            (self.len, bytes) = (self.len + piece.len() as u64, rest);
        }
        Ok(())
    }
}
