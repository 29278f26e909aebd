//! The ways to get an answer out of logits. A job says which tokens it wants logits for, and never
//! runs the decoder itself.

mod asides;
mod beams;
mod guess;
mod sampling;
mod scoring;
mod writer;

use ndarray::{Array2, ArrayView1};

pub(super) use asides::Asides;
pub(super) use beams::BeamSearch;
pub(super) use sampling::Sampling;
pub(super) use scoring::Scoring;
pub(crate) use writer::AnswerWriter;

use crate::error::Result;
use crate::request::FinishReason;
use crate::text::Tokenizer;

/// Every job starts with one row, which holds the prompt and wants the logits after it.
pub(crate) trait Job: Send + Sync {
    /// Takes the logits of each row that it wanted, and says what it wants next: nothing, once
    /// the answer has ended.
    fn advance(&mut self, writer: &mut AnswerWriter, step: &Step<'_>) -> Result<Vec<Want>>;

    /// The most rows that it will want at once.
    fn width(&self) -> usize {
        1
    }

    fn cancel(&mut self, writer: &mut AnswerWriter) {
        writer.end(FinishReason::Cancelled);
    }
}

/// What one row is to hold.
pub(crate) struct Want {
    /// Which of the job's last rows is most like it.
    pub(crate) from_row: usize,
    pub(crate) after_prompt: Vec<u32>,
    /// How many of the last tokens need logits; at least one.
    pub(crate) logits: usize,
}

/// What a job is told when its rows have caught up.
pub(crate) struct Step<'a> {
    /// For each row.
    pub(crate) logits: &'a [Array2<f32>],
    pub(crate) prompt: &'a [u32],
    pub(crate) tokenizer: &'a Tokenizer,
    /// How many guessed tokens are worth adding to an answer of this length.
    pub(crate) room_for_guesses: &'a dyn Fn(usize) -> usize,
}

fn contiguous(row: ArrayView1<'_, f32>) -> &[f32] {
    row.to_slice().expect("logits are row-major")
}
