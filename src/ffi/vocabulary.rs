//! Vocabularies for samplers that stand alone.

use std::ffi::c_char;

use super::arguments::{Output, array, text};
use super::error::{guard, ocelli_error};
use super::handle::{free, shared};
use crate::error::Result;
use crate::sampler::Vocabulary;

/// A model's tokens and stop ids, for samplers that run beside an engine of the caller's own. It
/// keeps the constraints lately compiled for it. Any number of threads may use it at once.
pub struct ocelli_vocabulary {
    pub(super) tokens: Vocabulary,
    pub(super) stop_ids: Vec<u32>,
}

impl ocelli_vocabulary {
    fn new(tokens: Vocabulary, stop_ids: &[u32]) -> Result<Self> {
        tokens.check_ids("`stop_ids`", stop_ids)?;
        Ok(Self { tokens, stop_ids: stop_ids.to_vec() })
    }
}

/// Makes a vocabulary from the text of a tokenizer.json, for the caller to free. A constraint then
/// holds for the text that this tokenizer decodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_vocabulary_from_tokenizer_json(
    json: *const c_char,
    json_length: usize,
    stop_ids: *const u32,
    stop_count: usize,
    vocabulary: *mut *mut ocelli_vocabulary,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (json, stop_ids, output) = unsafe {
            (
                text(json, json_length, "json")?,
                array(stop_ids, stop_count, "stop_ids")?,
                Output::new(vocabulary, "vocabulary")?,
            )
        };
        output.hand_over(ocelli_vocabulary::new(Vocabulary::from_tokenizer_json(json)?, stop_ids)?)
    })
}

/// Makes a vocabulary for the caller to free. `bytes` holds the bytes of `count` tokens end to end,
/// and `lengths` how many each has: 0 for a control token, which no constraint allows. A constraint
/// then holds for the output's bytes, joined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_vocabulary_from_tokens(
    bytes: *const u8,
    lengths: *const usize,
    count: usize,
    stop_ids: *const u32,
    stop_count: usize,
    vocabulary: *mut *mut ocelli_vocabulary,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (lengths, stop_ids, output) = unsafe {
            (
                array(lengths, count, "lengths")?,
                array(stop_ids, stop_count, "stop_ids")?,
                Output::new(vocabulary, "vocabulary")?,
            )
        };
        let total = lengths.iter().copied().fold(0, usize::saturating_add);
        // SAFETY: the header's rules.
        let mut rest = unsafe { array(bytes, total, "bytes") }?;
        let tokens = lengths.iter().filter_map(|&length| rest.split_off(..length));
        let tokens = Vocabulary::from_tokens(tokens.map(<[u8]>::to_vec).collect())?;
        output.hand_over(ocelli_vocabulary::new(tokens, stop_ids)?)
    })
}

/// One more than the highest id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_vocabulary_size(
    vocabulary: *const ocelli_vocabulary,
    size: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(size, "size")?.set(shared(vocabulary, "vocabulary")?.tokens.size())
    })
}

/// Frees the vocabulary. Its samplers go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_vocabulary_free(vocabulary: *mut ocelli_vocabulary) {
    // SAFETY: the header's rules.
    unsafe { free(vocabulary) }
}
