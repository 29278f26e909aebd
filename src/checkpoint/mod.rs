//! A model's files, in a folder or on the hub.

mod adapter;
mod blocks;
mod config;
mod derived;
mod digest;
mod encoded;
pub(crate) mod external_data;
mod file;
mod fingerprint;
mod gguf;
pub(crate) mod hub;
mod open;
mod safetensors;
pub(crate) mod suggestion;
mod tensor;
pub(crate) mod vocabulary;
mod weights;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

pub(crate) use blocks::BlockType;
pub(crate) use config::Config;
pub(crate) use file::{ModelFile, checksum};
pub(crate) use fingerprint::FilesUsed;
pub(crate) use open::{OpenOptions, TakeGguf};
pub(crate) use tensor::StoredTensor;
pub(crate) use weights::{Scope, Weights};

use crate::concurrency::threads::lock;
use crate::error::{Error, Result, bail, error};
use crate::limits::MODEL_TEXT_BYTES;
use crate::storage::without_bom;

const VIDEO_PROCESSOR: &str = "video_preprocessor_config.json";

const USE_THE_ORIGINAL: &str = "use the model's original f32, f16 or bf16 safetensors, which ocelli \
                                quantises itself to int8 or int4";

/// Hands out a model's files by name. A hub model's files are fetched when first asked for.
pub(crate) struct Checkpoint {
    name: String,
    source: Location,
    /// Stands in for the files of `source`.
    gguf: Option<gguf::Model>,
    adapter: Option<Box<adapter::Adapter>>,
    files_read: Mutex<BTreeMap<String, Vec<u8>>>,
    files_used: Mutex<FilesUsed>,
}

enum Location {
    Folder(PathBuf),
    Hub(Box<hub::Repo>),
}

impl Checkpoint {
    fn new(name: String, source: Location) -> Self {
        let (gguf, files_read, files_used) = Default::default();
        Self { name, source, gguf, adapter: None, files_read, files_used }
    }

    pub(crate) fn is_gguf(&self) -> bool {
        self.gguf.is_some()
    }

