//! A product's inputs: normalised, rounded to 8 bits, and laid out for the kernel.

use super::layout::Layout;
use crate::kernels::Rows;
use crate::kernels::simd::{BLOCK, HALF_BLOCK, Simd, TILE_ROWS, TileBlock, Work, stream};
use crate::quantized::summable::Run;

/// The squares of smaller inputs than this rounds to zero could flush to zero too.
const SMALLEST_SCALE: f32 = 1e-15;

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
    pub(super) layout: &'a Layout,
    /// Tile after tile.
    pub(super) tiles: &'a mut [TileBlock],
}

impl Work for Rounding<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { rows, norm, layout, tiles } = self;
        let (width, blocks, run) = (layout.inputs, layout.blocks(), layout.blocks_per_run::<S>());
        let longest = layout.short_run::<S>().map(Run::longest_inputs);
        let is_halved = layout.is_halved();
        let factor = if is_halved { 0 } else { layout.centring::<S>() };

        let is_copied = norm.is_some() || !width.is_multiple_of(BLOCK);
        let mut padded = vec![0.0; if is_copied { blocks * BLOCK } else { 0 }];
        for (index, row) in rows.outer_iter().enumerate() {
            let mut row = row.to_slice().expect("inputs are row-major");
            if is_copied {
                stream(row);
                padded[..width].copy_from_slice(row);
                if let Some(norm) = norm {
                    norm.apply(simd, &mut padded[..width]);
                }
                row = &padded;
            }
            let (row, place) = (row.as_chunks::<BLOCK>().0, index % TILE_ROWS);
            let (tile, mut first) = (&mut tiles[index / TILE_ROWS * blocks..][..blocks], 0);
            // All the scales come first, since each is a long wait for the rounding that needs it.
            while first < blocks {
                let values = &row[first..blocks.min(first + run)];
                if !is_copied {
                    stream(values);
                }
                let scale = simd.scale_of_run(values, longest);
                tile[first][place].scale =
                    if scale < SMALLEST_SCALE { SMALLEST_SCALE } else { scale };
                first += run;
            }
            first = 0;
            while first < blocks {
                let (inverse, mut sums) =
                    (simd.splat(tile[first][place].scale.recip()), simd.splat(0.0));
                for block in first..blocks.min(first + run) {
                    let levels = &mut tile[block][place].levels;
                    sums = simd.add(sums, simd.round_block(&row[block], inverse, levels));
                }
                tile[first][place].start = simd.start_of_run(sums, factor, longest.is_some());
                tile[first][place].sum = simd.sum(sums);
                if is_halved {
                    let mut sums = simd.splat(0.0);
                    for values in row[first][..HALF_BLOCK].chunks(S::LANES) {
                        let levels = simd.round(simd.mul(simd.load(values), inverse));
                        sums = simd.add(sums, simd.to_floats(levels));
                    }
                    tile[first][place].first_half = simd.sum(sums);
                }
                first += run;
            }
        }
    }
}
