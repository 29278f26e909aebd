//! What a sampler is told.

use std::collections::BTreeMap;

use super::{Converting, TokenRules};
use crate::concurrency::Cancel;

/// Options with transformers' meanings, already range-checked. The default is neutral and greedy.
#[derive(Clone, Debug)]
pub(crate) struct SamplerSettings {
    /// 0 is greedy.
    pub temperature: f32,
    /// 0 is off.
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    pub repetition_penalty: f32,
    pub presence_penalty: f32,
    pub frequency_penalty: f32,
    /// 0 is off.
    pub no_repeat_ngram_size: usize,
    pub logit_bias: BTreeMap<u32, f32>,
    pub token_rules: TokenRules,
    pub min_new_tokens: usize,
    pub seed: Option<u64>,
    /// How many alternatives to report with each token.
    pub logprobs: Option<usize>,
    /// May be empty, and may hold ordinary text tokens.
    pub stop_token_ids: Vec<u32>,
    /// Without it, the mask is exactly the constraint's own language.
    pub converting: Option<Converting>,
    /// Ends the compiling of the constraint.
    pub cancel: Cancel,
}

impl Default for SamplerSettings {
    fn default() -> Self {
        Self {
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            repetition_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            no_repeat_ngram_size: 0,
            logit_bias: BTreeMap::new(),
            token_rules: TokenRules::default(),
            min_new_tokens: 0,
            seed: None,
            logprobs: None,
            stop_token_ids: Vec::new(),
            converting: None,
            cancel: Cancel::new(),
        }
    }
}
