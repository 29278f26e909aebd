//! How a page's samples are stored: in strips or tiles, which are both called chunks here.

use super::compression::Compression;
use super::directory::{Directory, Tag, Values};
use crate::image::bounds::check_tiles;
use crate::image::fault::{Decoded, Fault};

/// Enough for inks with alpha and spot colours.
const SAMPLES: u32 = 8;

pub(super) struct Layout<'a> {
    pub(super) size: (u32, u32),
    pub(super) chunk_size: (u32, u32),
    /// For each pixel.
    pub(super) samples: usize,
    /// 1, or `samples` if each has chunks of its own.
    pub(super) planes: usize,
    pub(super) bits: u32,
    pub(super) is_float: bool,
    pub(super) compression: Compression<'a>,
    pub(super) predictor: Predictor,
    pub(super) offsets: Values<'a>,
    pub(super) byte_counts: Values<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Predictor {
    None,
    Horizontal,
    FloatingPoint,
}

impl<'a> Layout<'a> {
    pub(super) fn of(directory: Directory<'a>) -> Decoded<Self> {
        let size = directory.size()?;
        let samples = match directory.get(Tag::SamplesPerPixel)?.unwrap_or(1) {
            0 => return Err(Fault::damaged("its pixels have no samples")),
            samples @ 1..=SAMPLES => samples as usize,
            samples => return Err(Fault::unsupported(format_args!("{samples} samples a pixel"))),
        };
        let bits = directory.get(Tag::BitsPerSample)?.unwrap_or(1);
        if directory.values(Tag::BitsPerSample)?.iter().take(samples).any(|n| n != u64::from(bits))
        {
            return Err(Fault::unsupported("samples of unequal depth"));
        }
        let is_float = match (directory.get(Tag::SampleFormat)?.unwrap_or(1), bits) {
            (1 | 4, 1..=16 | 32) => false,
            (3, 16 | 32 | 64) => true,
            (2, _) => return Err(Fault::unsupported("signed samples")),
            (5 | 6, _) => return Err(Fault::unsupported("complex samples")),
            _ => return Err(Fault::unsupported(format_args!("samples of {bits} bits"))),
        };
        let compression = Compression::of(directory, bits, samples)?;
        let predictor = match directory.get(Tag::Predictor)?.unwrap_or(1) {
            // libtiff has no predictor for PackBits, but tifffile writes one.
            2 if bits % 8 == 0 && matches!(compression, Compression::PackBits) => {
                Predictor::Horizontal
            }
            3 if is_float && matches!(compression, Compression::PackBits) => {
                Predictor::FloatingPoint
            }
            _ if !matches!(compression, Compression::Lzw | Compression::Deflate) => Predictor::None,
            0 | 1 => Predictor::None,
            2 if bits % 8 == 0 => Predictor::Horizontal,
            3 if is_float => Predictor::FloatingPoint,
            code => {
                return Err(Fault::unsupported(format_args!("predictor {code} at {bits} bits")));
            }
        };
        let chunk_size = match directory.get(Tag::TileWidth)? {
            Some(width) => (width, directory.required(Tag::TileLength)?),
            None => {
                let rows = directory.get(Tag::RowsPerStrip)?.filter(|&rows| rows > 0);
                (size.0, rows.unwrap_or(size.1).min(size.1))
            }
        };
        check_tiles(size, chunk_size)?;
        // Some writers list tiles under the tags for strips.
        let either = |tiles, strips| match directory.values(tiles)? {
            values if values.len() > 0 => Ok(values),
            _ => directory.values(strips),
        };
        let is_planar = directory.get(Tag::PlanarConfiguration)? == Some(2);
        Ok(Self {
            size,
            chunk_size,
            samples,
            planes: if is_planar { samples } else { 1 },
            bits,
            is_float,
            compression,
            predictor,
            offsets: either(Tag::TileOffsets, Tag::StripOffsets)?,
            byte_counts: either(Tag::TileByteCounts, Tag::StripByteCounts)?,
        })
    }

    /// Chunks in a row of them, and in a plane.
    pub(super) fn chunk_counts(&self) -> (usize, usize) {
        let across = self.size.0.div_ceil(self.chunk_size.0) as usize;
        (across, across * self.size.1.div_ceil(self.chunk_size.1) as usize)
    }

    /// Those of a plane's chunk that lie in the picture.
    pub(super) fn rows_in_chunk(&self, index: usize) -> usize {
        let (height, chunk_height) = (self.size.1 as usize, self.chunk_size.1 as usize);
        chunk_height.min(height - index / self.chunk_counts().0 * chunk_height)
    }

    /// For each pixel.
    pub(super) fn samples_in_chunk(&self) -> usize {
        self.samples / self.planes
    }

    pub(super) fn row_bytes(&self) -> usize {
        (self.chunk_size.0 as usize * self.samples_in_chunk() * self.bits as usize).div_ceil(8)
    }
}
