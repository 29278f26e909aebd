//! A request with every default filled in, checked before any picture is encoded.

use super::GenerationOptions;
use super::model::Loaded;
use crate::error::{Result, bail};
use crate::family::{Description, Plan};
use crate::sampler::{Sampler, SamplerSettings};
use crate::text::{Message, TextStream};

/// transformers' default, when it samples.
const DEFAULT_TOP_K: usize = 50;

pub(super) struct Request {
    pub(super) plan: Plan,
    pub(super) sampler: Sampler,
    pub(super) stream: TextStream,
    pub(super) stop_token_ids: Vec<u32>,
    /// The most tokens that the answer may have.
    pub(super) limit: usize,
    pub(super) wants_logprobs: bool,
}

impl Request {
    pub(super) fn new(
        model: &Loaded,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Self> {
        options.check()?;
        let Description { embedder, tokenizer, .. } = &model.description;
        let stop_token_ids = stop_token_ids(&model.description, options)?;
        let stop_strings = stop_strings(options, &model.defaults)?;

        let plan = embedder.plan(tokenizer, messages, &options.for_plan())?;
        let (tokens, context) = (plan.ids.len(), embedder.decoder().context);
        if tokens >= context {
            let pictures = if plan.images.is_empty() { "" } else { ", or lower max_image_tokens" };
            bail!(
                ContextOverflow,
                "the prompt has {tokens} tokens, and the model's context holds {context}, answer \
                 included; shorten the prompt{pictures}"
            );
        }
        let limit = options.max_new_tokens.or(model.defaults.max_new_tokens).unwrap_or(usize::MAX);

        let settings = settings(options, &model.defaults, stop_token_ids.clone());
        let sampler =
            Sampler::new(&model.vocabulary, settings, options.constraint.as_ref(), &plan.ids)?;
        let drops_leading_space = tokenizer.strips_leading_space() || sampler.drops_leading_space();
        Ok(Self {
            plan,
            sampler,
            stream: TextStream::new(stop_strings, drops_leading_space),
            stop_token_ids,
            limit: limit.min(context - tokens),
            wants_logprobs: options.logprobs.is_some(),
        })
    }
}

fn stop_token_ids(model: &Description, options: &GenerationOptions) -> Result<Vec<u32>> {
    if let Some(id) = options.stop_token_ids.iter().find(|&&id| model.tokenizer.token(id).is_none())
    {
        bail!(InvalidArgument, "stop_token_ids has {id}, which is not in the model's vocabulary");
    }
    let own = model.stop_tokens.keys().filter(|_| !options.ignore_eos);
    Ok(own.chain(&options.stop_token_ids).copied().collect())
}

/// A stop string could cut a constrained answer anywhere, and leave it invalid.
fn stop_strings(options: &GenerationOptions, defaults: &GenerationOptions) -> Result<Vec<String>> {
    match (&options.constraint, &options.stop_strings) {
        (None, given) => {
            Ok(given.clone().or_else(|| defaults.stop_strings.clone()).unwrap_or_default())
        }
        (Some(_), Some(given)) if !given.is_empty() => {
            bail!(
                InvalidArgument,
                "stop_strings cannot go with a constraint; leave one of them out"
            )
        }
        (Some(_), _) => Ok(Vec::new()),
    }
}

fn settings(
    options: &GenerationOptions,
    defaults: &GenerationOptions,
    stop_token_ids: Vec<u32>,
) -> SamplerSettings {
    let GenerationOptions { temperature, top_k, top_p, min_p, .. } = *options;
    let implied = (temperature.or(top_p).or(min_p).is_some() || top_k.is_some()).then_some(true);
    let samples = options.do_sample.or(implied).or(defaults.do_sample).unwrap_or(false);
    SamplerSettings {
        temperature: if samples {
            temperature.or(defaults.temperature).unwrap_or(1.0)
        } else {
            0.0
        },
        top_k: top_k.or(defaults.top_k).unwrap_or(DEFAULT_TOP_K),
        top_p: top_p.or(defaults.top_p).unwrap_or(1.0),
        min_p: min_p.or(defaults.min_p).unwrap_or(0.0),
        repetition_penalty: options
            .repetition_penalty
            .or(defaults.repetition_penalty)
            .unwrap_or(1.0),
        seed: options.seed,
        logprobs: options.logprobs,
        stop_token_ids,
    }
}
