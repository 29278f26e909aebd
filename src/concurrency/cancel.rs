//! Stopping a request from another thread.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::concurrency::threads::lock;
use crate::error::{Result, bail};
use crate::limits::memory::no_thread;

type Interrupt = Arc<dyn Fn() + Send + Sync>;

/// Cancels the requests that it was given to. Clones share one state, and any thread may use one.
#[derive(Clone, Default)]
pub struct Cancel {
    shared: Arc<Shared>,
    /// Set only on one request's own copy.
    deadline: Option<Instant>,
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

    /// A copy that also fails its request `milliseconds` after `start`, unless that is due sooner.
    pub(crate) fn with_timeout(&self, start: Instant, milliseconds: Option<u64>) -> Self {
        let deadline =
            milliseconds.and_then(|after| start.checked_add(Duration::from_millis(after)));
        let deadline = deadline.into_iter().chain(self.deadline).min();
        Self { shared: Arc::clone(&self.shared), deadline }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.shared.cancelled.load(Ordering::SeqCst) {
            bail!(Cancelled, "the call was cancelled");
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            bail!(
                DeadlineExceeded,
                "the request ran out of time; raise timeout_ms, or ask for less"
            );
        }
        Ok(())
    }

    /// Runs `work`, and has a cancelling thread call `interrupt` to cut it short.
    pub(crate) fn interruptible<T>(
        &self,
        interrupt: impl Fn() + Send + Sync + 'static,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let interrupt: Interrupt = Arc::new(interrupt);
        lock(&self.shared.interrupts).push(Arc::clone(&interrupt));
        // Checked after registering, so that no cancel can fall between the two.
        let outcome = self.check().and_then(|()| self.until_deadline(&interrupt, work));
        lock(&self.shared.interrupts).retain(|other| !Arc::ptr_eq(other, &interrupt));
        outcome.map_err(|error| self.check().err().unwrap_or(error))
    }

    fn until_deadline<T>(
        &self,
        interrupt: &Interrupt,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(deadline) = self.deadline else { return work() };
        std::thread::scope(|scope| {
            // Dropped with the end of the work, which wakes the timer.
            let (_working, ended) = mpsc::channel::<()>();
            let timer = move || {
                let left = deadline.saturating_duration_since(Instant::now());
                if ended.recv_timeout(left) == Err(RecvTimeoutError::Timeout) {
                    interrupt();
                }
            };
            match std::thread::Builder::new().spawn_scoped(scope, timer) {
                Ok(_) => work(),
                Err(cause) => Err(no_thread(&cause)),
            }
        })
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").field("cancelled", &self.shared.cancelled).finish()
    }
}
