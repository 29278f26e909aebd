//! A product's inputs: normalised, rounded to 8 bits, and laid out for the kernel.

use bytemuck::{Pod, Zeroable};

use super::Rows;
use super::simd::{MOST_ROWS, Simd, Work, prefetch};

/// Inputs in a block. A scale covers one block or several, which is what keeps an outlier from
/// flattening the rest of a token.
pub(crate) const BLOCK: usize = 32;
/// Inputs that each lane takes in one step.
pub(crate) const STEP: usize = 4;

/// One row's part of a block. Of blocks that share a scale, only the first holds it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Rounded {
    pub(super) levels: [i32; BLOCK / STEP],
    pub(super) scale: f32,
    /// -128 times the sum of the levels, which takes the weights' zero point away.
    pub(super) offset: i32,
}

/// One block of the rows that are multiplied together.
pub(super) type TileBlock = [Rounded; MOST_ROWS];

#[derive(Clone, Copy)]
pub(super) struct Norm<'a> {
    pub(super) weight: &'a [f32],
    /// With a bias it is a layer norm, which also takes the mean away; without, an RMS norm.
    pub(super) bias: Option<&'a [f32]>,
    pub(super) epsilon: f32,
}

impl Norm<'_> {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, values: &mut [f32]) {
        let count = values.len() as f32;
        if self.bias.is_some() {
            let mut sums = simd.splat(0.0);
            for values in values.chunks(S::LANES) {
                sums = simd.add(sums, simd.load_part(values));
            }
            let mean = simd.splat(simd.sum(sums) / count);
            for values in values.chunks_mut(S::LANES) {
                simd.store_part(simd.sub(simd.load_part(values), mean), values);
            }
        }
        let size = (simd.sum_of_squares(values) / count + self.epsilon).sqrt();
        let inverse = simd.splat(size.recip());
        for (at, values) in (0..).step_by(S::LANES).zip(values.chunks_mut(S::LANES)) {
            let bias = match self.bias {
                Some(bias) => simd.load_part(&bias[at..]),
                None => simd.splat(0.0),
            };
            let unit = simd.mul(simd.load_part(values), inverse);
            simd.store_part(simd.mul_add(unit, simd.load_part(&self.weight[at..]), bias), values);
        }
    }
}

pub(super) struct Rounding<'a> {
    pub(super) rows: Rows<'a>,
    pub(super) norm: Option<Norm<'a>>,
    /// Blocks that share a scale.
    pub(super) group: usize,
    /// Tile after tile.
    pub(super) tiles: &'a mut [TileBlock],
}

impl Work for Rounding<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let width = self.rows.ncols();
        let blocks = width.div_ceil(BLOCK);
        let mut padded = vec![0.0; blocks * BLOCK];
        for (index, row) in self.rows.outer_iter().enumerate() {
            let mut row = row.to_slice().expect("inputs are row-major");
            if self.norm.is_some() || !width.is_multiple_of(BLOCK) {
                row.iter().step_by(BLOCK / 2).for_each(|value| prefetch(value, size_of_val(row)));
                padded[..width].copy_from_slice(row);
                if let Some(norm) = self.norm {
                    norm.apply(simd, &mut padded[..width]);
                }
                row = &padded;
            }
            let tile = &mut self.tiles[index / S::ROWS * blocks..][..blocks];
            let groups = row.chunks(self.group * BLOCK);
            for (values, blocks) in groups.zip(tile.chunks_mut(self.group)) {
                round(simd, values, blocks, index % S::ROWS);
            }
        }
    }
}

#[inline(always)]
fn round<S: Simd>(simd: S, values: &[f32], blocks: &mut [TileBlock], row: usize) {
    const SMALLEST_SCALE: f32 = 1e-30;
    let scale = simd.largest_magnitude(values) / 127.0;
    let inverse = simd.splat(scale.max(SMALLEST_SCALE).recip());
    let mut sums = simd.splat(0.0);
    for (values, block) in values.as_chunks::<BLOCK>().0.iter().zip(&mut *blocks) {
        prefetch(values, 4096);
        prefetch(values, 4096 + 64);
        let bytes: &mut [i8; BLOCK] = bytemuck::must_cast_mut(&mut block[row].levels);
        for vector in 0..BLOCK / S::LANES {
            let levels = simd.round(simd.mul(simd.load(&values[vector * S::LANES..]), inverse));
            simd.store_bytes(levels, &mut bytes[vector * S::LANES..]);
            sums = simd.add(sums, simd.to_floats(levels));
        }
    }
    blocks[0][row].scale = scale;
    blocks[0][row].offset = (simd.sum(sums) * -128.0) as i32;
}
