//! Pictures: decoding, orienting, resizing, tiling and normalising.

mod decode;
mod encoded;
mod format;
mod jpeg;
mod normalize;
mod resize;
#[cfg(test)]
mod tests;
mod tile;

pub(crate) use ::image::RgbImage;
pub use encoded::Image;
pub(crate) use normalize::Normalization;
pub(crate) use resize::{Filter, resize};
pub(crate) use tile::tiles;

const CHANNELS: usize = 3;
