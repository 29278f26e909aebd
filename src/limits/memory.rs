//! Running out of memory, and telling that from the faults that it looks like.

use std::{fmt, io};

use crate::error::{Error, Result, bail, error};

const PREFIX: &str = "out of memory";

/// The engines have no code for it, only these words.
const SIGNS: [&str; 8] = [
    PREFIX,
    "bad_alloc",
    "bad allocation",
    "failed to allocate",
    "cannot allocate",
    "can't alloc",
    "pthread_create",
    "resource temporarily unavailable",
];

/// The system's loader says these with memory to spare too, as of a `noexec` mount. Engines pass
/// them on from loading their plugins.
const LOADER_SIGNS: [&str; 3] =
    ["failed to map segment", "cannot map zero-fill pages", "static tls block"];

/// More than either engine's libraries take.
const LIBRARY_BYTES: u64 = 256 << 20;

/// Refuses work whose memory the system will not grant, since an allocation that fails in the
/// middle of it would abort the host. `work` says what needs it.
pub(crate) fn check_memory(bytes: u64, work: &str, remedy: &str) -> Result<()> {
    if !can_allocate(bytes) {
        bail!(
            LimitExceeded,
            "{work} needs {} MiB of memory, which is more than this process can have; {remedy}",
            bytes.div_ceil(1 << 20)
        );
    }
    Ok(())
}

fn can_allocate(bytes: u64) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_granted = trial.try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX)).is_ok();
    // Or else the compiler may leave the trial out.
    std::hint::black_box(&mut trial);
    is_granted
}

pub(crate) fn out_of_memory(detail: impl fmt::Display) -> Error {
    error!(
        Engine,
        "{PREFIX} ({detail}); free some or raise this process's limits, or use fewer threads, a \
         shorter prompt or a smaller model"
    )
}

/// A thread needs memory for its stack, and the system does not say which it lacked.
pub(crate) fn no_thread(cause: &io::Error) -> Error {
    out_of_memory(format_args!("cannot start a thread, or there are too many: {cause}"))
}

/// The error to give in place of another's `message`, if that tells of a lack of memory.
pub(crate) fn shortage_in(message: &str) -> Option<Error> {
    if has_any(message, &LOADER_SIGNS) {
        return shortage_in_loading(message);
    }
    has_any(message, &SIGNS).then(|| out_of_memory(message.trim()))
}

/// As [`shortage_in`], for the system's loader, whose word a trial has to bear out.
pub(crate) fn shortage_in_loading(message: &str) -> Option<Error> {
    confirmed_shortage(message, LIBRARY_BYTES)
}

fn confirmed_shortage(message: &str, trial_bytes: u64) -> Option<Error> {
    let is_claimed = has_any(message, &SIGNS) || has_any(message, &LOADER_SIGNS);
    (is_claimed && !can_allocate(trial_bytes)).then(|| out_of_memory(message.trim()))
}

fn has_any(message: &str, signs: &[&str]) -> bool {
    let lower = message.to_lowercase();
    signs.iter().any(|sign| lower.contains(sign))
}

impl Error {
    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.to_string().starts_with(PREFIX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loaders_fault_is_a_shortage_only_if_a_trial_fails_too() {
        for message in [
            "libonnxruntime.so: failed to map segment from shared object",
            "libgomp.so.1: cannot allocate memory in static TLS block",
            "OpenVINO failed: Cannot load library 'cpu.so': cannot map zero-fill pages",
        ] {
            assert!(shortage_in_loading(message).is_none(), "{message}");
            assert!(shortage_in(message).is_none(), "{message}");
            assert!(confirmed_shortage(message, u64::MAX).unwrap().is_out_of_memory());
        }
        assert!(confirmed_shortage("libonnxruntime.so: invalid ELF header", u64::MAX).is_none());
        assert!(shortage_in("std::bad_alloc").unwrap().is_out_of_memory());
    }
}
