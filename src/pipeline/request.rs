//! A request with every default filled in, checked before any picture is encoded.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::job::{AnswerWriter, Asides, BeamSearch, Job, Sampling, Scoring};
use super::model::LoadedModel;
use crate::backend::Traits;
use crate::concurrency::Cancel;
use crate::error::{ErrorKind, Result, bail};
use crate::family::{Description, Plan};
use crate::feedback::{Reporter, Warning};
use crate::image::{Image, PixelFormat};
use crate::request::{
    Answer, AnswerLayout, GenerationOptions, Speller, Turn, milliseconds, plan_to_fit,
    with_instructions,
};
use crate::sampler::{Constraint, Sampler};
use crate::text::{CallSyntax, Message, Role, TextStream, Tokenizer};

pub(crate) struct Request {
    pub(crate) plan: Plan,
    pub(crate) job: Box<dyn Job>,
    pub(crate) writer: AnswerWriter,
    pub(super) turn: Turn,
    pub(super) uses_cache: bool,
    pub(super) started: Instant,
    /// Set where only this counts towards its deadline, and not the time that has passed.
    pub(super) own_work: Option<Duration>,
    pub(super) reporter: Reporter,
    cancel: Cancel,
    timeout_ms: Option<u64>,
}

impl Request {
    /// It needs the large stack.
    pub(crate) fn new(
        model: &LoadedModel,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Self> {
        let (started, cancel) = (Instant::now(), options.cancel.clone());
        let mut options = options.over(&model.defaults.options, &model.vocabulary)?;
        options.cancel = cancel.with_timeout(started, options.timeout_ms);
        let Description { embedder, tokenizer, .. } = &model.description;
        let (plan, dropped) = plan_to_fit(&model.description, messages, &options)?;
        let limit = limit(&plan, embedder.decoder().context(), &options)?;
        let skips_reasoning = options.for_plan().chat.skips_reasoning_after(messages);
        let (sampler, syntax) = match sampler(model, &options, &plan.ids, skips_reasoning) {
            // A cancel is no error: it ends the answer at the first pull, before any token.
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                let (constraint, tools, tool_choice) = Default::default();
                let free = GenerationOptions { constraint, tools, tool_choice, ..options.clone() };
                sampler(model, &free, &[], true)?
            }
            sampler => sampler?,
        };
        let job: Box<dyn Job> = match (&options.constraint, options.num_beams()) {
            (Some(Constraint::Choice(choices)), _) if options.choice_probabilities => {
                let stop_ids = sampler.stop_token_ids();
                Box::new(Scoring::new(model, choices, options.exact_mask, stop_ids, limit)?)
            }
            (_, width @ 2..) => {
                check_states_fit(model, width)?;
                Box::new(BeamSearch::new(width, &options))
            }
            _ => Box::new(Sampling::default()),
        };

        let mut answer = Answer {
            logprobs: options.logprobs.map(|_| Vec::new()),
            warnings: [&model.defaults.warnings[..], &plan.warnings].concat(),
            dropped_messages: dropped.len(),
            ..Answer::default()
        };
        answer.usage.prompt_tokens = plan.ids.len();
        answer.timings.load_ms = milliseconds(model.load_time);
        let echo =
            if options.echo == Some(true) { text_of(&plan, tokenizer) } else { String::new() };
        let turn = Turn::new(messages, &options, dropped, echo.len())?;
        // A transcript has left that space out already.
        let drops_leading_space = !sampler.converts_text()
            && (tokenizer.strips_leading_space() && turn.is_first_text()
                || sampler.drops_leading_space());
        let hidden_ids = hidden_ids(&model.description, &plan, &options);
        let stream = TextStream::new(echo, drops_leading_space)
            .stopping_at(
                options.stop_strings.clone().unwrap_or_default(),
                options.include_stop_string(),
            )
            .holding_blanks(syntax.is_some());
        let label = model.description.tokenizer.reasoning_format().map_or("", |it| it.label);
        let asides = Asides::new(syntax, label, &plan);
        let writer = AnswerWriter::new(answer, sampler, stream, asides, limit, hidden_ids);
        let (uses_cache, timeout_ms) = (options.use_cache(), options.timeout_ms);
        Ok(Self {
            plan,
            job,
            writer,
            turn,
            uses_cache,
            started,
            own_work: None,
            reporter: options.reporter.clone(),
            cancel,
            timeout_ms,
        })
    }

    pub(super) fn log_warnings(&self) {
        for warning in &self.writer.answer.warnings {
            log::warn!(target: Warning::LOG_TARGET, "{warning}");
        }
    }

    /// For work that starts now.
    pub(super) fn cancel(&self) -> Cancel {
        let start = self.own_work.and_then(|spent| Instant::now().checked_sub(spent));
        self.cancel.with_timeout(start.unwrap_or(self.started), self.timeout_ms)
    }

    pub(super) fn charge(&mut self, time: Duration) {
        self.own_work = self.own_work.map(|spent| spent + time);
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
    sampler(model, &options, &[], false).map(drop)
}

/// One request always runs, and each beam has recurrent states of its own however short it is.
fn check_states_fit(model: &LoadedModel, beams: usize) -> Result<()> {
    let bytes = model.decoder().cache_bytes(0, Traits::default()).saturating_mul(beams);
    if bytes > model.kv_cache_bytes {
        bail!(
            LimitExceeded,
            "{beams} beams of this model need {bytes} bytes for their recurrent states, and \
             kv_cache_bytes is {}; lower num_beams, or raise that",
            model.kv_cache_bytes
        );
    }
    Ok(())
}

/// With the syntax of the calls that it may write.
fn sampler(
    model: &LoadedModel,
    options: &GenerationOptions,
    prompt: &[u32],
    skips_reasoning: bool,
) -> Result<(Sampler, Option<CallSyntax>)> {
    let (tokenizer, vocabulary) = (&model.description.tokenizer, &model.vocabulary);
    let AnswerLayout { layout, syntax, banned } =
        Speller { tokenizer, vocabulary }.lay_out(options, prompt, skips_reasoning)?;
    let own_stop_ids = Vec::from_iter(model.description.stop_tokens.keys().copied());
    let mut rules = model.defaults.token_rules.clone();
    rules.suppress_tokens.extend(banned);
    let of_text = options.sampler(vocabulary, &own_stop_ids, rules, prompt)?;
    Ok((
        of_text.with_layout(layout, vocabulary).map_err(|fault| fault.within("the tools"))?,
        syntax,
    ))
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
