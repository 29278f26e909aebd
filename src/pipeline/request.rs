//! A request with every default filled in, checked before any picture is encoded.

use super::GenerationOptions;
use super::beams::BeamSettings;
use super::draft::Draft;
use super::instructions::with_instructions;
use super::model::Loaded;
use crate::error::{ErrorKind, Result, bail};
use crate::family::{Description, Plan};
use crate::sampler::Constraint;
use crate::text::{Message, Role, TextStream, Tokenizer};

pub(super) struct Request {
    pub(super) plan: Plan,
    pub(super) draft: Draft,
    pub(super) beams: Option<BeamSettings>,
    pub(super) uses_cache: bool,
    pub(super) wants_logprobs: bool,
    echo_bytes: usize,
    is_raw: bool,
    /// The text of a last message from the assistant, which the answer continues.
    opening: Option<String>,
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
                spells_special_tokens: options.skip_special_tokens == Some(false),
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
            echo_bytes,
            is_raw: options.raw,
            opening,
        })
    }

    /// Adds the answer's text to the messages that it was to. Templates write the opening space
    /// themselves.
    pub(super) fn add_turn(&self, messages: &mut Vec<Message>, text: &str) {
        let own = text.get(self.echo_bytes..).unwrap_or_default();
        messages.truncate(messages.len() - usize::from(self.opening.is_some()));
        let opening = self.opening.as_deref().unwrap_or_default();
        // A constraint leaves out the space that the model put between the two.
        let has_lost_space =
            self.draft.opens_with_space && !opening.is_empty() && !own.starts_with(' ');
        let whole = format!("{opening}{}{own}", if has_lost_space { " " } else { "" });
        let turn = whole.strip_prefix(' ').filter(|_| !self.is_raw).unwrap_or(&whole);
        messages.push(Message::new(Role::Assistant).text(turn));
    }
}

/// A plan that leaves room for an answer.
pub(super) fn plan_to_fit(
    model: &Description,
    messages: &[Message],
    options: &GenerationOptions,
) -> Result<Plan> {
    let (messages, context) =
        (with_instructions(messages, options)?, model.embedder.decoder().context());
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
