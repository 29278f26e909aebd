//! The 8-bit matrix product, with the norm before it and the activation, gate and sum after it.

use ndarray::{Axis, s};

use super::activation::Activation;
use super::allocate::grow;
use super::inputs::{BLOCK, Norm, Rounding, STEP, TileBlock};
use super::pool::Pool;
use super::simd::{
    HALF_PANEL, MOST_ROWS, PANEL, Simd, Work, each_row, prefetch_all, stream, with_rows,
};
use super::{Rows, RowsMut};

/// A panel's weights for one block of inputs. Each `i32` is four levels around 128.
pub(super) type PanelBlock = [[i32; PANEL]; BLOCK / STEP];

/// Rows of one share. Their inputs stay in the second-level cache while the weights pass by.
const SHARE_ROWS: usize = 96;
/// Several shares for each thread make up for one that is held up.
const SHARES_PER_THREAD: usize = 8;
const SMALLEST_SHARE_BYTES: usize = 48 << 10;

pub(super) struct Linear<'a> {
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    /// Panel after panel.
    pub(super) levels: &'a [PanelBlock],
    /// Blocks in a group, whose inputs have one scale.
    pub(super) group: usize,
    /// In f16, each group's share of its output's scale, if the groups differ.
    pub(super) shares: Option<&'a [[u16; PANEL]]>,
    /// For each panel, the scales and the biases.
    pub(super) scales_and_biases: &'a [[[f32; PANEL]; 2]],
    pub(super) norm: Option<Norm<'a>>,
    pub(super) activation: Option<Activation>,
    /// A panel's first half goes through the activation, and is multiplied by its second.
    pub(super) is_gated: bool,
}

impl Linear<'_> {
    /// Whether the tensors have the sizes that the numbers call for.
    pub(super) fn is_whole(&self) -> bool {
        let panels = self.outputs.div_ceil(self.outputs_per_panel());
        let blocks = panels.saturating_mul(self.blocks());
        let fits = |vector: &[f32]| vector.len() == self.inputs;
        blocks > 0
            && self.group > 0
            && (self.levels.len(), self.scales_and_biases.len()) == (blocks, panels)
            && self
                .shares
                .is_none_or(|shares| shares.len() == panels * self.blocks().div_ceil(self.group))
            && self.norm.is_none_or(|norm| fits(norm.weight) && norm.bias.is_none_or(fits))
    }

    fn blocks(&self) -> usize {
        self.inputs.div_ceil(BLOCK)
    }

    fn outputs_per_panel(&self) -> usize {
        if self.is_gated { HALF_PANEL } else { PANEL }
    }

    pub(super) fn run(
        &self,
        pool: Pool<'_>,
        scratch: &mut Vec<TileBlock>,
        input: Rows<'_>,
        residual: Option<Rows<'_>>,
        mut output: RowsMut<'_>,
    ) {
        let (rows, blocks, tile_rows) = (input.nrows(), self.blocks(), pool.instructions.rows());
        let needed = rows.div_ceil(tile_rows) * blocks;
        grow(scratch, needed);
        let bands = input.axis_chunks_iter(Axis(0), 2 * tile_rows);
        pool.run(bands.zip(scratch.chunks_mut(2 * blocks)).map(|(rows, tiles)| Rounding {
            rows,
            norm: self.norm,
            group: self.group,
            tiles,
        }));

        let cuts = (pool.threads * SHARES_PER_THREAD).div_ceil(rows.div_ceil(SHARE_ROWS).max(1));
        let fewest = SMALLEST_SHARE_BYTES.div_ceil(blocks * size_of::<PanelBlock>());
        let panels = self.scales_and_biases.len().div_ceil(cuts).max(fewest);
        let columns = panels * self.outputs_per_panel();
        let mut shares = Vec::new();
        for (band, mut rest) in output.axis_chunks_iter_mut(Axis(0), SHARE_ROWS).enumerate() {
            let first_row = band * SHARE_ROWS;
            for (cut, first) in (0..self.outputs).step_by(columns).enumerate() {
                let (output, width) = (rest, columns.min(self.outputs - first));
                let (output, after) = output.split_at(Axis(1), width);
                rest = after;
                shares.push(Share {
                    linear: self,
                    tiles: &scratch[first_row / tile_rows * blocks..],
                    first_panel: cut * panels,
                    residual: residual.map(|all| all.slice_move(s![first_row.., first..])),
                    output,
                });
            }
        }
        pool.run(shares);
    }
}

/// Some rows and some whole panels of the output. The other fields start where it does.
struct Share<'a> {
    linear: &'a Linear<'a>,
    tiles: &'a [TileBlock],
    first_panel: usize,
    residual: Option<Rows<'a>>,
    output: RowsMut<'a>,
}

