//! How one answer is to be generated.

use serde_json::Value;

use crate::cancel::Cancel;
use crate::checkpoint::Config;
use crate::error::{Result, bail, error};
use crate::family::PlanOptions;
use crate::limits::{LOGPROBS, STOP_STRING_BYTES};
use crate::named::{self, named_options};
use crate::sampler::Constraint;

/// How one answer is to be generated. A field left at `None` takes its value from the model's
/// `generation_config.json`, and failing that from transformers' default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GenerationOptions {
    /// With no limit, an answer may fill the context.
    pub max_new_tokens: Option<usize>,
    /// The most feature tokens that one picture may cost. Fewer is faster, and shows less detail.
    pub max_image_tokens: Option<usize>,
    /// Whether to sample rather than take the likeliest token. Setting `temperature`, `top_k`,
    /// `top_p` or `min_p` turns it on.
    pub do_sample: Option<bool>,
    /// 0 is greedy.
    pub temperature: Option<f32>,
    /// Samples among this many of the likeliest tokens; 0 among all.
    pub top_k: Option<usize>,
    /// Samples among the likeliest tokens that together have this probability.
    pub top_p: Option<f32>,
    /// Leaves out tokens with less than this share of the likeliest one's probability.
    pub min_p: Option<f32>,
    /// Above 1, makes the tokens of the prompt and of the answer so far less likely.
    pub repetition_penalty: Option<f32>,
    /// The same seed gives the same answer.
    pub seed: Option<u64>,
    /// Texts that end the answer and are left out of it. They cannot go with a constraint.
    pub stop_strings: Option<Vec<String>>,
    /// Ids that end the answer, beside the model's own.
    pub stop_token_ids: Vec<u32>,
    /// Drops the model's own stop tokens.
    pub ignore_eos: bool,
    /// Reports each token's log-probability, with this many of the likeliest alternatives.
    pub logprobs: Option<usize>,
    /// The messages' texts are the whole prompt, with control tokens and with the family's
    /// placeholder where each picture belongs. No chat template is applied.
    pub raw: bool,
    /// A form that the answer must have.
    pub constraint: Option<Constraint>,
    /// Ends the answer early, from any thread.
    pub cancel: Cancel,
}

named_options!(GenerationOptions {
    max_new_tokens,
    max_image_tokens,
    do_sample,
    temperature,
    top_k,
    top_p,
    min_p,
    repetition_penalty,
    seed,
    stop_strings,
    stop_token_ids,
    ignore_eos,
    logprobs,
    raw
});

impl GenerationOptions {
    /// Each of these sets [`constraint`](Self::constraint).
    const CONSTRAINTS: &[&str] = &["json_schema", "regex", "grammar", "choice"];

    /// The names that [`set`](Self::set) takes.
    pub(crate) fn names() -> Vec<&'static str> {
        [Self::FIELDS, Self::CONSTRAINTS].concat()
    }

    /// Sets the field that has this name. `json_schema` (a schema, or its text), `regex`, `grammar`
    /// and `choice` set the constraint. Null unsets an optional field.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown name or a value that
    /// does not suit it. The options are then unchanged.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let (mut changed, value) = (self.clone(), value.into());
        if Self::CONSTRAINTS.contains(&name) {
            changed.constraint = (!value.is_null()).then(|| constraint(name, value)).transpose()?;
        } else if Self::FIELDS.contains(&name) {
            changed.set_field(name, value)?;
        } else {
            return Err(named::unknown(name, &Self::names()));
        }
        changed.check()?;
        *self = changed;
        Ok(())
    }

    /// A model's defaults. Its file holds many keys that are not ours, and those are no error.
    pub(super) fn from_config(config: &Config) -> Self {
        const READ: [&str; 8] = [
            "max_new_tokens",
            "do_sample",
            "temperature",
            "top_k",
            "top_p",
            "min_p",
            "repetition_penalty",
            "stop_strings",
        ];
        let mut options = Self::default();
        for (name, value) in config.entries().filter(|(name, _)| READ.contains(name)) {
            let is_one_stop_string = name == "stop_strings" && value.is_string();
            let value = if is_one_stop_string { vec![value.clone()].into() } else { value.clone() };
            if let Err(error) = options.set(name, value) {
                log::warn!("ignoring a value in {}: {error}", config.place());
            }
        }
        options
    }

    pub(super) fn check(&self) -> Result<()> {
        fn within<T: PartialOrd + std::fmt::Display + Copy>(
            name: &str,
            value: Option<T>,
            (low, high): (T, T),
            range: &str,
        ) -> Result<()> {
            match value.filter(|value| !(low..=high).contains(value)) {
                Some(value) => bail!(InvalidArgument, "{name} is {value}; it must be {range}"),
                None => Ok(()),
            }
        }
        let (counts, positive) = ((1, usize::MAX), (f32::MIN_POSITIVE, f32::MAX));
        within("max_new_tokens", self.max_new_tokens, counts, "at least 1")?;
        within("max_image_tokens", self.max_image_tokens, counts, "at least 1")?;
        within("temperature", self.temperature, (0.0, f32::MAX), "0 or more")?;
        within("top_p", self.top_p, (0.0, 1.0), "from 0 to 1")?;
        within("min_p", self.min_p, (0.0, 1.0), "from 0 to 1")?;
        within("repetition_penalty", self.repetition_penalty, positive, "above 0")?;
        within("logprobs", self.logprobs, (0, LOGPROBS), &format!("at most {LOGPROBS}"))?;

        let stop_strings = self.stop_strings.as_deref().unwrap_or_default();
        if stop_strings.iter().any(String::is_empty) {
            bail!(InvalidArgument, "one of the stop_strings is empty; remove it");
        }
        if stop_strings.iter().map(String::len).sum::<usize>() > STOP_STRING_BYTES {
            bail!(
                LimitExceeded,
                "the stop_strings are over the limit of {STOP_STRING_BYTES} bytes"
            );
        }
        Ok(())
    }

    pub(crate) fn for_plan(&self) -> PlanOptions {
        PlanOptions { raw: self.raw, max_image_tokens: self.max_image_tokens }
    }
}

fn constraint(name: &str, value: Value) -> Result<Constraint> {
    Ok(match (name, value) {
        ("json_schema", Value::String(text)) => {
            let schema = serde_json::from_str(text.trim_start_matches('\u{feff}'));
            Constraint::JsonSchema(schema.map_err(|cause| {
                error!(InvalidConstraint, "the schema is not valid JSON: {cause}; correct it there")
            })?)
        }
        ("json_schema", schema) => Constraint::JsonSchema(schema),
        ("regex", pattern) => Constraint::Regex(named::parse(name, pattern)?),
        ("grammar", grammar) => Constraint::Grammar(named::parse(name, grammar)?),
        (_, choices) => Constraint::Choice(named::parse(name, choices)?),
    })
}
