//! The files that a request may name.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexSet;

use crate::error::{Result, bail, error, shortened};
use crate::image::{Image, Video};
use crate::limits::IMAGE_BYTES;

/// Linux takes no longer path, and an error that quotes one stays short.
const LONGEST_PATH: usize = 4096;

/// Which files the messages of a [`ChatRequest`](crate::ChatRequest) may name. Whoever writes them
/// can have the model describe those files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileAccess {
    /// Pictures and clips must be inside the JSON.
    #[default]
    None,
    /// Those inside this folder, from which relative paths start. No link may lead out of it.
    Within(PathBuf),
    /// Any that the process can read. Relative paths start from this folder.
    Any(PathBuf),
}

/// A picture or a clip.
pub(super) trait Visual: Clone {
    fn open(path: PathBuf) -> Result<Self>;
    fn from_bytes(bytes: Vec<u8>) -> Result<Self>;
    /// Those that have been read, by their real paths.
    fn known<'a>(files: &'a mut Files<'_>) -> &'a mut HashMap<PathBuf, Self>;
}

impl Visual for Image {
    fn open(path: PathBuf) -> Result<Self> {
        Self::open(path)
    }

    fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::from_bytes(bytes)
    }

    fn known<'a>(files: &'a mut Files<'_>) -> &'a mut HashMap<PathBuf, Self> {
        &mut files.images
    }
}

impl Visual for Video {
    fn open(path: PathBuf) -> Result<Self> {
        Self::open(path)
    }

    fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::from_bytes(bytes)
    }

    fn known<'a>(files: &'a mut Files<'_>) -> &'a mut HashMap<PathBuf, Self> {
        &mut files.videos
    }
}

/// Reads each file once, however often it is named.
pub(super) struct Files<'a> {
    access: &'a FileAccess,
    names: IndexSet<PathBuf>,
    images: HashMap<PathBuf, Image>,
    videos: HashMap<PathBuf, Video>,
    bytes: u64,
}

impl<'a> Files<'a> {
    pub fn new(access: &'a FileAccess) -> Self {
        let (names, images, videos) = Default::default();
        Self { access, names, images, videos, bytes: 0 }
    }

    pub fn are_allowed(&self) -> bool {
        *self.access != FileAccess::None
    }

    pub fn into_names(self) -> Vec<PathBuf> {
        self.names.into_iter().collect()
    }

    pub fn open<T: Visual>(&mut self, name: &Path) -> Result<T> {
        let shown = shortened(&name.to_string_lossy());
        if !(1..=LONGEST_PATH).contains(&name.as_os_str().len()) {
            bail!(InvalidImage, "{shown:?} is neither a path nor a picture in base64");
        }
        let path = self.access.resolve(name, &shown)?;
        let (Ok(real), Ok(metadata)) = (path.canonicalize(), path.metadata()) else {
            // For its account of why.
            return T::open(path);
        };
        self.names.insert(name.into());
        if let Some(known) = T::known(self).get(&real) {
            return Ok(known.clone());
        }
        // A pipe or a device may never end.
        if !metadata.is_file() && !metadata.is_dir() {
            bail!(InvalidImage, "{shown} is a pipe or a device; name a picture file");
        }
        self.bytes += metadata.len();
        let found = format_args!("with {shown}, the request's pictures have {} bytes", self.bytes);
        IMAGE_BYTES.check(self.bytes, found, "send fewer, or scale them down")?;
        let opened = T::open(path)?;
        Ok(T::known(self).entry(real).or_insert(opened).clone())
    }
}

impl FileAccess {
    fn resolve(&self, name: &Path, shown: &str) -> Result<PathBuf> {
        let folder = match self {
            Self::None => bail!(
                InvalidArgument,
                "messages may not name files here, and one names {shown}; give the picture as a data: URI"
            ),
            Self::Any(folder) => return Ok(folder.join(name)),
            Self::Within(folder) => Path::new(".").join(folder),
        };
        let unusable =
            |cause| error!(InvalidArgument, "cannot use the folder {}: {cause}", folder.display());
        let (written, real) = (
            std::path::absolute(&folder).map_err(unusable)?,
            folder.canonicalize().map_err(unusable)?,
        );
        // Judged by its spelling first, so that no error tells which files exist outside.
        let inside = name.strip_prefix(&real).or(name.strip_prefix(written)).unwrap_or(name);
        let descends = inside
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        let path = real.join(inside);
        let reached = || path.ancestors().find_map(|part| part.canonicalize().ok());
        if !descends || !reached().is_some_and(|reached| reached.starts_with(&real)) {
            bail!(
                InvalidArgument,
                "{shown} is outside the folder whose files messages may name; move it there, or give it as a data: URI"
            );
        }
        Ok(path)
    }
}
