//! Batches.

use super::arguments::Output;
use super::error::{guard, ocelli_error};
use super::generation::ocelli_generation;
use super::handle::{exclusive, free, or_default, shared};
use super::messages::ocelli_messages;
use super::model::ocelli_session;
use super::options::ocelli_options;
use crate::Batch;

/// Requests that share the decoder's steps, each with its own messages and options. Those that were
/// added before a call of ocelli_batch_next start together, and neighbours that begin alike compute
/// that part once. Later ones start when those have ended.
pub struct ocelli_batch(Batch);

/// Makes an empty batch for the caller to free. The session is busy until then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_new(
    session: *const ocelli_session,
    batch: *mut *mut ocelli_batch,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(batch, "batch")?.hand_over(ocelli_batch(shared(session, "session")?.0.batch()?))
    })
}

/// Checks a request and adds it. `options` may be null. The indices count from 0; a request that is
/// refused gets none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_add(
    batch: *mut ocelli_batch,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    index: *mut usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut batch, messages, options, index) = unsafe {
            (
                exclusive(batch, "batch")?,
                shared(messages, "messages")?,
                or_default(options, "options")?,
                Output::new(index, "index")?,
            )
        };
        index.set(batch.0.add(&messages.0, &options.generation)?)
    })
}

/// Runs until a request ends, and hands over its generation for the caller to free; null, with no
/// index written, when none is left. ocelli_generation_next on it gives the request's own error, or
/// else its whole text as one piece.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_next(
    batch: *mut ocelli_batch,
    index: *mut usize,
    generation: *mut *mut ocelli_generation,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut batch, index, output) = unsafe {
            (
                exclusive(batch, "batch")?,
                Output::new(index, "index")?,
                Output::new(generation, "generation")?,
            )
        };
        let Some((ended, generation, outcome)) = batch.0.next_ended() else {
            return output.set(std::ptr::null_mut());
        };
        index.set(ended)?;
        output.hand_over(ocelli_generation::ended(generation, outcome))
    })
}

/// Frees the batch, with any requests that have not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_free(batch: *mut ocelli_batch) {
    // SAFETY: the header's rules.
    unsafe { free(batch) }
}
