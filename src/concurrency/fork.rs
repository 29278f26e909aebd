//! Telling a forked child from the process that set something up.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::{Result, bail};

/// The process that some global state belongs to. A child has a copy of that state, but none of
/// the threads that may hold its locks.
pub(crate) struct Owner(AtomicU32);

const NOBODY: u32 = 0;

impl Owner {
    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(NOBODY))
    }

    pub(crate) fn is_another(&self) -> bool {
        ![NOBODY, std::process::id()].contains(&self.0.load(Ordering::SeqCst))
    }

    /// `what` completes "... before fork()".
    pub(crate) fn claim(&self, what: &str) -> Result<()> {
        if self.is_another() {
            bail!(Forked, "{what} before fork(), and a child cannot use it; fork first, or exec");
        }
        self.0.store(std::process::id(), Ordering::SeqCst);
        Ok(())
    }
}
