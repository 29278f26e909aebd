//! From luma and chroma to RGB.

use super::CHANNELS;

/// The weights by which a frame's luma and chroma were made from red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum YuvMatrix {
    /// Webcams, Android's cameras, JPEG and standard-definition video.
    Bt601,
    /// High-definition video.
    Bt709,
}

/// The levels that a frame's luma and chroma span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum YuvRange {
    /// Luma from 16 to 235, and chroma from 16 to 240, as in most video.
    Limited,
    /// From 0 to 255, as in JPEG and from Android's cameras.
    Full,
}

impl YuvMatrix {
    /// The shares of red and of blue in the luma.
    pub(super) fn shares(self) -> (f32, f32) {
        match self {
            Self::Bt601 => (0.299, 0.114),
            Self::Bt709 => (0.2126, 0.0722),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub(super) shares: (f32, f32),
    /// The luma of black, and from there to white.
    pub(super) luma: (f32, f32),
    /// The chroma of grey, and from there to either end.
    pub(super) chroma: (f32, f32),
}

impl Conversion {
    pub(super) fn new(shares: (f32, f32), range: YuvRange, bits: u32) -> Self {
        let step = (1u32 << bits) as f32 / 256.0;
        let highest = 256.0 * step - 1.0;
        let (luma, reach) = match range {
            YuvRange::Limited => ((16.0 * step, 219.0 * step), 112.0 * step),
            YuvRange::Full => ((0.0, highest), highest / 2.0),
        };
        Self { shares, luma, chroma: (128.0 * step, reach) }
    }

    /// From 0 for black to 1 for white.
    pub(super) fn brightness(&self, y: f32) -> f32 {
        (y - self.luma.0) / self.luma.1
    }

    pub(super) fn rgb(&self, [y, u, v]: [f32; 3]) -> [u8; CHANNELS] {
        let Self { shares: (red_share, blue_share), chroma: (grey, reach), .. } = *self;
        let luma = self.brightness(y);
        let red = luma + (v - grey) / reach * (1.0 - red_share);
        let blue = luma + (u - grey) / reach * (1.0 - blue_share);
        let green = (luma - red_share * red - blue_share * blue) / (1.0 - red_share - blue_share);
        [red, green, blue].map(level)
    }
}

/// The nearest of 256 levels. The cast clips what lies outside 0 to 1.
pub(super) fn level(share: f32) -> u8 {
    (share * 255.0 + 0.5) as u8
}
