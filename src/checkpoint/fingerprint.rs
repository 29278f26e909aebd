//! One digest over the files that a model was loaded from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::file::{ModelFile, Stamp, changed};
use super::{VIDEO_PROCESSOR, external_data, gguf};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::storage::hash::hash;

const GGUF_TOWER: &str = "mmproj.gguf";

/// By their names within the model, each as it was when it was first asked for.
#[derive(Clone, Default)]
pub(crate) struct FilesUsed(BTreeMap<String, (PathBuf, Option<Stamp>)>);

impl FilesUsed {
    pub(super) fn add(&mut self, name: &str, path: &Path) {
        self.0.entry(name.into()).or_insert_with(|| {
            let stamp = path.metadata().ok().map(|metadata| Stamp::of(&metadata));
            // The process may move to another folder.
            (std::path::absolute(path).unwrap_or_else(|_| path.into()), stamp)
        });
    }

    /// By their roles, so that a file's name is no part of the model's fingerprint.
    pub(super) fn add_gguf(&mut self, files: &gguf::Files) {
        for (number, part) in files.parts.iter().enumerate() {
            self.add(&gguf_part(number), part);
        }
        if let Some(tower) = &files.tower {
            self.add(GGUF_TOWER, tower);
        }
    }

    /// The paths of a GGUF model's parts and of its tower, for a report.
    pub(crate) fn gguf(&self) -> Option<Value> {
        let path = |name: &str| self.0.get(name).map(|(path, _)| path.to_string_lossy());
        let parts = Vec::from_iter((0..).map_while(|number| path(&gguf_part(number))));
        (!parts.is_empty()).then(|| json!({ "model": parts, "mmproj": path(GGUF_TOWER) }))
    }

    /// Takes in the files of another model, as if they lay in a folder of this one.
    pub(super) fn add_under(&mut self, folder: &str, other: Self) {
        self.0.extend(other.0.into_iter().map(|(name, file)| (format!("{folder}/{name}"), file)));
    }

    /// Users store it, so the recipe is fixed: each name and each file's SHA-256, in order of name.
    /// The settings for clips are no part of it.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        let mut parts = Vec::new();
        let mut files = self.with_external_data()?.0;
        files.remove(VIDEO_PROCESSOR);
        for (name, (path, stamp)) in &files {
            let file = ModelFile::open(path)?;
            if Some(file.stamp()) != *stamp {
                return Err(changed(path));
            }
            parts.extend([name.as_bytes().to_vec(), file.digest(&Cancel::new())?.to_vec()]);
        }
        Ok(hex::encode(&hash(parts)[..16]))
    }

    /// The engine finds these files by itself.
    fn with_external_data(&self) -> Result<Self> {
        let mut all = self.clone();
        for (name, (graph, _)) in self.0.iter().filter(|(name, _)| name.ends_with(".onnx")) {
            let folder = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
            for file in external_data::named_by(graph)? {
                all.add(&format!("{folder}{file}"), &graph.with_file_name(file));
            }
        }
        Ok(all)
    }
}

fn gguf_part(number: usize) -> String {
    format!("model-{number:05}.gguf")
}
