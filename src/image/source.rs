//! A picture as the caller gave it: a frame, or a file that is still encoded.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::bounds::{check_length, check_memory};
use super::decode::{Contents, Omission};
use super::format::Format;
use super::pixels::{PixelFormat, Plane, to_rgb};
use super::{RgbImage, YuvMatrix, YuvRange, file};
use crate::error::{Result, bail};
use crate::storage::hash::{Hash, hash};

/// What a YUV frame is taken for when its caller does not say.
const USUAL_COLOURS: (YuvMatrix, YuvRange) = (YuvMatrix::Bt601, YuvRange::Limited);

/// A JPEG, PNG, WebP, GIF, BMP, TIFF, PNM, HEIC, AVIF or JPEG XL picture, a PDF, or a frame of
/// pixels. Clones and pages share its bytes.
///
/// A file's format is told by content, and only the header is read until a model needs the pixels, so
/// damage further on is reported by the request that uses the picture. The model sees it upright,
/// as its metadata says, with transparency composited on white. A TIFF or PDF may have several
/// [pages](Self::pages). Of an animation the model sees the first frame,
/// unless it is given as a [`Video`](crate::Video).
#[derive(Clone)]
pub struct Image {
    shared: Arc<(Content, OnceLock<Hash>)>,
    /// Set when this is one page of a file that has several.
    page: Option<usize>,
}

enum Content {
    File {
        bytes: Vec<u8>,
        format: Format,
        contents: Contents,
        path: Option<PathBuf>,
    },
    #[cfg(feature = "pdf")]
    Pdf {
        document: super::pdf::Document,
        path: Option<PathBuf>,
    },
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

