//! A picture as the caller gave it: still encoded, with its header checked.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::RgbImage;
use super::decode::Header;
use crate::error::{Error, Result, bail, error};
use crate::hash::{Hash, hash};
use crate::limits::IMAGE_BYTES;

/// A JPEG, PNG, WebP, GIF, BMP or TIFF picture. Clones share its bytes.
///
/// The format is told by content, and only the header is read until a model needs the pixels, so
/// damage further on is reported by the request that uses the picture. The model sees it upright,
/// as its EXIF orientation says, with transparency composited on white. Of an animation or a
/// multi-page file it sees the first frame.
#[derive(Clone)]
pub struct Image(Arc<Encoded>);

struct Encoded {
    bytes: Vec<u8>,
    header: Header,
    path: Option<PathBuf>,
    hash: OnceLock<Hash>,
}

impl Image {
    /// A picture from the contents of a file.
    ///
    /// # Errors
    ///
    /// [`InvalidImage`](crate::ErrorKind::InvalidImage) when the bytes are not a picture in one of
    /// the formats above, and [`LimitExceeded`](crate::ErrorKind::LimitExceeded) when it has too
    /// many bytes or pixels.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::new(bytes.into(), None)
    }

    /// A picture from a file, which is read now and not needed afterwards.
    ///
    /// # Errors
    ///
    /// As [`from_bytes`](Self::from_bytes). A file that cannot be read is an
    /// [`InvalidImage`](crate::ErrorKind::InvalidImage) too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        read_file(path)
            .and_then(|bytes| Self::new(bytes, Some(path.to_owned())))
            .map_err(|error| error.within(path.display()))
    }

    /// Checks the length before it makes the copy.
    pub(crate) fn copy_from(bytes: &[u8]) -> Result<Self> {
        check_length(bytes.len() as u64)?;
        Self::from_bytes(bytes)
    }

    fn new(bytes: Vec<u8>, path: Option<PathBuf>) -> Result<Self> {
        check_length(bytes.len() as u64)?;
        let header = Header::read(&bytes)?;
        Ok(Self(Arc::new(Encoded { bytes, header, path, hash: OnceLock::new() })))
    }

    /// The width in pixels, when upright.
    pub fn width(&self) -> u32 {
        self.0.header.upright_size().0
    }

    /// The height in pixels, when upright.
    pub fn height(&self) -> u32 {
        self.0.header.upright_size().1
    }

    pub(crate) fn hash(&self) -> Hash {
        *self.0.hash.get_or_init(|| hash([&self.0.bytes]))
    }

    /// The upright pixels, on white.
    pub(crate) fn decode(&self) -> Result<RgbImage> {
        self.0.header.decode(&self.0.bytes).map_err(|error| match &self.0.path {
            Some(path) => error.within(path.display()),
            None => error,
        })
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("format", &self.0.header.format.name)
            .field("width", &self.width())
            .field("height", &self.height())
            .field("path", &self.0.path)
            .finish_non_exhaustive()
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let metadata = path.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        bail!(InvalidImage, "this is a folder, not a picture; name a file inside it");
    }
    check_length(metadata.len())?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    // A pipe has no length to check beforehand.
    File::open(path)
        .and_then(|file| file.take(IMAGE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => error!(InvalidImage, "no such picture file; check the path"),
        _ => error!(
            InvalidImage,
            "cannot read the picture: {cause}; check the path and its permissions"
        ),
    }
}

fn check_length(bytes: u64) -> Result<()> {
    if bytes > IMAGE_BYTES {
        bail!(
            LimitExceeded,
            "the picture is over the limit of {} MiB; scale it down or save it as JPEG",
            IMAGE_BYTES >> 20
        );
    }
    Ok(())
}
