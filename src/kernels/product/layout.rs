//! How a product's weights lie in memory.
//!
//! The outputs are cut into panels, and each panel's inputs into groups. A group is a cache line of
//! [`words`](super::words), if it has scales of its own, and its blocks. In the order in which the
//! kernel reads them, the groups are dealt out to [`STRIPES`] stretches of memory. After those come
//! each panel's scales, with any biases.
//!
//! A block of 8 bits is a `PanelBlock`. [`narrow`](super::narrow) describes the others, and
//! [`own`](super::own) what stands in place of the words for a checkpoint's own levels.

use serde::{Deserialize, Serialize};

use crate::kernels::simd::{BLOCK, HALF_BLOCK, HALF_PANEL, PANEL, Simd};
use crate::quantized::summable::Run;
use crate::quantized::{MIDDLE_LEVEL, OwnGrid};

/// A processor fetches ahead only so far on one stream of addresses. On four, it reads memory about
/// a quarter faster.
pub(super) const STRIPES: usize = 4;
/// Blocks of inputs that share a scale, where neither the weights nor the sums call for fewer.
const LONGEST_RUN: usize = 8;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) bits: u8,
    /// Blocks in a group of weights. Without it, each output has one scale.
    pub(super) group: Option<usize>,
    /// A panel's first half goes through the activation, and is multiplied by its second.
    pub(super) is_gated: bool,
    pub(super) has_bias: bool,
    pub(super) is_summable: bool,
    pub(super) own: Option<OwnGrid>,
}

impl Layout {
    /// Whether the kernel takes levels of these bits, with a scale for each `group` inputs or for
    /// each output.
    pub(crate) fn takes(bits: u8, group: Option<usize>) -> bool {
        let is_whole_runs =
            |size: usize| size.is_power_of_two() && (BLOCK..=LONGEST_RUN * BLOCK).contains(&size);
        match bits {
            4..=6 => group == Some(BLOCK),
            8 => group.is_none_or(is_whole_runs),
            _ => false,
        }
    }

    pub(crate) fn takes_own(grid: &OwnGrid) -> bool {
        matches!(
            (grid.bits, grid.group, grid.table),
            (4..=6 | 8, BLOCK, None) | (4, BLOCK, Some(_)) | (2 | 3 | 6, HALF_BLOCK, None)
        )
    }

    /// Each half of a block has scales of its own.
    pub(super) fn is_halved(&self) -> bool {
        self.own.is_some_and(|grid| grid.group == HALF_BLOCK)
    }

    pub(super) fn has_table(&self) -> bool {
        self.own.is_some_and(|grid| grid.table.is_some())
    }

    /// Those of a group before its levels.
    pub(super) fn header_lines(&self) -> usize {
        match self.own {
            Some(grid) => BLOCK / grid.group * (1 + usize::from(grid.has_offsets)),
            None => self.group.is_some().into(),
        }
    }

    pub(super) fn blocks(&self) -> usize {
        self.inputs.div_ceil(BLOCK)
    }

    pub(super) fn outputs_per_panel(&self) -> usize {
        if self.is_gated { HALF_PANEL } else { PANEL }
    }

    pub(super) fn panels(&self) -> usize {
        self.outputs.div_ceil(self.outputs_per_panel())
    }

    pub(super) fn lines_per_block(&self) -> usize {
        2 * usize::from(self.bits)
    }

    pub(super) fn blocks_per_group(&self) -> usize {
        self.group.unwrap_or(self.blocks())
    }

    pub(super) fn groups_per_panel(&self) -> usize {
        self.blocks().div_ceil(self.blocks_per_group())
    }

    pub(super) fn lines_per_group(&self) -> usize {
        self.header_lines() + self.blocks_per_group() * self.lines_per_block()
    }

    pub(super) fn groups_per_stripe(&self) -> usize {
        (self.panels() * self.groups_per_panel()).div_ceil(STRIPES)
    }

    /// Those of all the stripes.
    pub(super) fn lines_of_levels(&self) -> usize {
        STRIPES * self.groups_per_stripe() * self.lines_per_group()
    }

    /// Those of one panel's scales and biases.
    pub(super) fn lines_of_scales(&self) -> usize {
        if self.has_bias { 4 } else { 2 }
    }

    pub(super) fn middle_level(&self) -> i32 {
        if self.has_table() { MIDDLE_LEVEL.into() } else { 1 << (self.bits - 1) }
    }

    /// How many times each input must be added to a sum, for levels to count from their middle.
    pub(super) fn centring<S: Simd>(&self) -> i32 {
        let bias = if self.short_run::<S>().is_some() { 0 } else { S::LEVEL_BIAS };
        bias - self.middle_level()
    }

    /// The run that is summed in 16 bits, if this instruction set does so.
    pub(super) fn short_run<S: Simd>(&self) -> Option<Run> {
        let group = self.group.map_or(self.inputs, |group| group * BLOCK);
        let group = self.own.map_or(group, |grid| grid.group);
        (S::HAS_SHORT_SUMS && self.is_summable).then(|| Run::of(self.bits, group))
    }

    /// Blocks whose inputs share a scale, and are summed as integers. It divides a group.
    pub(super) fn blocks_per_run<S: Simd>(&self) -> usize {
        match self.short_run::<S>() {
            Some(run) => run.inputs / BLOCK,
            None => self.group.unwrap_or(LONGEST_RUN),
        }
    }
}
