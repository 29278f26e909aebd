//! The matrix product, with the norm before it and the activation, gate and sum after it.

mod activation;
mod inputs;
mod layout;
mod narrow;
mod own;
mod packing;
mod panel;
mod share;
mod words;

use std::ops::Range;

use ndarray::{Axis, s};
use serde::{Deserialize, Serialize};

pub(crate) use activation::Activation;
pub(crate) use layout::Layout;
pub(crate) use packing::Packer;

use self::inputs::{Norm, Rounding};
use self::layout::STRIPES;
use self::share::{Share, Stripes};
use super::allocate::grow;
use super::chain::require;
use super::pool::Pool;
use super::simd::{Line, TILE_ROWS, TileBlock};
use super::{Rows, RowsMut, Weights};
use crate::error::Result;

/// Rows of one share. Their inputs stay in the second-level cache while the weights pass by.
const SHARE_ROWS: usize = 16 * TILE_ROWS;
/// Several shares for each thread make up for one that is held up.
const SHARES_PER_THREAD: usize = 8;
const SMALLEST_SHARE_BYTES: usize = 16 << 10;

/// Its inputs are the tokens, and any residual. Each range is of bytes in the file of weights.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProductStep {
    pub(crate) layout: Layout,
    pub(crate) packed: Range<u64>,
    pub(crate) norm: Option<NormPlace>,
    pub(crate) activation: Option<Activation>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NormPlace {
    pub(crate) weight: Range<u64>,
    /// With a bias it is a layer norm; without, an RMS norm.
    pub(crate) bias: Option<Range<u64>>,
    pub(crate) epsilon: f32,
}

impl ProductStep {
    pub(super) fn width(&self) -> usize {
        self.layout.outputs
    }

    pub(super) fn run(
        &self,
        pool: Pool<'_>,
        weights: &Weights,
        tiles: &mut Vec<TileBlock>,
        (input, residual): (Rows<'_>, Option<Rows<'_>>),
        output: RowsMut<'_>,
    ) -> Result<()> {
        let (layout, lines) = (&self.layout, weights.tensor::<Line>(&self.packed)?);
        let lines_of_scales = layout.panels() * layout.lines_of_scales();
        require(lines.len() == layout.lines_of_levels() + lines_of_scales, "weights")?;
        require(input.ncols() == layout.inputs, "inputs")?;
        require(residual.is_none_or(|added| added.dim() == output.dim()), "residuals")?;
        let mut norm = None;
        if let Some(NormPlace { weight, bias, epsilon }) = &self.norm {
            let bias = bias.as_ref().map(|bias| weights.tensor(bias)).transpose()?;
            norm = Some(Norm { weight: weights.tensor(weight)?, bias, epsilon: *epsilon });
        }

        grow(tiles, input.nrows().div_ceil(TILE_ROWS) * layout.blocks());
        let bands = input.axis_chunks_iter(Axis(0), 2 * TILE_ROWS);
        let bands = bands.zip(tiles.chunks_mut(2 * layout.blocks()));
        pool.run(bands.map(|(rows, tiles)| Rounding { rows, norm, layout, tiles }));
        let (levels, scales) = lines.split_at(layout.lines_of_levels());
        let in_stripe = levels.len() / STRIPES;
        let levels = std::array::from_fn(|stripe| &levels[stripe * in_stripe..]);
        self.multiply(pool, &Stripes { levels, scales }, tiles, residual, output);
        Ok(())
    }

    fn multiply(
        &self,
        pool: Pool<'_>,
        weights: &Stripes<'_>,
        tiles: &[TileBlock],
        residual: Option<Rows<'_>>,
        mut output: RowsMut<'_>,
    ) {
        let (layout, bands) = (&self.layout, output.nrows().div_ceil(SHARE_ROWS));
        let cuts = (pool.crew.size() * SHARES_PER_THREAD).div_ceil(bands);
        let panel_bytes = layout.groups_per_panel() * layout.lines_per_group() * size_of::<Line>();
        let fewest = SMALLEST_SHARE_BYTES.div_ceil(panel_bytes);
        let panels = layout.panels().div_ceil(cuts).max(fewest);
        let columns = panels * layout.outputs_per_panel();
        let mut shares = Vec::with_capacity(bands * cuts);
        for (band, mut rest) in output.axis_chunks_iter_mut(Axis(0), SHARE_ROWS).enumerate() {
            let first_row = band * SHARE_ROWS;
            let mut residual = residual.map(|all| all.slice_move(s![first_row.., ..]));
            for (cut, first) in (0..layout.outputs).step_by(columns).enumerate() {
                let (output, width) = (rest, columns.min(layout.outputs - first));
                let (output, after) = output.split_at(Axis(1), width);
                let (own, later) = residual.map(|all| all.split_at(Axis(1), width)).unzip();
                (rest, residual) = (after, later);
                shares.push(Share {
                    step: self,
                    weights,
                    first_panel: cut * panels,
                    tiles: &tiles[first_row / TILE_ROWS * layout.blocks()..],
                    residual: own,
                    output,
                });
            }
        }
        pool.run(shares);
    }
}
