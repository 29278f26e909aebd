//! Catching panics, locks that outlive them, and a large stack for work that recurses on its input.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::limits::memory::{no_thread, out_of_memory};

/// Address space only: pages are committed as they are touched. glibc reuses stacks up to 40 MiB,
/// which keeps starting such a thread cheap enough to do for every token.
const LARGE_STACK_BYTES: usize = 32 << 20;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// A panic in one request must not make a shared model unusable for the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> std::thread::Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome
}

/// Whether a panic on this thread would end in [`catch`].
pub(crate) fn is_catching() -> bool {
    IS_CATCHING.get()
}

pub(crate) fn text_of(panic: &(dyn std::any::Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref().copied()).unwrap_or("no message")
}

/// Runs `work` on a thread of ours, because the caller's stack may be as small as 256 KB.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .name("ocelli".into())
            .stack_size(LARGE_STACK_BYTES)
            .spawn_scoped(scope, || catch(work))
            .map_err(|cause| no_thread(&cause))?
            .join()
            .flatten()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Fails unless `count` more threads can run at once, each with the stack that C gives by default.
#[cfg(feature = "onnx")]
pub(crate) fn check_room_for(count: usize) -> Result<()> {
    const USUAL_STACK_BYTES: usize = 8 << 20;
    const SPARE_BYTES: usize = 1 << 20;
    let (gate, has_started) = (Mutex::new(()), std::sync::Barrier::new(2));
    std::thread::scope(|scope| {
        let (closed, mut started) = (lock(&gate), Vec::new());
        let outcome = (0..count).try_for_each(|_| {
            // A thread that gets its stack, but not the little that it needs next, aborts the process.
            // So each starts with room to spare, and before the next can take that room.
            drop(memmap2::MmapMut::map_anon(USUAL_STACK_BYTES + SPARE_BYTES)?);
            let builder = std::thread::Builder::new().stack_size(USUAL_STACK_BYTES);
            started.push(builder.spawn_scoped(scope, || {
                has_started.wait();
                drop(lock(&gate));
            })?);
            has_started.wait();
            Ok(())
        });
        drop(closed);
        // Only a join waits until a thread's stack is free again.
        started.into_iter().for_each(|thread| drop(thread.join()));
        outcome.map_err(|cause| no_thread(&cause))
    })
}

/// As [`on_large_stack`], on the caller's own thread, for work that takes less time than starting
/// one. The engines are not run so: they may ask the system where their thread's stack is.
pub(crate) fn on_borrowed_stack<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (needed, mut has_started) = (LARGE_STACK_BYTES - (1 << 20), false);
    let outcome = catch(|| {
        stacker::maybe_grow(needed, LARGE_STACK_BYTES, || {
            has_started = true;
            work()
        })
    });
    // `stacker` panics when it cannot map the stack.
    outcome.unwrap_or_else(|panic| match has_started {
        true => std::panic::resume_unwind(panic),
        false => Err(out_of_memory("for a stack")),
    })
}
