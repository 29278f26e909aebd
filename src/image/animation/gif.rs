//! The frames of a GIF.

use ::image::ImageFormat;

use super::{Container, Disposal, Frame, Index};
use crate::image::fault::{Decoded, Fault};

pub(super) const CONTAINER: Container = Container { codec: ImageFormat::Gif, index, still };

const EXTENSION: u8 = 0x21;
const CONTROL: u8 = 0xF9;
const IMAGE: u8 = 0x2C;
const TRAILER: u8 = 0x3B;
/// Flags, a delay of two bytes, and the transparent colour.
type Control = [u8; 4];

/// A frame's bytes take in the extensions before it.
fn index(file: &[u8], index: &mut Index) -> Decoded<()> {
    let mut at = 13 + palette_bytes(*file.get(10).ok_or(Fault::Truncated)?);
    index.shared = file.get(10..at).ok_or(Fault::Truncated)?.to_vec();
    let mut start = at;
    loop {
        let Some((control, image)) = next_image(file, &mut at)? else { return Ok(()) };
        let number = |at: usize| u32::from(u16::from_le_bytes([image[at], image[at + 1]]));
        let hundredths = u16::from_le_bytes([control[1], control[2]]);
        let (corner, size) = ((number(1), number(3)), (number(5), number(7)));
        index.add(Frame {
            corner,
            size,
            // Players take a delay of one hundredth for none.
            delay: if hundredths > 1 { f64::from(hundredths) / 100.0 } else { 0.0 },
            blends: control[0] & 1 != 0,
            disposal: match control[0] >> 2 & 7 {
                2 => Disposal::Clear,
                3 => Disposal::Restore,
                _ => Disposal::Keep,
            },
            bytes: start..at,
        })?;
        start = at;
    }
}

/// Moves `at` past the next image. Many files end without their trailer.
fn next_image<'a>(file: &'a [u8], at: &mut usize) -> Decoded<Option<(Control, &'a [u8])>> {
    let mut control = Control::default();
    loop {
        let start = *at;
        match file[start..] {
            [] | [TRAILER, ..] => return Ok(None),
            [0, ..] => *at += 1,
            [EXTENSION, ref rest @ ..] => {
                if let [CONTROL, 4, flags, low, high, colour, ..] = *rest {
                    control = [flags, low, high, colour];
                }
                *at = after_blocks(file, start + 2)?;
            }
            [IMAGE, ref rest @ ..] => {
                let flags = *rest.get(8).ok_or(Fault::Truncated)?;
                *at = after_blocks(file, start + 11 + palette_bytes(flags))?;
                return Ok(Some((control, &file[start..*at])));
            }
            _ => return Err(Fault::damaged("it has a block of no known kind")),
        }
    }
}

fn after_blocks(file: &[u8], mut at: usize) -> Decoded<usize> {
    while let length @ 1.. = usize::from(*file.get(at).ok_or(Fault::Truncated)?) {
        at += 1 + length;
    }
    Ok(at + 1)
}

fn palette_bytes(flags: u8) -> usize {
    if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) }
}

fn still(file: &[u8], index: &Index, frame: &Frame) -> Decoded<Vec<u8>> {
    let (control, image) =
        next_image(&file[frame.bytes.clone()], &mut 0).ok().flatten().expect("it was indexed");
    let head = [b"GIF89a", &image[5..9], &index.shared, &[EXTENSION, CONTROL, 4], &control, &[0]];
    Ok([&head.concat(), &[IMAGE, 0, 0, 0, 0][..], &image[5..], &[TRAILER]].concat())
}
