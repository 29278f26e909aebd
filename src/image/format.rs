//! Telling a picture's format by its first bytes.

use ::image::ImageFormat;

use crate::error::{Result, bail};

const READABLE: &str = "JPEG, PNG, WebP, GIF, BMP and TIFF";
/// How far into a file its signature is looked for. An SVG's may follow a prologue and comments.
const SIGNATURE_BYTES: usize = 1024;

/// A format that can be decoded.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub(super) codec: ImageFormat,
    pub(super) name: &'static str,
}

impl Format {
    pub(super) fn of(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            bail!(InvalidImage, "the picture is empty (0 bytes); copy or download it again");
        }
        let (codec, name) = match ::image::guess_format(bytes) {
            Ok(codec @ ImageFormat::Jpeg) => (codec, "JPEG"),
            Ok(codec @ ImageFormat::Png) => (codec, "PNG"),
            Ok(codec @ ImageFormat::WebP) => (codec, "WebP"),
            Ok(codec @ ImageFormat::Gif) => (codec, "GIF"),
            Ok(codec @ ImageFormat::Bmp) => (codec, "BMP"),
            Ok(codec @ ImageFormat::Tiff) => (codec, "TIFF"),
            // BigTIFF, which the decoder reads but the guess does not know.
            _ if bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+") => {
                (ImageFormat::Tiff, "TIFF")
            }
            _ => match unreadable_format(&bytes[..bytes.len().min(SIGNATURE_BYTES)]) {
                Some((name, remedy)) => {
                    bail!(InvalidImage, "{name} files cannot be read; {remedy}")
                }
                None => bail!(
                    InvalidImage,
                    "this is not a picture in a format that can be read; those are {READABLE}"
                ),
            },
        };
        Ok(Self { codec, name })
    }
}

/// The name of a format that people often bring, and what to do about it.
fn unreadable_format(start: &[u8]) -> Option<(&'static str, &'static str)> {
    let contains = |text: &[u8]| start.windows(text.len()).any(|window| window == text);
    let has_brand = |wanted: &[&[u8; 4]]| brands(start).iter().any(|brand| wanted.contains(&brand));
    // AVIF comes first, because it lists HEIF's general brands as well.
    if has_brand(&[b"avif", b"avis"]) {
        Some(("AVIF", "convert it to JPEG or PNG, for example with `avifdec`"))
    } else if has_brand(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]) {
        Some(("HEIC", "convert it to JPEG or PNG, for example with `heif-convert`"))
    } else if start.starts_with(b"%PDF-") {
        Some(("PDF", "render each page to PNG, for example with `pdftoppm -png`"))
    } else if contains(b"<svg") && !contains(b"<html") {
        Some(("SVG", "render it to PNG, for example with `rsvg-convert`"))
    } else {
        None
    }
}

/// The four-letter codes in the box that opens an ISO media file.
fn brands(start: &[u8]) -> &[[u8; 4]] {
    match start.as_chunks().0 {
        [length, [b'f', b't', b'y', b'p'], rest @ ..] => {
            let count = (u32::from_be_bytes(*length) as usize / 4).saturating_sub(2);
            &rest[..count.min(rest.len())]
        }
        _ => &[],
    }
}
