//! Resizing that gives the same bytes as Pillow, which most models' reference processors use,
//! or as torchvision.
//!
//! One axis is resampled at a time, in fixed point, with rounding to 8 bits in between. So the
//! order of the passes and of the floating-point operations below is part of the result.

use std::f64::consts::PI;

use super::{CHANNELS, RgbImage};
use crate::error::{Result, bail};

/// Fraction bits of a weight: 32, less 8 for a level and 2 for sign and overshoot.
const WEIGHT_BITS: u32 = 22;
/// Rows that the horizontal pass resamples at once, so that it has whole vectors to work on.
const BAND_ROWS: usize = 16;
/// Levels that are summed side by side.
const LANES: usize = BAND_ROWS * CHANNELS;

/// A resampling filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    Lanczos,
    Bilinear,
    Bicubic,
}

impl Filter {
    /// From the `resample` field of a processor's configuration.
    pub(crate) fn from_pillow_code(code: u32) -> Result<Self> {
        match code {
            1 => Ok(Self::Lanczos),
            2 => Ok(Self::Bilinear),
            3 => Ok(Self::Bicubic),
            _ => bail!(
                UnsupportedModel,
                "the model asks for resampling filter {code}; \
                 only 1 (Lanczos), 2 (bilinear) and 3 (bicubic) are supported"
            ),
        }
    }

    fn radius(self) -> f64 {
        match self {
            Self::Lanczos => 3.0,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
        }
    }

    fn at(self, offset: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (x * PI).sin() / (x * PI) };
        let x = offset.abs();
        match self {
            _ if x >= self.radius() => 0.0,
            Self::Lanczos => sinc(x) * sinc(x / 3.0),
            Self::Bilinear => 1.0 - x,
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        }
    }
}

/// Whose bytes to give. They differ by a level or so.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Library {
    Pillow,
    /// Its weights have 16 bits, and it always takes the width first.
    Torchvision,
}

pub(crate) fn resize_as_torchvision(
    image: &RgbImage,
    width: u32,
    height: u32,
    filter: Filter,
) -> RgbImage {
    resample(image, (width, height), (width, height), filter, Library::Torchvision)
}

pub(crate) fn resize(image: &RgbImage, width: u32, height: u32, filter: Filter) -> RgbImage {
    resize_and_crop(image, (width, height), (width, height), filter)
}

/// The middle, of the size `kept`, of the picture resized to `size`. The rest is never computed,
/// which for a long strip would take gigabytes.
pub(crate) fn resize_and_crop(
    image: &RgbImage,
    size: (u32, u32),
    kept: (u32, u32),
    filter: Filter,
) -> RgbImage {
    resample(image, size, kept, filter, Library::Pillow)
}

fn resample(
    image: &RgbImage,
    (width, height): (u32, u32),
    kept: (u32, u32),
    filter: Filter,
    library: Library,
) -> RgbImage {
    if kept.0 == 0 || kept.1 == 0 || image.is_empty() {
        return RgbImage::new(kept.0, kept.1);
    }
    let across = windows(image.width(), width, kept.0, filter, library);
    let mut down = windows(image.height(), height, kept.1, filter, library);
    let (stride, top) = (image.width() as usize * CHANNELS, down[0].first);
    let bottom =
        down.iter().map(|window| window.first + window.weights.len()).fold(top, usize::max);
    down.iter_mut().for_each(|window| window.first -= top);
    let rows = &image.as_raw()[top * stride..bottom * stride];

    let columns_lost = i64::from(image.width()) - i64::from(width);
    let rows_lost = i64::from(image.height()) - i64::from(height);
    let levels = match (columns_lost, rows_lost) {
        (0, _) if kept.0 == width => to_height(rows, stride, &down),
        (_, 0) if kept.1 == height => to_width(rows, stride, &across),
        // Pillow 13's rule. Older versions took the width first for all but the tallest pictures.
        _ if library == Library::Pillow && rows_lost > (2 * columns_lost).max(0) => {
            to_width(&to_height(rows, stride, &down), stride, &across)
        }
        _ => to_height(&to_width(rows, stride, &across), across.len() * CHANNELS, &down),
    };
    RgbImage::from_raw(kept.0, kept.1, levels).expect("there is a pixel for each pair of windows")
}

/// The source pixels along one axis that make up one target pixel.
struct Window {
    first: usize,
    weights: Vec<i32>,
}

