//! Prompts as numbers: their token count, and their merged embeddings.

use super::arguments::Output;
use super::error::{guard, ocelli_error};
use super::handle::{free, or_default, shared};
use super::messages::ocelli_messages;
use super::model::ocelli_model;
use super::options::ocelli_options;
use crate::Embeddings;

/// A prompt as the decoder reads it, for a caller with a decoder of its own. It is immutable.
pub struct ocelli_embeddings(Embeddings);

/// The arrays of an ocelli_embeddings, which live as long as it does. They are row-major, with one
/// row for each token.
#[repr(C)]
pub struct ocelli_embeddings_view {
    /// Set by the caller to sizeof(ocelli_embeddings_view).
    pub size: usize,
    pub tokens: usize,
    pub token_ids: *const u32,
    /// The length of a row of `values`.
    pub width: usize,
    /// The text embeddings, with the pictures' features merged in.
    pub values: *const f32,
    /// The length of a row of `positions`: 1, or 3 for time, row and column.
    pub axes: usize,
    /// Rotary positions. The answer goes on from the highest of them, on every axis.
    pub positions: *const i64,
}

/// How many tokens the prompt would have, without running anything. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_model_count_tokens(
    model: *const ocelli_model,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    count: *mut usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (model, messages, options, count) = unsafe {
            (
                shared(model, "model")?,
                shared(messages, "messages")?,
                or_default(options, "options")?,
                Output::new(count, "count")?,
            )
        };
        count.set(model.model.count_tokens(&messages.0, &options.generation)?)
    })
}

/// Encodes the pictures and embeds the prompt, for the caller to free. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_model_embed(
    model: *const ocelli_model,
    messages: *const ocelli_messages,
    options: *const ocelli_options,
    embeddings: *mut *mut ocelli_embeddings,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (model, messages, options, output) = unsafe {
            (
                shared(model, "model")?,
                shared(messages, "messages")?,
                or_default(options, "options")?,
                Output::new(embeddings, "embeddings")?,
            )
        };
        let embedded = model.model.embed(&messages.0, &options.generation)?;
        output.hand_over(ocelli_embeddings(embedded))
    })
}

/// Lends the arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_embeddings_read(
    embeddings: *const ocelli_embeddings,
    view: *mut ocelli_embeddings_view,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let Embeddings { token_ids, width, values, axes, positions } =
            &shared(embeddings, "embeddings")?.0;
        Output::new(view, "view")?.set_sized(ocelli_embeddings_view {
            size: 0,
            tokens: token_ids.len(),
            token_ids: token_ids.as_ptr(),
            width: *width,
            values: values.as_ptr(),
            axes: *axes,
            positions: positions.as_ptr(),
        })
    })
}

/// Frees the embeddings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_embeddings_free(embeddings: *mut ocelli_embeddings) {
    // SAFETY: the header's rules.
    unsafe { free(embeddings) }
}
