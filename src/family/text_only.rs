//! Language models that take no pictures.

use super::{InputsEmbedder, decoders};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::Result;
use crate::network::{DecoderConfig, DecoderPlace};

/// These networks are tuned under many templates: ChatML, Llama 3's and Phi-3's among them.
const TURN_ENDS: [&str; 4] = ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>"];

struct TextOnly(DecoderConfig);

pub(super) fn open(_: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let place = DecoderPlace { body: &["model"], head: &["lm_head"] };
    let kind: String = config.require("model_type")?;
    Ok(Box::new(TextOnly(decoders::of_kind(&kind, config, place)?)))
}

impl InputsEmbedder for TextOnly {
    fn decoder(&self) -> &DecoderConfig {
        &self.0
    }

    fn end_of_turn(&self, template: &str) -> Vec<&str> {
        TURN_ENDS.into_iter().filter(|token| template.contains(token)).collect()
    }
}
