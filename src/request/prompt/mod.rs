//! From a request's messages to the plan of its prompt.

mod instructions;
mod turn;

use std::ops::Range;

pub(crate) use instructions::with_instructions;
pub(crate) use turn::Turn;

use super::GenerationOptions;
use crate::error::{ErrorKind, Result, bail};
use crate::family::{ClipOptions, Description, Plan, PlanOptions, kinds_and_bounds};
use crate::feedback::Warning;
use crate::text::{Message, Role};

/// A plan that leaves room for an answer, and the messages that it leaves out for that.
pub(crate) fn plan_to_fit(
    model: &Description,
    messages: &[Message],
    options: &GenerationOptions,
) -> Result<(Plan, Range<usize>)> {
    let (messages, context) =
        (with_instructions(messages, options)?, model.embedder.decoder().context());
    let systems = messages.iter().take_while(|message| message.role == Role::System).count();
    let kept = |start: usize| [&messages[..systems], &messages[start..]].concat();
    let planning = PlanOptions { must_fit: true, ..options.for_plan() };
    let from = |start| model.embedder.plan(&model.tokenizer, &kept(start), &planning);
    let is_too_long =
        |plan: &Result<Plan>| is_too_long(plan, usual_room(options, context), context);
    let (mut plan, mut dropped) = (from(systems), systems..systems);
    if options.drop_oldest_turns && is_too_long(&plan) {
        let opens_a_turn =
            |&at: &usize| messages[at].role == Role::User && messages[at - 1].role != Role::User;
        let starts = Vec::from_iter((systems + 1..messages.len()).filter(opens_a_turn));
        let first_to_fit = starts.partition_point(|&start| is_too_long(&from(start)));
        if let Some(&start) = starts.get(first_to_fit).or(starts.last()) {
            (plan, dropped.end) = (from(start), start);
        }
    }
    let kept = kept(dropped.end);
    let mut plan = with_clips_fitted(plan, model, &kept, (options, planning)).0?;
    if !dropped.is_empty() {
        let message =
            format!("the oldest {} messages are left out, to fit the context", dropped.len());
        plan.warnings.push(Warning::about_request("dropped_turns", message));
    }
    let tokens = plan.ids.len();
    if tokens >= context {
        let pictures = kinds_and_bounds(&kept).map(|(_, bounds)| format!(", or lower {bounds}"));
        let pictures = pictures.unwrap_or_default();
        bail!(
            ContextOverflow,
            "the prompt has {tokens} tokens, which leaves no room for an answer within {}; shorten the \
             prompt{pictures}",
            model.embedder.decoder().context_in_words()
        );
    }
    Ok((plan, dropped))
}

/// The plan of all the messages, which have their instructions, whether or not it fits. Also the
/// options that its clips were laid out by.
pub(crate) fn plan_whole(
    model: &Description,
    messages: &[Message],
    options: &GenerationOptions,
) -> (Result<Plan>, ClipOptions) {
    let planning = options.for_plan();
    let plan = model.embedder.plan(&model.tokenizer, messages, &planning);
    with_clips_fitted(plan, model, messages, (options, planning))
}

/// Plans again with ever smaller clips while that is needed, unless the request has set their budget.
fn with_clips_fitted(
    mut plan: Result<Plan>,
    model: &Description,
    messages: &[Message],
    (options, mut planning): (&GenerationOptions, PlanOptions),
) -> (Result<Plan>, ClipOptions) {
    let context = model.embedder.decoder().context();
    let (mut room, mut clips) = (usual_room(options, context), planning.clips);
    let has_clips = messages.iter().flat_map(Message::videos).next().is_some();
    if !has_clips || clips.halved().is_none() || !is_too_long(&plan, room, context) {
        return (plan, clips);
    }
    let mut plan_with = |clips| {
        planning.clips = clips;
        model.embedder.plan(&model.tokenizer, messages, &planning)
    };
    let free = match plan_with(clips.least()) {
        Ok(shortest) if shortest.ids.len() < context => context - shortest.ids.len(),
        hopeless => return (hopeless, clips.least()),
    };
    // The clips share what is free with the answer, unless that can have the length that was set.
    if options.max_new_tokens.is_none() || room > free {
        room = room.min(free.div_ceil(2));
    }
    while is_too_long(&plan, room, context)
        && let Some(smaller) = clips.halved()
    {
        (plan, clips) = (plan_with(smaller), smaller);
    }
    (plan, clips)
}

/// The tokens to leave for the answer.
fn usual_room(options: &GenerationOptions, context: usize) -> usize {
    options.max_new_tokens.unwrap_or(context / 8).clamp(1, context.div_ceil(2))
}

fn is_too_long(plan: &Result<Plan>, room: usize, context: usize) -> bool {
    match plan {
        Ok(plan) => plan.ids.len() + room > context,
        Err(error) => {
            [ErrorKind::ContextOverflow, ErrorKind::LimitExceeded].contains(&error.kind())
        }
    }
}
