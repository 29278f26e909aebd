//! Pictures: decoding, orienting, resizing, tiling and normalising.

mod decode;
mod format;
mod jpeg;
mod normalize;
mod pixels;
mod resize;
mod source;
#[cfg(test)]
mod tests;
mod tile;

pub(crate) use ::image::RgbImage;
pub(crate) use normalize::Normalization;
pub use pixels::PixelFormat;
pub(crate) use resize::{Filter, resize, resize_and_crop};
pub use source::Image;
pub(crate) use tile::{centre_on_black, tiles};

const CHANNELS: usize = 3;
