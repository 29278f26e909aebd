//! The time and memory that a page will take, added up before it takes them.

use crate::error::{Result, bail};
use crate::limits::memory::check_memory;
use crate::limits::{PDF_NESTING, PDF_PAGE_BYTES, PDF_PAGE_STEPS};

pub(super) const REMEDY: &str = "render it to PNG with another program";

#[derive(Clone, Copy, Default)]
pub(super) struct Budget {
    /// A step is one instruction, or as much other work.
    pub(super) steps: u64,
    /// Bytes that stay until the page is drawn.
    pub(super) kept: u64,
    /// The most bytes that one instruction takes and gives back.
    borrowed: u64,
}

impl Budget {
    pub(super) fn spend(&mut self, steps: u64) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        let found = format_args!("drawing the PDF page takes {} steps or more", self.steps);
        PDF_PAGE_STEPS.check(self.steps, found, REMEDY)
    }

    pub(super) fn keep(&mut self, bytes: u64) -> Result<()> {
        self.kept = self.kept.saturating_add(bytes);
        self.borrow(0)
    }

    pub(super) fn borrow(&mut self, bytes: u64) -> Result<()> {
        self.borrowed = self.borrowed.max(bytes);
        let found = format_args!("drawing the PDF page takes {} bytes or more", self.bytes());
        PDF_PAGE_BYTES.check(self.bytes(), found, REMEDY)
    }

    pub(super) fn check_memory(&self) -> Result<()> {
        check_memory(self.bytes(), "the PDF page", REMEDY)
    }

    fn bytes(&self) -> u64 {
        self.kept.saturating_add(self.borrowed)
    }
}

pub(super) fn check_nesting(levels: usize) -> Result<()> {
    if levels > PDF_NESTING {
        bail!(
            LimitExceeded,
            "the PDF page nests its forms, patterns or fonts over the limit of {PDF_NESTING} \
             levels; {REMEDY}"
        );
    }
    Ok(())
}
