//! Batches.

use std::ffi::c_char;

use super::arguments::{Lent, Output, TextOutput};
use super::error::{guard, ocelli_error};
use super::generation::ocelli_generation;
use super::handle::{exclusive, free, or_default, shared};
use super::messages::ocelli_messages;
use super::model::ocelli_session;
use super::options::ocelli_options;
use crate::Batch;

/// Requests that share the decoder's steps, each with its own messages and options. A request may be
/// added at any time. It joins those that run as soon as there is room, and computes only what
/// follows the longest prefix that it shares with any of them.
pub struct ocelli_batch {
    batch: Batch,
    /// What the last call of ocelli_batch_next_piece lent.
    piece: Option<Lent>,
}

/// Makes an empty batch for the caller to free. The session is busy until then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_new(
    session: *const ocelli_session,
    batch: *mut *mut ocelli_batch,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let output = Output::new(batch, "batch")?;
        output
            .hand_over(ocelli_batch { batch: shared(session, "session")?.0.batch()?, piece: None })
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
        index.set(batch.batch.add(&messages.0, &options.generation)?)
    })
}

/// Keeps the KV cache of up to this many ended requests, for later ones that begin as they do. They
/// take at most a quarter of "kv_cache_bytes". It needs ocelli's own attention kernel; elsewhere, and
/// by default, only the last request's is kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_keep_prefixes(
    batch: *mut ocelli_batch,
    requests: usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        unsafe { exclusive(batch, "batch") }?.batch.keep_prefixes(requests);
        Ok(())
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
        hand_over_next(&mut batch.batch, index, output)
    })
}

/// As ocelli_batch_next, but also returns when a request has more text. `*piece` is then one or more
/// whole characters, which live until the next call of this function, and `*generation` is null.
/// When a request has ended, after all its pieces, `*piece` is null. Both are null when none is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_next_piece(
    batch: *mut ocelli_batch,
    index: *mut usize,
    piece: *mut *const c_char,
    length: *mut usize,
    generation: *mut *mut ocelli_generation,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, index, text, output) = unsafe {
            (
                exclusive(batch, "batch")?,
                Output::new(index, "index")?,
                TextOutput::new(piece, length, "piece")?,
                Output::new(generation, "generation")?,
            )
        };
        let (of_request, piece) = state.batch.next_text().unzip();
        state.piece = piece.map(Lent::new);
        text.lend(state.piece.as_ref())?;
        match of_request {
            Some(of_request) => {
                index.set(of_request).and_then(|()| output.set(std::ptr::null_mut()))
            }
            None => hand_over_next(&mut state.batch, index, output),
        }
    })
}

fn hand_over_next(
    batch: &mut Batch,
    index: Output<usize>,
    output: Output<*mut ocelli_generation>,
) -> crate::Result<()> {
    let Some(entry) = batch.next_ended() else { return output.set(std::ptr::null_mut()) };
    index.set(entry.index)?;
    output.hand_over(ocelli_generation::ended(entry))
}

/// Frees the batch, with any requests that have not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_batch_free(batch: *mut ocelli_batch) {
    // SAFETY: the header's rules.
    unsafe { free(batch) }
}
