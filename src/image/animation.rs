//! Finding out, without decoding, whether frames follow the first.

use ::image::codecs::pnm::{PnmDecoder, SampleEncoding};
use ::image::{ImageDecoder, ImageFormat};

use super::png;

pub(super) fn has_more_frames(codec: ImageFormat, file: &[u8]) -> bool {
    match codec {
        ImageFormat::Png => in_png(file),
        ImageFormat::WebP => in_webp(file).is_some(),
        ImageFormat::Gif => in_gif(file).is_some(),
        ImageFormat::Pnm => in_pnm(file).is_some(),
        _ => false,
    }
}

/// Every frame but the first has its data in chunks of this type.
fn in_png(file: &[u8]) -> bool {
    png::chunks(file).any(|(kind, _)| kind == b"fdAT")
}

fn in_webp(file: &[u8]) -> Option<()> {
    let (mut rest, mut frames) = (file.get(12..)?, 0);
    while frames < 2 {
        let (kind, after) = rest.split_first_chunk::<4>()?;
        let (length, after) = after.split_first_chunk()?;
        frames += u32::from(kind == b"ANMF");
        rest = after.get(u32::from_le_bytes(*length).checked_next_multiple_of(2)? as usize..)?;
    }
    Some(())
}

fn in_gif(file: &[u8]) -> Option<()> {
    const EXTENSION: u8 = 0x21;
    const FRAME: u8 = 0x2C;
    let palette_bytes = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let (mut at, mut has_frame) = (13 + palette_bytes(*file.get(10)?), false);
    loop {
        at += match *file.get(at)? {
            EXTENSION => 2,
            FRAME if has_frame => return Some(()),
            FRAME => {
                has_frame = true;
                11 + palette_bytes(*file.get(at + 9)?)
            }
            _ => return None,
        };
        while let length @ 1.. = usize::from(*file.get(at)?) {
            at += 1 + length;
        }
        at += 1;
    }
}

/// A scanner's feeder, or a renderer of documents, writes one binary picture after another.
fn in_pnm(file: &[u8]) -> Option<()> {
    let decoder = PnmDecoder::new(file).ok()?;
    let (width, height) = decoder.dimensions();
    let row_bits = u64::from(width) * u64::from(decoder.original_color_type().bits_per_pixel());
    let length = usize::try_from(row_bits.div_ceil(8) * u64::from(height)).ok()?;
    let is_binary = decoder.subtype().sample_encoding() == SampleEncoding::Binary;
    let next = decoder.into_inner().0.get(length..)?.trim_ascii_start();
    (is_binary && matches!(next, [b'P', b'1'..=b'7', ..])).then_some(())
}
