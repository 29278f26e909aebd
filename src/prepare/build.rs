//! Writing a stage's graph from a checkpoint's weights.

use std::cell::OnceCell;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{DECODER, LoadOptions};
use crate::backend::{Engine, Precision};
use crate::checkpoint::{Checkpoint, Weights};
use crate::concurrency::Cancel;
use crate::error::{Error, Result, bail};
use crate::family::InputsEmbedder;
use crate::feedback::{Reporter, Task};
use crate::graph::{self, WriteOptions};
use crate::storage::hash::{Hash, hash};

/// All that a graph depends on beside its model. Manifests store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub(super) backend: Engine,
    pub(super) precision: Precision,
    /// It uses operators that only ONNX Runtime's CPU provider has.
    pub(super) cpu_only: bool,
}

impl Recipe {
    pub(super) fn new(backend: Engine, device: &str, precision: Precision) -> Self {
        let cpu_only = backend == Engine::Onnx && Engine::for_device(device).is_none();
        Self { backend, precision, cpu_only }
    }

    pub(super) fn file_name(self, stage: &str) -> String {
        match self.backend {
            Engine::Onnx => format!("{stage}.onnx"),
            Engine::OpenVino => format!("{stage}.xml"),
        }
    }
}

pub(super) struct Builder<'a> {
    checkpoint: &'a Checkpoint,
    embedder: &'a dyn InputsEmbedder,
    reporter: Reporter,
    cancel: &'a Cancel,
    /// Downloaded when first needed.
    weights: OnceCell<Result<Weights>>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        checkpoint: &'a Checkpoint,
        embedder: &'a dyn InputsEmbedder,
        options: &'a LoadOptions,
    ) -> Self {
        let (reporter, cancel) = (options.reporter(), &options.cancel);
        Self { checkpoint, embedder, reporter, cancel, weights: OnceCell::new() }
    }

    pub(super) fn weights(&self) -> Result<&Weights> {
        let open = || Weights::of(self.checkpoint);
        self.weights.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// Differs whenever the graph could.
    pub(super) fn key(&self, stage: &str, recipe: Recipe) -> Result<Hash> {
        let weights = self.weights()?.digest(self.cancel)?;
        let config = self.checkpoint.text("config.json")?.unwrap_or_default();
        let how = format!("{} {stage} {recipe:?}", env!("OCELLI_BUILDER_VERSION"));
        Ok(hash([&weights, config.as_bytes(), how.as_bytes()]))
    }

    /// Writes [`Recipe::file_name`] into `folder`, with its weights beside it. With `for_kernels`,
    /// a graph that may meet our kernels is rounded for them.
    #[cfg_attr(not(feature = "onnx"), allow(unused_variables))]
    pub(super) fn write(
        &self,
        stage: &str,
        recipe: Recipe,
        for_kernels: bool,
        folder: &Path,
    ) -> Result<()> {
        let graph = match self.embedder.vision().filter(|_| stage != DECODER) {
            Some(vision) => vision.build(stage, self.weights()?),
            None => self.embedder.decoder().build(self.weights()?),
        };
        let mut graph = graph.map_err(|error| error.within(self.checkpoint.name()))?;
        if recipe.precision != Precision::F32 {
            graph.fold_outlier_gains();
        }
        let total = graph.nodes.len() as u64;
        let progress = &|done| self.reporter.report(Task::Prepare, stage, done as u64, total);
        let options = WriteOptions { precision: recipe.precision, progress };
        let path = folder.join(recipe.file_name(stage));
        let written = match recipe.backend {
            #[cfg(feature = "onnx")]
            Engine::Onnx => {
                use graph::onnx::Form;
                let form = match (recipe.cpu_only, for_kernels) {
                    (true, true) => Form::ForKernels,
                    (true, false) => Form::Fused,
                    (false, _) => Form::Portable,
                };
                graph::onnx::write(&graph, &path, form, &options)
            }
            #[cfg(feature = "openvino")]
            Engine::OpenVino => graph::openvino::write(&graph, &path, &options),
            #[allow(unreachable_patterns, reason = "it is reached when an engine is left out")]
            engine => bail!(EngineNotFound, "this build of ocelli has no {engine} support"),
        };
        written?;
        self.weights()?
            .check_what_was_read(self.cancel)
            .map_err(|error| error.within(self.checkpoint.name()))
    }
}
