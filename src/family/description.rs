//! All that a model's text files say: everything but its weights.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::InputsEmbedder;
use super::decoders::WORD_PATTERNS;
use crate::checkpoint::{Checkpoint, Config};
use crate::error::Result;
use crate::text::{FamilyText, Tokenizer};

pub(crate) struct Description {
    pub(crate) family: &'static str,
    pub(crate) embedder: Box<dyn InputsEmbedder>,
    pub(crate) tokenizer: Tokenizer,
    pub(crate) generation_config: Config,
    /// Each stop token, with the places that name it.
    pub(crate) stop_tokens: BTreeMap<u32, Vec<&'static str>>,
}

impl Description {
    pub(crate) fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.fetch_adapter()?;
        let description = Self::read_configs(checkpoint)?;
        description.tokenizer.require_vocabulary()?;
        Ok(description)
    }

    /// Does without the tokenizer's vocabulary, if the checkpoint has none.
    pub(crate) fn read_configs(checkpoint: &Checkpoint) -> Result<Self> {
        let config = checkpoint.required_config("config.json")?;
        let (family, embedder) = super::open(checkpoint, &config)?;
        let clips = embedder.vision().and_then(|vision| vision.clips());
        let clip = clips.and_then(|clips| clips.clip_placeholder());
        let of_pictures = embedder.vision().map(|v| [v.placeholder(), v.feature_token()]);
        let of_clips = [clip.map(|it| it.text), clips.and_then(|clips| clips.frame_token())];
        let reserved = of_pictures.into_iter().flatten().chain(of_clips.into_iter().flatten());
        let text = FamilyText {
            reserved: &Vec::from_iter(reserved),
            clip,
            is_marker: &|token| embedder.vision().is_some_and(|vision| vision.is_marker(token)),
            own_template: embedder.template(),
            has_processor: embedder.vision().is_some(),
            content: embedder.content(),
            word_patterns: WORD_PATTERNS,
        };
        let tokenizer = Tokenizer::load(checkpoint, text)?;
        let generation_config = checkpoint.config("generation_config.json")?;

        let mut stop_tokens = BTreeMap::<_, Vec<_>>::new();
        let turn_ends = embedder.end_of_turn(tokenizer.template_source());
        let list = if checkpoint.is_gguf() { "GGUF metadata" } else { "generation_config.json" };
        let mut sources = vec![
            (list, eos_ids(&generation_config)?),
            ("tokenizer", Vec::from_iter(tokenizer.eos_id())),
            ("family", turn_ends.iter().filter_map(|token| tokenizer.id(token)).collect()),
        ];
        // Its ids are often a base model's, or a class's default, and may be ordinary text.
        if sources.iter().all(|(_, ids)| ids.is_empty()) {
            let nested = [config.section("text_config")?, config.section("llm_config")?];
            let ids = [&config].into_iter().chain(&nested).map(eos_ids);
            sources.push(("config.json", ids.collect::<Result<Vec<_>>>()?.concat()));
        }
        for (source, ids) in sources {
            for id in ids {
                let sources = stop_tokens.entry(id).or_default();
                sources.push(source);
                sources.dedup();
            }
        }
        Ok(Self { family, embedder, tokenizer, generation_config, stop_tokens })
    }
}

/// Some files say -1 for none.
fn eos_ids(config: &Config) -> Result<Vec<u32>> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected an integer or a list of integers")]
    enum Ids {
        One(i64),
        Several(Vec<i64>),
    }
    let ids = match config.get("eos_token_id")? {
        None => Vec::new(),
        Some(Ids::One(id)) => vec![id],
        Some(Ids::Several(ids)) => ids,
    };
    Ok(ids.into_iter().filter_map(|id| id.try_into().ok()).collect())
}
