//! Telling a picture's format by its first bytes.

use ::image::ImageFormat;

use crate::error::{Result, bail};

const READABLE: &str = "JPEG, PNG, WebP, GIF, BMP, TIFF, PNM, HEIC, AVIF, JPEG XL and PDF";
/// How far into a file its signature is looked for. An SVG's may follow a prologue and comments.
const SIGNATURE_BYTES: usize = 1024;

/// A format that this build can decode.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// One that the `image` crate decodes, with its name.
    Web(ImageFormat, &'static str),
    Tiff,
    #[cfg(any(feature = "avif", feature = "heic"))]
    Heif(&'static str),
    #[cfg(feature = "jxl")]
    JpegXl,
    #[cfg(feature = "pdf")]
    Pdf,
}

impl Format {
    pub(super) fn of(bytes: &[u8]) -> Result<Self> {
        let start = &bytes[..bytes.len().min(SIGNATURE_BYTES)];
        let has_brand =
            |wanted: &[&[u8; 4]]| brands(start).iter().any(|brand| wanted.contains(&brand));
        Ok(match start {
            [] => bail!(InvalidImage, "the picture is empty (0 bytes); copy or download it again"),
            // AVIF comes first, because it lists HEIF's general brands as well.
            #[cfg(feature = "avif")]
            _ if has_brand(&[b"avif", b"avis"]) => Self::Heif("AVIF"),
            #[cfg(not(feature = "avif"))]
            _ if has_brand(&[b"avif", b"avis"]) => return not_built("AVIF", "avif"),
            #[cfg(feature = "heic")]
            _ if has_brand(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]) => Self::Heif("HEIC"),
            #[cfg(not(feature = "heic"))]
            _ if has_brand(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]) => {
                return not_built("HEIC", "heic");
            }
            #[cfg(feature = "jxl")]
            [0xFF, 0x0A, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => Self::JpegXl,
            #[cfg(not(feature = "jxl"))]
            [0xFF, 0x0A, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => {
                return not_built("JPEG XL", "jxl");
            }
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            [b'P', b'1'..=b'7', space, ..] if space.is_ascii_whitespace() => {
                Self::Web(ImageFormat::Pnm, "PNM")
            }
            _ => match (::image::guess_format(start), unreadable_format(start)) {
                (Ok(codec @ ImageFormat::Jpeg), _) => Self::Web(codec, "JPEG"),
                (Ok(codec @ ImageFormat::Png), _) => Self::Web(codec, "PNG"),
                (Ok(codec @ ImageFormat::WebP), _) => Self::Web(codec, "WebP"),
                (Ok(codec @ ImageFormat::Gif), _) => Self::Web(codec, "GIF"),
                (Ok(codec @ ImageFormat::Bmp), _) => Self::Web(codec, "BMP"),
                #[cfg(feature = "pdf")]
                _ if pdf_header(start).is_some() => Self::Pdf,
                #[cfg(not(feature = "pdf"))]
                _ if pdf_header(start).is_some() => return not_built("PDF", "pdf"),
                (_, Some((name, remedy))) => {
                    bail!(InvalidImage, "{name} files cannot be read; {remedy}")
                }
                (_, None) => bail!(
                    InvalidImage,
                    "this is not a picture in a format that can be read; those are {READABLE}"
                ),
            },
        })
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Web(_, name) => name,
            Self::Tiff => "TIFF",
            #[cfg(any(feature = "avif", feature = "heic"))]
            Self::Heif(name) => name,
            #[cfg(feature = "jxl")]
            Self::JpegXl => "JPEG XL",
            #[cfg(feature = "pdf")]
            Self::Pdf => "PDF",
        }
    }
}

#[cfg(not(all(feature = "avif", feature = "heic", feature = "jxl", feature = "pdf")))]
fn not_built(name: &str, feature: &str) -> Result<Format> {
    bail!(
        InvalidImage,
        "{name} files cannot be read by this build, which lacks the feature `{feature}`; \
         convert it to JPEG or PNG"
    )
}

/// Where a PDF starts. Web servers and mail gateways leave a few lines before that.
pub(super) fn pdf_header(bytes: &[u8]) -> Option<usize> {
    bytes.windows(5).take(SIGNATURE_BYTES).position(|window| window == b"%PDF-")
}

/// The name of a format that people often bring, and what to do about it.
fn unreadable_format(start: &[u8]) -> Option<(&'static str, &'static str)> {
    let contains = |text: &[u8]| start.windows(text.len()).any(|window| window == text);
    if start.starts_with(b"\0\0\0\x0CjP  ") || start.starts_with(b"\xFF\x4F\xFF\x51") {
        Some(("JPEG 2000", "convert it to PNG, for example with `opj_decompress`"))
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
