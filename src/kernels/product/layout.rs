//! How a product's weights lie in memory.
//!
//! Each panel of outputs is one run of cache lines, in the order in which the kernel reads them:
//! for each group a line of [`words`](super::words), if the groups have scales of their own, and
//! its blocks; then the outputs' scales, and any biases.
//!
//! A block of 8 bits is a `PanelBlock`. A narrower one has four planes of nibbles, of which plane
//! `p` holds the steps `p` and `p + 4`, and then the higher bits: one plane for each, with the
//! steps from a byte's low end up.

use serde::{Deserialize, Serialize};

use crate::kernels::simd::{BLOCK, HALF_PANEL, PANEL, Simd};
use crate::quantized::summable::Run;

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

    /// Those of words and blocks, which come before the scales.
    pub(super) fn lines_of_levels(&self) -> usize {
        let words = self.group.map_or(0, |group| self.blocks().div_ceil(group));
        words + self.blocks() * self.lines_per_block()
    }

    pub(super) fn lines_per_panel(&self) -> usize {
        self.lines_of_levels() + if self.has_bias { 4 } else { 2 }
    }

    pub(super) fn middle_level(&self) -> i32 {
        1 << (self.bits - 1)
    }

    pub(super) fn summable_run(&self) -> Run {
        Run::of(self.bits, self.group.map_or(self.inputs, |group| group * BLOCK))
    }

    /// Blocks whose inputs share a scale, and are summed as integers. It divides a group.
    pub(super) fn blocks_per_run<S: Simd>(&self) -> usize {
        match S::HAS_SHORT_SUMS {
            true => self.summable_run().inputs / BLOCK,
            false => self.group.unwrap_or(LONGEST_RUN),
        }
    }
}
