//! What a PNG's chunks say beside the pixels. The decoder does not look past those for metadata.

use std::borrow::Cow;
use std::io::Read;

use ::image::metadata::Orientation;
use flate2::bufread::ZlibDecoder;

use super::orientation::{in_exif, in_xmp};

pub(super) const SIGNATURE_BYTES: usize = 8;
/// Compressed text is read this far. The orientation comes early in it.
const TEXT_BYTES: u64 = 1 << 20;

/// Each chunk's type and data.
pub(super) fn chunks(file: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    chunks_from(file.get(SIGNATURE_BYTES..).unwrap_or_default())
}

pub(super) fn chunks_from(mut rest: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        let (kind, after) = after.split_first_chunk()?;
        let (data, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        let (_checksum, after) = after.split_first_chunk::<4>()?;
        rest = after;
        (kind != b"IEND").then_some((kind, data))
    })
}

pub(super) fn size(file: &[u8]) -> Option<(u32, u32)> {
    match chunks(file).next().map(|(kind, data)| (kind, data.as_chunks().0))? {
        (b"IHDR", [width, height, ..]) => {
            Some((u32::from_be_bytes(*width), u32::from_be_bytes(*height)))
        }
        _ => None,
    }
}

pub(super) fn orientation(file: &[u8]) -> Option<Orientation> {
    (chunks(file).find(|chunk| chunk.0 == b"eXIf").and_then(|(_, exif)| in_exif(exif)))
        .or_else(|| in_exif(&raw_profile(file, "exif")?))
        .or_else(|| in_exif(&raw_profile(file, "APP1")?))
        .or_else(|| in_xmp(&text(file, "XML:com.adobe.xmp")?))
        .or_else(|| in_xmp(&raw_profile(file, "xmp")?))
}

/// ImageMagick's form of metadata: the name, the length, then lines of hexadecimal digits.
fn raw_profile(file: &[u8], name: &str) -> Option<Vec<u8>> {
    let text = text(file, &format!("Raw profile type {name}"))?;
    let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let digits = Vec::from_iter(words.skip(2).flatten().copied());
    hex::decode(&digits[..digits.len() & !1]).ok()
}

fn text<'a>(file: &'a [u8], keyword: &str) -> Option<Cow<'a, [u8]>> {
    let (is_compressed, text) = chunks(file).find_map(|(kind, data)| {
        match (kind, data.strip_prefix(keyword.as_bytes())?.strip_prefix(b"\0")?) {
            (b"tEXt", text) => Some((false, text)),
            (b"zTXt", [_method, text @ ..]) => Some((true, text)),
            // A language and a translated keyword come first.
            (b"iTXt", [flag, _method, rest @ ..]) => {
                Some((*flag != 0, rest.splitn(3, |&byte| byte == 0).nth(2)?))
            }
            _ => None,
        }
    })?;
    if !is_compressed {
        return Some(Cow::Borrowed(text));
    }
    let mut inflated = Vec::new();
    ZlibDecoder::new(text).take(TEXT_BYTES).read_to_end(&mut inflated).ok()?;
    Some(Cow::Owned(inflated))
}
