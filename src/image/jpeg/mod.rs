//! Finding out whether a JPEG is whole. It has no checksum, and decoders paint over what is missing.
//!
//! Its blocks have no marks between them either, so lost or zeroed bytes show in their count: the
//! codes of a sound scan add up to exactly its blocks.

mod bits;
mod scan;

use std::borrow::Cow;

use ::image::RgbImage;
use ::image::codecs::jpeg::JpegEncoder;

use self::bits::Table;
use self::scan::Frame;
use super::fault::{Decoded, Fault};

const MARKER: u8 = 0xFF;
const HUFFMAN_TABLES: u8 = 0xC4;
const END_OF_IMAGE: u8 = 0xD9;
const START_OF_SCAN: u8 = 0xDA;
const RESTART_INTERVAL: u8 = 0xDD;
pub(super) const START: [u8; 2] = [MARKER, 0xD8];
pub(super) const END: [u8; 2] = [MARKER, END_OF_IMAGE];

fn starts_frame(marker: u8) -> bool {
    matches!(marker, 0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF)
}

/// The segments before the first scan, each with its marker.
pub(super) fn headers(mut file: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || next_segment(&mut file))
        .take_while(|&(marker, _)| marker != START_OF_SCAN && marker != END_OF_IMAGE)
}

#[cfg(feature = "pdf")]
pub(super) fn size(file: &[u8]) -> Option<(u32, u32)> {
    let (_, frame) = headers(file).find(|&(marker, _)| starts_frame(marker))?;
    let side = |at| Some(u16::from_be_bytes(*frame.get(at..)?.first_chunk()?).into());
    side(3).zip(side(1))
}

/// A progressive picture's decoder holds all the coefficients of this many components.
pub(super) fn progressive_components(file: &[u8]) -> u8 {
    match headers(file).find(|&(marker, _)| starts_frame(marker)) {
        Some((0xC2, &[_, _, _, _, _, count, ..])) => count,
        _ => 0,
    }
}

/// Names the rare codings, which the decoder would call damaged.
pub(super) fn check_coding(file: &[u8]) -> Decoded<()> {
    match headers(file).find(|&(marker, _)| starts_frame(marker)) {
        Some((0xC5..=0xC7 | 0xCD..=0xCF, _)) => Err(Fault::unsupported("hierarchical coding")),
        Some((0xC9..=0xCB, _)) => Err(Fault::unsupported("arithmetic coding")),
        Some((_, [bits @ (12 | 16), ..])) => {
            Err(Fault::unsupported(format_args!("samples of {bits} bits")))
        }
        Some((_, [_, _, _, _, _, _, components @ ..])) => {
            match components.as_chunks().0.iter().find(|[_, sampling, _]| sampling >> 4 == 3) {
                Some([_, sampling, _]) => {
                    Err(Fault::unsupported(format_args!("3x{} sampling", sampling & 15)))
                }
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// The file, with an end marker if only that was missing. What follows the last block is ignored:
/// phones put videos and depth maps there. The caller has checked the picture's size.
pub(super) fn whole(file: &[u8]) -> Decoded<Cow<'_, [u8]>> {
    let mut rest = file;
    let mut frame = None;
    let mut tables: [Option<Table>; 8] = Default::default();
    let mut restart_interval = 0;
    while let Some((marker, segment)) = next_segment(&mut rest) {
        match (marker, segment) {
            (0xC0..=0xC2, _) if frame.is_none() => {
                frame = Some(Frame::new(segment, marker == 0xC2, file.len())?);
            }
            (HUFFMAN_TABLES, _) => Table::read_all(segment, &mut tables)?,
            (RESTART_INTERVAL, &[high, low]) => restart_interval = u16::from_be_bytes([high, low]),
            (START_OF_SCAN, _) => {
                if tables.iter().all(Option::is_none) {
                    read_standard_tables(&mut tables)?;
                }
                let Some(frame) = &mut frame else { return by_its_end_marker(file, rest) };
                let Some(length) = frame.scan(segment, &tables, restart_interval, rest)? else {
                    return by_its_end_marker(file, rest);
                };
                rest = &rest[length..];
                if frame.is_finished() {
                    return Ok(match rest.starts_with(&END) {
                        true => Cow::Borrowed(file),
                        false => Cow::Owned([&file[..file.len() - rest.len()], &END].concat()),
                    });
                }
            }
            // A progressive picture need not send its finest bits.
            (END_OF_IMAGE, _) if frame.as_ref().is_some_and(Frame::has_every_component) => {
                return Ok(Cow::Borrowed(file));
            }
            (END_OF_IMAGE, _) => return Err(Fault::damaged("a scan is missing")),
            _ => {}
        }
    }
    Err(Fault::Truncated)
}

/// A webcam's frames leave out the tables of T.81 annex K, which the encoder puts in every file.
fn read_standard_tables(tables: &mut [Option<Table>; 8]) -> Decoded<()> {
    let mut file = Vec::new();
    JpegEncoder::new(&mut file).encode_image(&RgbImage::new(1, 1)).map_err(Fault::damaged)?;
    headers(&file)
        .filter(|&(marker, _)| marker == HUFFMAN_TABLES)
        .try_for_each(|(_, segment)| Table::read_all(segment, tables))
}

/// For scans whose blocks cannot be counted, such as lossless ones.
fn by_its_end_marker<'a>(file: &'a [u8], mut rest: &[u8]) -> Decoded<Cow<'a, [u8]>> {
    let mut segments = std::iter::from_fn(|| next_segment(&mut rest));
    let has_end = segments.any(|(marker, _)| marker == END_OF_IMAGE);
    if has_end { Ok(Cow::Borrowed(file)) } else { Err(Fault::Truncated) }
}

/// Segments are skipped by their length, because a thumbnail inside one has markers of its own.
fn next_segment<'a>(rest: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    loop {
        *rest = &rest[rest.iter().position(|&byte| byte == MARKER)? + 1..];
        match **rest {
            [END_OF_IMAGE, ..] => return Some((END_OF_IMAGE, &[])),
            // Escaped data, padding, and the markers that have no segment.
            [0x00 | 0x01 | 0xD0..=0xD8 | MARKER, ..] => {}
            [marker, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low])).max(2);
                return Some((marker, &rest.split_off(..1 + length)?[3..]));
            }
            _ => return None,
        }
    }
}
