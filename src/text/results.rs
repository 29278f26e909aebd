//! Which call each tool's result answers.

use std::collections::{HashMap, VecDeque};

use super::message::AnsweredCall;
use super::{Message, Role};
use crate::error::{Result, bail, shortened};

/// The messages with an id for every call, and with its call's id and name in every result. A result
/// that names no call answers the first that is still open. Neighbouring results are put in the order
/// of their calls, since many templates show no ids.
pub(crate) fn with_results_paired(messages: &[Message]) -> Result<Vec<Message>> {
    let mut messages = messages.to_vec();
    let (mut names, mut unanswered) = (HashMap::new(), VecDeque::new());
    let (last, mut calls) = (messages.len(), 0);
    for (message, place) in messages.iter_mut().zip(1..) {
        if !message.tool_calls.is_empty() && message.role != Role::Assistant {
            bail!(InvalidArgument, "message {place} has tool calls, and is not the assistant's");
        } else if !message.tool_calls.is_empty() && place == last {
            bail!(InvalidArgument, "the last message calls a tool; add the tool's result after it");
        } else if message.role == Role::User {
            unanswered.clear();
        }
        for (number, call) in message.tool_calls.iter_mut().enumerate() {
            if call.id.is_empty() {
                call.id = format!("call_{place}_{number}");
            }
            names.insert(call.id.clone(), (call.name.clone(), false, calls));
            calls += 1;
            unanswered.push_back(call.id.clone());
        }
        if message.role != Role::Tool {
            continue;
        }
        let given = message.call.take().map(|call| call.id).filter(|id| !id.is_empty());
        let next = || std::iter::from_fn(|| unanswered.pop_front()).find(|id| !names[id].1);
        let Some(id) = given.or_else(next) else {
            bail!(
                InvalidArgument,
                "message {place} is a tool's result, and no call waits for one; put the assistant's \
                 message with that call before it"
            );
        };
        let Some((name, is_answered, number)) = names.get_mut(&id) else {
            bail!(
                InvalidArgument,
                "message {place} is the result of the call {:?}, and no earlier message has that \
                 call; put the assistant's message before it",
                shortened(&id)
            );
        };
        *is_answered = true;
        message.call = Some(AnsweredCall { name: name.clone(), number: *number, id });
    }
    for results in messages.chunk_by_mut(|one, next| one.role == next.role) {
        results.sort_by_key(|result| result.call.as_ref().map(|call| call.number));
    }
    Ok(messages)
}
