//! The frames of an animated WebP.

use ::image::ImageFormat;

use super::{Container, Disposal, Frame, Index, place_in};
use crate::image::fault::{Decoded, Fault};

pub(super) const CONTAINER: Container = Container { codec: ImageFormat::WebP, index, still };

fn index(file: &[u8], index: &mut Index) -> Decoded<()> {
    let (_, riff, _) = chunk(file).ok_or(Fault::Truncated)?;
    let mut rest = riff.get(4..).unwrap_or_default();
    while !rest.is_empty() {
        let (kind, data, after) = chunk(rest).ok_or(Fault::Truncated)?;
        rest = after;
        if kind != b"ANMF" {
            continue;
        }
        let (head, picture) = data.split_first_chunk::<16>().ok_or(Fault::Truncated)?;
        let number = |at: usize| u32::from_le_bytes([head[at], head[at + 1], head[at + 2], 0]);
        index.add(Frame {
            corner: (2 * number(0), 2 * number(3)),
            size: (1 + number(6), 1 + number(9)),
            delay: f64::from(number(12)) / 1000.0,
            blends: head[15] & 2 == 0 && may_have_alpha(picture),
            disposal: if head[15] & 1 == 0 { Disposal::Keep } else { Disposal::Clear },
            bytes: place_in(file, picture),
        })?;
    }
    Ok(())
}

/// Its type, its data, and what follows.
fn chunk(bytes: &[u8]) -> Option<(&[u8; 4], &[u8], &[u8])> {
    let (kind, after) = bytes.split_first_chunk()?;
    let (length, after) = after.split_first_chunk()?;
    let (data, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((kind, data, after.get(data.len() % 2..).unwrap_or_default()))
}

fn may_have_alpha(picture: &[u8]) -> bool {
    !picture.starts_with(b"VP8 ")
}

fn still(file: &[u8], _: &Index, frame: &Frame) -> Decoded<Vec<u8>> {
    const HAS_ALPHA: u32 = 0x10;
    let picture = &file[frame.bytes.clone()];
    let flags = if may_have_alpha(picture) { HAS_ALPHA } else { 0 }.to_le_bytes();
    let [width, height] = [frame.size.0, frame.size.1].map(|side| (side - 1).to_le_bytes());
    let body = [b"WEBPVP8X\x0A\0\0\0", &flags[..], &width[..3], &height[..3], picture].concat();
    Ok([b"RIFF", &(body.len() as u32).to_le_bytes()[..], &body].concat())
}
