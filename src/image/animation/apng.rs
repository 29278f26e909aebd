//! The frames of an animated PNG.

use ::image::ImageFormat;

use super::{Container, Disposal, Frame, Index, place_in};
use crate::image::fault::{Decoded, Fault};
use crate::image::png::{SIGNATURE_BYTES, chunks, chunks_from};

pub(super) const CONTAINER: Container = Container { codec: ImageFormat::Png, index, still };

const CHECKSUM_BYTES: usize = 4;
/// Of a palette with its transparency, which each frame's still repeats.
const MOST_SHARED_BYTES: usize = 2048;

/// A picture that comes before the first frame's control chunk is no part of the animation.
fn index(file: &[u8], index: &mut Index) -> Decoded<()> {
    let mut promised = 0;
    for (kind, data) in chunks(file) {
        let end = place_in(file, data).end + CHECKSUM_BYTES;
        match (kind, index.frames.last_mut()) {
            (b"acTL", _) => promised = data.first_chunk().map_or(0, |it| u32::from_be_bytes(*it)),
            (b"PLTE" | b"tRNS", _) if index.shared.len() + data.len() > MOST_SHARED_BYTES => {
                return Err(Fault::damaged("its palette is too long"));
            }
            (b"PLTE" | b"tRNS", _) => write_chunk(&mut index.shared, kind, data),
            (b"fcTL", _) => index.add(frame(data, end).ok_or(Fault::Truncated)?)?,
            (b"IDAT" | b"fdAT", Some(frame)) => frame.bytes.end = end,
            _ => {}
        }
    }
    let whole = index.frames.iter().filter(|frame| !frame.bytes.is_empty()).count();
    if whole < index.frames.len().max(promised as usize) { Err(Fault::Truncated) } else { Ok(()) }
}

/// Its data are yet to come, from `start` on.
fn frame(control: &[u8], start: usize) -> Option<Frame> {
    let control = control.first_chunk::<26>()?;
    let long = |at: usize| u32::from_be_bytes(std::array::from_fn(|byte| control[at + byte]));
    let short = |at: usize| f64::from(u16::from_be_bytes([control[at], control[at + 1]]));
    Some(Frame {
        size: (long(4), long(8)),
        corner: (long(12), long(16)),
        delay: short(20) / if short(22) > 0.0 { short(22) } else { 100.0 },
        disposal: match control[24] {
            1 => Disposal::Clear,
            2 => Disposal::Restore,
            _ => Disposal::Keep,
        },
        blends: control[25] == 1,
        bytes: start..start,
    })
}

fn still(file: &[u8], index: &Index, frame: &Frame) -> Decoded<Vec<u8>> {
    let mut still = file[..SIGNATURE_BYTES].to_vec();
    let coding = chunks(file).next().and_then(|(_, header)| header.get(8..)).unwrap_or_default();
    let [width, height] = [frame.size.0, frame.size.1].map(u32::to_be_bytes);
    write_chunk(&mut still, b"IHDR", &[&width, &height, coding].concat());
    still.extend(&index.shared);
    for (kind, data) in chunks_from(&file[frame.bytes.clone()]) {
        let place = place_in(file, data);
        let checksum = crc32fast::hash(&file[place.start - kind.len()..place.end]);
        if !file[place.end..].starts_with(&checksum.to_be_bytes()) {
            return Err(Fault::damaged("a checksum is wrong"));
        }
        match (kind, data) {
            // A sequence number comes first.
            (b"IDAT", data) | (b"fdAT", [_, _, _, _, data @ ..]) => {
                write_chunk(&mut still, b"IDAT", data);
            }
            _ => {}
        }
    }
    write_chunk(&mut still, b"IEND", &[]);
    Ok(still)
}

fn write_chunk(file: &mut Vec<u8>, kind: &[u8; 4], data: &[u8]) {
    file.extend((data.len() as u32).to_be_bytes());
    let start = file.len();
    file.extend(kind);
    file.extend(data);
    file.extend(crc32fast::hash(&file[start..]).to_be_bytes());
}
