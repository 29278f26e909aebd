//! How one answer is to be generated.

mod constraints;
mod defaults;
mod generation_config;
mod table;
mod tools;

use std::collections::BTreeMap;

use serde_json::Value;

pub(crate) use self::generation_config::GenerationConfig;
pub use self::table::GenerationOptions;
pub(crate) use self::tools::Callable;
use crate::error::{Result, bail};
use crate::family::{ClipOptions, ImageOptions, PlanOptions};
use crate::feedback::{Progress, Reporter};
use crate::limits::STOP_STRING_BYTES;
use crate::options::{self, Description};
use crate::storage::without_bom;
use crate::text::{ChatOptions, Tools};

impl GenerationOptions {
    /// Every option, section by section.
    #[doc(hidden)]
    pub fn descriptions() -> Vec<Description> {
        let mut rows = [&Self::constraint_rows()[..], Self::rows()].concat();
        rows.sort_by_key(|row| row.section);
        rows
    }

    /// Has `callback` told of the work before the first token: [`Encode`](crate::Task::Encode) and
    /// [`Prefill`](crate::Task::Prefill). It runs within a pull of the answer, perhaps on a thread of
    /// ocelli's, so it must not call the session or batch. An extraction reports for each question.
    pub fn on_progress(&mut self, callback: impl Fn(Progress<'_>) + Send + Sync + 'static) {
        self.reporter = Reporter::new(callback);
    }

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
        let mut changed = self.clone();
        let value = match (name, value.into()) {
            ("tools" | "template_variables", Value::String(json)) => {
                options::parse_json(name, &json)?
            }
            (_, value) => value,
        };
        if Self::CONSTRAINTS.contains(&name) {
            changed.set_constraint(name, value)?;
        } else if name == "tools" && !value.is_null() {
            changed.tools = Some(Tools::new(value)?);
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

    pub(crate) fn check(&self) -> Result<()> {
        self.check_ranges()?;
        let mut biases = self.logit_bias.iter().flat_map(BTreeMap::values);
        if let Some(bias) = biases.find(|bias| !bias.is_finite()) {
            bail!(InvalidArgument, "a logit_bias is {bias}; it must be finite");
        }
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
            clips: ClipOptions {
                max_video_tokens: self.max_video_tokens,
                // By its digits, so that ten seconds at 0.7 make seven frames.
                fps: self.video_fps.and_then(|fps| fps.to_string().parse().ok()),
                halvings: 0,
            },
            chat: ChatOptions {
                offer: self.offer(),
                variables: self.template_variables.clone().unwrap_or_default(),
                // Choices are scored at the start of the answer.
                skips_reasoning: self.reasoning_budget == Some(0) || self.choice_probabilities,
            },
        }
    }
}
