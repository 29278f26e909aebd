//! Models and sessions.

use std::ffi::c_char;

use super::arguments::{Lent, Output, TextOutput, text};
use super::error::{guard, ocelli_error};
use super::generation::ocelli_generation;
use super::handle::{free, or_default, shared};
use super::messages::ocelli_messages;
use super::options::ocelli_options;
use crate::{Generation, GenerationOptions, Message, Model, Result, Session};

/// A loaded model. It is immutable, and any number of threads may use it at once.
pub struct ocelli_model {
    pub(super) model: Model,
    info: Lent,
}

/// One conversation's KV cache. Each request computes only what follows the longest prefix that the
/// cache already holds. It gives one answer at a time, and says OCELLI_ERROR_BUSY to a second.
pub struct ocelli_session(pub(super) Session);

/// Loads a folder, a GGUF file or a hub name, for the caller to free. `options` may be null.
///
/// The first load of a hub model downloads it, and the first with each engine and precision writes
/// its graphs into ocelli's cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_model_load(
    name: *const c_char,
    name_length: usize,
    options: *const ocelli_options,
    model: *mut *mut ocelli_model,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (name, options, output) = unsafe {
            (
                text(name, name_length, "name")?,
                or_default(options, "options")?,
                Output::new(model, "model")?,
            )
        };
        let model = Model::load(name, &options.load)?;
        output.hand_over(ocelli_model { info: Lent::new(model.info().to_string()), model })
    })
}

/// A JSON object with the model's family, context length and stop tokens, and the engine and device
/// that run each stage. The text lives as long as `model`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_model_info(
    model: *const ocelli_model,
    json: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        TextOutput::new(json, length, "json")?.lend(Some(&shared(model, "model")?.info))
    })
}

/// Starts an answer in a session of its own; otherwise as ocelli_session_generate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_model_generate(
    model: *const ocelli_model,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    generation: *mut *mut ocelli_generation,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        start(messages, options, generation, |m, o| shared(model, "model")?.model.generate(m, o))
    }
}

/// Frees the handle. The weights go once its sessions and generations have gone too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_model_free(model: *mut ocelli_model) {
    // SAFETY: the header's rules.
    unsafe { free(model) }
}

/// Makes an empty session for the caller to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_session_new(
    model: *const ocelli_model,
    session: *mut *mut ocelli_session,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (model, output) =
            unsafe { (shared(model, "model")?, Output::new(session, "session")?) };
        output.hand_over(ocelli_session(model.model.session()?))
    })
}

/// Starts the assistant's answer to the whole conversation so far, for the caller to free.
/// `options` may be null. This checks the request and compiles its constraint; the model runs in
/// ocelli_generation_next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_session_generate(
    session: *const ocelli_session,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    generation: *mut *mut ocelli_generation,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        start(messages, options, generation, |m, o| shared(session, "session")?.0.generate(m, o))
    }
}

/// As ocelli_session_generate, with the last request's messages and its answer put before
/// `messages`. A request that was cancelled or that failed does not count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_session_continue(
    session: *const ocelli_session,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    generation: *mut *mut ocelli_generation,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        start(messages, options, generation, |m, o| {
            shared(session, "session")?.0.continue_with(m, o)
        })
    }
}

/// Frees the handle. An unfinished generation goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_session_free(session: *mut ocelli_session) {
    // SAFETY: the header's rules.
    unsafe { free(session) }
}

/// # Safety
/// The header's rules.
unsafe fn start(
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    generation: *mut *mut ocelli_generation,
    generate: impl FnOnce(&[Message], &GenerationOptions) -> Result<Generation>,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: as the caller promises.
        let (messages, options, output) = unsafe {
            (
                shared(messages, "messages")?,
                or_default(options, "options")?,
                Output::new(generation, "generation")?,
            )
        };
        let started = generate(&messages.0, &options.generation)?;
        output.hand_over(ocelli_generation::new(started))
    })
}
