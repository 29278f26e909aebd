//! Choosing the language model by the files' names.

use super::name::{Fit, Name};
use super::{Shelf, best, listed};
use crate::checkpoint::adapter;
use crate::error::{Result, bail};

/// What a repository's name alone stands for, as it does for llama.cpp.
const USUAL_TAGS: [&str; 2] = ["Q4_K_M", "Q8_0"];

/// Whether there is a model in GGUF, and none in another layout.
pub(in crate::checkpoint) fn has_gguf_alone(files: &[String]) -> bool {
    !has_other_weights(files) && Name::all(files).iter().any(|name| !name.is_tower)
}

/// Whether there are safetensors, a prepared model, an export or an adapter.
pub(in crate::checkpoint) fn has_other_weights(files: &[String]) -> bool {
    let is_weights = |file: &String| match file.split_once('/') {
        Some((folder, file)) => folder == "onnx" && file.ends_with(".onnx"),
        None => {
            [".safetensors", ".onnx"].iter().any(|extension| file.ends_with(extension))
                || (file.starts_with("openvino_") && file.ends_with(".xml"))
                || file == "ocelli.json"
        }
    };
    let has = |wanted| files.iter().any(|file| file == wanted);
    has(adapter::CONFIG) || (has("config.json") && files.iter().any(is_weights))
}

impl Shelf<'_> {
    /// The one that is meant, of those whose paths start with `folder`.
    pub(super) fn model(&self, folder: &str, tag: Option<&str>) -> Result<&Name> {
        let place = self.place;
        let models = Vec::from_iter(self.models().filter(|name| name.file.starts_with(folder)));
        if models.is_empty() {
            let towers = listed(self.towers());
            let but = if towers.is_empty() { towers } else { format!(", only towers: {towers}") };
            bail!(ModelNotFound, "{place} has no language model in GGUF{but}");
        }
        let fitting = |tag: &str| best(models.iter().copied(), |name| name.fit(tag));
        let mut found = match tag {
            Some(tag) => fitting(tag),
            None => {
                let usual = USUAL_TAGS.iter().filter(|_| self.is_repository);
                usual.map(|tag| fitting(tag)).find(|it| !it.is_empty()).unwrap_or(models.clone())
            }
        };
        let all = found.clone();
        found.retain(|name| !all.iter().any(|other| name.is_split_copy_of(other)));
        match found[..] {
            [model] => Ok(model),
            [] => bail!(
                ModelNotFound,
                "{place} has no model with the tag {:?}; it has {}",
                tag.unwrap_or_default(),
                listed(models)
            ),
            [first, ..] => bail!(
                InvalidArgument,
                "{place} has several models that could be meant: {}; pick one by a tag or its \
                 name, as in {place}:{}",
                listed(found.iter().copied()),
                shortest_tag(first, &models)
            ),
        }
    }

    pub(super) fn parts_of(&self, model: &Name) -> Result<Vec<String>> {
        let there = |part: String| {
            if !self.files.contains(&part) {
                bail!(
                    InvalidModel,
                    "{} has no {part}; a split model needs all its parts in one folder",
                    self.place
                );
            }
            Ok(part)
        };
        model.parts().map(there).collect()
    }
}

fn shortest_tag(model: &Name, models: &[&Name]) -> String {
    let label = model.quantisation.as_ref().map(|own| own.label.to_uppercase());
    let is_own = |label: &String| {
        let fitting = best(models.iter().copied(), |name| name.fit(label));
        fitting.len() == 1 && model.fit(label) == Some(Fit::Quantisation)
    };
    label.filter(is_own).unwrap_or_else(|| model.file.clone())
}
