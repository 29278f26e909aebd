//! Pictures and clips: decoding, orienting, resizing, tiling and normalising.

mod animation;
mod bounds;
mod decode;
mod fault;
mod file;
mod format;
mod further_frames;
#[cfg(any(feature = "avif", feature = "heic"))]
mod heif;
mod jpeg;
#[cfg(feature = "jxl")]
mod jxl;
mod normalize;
mod orientation;
#[cfg(feature = "pdf")]
mod pdf;
mod pixels;
mod png;
mod resize;
mod source;
#[cfg(test)]
mod tests;
mod tiff;
mod tile;
mod video;
mod web;
mod yuv;

pub(crate) use ::image::RgbImage;
pub(crate) use animation::Player;
pub(crate) use normalize::Normalization;
pub use pixels::PixelFormat;
pub(crate) use resize::{Filter, resize, resize_and_crop, resize_as_torchvision};
pub use source::Image;
pub(crate) use tile::{centre_on_black, tiles};
pub use video::Video;
pub use yuv::{YuvMatrix, YuvRange};

const CHANNELS: usize = 3;
