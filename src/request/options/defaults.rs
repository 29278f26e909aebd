//! A model's own options, and how a request's override them.

use std::time::Instant;

use super::GenerationOptions;
use crate::concurrency::threads::on_large_stack;
use crate::error::{Result, bail};
use crate::sampler::{Constraint, Converting, Sampler, SamplerSettings, TokenRules, Vocabulary};

impl GenerationOptions {
    /// These options with the defaults filled in. Where two options cannot go together, a default
    /// gives way to the request, and two of the request's own are an error.
    pub(crate) fn over(&self, defaults: &Self, vocabulary: &Vocabulary) -> Result<Self> {
        self.check()?;
        vocabulary.check_ids("stop_token_ids", &self.stop_token_ids)?;
        vocabulary.check_ids("logit_bias", self.logit_bias.iter().flat_map(|bias| bias.keys()))?;
        let mut options = self.clone();
        if self.temperature.or(self.top_p).or(self.min_p).is_some() || self.top_k.is_some() {
            options.do_sample.get_or_insert(true);
        }
        if self.choice_probabilities {
            if !matches!(self.constraint, Some(Constraint::Choice(_))) {
                bail!(
                    InvalidArgument,
                    "choice_probabilities needs a choice; give one, or leave it off"
                );
            } else if options.samples() || self.num_beams > Some(1) {
                bail!(
                    InvalidArgument,
                    "choice_probabilities gives the likeliest choice, so it cannot go with sampling or num_beams"
                );
            }
        }
        if options.samples() {
            if self.num_beams > Some(1) {
                bail!(
                    InvalidArgument,
                    "num_beams cannot go with sampling; set do_sample to false, or use one beam"
                );
            }
            options.num_beams = Some(1);
        }
        if self.constraint.is_some() {
            // Either could make the text invalid.
            let has_stop_strings = self.stop_strings.iter().flatten().next().is_some();
            if has_stop_strings || self.echo() {
                let name = if has_stop_strings { "stop_strings" } else { "echo" };
                bail!(InvalidArgument, "{name} cannot go with a constraint; leave one of them out");
            }
            (options.stop_strings, options.echo) = (Some(Vec::new()), Some(false));
        }

        options.inherit(defaults);
        if self.max_length.is_some() {
            options.max_new_tokens = self.max_new_tokens;
        }
        if options.ignore_eos() {
            options.stop_token_ids.clone_from(&self.stop_token_ids);
        }
        let beams = options.num_beams();
        if let Some(wanted) = self.num_return_sequences.filter(|&wanted| wanted > beams) {
            bail!(
                InvalidArgument,
                "num_return_sequences is {wanted}; it must be at most num_beams, which is {beams}"
            );
        }
        Ok(options)
    }

    /// A sampler with no model behind it, and so with transformers' defaults.
    pub(crate) fn lone_sampler(
        &self,
        vocabulary: &Vocabulary,
        own_stop_ids: &[u32],
        prompt: &[u32],
    ) -> Result<Sampler> {
        on_large_stack(|| {
            if self.callable()?.is_some() {
                bail!(
                    InvalidArgument,
                    "tools need a model's template; give the sampler a json_schema"
                );
            }
            // Its caller writes the text, so nothing can be converted.
            let cancel = self.cancel.with_timeout(Instant::now(), self.timeout_ms);
            let options =
                Self { exact_mask: true, cancel, ..self.over(&Self::default(), vocabulary)? };
            options.sampler(vocabulary, own_stop_ids, TokenRules::default(), prompt)
        })
    }

    /// For options that came from [`over`](Self::over).
    pub(crate) fn sampler(
        &self,
        vocabulary: &Vocabulary,
        own_stop_ids: &[u32],
        token_rules: TokenRules,
        prompt: &[u32],
    ) -> Result<Sampler> {
        let own_stop_ids = if self.ignore_eos() { &[] } else { own_stop_ids };
        let mut stop_token_ids = [own_stop_ids, &self.stop_token_ids].concat();
        stop_token_ids.sort_unstable();
        stop_token_ids.dedup();
        let settings = SamplerSettings {
            temperature: if self.samples() { self.temperature() } else { 0.0 },
            top_k: self.top_k(),
            top_p: self.top_p(),
            min_p: self.min_p(),
            repetition_penalty: self.repetition_penalty(),
            presence_penalty: self.presence_penalty(),
            frequency_penalty: self.frequency_penalty(),
            no_repeat_ngram_size: self.no_repeat_ngram_size(),
            logit_bias: self.logit_bias.clone().unwrap_or_default(),
            token_rules,
            min_new_tokens: self.min_new_tokens(),
            seed: self.seed,
            logprobs: self.logprobs,
            stop_token_ids,
            converting: (!self.exact_mask)
                .then_some(Converting { date_order: self.date_order, any_order: false }),
            cancel: self.cancel.clone(),
        };
        Sampler::new(vocabulary, settings, self.constraint.as_ref(), prompt)
    }

    fn samples(&self) -> bool {
        self.do_sample() && self.temperature != Some(0.0)
    }
}
