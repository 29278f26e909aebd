//! Catching panics, without the message that Rust would write to the host's standard error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::{Result, error};
use crate::threads::THREAD_NAME;

thread_local! {
    static IS_IN_A_CALL: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn catch(body: impl FnOnce() -> Result<()>) -> Result<()> {
    static HOOK: Once = Once::new();
    let was_in_a_call = IS_IN_A_CALL.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        HOOK.call_once(send_own_panics_to_the_log);
        body()
    }));
    IS_IN_A_CALL.set(was_in_a_call);
    outcome.unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let text = formatted.or(panic.downcast_ref().copied()).unwrap_or("no message");
        Err(error!(Internal, "ocelli panicked, which is a fault to report: {text}"))
    })
}

/// Linked statically, the hook may be shared with other Rust code, whose panics go on as before.
fn send_own_panics_to_the_log() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if IS_IN_A_CALL.get() || std::thread::current().name() == Some(THREAD_NAME) {
            log::error!("{panic}");
        } else {
            previous(panic);
        }
    }));
}
