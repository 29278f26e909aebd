//! Tool calls and reasoning, in messages and in answers.

use std::ffi::{c_char, c_int};

use super::arguments::{self, Lent, Output, TextOutput};
use super::error::{guard, ocelli_error};
use super::generation::ocelli_generation;
use super::handle::{exclusive, shared};
use super::messages::ocelli_messages;
use crate::error::{Result, bail};
use crate::text::check_text_bytes;
use crate::{Delta, Message, Role, ToolCall};

/// The model's request to run a tool. Its texts hold no NUL.
#[repr(C)]
pub struct ocelli_tool_call {
    /// Set by the caller to sizeof(ocelli_tool_call).
    pub size: usize,
    /// What the result refers to, in ocelli_messages_begin_tool_result.
    pub id: *const c_char,
    /// The tool's name.
    pub name: *const c_char,
    /// The text of a JSON object, which fits the tool's parameters.
    pub arguments: *const c_char,
    pub arguments_length: usize,
}

/// What an answer has gained. Its parts were written in the order of the fields.
#[repr(C)]
pub struct ocelli_delta {
    /// Set by the caller to sizeof(ocelli_delta).
    pub size: usize,
    /// 1 once the answer has ended, and nothing is left to give. All parts are then empty.
    pub has_ended: c_int,
    /// More of the reasoning, in whole characters. It may be empty, and is never null.
    pub reasoning: *const c_char,
    pub reasoning_length: usize,
    /// The same for the text.
    pub text: *const c_char,
    pub text_length: usize,
    /// The index, for ocelli_generation_tool_call, of the first call that has become whole.
    pub first_tool_call: usize,
    /// How many calls have.
    pub tool_call_count: usize,
}

/// What the last call of each of this file's functions lent.
#[derive(Default)]
pub(super) struct LentAsides {
    delta: Option<[Lent; 2]>,
    reasoning: Option<Lent>,
    tool_call: Option<[Lent; 3]>,
}

fn assistants_turn<'a>(messages: &'a mut ocelli_messages, what: &str) -> Result<&'a mut Message> {
    match messages.0.last_mut() {
        Some(turn) if turn.role == Role::Assistant => Ok(turn),
        _ => bail!(InvalidArgument, "only an assistant's turn has {what}; begin one first"),
    }
}

/// Adds a call to the last turn, which must be the assistant's. `arguments` is the text of a JSON
/// object. `id` may be empty if the results come in the order of the calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_add_tool_call(
    messages: *mut ocelli_messages,
    id: *const c_char,
    id_length: usize,
    name: *const c_char,
    name_length: usize,
    arguments: *const c_char,
    arguments_length: usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut messages, id, name, arguments) = unsafe {
            (
                exclusive(messages, "messages")?,
                arguments::text(id, id_length, "id")?,
                arguments::text(name, name_length, "name")?,
                arguments::text(arguments, arguments_length, "arguments")?,
            )
        };
        let turn = assistants_turn(&mut messages, "tool calls")?;
        turn.tool_calls.push(ToolCall::new(id, name, arguments)?);
        Ok(())
    })
}

/// Adds what the model thought to the last turn, which must be the assistant's. The model's template
/// decides whether the model sees it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_add_reasoning(
    messages: *mut ocelli_messages,
    text: *const c_char,
    length: usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut messages, text) =
            unsafe { (exclusive(messages, "messages")?, arguments::text(text, length, "text")?) };
        check_text_bytes(text.len())?;
        assistants_turn(&mut messages, "reasoning")?.reasoning.push_str(text);
        Ok(())
    })
}

/// Starts a tool's turn, for the call with this id. Add the result to it as text or pictures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_messages_begin_tool_result(
    messages: *mut ocelli_messages,
    call_id: *const c_char,
    length: usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut messages, call_id) = unsafe {
            (exclusive(messages, "messages")?, arguments::text(call_id, length, "call_id")?)
        };
        check_text_bytes(call_id.len())?;
        messages.0.push(Message::tool_result(call_id));
        Ok(())
    })
}

/// As ocelli_generation_next, but also returns for more reasoning and for a whole call. Text goes to
/// whichever of the two functions asks first. A batch's generation gives its request's own error, or
/// else its whole answer at once. The texts live until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_next_delta(
    generation: *mut ocelli_generation,
    delta: *mut ocelli_delta,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) =
            unsafe { (exclusive(generation, "generation")?, Output::new(delta, "delta")?) };
        // SAFETY: the header's rules. A size that was refused after the pull would lose its text.
        unsafe { output.size() }?;
        let next = state.next_delta().transpose()?;
        let has_ended = next.is_none().into();
        let Delta { reasoning, text, tool_calls, .. } = next.unwrap_or_default();
        let first_tool_call = state.answer().tool_calls.len() - tool_calls.len();
        let [reasoning, text] = state.asides.delta.insert([reasoning, text].map(Lent::new));
        let view = ocelli_delta {
            size: 0,
            has_ended,
            reasoning: reasoning.as_ptr(),
            reasoning_length: reasoning.len(),
            text: text.as_ptr(),
            text_length: text.len(),
            first_tool_call,
            tool_call_count: tool_calls.len(),
        };
        // SAFETY: the header's rules.
        unsafe { output.set_sized(view) }
    })
}

/// What a thinking model has written before its answer so far; empty for other models. The text
/// lives until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_reasoning(
    generation: *mut ocelli_generation,
    text: *mut *const c_char,
    length: *mut usize,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) = unsafe {
            (exclusive(generation, "generation")?, TextOutput::new(text, length, "text")?)
        };
        state.asides.reasoning = Some(Lent::new(state.answer().reasoning.clone()));
        output.lend(state.asides.reasoning.as_ref())
    })
}

/// How many whole calls the answer has so far. The option "tools" says what it may call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_tool_call_count(
    generation: *const ocelli_generation,
    count: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let output = Output::new(count, "count")?;
        output.set(shared(generation, "generation")?.answer().tool_calls.len())
    })
}

/// The call at `index`, which counts from 0. Its texts live until the next call of this function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_generation_tool_call(
    generation: *mut ocelli_generation,
    index: usize,
    call: *mut ocelli_tool_call,
) -> *mut ocelli_error {
    guard(|| {
        // SAFETY: the header's rules.
        let (mut state, output) =
            unsafe { (exclusive(generation, "generation")?, Output::new(call, "call")?) };
        let all = &state.answer().tool_calls;
        let Some(found) = all.get(index) else {
            bail!(InvalidArgument, "`index` is {index}, and the answer has {} calls", all.len());
        };
        let texts = [&*found.id, &found.name, found.arguments.get()].map(|it| Lent::new(it.into()));
        let [id, name, arguments] = state.asides.tool_call.insert(texts);
        let view = ocelli_tool_call {
            size: 0,
            id: id.as_ptr(),
            name: name.as_ptr(),
            arguments: arguments.as_ptr(),
            arguments_length: arguments.len(),
        };
        // SAFETY: the header's rules.
        unsafe { output.set_sized(view) }
    })
}
