//! A request with every default filled in, checked before any picture is encoded.

use std::borrow::Cow;

use super::GenerationOptions;
use super::beams::BeamSettings;
use super::draft::Draft;
use super::model::Loaded;
use crate::error::{ErrorKind, Result, bail};
use crate::family::{Description, Plan};
use crate::sampler::Constraint;
use crate::text::{Message, Part, Role, TextStream, Tokenizer};

const SCHEMA_INTRODUCTION: &str = "\n\nAnswer with JSON that fits this JSON Schema:\n";

pub(super) struct Request {
    pub(super) plan: Plan,
    pub(super) draft: Draft,
    pub(super) beams: Option<BeamSettings>,
    pub(super) uses_cache: bool,
    pub(super) wants_logprobs: bool,
    echo_bytes: usize,
    is_raw: bool,
}

impl Request {
    pub(super) fn new(
        model: &Loaded,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Self> {
        let options = options.over(&model.defaults, &model.vocabulary)?;
        let Description { embedder, tokenizer, stop_tokens, .. } = &model.description;
        let plan = plan_to_fit(&model.description, messages, &options)?;
        let limit = limit(&plan, embedder.decoder().context(), &options)?;
        let own_stop_ids = Vec::from_iter(stop_tokens.keys().copied());
        let sampler = options.sampler(&model.vocabulary, &own_stop_ids, &plan.ids)?;

        let echo =
            if options.echo == Some(true) { text_of(&plan, tokenizer) } else { String::new() };
        let echo_bytes = echo.len();
        let drops_leading_space =
            tokenizer.strips_leading_space() && echo.is_empty() || sampler.drops_leading_space();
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
                spells_special_tokens: options.skip_special_tokens == Some(false),
            },
            beams: options.num_beams.filter(|&width| width > 1).map(|width| BeamSettings {
                width,
                length_penalty: options.length_penalty.unwrap_or(1.0),
                returned: options.num_return_sequences.unwrap_or(1),
            }),
            uses_cache: options.use_cache.unwrap_or(true),
            wants_logprobs: options.logprobs.is_some(),
            echo_bytes,
            is_raw: options.raw,
        })
    }

    /// The answer's text as a turn of the history. Templates write the opening space themselves.
    pub(super) fn as_turn(&self, text: &str) -> Message {
        let own = text.get(self.echo_bytes..).unwrap_or_default();
        Message::new(Role::Assistant).text(if self.is_raw {
            own
        } else {
            own.strip_prefix(' ').unwrap_or(own)
        })
    }
}

/// A plan that leaves room for an answer.
pub(super) fn plan_to_fit(
    model: &Description,
    messages: &[Message],
    options: &GenerationOptions,
) -> Result<Plan> {
    let (messages, context) = (with_schema(messages, options)?, model.embedder.decoder().context());
    let systems = messages.iter().take_while(|message| message.role == Role::System).count();
    let from = |start: usize| {
        let kept = [&messages[..systems], &messages[start..]].concat();
        model.embedder.plan(&model.tokenizer, &kept, &options.for_plan())
    };
    let room = options.max_new_tokens.unwrap_or(context / 8).clamp(1, context.div_ceil(2));
    let is_too_long = |plan: &Result<Plan>| match plan {
        Ok(plan) => plan.ids.len() + room > context,
        Err(error) => {
            [ErrorKind::ContextOverflow, ErrorKind::LimitExceeded].contains(&error.kind())
        }
    };
    let mut plan = from(systems);
    if options.drop_oldest_turns && is_too_long(&plan) {
        let opens_a_turn =
            |&at: &usize| messages[at].role == Role::User && messages[at - 1].role != Role::User;
        let starts = Vec::from_iter((systems + 1..messages.len()).filter(opens_a_turn));
        let first_to_fit = starts.partition_point(|&start| is_too_long(&from(start)));
        if let Some(&start) = starts.get(first_to_fit).or(starts.last()) {
            log::info!("the oldest {} messages are left out, to fit the context", start - systems);
            plan = from(start);
        }
    }
    let plan = plan?;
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
    Ok(plan)
}

/// The messages as the model is to read them.
pub(super) fn with_schema<'a>(
    messages: &'a [Message],
    options: &GenerationOptions,
) -> Result<Cow<'a, [Message]>> {
    if !options.schema_in_prompt {
        return Ok(messages.into());
    }
    let Some(Constraint::JsonSchema(schema)) = &options.constraint else {
        bail!(InvalidArgument, "schema_in_prompt needs a json_schema; give one, or leave it off");
    };
    let mut messages = messages.to_vec();
    let question = messages.iter_mut().rfind(|message| message.role == Role::User);
    let Some(question) = question.filter(|_| !options.raw) else {
        bail!(
            InvalidArgument,
            "schema_in_prompt needs a user's message, and cannot go with raw; write the schema \
             into the prompt yourself"
        );
    };
    let addition = format!("{SCHEMA_INTRODUCTION}{schema}");
    match question.parts.last_mut() {
        // Some templates put a separator between parts.
        Some(Part::Text(text)) => text.push_str(&addition),
        _ => question.parts.push(Part::Text(addition.trim_start().into())),
    }
    Ok(messages.into())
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
