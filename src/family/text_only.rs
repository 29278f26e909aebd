//! Language models that take no pictures.

use super::{InputsEmbedder, decoders};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::Result;
use crate::network::{DecoderConfig, DecoderPlace};

struct TextOnly {
    decoder: DecoderConfig,
    how_to_add_a_tower: Option<String>,
}

pub(super) fn open(checkpoint: &Checkpoint, config: &Config) -> Result<Box<dyn InputsEmbedder>> {
    let place = DecoderPlace { body: &["model.language_model", "model"], head: &["lm_head"] };
    let kind: String = config.require("model_type")?;
    let mut decoder = decoders::of_kind(&kind, config, place)?;
    // It keeps the axes of the vision-language model that it is a part of.
    if kind == "qwen3_5_text" {
        decoder.use_one_position_axis();
    }
    Ok(Box::new(TextOnly { decoder, how_to_add_a_tower: checkpoint.how_to_add_a_tower() }))
}

impl InputsEmbedder for TextOnly {
    fn decoder(&self) -> &DecoderConfig {
        &self.decoder
    }

    fn end_of_turn(&self, template: &str) -> Vec<&str> {
        decoders::turn_ends_in(template).collect()
    }

    fn how_to_add_a_tower(&self) -> Option<&str> {
        self.how_to_add_a_tower.as_deref()
    }
}
