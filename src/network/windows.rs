//! Attention that stays inside windows of a view.
//!
//! Each window is padded to the full size, so the work grows with the view and not with its square.

use ndarray::{Array1, Array3};

use crate::backend::HIDDEN;
use crate::backend::tensor::Tensor;
use crate::graph::{Attention, Graph, Op, Value};

/// i64 `[windows * size]`: the token in each slot of each window.
const TOKENS: &str = "window_tokens";
/// i64 `[tokens]`: the slot of each token.
const SLOTS: &str = "window_slots";
/// f32 `[windows, 1, size]`, which hides the padding.
const BIAS: &str = "window_bias";

#[derive(Clone, Debug)]
pub(crate) struct Windows {
    /// The tokens of a whole window.
    pub(crate) size: usize,
    /// The blocks that attend to all of the view.
    pub(crate) except: Vec<usize>,
}

impl Windows {
    /// The graph's inputs for windows that hold these tokens, each token once.
    pub(crate) fn inputs(&self, windows: &[Vec<usize>]) -> [(&'static str, Tensor); 3] {
        let mut tokens = Array1::zeros(windows.len() * self.size);
        let mut slots = Array1::zeros(windows.iter().map(Vec::len).sum::<usize>());
        let mut bias = Array3::from_elem((windows.len(), 1, self.size), HIDDEN);
        for (window, members) in windows.iter().enumerate() {
            for (within, &token) in members.iter().enumerate() {
                let slot = window * self.size + within;
                (tokens[slot], slots[token]) = (token as i64, slot as i64);
                bias[[window, 0, within]] = 0.0;
            }
        }
        [(TOKENS, tokens.into()), (SLOTS, slots.into()), (BIAS, bias.into())]
    }

    pub(super) fn attend(&self, graph: &mut Graph, name: &str, all: Attention) -> Value {
        let [query, key, value] = [all.query, all.key, all.value]
            .map(|input| graph.add(name, Op::Select { input, port: TOKENS }));
        let (attention, bias) =
            (Attention { query, key, value, ..all }, graph.input(BIAS, self.size));
        let input = graph.add(name, Op::WindowAttention { attention, bias });
        graph.add(name, Op::Select { input, port: SLOTS })
    }
}
