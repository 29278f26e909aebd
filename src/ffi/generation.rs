//! Answers, pulled piece by piece.

use std::ffi::c_char;
use std::mem::{replace, take};

use super::arguments::{Lent, Output, TextOutput};
use super::error::{guard, ocelli_error};
use super::handle::{exclusive, free, shared};
use super::tools::LentAsides;
use crate::error::{Result, bail};
use crate::feedback::Warning;
use crate::pipeline::scheduler::Entry;
use crate::{Answer, Delta, FinishReason, Generation, Timings, Usage};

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
    /// Of those, how many are reasoning.
    pub reasoning_tokens: usize,
}

impl From<Usage> for ocelli_usage {
    fn from(usage: Usage) -> Self {
        let Usage { prompt_tokens, cached_tokens, completion_tokens, reasoning_tokens } = usage;
        Self { size: 0, prompt_tokens, cached_tokens, completion_tokens, reasoning_tokens }
    }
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

impl From<Timings> for ocelli_timings {
    fn from(
        Timings { load_ms, vision_ms, prefill_ms, first_token_ms, decode_ms }: Timings,
    ) -> Self {
        Self { size: 0, load_ms, vision_ms, prefill_ms, first_token_ms, decode_ms }
    }
}

/// Something in a request or its answer that was ambiguous, changed or left out.
#[repr(C)]
pub struct ocelli_warning {
    /// Set by the caller to sizeof(ocelli_warning).
    pub size: usize,
    /// For programs to act on, such as "ambiguous_date". docs/values.md lists the codes.
    pub code: *const c_char,
    /// For people.
    pub message: *const c_char,
    /// A JSON Pointer to the value: empty for the whole answer, and null if that is not JSON or the
    /// warning is about the request.
    pub path: *const c_char,
    /// The length of `path`, in which a property's name may have a NUL.
    pub path_length: usize,
}

/// Holds the texts of an `ocelli_warning`.
pub(super) struct LentWarning {
    code: Lent,
    message: Lent,
    path: Option<Lent>,
}

impl LentWarning {
    pub(super) fn new(Warning { code, message, path }: &Warning) -> Self {
        let (code, message) = (Lent::new((*code).into()), Lent::new(message.clone()));
        Self { code, message, path: path.clone().map(Lent::new) }
    }
}

impl From<&LentWarning> for ocelli_warning {
    fn from(LentWarning { code, message, path }: &LentWarning) -> Self {
        let (path, path_length) = Lent::or_null(path.as_ref());
        Self { size: 0, code: code.as_ptr(), message: message.as_ptr(), path, path_length }
    }
}

/// How likely the model finds each text of a "choice" constraint as its whole answer.
#[repr(C)]
pub struct ocelli_choice_scores {
    /// Set by the caller to sizeof(ocelli_choice_scores).
    pub size: usize,
    /// The likeliest choice's place in the list, from 0.
    pub index: usize,
    /// How many choices there are; 0 if they have not been scored.
    pub count: usize,
    /// One for each choice, in their order. They sum to 1.
    pub probabilities: *const f32,
}

/// An answer in the making.
pub struct ocelli_generation {
    state: State,
    /// What the last call of each function lent.
    piece: Option<Lent>,
    text: Option<Lent>,
    json: Option<Lent>,
    warning: Option<LentWarning>,
    probabilities: Vec<f32>,
    pub(super) asides: LentAsides,
}

enum State {
    Running(Box<Generation>),
    /// From a batch, with all that it has left to give.
    Ended(Box<Answer>, Result<Delta>),
}

impl ocelli_generation {
    pub(super) fn new(generation: Generation) -> Self {
        Self::of(State::Running(generation.into()))
    }

    pub(super) fn ended(entry: Entry) -> Self {
        let answer = Box::new(entry.answer().clone());
        let whole = Delta {
            reasoning: answer.reasoning.clone(),
            text: answer.text.clone(),
            tool_calls: answer.tool_calls.clone(),
            logprobs: Vec::new(),
        };
        Self::of(State::Ended(answer, entry.outcome.transpose().map(|_| whole)))
    }

    fn of(state: State) -> Self {
        Self {
            state,
            piece: None,
            text: None,
            json: None,
            warning: None,
            probabilities: Vec::new(),
            asides: LentAsides::default(),
        }
    }

    fn next(&mut self) -> Option<Result<String>> {
        match &mut self.state {
            State::Running(generation) => generation.next(),
            State::Ended(_, Ok(rest)) => (!rest.text.is_empty()).then(|| Ok(take(&mut rest.text))),
            State::Ended(_, failed) => replace(failed, Ok(Delta::default())).err().map(Err),
        }
    }

    pub(super) fn next_delta(&mut self) -> Option<Result<Delta>> {
        let next = match &mut self.state {
            State::Running(generation) => generation.next_delta()?,
            State::Ended(_, rest) => replace(rest, Ok(Delta::default())),
        };
        // C reads log-probabilities from the JSON, so a delta with nothing else is no news.
        let next = next.map(|delta| Delta { logprobs: Vec::new(), ..delta });
        match (&next, &self.state) {
            (Ok(delta), State::Running(_)) if delta.is_empty() => self.next_delta(),
            (Ok(delta), State::Ended(..)) if delta.is_empty() => None,
            _ => Some(next),
        }
    }

    pub(super) fn answer(&self) -> &Answer {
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
        Output::new(usage, "usage")?
            .set_sized(shared(generation, "generation")?.answer().usage.into())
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
        let times = shared(generation, "generation")?.answer().timings;
        Output::new(timings, "timings")?.set_sized(times.into())
    })
}

/// The scores that the option "choice_probabilities" asks for, once the answer has ended. The array
/// lives until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_choice(
    generation: *mut ocelli_generation,
    scores: *mut ocelli_choice_scores,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) =
            unsafe { (exclusive(generation, "generation")?, Output::new(scores, "scores")?) };
        let scored = state.answer().choice.clone().map(|own| (own.index, own.probabilities));
        let index;
        (index, state.probabilities) = scored.unwrap_or_default();
        let count = state.probabilities.len();
        let probabilities = if count > 0 { state.probabilities.as_ptr() } else { std::ptr::null() };
        // SAFETY: the header's rules.
        unsafe { output.set_sized(ocelli_choice_scores { size: 0, index, count, probabilities }) }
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
        let lent = LentWarning::new(found);
        let view = ocelli_warning::from(&*state.warning.insert(lent));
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
