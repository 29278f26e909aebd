//! A picture as the caller gave it: a frame, or a file that is still encoded.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::RgbImage;
use super::decode::{Header, check_memory};
use super::pixels::{PixelFormat, Plane, to_rgb};
use crate::error::{Error, Result, bail, error};
use crate::hash::{Hash, hash};
use crate::limits::IMAGE_BYTES;

/// A JPEG, PNG, WebP, GIF, BMP or TIFF picture, or a frame of pixels. Clones share its bytes.
///
/// A file's format is told by content, and only the header is read until a model needs the pixels, so
/// damage further on is reported by the request that uses the picture. The model sees it upright,
/// as its EXIF orientation says, with transparency composited on white. Of an animation or a
/// multi-page file it sees the first frame.
#[derive(Clone)]
pub struct Image(Arc<(Source, OnceLock<Hash>)>);

enum Source {
    File { bytes: Vec<u8>, header: Header, path: Option<PathBuf> },
    Frame(RgbImage),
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

    /// A copy of a frame whose top row comes first, with `stride` bytes from one row to the next.
    /// A second plane starts `stride * height` bytes in, and has the same stride.
    ///
    /// # Errors
    ///
    /// [`InvalidImage`](crate::ErrorKind::InvalidImage) when the sizes do not fit the bytes, and
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) when there are too many pixels.
    pub fn from_pixels(
        format: PixelFormat,
        width: u32,
        height: u32,
        pixels: &[u8],
        stride: usize,
    ) -> Result<Self> {
        to_rgb(format, (width, height), Plane { bytes: pixels, stride }, None).map(Self::frame)
    }

    /// A copy of a frame whose two planes lie apart. Each comes with its stride.
    ///
    /// # Errors
    ///
    /// As [`from_pixels`](Self::from_pixels), and when the format has only one plane.
    pub fn from_planes(
        format: PixelFormat,
        width: u32,
        height: u32,
        luma: (&[u8], usize),
        chroma: (&[u8], usize),
    ) -> Result<Self> {
        let [luma, chroma] = [luma, chroma].map(|(bytes, stride)| Plane { bytes, stride });
        to_rgb(format, (width, height), luma, Some(chroma)).map(Self::frame)
    }

    fn frame(pixels: RgbImage) -> Self {
        Self(Arc::new((Source::Frame(pixels), OnceLock::new())))
    }

    /// Checks the length before it makes the copy.
    pub(crate) fn copy_from(bytes: &[u8]) -> Result<Self> {
        check_length(bytes.len() as u64).and_then(|()| check_memory(bytes.len() as u64))?;
        Self::from_bytes(bytes)
    }

    fn new(bytes: Vec<u8>, path: Option<PathBuf>) -> Result<Self> {
        check_length(bytes.len() as u64)?;
        let header = Header::read(&bytes)?;
        Ok(Self(Arc::new((Source::File { bytes, header, path }, OnceLock::new()))))
    }

    /// The width in pixels, when upright.
    pub fn width(&self) -> u32 {
        self.size().0
    }

    /// The height in pixels, when upright.
    pub fn height(&self) -> u32 {
        self.size().1
    }

    fn size(&self) -> (u32, u32) {
        match &self.0.0 {
            Source::File { header, .. } => header.upright_size(),
            Source::Frame(pixels) => pixels.dimensions(),
        }
    }

    pub(crate) fn hash(&self) -> Hash {
        *self.0.1.get_or_init(|| match &self.0.0 {
            Source::File { bytes, .. } => hash([bytes]),
            Source::Frame(pixels) => hash([&pixels.width().to_le_bytes()[..], pixels]),
        })
    }

    /// The upright pixels, on white.
    pub(crate) fn decode(&self) -> Result<Cow<'_, RgbImage>> {
        match &self.0.0 {
            Source::Frame(pixels) => Ok(Cow::Borrowed(pixels)),
            Source::File { bytes, header, path } => {
                header.decode(bytes).map(Cow::Owned).map_err(|error| match path {
                    Some(path) => error.within(path.display()),
                    None => error,
                })
            }
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (format, path) = match &self.0.0 {
            Source::File { header, path, .. } => (header.format.name, path.as_ref()),
            Source::Frame(_) => ("pixels", None),
        };
        f.debug_struct("Image")
            .field("format", &format)
            .field("width", &self.width())
            .field("height", &self.height())
            .field("path", &path)
            .finish_non_exhaustive()
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let metadata = path.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        bail!(InvalidImage, "this is a folder, not a picture; name a file inside it");
    }
    check_length(metadata.len()).and_then(|()| check_memory(metadata.len()))?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    // A pipe has no length to check beforehand.
    File::open(path)
        .and_then(|file| file.take(IMAGE_BYTES.get() + 1).read_to_end(&mut bytes))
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
    let found = format_args!("the picture has {bytes} bytes");
    IMAGE_BYTES.check(bytes, found, "scale it down or save it as JPEG")
}
