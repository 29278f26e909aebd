//! Names of the inputs and outputs of built graphs.
//!
//! Shipped folders hold graphs with these names, so they are part of that format.

use std::path::{Path, PathBuf};

/// f32 `[rows, tokens, width]`.
pub(crate) const INPUTS_EMBEDS: &str = "inputs_embeds";
/// f32 `[rows, tokens, layers * width]`: what is added to the result of each of the first layers.
pub(crate) const LAYER_ADDITIONS: &str = "layer_additions";
/// f32 `[rows, tokens, layers * width]`: each token's row of a second table, with a part for each layer.
pub(crate) const LAYER_EMBEDDINGS: &str = "layer_embeddings";
/// i64 `[n]`: the tokens that need logits, counted through all rows.
pub(crate) const LOGIT_INDICES: &str = "logit_indices";
/// f32 `[1, n, vocabulary]`.
pub(crate) const LOGITS: &str = "logits";

/// i32 `[rows]`: each row's length after the step, less one. In-place ONNX graphs only.
#[cfg(feature = "onnx")]
pub(crate) const LAST_SLOTS: &str = "seqlens_k";
/// i32 `[rows]`: how many of each row's tokens are not padding. In-place ONNX graphs only.
#[cfg(feature = "onnx")]
pub(crate) const NEW_TOKENS: &str = "query_seqlens";
/// i32 scalar: the length of the longest row after the step. In-place ONNX graphs only.
#[cfg(feature = "onnx")]
pub(crate) const TOTAL_LENGTH: &str = "total_sequence_length";
/// Starts the name of each cache input of an ONNX graph, as in the hub's layout.
#[cfg(feature = "onnx")]
pub(crate) const PAST: &str = "past_key_values.";
/// Starts the name of the output that belongs to a [`PAST`] input.
#[cfg(feature = "onnx")]
pub(crate) const PRESENT: &str = "present.";

/// i32 `[rows]`: the row of the state that each row continues. OpenVINO graphs only.
#[cfg(feature = "openvino")]
pub(crate) const BEAM_IDX: &str = "beam_idx";

/// i64 `[rows, 1]`: how many of each row's tokens are not padding. OpenVINO graphs only.
#[cfg(feature = "openvino")]
pub(crate) const TOKEN_COUNTS: &str = "token_counts";
/// f32 `[rows, tokens, 1]`: a zero for padding, and else a one. OpenVINO graphs only.
#[cfg(feature = "openvino")]
pub(crate) const TOKEN_MASK: &str = "token_mask";

const STATE: &str = "state.";

/// f32 `[rows, ...]`: a recurrent state before a step, and the output that has it afterwards.
pub(crate) fn state(number: usize) -> [String; 2] {
    [format!("{STATE}{number}"), format!("next_{STATE}{number}")]
}

/// The number in the name of a [`state`] input; `None` for any other port.
pub(crate) fn number_of_state(port: &str) -> Option<usize> {
    port.strip_prefix(STATE)?.parse::<u16>().ok().map(usize::from)
}

/// The file that holds an ONNX graph's weights.
pub(crate) fn weights_beside(graph: &Path) -> PathBuf {
    graph.with_extension("onnx_data")
}

const ATTENTION_BIAS: &str = "attention_bias";

/// f32 `[rows, 1, tokens, slots]`, added to the scores. There is one for each window size.
pub(crate) fn attention_bias(window: Option<usize>) -> String {
    window.map_or(ATTENTION_BIAS.into(), |window| format!("{ATTENTION_BIAS}_{window}"))
}

/// The window of an [`attention_bias`] port; `None` for any other port.
pub(crate) fn window_of_bias(port: &str) -> Option<Option<usize>> {
    match port.strip_prefix(ATTENTION_BIAS)? {
        "" => Some(None),
        suffix => suffix.strip_prefix('_')?.parse().ok().map(Some),
    }
}
