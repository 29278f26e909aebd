//! What an animation shows, as its frames are drawn over one another.

use ::image::{RgbImage, RgbaImage, imageops};

use super::{Disposal, Frame};
use crate::error::Result;
use crate::image::bounds::{area, check_memory};
use crate::image::pixels::flatten;

pub(super) struct Canvas {
    pixels: RgbaImage,
    /// How many of the frames it has been through.
    pub(super) drawn: usize,
    /// What replaces the last frame, and where.
    replacement: Option<(RgbaImage, (u32, u32))>,
}

impl Canvas {
    /// Transparent: as in browsers, a file's background colour is not used.
    pub(super) fn new(size: (u32, u32)) -> Result<Self> {
        // Itself and a replacement, with four bytes a pixel, and a flat and a turned copy.
        check_memory((4 + 4 + 3 + 3) * area(size))?;
        Ok(Self { pixels: RgbaImage::new(size.0, size.1), drawn: 0, replacement: None })
    }

    /// What reaches past the edges is cut off.
    pub(super) fn draw(&mut self, source: &RgbaImage, frame: &Frame) {
        if let Some((pixels, (left, top))) = self.replacement.take() {
            imageops::replace(&mut self.pixels, &pixels, left.into(), top.into());
        }
        let (left, top) = frame.corner;
        let width = source.width().min(self.pixels.width().saturating_sub(left));
        let height = source.height().min(self.pixels.height().saturating_sub(top));
        let replacement = match frame.disposal {
            Disposal::Keep => None,
            Disposal::Clear => Some(RgbaImage::new(width, height)),
            Disposal::Restore => {
                Some(imageops::crop_imm(&self.pixels, left, top, width, height).to_image())
            }
        };
        self.replacement = replacement.map(|pixels| (pixels, frame.corner));
        let rows = self.pixels.rows_mut().skip(top as usize).zip(source.rows());
        for (below, above) in rows.flat_map(|(row, source)| row.skip(left as usize).zip(source)) {
            below.0 = if frame.blends { over(above.0, below.0) } else { above.0 };
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.pixels.len() + self.replacement.as_ref().map_or(0, |(pixels, _)| pixels.len())
    }

    pub(super) fn on_white(&self) -> RgbImage {
        flatten(&self.pixels)
    }
}

fn over(above: [u8; 4], below: [u8; 4]) -> [u8; 4] {
    match above[3] {
        0 => below,
        255 => above,
        alpha => {
            let shares = [255 * u32::from(alpha), u32::from(255 - alpha) * u32::from(below[3])];
            let whole = shares[0] + shares[1];
            let mix = |channel: usize| {
                let sum =
                    shares[0] * u32::from(above[channel]) + shares[1] * u32::from(below[channel]);
                ((sum + whole / 2) / whole) as u8
            };
            [mix(0), mix(1), mix(2), ((whole + 127) / 255) as u8]
        }
    }
}

#[cfg(test)]
mod tests {
    use ::image::{Pixel, Rgba};

    /// Encoders seldom blend partly transparent pixels, so no fixture does.
    #[test]
    fn blending_agrees_with_the_image_crates_within_its_truncation() {
        let alphas = || (0..=255).step_by(17);
        for (upper, lower) in alphas().flat_map(|upper| alphas().map(move |lower| (upper, lower))) {
            let (above, below) = ([250, 3, 128, upper], [10, 200, 77, lower]);
            let mut expected = Rgba(below);
            expected.blend(&Rgba(above));
            let mut pairs = super::over(above, below).into_iter().zip(expected.0);
            assert!(pairs.all(|(ours, theirs)| ours.abs_diff(theirs) <= 1), "{upper} {lower}");
        }
    }
}
