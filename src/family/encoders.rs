//! The graphs that run before the decoder: the embedding table, and the vision stages.

use std::collections::HashMap;

use ndarray::{Array2, Array3, ArrayD, Axis};

use super::feature_cache::FeatureCache;
use crate::backend::Encoder;
use crate::backend::tensor::{Tensor, TokenInputs, all_finite};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::network::PATCHES;

/// Who made a model's graphs, which decides their names and ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GraphOrigin {
    /// ocelli, from safetensors.
    Built,
    /// optimum-intel.
    OptimumIntel,
    /// The hub's `onnx/` folders.
    HubOnnx,
}

/// The graphs that run before the decoder.
pub(crate) struct Encoders {
    pub(crate) origin: GraphOrigin,
    /// `None` when the decoder looks ids up itself.
    text: Option<Box<dyn Encoder>>,
    vision: HashMap<&'static str, Box<dyn Encoder>>,
    /// The decoder's further ports, with their widths.
    extra_inputs: Vec<(&'static str, usize)>,
    pub(super) features: FeatureCache,
}

impl Encoders {
    pub(crate) fn new(
        origin: GraphOrigin,
        text: Option<Box<dyn Encoder>>,
        vision: HashMap<&'static str, Box<dyn Encoder>>,
        extra_inputs: Vec<(&'static str, usize)>,
        cache_bytes: usize,
    ) -> Self {
        Self { origin, text, vision, extra_inputs, features: FeatureCache::new(cache_bytes) }
    }

    #[cfg(test)]
    pub(crate) fn wrap_vision(&mut self, wrap: impl Fn(Box<dyn Encoder>) -> Box<dyn Encoder>) {
        self.vision = self.vision.drain().map(|(stage, encoder)| (stage, wrap(encoder))).collect();
    }

    /// A folder that an earlier release prepared may lack a port.
    pub(super) fn takes(&self, stage: &str, port: &str) -> bool {
        self.vision[stage].input_names().contains(&port)
    }

    /// A stage's first output, as one row for each token.
    pub(super) fn run(
        &self,
        stage: &str,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        self.run_for_all(stage, inputs, cancel).map(|(first, _)| first)
    }

    /// As [`run`](Self::run), with the further outputs too.
    pub(super) fn run_for_all(
        &self,
        stage: &str,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<(Array2<f32>, Vec<Array2<f32>>)> {
        as_rows(self.vision[stage].run(inputs, cancel)?)
    }

    /// For a tower that takes nothing but a view: its patches if we built it, or else its planes.
    pub(super) fn plain_input(
        &self,
        patches: impl FnOnce() -> Array2<f32>,
        planes: impl FnOnce() -> Array3<f32>,
    ) -> (&'static str, Tensor) {
        match self.origin {
            GraphOrigin::Built => (PATCHES, patches().insert_axis(Axis(0)).into()),
            _ => ("pixel_values", planes().insert_axis(Axis(0)).into()),
        }
    }

    /// The decoder's inputs for tokens that are not part of a picture.
    pub(crate) fn text(
        &self,
        ids: &[u32],
        positions: Array2<i64>,
        cancel: &Cancel,
    ) -> Result<TokenInputs> {
        let mut looked_up = Vec::new();
        let embeddings = match &self.text {
            None => Array2::zeros((ids.len(), 0)),
            Some(table) => {
                let row = Array2::from_shape_fn((1, ids.len()), |(_, at)| i64::from(ids[at]));
                // Exporters differ in what they call the one input.
                let port = table.input_names().first().copied().unwrap_or_default();
                let outputs = table.run(&[(port, row.into())], cancel)?;
                let names = Vec::from_iter(outputs.iter().skip(1).map(|(name, _)| name.clone()));
                let (embeddings, further) = as_rows(outputs)?;
                looked_up.extend(names.into_iter().zip(further));
                embeddings
            }
        };
        let extra = |&(port, width): &(&str, usize)| {
            let found = looked_up.iter().position(|(name, _)| name == port);
            let zeros = || (port.into(), Array2::zeros((ids.len(), width)));
            found.map_or_else(zeros, |at| looked_up.swap_remove(at))
        };
        let extras = self.extra_inputs.iter().map(extra).collect();
        Ok(TokenInputs { ids: ids.to_vec(), embeddings, positions, extras, two_way: Vec::new() })
    }
}

/// The first output, and the others.
fn as_rows(outputs: Vec<(String, ArrayD<f32>)>) -> Result<(Array2<f32>, Vec<Array2<f32>>)> {
    if !outputs.iter().all(|(_, output)| output.as_slice().is_none_or(all_finite)) {
        bail!(
            Engine,
            "the model produced NaN or infinite embeddings; try the f32 precision or another \
             device, and check that its weights are not damaged"
        );
    }
    let filled = outputs.into_iter().map(|(_, output)| output).filter(|output| !output.is_empty());
    let mut all = filled.map(|output| {
        let width = output.shape().last().copied().unwrap_or(1);
        let shape = (output.len() / width, width);
        output.into_shape_with_order(shape).expect("engines return row-major tensors")
    });
    let Some(first) = all.next() else {
        bail!(InvalidModel, "one of the model's graphs gives no output");
    };
    Ok((first, all.collect()))
}
