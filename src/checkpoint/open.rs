//! From a model's name to its files: a folder, a GGUF file or a hub name, perhaps with a tag.

use std::path::{Path, PathBuf};

use super::gguf::{self, Files, locate};
use super::suggestion::with_suggestion;
use super::{Checkpoint, Location, adapter, hub};
use crate::concurrency::threads::lock;
use crate::error::{Result, bail};
use crate::feedback::Reporter;

/// What a caller says of a model beside its name.
#[derive(Clone, Default)]
pub(crate) struct OpenOptions {
    pub(crate) reporter: Reporter,
    pub(crate) gguf: TakeGguf,
    /// The tower of a model in GGUF.
    pub(crate) mmproj: Option<PathBuf>,
    /// A folder or a hub name.
    pub(crate) adapter: Option<PathBuf>,
}

/// When the GGUF files of a folder or a repository are the model.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum TakeGguf {
    #[default]
    IfAlone,
    Always,
    Never,
}

impl OpenOptions {
    /// For a name that can only stand for GGUF.
    pub(super) fn allow_gguf(&self, name: &str) -> Result<()> {
        if self.gguf == TakeGguf::Never {
            bail!(InvalidArgument, "{name} names a model in GGUF; leave layout and variant unset");
        }
        Ok(())
    }
}

impl Checkpoint {
    pub(crate) fn open(model: &Path, options: &OpenOptions) -> Result<Self> {
        adapter::open(model, options, &Self::open_files)
    }

    /// A path that exists wins over a hub model of the same name.
    fn open_files(model: &Path, options: &OpenOptions) -> Result<Self> {
        let name = model.display().to_string();
        let (source, files) =
            find(model, &name, options).map_err(|error| with_suggestion(error, &name))?;
        match files {
            Some(files) => Self::new(name, source).of_gguf(&files, options),
            None if options.mmproj.is_some() => bail!(
                InvalidArgument,
                "mmproj is for a model in GGUF, and {name} is read as another layout; leave mmproj \
                 unset or, if it has GGUF files too, set layout to gguf"
            ),
            None => Ok(Self::new(name, source)),
        }
    }

    fn of_gguf(self, files: &Files, options: &OpenOptions) -> Result<Self> {
        lock(&self.files_used).add_gguf(files);
        let found_tower = files.tower.as_ref().filter(|_| options.mmproj.is_none());
        let model = gguf::Model::read(files).map_err(|error| match found_tower {
            Some(tower) if error.to_string().contains(&*tower.to_string_lossy()) => {
                gguf::with_way_round(&error)
            }
            _ => error,
        })?;
        Ok(Self { gguf: Some(model), ..self })
    }
}

fn find(model: &Path, name: &str, options: &OpenOptions) -> Result<(Location, Option<Files>)> {
    let mmproj = options.mmproj.as_deref();
    if model.is_dir() {
        let is_gguf = match options.gguf {
            TakeGguf::IfAlone => locate::is_gguf_folder(model),
            asked => asked == TakeGguf::Always,
        };
        let files = is_gguf.then(|| locate::in_folder(model, None, mmproj)).transpose()?;
        Ok((Location::Folder(model.into()), files))
    } else if locate::is_gguf_file(model) {
        options.allow_gguf(name)?;
        let folder = Location::Folder(model.parent().unwrap_or(model).into());
        Ok((folder, Some(locate::beside(model, mmproj)?)))
    } else if model.exists() {
        bail!(
            ModelNotFound,
            "{name} is a file, and not in GGUF; give the folder that holds config.json and the \
             weights"
        );
    } else if let Some((folder, tag)) = tagged_folder(name) {
        options.allow_gguf(name)?;
        Ok((Location::Folder(folder.into()), Some(locate::in_folder(folder, Some(tag), mmproj)?)))
    } else if is_mistyped_file(model, name) {
        bail!(ModelNotFound, "there is no file \"{name}\"");
    } else if hub::is_hub_name(name) {
        let (repo, files) = hub::open_model(name, options)?;
        Ok((Location::Hub(repo.into()), files))
    } else {
        bail!(
            ModelNotFound,
            "there is no folder \"{name}\"; give a model's folder, a GGUF file, or a hub name such \
             as HuggingFaceTB/SmolVLM-256M-Instruct"
        );
    }
}

fn tagged_folder(name: &str) -> Option<(&Path, &str)> {
    let (folder, tag) = name.rsplit_once(':')?;
    (!tag.is_empty() && Path::new(folder).is_dir()).then_some((Path::new(folder), tag))
}

/// `models/a.gguf` has the form of a hub name, and a few repositories are called so.
fn is_mistyped_file(model: &Path, name: &str) -> bool {
    model.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
        && (!hub::is_hub_name(name)
            || !name.contains(':') && model.parent().is_some_and(Path::is_dir))
}
