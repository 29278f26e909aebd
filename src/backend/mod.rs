//! What the rest of the crate asks of an engine, and the engines that answer.

mod installation;
mod locate;
mod mask;
mod native;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "openvino")]
mod openvino;
mod placement;
pub(crate) mod ports;
mod recurrence;
mod rotary;
mod step_tensors;
pub(crate) mod tensor;

use std::path::Path;

use ndarray::{Array2, ArrayD};

pub(crate) use locate::{is_named, locate};
pub(crate) use mask::HIDDEN;
#[cfg(feature = "onnx")]
pub(crate) use onnx::operator;
pub use placement::{Backend, Precision};
pub(crate) use placement::{Engine, Placement};
pub(crate) use recurrence::{MOST_SNAPSHOTS, Recurrence};
pub(crate) use rotary::{Rotary, RotaryPair};

use crate::backend::tensor::{Tensor, TokenInputs};
use crate::concurrency::Cancel;
use crate::error::Result;

/// The property of ONNX Runtime that turns our kernels off, or holds them to one instruction set.
pub(crate) const KERNELS: &str = "ocelli.kernels";

/// An engine's native library, which is loaded once and stays for the life of the process.
pub(crate) trait Runtime: Send + Sync {
    fn version(&self) -> &str;

    /// The names that `device` may take on this machine.
    fn devices(&self) -> Result<Vec<String>>;

    /// Fails, with a list of the devices that are there, unless `device` is among them.
    fn check_device(&self, device: &str) -> Result<()>;

    fn encoder(&self, graph: &Path, placement: &Placement) -> Result<Box<dyn Encoder>>;

    /// Takes a graph that ocelli built or one that was exported; its ports say which.
    fn decoder(
        &self,
        graph: &Path,
        spec: &DecoderSpec,
        placement: &Placement,
    ) -> Result<Box<dyn Decoder>>;
}

/// What an engine must know of a decoder beside its graph.
#[derive(Clone, Default)]
pub(crate) struct DecoderSpec {
    /// They feed the tables of a built graph.
    pub(crate) rotaries: Vec<Rotary>,
    /// The narrowest sliding window, which an export does not declare.
    #[cfg_attr(not(feature = "openvino"), allow(dead_code))]
    pub(crate) window: Option<usize>,
    /// The shape of each of a row's recurrent states.
    pub(crate) states: Vec<Vec<usize>>,
}

/// A stateless graph over named tensors.
pub(crate) trait Encoder: Send + Sync {
    fn input_names(&self) -> Vec<&str>;

    /// Inputs that the graph does not declare are left out, and the others are converted to the
    /// declared element types. Outputs come in the graph's order.
    fn run(&self, inputs: &[(&str, Tensor)], cancel: &Cancel)
    -> Result<Vec<(String, ArrayD<f32>)>>;
}

/// A language model's weights, shared by any number of states.
pub(crate) trait Decoder: Send + Sync {
    /// A state with one empty row. It keeps the weights alive.
    fn new_state(&self) -> Result<Box<dyn DecoderState>>;
}

/// The KV caches and recurrent states of one or more sequences, called rows.
pub(crate) trait DecoderState: Send + Sync {
    /// Appends each row's tokens, and returns the logits that were asked for, row after row. A row
    /// may be given no tokens. After an error, a cancel included, the rows are as they were.
    fn step(&mut self, rows: &[RowStep<'_>], cancel: &Cancel) -> Result<Array2<f32>>;

    /// Makes row `i` what row `sources[i]` was, which forks, drops and reorders rows.
    fn select_rows(&mut self, sources: &[usize]) -> Result<()>;

    /// Cuts a row back to its first `len` tokens, or to fewer where what those need is gone.
    /// Returns how many it keeps.
    fn truncate(&mut self, row: usize, len: usize) -> Result<usize>;

    /// What [`truncate`](Self::truncate) would keep, of no more tokens than the row has.
    fn kept_by_cut(&self, _row: usize, len: usize) -> usize {
        len
    }

    /// Lets a later cut keep all the tokens that a row has now. Only a few snapshots stay.
    fn take_snapshot(&mut self, _row: usize) {}

    fn traits(&self) -> Traits {
        Traits::default()
    }
}

/// What a scheduler must know of a decoder's costs.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    /// A cancel cuts a step short. Otherwise it waits for the step's end.
    pub(crate) is_interruptible: bool,
    /// The first step of an empty cache is far cheaper by the token than a later one, and a cancel
    /// always cuts it short.
    pub(crate) favours_first_step: bool,
    /// A few more tokens add little to a step, cutting them again costs nothing, and neither
    /// changes any other token's logits.
    pub(crate) takes_guesses: bool,
    /// Every row costs the time and the memory of the longest.
    pub(crate) pads_rows: bool,
    /// Forked rows hold one copy of what they have in common.
    pub(crate) shares_prefixes: bool,
    /// Sliding layers keep no more than [`kept_by_window`] says.
    pub(crate) frees_windows: bool,
    /// Layers that read another's keys and values keep no copy.
    pub(crate) shares_layers: bool,
    /// A row keeps its tokens' inputs, to replay them.
    pub(crate) keeps_inputs: bool,
    /// A row can be cut only where it has a snapshot.
    pub(crate) needs_snapshots: bool,
    /// Bytes of one channel of a cached key or value.
    pub(crate) value_bytes: usize,
}

impl Traits {
    /// Whether a lone row that holds `held` tokens takes `new` more in a first step, for which it
    /// computes the held ones again.
    pub(crate) fn starts_afresh(self, held: usize, new: usize) -> bool {
        self.favours_first_step && new >= 128.max(4 * held)
    }
}

impl Default for Traits {
    fn default() -> Self {
        Self {
            is_interruptible: true,
            favours_first_step: false,
            takes_guesses: false,
            pads_rows: false,
            shares_prefixes: false,
            frees_windows: false,
            shares_layers: false,
            keeps_inputs: false,
            needs_snapshots: false,
            value_bytes: size_of::<f32>(),
        }
    }
}

/// The last tokens that a sliding layer keeps. Those before its window let a row be cut back, to
/// ask another question or to answer again.
pub(crate) fn kept_by_window(window: usize) -> usize {
    window + window.max(64)
}

/// One row's part in a step.
#[derive(Clone, Copy)]
pub(crate) struct RowStep<'a> {
    pub(crate) inputs: &'a TokenInputs,
    /// How many of the last tokens need logits.
    pub(crate) logits: usize,
}
