//! Padding a picture to a grid, and cutting it into one.

use super::{CHANNELS, RgbImage};

/// The whole tiles of the given size, row by row. Pixels left at the right and bottom are dropped.
pub(crate) fn tiles(image: &RgbImage, width: u32, height: u32) -> Vec<RgbImage> {
    let columns = image.width().checked_div(width).unwrap_or(0) as usize;
    let rows = image.height().checked_div(height).unwrap_or(0) as usize;
    let stride = image.width() as usize * CHANNELS;
    let tile_stride = width as usize * CHANNELS;
    let cut = |index: usize| {
        let (top, left) = (index / columns * height as usize, index % columns * tile_stride);
        let mut tile = RgbImage::new(width, height);
        let source_rows = image.chunks_exact(stride).skip(top);
        for (target, source) in tile.chunks_exact_mut(tile_stride).zip(source_rows) {
            target.copy_from_slice(&source[left..left + tile_stride]);
        }
        tile
    };
    (0..rows * columns).map(cut).collect()
}

/// An odd pixel of padding goes to the right or the bottom.
pub(crate) fn centre_on_black(image: &RgbImage, width: u32, height: u32) -> RgbImage {
    let mut canvas = RgbImage::new(width, height);
    let [left, top] = [width - image.width(), height - image.height()].map(|spare| spare / 2);
    ::image::imageops::replace(&mut canvas, image, left.into(), top.into());
    canvas
}