impl Work for Share<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { linear, tiles, first_panel, residual, mut output } = self;
        let (blocks, columns) = (linear.blocks(), linear.outputs_per_panel());
        let (groups, width) = (blocks.div_ceil(linear.group), output.ncols());
        let rows = output.outer_iter_mut().map(|row| row.into_slice().expect("it is row-major"));
        let mut rows = Vec::from_iter(rows);
        let added = residual.iter().flat_map(|all| all.outer_iter().take(rows.len()));
        let added = Vec::from_iter(added.map(|row| row.to_slice().expect("it is row-major")));

        let mut sums = [[0.0; PANEL]; MOST_ROWS];
        for (panel, first) in (first_panel..).zip((0..width).step_by(columns)) {
            let mut weights = Panel {
                is_cold: true,
                levels: &linear.levels[panel * blocks..][..blocks],
                group: linear.group,
                shares: linear.shares.map(|shares| &shares[panel * groups..][..groups]),
            };
            let own = first..width.min(first + columns);
            for (tile, rows) in rows.chunks_mut(S::ROWS).enumerate() {
                let inputs = &tiles[tile * blocks..][..blocks];
                let added = added.get(tile * S::ROWS..).unwrap_or_default();
                rows.iter().for_each(|row| prefetch_all(&row[own.clone()]));
                added.iter().take(S::ROWS).for_each(|row| prefetch_all(&row[own.clone()]));
                for vector in 0..HALF_PANEL / S::LANES {
                    let lane = vector * S::LANES;
                    with_rows!(rows.len(), weights.multiply::<S>(simd, inputs, lane, &mut sums));
                    weights.is_cold = false;
                }
                for (index, (row, sums)) in rows.iter_mut().zip(&sums).enumerate() {
                    let added = added.get(index).map(|row| &row[own.clone()]);
                    linear.finish(simd, panel, sums, added, &mut row[own.clone()]);
                }
            }
        }
    }
}

impl Linear<'_> {
    #[inline(always)]
    fn finish<S: Simd>(
        &self,
        simd: S,
        panel: usize,
        sums: &[f32; PANEL],
        residual: Option<&[f32]>,
        output: &mut [f32],
    ) {
        let [scales, biases] = &self.scales_and_biases[panel];
        macro_rules! product {
            ($at:expr) => {{
                let (sums, scales) = (simd.load(&sums[$at..]), simd.load(&scales[$at..]));
                simd.mul_add(sums, scales, simd.load(&biases[$at..]))
            }};
        }
        for (vector, output) in output.chunks_mut(S::LANES).enumerate() {
            let at = vector * S::LANES;
            let mut values = product!(at);
            if let Some(activation) = self.activation {
                values = activation.apply(simd, values);
            }
            if self.is_gated {
                values = simd.mul(values, product!(HALF_PANEL + at));
            }
            if let Some(residual) = residual {
                values = simd.add(values, simd.load_part(&residual[at..]));
            }
            simd.store_part(values, output);
        }
    }
}

#[derive(Clone, Copy)]
struct Panel<'a> {
    /// No tile has read it yet.
    is_cold: bool,
    levels: &'a [PanelBlock],
    group: usize,
    shares: Option<&'a [[u16; PANEL]]>,
}

impl Panel<'_> {
    /// Fills the vectors of `products` that start at `lane` and half a panel after it.
    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        inputs: &[TileBlock],
        lane: usize,
        products: &mut [[f32; PANEL]; MOST_ROWS],
    ) {
        let lanes = [lane, lane + HALF_PANEL];
        let mut totals = [[simd.splat(0.0); 2]; MOST_ROWS];
        let (mut blocks, mut group) = (self.levels.iter().zip(inputs), 0);
        while let Some((mut levels, first)) = blocks.next() {
            let mut sums = [[simd.splat_int(0); 2]; MOST_ROWS];
            each_row!(row < ROWS, { sums[row] = [simd.start_bytes(first[row].offset); 2] });
            let (mut inputs, mut left) = (first, self.group);
            loop {
                for (step, levels) in levels.iter().enumerate() {
                    if self.is_cold {
                        stream(levels);
                    }
                    let low = simd.load_levels(&levels[lanes[0]..]);
                    let high = simd.load_levels(&levels[lanes[1]..]);
                    each_row!(row < ROWS, {
                        let input = simd.splat_int(inputs[row].levels[step]);
                        sums[row][0] = simd.dot_bytes(sums[row][0], low, input);
                        sums[row][1] = simd.dot_bytes(sums[row][1], high, input);
                    });
                }
                left -= 1;
                let Some(next) = (if left > 0 { blocks.next() } else { None }) else { break };
                (levels, inputs) = next;
            }

            macro_rules! add_sums {
                ($row:ident, $low:expr, $high:expr) => {
                    let ([low, high], totals) = (sums[$row], &mut totals[$row]);
                    totals[0] = simd.mul_add(simd.to_floats(low), $low, totals[0]);
                    totals[1] = simd.mul_add(simd.to_floats(high), $high, totals[1]);
                };
            }
            if let Some(shares) = self.shares {
                let low = simd.load_halves(&shares[group][lanes[0]..]);
                let high = simd.load_halves(&shares[group][lanes[1]..]);
                each_row!(row < ROWS, {
                    let scale = simd.splat(first[row].scale);
                    let scales = [simd.mul(low, scale), simd.mul(high, scale)];
                    add_sums!(row, scales[0], scales[1]);
                });
            } else {
                each_row!(row < ROWS, {
                    let scale = simd.splat(first[row].scale);
                    add_sums!(row, scale, scale);
                });
            }
            group += 1;
        }
        each_row!(row < ROWS, {
            simd.store(totals[row][0], &mut products[row][lanes[0]..]);
            simd.store(totals[row][1], &mut products[row][lanes[1]..]);
        });
    }
}
