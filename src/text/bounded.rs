//! A buffer for what a template writes. One may repeat the tools for each turn, at little cost in steps.

use std::io::{Error, Result, Write};

use crate::limits::{CONSTRAINT_BYTES, PROMPT_BYTES};

/// Escapes and indents make a text this many times as long, at most.
const GROWTH: u64 = 8;

#[derive(Default)]
pub(super) struct Bounded(Vec<u8>);

impl Bounded {
    pub(super) fn most_bytes() -> u64 {
        GROWTH * (PROMPT_BYTES.get() + CONSTRAINT_BYTES.get())
    }

    pub(super) fn into_text(self) -> String {
        String::from_utf8(self.0).expect("only text is written")
    }
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        if (self.0.len() + bytes.len()) as u64 > Self::most_bytes() {
            return Err(Error::other("the text is too long"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
