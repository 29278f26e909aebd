//! From a row's bytes to its samples, and from those to 8-bit levels.

use half::f16;

use super::directory::File;
use super::layout::{Layout, Predictor};
use crate::image::fault::{Decoded, Fault};
use crate::image::yuv::level;

/// Fills `samples` with the bits of each, with the predictor undone.
pub(super) fn unpack(file: File<'_>, layout: &Layout<'_>, row: &mut [u8], samples: &mut [u64]) {
    let (bits, step) = (layout.bits as usize, layout.samples_in_chunk());
    let mask = u64::MAX >> (64 - bits);
    if layout.predictor == Predictor::FloatingPoint {
        for index in step..row.len() {
            row[index] = row[index].wrapping_add(row[index - step]);
        }
        // The row has every sample's highest byte, then every one's second, and so on.
        let count = samples.len();
        for (index, sample) in samples.iter_mut().enumerate() {
            let bytes = row[index..].iter().step_by(count);
            *sample = bytes.fold(0, |sample, &byte| sample << 8 | u64::from(byte));
        }
    } else if bits == 8 {
        samples.iter_mut().zip(row).for_each(|(sample, byte)| *sample = u64::from(*byte));
    } else if bits % 8 == 0 {
        for (sample, bytes) in samples.iter_mut().zip(row.chunks_exact(bits / 8)) {
            *sample = file.number(bytes);
        }
    } else {
        let (mut bytes, mut held, mut held_bits) = (row.iter(), 0, 0);
        for sample in samples.iter_mut() {
            while held_bits < bits {
                held = held << 8 | u64::from(bytes.next().copied().unwrap_or(0));
                held_bits += 8;
            }
            held_bits -= bits;
            *sample = held >> held_bits & mask;
        }
    }
    if layout.predictor == Predictor::Horizontal {
        for index in step..samples.len() {
            samples[index] = samples[index].wrapping_add(samples[index - step]) & mask;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Scale {
    /// From 0 to this.
    Whole(u64),
    /// From 0 to 1, in so many bits.
    Float(u32),
    /// Floats from 0 to 255, which are cut to whole levels as in Pillow.
    FloatLevels(u32),
}

impl Scale {
    /// All that the samples' bits can hold.
    pub(super) fn full(layout: &Layout<'_>) -> Self {
        if layout.is_float { Self::Float(layout.bits) } else { Self::Whole((1 << layout.bits) - 1) }
    }

    pub(super) fn level(self, sample: u64) -> u8 {
        match self {
            Self::Whole(255) => sample as u8,
            Self::Whole(1) => sample as u8 * 255,
            Self::Whole(white) => ((sample * 255 + white / 2) / white) as u8,
            Self::Float(bits) => level(float(bits, sample)),
            Self::FloatLevels(bits) => float(bits, sample) as u8,
        }
    }
}

fn float(bits: u32, sample: u64) -> f32 {
    match bits {
        16 => f16::from_bits(sample as u16).to_f32(),
        32 => f32::from_bits(sample as u32),
        _ => f64::from_bits(sample) as f32,
    }
}

/// Where a page's samples lie. No tag says what range floats and 32-bit samples use.
#[derive(Default)]
pub(super) struct Spread {
    pub(super) highest: u64,
    /// How many floats are over 0, over 2 and over 512: twice the white of each scale.
    floats_over: [u64; 3],
}

impl Spread {
    pub(super) fn add(&mut self, layout: &Layout<'_>, samples: &[u64]) {
        if !layout.is_float {
            self.highest = samples.iter().copied().fold(self.highest, u64::max);
            return;
        }
        for &sample in samples {
            let value = float(layout.bits, sample);
            for (count, floor) in self.floats_over.iter_mut().zip([0.0, 2.0, 512.0]) {
                *count += u64::from(value > floor);
            }
        }
    }

    /// Another scale, if the full one would show little but white or black. Floats go by their
    /// majority, because a photo's highlights may lie far over 1.
    pub(super) fn better_scale(&self, layout: &Layout<'_>) -> Decoded<Option<Scale>> {
        let [lit, over_one, over_levels] = self.floats_over;
        match self.highest {
            _ if 2 * over_levels > lit => Err(Fault::unsupported("floats far over 255")),
            _ if 2 * over_one > lit => Ok(Some(Scale::FloatLevels(layout.bits))),
            1..=255 if layout.bits == 32 => Ok(Some(Scale::Whole(255))),
            highest @ 256..0x100_0000 if layout.bits == 32 => Err(Fault::unsupported(
                format_args!("32-bit samples that reach only {highest}, with no stated range"),
            )),
            _ => Ok(None),
        }
    }
}
