//! From encoded bytes to upright RGB pixels.

use std::io::{self, Cursor};

use ::image::metadata::Orientation;
use ::image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbImage, RgbaImage,
};

use super::format::Format;
use super::{CHANNELS, jpeg};
use crate::error::{Error, Result, bail, error};
use crate::limits::{IMAGE_PIXELS, IMAGE_SIDE};
use crate::threads::{catch, text_of};

/// What a decoder may take beside the pixels, for metadata and its own buffers.
const WORKING_BYTES: u64 = 256 << 20;

/// What is known of a picture before its pixels are decoded.
pub(super) struct Header {
    pub(super) format: Format,
    stored_size: (u32, u32),
    orientation: Orientation,
    decoded_bytes: u64,
}

impl Header {
    pub(super) fn read(bytes: &[u8]) -> Result<Self> {
        let format = Format::of(bytes)?;
        // The PNG decoder refuses an absurd size without saying what it was.
        if let (ImageFormat::Png, Some(size)) = (format.codec, png_size(bytes)) {
            check_size(size)?;
        }
        let mut decoder = decoder(bytes, format, WORKING_BYTES)?;
        check_size(decoder.dimensions())?;
        Ok(Self {
            format,
            stored_size: decoder.dimensions(),
            orientation: decoder.orientation().unwrap_or(Orientation::NoTransforms),
            decoded_bytes: decoder.total_bytes(),
        })
    }

    pub(super) fn upright_size(&self) -> (u32, u32) {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let (width, height) = self.stored_size;
        match self.orientation {
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => (height, width),
            _ => (width, height),
        }
    }

    /// `bytes` are those that the header was read from.
    pub(super) fn decode(&self, bytes: &[u8]) -> Result<RgbImage> {
        let pixels = u64::from(self.stored_size.0) * u64::from(self.stored_size.1);
        if self.format.codec == ImageFormat::Jpeg && !jpeg::is_complete(bytes, pixels) {
            return Err(truncated(self.format));
        }
        // A progressive JPEG holds twice as much again while it is decoded, and others less.
        check_memory(3 * self.decoded_bytes.max(CHANNELS as u64 * pixels))?;
        let decoder = decoder(bytes, self.format, WORKING_BYTES + 2 * self.decoded_bytes)?;
        let stored = catch(|| DynamicImage::from_decoder(decoder))
            .map_err(|panic| damaged(self.format, text_of(&*panic)))?
            .map_err(|cause| explain(self.format, &cause))?;
        let mut picture = DynamicImage::ImageRgb8(if stored.color().has_alpha() {
            flatten(&stored.into_rgba8())
        } else {
            stored.into_rgb8()
        });
        picture.apply_orientation(self.orientation);
        Ok(picture.into_rgb8())
    }
}

fn decoder(bytes: &[u8], format: Format, working_bytes: u64) -> Result<impl ImageDecoder> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(working_bytes);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format.codec);
    reader.limits(limits);
    reader.into_decoder().map_err(|cause| explain(format, &cause))
}

fn png_size(bytes: &[u8]) -> Option<(u32, u32)> {
    match bytes.as_chunks().0 {
        [_, _, _, [b'I', b'H', b'D', b'R'], width, height, ..] => {
            Some((u32::from_be_bytes(*width), u32::from_be_bytes(*height)))
        }
        _ => None,
    }
}

pub(super) fn check_size((width, height): (u32, u32)) -> Result<()> {
    if width == 0 || height == 0 {
        bail!(InvalidImage, "the picture is {width}x{height}; it needs at least one pixel");
    }
    let found = format_args!("the picture is {width}x{height}");
    IMAGE_PIXELS.check(u64::from(width) * u64::from(height), found, "scale it down")?;
    if width.max(height) > IMAGE_SIDE {
        bail!(
            LimitExceeded,
            "the picture is {width}x{height}, over the limit of {IMAGE_SIDE} pixels on a side; \
             cut it into parts"
        );
    }
    Ok(())
}

/// An allocation that fails ends the process, so a picture's large ones are tried first.
pub(super) fn check_memory(bytes: u64) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    if trial.try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX)).is_err() {
        bail!(
            LimitExceeded,
            "the picture needs {} MiB of memory, which is more than this process can have; scale it down",
            bytes >> 20
        );
    }
    // Or else the compiler may leave the trial out.
    std::hint::black_box(&mut trial);
    Ok(())
}

fn flatten(picture: &RgbaImage) -> RgbImage {
    let mut flat = RgbImage::new(picture.width(), picture.height());
    for (target, source) in flat.pixels_mut().zip(picture.pixels()) {
        target.0 = on_white(source.0);
    }
    flat
}

/// Rounds to the nearest level, which is what Pillow's `alpha_composite` comes to on white.
pub(super) fn on_white(pixel: [u8; 4]) -> [u8; 3] {
    let [red, green, blue, alpha] = pixel.map(u16::from);
    [red, green, blue].map(|level| 255 - (((255 - level) * alpha + 127) / 255) as u8)
}

fn truncated(format: Format) -> Error {
    error!(InvalidImage, "the {} picture is truncated; copy or download it again", format.name)
}

fn explain(format: Format, cause: &ImageError) -> Error {
    let name = format.name;
    match cause {
        ImageError::IoError(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            truncated(format)
        }
        ImageError::Limits(_) => error!(
            LimitExceeded,
            "the {name} picture claims more memory than the limit for decoding allows; \
             scale it down or save it again"
        ),
        ImageError::Unsupported(_) => error!(
            InvalidImage,
            "this kind of {name} picture cannot be read ({cause}); \
             save it as an ordinary JPEG or PNG"
        ),
        _ => damaged(format, cause.to_string().trim_end()),
    }
}

fn damaged(Format { name, .. }: Format, cause: &str) -> Error {
    error!(
        InvalidImage,
        "the {name} picture is damaged or truncated ({cause}); copy or download it again"
    )
}
