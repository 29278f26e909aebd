//! What every handle has in common: it knows its process, and refuses calls that must not overlap.

use std::ops::Deref;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError, TryLockResult};

use super::arguments::{Output, null};
use crate::error::{Result, bail};

/// What a `*mut T` of the header really points to.
struct Handle<T> {
    process: u32,
    value: RwLock<T>,
}

impl<T: Send + Sync> Output<*mut T> {
    /// Gives the caller a handle to free.
    pub(super) fn hand_over(self, value: T) -> Result<()> {
        let handle = Handle { process: std::process::id(), value: RwLock::new(value) };
        self.set(Box::into_raw(Box::new(handle)).cast())
    }
}

/// # Safety
/// `pointer` is null or a live handle.
unsafe fn open<'a, T>(pointer: *const T, name: &str) -> Result<&'a RwLock<T>> {
    // SAFETY: as the caller promises.
    let handle = unsafe { pointer.cast::<Handle<T>>().as_ref() }.ok_or_else(|| null(name))?;
    if handle.process != std::process::id() {
        bail!(
            Forked,
            "`{name}` was made before fork(), and its threads are gone; fork before loading, or exec"
        );
    }
    Ok(&handle.value)
}

fn locked<Guard>(attempt: TryLockResult<Guard>, name: &str) -> Result<Guard> {
    match attempt {
        Ok(guard) => Ok(guard),
        Err(TryLockError::WouldBlock) => bail!(Busy, "another call is using `{name}`"),
        Err(TryLockError::Poisoned(_)) => bail!(Internal, "a call on `{name}` panicked; free it"),
    }
}

/// # Safety
/// `pointer` is null or a live handle.
pub(super) unsafe fn shared<'a, T>(
    pointer: *const T,
    name: &str,
) -> Result<RwLockReadGuard<'a, T>> {
    // SAFETY: as the caller promises.
    locked(unsafe { open(pointer, name) }?.try_read(), name)
}

/// # Safety
/// `pointer` is null or a live handle.
pub(super) unsafe fn exclusive<'a, T>(
    pointer: *mut T,
    name: &str,
) -> Result<RwLockWriteGuard<'a, T>> {
    // SAFETY: as the caller promises.
    locked(unsafe { open(pointer, name) }?.try_write(), name)
}

/// A handle that may be null, which stands for the default.
///
/// # Safety
/// `pointer` is null or a live handle.
pub(super) unsafe fn or_default<'a, T: Default + 'a>(
    pointer: *const T,
    name: &str,
) -> Result<Box<dyn Deref<Target = T> + 'a>> {
    if pointer.is_null() {
        return Ok(Box::new(Box::<T>::default()));
    }
    // SAFETY: as the caller promises.
    Ok(Box::new(unsafe { shared(pointer, name) }?))
}

/// # Safety
/// `pointer` is null, or a live handle that is not used again.
pub(super) unsafe fn free<T>(pointer: *mut T) {
    // In a forked child, dropping would wait for threads that only the parent has.
    // SAFETY: as the caller promises.
    if unsafe { open(pointer, "handle") }.is_ok() {
        // A free has no way to report, and leaking is better than unwinding into C.
        let _ = super::panics::catch(|| {
            // SAFETY: `hand_over` made it.
            drop(unsafe { Box::from_raw(pointer.cast::<Handle<T>>()) });
            Ok(())
        });
    }
}
