//! llama.cpp's GGUF files, shown as the folder that transformers would have saved.

mod container;
mod decoder;
mod header;
pub(super) mod locate;
mod pieces;
mod rotary;
#[cfg(test)]
mod tensor_tests;
mod tokenizer;
mod towers;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use self::container::Container;
use self::decoder::Decoder;
use self::tokenizer::Vocabulary;
use super::{StoredTensor, Weights};
use crate::error::Result;

#[derive(Debug)]
pub(super) struct Files {
    /// The language model's, in order.
    pub(super) parts: Vec<PathBuf>,
    pub(super) tower: Option<PathBuf>,
}

pub(super) struct Model {
    /// The config, tokenizer and template files, by name.
    pub(super) texts: BTreeMap<&'static str, String>,
    /// Where those come from, for messages.
    pub(super) place: String,
    pub(super) weights: Weights,
}

/// A family's files, but for those of its tokenizer.
struct Folder {
    configs: BTreeMap<&'static str, Value>,
    tensors: BTreeMap<String, StoredTensor>,
}

impl Model {
    pub(super) fn read(files: &Files) -> Result<Self> {
        let model = Container::open(&files.parts)?;
        let decoder = Decoder::read(&model)?;
        let mut vocabulary = Vocabulary::read(&model, decoder.vocabulary)?;
        let mut place = model.metadata.place().to_owned();
        let mut sources = model.files.clone();
        let folder = match &files.tower {
            None => decoder.alone(),
            Some(path) => {
                let tower = Container::open(std::slice::from_ref(path))?;
                place = format!("{place} with {}", tower.name);
                sources.extend(tower.files.iter().cloned());
                towers::join(&tower, &model, decoder, &mut vocabulary)?
            }
        };

        let mut texts = vocabulary.files()?;
        texts.extend(folder.configs.iter().map(|(&name, config)| (name, config.to_string())));
        let mut weights = Weights::new(place.clone());
        weights.tensors.extend(folder.tensors);
        weights.files = sources;
        Ok(Self { texts, place, weights })
    }
}
