//! How one answer is to be generated.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::family::{ImageOptions, PlanOptions};
use crate::limits::{BEAMS, LOGPROBS, SLICES, STOP_STRING_BYTES};
use crate::options::{self, named_options};
use crate::sampler::{Constraint, DateOrder};
use crate::storage::without_bom;

/// How one answer is to be generated. A field left at `None` takes its value from the model's
/// `generation_config.json`, and failing that from transformers' default.
///
/// It is serialised as an object of the options by name.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct GenerationOptions {
    /// With no limit, an answer may fill the context.
    pub max_new_tokens: Option<usize>,
    /// No stop token is chosen before the answer has this many tokens.
    pub min_new_tokens: Option<usize>,
    /// The most tokens in the prompt and the answer together. `max_new_tokens` overrides it.
    pub max_length: Option<usize>,
    /// The most feature tokens that one picture may cost. Fewer is faster, and shows less detail.
    pub max_image_tokens: Option<usize>,
    /// For models that slice pictures: the most slices, beside the overview. 1 does not slice.
    pub max_slice_nums: Option<usize>,
    /// For models that number their pictures: whether to. Video frames go without.
    pub use_image_id: Option<bool>,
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
    /// Taken from the logit of each token that is already in the answer.
    pub presence_penalty: Option<f32>,
    /// Taken from a token's logit once for each time that it is already in the answer.
    pub frequency_penalty: Option<f32>,
    /// No run of this many tokens appears twice in the prompt and the answer; 0 is off.
    pub no_repeat_ngram_size: Option<usize>,
    /// Added to the logits of these ids.
    pub logit_bias: Option<BTreeMap<u32, f32>>,
    /// The same seed gives the same answer.
    pub seed: Option<u64>,
    /// Texts that end the answer and are left out of it. They cannot go with a constraint.
    pub stop_strings: Option<Vec<String>>,
    /// Keeps the stop string that ended the answer in its text.
    pub include_stop_string: Option<bool>,
    /// Ids that end the answer, beside the model's own.
    pub stop_token_ids: Vec<u32>,
    /// Drops the model's own stop tokens.
    pub ignore_eos: Option<bool>,
    /// Puts the prompt's text before the answer's. It cannot go with a constraint.
    pub echo: Option<bool>,
    /// Leaves every special token out of the text, or none. Unset, only those that conversations
    /// are made of are left out, so that tags and boxes stay.
    pub skip_special_tokens: Option<bool>,
    /// Reports each token's log-probability, with this many of the likeliest alternatives.
    pub logprobs: Option<usize>,
    /// When false, every step computes the whole sequence again. That is only slower.
    pub use_cache: Option<bool>,
    /// Above 1, searches for the likeliest answer with this many beams. It cannot go with sampling.
    pub num_beams: Option<usize>,
    /// A beam's log-probability is divided by its length to this power. Higher favours longer ones.
    pub length_penalty: Option<f32>,
    /// How many beams to report in [`Answer::sequences`](crate::Answer::sequences).
    pub num_return_sequences: Option<usize>,
    /// The messages' texts are the whole prompt, with control tokens and with the family's
    /// placeholder where each picture belongs. No chat template is applied.
    pub raw: bool,
    /// A form that the answer must have.
    #[serde(flatten)]
    pub constraint: Option<Constraint>,
    /// Adds the constraint's JSON Schema to the last user message, so that the model can read it.
    pub schema_in_prompt: bool,
    /// Masks exactly the constraint's own language: no value is converted from how it is printed,
    /// and an object may have properties that its schema does not list.
    pub exact_mask: bool,
    /// How to read a date such as `03/04/2025`. Without it, the answer's earlier dates decide, and
    /// failing those the day comes first, with a warning.
    pub date_order: Option<DateOrder>,
    /// Leaves out the oldest turns after the system messages, rather than fail on a full context.
    pub drop_oldest_turns: bool,
    /// Fails the request with [`DeadlineExceeded`](crate::ErrorKind::DeadlineExceeded) this many
    /// milliseconds after it was made, any wait for its turn included.
    pub timeout_ms: Option<u64>,
    /// Ends the answer early, from any thread.
    #[serde(skip)]
    pub cancel: Cancel,
}

named_options!(GenerationOptions {
    max_new_tokens,
    min_new_tokens,
    max_length,
    max_image_tokens,
    max_slice_nums,
    use_image_id,
    do_sample,
    temperature,
    top_k,
    top_p,
    min_p,
    repetition_penalty,
    presence_penalty,
    frequency_penalty,
    no_repeat_ngram_size,
    logit_bias,
    seed,
    stop_strings,
    include_stop_string,
    stop_token_ids,
    ignore_eos,
    echo,
    skip_special_tokens,
    logprobs,
    use_cache,
    num_beams,
    length_penalty,
    num_return_sequences,
    raw,
    drop_oldest_turns,
    timeout_ms,
    schema_in_prompt,
    exact_mask,
    date_order
});

