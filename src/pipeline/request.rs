//! A request with every default filled in, checked before any picture is encoded.

use std::collections::HashSet;
use std::ops::Range;

use super::GenerationOptions;
use super::beams::BeamSettings;
use super::draft::Draft;
use super::instructions::with_instructions;
use super::model::LoadedModel;
use crate::concurrency::Cancel;
use crate::error::{ErrorKind, Result, bail};
use crate::family::{Description, Plan, PlanOptions};
use crate::feedback::Warning;
use crate::image::{Image, PixelFormat};
use crate::sampler::{Constraint, Sampler};
use crate::text::{Message, Role, TextStream, Tokenizer};

pub(super) struct Request {
    pub(super) plan: Plan,
    pub(super) draft: Draft,
    pub(super) beams: Option<BeamSettings>,
    pub(super) uses_cache: bool,
    pub(super) wants_logprobs: bool,
    pub(super) warnings: Vec<Warning>,
    /// The messages that were left out to fit the context.
    pub(super) dropped: Range<usize>,
    echo_bytes: usize,
    is_raw: bool,
    /// The text of a last message from the assistant, which the answer continues.
    opening: Option<String>,
}

impl Request {
    pub(super) fn new(
        model: &LoadedModel,
        messages: &[Message],
        options: &GenerationOptions,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut options = options.over(&model.defaults.options, &model.vocabulary)?;
        options.cancel = cancel.clone();
        let Description { embedder, tokenizer, .. } = &model.description;
        let (plan, dropped) = plan_to_fit(&model.description, messages, &options)?;
        let limit = limit(&plan, embedder.decoder().context(), &options)?;
        let sampler = match sampler(model, &options, &plan.ids) {
            // A cancel is no error: it ends the answer at the first pull, before any token.
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                sampler(model, &GenerationOptions { constraint: None, ..options.clone() }, &[])?
            }
            sampler => sampler?,
        };
        let hidden_ids = hidden_ids(&model.description, &plan, &options).into();
        let warnings = [&model.defaults.warnings[..], &plan.warnings].concat();

        let echo =
            if options.echo == Some(true) { text_of(&plan, tokenizer) } else { String::new() };
        let echo_bytes = echo.len();
        let opening =
            Message::opening(messages).filter(|_| !options.raw).map(|(_, opening)| opening);
        if let (Some(opening), Some(_)) =
            (&opening, options.constraint.as_ref().map(Constraint::schema).transpose()?.flatten())
            && opening.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<serde::de::IgnoredAny>(opening).is_err()
        {
            bail!(
                InvalidArgument,
                "the last message starts the assistant's JSON, but a schema holds for the new text alone; \
                 leave that message out, and use \"const\" for the values that you know"
            );
        }
        let is_first_text = echo.is_empty() && opening.as_ref().is_none_or(String::is_empty);
        // A transcript has left that space out already.
        let drops_leading_space = sampler.transcript().is_none()
            && (tokenizer.strips_leading_space() && is_first_text || sampler.drops_leading_space());
        let stream = TextStream::new(echo, drops_leading_space).stopping_at(
            options.stop_strings.unwrap_or_default(),
            options.include_stop_string.unwrap_or(false),
        );
        Ok(Self {
            plan,
            draft: Draft {
                sampler,
                stream,
                limit,
                hidden_ids,
                request_warnings: warnings.len(),
                converted: 0,
                opens_with_space: false,
            },
            beams: options.num_beams.filter(|&width| width > 1).map(|width| BeamSettings {
                width,
                length_penalty: options.length_penalty.unwrap_or(1.0),
                returned: options.num_return_sequences.unwrap_or(1),
            }),
            uses_cache: options.use_cache.unwrap_or(true),
            wants_logprobs: options.logprobs.is_some(),
            warnings,
            dropped,
            echo_bytes,
            is_raw: options.raw,
            opening,
        })
    }

    /// Adds the answer's text to the messages that it was to, and forgets those that it left out.
    /// Templates write the opening space themselves.
    pub(super) fn add_turn(&self, messages: &mut Vec<Message>, text: &str) {
        let own = text.get(self.echo_bytes..).unwrap_or_default();
        messages.truncate(messages.len() - usize::from(self.opening.is_some()));
        messages.drain(self.dropped.clone());
        messages.iter_mut().for_each(|message| message.warnings.clear());
        let opening = self.opening.as_deref().unwrap_or_default();
        // A constraint leaves out the space that the model put between the two.
        let has_lost_space =
            self.draft.opens_with_space && !opening.is_empty() && !own.starts_with(' ');
        let whole = format!("{opening}{}{own}", if has_lost_space { " " } else { "" });
        let turn = whole.strip_prefix(' ').filter(|_| !self.is_raw).unwrap_or(&whole);
        messages.push(Message::new(Role::Assistant).text(turn));
    }
}

