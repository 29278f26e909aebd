//! The language model that a tower is joined to.

use std::fmt::Display;

use serde_json::Value;

use super::super::Folder;
use super::super::container::Container;
use super::super::decoder::Decoder;
use super::super::tokenizer::Vocabulary;
use super::templates::PictureForm;
use super::tower::Tower;
use crate::error::{Error, Result, error};

pub(super) struct Language<'a, 'b> {
    pub(super) file: &'a Container,
    /// The name of the tower's file.
    pub(super) tower: &'b str,
    pub(super) architecture: String,
    pub(super) decoder: Decoder,
    pub(super) vocabulary: &'b mut Vocabulary<'a>,
}

/// Where a family keeps what a model of its own has under `model` and `lm_head`.
pub(super) struct Place {
    pub(super) body: &'static str,
    pub(super) head: &'static str,
}

impl Place {
    pub(super) const LANGUAGE_MODEL: Self =
        Self { body: "language_model.model", head: "language_model.lm_head" };
    /// As transformers saves the newer families.
    pub(super) const IN_MODEL: Self = Self { body: "model.language_model", head: "lm_head" };
}

impl Language<'_, '_> {
    pub(super) fn mismatch(&self, cause: impl Display) -> Error {
        error!(
            InvalidModel,
            "{} does not go with {} ({cause}); use the mmproj file that was published with the model",
            self.tower,
            self.file.name
        )
    }

    /// `features` is the width of the projector's output.
    pub(super) fn check_width(&self, features: usize) -> Result<()> {
        match &self.decoder.config["hidden_size"] {
            width if *width == features => Ok(()),
            width => Err(self.mismatch(format!("its features are {features} wide, not {width}"))),
        }
    }

    /// The model reads the `markers` around a picture, so it must have been trained with them.
    /// Features take the place of `feature`, so that needs only an id.
    pub(super) fn take_tokens(&mut self, markers: &[&str], feature: &'static str) -> Result<()> {
        if let Some(marker) = markers.iter().find(|marker| !self.vocabulary.keep_whole(marker)) {
            return Err(self.mismatch(format!("the model has no token {marker}")));
        }
        if !self.vocabulary.keep_whole(feature) {
            self.vocabulary.append(feature);
        }
        Ok(())
    }

    /// Leaves a template that writes `placeholder` for each picture. One that knows only text gets
    /// `picture` as part of the text, and `usual` stands in for one that is missing.
    pub(super) fn take_pictures(&mut self, placeholder: &str, picture: &str, usual: &str) {
        let form = PictureForm { placeholder: placeholder.into(), whole: picture.into() };
        let template = self.vocabulary.template.take().unwrap_or_else(|| usual.into());
        self.vocabulary.template = Some(form.fitted(template));
        self.vocabulary.picture_form = Some(form);
    }

    pub(super) fn into_folder(
        self,
        place: Place,
        tower: Tower<'_>,
        [config, preprocessor]: [Value; 2],
    ) -> Result<Folder> {
        let mut tensors = tower.into_tensors()?;
        tensors.extend(self.decoder.tensors.into_iter().map(|(name, tensor)| {
            let (owner, rest) = name.split_once('.').expect("a tensor belongs to a module");
            (format!("{}.{rest}", if owner == "model" { place.body } else { place.head }), tensor)
        }));
        let configs = [("config.json", config), ("preprocessor_config.json", preprocessor)];
        Ok(Folder { configs: configs.into(), tensors })
    }
}
