//! The decoder's input for a message list, for a caller that has a decoder of its own.

use super::model::LoadedModel;
use crate::error::{Result, bail};
use crate::family::Views;
use crate::request::{GenerationOptions, plan_to_fit};
use crate::text::Message;

/// A prompt as the decoder reads it. The arrays are row-major, with one row for each token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embeddings {
    /// The prompt's tokens, with a picture's placeholder once for each of its features.
    pub token_ids: Vec<u32>,
    /// The length of a row of `values`.
    pub width: usize,
    /// The text embeddings, with the pictures' features merged in.
    pub values: Vec<f32>,
    /// The length of a row of `positions`: 1, or 3 for time, row and column.
    pub axes: usize,
    /// Rotary positions. The answer goes on from the highest of them, on every axis.
    pub positions: Vec<i64>,
}

impl Embeddings {
    pub(super) fn new(
        model: &LoadedModel,
        messages: &[Message],
        options: &GenerationOptions,
    ) -> Result<Self> {
        options.check()?;
        let cancel = options.cancel.with_timeout(std::time::Instant::now(), options.timeout_ms);
        let (plan, _) = plan_to_fit(&model.description, messages, options)?;
        plan.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let inputs =
            Views::default().embed(model.embedding(), (&plan, &[]), 0..plan.ids.len(), &cancel)?;
        if inputs.embeddings.is_empty() {
            bail!(
                UnsupportedModel,
                "this export keeps its embeddings inside its decoder; load the model's safetensors"
            );
        }
        Ok(Self {
            token_ids: inputs.ids,
            width: inputs.embeddings.ncols(),
            values: inputs.embeddings.into_iter().collect(),
            axes: inputs.positions.ncols(),
            positions: inputs.positions.into_iter().collect(),
        })
    }
}
