//! Which cache slots each new token may attend to, as a bias on the scores.

use ndarray::Array2;

use crate::backend::tensor::TokenInputs;

/// The lowest f16, so that the bias stays finite on a device that computes in half precision.
pub(crate) const HIDDEN: f32 = -65504.0;

/// One row's `[padded, past.len() + padded]` bias.
///
/// `past` says which of the slots before the step hold live tokens. A token sees itself and the
/// `window - 1` live tokens before it, and all of its own two-way run. Padding sees only itself.
pub(super) fn attention_bias(
    past: &[bool],
    inputs: &TokenInputs,
    padded: usize,
    window: Option<usize>,
) -> Array2<f32> {
    let new_slots = past.len()..past.len() + inputs.len();
    let live: Vec<usize> = (0..past.len()).filter(|&slot| past[slot]).chain(new_slots).collect();
    let live_before = live.len() - inputs.len();

    let mut bias = Array2::from_elem((padded, past.len() + padded), HIDDEN);
    for (token, mut scores) in bias.outer_iter_mut().enumerate() {
        if token >= inputs.len() {
            scores[past.len() + token] = 0.0;
            continue;
        }
        let end = live_before + token + 1;
        let start = window.map_or(0, |window| end.saturating_sub(window));
        let run = inputs.two_way.iter().find(|run| run.contains(&token));
        let both_ways = run.cloned().unwrap_or_default().map(|other| past.len() + other);
        for slot in live[start..end].iter().copied().chain(both_ways) {
            scores[slot] = 0.0;
        }
    }
    bias
}

/// The `[1, 1, tokens, slots]` bias of a row that runs alone, after `past` live tokens.
#[cfg(feature = "onnx")]
pub(super) fn for_one_row(
    past: usize,
    inputs: &TokenInputs,
    window: Option<usize>,
) -> ndarray::Array4<f32> {
    let bias = attention_bias(&vec![true; past], inputs, inputs.len(), window);
    bias.insert_axis(ndarray::Axis(0)).insert_axis(ndarray::Axis(0))
}
