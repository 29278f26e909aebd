//! The formats that the `image` crate decodes: JPEG, PNG, WebP, GIF, BMP and PNM.

use std::borrow::Cow;
use std::io::{self, Cursor};

use ::image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbImage};

use super::bounds::{area, check_memory, check_size};
use super::decode::Contents;
use super::fault::{Decoded, Fault};
use super::pixels::flatten;
use super::{CHANNELS, further_frames, jpeg, orientation, png};
use crate::error::error;

/// What a decoder may take beside the pixels, for metadata and its own buffers.
const WORKING_BYTES: u64 = 256 << 20;

pub(super) fn contents(codec: ImageFormat, bytes: &[u8]) -> Decoded<Contents> {
    // The PNG decoder refuses an absurd size without saying what it was.
    if let (ImageFormat::Png, Some(size)) = (codec, png::size(bytes)) {
        check_size(size)?;
    }
    if codec == ImageFormat::Jpeg {
        jpeg::check_coding(bytes)?;
    }
    let mut decoder = decoder(codec, bytes, WORKING_BYTES)?;
    check_size(decoder.dimensions())?;
    let orientation = match codec {
        ImageFormat::Png => png::orientation(bytes),
        ImageFormat::Jpeg | ImageFormat::WebP => (decoder.exif_metadata().ok().flatten())
            .and_then(|exif| orientation::in_exif(&exif))
            .or_else(|| orientation::in_xmp(&decoder.xmp_metadata().ok()??)),
        _ => None,
    };
    let has_more_frames = further_frames::has_more_frames(codec, bytes);
    Ok(Contents::one_page(decoder.dimensions(), orientation, has_more_frames))
}

pub(super) fn decode(codec: ImageFormat, bytes: &[u8]) -> Decoded<RgbImage> {
    let stored = decode_as_stored(codec, bytes)?;
    Ok(if stored.color().has_alpha() { flatten(&stored.into_rgba8()) } else { stored.into_rgb8() })
}

pub(super) fn decode_as_stored(codec: ImageFormat, bytes: &[u8]) -> Decoded<DynamicImage> {
    let bytes = if codec == ImageFormat::Jpeg { jpeg::whole(bytes)? } else { Cow::Borrowed(bytes) };
    let header = decoder(codec, &bytes, WORKING_BYTES)?;
    let (pixels, decoded_bytes) = (area(header.dimensions()), header.total_bytes());
    drop(header);
    // A progressive JPEG holds twice as much again while it is decoded, and others less.
    let components =
        if codec == ImageFormat::Jpeg { jpeg::progressive_components(&bytes) } else { 0 };
    check_memory(3 * decoded_bytes.max(pixels * u64::from(components).max(CHANNELS as u64)))?;
    let decoder = decoder(codec, &bytes, WORKING_BYTES + 2 * decoded_bytes)?;
    DynamicImage::from_decoder(decoder).map_err(explain)
}

fn decoder(codec: ImageFormat, bytes: &[u8], working_bytes: u64) -> Decoded<impl ImageDecoder> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(working_bytes);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), codec);
    reader.limits(limits);
    reader.into_decoder().map_err(explain)
}

fn explain(cause: ImageError) -> Fault {
    match cause {
        ImageError::IoError(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            Fault::Truncated
        }
        ImageError::Limits(_) => Fault::Other(error!(
            LimitExceeded,
            "the picture claims more memory than the limit for decoding allows; \
             scale it down or save it again"
        )),
        ImageError::Unsupported(_) => Fault::unsupported(cause),
        _ => Fault::damaged(cause),
    }
}
