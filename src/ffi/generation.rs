//! Answers, pulled piece by piece.

use std::ffi::c_char;

use super::arguments::{Lent, Output, TextOutput};
use super::error::{guard, ocelli_error};
use super::handle::{exclusive, free, shared};
use crate::error::{Result, bail};
use crate::pipeline::scheduler::Entry;
use crate::{Answer, FinishReason, Generation, Timings, Usage};

/// Why an answer ended. Later releases may add reasons.
#[repr(u32)]
pub enum ocelli_finish_reason {
    /// It has not ended, or it failed.
    OCELLI_FINISH_NONE = 0,
    /// At a stop token, a stop string or the end of the constraint. It fits its constraint.
    OCELLI_FINISH_STOP = 1,
    /// At the token limit, or with the context full.
    OCELLI_FINISH_LENGTH = 2,
    OCELLI_FINISH_CANCELLED = 3,
}

/// Token counts.
#[repr(C)]
pub struct ocelli_usage {
    /// Set by the caller to sizeof(ocelli_usage).
    pub size: usize,
    /// In the whole prompt, pictures included.
    pub prompt_tokens: usize,
    /// Of those, how many the session already held.
    pub cached_tokens: usize,
    /// In the answer, without the stop token.
    pub completion_tokens: usize,
}

/// Times in milliseconds.
#[repr(C)]
pub struct ocelli_timings {
    /// Set by the caller to sizeof(ocelli_timings).
    pub size: usize,
    /// Loading the model, with any download and preparing.
    pub load_ms: f64,
    /// Decoding, cutting and encoding the pictures.
    pub vision_ms: f64,
    /// The decoder's pass over the prompt.
    pub prefill_ms: f64,
    /// From the request to the first token.
    pub first_token_ms: f64,
    /// From the first token to the last.
    pub decode_ms: f64,
}

/// Something in a request or its answer that was ambiguous, changed or left out.
#[repr(C)]
pub struct ocelli_warning {
    /// Set by the caller to sizeof(ocelli_warning).
    pub size: usize,
    /// For programs to act on, such as "ambiguous_date". docs/c-interface.md lists the codes.
    pub code: *const c_char,
    /// For people.
    pub message: *const c_char,
    /// A JSON Pointer to the value: empty for the whole answer, and null if that is not JSON or the
    /// warning is about the request.
    pub path: *const c_char,
    /// The length of `path`, in which a property's name may have a NUL.
    pub path_length: usize,
}

/// An answer in the making.
pub struct ocelli_generation {
    state: State,
    /// What the last call of each function lent.
    piece: Option<Lent>,
    text: Option<Lent>,
    json: Option<Lent>,
    warning: Vec<Lent>,
}

enum State {
    Running(Generation),
    /// From a batch, with all that it has left to give.
    Ended(Box<Answer>, Option<Result<String>>),
}

impl ocelli_generation {
    pub(super) fn new(generation: Generation) -> Self {
        Self::of(State::Running(generation))
    }

    pub(super) fn ended(entry: Entry) -> Self {
        let answer = Box::new(entry.answer().clone());
        let text = Some(answer.text.clone()).filter(|text| !text.is_empty());
        Self::of(State::Ended(answer, entry.outcome.transpose().map(|_| text).transpose()))
    }

    fn of(state: State) -> Self {
        Self { state, piece: None, text: None, json: None, warning: Vec::new() }
    }

    fn next(&mut self) -> Option<Result<String>> {
        match &mut self.state {
            State::Running(generation) => generation.next(),
            State::Ended(_, whole) => whole.take(),
        }
    }

    fn answer(&self) -> &Answer {
        match &self.state {
            State::Running(generation) => generation.answer(),
            State::Ended(answer, _) => answer,
        }
    }
}

/// Runs the model until there is more text. `*piece` is one or more whole characters, or null once
/// the answer has ended. It lives until the next call of this function. An error ends the answer.
///
/// The first call waits for one of the model's "max_concurrent_requests" places, and the answer keeps
/// it to its end, or until it has not been pulled for a second while another waits. A thread that
/// pulled an unfinished answer last does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_next(
    generation: *mut ocelli_generation,
    piece: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) = unsafe {
            (exclusive(generation, "generation")?, TextOutput::new(piece, length, "piece")?)
        };
        state.piece = state.next().transpose()?.map(Lent::new);
        output.lend(state.piece.as_ref())
    })
}

