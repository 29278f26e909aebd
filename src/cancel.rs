//! Stopping a request from another thread.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::error::{Result, bail};
use crate::threads::lock;

type Interrupt = Arc<dyn Fn() + Send + Sync>;

/// Cancels the requests that it was given to. Clones share one state, and any thread may use one.
#[derive(Clone, Default)]
pub struct Cancel {
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    interrupts: Mutex<Vec<Interrupt>>,
}

impl Cancel {
    /// A handle that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops the requests as soon as their engines allow. This cannot be undone.
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Ordering::SeqCst);
        for interrupt in lock(&self.shared.interrupts).iter() {
            interrupt();
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.shared.cancelled.load(Ordering::SeqCst) {
            bail!(Cancelled, "the request was cancelled");
        }
        Ok(())
    }

    /// Runs `work`, and has a cancelling thread call `interrupt` to cut it short.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code))]
    pub(crate) fn interruptible<T>(
        &self,
        interrupt: impl Fn() + Send + Sync + 'static,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let interrupt: Interrupt = Arc::new(interrupt);
        lock(&self.shared.interrupts).push(Arc::clone(&interrupt));
        // Checked after registering, so that no cancel can fall between the two.
        let outcome = self.check().and_then(|()| work());
        lock(&self.shared.interrupts).retain(|other| !Arc::ptr_eq(other, &interrupt));
        outcome.map_err(|error| self.check().err().unwrap_or(error))
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").field("cancelled", &self.shared.cancelled).finish()
    }
}
