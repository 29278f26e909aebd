//! What a page's samples mean.

use super::compression::Compression;
use super::directory::{Directory, Tag};
use super::layout::{Layout, Predictor};
use super::samples::Scale;
use crate::image::fault::{Decoded, Fault};
use crate::image::pixels::{on_white, premultiplied_on_white};
use crate::image::yuv::{Conversion, YuvMatrix, YuvRange};

pub(super) struct Colours {
    model: Model,
    /// Which sample is alpha, and whether the others are multiplied by it.
    alpha: Option<(usize, bool)>,
    /// The pixels across and down that share their chroma, if several do.
    pub(super) subsampling: Option<(usize, usize)>,
}

enum Model {
    WhiteIsZero,
    BlackIsZero,
    Rgb,
    Palette(Vec<[u8; 3]>),
    Cmyk,
    YCbCr(Conversion),
}

impl Colours {
    pub(super) fn of(directory: Directory<'_>, layout: &Layout<'_>) -> Decoded<Self> {
        let is_jpeg = matches!(layout.compression, Compression::Jpeg { .. });
        let usual = if layout.samples < 3 { 0 } else { 2 };
        let (model, count) = match directory.get(Tag::PhotometricInterpretation)?.unwrap_or(usual) {
            0 => (Model::WhiteIsZero, 1),
            1 | 4 => (Model::BlackIsZero, 1),
            6 if layout.samples == 1 => (Model::BlackIsZero, 1),
            2 => (Model::Rgb, 3),
            3 => (Model::Palette(palette(directory, layout)?), 1),
            5 if layout.samples >= 4 && directory.get(Tag::InkSet)? != Some(2) => (Model::Cmyk, 4),
            5 => return Err(Fault::unsupported("inks other than CMYK")),
            6 if is_jpeg && layout.planes == 1 => (Model::Rgb, 3),
            6 => (Model::YCbCr(ycbcr(directory, layout)?), 3),
            8..=10 => return Err(Fault::unsupported("Lab colours")),
            32803 | 34892 => return Err(Fault::unsupported("a camera's raw data")),
            code => {
                return Err(Fault::unsupported(format_args!("photometric interpretation {code}")));
            }
        };
        let extra = (layout.samples.checked_sub(count))
            .ok_or_else(|| Fault::damaged("its pixels have too few samples for their colours"))?;
        let kinds = directory.values(Tag::ExtraSamples)?;
        // One extra sample that is not described is alpha in practice.
        let alpha = (0..extra).find_map(|index| match kinds.get(index) {
            Some(1) => Some((count + index, true)),
            Some(2) => Some((count + index, false)),
            None if extra == 1 => Some((count, false)),
            _ => None,
        });
        let subsampling =
            if let Model::YCbCr(_) = model { subsampling(directory, layout)? } else { None };
        Ok(Self { model, alpha, subsampling })
    }

    /// A sensor's 10 to 14 bits are often stored in 16, and only `MaxSampleValue` says so. It may
    /// also be just the brightest pixel, so it is rounded up to a whole number of bits.
    pub(super) fn sensor_white(
        &self,
        directory: Directory<'_>,
        layout: &Layout<'_>,
    ) -> Decoded<Option<u64>> {
        let is_plain = matches!(self.model, Model::WhiteIsZero | Model::BlackIsZero | Model::Rgb);
        if !is_plain || layout.is_float || layout.bits <= 8 {
            return Ok(None);
        }
        let highest = directory.values(Tag::MaxSampleValue)?.iter().take(layout.samples).max();
        let bits = highest.and_then(u64::checked_ilog2).map(|log| log + 1);
        Ok(bits.filter(|bits| (8..layout.bits).contains(bits)).map(|bits| (1 << bits) - 1))
    }

    /// `sample` gives the pixel's samples by their index.
    pub(super) fn rgb(&self, scale: Scale, sample: impl Fn(usize) -> u64) -> [u8; 3] {
        let level = |index| scale.level(sample(index));
        let [red, green, blue] = match &self.model {
            Model::WhiteIsZero => [255 - level(0); 3],
            Model::BlackIsZero => [level(0); 3],
            Model::Rgb => [level(0), level(1), level(2)],
            Model::Palette(colours) => colours[sample(0) as usize],
            Model::Cmyk => {
                let paper = u32::from(255 - level(3));
                [0, 1, 2].map(|ink| (paper - (u32::from(level(ink)) * paper + 127) / 255) as u8)
            }
            Model::YCbCr(conversion) => conversion.rgb([0, 1, 2].map(|index| sample(index) as f32)),
        };
        match self.alpha {
            None => [red, green, blue],
            // Inks that are multiplied by alpha already lie on white paper.
            Some((_, true)) if matches!(self.model, Model::Cmyk | Model::WhiteIsZero) => {
                [red, green, blue]
            }
            Some((index, true)) => premultiplied_on_white([red, green, blue, level(index)]),
            Some((index, false)) => on_white([red, green, blue, level(index)]),
        }
    }
}

fn palette(directory: Directory<'_>, layout: &Layout<'_>) -> Decoded<Vec<[u8; 3]>> {
    let map = directory.values(Tag::ColorMap)?;
    let count = map.len() / 3;
    if layout.is_float || layout.bits > 16 || count < 1 << layout.bits {
        return Err(Fault::damaged("its palette is too short"));
    }
    // The levels should have 16 bits, but old writers stored 8.
    let shift = if map.iter().all(|level| level < 256) { 0 } else { 8 };
    let level = |index| (map.get(index).unwrap_or(0) >> shift) as u8;
    Ok((0..1 << layout.bits).map(|index| [0, 1, 2].map(|n| level(n * count + index))).collect())
}

fn ycbcr(directory: Directory<'_>, layout: &Layout<'_>) -> Decoded<Conversion> {
    if layout.bits != 8 {
        return Err(Fault::unsupported(format_args!("YCbCr of {} bits", layout.bits)));
    }
    let shares = directory.values(Tag::YCbCrCoefficients)?;
    let shares = shares.fraction(0).zip(shares.fraction(2)).unwrap_or(YuvMatrix::Bt601.shares());
    let mut conversion = Conversion::new(shares, YuvRange::Full, 8);
    let levels = directory.values(Tag::ReferenceBlackWhite)?;
    if let [Some(black), Some(white), Some(grey), Some(blue)] =
        [0, 1, 2, 3].map(|index| levels.fraction(index))
    {
        // The reference for chroma stands for 127 of the 127.5 that it can reach.
        conversion.luma = (black, white - black);
        conversion.chroma = (grey, (blue - grey) * 127.5 / 127.0);
    }
    Ok(conversion)
}

fn subsampling(directory: Directory<'_>, layout: &Layout<'_>) -> Decoded<Option<(usize, usize)>> {
    let factors = directory.values(Tag::YCbCrSubSampling)?;
    let is_simple = (layout.planes, layout.samples, layout.predictor) == (1, 3, Predictor::None);
    match [0, 1].map(|index| factors.get(index).unwrap_or(2) as usize) {
        [1, 1] => Ok(None),
        [across @ (1 | 2 | 4), down @ (1 | 2 | 4)] if is_simple => Ok(Some((across, down))),
        _ => Err(Fault::unsupported("subsampled YCbCr in planes, with alpha or with a predictor")),
    }
}
