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
#[cfg(test)]
mod tokenizer_tests;
mod towers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::container::Container;
use self::decoder::Decoder;
use self::tokenizer::Vocabulary;
use self::towers::PictureForm;
use super::{StoredTensor, Weights};
use crate::error::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct Files {
    /// The language model's, in order.
    pub(super) parts: Vec<PathBuf>,
    pub(super) tower: Option<PathBuf>,
    /// A list of those that could be its tower, if none was taken.
    pub(super) unclaimed_towers: Option<String>,
}

pub(super) struct Model {
    /// The config, tokenizer and template files, by name.
    pub(super) texts: BTreeMap<&'static str, String>,
    /// Where those come from, for messages.
    pub(super) place: String,
    pub(super) weights: Weights,
    pub(super) unclaimed_towers: Option<String>,
    picture_form: Option<PictureForm>,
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

        let picture_form = vocabulary.picture_form.take();
        let mut texts = vocabulary.files()?;
        texts.extend(folder.configs.iter().map(|(&name, config)| (name, config.to_string())));
        let mut weights = Weights::new(place.clone());
        weights.tensors.extend(folder.tensors);
        weights.files = sources;
        let unclaimed_towers = files.unclaimed_towers.clone();
        Ok(Self { texts, place, weights, unclaimed_towers, picture_form })
    }

    /// A template from elsewhere, made to show its tower's pictures as the file's own does.
    pub(super) fn fitted_template(&self, template: String) -> String {
        match &self.picture_form {
            Some(form) => form.fitted(template),
            None => template,
        }
    }
}

/// For before its model is downloaded. Damage is reported when it is loaded.
fn refuse_unknown_tower(path: &Path) -> Result<()> {
    match Container::open(&[path.into()]).and_then(|tower| towers::check_kind(&tower)) {
        Err(error) if error.kind() == ErrorKind::UnsupportedModel => Err(with_way_round(&error)),
        _ => Ok(()),
    }
}

/// For an error that is about a tower.
pub(super) fn with_way_round(error: &Error) -> Error {
    let message = format!("{error}. To load the model without that tower, set mmproj to none");
    Error::new(error.kind(), message)
}