    /// What to do for a model in GGUF that has been given a picture and no tower.
    pub(crate) fn how_to_add_a_tower(&self) -> Option<String> {
        let advice = "give its vision tower's GGUF file as mmproj (--mmproj)";
        Some(match &self.gguf.as_ref()?.unclaimed_towers {
            Some(towers) => format!("{advice}; these lie beside it: {towers}"),
            None => format!("{advice}, if it has one"),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Its name on the hub without a tag or revision, or else its whole path.
    pub(crate) fn origin(&self) -> String {
        match &self.source {
            Location::Hub(repo) => repo.id().into(),
            // A tag picks among a folder's files, and is no part of the path.
            Location::Folder(folder) => {
                whole_path(Some(Path::new(&self.name)).filter(|it| it.exists()).unwrap_or(folder))
            }
        }
    }

    /// Never downloads the file.
    pub(crate) fn has(&self, file: &str) -> Result<bool> {
        if let Some(replacement) = self.replacement(file) {
            return Ok(replacement.bytes.is_some());
        }
        if let Some(model) = &self.gguf {
            return Ok(model.texts.contains_key(file));
        }
        match &self.source {
            Location::Folder(folder) => Ok(folder.join(self.checked(file)?).is_file()),
            Location::Hub(repo) => repo.has(self.checked(file)?),
        }
    }

    /// Says that every file that the model needs has been fetched.
    pub(crate) fn mark_complete(&self) {
        self.adapter.iter().for_each(|adapter| adapter.mark_complete());
        if let Location::Hub(repo) = &self.source {
            repo.move_ref();
        }
    }

    /// A file that is found counts as one of the model's, for [`files_used`](Self::files_used).
    pub(crate) fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let file = self.checked(file)?;
        let found = match &self.source {
            _ if self.is_gguf() => None,
            Location::Folder(folder) => Some(folder.join(file)).filter(|path| path.is_file()),
            Location::Hub(repo) => repo.fetch(file)?,
        };
        Ok(found.inspect(|path| lock(&self.files_used).add(file, path)))
    }

    pub(crate) fn require(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| self.lacks(file))
    }

    /// The error for a model that is without `what`.
    pub(crate) fn lacks(&self, what: &str) -> Error {
        let note = match &self.source {
            _ if self.is_gguf() => Some("it is in GGUF".into()),
            Location::Folder(folder) => {
                let mut files = std::fs::read_dir(folder).into_iter().flatten().flatten();
                files.find_map(|file| {
                    let name = file.file_name().into_string().ok()?;
                    if name.starts_with("pytorch_model") {
                        return Some(format!("{name} cannot be read: {USE_THE_ORIGINAL}"));
                    }
                    name.ends_with(".gguf").then(|| format!("to read {name}, give its path"))
                })
            }
            Location::Hub(repo) => repo.absence_note(),
        };
        let remedy = note.unwrap_or_else(|| "check that the model is complete".into());
        error!(InvalidModel, "{} has no {what}; {remedy}", self.name)
    }

    /// A file that describes the model, read whole.
    pub(crate) fn bytes(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let bytes = match (self.replacement(file), &self.gguf) {
            (Some(replacement), _) => replacement.bytes.map(Vec::from),
            (None, Some(model)) => model.texts.get(file).map(|text| text.clone().into_bytes()),
            (None, None) => self.read(file)?,
        };
        Ok(bytes.inspect(|bytes| drop(lock(&self.files_read).insert(file.into(), bytes.clone()))))
    }

    fn read(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.find(file)? else { return Ok(None) };
        if path.metadata().is_ok_and(|metadata| metadata.len() > MODEL_TEXT_BYTES) {
            bail!(
                LimitExceeded,
                "{} is over the limit of {MODEL_TEXT_BYTES} bytes",
                path.display()
            );
        }
        std::fs::read(&path).map(Some).map_err(|cause| Error::io("read", &path, &cause))
    }

    pub(crate) fn text(&self, file: &str) -> Result<Option<String>> {
        let Some(bytes) = self.bytes(file)? else { return Ok(None) };
        let text = String::from_utf8(bytes)
            .map_err(|cause| error!(InvalidModel, "{}/{file} is not UTF-8: {cause}", self.name))?;
        Ok(Some(without_bom(&text).to_owned()))
    }

    /// A file that the model does not have reads as an empty object.
    pub(crate) fn config(&self, file: &str) -> Result<Config> {
        Config::parse(self.place_of(file), self.text(file)?.as_deref().unwrap_or("{}"))
    }

    pub(crate) fn required_config(&self, file: &str) -> Result<Config> {
        Config::parse(self.place_of(file), &self.text(file)?.ok_or_else(|| self.lacks(file))?)
    }

    fn place_of(&self, file: &str) -> String {
        match (self.replacement(file), &self.gguf) {
            (Some(replacement), _) => format!("{}/{file}", replacement.owner),
            (None, Some(model)) => model.place.clone(),
            (None, None) => format!("{}/{file}", self.name),
        }
    }

    /// Newer checkpoints keep it inside their processor's config.
    pub(crate) fn image_processor_config(&self) -> Result<Config> {
        let nested = self.config("processor_config.json")?.section("image_processor")?;
        if !nested.is_empty() {
            return Ok(nested);
        }
        // The defaults are not the model's, and would change its answers without a word.
        self.required_config("preprocessor_config.json")
    }

    /// Looks where transformers' processors look, in their order.
    pub(crate) fn video_processor_config(&self) -> Result<Config> {
        let nested = self.config("processor_config.json")?.section("video_processor")?;
        if !nested.is_empty() {
            return Ok(nested);
        }
        for file in [VIDEO_PROCESSOR, "preprocessor_config.json"] {
            let config = self.config(file)?;
            if !config.is_empty() {
                return Ok(config);
            }
        }
        self.image_processor_config()
    }

    /// The files that have been read whole so far, by name.
    pub(crate) fn files_read(&self) -> BTreeMap<String, Vec<u8>> {
        lock(&self.files_read).clone()
    }

    pub(crate) fn files_used(&self) -> FilesUsed {
        lock(&self.files_used).clone()
    }

    /// Index files and graphs name other files, and those must lie inside the model.
    fn checked<'a>(&self, file: &'a str) -> Result<&'a str> {
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(file).components().all(inside) {
            bail!(InvalidModel, "{} refers to {file}, which is outside its folder", self.name);
        }
        Ok(file)
    }
}

/// One spelling for each path, also of a model that has been deleted.
pub(crate) fn whole_path(model: &Path) -> String {
    let path = PathBuf::from_iter(std::path::absolute(model).unwrap_or(model.into()).components());
    // Only Windows has resolved `..` by now. The model's own name stays, also if it is a link.
    let resolved = path
        .ancestors()
        .skip(path.file_name().is_some().into())
        .find_map(|folder| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?)));
    let path = resolved.filter(|_| cfg!(unix)).unwrap_or(path);
    PathBuf::from_iter(path.components()).display().to_string()
}
