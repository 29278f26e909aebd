//! From encoded bytes to upright RGB pixels, whatever the format.

use ::image::metadata::Orientation;
use ::image::{DynamicImage, RgbImage};

use super::bounds::check_size;
use super::fault::{Decoded, Fault};
use super::format::Format;
use super::{tiff, web};
use crate::concurrency::threads::{catch, on_borrowed_stack, text_of};
use crate::error::Result;

/// What is known of a file before its pixels are decoded.
pub(super) struct Contents {
    /// At least one.
    pub(super) pages: Vec<Page>,
    pub(super) omission: Option<Omission>,
}

/// What a file has, or may have had, beside its pages.
#[derive(Clone, Copy)]
pub(super) enum Omission {
    /// Frames or pictures follow the first.
    Frames,
    /// The last page points to another that is not there.
    Pages,
}

pub(super) struct Page {
    /// The size that the format's decoder gives, before `orientation` is applied.
    pub(super) stored_size: (u32, u32),
    pub(super) orientation: Orientation,
    /// Where the page is described, in a format that has several.
    pub(super) offset: u64,
}

impl Contents {
    pub(super) fn one_page(
        stored_size: (u32, u32),
        orientation: Option<Orientation>,
        has_more_frames: bool,
    ) -> Self {
        let orientation = orientation.unwrap_or(Orientation::NoTransforms);
        let omission = has_more_frames.then_some(Omission::Frames);
        Self { pages: vec![Page { stored_size, orientation, offset: 0 }], omission }
    }

    pub(super) fn read(format: Format, bytes: &[u8]) -> Result<Self> {
        let contents = guarded(format, || match format {
            Format::Web(codec, _) => web::contents(codec, bytes),
            Format::Tiff => tiff::contents(bytes),
            #[cfg(any(feature = "avif", feature = "heic"))]
            Format::Heif(_) => super::heif::contents(bytes),
            #[cfg(feature = "jxl")]
            Format::JpegXl => super::jxl::contents(bytes),
            #[cfg(feature = "pdf")]
            Format::Pdf => unreachable!("a PDF is opened as a document"),
        })?;
        contents.pages.iter().try_for_each(|page| check_size(page.stored_size))?;
        Ok(contents)
    }
}

impl Page {
    pub(super) fn upright_size(&self) -> (u32, u32) {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let (width, height) = self.stored_size;
        match self.orientation {
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => (height, width),
            _ => (width, height),
        }
    }

    /// How many lines of a fax `decode` replaces. Any other fault is for `decode` to report.
    pub(super) fn lost_lines(&self, format: Format, bytes: &[u8]) -> usize {
        match format {
            Format::Tiff => guarded(format, || tiff::lost_lines(bytes, self.offset)).unwrap_or(0),
            _ => 0,
        }
    }

    /// `bytes` are those that the page was read from.
    pub(super) fn decode(&self, format: Format, bytes: &[u8]) -> Result<RgbImage> {
        let stored = guarded(format, || match format {
            Format::Web(codec, _) => web::decode(codec, bytes),
            Format::Tiff => tiff::decode(bytes, self.offset),
            #[cfg(any(feature = "avif", feature = "heic"))]
            Format::Heif(_) => super::heif::decode(bytes),
            #[cfg(feature = "jxl")]
            Format::JpegXl => super::jxl::decode(bytes),
            #[cfg(feature = "pdf")]
            Format::Pdf => unreachable!("a PDF is opened as a document"),
        })?;
        let mut picture = DynamicImage::ImageRgb8(stored);
        picture.apply_orientation(self.orientation);
        Ok(picture.into_rgb8())
    }
}

/// The video codecs need more stack than a caller may have, and any decoder may panic on damage.
pub(super) fn guarded<T>(format: Format, work: impl FnOnce() -> Decoded<T>) -> Result<T> {
    on_borrowed_stack(|| Ok(catch(work)))?
        .unwrap_or_else(|panic| Err(Fault::damaged(text_of(&*panic))))
        .map_err(|fault| fault.in_format(format))
}
