//! From pixels to the numbers that a vision tower takes.

use std::array;

use ndarray::{Array2, Array3, Axis, concatenate};

use super::{CHANNELS, RgbImage};
use crate::checkpoint::Config;
use crate::error::Result;

/// `(level * scale - mean) / std`, channel by channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Normalization {
    pub(crate) scale: f64,
    pub(crate) mean: [f32; 3],
    pub(crate) std: [f32; 3],
}

impl Normalization {
    /// Levels into -1..=1.
    pub(crate) const HALF: Self = Self { scale: 1.0 / 255.0, mean: [0.5; 3], std: [0.5; 3] };

    pub(crate) const IMAGENET: Self =
        Self { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], ..Self::HALF };
    pub(crate) const CLIP: Self = Self {
        mean: [0.481_454_66, 0.457_827_5, 0.408_210_73],
        std: [0.268_629_54, 0.261_302_6, 0.275_777_1],
        ..Self::HALF
    };

    /// From the keys of transformers' image processors.
    pub(crate) fn from_config(processor: &Config, default: Self) -> Result<Self> {
        let mut chosen = Self { scale: 1.0, mean: [0.0; 3], std: [1.0; 3] };
        if processor.get_or("do_rescale", true)? {
            chosen.scale = processor.get_or("rescale_factor", default.scale)?;
        }
        if processor.get_or("do_normalize", true)? {
            chosen.mean = processor.get_or("image_mean", default.mean)?;
            chosen.std = processor.get_or("image_std", default.std)?;
        }
        Ok(chosen)
    }

    /// `[3, height, width]`.
    pub(crate) fn planes(&self, image: &RgbImage) -> Array3<f32> {
        let mut planes = Array3::zeros((CHANNELS, image.height() as usize, image.width() as usize));
        let pixels = image.as_chunks::<CHANNELS>().0;
        for (channel, mut plane) in planes.outer_iter_mut().enumerate() {
            let table = self.table(channel);
            let values = plane.as_slice_mut().expect("a new array is contiguous");
            for (value, pixel) in values.iter_mut().zip(pixels) {
                *value = table[usize::from(pixel[channel])];
            }
        }
        planes
    }

    /// One row for each whole patch, row by row. Columns go by channel, then y, then x, as a
    /// flattened convolution weight does. Pixels left at the right and bottom are dropped.
    pub(crate) fn patches(&self, image: &RgbImage, patch: usize) -> Array2<f32> {
        let width = image.width() as usize;
        let columns = width.checked_div(patch).unwrap_or(0);
        let rows = (image.height() as usize).checked_div(patch).unwrap_or(0);
        let tables: [_; CHANNELS] = array::from_fn(|channel| self.table(channel));
        let pixels = image.as_chunks::<CHANNELS>().0;
        let mut patches = Array2::zeros((rows * columns, CHANNELS * patch * patch));
        for (index, mut values) in patches.outer_iter_mut().enumerate() {
            let corner = (index / columns * width + index % columns) * patch;
            let values = values.as_slice_mut().expect("a new array is contiguous");
            for (line, values) in values.chunks_exact_mut(patch).enumerate() {
                let (channel, y) = (line / patch, line % patch);
                for (value, pixel) in values.iter_mut().zip(&pixels[corner + y * width..]) {
                    *value = tables[channel][usize::from(pixel[channel])];
                }
            }
        }
        patches
    }

    /// As [`patches`](Self::patches), after one of zeros that a tower makes its class token.
    pub(crate) fn patches_after_a_blank(&self, image: &RgbImage, patch: usize) -> Array2<f32> {
        let patches = self.patches(image, patch);
        concatenate![Axis(0), Array2::zeros((1, patches.ncols())), patches]
    }

    /// The value of each level. transformers scales in `f64` and does the rest in `f32`.
    fn table(&self, channel: usize) -> [f32; 256] {
        array::from_fn(|level| {
            ((level as f64 * self.scale) as f32 - self.mean[channel]) / self.std[channel]
        })
    }
}
