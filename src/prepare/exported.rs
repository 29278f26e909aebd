//! Finding the graphs in a folder that another tool exported.

use std::path::PathBuf;

use super::{DECODER, FolderLayout, LoadOptions};
use crate::backend::{Engine, Precision};
use crate::checkpoint::Checkpoint;
use crate::error::{Result, bail};
use crate::family::{GraphOrigin, InputsEmbedder};

/// The suffixes of the hub's ONNX files, the most exact first. Its 8-bit files share one scale
/// over all of a layer's input, which costs more accuracy than `int8` is allowed.
const VARIANTS: [&str; 8] = ["f32", "fp16", "int8", "uint8", "quantized", "q4", "q4f16", "bnb4"];
const FOUR_BIT_VARIANTS: [&str; 3] = ["q4", "q4f16", "bnb4"];

pub(super) struct Folder<'a> {
    checkpoint: &'a Checkpoint,
    options: &'a LoadOptions,
    engine: Engine,
    has_vision: bool,
}

impl<'a> Folder<'a> {
    pub(super) fn new(
        checkpoint: &'a Checkpoint,
        embedder: &dyn InputsEmbedder,
        layout: FolderLayout,
        options: &'a LoadOptions,
    ) -> Self {
        let engine = if layout == FolderLayout::Onnx { Engine::Onnx } else { Engine::OpenVino };
        Self { checkpoint, options, engine, has_vision: embedder.vision().is_some() }
    }

    pub(super) fn engine(&self) -> Engine {
        self.engine
    }

    pub(super) fn layout(&self) -> GraphOrigin {
        match self.engine {
            Engine::Onnx => GraphOrigin::HubOnnx,
            Engine::OpenVino => GraphOrigin::OptimumIntel,
        }
    }

    /// A text-only export looks ids up inside its decoder.
    pub(super) fn text_embeddings_stage(&self) -> Option<&'static str> {
        self.has_vision.then_some(match self.engine {
            Engine::Onnx => "embed_tokens",
            Engine::OpenVino => "text_embeddings",
        })
    }

    pub(super) fn exists(&self) -> Result<bool> {
        Ok(self.first_of(self.candidates(DECODER, &self.variants(DECODER)))?.is_some())
    }

    /// The graph's file, with its weights fetched beside it.
    pub(super) fn graph(&self, stage: &str) -> Result<PathBuf> {
        let mut variants = self.variants(stage);
        // The other graphs are not published in every variant.
        if self.options.variant.is_some() && stage == DECODER {
            variants.truncate(1);
        }
        let candidates = self.candidates(stage, &variants);
        let Some(file) = self.first_of(candidates.clone())? else {
            return Err(self.checkpoint.lacks(&candidates[0]));
        };
        if let Some(stem) = file.strip_suffix(".xml") {
            self.checkpoint.require(&format!("{stem}.bin"))?;
        } else if self.checkpoint.find(&format!("{file}_data"))?.is_some() {
            let mut part = 1;
            while self.checkpoint.find(&format!("{file}_data_{part}"))?.is_some() {
                part += 1;
            }
        } else {
            self.checkpoint.find(&format!("{file}.data"))?;
        }
        let graph = self.checkpoint.require(&file)?;
        if graph.metadata().is_ok_and(|metadata| metadata.len() == 0) {
            bail!(InvalidModel, "{} is empty; copy or export it again", graph.display());
        }
        Ok(graph)
    }

    /// In the order to try them.
    fn variants(&self, stage: &str) -> Vec<&str> {
        let narrow = self.options.precision == Some(Precision::Int4) && stage == DECODER;
        let narrow = FOUR_BIT_VARIANTS.into_iter().filter(|_| narrow);
        self.options.variant.as_deref().into_iter().chain(narrow).chain(VARIANTS).collect()
    }

    fn candidates(&self, stage: &str, variants: &[&str]) -> Vec<String> {
        let stems: &[&str] = match (self.engine, stage, self.has_vision) {
            (Engine::OpenVino, DECODER, false) => return vec!["openvino_model.xml".into()],
            (Engine::OpenVino, DECODER, true) => return vec!["openvino_language_model.xml".into()],
            (Engine::OpenVino, ..) => return vec![format!("openvino_{stage}_model.xml")],
            (Engine::Onnx, DECODER, false) => &["model", "decoder_model_merged"],
            (Engine::Onnx, DECODER, true) => &["decoder_model_merged"],
            (Engine::Onnx, ..) => &[stage],
        };
        let mut files = Vec::new();
        for &variant in variants {
            let suffix = if variant == "f32" { String::new() } else { format!("_{variant}") };
            files.extend(stems.iter().map(|stem| format!("onnx/{stem}{suffix}.onnx")));
        }
        // optimum's own ONNX exporter writes no subfolder.
        if variants.contains(&"f32") {
            files.extend(stems.iter().map(|stem| format!("{stem}.onnx")));
        }
        files
    }

    fn first_of(&self, files: Vec<String>) -> Result<Option<String>> {
        for file in files {
            if self.checkpoint.has(&file)? {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }
}
