//! Reading a document field by field. Small models read far better when they are asked one thing at
//! a time, and every question shares the pictures' rows of the KV cache.

mod choices;
mod interview;
mod presence;
mod reader;
mod reading;
mod reply;
mod result;
mod vote;
mod wording;

use std::time::Instant;

use serde_json::value::RawValue;

use self::interview::Interview;
use self::reader::Reader;
pub use self::result::{Extraction, Field};
use crate::concurrency::threads::on_large_stack;
use crate::error::{Result, bail};
use crate::pipeline::Model;
use crate::request::{GenerationOptions, milliseconds};
use crate::sampler::Constraint;
use crate::sampler::outline::Schema;
use crate::text::Message;

impl Model {
    /// Reads the values of the options' JSON Schema from the pictures, PDF pages or text of the
    /// last message, which is the user's. Any other text in it is an instruction for every field.
    ///
    /// # Errors
    ///
    /// As [`generate`](Self::generate) and [`Generation::finish`](crate::Generation::finish); and
    /// [`Cancelled`](crate::ErrorKind::Cancelled).
    pub fn extract(&self, messages: &[Message], options: &GenerationOptions) -> Result<Extraction> {
        extract(self, messages, options)
    }

    /// Checks options and their schema, before there is a document to [extract](Self::extract).
    /// Returns a JSON Pointer to each field that is not an object with fields of its own.
    ///
    /// # Errors
    ///
    /// When any extraction with these options would be refused.
    pub fn check_extraction(&self, options: &GenerationOptions) -> Result<Vec<String>> {
        let schema = schema_of(self, options)?;
        on_large_stack(|| Ok(reader::pointers(&Schema::read(&schema)?.1, "")))
    }
}

fn extract(model: &Model, messages: &[Message], options: &GenerationOptions) -> Result<Extraction> {
    let started = Instant::now();
    let cancel = options.cancel.with_timeout(started, options.timeout_ms);
    let options = &GenerationOptions { cancel, timeout_ms: None, ..options.clone() };
    let schema = schema_of(model, options)?;
    let (mut schema, outline) = on_large_stack(|| Schema::read(&schema))?;
    let mut interview = Interview::new(model, messages, options)?;
    // Each round asks all that the replies so far have left open. The waiting is done on the
    // caller's own thread, which may hold one of the model's places already.
    let reading = loop {
        let mut reader = Reader { schema: &mut schema, interview: &mut interview };
        match on_large_stack(|| reader.read_document(&outline))? {
            Some(reading) => break reading,
            None => interview.run()?,
        }
    };
    let (mut warnings, usage, mut timings) = interview.totals();
    warnings.extend(reading.warnings());
    timings.decode_ms = (milliseconds(started.elapsed()) - timings.first_token_ms).max(0.0);
    let value = RawValue::from_string(reading.json).expect("it has been judged by the schema");
    Ok(Extraction { value, fields: reading.fields, warnings, usage, timings })
}

/// The schema's text, once it is known to compile.
fn schema_of(model: &Model, options: &GenerationOptions) -> Result<String> {
    let unsuited = [
        ("raw", options.raw),
        ("logprobs", options.logprobs.is_some()),
        ("num_beams", options.num_beams > Some(1)),
        ("num_return_sequences", options.num_return_sequences.is_some()),
        ("drop_oldest_turns", options.drop_oldest_turns),
        ("schema_in_prompt", options.schema_in_prompt),
        ("exact_mask", options.exact_mask),
        ("choice_probabilities", options.choice_probabilities),
        ("tools", options.tools.is_some()),
        ("reasoning_budget", options.reasoning_budget > Some(0)),
        ("ignore_eos", options.ignore_eos == Some(true)),
    ];
    if let Some((name, _)) = unsuited.into_iter().find(|(_, is_set)| *is_set) {
        bail!(InvalidArgument, "{name} does not apply to extraction; leave it out");
    }
    if !matches!(
        options.constraint,
        Some(Constraint::JsonSchema(_) | Constraint::JsonSchemaText(_))
    ) {
        bail!(InvalidArgument, "extraction needs a json_schema, which says what to read; give one");
    }
    model.check(options)?;
    on_large_stack(|| match &options.constraint {
        Some(Constraint::JsonSchema(schema)) => Ok(schema.to_string()),
        Some(Constraint::JsonSchemaText(text)) => Ok(crate::storage::without_bom(text).into()),
        _ => unreachable!("it is a schema"),
    })
}
