//! The pipeline's sampler, for programs that have an engine of their own.

use super::arguments::{Output, array, array_mut};
use super::error::{guard, ocelli_error};
use super::handle::{exclusive, free, or_default, shared};
use super::options::ocelli_options;
use super::vocabulary::ocelli_vocabulary;
use crate::sampler::Sampler;

/// How far a sampler's output has come.
#[repr(u32)]
pub enum ocelli_output_state {
    /// It does not fit the constraint yet.
    OCELLI_OUTPUT_PARTIAL = 1,
    /// It fits the constraint, if there is one, and may end or go on.
    OCELLI_OUTPUT_VALID = 2,
    /// It fits, and has ended: a stop token was accepted, or no text may follow.
    OCELLI_OUTPUT_COMPLETE = 3,
}

/// Chooses the tokens of one output from logits that the caller computes. It needs no model and no
/// engine. After OCELLI_ERROR_LIMIT_EXCEEDED or OCELLI_ERROR_INVALID_CONSTRAINT, free it.
pub struct ocelli_sampler(Sampler);

/// Makes a sampler for the caller to free, and compiles its constraint. `options` may be null;
/// docs/constraints.md lists those that apply. The penalties read `prompt_ids`, which may be empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_new(
    vocabulary: *const ocelli_vocabulary,
    options: *const ocelli_options,
    prompt_ids: *const u32,
    prompt_count: usize,
    sampler: *mut *mut ocelli_sampler,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (vocabulary, options, prompt, output) = unsafe {
            (
                shared(vocabulary, "vocabulary")?,
                or_default(options, "options")?,
                array(prompt_ids, prompt_count, "prompt_ids")?,
                Output::new(sampler, "sampler")?,
            )
        };
        let ocelli_vocabulary { tokens, stop_ids } = &*vocabulary;
        output.hand_over(ocelli_sampler(options.generation.lone_sampler(tokens, stop_ids, prompt)?))
    })
}

/// Fills `count` words with the tokens that the constraint lets come next: token `id` is bit
/// `id % 32` of word `id / 32`. Ids beyond the vocabulary are never allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_mask(
    sampler: *const ocelli_sampler,
    words: *mut u32,
    count: usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (sampler, words) =
            unsafe { (shared(sampler, "sampler")?, array_mut(words, count, "words")?) };
        words.fill(0);
        words.iter_mut().zip(sampler.0.mask().words()).for_each(|(word, bits)| *word = *bits);
        Ok(())
    })
}

/// Sets the logits of the tokens outside the mask to minus infinity, and changes no other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_apply_mask(
    sampler: *const ocelli_sampler,
    logits: *mut f32,
    count: usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (sampler, logits) =
            unsafe { (shared(sampler, "sampler")?, array_mut(logits, count, "logits")?) };
        sampler.0.mask().apply(logits);
        Ok(())
    })
}

/// Picks a token from a model's raw logits, with the penalties, the mask and the filters. It does
/// not accept the token. There may be more or fewer logits than the vocabulary has tokens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_sample(
    sampler: *mut ocelli_sampler,
    logits: *const f32,
    count: usize,
    id: *mut u32,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (mut sampler, output) = (exclusive(sampler, "sampler")?, Output::new(id, "id")?);
        output.set(sampler.0.choose(array(logits, count, "logits")?)?)
    })
}

/// Adds a token to the output. One outside the mask is OCELLI_ERROR_INVALID_ARGUMENT, and changes
/// nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_accept(
    sampler: *mut ocelli_sampler,
    id: u32,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { exclusive(sampler, "sampler") }?.0.accept(id))
}

/// Writes at most `capacity` of the tokens that the constraint forces next, for the caller to accept
/// and to feed in one step. None come before the first token, and more may follow these. They
/// stop short of an id that the last logits had no place for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_forced_tokens(
    sampler: *const ocelli_sampler,
    ids: *mut u32,
    capacity: usize,
    count: *mut usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (sampler, ids, output) = unsafe {
            (
                shared(sampler, "sampler")?,
                array_mut(ids, capacity, "ids")?,
                Output::new(count, "count")?,
            )
        };
        let forced = Vec::from_iter(sampler.0.forced_tokens().take(capacity));
        ids[..forced.len()].copy_from_slice(&forced);
        output.set(forced.len())
    })
}

/// Whether the tokens accepted so far are a valid output, and whether it has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_state(
    sampler: *const ocelli_sampler,
    state: *mut ocelli_output_state,
) -> *mut ocelli_error {
    let convert = |sampler: &Sampler| match (sampler.is_satisfied(), sampler.is_complete()) {
        (false, _) => ocelli_output_state::OCELLI_OUTPUT_PARTIAL,
        (true, false) => ocelli_output_state::OCELLI_OUTPUT_VALID,
        (true, true) => ocelli_output_state::OCELLI_OUTPUT_COMPLETE,
    };
    // SAFETY: the header's rules.
    guard(|| unsafe { Output::new(state, "state")?.set(convert(&shared(sampler, "sampler")?.0)) })
}

/// Takes back the last `count` accepted tokens, a stop token included. The random numbers go on, so
/// sampling again may give another token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_rollback(
    sampler: *mut ocelli_sampler,
    count: usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { exclusive(sampler, "sampler") }?.0.rollback(count))
}

/// Takes back every token. With a seed, the random numbers start again too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_reset(sampler: *mut ocelli_sampler) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe { exclusive(sampler, "sampler") }?.0.reset())
}

/// Makes an independent copy for the caller to free. It will draw the same random numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_clone(
    sampler: *const ocelli_sampler,
    copy: *mut *mut ocelli_sampler,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (sampler, output) = (shared(sampler, "sampler")?, Output::new(copy, "copy")?);
        output.hand_over(ocelli_sampler(sampler.0.independent_copy()?))
    })
}

/// Frees the sampler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_sampler_free(sampler: *mut ocelli_sampler) {
    // SAFETY: the header's rules.
    unsafe { free(sampler) }
}
