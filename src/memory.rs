//! Running out of memory, and telling that from the faults that it looks like.

use std::{fmt, io};

use crate::error::{Error, Result, bail, error};

const PREFIX: &str = "out of memory";

/// The engines and the system's loader have no code for it, only these words.
const SIGNS: [&str; 10] = [
    PREFIX,
    "bad_alloc",
    "bad allocation",
    "failed to allocate",
    "cannot allocate",
    "can't alloc",
    "failed to map segment",
    "cannot map zero-fill pages",
    "pthread_create",
    "resource temporarily unavailable",
];

/// Refuses work whose memory the system will not grant, since an allocation that fails in the
/// middle of it would abort the host. `work` says what needs it.
pub(crate) fn check_memory(bytes: u64, work: &str, remedy: &str) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    if trial.try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX)).is_err() {
        bail!(
            LimitExceeded,
            "{work} needs {} MiB of memory, which is more than this process can have; {remedy}",
            bytes.div_ceil(1 << 20)
        );
    }
    // Or else the compiler may leave the trial out.
    std::hint::black_box(&mut trial);
    Ok(())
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
    let lower = message.to_lowercase();
    SIGNS.iter().any(|sign| lower.contains(sign)).then(|| out_of_memory(message.trim()))
}

impl Error {
    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.to_string().starts_with(PREFIX)
    }
}