impl GenerationOptions {
    /// Each of these sets [`constraint`](Self::constraint).
    pub(crate) const CONSTRAINTS: &[&str] =
        &["json_schema", "json_object", "regex", "grammar", "choice"];

    /// The names that [`set`](Self::set) takes.
    pub fn names() -> Vec<&'static str> {
        [Self::FIELDS, Self::CONSTRAINTS].concat()
    }

    /// Sets the field that has this name. `json_schema` (a schema, or its text), `json_object`
    /// (true), `regex`, `grammar` and `choice` set the constraint. Null unsets an optional field,
    /// or a constraint of that kind.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown name or a value that
    /// does not suit it. The options are then unchanged.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let (mut changed, value) = (self.clone(), value.into());
        if name == "json_object" {
            let any_object = Constraint::JsonSchema(json!({ "type": "object" }));
            match options::parse(name, value)? {
                Some(true) => changed.constraint = Some(any_object),
                _ => changed.constraint = changed.constraint.filter(|set| *set != any_object),
            }
        } else if Self::CONSTRAINTS.contains(&name) && value.is_null() {
            changed.constraint.take_if(|set| name_of(set) == name);
        } else if Self::CONSTRAINTS.contains(&name) {
            changed.constraint = Some(constraint(name, value)?);
        } else if Self::FIELDS.contains(&name) {
            changed.set_field(name, value)?;
        } else {
            return Err(options::unknown(name, &Self::names()));
        }
        changed.check()?;
        *self = changed;
        Ok(())
    }

    /// As [`set`](Self::set), from JSON text, in which a schema's numbers keep all their digits.
    pub(crate) fn set_json(&mut self, name: &str, json: &str) -> Result<()> {
        // A `Value` would round any number beyond 64 bits.
        if name == "json_schema" && without_bom(json).trim_start().starts_with('{') {
            return self.set(name, json);
        }
        self.set(name, options::parse_json(name, json)?)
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
        within("max_length", self.max_length, counts, "at least 1")?;
        within("max_image_tokens", self.max_image_tokens, counts, "at least 1")?;
        within("max_slice_nums", self.max_slice_nums, (1, SLICES), &format!("from 1 to {SLICES}"))?;
        within("temperature", self.temperature, (0.0, f32::MAX), "0 or more")?;
        within("top_p", self.top_p, (0.0, 1.0), "from 0 to 1")?;
        within("min_p", self.min_p, (0.0, 1.0), "from 0 to 1")?;
        within("repetition_penalty", self.repetition_penalty, positive, "above 0")?;
        within("presence_penalty", self.presence_penalty, (-2.0, 2.0), "from -2 to 2")?;
        within("frequency_penalty", self.frequency_penalty, (-2.0, 2.0), "from -2 to 2")?;
        for &bias in self.logit_bias.iter().flat_map(BTreeMap::values) {
            within("a logit_bias", Some(bias), (f32::MIN, f32::MAX), "finite")?;
        }
        let beams = format!("from 1 to {BEAMS}");
        within("num_beams", self.num_beams, (1, BEAMS), &beams)?;
        within("num_return_sequences", self.num_return_sequences, (1, BEAMS), &beams)?;
        within("length_penalty", self.length_penalty, (-10.0, 10.0), "from -10 to 10")?;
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
        let Self { raw, max_image_tokens, max_slice_nums, use_image_id, .. } = *self;
        PlanOptions {
            raw,
            must_fit: false,
            images: ImageOptions { max_image_tokens, max_slice_nums, use_image_id },
        }
    }
}

fn name_of(constraint: &Constraint) -> &'static str {
    match constraint {
        Constraint::JsonSchema(_) | Constraint::JsonSchemaText(_) => "json_schema",
        Constraint::Regex(_) => "regex",
        Constraint::Grammar(_) => "grammar",
        Constraint::Choice(_) => "choice",
    }
}

fn constraint(name: &str, value: Value) -> Result<Constraint> {
    Ok(match (name, value) {
        ("json_schema", Value::String(text)) => Constraint::of_schema_text(&text)?,
        ("json_schema", schema) => Constraint::JsonSchema(schema),
        ("regex", pattern) => Constraint::Regex(options::parse(name, pattern)?),
        ("grammar", grammar) => Constraint::Grammar(options::parse(name, grammar)?),
        (_, choices) => Constraint::Choice(options::parse(name, choices)?),
    })
}