/// The pieces so far, joined. The text lives until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_text(
    generation: *mut ocelli_generation,
    text: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) = unsafe {
            (exclusive(generation, "generation")?, TextOutput::new(text, length, "text")?)
        };
        state.text = Some(Lent::new(state.answer().text.clone()));
        output.lend(state.text.as_ref())
    })
}

/// The answer so far as the JSON object of `ocelli run --json`, which also has the token ids,
/// their log-probabilities and any beams. The text lives until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_json(
    generation: *mut ocelli_generation,
    json: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) = unsafe {
            (exclusive(generation, "generation")?, TextOutput::new(json, length, "json")?)
        };
        let object = serde_json::to_string(state.answer());
        state.json = Some(Lent::new(object.expect("an answer's keys are strings")));
        output.lend(state.json.as_ref())
    })
}

/// Why the answer ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_finish_reason(
    generation: *const ocelli_generation,
    reason: *mut ocelli_finish_reason,
) -> *mut ocelli_error {
    let convert = |answer: &Answer| match answer.finish_reason {
        None => ocelli_finish_reason::OCELLI_FINISH_NONE,
        Some(FinishReason::Stop) => ocelli_finish_reason::OCELLI_FINISH_STOP,
        Some(FinishReason::Length) => ocelli_finish_reason::OCELLI_FINISH_LENGTH,
        Some(FinishReason::Cancelled) => ocelli_finish_reason::OCELLI_FINISH_CANCELLED,
    };
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(reason, "reason")?.set(convert(shared(generation, "generation")?.answer()))
    })
}

/// The token counts so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_usage(
    generation: *const ocelli_generation,
    usage: *mut ocelli_usage,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let Usage { prompt_tokens, cached_tokens, completion_tokens } =
            shared(generation, "generation")?.answer().usage;
        Output::new(usage, "usage")?.set_sized(ocelli_usage {
            size: 0,
            prompt_tokens,
            cached_tokens,
            completion_tokens,
        })
    })
}

/// The times so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_timings(
    generation: *const ocelli_generation,
    timings: *mut ocelli_timings,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let Timings { load_ms, vision_ms, prefill_ms, first_token_ms, decode_ms } =
            shared(generation, "generation")?.answer().timings;
        let times =
            ocelli_timings { size: 0, load_ms, vision_ms, prefill_ms, first_token_ms, decode_ms };
        Output::new(timings, "timings")?.set_sized(times)
    })
}

/// How many warnings the answer has so far. The list is complete once the answer has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_warning_count(
    generation: *const ocelli_generation,
    count: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Output::new(count, "count")?.set(shared(generation, "generation")?.answer().warnings.len())
    })
}

/// The warning at `index`, which counts from 0. Its texts live until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_warning(
    generation: *mut ocelli_generation,
    index: usize,
    warning: *mut ocelli_warning,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) =
            unsafe { (exclusive(generation, "generation")?, Output::new(warning, "warning")?) };
        let all = &state.answer().warnings;
        let Some(found) = all.get(index) else {
            bail!(InvalidArgument, "`index` is {index}, and the answer has {} warnings", all.len());
        };
        let (code, message) = (Lent::new(found.code.into()), Lent::new(found.message.clone()));
        let path = found.path.clone().map(Lent::new);
        let view = ocelli_warning {
            size: 0,
            code: code.as_ptr(),
            message: message.as_ptr(),
            path: path.as_ref().map_or(std::ptr::null(), Lent::as_ptr),
            path_length: path.as_ref().map_or(0, Lent::len),
        };
        state.warning = [code, message].into_iter().chain(path).collect();
        // SAFETY: the header's rules.
        unsafe { output.set_sized(view) }
    })
}

/// Frees the generation. If its answer is unfinished, that ends it and frees its session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_free(generation: *mut ocelli_generation) {
    // SAFETY: the header's rules.
    unsafe { free(generation) }
}
