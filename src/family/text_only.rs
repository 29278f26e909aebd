//! Language models that take no pictures.

use super::{InputsEmbedder, decoders};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::Result;
use crate::network::{DecoderConfig, DecoderPlace};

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
        decoders::turn_ends_in(template).collect()
    }
}
