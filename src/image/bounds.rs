//! The checks that come before a picture's memory is taken.

use super::fault::{Decoded, Fault};
use crate::error::{Result, bail};
use crate::limits::{IMAGE_BYTES, IMAGE_PIXELS, IMAGE_SIDE, VIDEO_FRAMES};

pub(super) fn area((width, height): (u32, u32)) -> u64 {
    u64::from(width) * u64::from(height)
}

pub(super) fn check_length(bytes: u64) -> Result<()> {
    let found = format_args!("the picture has {bytes} bytes");
    IMAGE_BYTES.check(bytes, found, "scale it down or save it as JPEG")
}

pub(super) fn check_size((width, height): (u32, u32)) -> Result<()> {
    if width == 0 || height == 0 {
        bail!(InvalidImage, "the picture is {width}x{height}; it needs at least one pixel");
    }
    let found = format_args!("the picture is {width}x{height}");
    IMAGE_PIXELS.check(area((width, height)), found, "scale it down")?;
    if width.max(height) > IMAGE_SIDE {
        bail!(
            LimitExceeded,
            "the picture is {width}x{height}, over the limit of {IMAGE_SIDE} pixels on a side; \
             cut it into parts"
        );
    }
    Ok(())
}

pub(super) fn check_frame_count(frames: usize) -> Result<()> {
    let found = format_args!("the clip has {frames} frames or more");
    VIDEO_FRAMES.check(frames as u64, found, "cut it shorter or give fewer frames a second")
}

/// An allocation that fails ends the process, so a picture's large ones are tried first.
pub(super) fn check_memory(bytes: u64) -> Result<()> {
    crate::limits::memory::check_memory(bytes, "the picture", "scale it down")
}

/// Tiles are decoded whole, so those that reach far past the edges would get round the limits.
pub(super) fn check_tiles(size: (u32, u32), tile: (u32, u32)) -> Decoded<()> {
    const LARGEST_USUAL_TILE: u64 = 4096 * 4096;
    if tile.0 == 0 || tile.1 == 0 {
        return Err(Fault::damaged("its tiles are empty"));
    }
    let count = area((size.0.div_ceil(tile.0), size.1.div_ceil(tile.1)));
    if tile.0.max(tile.1) > IMAGE_SIDE
        || count.saturating_mul(area(tile)) > 4 * area(size) + LARGEST_USUAL_TILE
    {
        let (width, height) = tile;
        return Err(Fault::unsupported(format_args!(
            "tiles of {width}x{height}, far over its size"
        )));
    }
    Ok(())
}
