//! HEIC and AVIF: one container, HEIF, around frames of two video codecs.

#[cfg(feature = "avif")]
mod av1;
mod boxes;
mod edits;
mod frame;
#[cfg(feature = "heic")]
mod hevc;
mod items;

use ::image::RgbImage;

use self::boxes::Fields;
use self::frame::Frame;
use self::items::{Item, Items};
use super::bounds::{area, check_memory, check_size, check_tiles};
use super::decode::Contents;
use super::fault::{Decoded, Fault};
use super::pixels::{on_white, premultiplied_on_white};

/// For each pixel: three planes of 16 bits, and the RGB before and after a turn.
const PICTURE_BYTES: u64 = 12;
/// For each pixel of a tile: such planes in the codec, for its filters, and in our copy.
const TILE_BYTES: u64 = 18;
/// Codecs round a frame up to whole blocks.
const BLOCK: u32 = 128;

pub(super) fn contents(bytes: &[u8]) -> Decoded<Contents> {
    let items = Items::read(bytes)?;
    check_size(items.primary()?.size()?)?;
    let (_, size) = edits::of(items.primary()?)?;
    Ok(Contents::one_page(size, None, items.has_more_pictures()))
}

pub(super) fn decode(bytes: &[u8]) -> Decoded<RgbImage> {
    let items = Items::read(bytes)?;
    let item = items.primary()?;
    let mut picture = assemble(&items, item)?.to_rgb()?;
    if let Some(alpha) = items.alpha_of(item) {
        if alpha.size()? != picture.dimensions() {
            return Err(Fault::unsupported("alpha of another size than its colours"));
        }
        let flatten = if item.is_premultiplied() { premultiplied_on_white } else { on_white };
        // Alpha has the full range, whatever its codec says.
        let alpha = Frame { is_full_range: true, ..assemble(&items, alpha)? };
        for (pixel, alpha) in picture.pixels_mut().zip(alpha.levels()) {
            pixel.0 = flatten([pixel[0], pixel[1], pixel[2], alpha]);
        }
    }
    Ok(edits::of(item)?.0.iter().fold(picture, |picture, edit| edit.apply(picture)))
}

/// The item's frame at its own size. Phones store a photo as a grid of tiles.
fn assemble(items: &Items<'_>, item: &Item<'_>) -> Decoded<Frame> {
    let size = item.size()?;
    let (tiles, columns) = if &item.kind == b"grid" {
        let &[_version, _flags, _rows, more_columns, ..] = &items.data(item)?[..] else {
            return Err(Fault::Truncated);
        };
        let tiles = item.referred(b"dimg").map(|id| items.get(id));
        (tiles.collect::<Decoded<_>>()?, u32::from(more_columns) + 1)
    } else {
        (vec![item], 1)
    };
    let uncovered = || Fault::damaged("its tiles do not cover it");
    let tile_size = tiles.first().ok_or_else(uncovered)?.size()?;
    check_tiles(size, tile_size)?;
    check_memory(PICTURE_BYTES * area(size) + TILE_BYTES * area(tile_size))?;
    let (across, down) = (size.0.div_ceil(tile_size.0), size.1.div_ceil(tile_size.1));
    if across > columns {
        return Err(uncovered());
    }
    let mut whole = None;
    for (row, column) in (0..down).flat_map(|row| (0..across).map(move |column| (row, column))) {
        let tile = tiles.get((row * columns + column) as usize).ok_or_else(uncovered)?;
        let frame = decode_tile(items, tile, tile_size)?;
        let corner = (column * tile_size.0, row * tile_size.1);
        whole.get_or_insert_with(|| frame.blank(size)).paste(&frame, tile_size, corner)?;
    }
    let mut whole = whole.ok_or_else(uncovered)?;
    // What the container says of the colours counts before what the codec does.
    let properties = item.properties.iter().chain(&tiles[0].properties);
    let mut colours = properties.filter(|(code, _)| code == b"colr");
    if let Some(mut colours) = colours.find_map(|(_, it)| it.0.strip_prefix(b"nclx").map(Fields)) {
        let _primaries_and_transfer = colours.u32()?;
        whole.matrix = colours.number(2)?;
        whole.is_full_range = colours.number(1)? & 0x80 != 0;
    }
    Ok(whole)
}

fn decode_tile(items: &Items<'_>, tile: &Item<'_>, (width, height): (u32, u32)) -> Decoded<Frame> {
    // The codec reads the size from its own data, which could claim any.
    let most_pixels = area((width.saturating_add(BLOCK), height.saturating_add(BLOCK)));
    match &tile.kind {
        #[cfg(feature = "avif")]
        b"av01" => av1::decode(&items.data(tile)?, most_pixels),
        #[cfg(feature = "heic")]
        b"hvc1" => {
            let setup = tile.property(b"hvcC").ok_or_else(|| Fault::damaged("it has no hvcC box"));
            hevc::decode(setup?, &items.data(tile)?, most_pixels)
        }
        kind => Err(Fault::unsupported(format_args!("an item of type {}", kind.escape_ascii()))),
    }
}