/// Those of the middle `kept` of the `to` pixels.
fn windows(from: u32, to: u32, kept: u32, filter: Filter, library: Library) -> Vec<Window> {
    let step = f64::from(from) / f64::from(to);
    // Shrinking widens the filter, so that every source pixel counts.
    let stretch = step.max(1.0);
    let (reach, squeeze) = (filter.radius() * stretch, 1.0 / stretch);
    let window = |target: u32| {
        if from == to {
            return (target as usize, vec![1.0]);
        }
        let centre = (f64::from(target) + 0.5) * step;
        let first = (centre - reach + 0.5).max(0.0) as usize;
        let end = ((centre + reach + 0.5) as usize).min(from as usize);
        let exact: Vec<f64> = (first..end)
            .map(|source| filter.at((source as f64 - centre + 0.5) * squeeze))
            .collect();
        let sum: f64 = exact.iter().sum();
        (first, Vec::from_iter(exact.iter().map(|weight| weight / sum)))
    };
    let first = (to - kept) / 2;
    let exact = Vec::from_iter((first..first + kept).map(window));

    let rounded = |weight: f64, bits: u32| (weight * f64::from(1 << bits)).round() as i32;
    let bits = match library {
        Library::Pillow => WEIGHT_BITS,
        Library::Torchvision => {
            let largest = exact.iter().flat_map(|(_, weights)| weights).fold(0.0, |a, b| b.max(a));
            let overflows = |bits: &u32| rounded(largest, bits + 1) > i16::MAX.into();
            (0..WEIGHT_BITS).find(overflows).unwrap_or(WEIGHT_BITS)
        }
    };
    let fixed = |weight: f64| rounded(weight, bits) << (WEIGHT_BITS - bits);
    let window = |(first, weights): (usize, Vec<f64>)| Window {
        first,
        weights: weights.into_iter().map(fixed).collect(),
    };
    exact.into_iter().map(window).collect()
}

impl Window {
    /// The weighted sum of `levels(source)` over the window, lane by lane.
    #[inline]
    fn blend<'a, const N: usize>(&self, levels: impl Fn(usize) -> &'a [u8]) -> [u8; N] {
        let mut sums = [1 << (WEIGHT_BITS - 1); N];
        for (source, &weight) in (self.first..).zip(&self.weights) {
            for (sum, &level) in sums.iter_mut().zip(&levels(source)[..N]) {
                *sum += i32::from(level) * weight;
            }
        }
        sums.map(|sum: i32| (sum >> WEIGHT_BITS).clamp(0, 255) as u8)
    }
}

fn to_height(source: &[u8], stride: usize, windows: &[Window]) -> Vec<u8> {
    let mut resized = vec![0; stride * windows.len()];
    for (row, window) in resized.chunks_exact_mut(stride).zip(windows) {
        let (blocks, rest) = row.as_chunks_mut::<LANES>();
        for (offset, block) in (0..).step_by(LANES).zip(blocks) {
            *block = window.blend(|y| &source[y * stride + offset..]);
        }
        for (offset, level) in (stride - rest.len()..).zip(rest) {
            [*level] = window.blend(|y| &source[y * stride + offset..]);
        }
    }
    resized
}

/// Each band of rows is transposed, so that a column of it lies together in memory.
fn to_width(image: &[u8], stride: usize, windows: &[Window]) -> Vec<u8> {
    let (from, to) = (stride / CHANNELS, windows.len());
    let mut resized = vec![0; image.len() / from * to];
    let mut columns = vec![[[0; CHANNELS]; BAND_ROWS]; from];
    let mut blended = vec![[0; LANES]; to];
    let source_bands = image.as_chunks::<CHANNELS>().0.chunks(from * BAND_ROWS);
    let target_bands = resized.as_chunks_mut::<CHANNELS>().0.chunks_mut(to * BAND_ROWS);
    for (source, target) in source_bands.zip(target_bands) {
        for (y, row) in (0..BAND_ROWS).zip(source.chunks_exact(from)) {
            for (column, pixel) in columns.iter_mut().zip(row) {
                column[y] = *pixel;
            }
        }
        for (column, window) in blended.iter_mut().zip(windows) {
            *column = window.blend(|x| columns[x].as_flattened());
        }
        for (y, row) in (0..BAND_ROWS).zip(target.chunks_exact_mut(to)) {
            for (pixel, column) in row.iter_mut().zip(&blended) {
                *pixel = column.as_chunks().0[y];
            }
        }
    }
    resized
}
