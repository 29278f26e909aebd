//! Checking the size and wholeness of a picture inside a page.

use hayro::hayro_interpret::Image;
use hayro::hayro_syntax::Filter;
use hayro::hayro_syntax::object::stream::ImageDecodeParams;
use hayro::hayro_syntax::object::{Dict, Stream};

use super::budget::Budget;
use super::streams::{self, Unpacked};
use crate::image::bounds::{area, check_size};
use crate::image::fault::{Decoded, Fault};
use crate::image::jpeg;
use crate::limits::{PDF_PAGE_BYTES, PDF_STREAM_BYTES};

const PIXELS_PER_STEP: u64 = 64;
/// Four inks of 16 bits.
const WIDEST_PIXEL_BYTES: u64 = 8;
const JPEG_2000_START: [u8; 4] = [0xFF, 0x4F, 0xFF, 0x51];
const JBIG2_PAGE_SEGMENT: u8 = 48;

pub(super) fn undecodable() -> Fault {
    Fault::damaged("a picture in the page cannot be decoded")
}

fn cut_short() -> Fault {
    Fault::damaged("a picture in the page is cut short")
}

pub(super) fn stated_size(picture: &Dict<'_>) -> Option<(u32, u32)> {
    let side = |short, long| picture.get(short).or_else(|| picture.get(long)).filter(|&it| it > 0);
    side("W", "Width").zip(side("H", "Height"))
}

/// The picture's stream, and those of its masks.
fn layers<'a>(image: &'a Image<'_, '_>) -> impl Iterator<Item = Stream<'a>> {
    let own: &Stream<'a> = match image {
        Image::Stencil(stencil) => stencil.stream(),
        Image::Raster(raster) => raster.stream(),
    };
    ["SMask", "Mask"].into_iter().filter_map(|key| own.dict().get(key)).chain([own.clone()])
}

pub(super) fn is_opaque(image: &Image<'_, '_>) -> bool {
    let Image::Raster(raster) = image else { return false };
    !["SMask", "Mask", "SMaskInData"].iter().any(|key| raster.stream().dict().contains_key(key))
}

/// Counts the picture by the size that the page states, and reads none of it.
pub(super) fn measure(
    image: &Image<'_, '_>,
    shown_pixels: u64,
    budget: &mut Budget,
) -> Decoded<()> {
    for layer in layers(image) {
        let size = stated_size(layer.dict()).ok_or_else(undecodable)?;
        check_size(size)?;
        budget.spend(area(size) / PIXELS_PER_STEP)?;
        budget.keep(4 * area(size).min(shown_pixels))?;
    }
    Ok(())
}

/// Decodes it on trial, since the renderer draws what it gets of a broken one, or nothing.
pub(super) fn check(image: &Image<'_, '_>, budget: &mut Budget) -> Decoded<()> {
    let mut bytes = 0;
    for layer in layers(image) {
        check_layer(&layer, &mut bytes, budget)?;
    }
    let mut rows = None;
    match image {
        Image::Stencil(stencil) => {
            stencil.with_stencil(|it, _| rows = Some((it.height, it.scale_factors.1)), None);
        }
        Image::Raster(raster) => {
            raster.with_rgba(|it, _| rows = Some((it.height(), it.scale_factors().1)), None);
        }
    }
    let (rows, scale) = rows.ok_or_else(undecodable)?;
    if (rows as f32 * scale).round() < image.height() as f32 {
        return Err(cut_short());
    }
    Ok(())
}

/// Adds the memory that decoding takes to `bytes`.
fn check_layer(layer: &Stream<'_>, bytes: &mut u64, budget: &mut Budget) -> Decoded<()> {
    let stated = stated_size(layer.dict()).ok_or_else(undecodable)?;
    let most = (area(stated) * WIDEST_PIXEL_BYTES).min(PDF_PAGE_BYTES.get() / 3);
    let Unpacked { bytes: data, handled, codec } =
        streams::unpack(layer, most.max(PDF_STREAM_BYTES))?;
    let filter = codec.as_ref().map(|(filter, _)| *filter);
    // A codec goes by its own header, whatever the page says.
    let (coded, pixel_bytes) = match codec {
        None => (Some(stated), if data.len() as u64 > area(stated) / 4 { 8 } else { 4 }),
        Some((Filter::DctDecode, _)) => {
            jpeg::check_coding(&data)?;
            (jpeg::size(&data), 8 + 2 * u64::from(jpeg::progressive_components(&data)))
        }
        Some((Filter::CcittFaxDecode, fax)) => {
            (Some((fax.get("Columns").unwrap_or(1728), stated.1)), 4)
        }
        Some((Filter::Jbig2Decode, _)) => (Some(jbig2_size(&data).unwrap_or(stated)), 4),
        Some(_) => {
            let (size, channels) = jpeg_2000_header(&data).ok_or_else(cut_short)?;
            (Some(size), 8 + 10 * channels)
        }
    };
    let coded = coded.ok_or_else(undecodable)?;
    check_size(coded)?;
    let unstated = area(coded).saturating_sub(area(stated));
    budget.spend(unstated / PIXELS_PER_STEP + handled / (8 * PIXELS_PER_STEP))?;
    *bytes += 2 * data.len() as u64 + pixel_bytes * (area(stated) + unstated);
    budget.borrow(*bytes)?;
    budget.check_memory()?;

    let is_whole = match filter {
        None => {
            let bits =
                ["BPC", "BitsPerComponent"].iter().find_map(|key| layer.dict().get::<u8>(key));
            let row = (u64::from(stated.0) * u64::from(bits.unwrap_or(1))).div_ceil(8);
            data.len() as u64 >= row * u64::from(stated.1)
        }
        Some(Filter::DctDecode) => jpeg::whole(&data).map(|_| true)?,
        Some(Filter::CcittFaxDecode) => {
            // Asked for indices, the decoder gives bits, and only the rows that it found.
            let wanted =
                ImageDecodeParams { is_indexed: true, height: coded.1, ..Default::default() };
            let length = area((coded.0.div_ceil(8), coded.1));
            layer.decoded_image(&wanted).is_ok_and(|fax| fax.data.len() as u64 >= length)
        }
        Some(_) => true,
    };
    if is_whole { Ok(()) } else { Err(cut_short()) }
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The size and the number of channels, if the codestream also has its end marker.
fn jpeg_2000_header(file: &[u8]) -> Option<((u32, u32), u64)> {
    let stream = &file[file.windows(4).position(|marks| marks == JPEG_2000_START)?..];
    stream.windows(2).rposition(|mark| mark == jpeg::END)?;
    let side = |at| word(stream, at)?.checked_sub(word(stream, at + 8)?);
    Some((side(8).zip(side(12))?, u64::from(word(stream, 40)? >> 16)))
}

/// From the first segment. A striped page may leave its height open.
fn jbig2_size(segments: &[u8]) -> Option<(u32, u32)> {
    let flags = *segments.get(4).filter(|&flags| flags & 63 == JBIG2_PAGE_SEGMENT)?;
    let at = if flags & 64 == 0 { 11 } else { 14 };
    word(segments, at).zip(word(segments, at + 4).filter(|&height| height != u32::MAX))
}
