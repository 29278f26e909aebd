//! The flags that say how an answer is generated.

use std::path::PathBuf;

use clap::Args;
use ocelli::{Constraint, GenerationOptions};

use crate::failure::{Failure, Result};
use crate::text_file;

#[derive(Args)]
#[command(next_help_heading = "Generation (the defaults are the model's)")]
pub struct Sampling {
    /// The most tokens in the answer
    #[arg(long, value_name = "N")]
    max_new_tokens: Option<usize>,
    /// Choose no stop token before the answer has N tokens
    #[arg(long, value_name = "N")]
    min_new_tokens: Option<usize>,
    /// The most tokens in the prompt and the answer together; --max-new-tokens overrides it
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// Sample, or take the likeliest token; the next four flags turn it on
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    do_sample: Option<bool>,
    /// 0 is greedy
    #[arg(long, value_name = "T", allow_negative_numbers = true, value_parser = finite)]
    temperature: Option<f64>,
    /// Sample among the K likeliest tokens; 0 among all
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample among the likeliest tokens that together have probability P
    #[arg(long, value_name = "P", allow_negative_numbers = true, value_parser = finite)]
    top_p: Option<f64>,
    /// Leave out tokens less than P times as likely as the likeliest
    #[arg(long, value_name = "P", allow_negative_numbers = true, value_parser = finite)]
    min_p: Option<f64>,
    /// Above 1, makes tokens that have appeared less likely
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = finite)]
    repetition_penalty: Option<f64>,
    /// Taken from the logit of each token that is already in the answer
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = finite)]
    presence_penalty: Option<f64>,
    /// Taken from a token's logit for each time that it is already in the answer
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = finite)]
    frequency_penalty: Option<f64>,
    /// Let no run of N tokens appear twice; 0 is off
    #[arg(long, value_name = "N")]
    no_repeat_ngram_size: Option<usize>,
    /// Add to a token's logit; may be repeated
    #[arg(long, value_name = "ID=BIAS", value_parser = bias)]
    logit_bias: Vec<(u32, f64)>,
    /// The same seed gives the same answer
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// End the answer before this text; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// Keep the text of --stop in the answer
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    include_stop_string: Option<bool>,
    /// End the answer at this token too; may be repeated
    #[arg(long, value_name = "ID")]
    stop_token_id: Vec<u32>,
    /// Go on past the model's own stop tokens
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_eos: Option<bool>,
    /// Put the prompt before the answer
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    echo: Option<bool>,
    /// Leave out every special token, also tags and boxes; with =false, none
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    skip_special_tokens: Option<bool>,
    /// With --json, give each token's log-probability and its N likeliest alternatives
    #[arg(long, value_name = "N")]
    logprobs: Option<usize>,
    /// When false, compute the whole sequence again for every token
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    use_cache: Option<bool>,
    /// Search for the likeliest answer with N beams
    #[arg(long, value_name = "N")]
    num_beams: Option<usize>,
    /// Divide a beam's log-probability by its length to the power X
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = finite)]
    length_penalty: Option<f64>,
    /// With --json, give the N best beams
    #[arg(long, value_name = "N")]
    num_return_sequences: Option<usize>,
}

/// JSON, which carries the options, would read NaN as unset.
fn finite(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it must be a number")
}

fn bias(text: &str) -> std::result::Result<(u32, f64), &'static str> {
    let pair = text.split_once('=').and_then(|(id, bias)| id.parse().ok().zip(finite(bias).ok()));
    pair.ok_or("write it as ID=BIAS, such as 42=-1.5")
}

impl Sampling {
    pub fn apply(&self, options: &mut GenerationOptions) -> Result<()> {
        options.set("max_new_tokens", self.max_new_tokens)?;
        options.set("temperature", self.temperature)?;
        options.set("top_p", self.top_p)?;
        options.set("min_p", self.min_p)?;
        options.set("repetition_penalty", self.repetition_penalty)?;
        options.set("max_length", self.max_length)?;
        options.set("presence_penalty", self.presence_penalty)?;
        options.set("frequency_penalty", self.frequency_penalty)?;
        options.set("num_beams", self.num_beams)?;
        options.set("length_penalty", self.length_penalty)?;
        options.set("num_return_sequences", self.num_return_sequences)?;
        if !self.logit_bias.is_empty() {
            let biases = self.logit_bias.iter().map(|(id, bias)| (id.to_string(), *bias));
            options.set("logit_bias", serde_json::Value::from_iter(biases))?;
        }
        options.set("logprobs", self.logprobs)?;
        options.set("stop_strings", Some(self.stop.clone()).filter(|stops| !stops.is_empty()))?;
        options.do_sample = self.do_sample;
        options.min_new_tokens = self.min_new_tokens;
        options.no_repeat_ngram_size = self.no_repeat_ngram_size;
        options.include_stop_string = self.include_stop_string;
        options.echo = self.echo;
        options.skip_special_tokens = self.skip_special_tokens;
        options.use_cache = self.use_cache;
        options.top_k = self.top_k;
        options.seed = self.seed;
        options.stop_token_ids.clone_from(&self.stop_token_id);
        options.ignore_eos = self.ignore_eos;
        Ok(())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Constraints")]
pub struct Constraints {
    /// Answer with JSON that fits this schema
    #[arg(long, value_name = "FILE", group = "form")]
    json_schema: Option<PathBuf>,
    /// Put that schema into the prompt too, so that the model can read it
    #[arg(long, requires = "json_schema")]
    schema_in_prompt: bool,
    /// Answer with any JSON object
    #[arg(long, group = "form")]
    json_object: bool,
    /// Answer with text that matches this regular expression
    #[arg(long, value_name = "PATTERN", group = "form", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Answer with text that this Lark grammar derives
    #[arg(long, value_name = "FILE", group = "form")]
    grammar: Option<PathBuf>,
    /// Answer with one of these texts; may be repeated
    #[arg(long, value_name = "TEXT", group = "form", allow_hyphen_values = true)]
    choice: Vec<String>,
    /// How to read a date such as 03/04/2025
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy"])]
    date_order: Option<String>,
    /// Mask exactly the constraint's own language, and convert no value
    #[arg(long)]
    exact_mask: bool,
}

impl Constraints {
    pub fn apply(&self, options: &mut GenerationOptions) -> Result<()> {
        options.schema_in_prompt = self.schema_in_prompt;
        options.exact_mask = self.exact_mask;
        options.set("date_order", self.date_order.as_deref())?;
        options.set("json_object", self.json_object)?;
        for (name, path) in [("json_schema", &self.json_schema), ("grammar", &self.grammar)] {
            if let Some(path) = path {
                let set = options.set(name, text_file::read(path, "constraint_bytes")?);
                set.map_err(|error| Failure::Input(format!("{}: {error}", path.display())))?;
            }
        }
        if let Some(pattern) = &self.regex {
            options.constraint = Some(Constraint::Regex(pattern.clone()));
        }
        if !self.choice.is_empty() {
            options.constraint = Some(Constraint::Choice(self.choice.clone()));
        }
        Ok(())
    }
}
