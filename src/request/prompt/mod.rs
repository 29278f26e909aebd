//! From a request's messages to the plan of its prompt.

mod instructions;
mod turn;

use std::ops::Range;

pub(crate) use instructions::with_instructions;
pub(crate) use turn::Turn;

use super::GenerationOptions;
use crate::error::{ErrorKind, Result, bail};
use crate::family::{Description, Plan, PlanOptions};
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
    let from = |start: usize| {
        let kept = [&messages[..systems], &messages[start..]].concat();
        model.embedder.plan(
            &model.tokenizer,
            &kept,
            &PlanOptions { must_fit: true, ..options.for_plan() },
        )
    };
    let room = options.max_new_tokens.unwrap_or(context / 8).clamp(1, context.div_ceil(2));
    let is_too_long = |plan: &Result<Plan>| match plan {
        Ok(plan) => plan.ids.len() + room > context,
        Err(error) => {
            [ErrorKind::ContextOverflow, ErrorKind::LimitExceeded].contains(&error.kind())
        }
    };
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
    let mut plan = plan?;
    if !dropped.is_empty() {
        let message =
            format!("the oldest {} messages are left out, to fit the context", dropped.len());
        plan.warnings.push(Warning::about_request("dropped_turns", message));
    }
    let tokens = plan.ids.len();
    if tokens >= context {
        let pictures = if plan.images.is_empty() { "" } else { ", or lower max_image_tokens" };
        bail!(
            ContextOverflow,
            "the prompt has {tokens} tokens, which leaves no room for an answer within {}; shorten the \
             prompt{pictures}",
            model.embedder.decoder().context_in_words()
        );
    }
    Ok((plan, dropped))
}