/// Fails if every request with these options would.
pub(super) fn check(model: &LoadedModel, options: &GenerationOptions) -> Result<()> {
    let options = options.over(&model.defaults.options, &model.vocabulary)?;
    with_instructions(&[Message::new(Role::User)], &options)?;
    let embedder = &model.description.embedder;
    if embedder.vision().is_some() {
        let smallest = Image::from_pixels(PixelFormat::Rgb, 1, 1, &[0; 3], 3)?;
        embedder.lay_out(&smallest, &options.for_plan())?;
    }
    sampler(model, &options, &[]).map(drop)
}

fn sampler(model: &LoadedModel, options: &GenerationOptions, prompt: &[u32]) -> Result<Sampler> {
    let own_stop_ids = Vec::from_iter(model.description.stop_tokens.keys().copied());
    options.sampler(&model.vocabulary, &own_stop_ids, model.defaults.token_rules.clone(), prompt)
}

/// By default a special token is spelt out, since it may be the answer's tag or box, unless it is
/// one that conversations are made of. Only the template and the pictures put those in a prompt.
fn hidden_ids(model: &Description, plan: &Plan, options: &GenerationOptions) -> HashSet<u32> {
    let in_prompt = HashSet::<&u32>::from_iter(plan.ids.iter().filter(|_| !options.raw));
    let is_framing = |id: &u32| {
        model.tokenizer.is_framing(*id)
            || model.stop_tokens.contains_key(id)
            || in_prompt.contains(id)
    };
    let is_hidden = |id: &u32| options.skip_special_tokens.unwrap_or_else(|| is_framing(id));
    model.tokenizer.special_ids().filter(is_hidden).collect()
}

/// A plan that leaves room for an answer, and the messages that it leaves out for that.
pub(super) fn plan_to_fit(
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

/// The most tokens that the answer may have, which is at least one.
fn limit(plan: &Plan, context: usize, options: &GenerationOptions) -> Result<usize> {
    let tokens = plan.ids.len();
    let limit = match (options.max_new_tokens, options.max_length) {
        (Some(new_tokens), _) => new_tokens,
        (None, Some(length)) if length <= tokens => bail!(
            InvalidArgument,
            "max_length is {length}, and the prompt alone has {tokens} tokens; raise it, or set \
             max_new_tokens"
        ),
        (None, length) => length.unwrap_or(usize::MAX) - tokens,
    };
    Ok(limit.min(context.saturating_sub(tokens)).max(1))
}

/// The prompt without its special tokens and its pictures.
fn text_of(plan: &Plan, tokenizer: &Tokenizer) -> String {
    let mut stream = TextStream::new(String::new(), tokenizer.strips_leading_space());
    for (at, &id) in plan.ids.iter().enumerate() {
        if !tokenizer.is_special(id) && !plan.spans.iter().any(|span| span.tokens.contains(&at)) {
            stream.push(&tokenizer.bytes(id));
        }
    }
    stream.take_rest()
}
