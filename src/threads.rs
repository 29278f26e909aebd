//! Locks that outlive a panic, and a large stack for work that recurses on its input.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Result, error};

/// Address space only: pages are committed as they are touched. glibc reuses stacks up to 40 MiB,
/// which keeps starting such a thread cheap enough to do for every token.
const LARGE_STACK_BYTES: usize = 32 << 20;

pub(crate) const THREAD_NAME: &str = "ocelli";

/// A panic in one request must not make a shared model unusable for the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread of ours, because the caller's stack may be as small as 256 KB.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .name(THREAD_NAME.into())
            .stack_size(LARGE_STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(|cause| error!(Internal, "cannot start a thread: {cause}"))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// As [`on_large_stack`], on the caller's own thread, for work that takes less time than starting
/// one. The engines are not run so: they may ask the system where their thread's stack is.
pub(crate) fn on_borrowed_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(LARGE_STACK_BYTES - (1 << 20), LARGE_STACK_BYTES, work)
}
