//! Catching panics, without the message that Rust would write to the host's standard error.

use std::panic;
use std::sync::Once;

use crate::concurrency::threads::{self, text_of};
use crate::error::{Result, error};

pub(super) fn catch(body: impl FnOnce() -> Result<()>) -> Result<()> {
    static HOOK: Once = Once::new();
    let outcome = threads::catch(|| {
        HOOK.call_once(send_own_panics_to_the_log);
        body()
    });
    outcome.unwrap_or_else(|panic| {
        Err(error!(Internal, "ocelli panicked, which is a fault to report: {}", text_of(&*panic)))
    })
}

/// Linked statically, the hook may be shared with other Rust code, whose panics go on as before.
fn send_own_panics_to_the_log() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if threads::is_catching() {
            log::error!("{panic}");
        } else {
            previous(panic);
        }
    }));
}
