//! The blocks that the vector operations work on, which are the same for every instruction set.

use bytemuck::{Pod, Zeroable};

/// Outputs that a kernel works on at once: two vectors, half a panel apart.
pub(crate) const PANEL: usize = 32;
pub(crate) const HALF_PANEL: usize = PANEL / 2;
/// Rows that a kernel works on at once. Their sums fit sixteen registers.
pub(crate) const TILE_ROWS: usize = 6;
/// Inputs in a block. A scale covers one block or several, which is what keeps an outlier from
/// flattening the rest of a token.
pub(crate) const BLOCK: usize = 32;
pub(crate) const HALF_BLOCK: usize = BLOCK / 2;
/// Inputs that each lane takes in one step.
pub(crate) const STEP: usize = 4;
pub(crate) const STEPS: usize = BLOCK / STEP;

/// A cache line, with 32 bits for each output of half a panel.
pub(crate) type Line = [i32; HALF_PANEL];

/// A panel's weights for one block of inputs. Each `i32` is four unsigned levels.
pub(crate) type PanelBlock = [[Line; 2]; STEPS];

/// One row's part of a block. Of a run of blocks that share a scale, only the first holds more than
/// its levels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Rounded {
    /// Each is four signed levels.
    pub(crate) levels: [i32; STEPS],
    pub(crate) scale: f32,
    /// What the run's sums start from, so that they count the weights from their middle level.
    pub(crate) start: i32,
    /// Of the run's levels.
    pub(crate) sum: f32,
    /// Of the first half of its levels, where the weights have a scale for each half.
    pub(crate) first_half: f32,
}

/// One block of the rows that are multiplied together.
pub(crate) type TileBlock = [Rounded; TILE_ROWS];
