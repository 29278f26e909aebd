//! One thread's part of a product: its tiles against its panels, and finishing the results.

use bytemuck::{Zeroable, must_cast_slice};
use smallvec::SmallVec;

use super::ProductStep;
use super::layout::STRIPES;
use super::panel::{Panel, Totals};
use crate::kernels::allocate::zeroed;
use crate::kernels::simd::{
    HALF_PANEL, Line, PANEL, PanelBlock, Simd, TILE_ROWS, TileBlock, Work, prefetch, with_rows,
};
use crate::kernels::{Rows, RowsMut};

/// A product's weights, cut as its layout says.
pub(super) struct Stripes<'a> {
    pub(super) levels: [&'a [Line]; STRIPES],
    pub(super) scales: &'a [Line],
}

/// Some rows and some whole panels of the output. The tiles and the residual start where it does.
pub(super) struct Share<'a> {
    pub(super) step: &'a ProductStep,
    pub(super) weights: &'a Stripes<'a>,
    pub(super) first_panel: usize,
    pub(super) tiles: &'a [TileBlock],
    pub(super) residual: Option<Rows<'a>>,
    pub(super) output: RowsMut<'a>,
}

#[derive(Clone, Copy, bytemuck::Pod, Zeroable)]
#[repr(C, align(64))]
struct Widened(PanelBlock);

impl Work for Share<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { step, weights, first_panel: mut index, tiles, residual, mut output } = self;
        let (layout, width) = (&step.layout, output.ncols());
        let (blocks, groups, columns) =
            (layout.blocks(), layout.groups_per_panel(), layout.outputs_per_panel());
        let rows = output.outer_iter_mut().map(|row| row.into_slice().expect("it is row-major"));
        let mut rows = SmallVec::<[_; TILE_ROWS]>::from_iter(rows);
        let added = residual.iter().flat_map(|all| all.outer_iter().take(rows.len()));
        let added = added.map(|row| row.to_slice().expect("it is row-major"));
        let added = SmallVec::<[_; TILE_ROWS]>::from_iter(added);
        let (rows, added) = (&mut rows[..], &added[..]);

        let (mut one_block, mut all_blocks);
        let widened: &mut [Widened] = if layout.bits == 8 || rows.len() == 1 && !layout.has_table()
        {
            &mut []
        } else if rows.len() <= TILE_ROWS {
            one_block = [Widened::zeroed()];
            &mut one_block
        } else {
            all_blocks = zeroed(blocks);
            &mut all_blocks
        };
        let widened = bytemuck::must_cast_slice_mut(widened);

        let (mut totals, mut first) = (Totals([[0.0; PANEL]; TILE_ROWS]), 0);
        while first < width {
            let scales =
                &weights.scales[index * layout.lines_of_scales()..][..layout.lines_of_scales()];
            prefetch(scales);
            let (stripes, first_group) = (&weights.levels, index * groups);
            let mut panel = Panel { layout, stripes, first_group, is_cold: true, widened };
            let (own, mut top) = (first..width.min(first + columns), 0);
            while top < rows.len() {
                let tile = top..rows.len().min(top + TILE_ROWS);
                for row in tile.clone() {
                    prefetch(&rows[row][own.clone()]);
                    if let Some(added) = added.get(row) {
                        prefetch(&added[own.clone()]);
                    }
                }
                let inputs = &tiles[top / TILE_ROWS * blocks..][..blocks];
                match &layout.own {
                    None => with_rows!(tile.len(), panel.multiply::<S>(simd, inputs, &mut totals)),
                    Some(grid) => {
                        with_rows!(
                            tile.len(),
                            panel.multiply_own::<S>(simd, grid, inputs, &mut totals)
                        );
                    }
                }
                panel.is_cold = false;
                for row in tile {
                    let added = if row < added.len() { &added[row][own.clone()] } else { &[] };
                    let (scales, output) =
                        (must_cast_slice(scales.as_chunks::<2>().0), &mut rows[row][own.clone()]);
                    step.finish(simd, &totals.0[row - top], scales, added, output);
                }
                top += TILE_ROWS;
            }
            (first, index) = (first + columns, index + 1);
        }
    }
}

impl ProductStep {
    /// `scales` are the panel's, and any biases after them. `residual` may be empty.
    #[inline(always)]
    fn finish<S: Simd>(
        &self,
        simd: S,
        totals: &[f32; PANEL],
        scales: &[[f32; PANEL]],
        residual: &[f32],
        output: &mut [f32],
    ) {
        let (biases, scales) = (scales.get(1).unwrap_or(&[0.0; PANEL]), &scales[0]);
        macro_rules! product {
            ($at:expr) => {{
                let (totals, scales) = (simd.load(&totals[$at..]), simd.load(&scales[$at..]));
                simd.mul_add(totals, scales, simd.load(&biases[$at..]))
            }};
        }
        let mut at = 0;
        while at < output.len() {
            let mut values = product!(at);
            if let Some(activation) = self.activation {
                values = activation.apply(simd, values);
            }
            if self.layout.is_gated {
                values = simd.mul(values, product!(HALF_PANEL + at));
            }
            if !residual.is_empty() {
                values = simd.add(values, simd.load_part(&residual[at..]));
            }
            simd.store_part(values, &mut output[at..]);
            at += S::LANES;
        }
    }
}
