//! What a model's `generation_config.json` asks for.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::GenerationOptions;
use crate::checkpoint::Config;
use crate::error::Result;
use crate::feedback::Warning;
use crate::sampler::TokenRules;

/// transformers' settings that change an answer and that we lack, with any number that turns one off.
const UNSUPPORTED: &[(&str, Option<f64>)] = &[
    ("constraints", None),
    ("diversity_penalty", Some(0.0)),
    ("dola_layers", None),
    ("early_stopping", None),
    ("encoder_no_repeat_ngram_size", Some(0.0)),
    ("encoder_repetition_penalty", Some(1.0)),
    ("epsilon_cutoff", Some(0.0)),
    ("eta_cutoff", Some(0.0)),
    ("exponential_decay_length_penalty", None),
    ("force_words_ids", None),
    ("forced_bos_token_id", None),
    ("forced_decoder_ids", None),
    ("forced_eos_token_id", None),
    ("guidance_scale", Some(1.0)),
    ("max_time", None),
    ("min_length", Some(0.0)),
    ("num_beam_groups", Some(1.0)),
    ("penalty_alpha", Some(0.0)),
    ("token_healing", None),
    ("top_h", None),
    ("typical_p", Some(1.0)),
    ("watermarking_config", None),
];

#[derive(Default)]
pub(crate) struct GenerationConfig {
    pub(crate) options: GenerationOptions,
    pub(crate) token_rules: TokenRules,
    /// One for each setting that is not honoured.
    pub(crate) warnings: Vec<Warning>,
}

impl GenerationConfig {
    /// The file also holds keys that say nothing about an answer, and those are passed over.
    pub(crate) fn read(file: &Config) -> Self {
        let mut config = Self::default();
        for (name, value) in file.entries() {
            let why = match config.take(file, name, value) {
                Err(error) => error.to_string(),
                Ok(()) if is_unsupported(name, value) => "it is not supported".into(),
                Ok(()) => continue,
            };
            let message = format!("{name} in the model's generation_config.json is ignored: {why}");
            config.warnings.push(Warning::about_request("ignored_setting", message));
        }
        config
    }

    fn take(&mut self, file: &Config, name: &str, value: &Value) -> Result<()> {
        fn read<T: DeserializeOwned>(rule: &mut T, file: &Config, name: &str) -> Result<()> {
            file.require(name).map(|value| *rule = value)
        }
        let rules = &mut self.token_rules;
        match name {
            "suppress_tokens" => read(&mut rules.suppress_tokens, file, name),
            "begin_suppress_tokens" => read(&mut rules.begin_suppress_tokens, file, name),
            "bad_words_ids" => read(&mut rules.bad_words_ids, file, name),
            "sequence_bias" => read(&mut rules.sequence_bias, file, name),
            "stop_strings" if value.is_string() => self.options.set(name, [value.clone()]),
            _ if is_inherited(name) => self.options.set(name, value.clone()),
            _ => Ok(()),
        }
    }
}

fn is_inherited(name: &str) -> bool {
    GenerationOptions::rows().iter().any(|row| row.is_inherited && row.name == name)
}

fn is_unsupported(name: &str, value: &Value) -> bool {
    let is_off = |off: Option<f64>| *value == false || off.is_some() && value.as_f64() == off;
    UNSUPPORTED.iter().any(|&(unsupported, off)| unsupported == name && !is_off(off))
}
