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
mod hub;
mod safetensors;
mod tensor;
pub(crate) mod vocabulary;
mod weights;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

pub(crate) use adapter::refuse_adapter;
pub(crate) use blocks::BlockType;
pub(crate) use config::Config;
pub(crate) use file::{ModelFile, checksum};
pub(crate) use fingerprint::FilesUsed;
pub(crate) use tensor::StoredTensor;
pub(crate) use weights::{Scope, Weights};

use crate::concurrency::threads::lock;
use crate::error::{Error, Result, bail, error};
use crate::feedback::Reporter;
use crate::limits::MODEL_TEXT_BYTES;
use crate::storage::without_bom;

const USE_THE_ORIGINAL: &str = "use the model's original f32, f16 or bf16 safetensors, which ocelli \
                                quantises itself to int8 or int4";

/// Hands out a model's files by name. A hub model's files are fetched when first asked for.
pub(crate) struct Checkpoint {
    name: String,
    source: Location,
    /// Stands in for the files of `source`.
    gguf: Option<gguf::Model>,
    files_read: Mutex<BTreeMap<String, Vec<u8>>>,
    files_used: Mutex<FilesUsed>,
}

/// What a caller says of a model beside its name.
#[derive(Clone, Default)]
pub(crate) struct OpenOptions {
    pub(crate) reporter: Reporter,
    /// The tower of a model in GGUF.
    pub(crate) mmproj: Option<PathBuf>,
}

enum Location {
    Folder(PathBuf),
    Hub(Box<hub::Repo>),
}

impl Checkpoint {
    /// A folder that exists wins over a hub model of the same name.
    pub(crate) fn open(model: &Path, options: &OpenOptions) -> Result<Self> {
        let name = model.display().to_string();
        let source = if model.is_dir() {
            Location::Folder(model.to_owned())
        } else if model.is_file() && name.to_lowercase().ends_with(".gguf") {
            let folder = Location::Folder(model.parent().unwrap_or(model).into());
            let files = gguf::Files { parts: vec![model.into()], tower: options.mmproj.clone() };
            return Self::new(name, folder).of_gguf(&files);
        } else if model.exists() {
            bail!(
                ModelNotFound,
                "{name} is a file; give the folder that holds config.json and the weights"
            );
        } else if hub::is_hub_name(&name) {
            Location::Hub(hub::Repo::open(&name, options.reporter.clone())?.into())
        } else {
            bail!(
                ModelNotFound,
                "there is no folder {name:?}; give a model's folder, or a hub name such as \
                 HuggingFaceTB/SmolVLM-256M-Instruct"
            );
        };
        Ok(Self::new(name, source))
    }

    fn new(name: String, source: Location) -> Self {
        let (gguf, files_read, files_used) = Default::default();
        Self { name, source, gguf, files_read, files_used }
    }

    fn of_gguf(self, files: &gguf::Files) -> Result<Self> {
        // By their roles, so that a file's name is no part of the model's fingerprint.
        for (number, part) in files.parts.iter().enumerate() {
            lock(&self.files_used).add(&format!("model-{number:05}.gguf"), part);
        }
        if let Some(tower) = &files.tower {
            lock(&self.files_used).add("mmproj.gguf", tower);
        }
        Ok(Self { gguf: Some(gguf::Model::read(files)?), ..self })
    }

    pub(crate) fn is_gguf(&self) -> bool {
        self.gguf.is_some()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Never downloads the file.
    pub(crate) fn has(&self, file: &str) -> Result<bool> {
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
                    let is_other = name.ends_with(".gguf") || name.starts_with("pytorch_model");
                    is_other.then(|| format!("{name} cannot be read: {USE_THE_ORIGINAL}"))
                })
            }
            Location::Hub(repo) => repo.absence_note(),
        };
        let remedy = note.unwrap_or_else(|| "check that the model is complete".into());
        error!(InvalidModel, "{} has no {what}; {remedy}", self.name)
    }

    /// A file that describes the model, read whole.
    pub(crate) fn bytes(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let bytes = match &self.gguf {
            Some(model) => model.texts.get(file).map(|text| text.clone().into_bytes()),
            None => self.read(file)?,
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
        match &self.gguf {
            Some(model) => model.place.clone(),
            None => format!("{}/{file}", self.name),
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