    /// A picture from a file, which is read now and not needed afterwards. It may be a pipe.
    ///
    /// # Errors
    ///
    /// As [`from_bytes`](Self::from_bytes). A file that cannot be read, a device, and a pipe that
    /// has no writer or falls silent for two minutes are each an
    /// [`InvalidImage`](crate::ErrorKind::InvalidImage) too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        file::read(path)
            .and_then(|bytes| Self::new(bytes, Some(path.to_owned())))
            .map_err(|error| error.within(path.display()))
    }

    /// A copy of a frame whose top row comes first, with `stride` bytes from one row to the next.
    /// A second plane starts `stride * height` bytes in, and has the same stride. I420's second and
    /// third have half of it, rounded up. YUV is read as BT.601 with limited range.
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
        Self::frame(format, USUAL_COLOURS, (width, height), &[(pixels, stride)])
    }

    /// A copy of a frame whose two planes lie apart. Each comes with its stride.
    ///
    /// # Errors
    ///
    /// As [`from_pixels`](Self::from_pixels), and when the format does not have two planes.
    pub fn from_planes(
        format: PixelFormat,
        width: u32,
        height: u32,
        luma: (&[u8], usize),
        chroma: (&[u8], usize),
    ) -> Result<Self> {
        Self::frame(format, USUAL_COLOURS, (width, height), &[luma, chroma])
    }

    /// A copy of a YUV frame, with the matrix and range that its source states. `planes` are all of
    /// the format's, each with its stride, or one that holds them as for
    /// [`from_pixels`](Self::from_pixels).
    ///
    /// # Errors
    ///
    /// As [`from_pixels`](Self::from_pixels), and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) when the format is not YUV or has
    /// another number of planes.
    pub fn from_yuv(
        format: PixelFormat,
        matrix: YuvMatrix,
        range: YuvRange,
        width: u32,
        height: u32,
        planes: &[(&[u8], usize)],
    ) -> Result<Self> {
        if !format.is_yuv() {
            bail!(InvalidArgument, "a frame in {format:?} is not YUV, and has no matrix or range");
        }
        Self::frame(format, (matrix, range), (width, height), planes)
    }

    fn frame(
        format: PixelFormat,
        colours: (YuvMatrix, YuvRange),
        size: (u32, u32),
        planes: &[(&[u8], usize)],
    ) -> Result<Self> {
        let planes = Vec::from_iter(planes.iter().map(|&(bytes, stride)| Plane { bytes, stride }));
        Ok(Self::whole(Content::Frame(to_rgb(format, colours, size, &planes)?)))
    }

    fn whole(source: Content) -> Self {
        Self { shared: Arc::new((source, OnceLock::new())), page: None }
    }

    /// Checks the length before it makes the copy.
    pub(crate) fn copy_from(bytes: &[u8]) -> Result<Self> {
        check_length(bytes.len() as u64).and_then(|()| check_memory(bytes.len() as u64))?;
        Self::from_bytes(bytes)
    }

    pub(super) fn new(bytes: Vec<u8>, path: Option<PathBuf>) -> Result<Self> {
        check_length(bytes.len() as u64)?;
        let format = Format::of(&bytes)?;
        #[cfg(feature = "pdf")]
        if format == Format::Pdf {
            let document = super::pdf::Document::open(bytes)?;
            return Ok(Self::whole(Content::Pdf { document, path }));
        }
        let contents = Contents::read(format, &bytes)?;
        Ok(Self::whole(Content::File { bytes, format, contents, path }))
    }

    /// The width in pixels, when upright. Of several pages, it is the first one's.
    pub fn width(&self) -> u32 {
        self.size().0
    }

    /// The height in pixels, when upright. Of several pages, it is the first one's.
    pub fn height(&self) -> u32 {
        self.size().1
    }

    fn size(&self) -> (u32, u32) {
        match &self.shared.0 {
            Content::File { contents, .. } => contents.pages[self.page.unwrap_or(0)].upright_size(),
            #[cfg(feature = "pdf")]
            Content::Pdf { document, .. } => document.size(self.page.unwrap_or(0)),
            Content::Frame(pixels) => pixels.dimensions(),
        }
    }

    /// The number of pages, which is 1 for all but a multi-page TIFF or PDF. Thumbnails are not
    /// pages.
    pub fn page_count(&self) -> usize {
        match (&self.shared.0, self.page) {
            (Content::File { contents, .. }, None) => contents.pages.len(),
            #[cfg(feature = "pdf")]
            (Content::Pdf { document, .. }, None) => document.page_count(),
            _ => 1,
        }
    }

    /// One page as a picture of its own, counted from 0. Nothing is copied or decoded.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) when there is no such page.
    pub fn page(&self, index: usize) -> Result<Self> {
        match self.page_count() {
            count if index >= count => bail!(
                InvalidArgument,
                "there is no page at index {index}: the picture has {count}, counted from 0"
            ),
            1 => Ok(self.clone()),
            _ => Ok(Self { shared: self.shared.clone(), page: Some(index) }),
        }
    }

    /// Every [page](Self::page), in order.
    ///
    /// # Errors
    ///
    /// As [`page`](Self::page).
    pub fn pages(&self) -> Result<Vec<Self>> {
        (0..self.page_count()).map(|index| self.page(index)).collect()
    }

    /// The pixels that a model is given, before it resizes them: upright and on white, row by row,
    /// with a byte each for red, green and blue. Of several pages, they are the first one's.
    ///
    /// # Errors
    ///
    /// [`InvalidImage`](crate::ErrorKind::InvalidImage) when the file is damaged or of a kind that
    /// cannot be read, and [`LimitExceeded`](crate::ErrorKind::LimitExceeded) when memory is short.
    pub fn to_rgb(&self) -> Result<Vec<u8>> {
        Ok(self.decode()?.into_owned().into_raw())
    }

    pub(super) fn has_more_frames(&self) -> bool {
        let Content::File { contents, .. } = &self.shared.0 else { return false };
        matches!(contents.omission, Some(Omission::Frames))
    }

    /// A sentence, if the file holds something to see that is in none of its pages, or this page
    /// has lost something. What concerns the whole file is told once, with its last page.
    pub(crate) fn omitted(&self) -> Option<String> {
        #[cfg(feature = "pdf")]
        if let Content::Pdf { document, path } = &self.shared.0 {
            let index = self.page.unwrap_or(0);
            let place = path.as_ref().map(|path| format!(" {}", path.display()));
            return document.losses(index).map(|losses| {
                format!(
                    "page {} of the PDF file{} is shown without {losses}; check what the model \
                     reads there, or render the page to PNG with another program",
                    index + 1,
                    place.unwrap_or_default()
                )
            });
        }
        let Content::File { bytes, format, contents, path } = &self.shared.0 else { return None };
        let (index, count) = (self.page.unwrap_or(0), contents.pages.len());
        let is_last = self.page.is_none_or(|page| page + 1 == count);
        let of_file = contents.omission.filter(|_| is_last).map(|omission| match omission {
            Omission::Frames => "has several frames, and the model sees only the first; \
                                 pass it as a video, or each frame as a picture of its own"
                .to_owned(),
            Omission::Pages => format!(
                "points to more after page {count}, which is not there; \
                 if it should have more pages, copy or download it again"
            ),
        });
        let lines = contents.pages[index].lost_lines(*format, bytes);
        let of_page = (lines > 0).then(|| {
            format!(
                "has lost {lines} of the lines of page {}, and the model sees the line above in \
                 place of each; check what it reads there, or have the fax sent again",
                index + 1
            )
        });
        let losses = Vec::from_iter(of_page.into_iter().chain(of_file));
        (!losses.is_empty()).then(|| {
            let place = path.as_ref().map(|path| format!(" {}", path.display()));
            let (name, place) = (format.name(), place.unwrap_or_default());
            format!("the {name} file{place} {}", losses.join(". It also "))
        })
    }

    pub(crate) fn hash(&self) -> Hash {
        let whole = *self.shared.1.get_or_init(|| match &self.shared.0 {
            Content::File { bytes, .. } => hash([bytes]),
            #[cfg(feature = "pdf")]
            Content::Pdf { document, .. } => hash([document.bytes()]),
            Content::Frame(pixels) => hash([&pixels.width().to_le_bytes()[..], pixels]),
        });
        self.page.map_or(whole, |page| hash([&whole[..], &page.to_le_bytes()]))
    }

    /// The upright pixels, on white.
    pub(crate) fn decode(&self) -> Result<Cow<'_, RgbImage>> {
        let index = self.page.unwrap_or(0);
        let (pixels, path) = match &self.shared.0 {
            Content::Frame(pixels) => return Ok(Cow::Borrowed(pixels)),
            Content::File { bytes, format, contents, path } => {
                (contents.pages[index].decode(*format, bytes), path)
            }
            #[cfg(feature = "pdf")]
            Content::Pdf { document, path } => (document.render(index), path),
        };
        pixels.map(Cow::Owned).map_err(|mut error| {
            if self.page.is_some() {
                error = error.within(format_args!("page {}", index + 1));
            }
            match path {
                Some(path) => error.within(path.display()),
                None => error,
            }
        })
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (format, path) = match &self.shared.0 {
            Content::File { format, path, .. } => (format.name(), path.as_ref()),
            #[cfg(feature = "pdf")]
            Content::Pdf { path, .. } => (Format::Pdf.name(), path.as_ref()),
            Content::Frame(_) => ("pixels", None),
        };
        f.debug_struct("Image")
            .field("format", &format)
            .field("width", &self.width())
            .field("height", &self.height())
            .field("path", &path)
            .field("page", &self.page)
            .finish_non_exhaustive()
    }
}
