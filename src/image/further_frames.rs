//! Finding out, without decoding, whether frames follow the first.

use ::image::codecs::pnm::{PnmDecoder, SampleEncoding};
use ::image::{ImageDecoder, ImageFormat};

use super::{jpeg, png, tiff};

pub(super) fn has_more_frames(codec: ImageFormat, file: &[u8]) -> bool {
    match codec {
        ImageFormat::Jpeg => in_jpeg(file).is_some(),
        ImageFormat::Png => in_png(file),
        ImageFormat::WebP => in_webp(file).is_some(),
        ImageFormat::Gif => in_gif(file).is_some(),
        ImageFormat::Pnm => in_pnm(file).is_some(),
        _ => false,
    }
}

/// An MPO lists its pictures in an index. Cameras list thumbnails and gain maps there too.
fn in_jpeg(file: &[u8]) -> Option<()> {
    const INDEX: u8 = 0xE2;
    const UNDEFINED: u64 = 0;
    const VIEWS: std::ops::Range<u64> = 0x02_0000..0x04_0000;
    /// Each may take a search through the file.
    const MOST_PICTURES: usize = 16;
    let index = (jpeg::headers(file).filter(|&(marker, _)| marker == INDEX))
        .find_map(|(_, segment)| segment.strip_prefix(b"MPF\0"))?;
    let from_index = &file[index.as_ptr().addr() - file.as_ptr().addr()..];
    tiff::listed_pictures(index)?.skip(1).take(MOST_PICTURES).find_map(|(kind, offset)| {
        let picture = from_index.get(usize::try_from(offset).ok()?..)?;
        let is_frame = picture.starts_with(&jpeg::START)
            && (VIEWS.contains(&kind) || kind == UNDEFINED && !is_auxiliary(picture));
        is_frame.then_some(())
    })
}

/// Gain maps, depth maps and mattes often have no type in the index, and only their metadata tells.
fn is_auxiliary(picture: &[u8]) -> bool {
    const NAMES: [&[u8]; 4] =
        [b"hdr-gain-map", b"HDRGainMap", b"iso:ts:21496", b"AuxiliaryImageType"];
    jpeg::headers(picture).take(16).any(|(_, segment)| {
        NAMES.iter().any(|name| segment.windows(name.len()).any(|text| text == *name))
    })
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
