//! Language models that take no pictures.

use super::InputsEmbedder;
use crate::checkpoint::{Checkpoint, Config};
use crate::error::Result;
use crate::network::{DecoderConfig, DecoderNames};

const NAMES: DecoderNames = DecoderNames { body: "model", head: "lm_head" };

/// These networks are tuned under many templates: ChatML, Llama 3's and Phi-3's among them.
const TURN_ENDS: [&str; 4] = ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>"];

struct TextOnly(DecoderConfig);

pub(super) fn llama(_: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    Ok(Box::new(TextOnly(DecoderConfig::new(config, NAMES)?)))
}

pub(super) fn mistral(_: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let config = config.with_defaults(serde_json::json!({
        "intermediate_size": 14_336,
        "max_position_embeddings": 131_072,
        "num_key_value_heads": 8,
        "sliding_window": 4096,
    }));
    let mut decoder = DecoderConfig::new(&config, NAMES)?;
    decoder.window = config.size("sliding_window")?;
    Ok(Box::new(TextOnly(decoder)))
}

impl InputsEmbedder for TextOnly {
    fn decoder(&self) -> &DecoderConfig {
        &self.0
    }

    fn end_of_turn(&self, template: &str) -> Vec<&str> {
        TURN_ENDS.into_iter().filter(|token| template.contains(token)).collect()
    }
}
