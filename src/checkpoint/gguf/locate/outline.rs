//! What a header says of which model and which tower go together.

use std::path::Path;

use serde_json::Value;

use super::name;
use crate::checkpoint::file::ModelFile;
use crate::checkpoint::gguf::header::Header;

/// The architectures that take only their own kinds of tower, which go with no others.
const PARTICULAR: [&str; 6] = ["gemma3", "gemma4", "lfm2", "qwen2vl", "qwen35", "qwen3vl"];

#[derive(Clone)]
pub(super) struct Outline {
    /// Of the embeddings that a model takes or a tower gives.
    width: Option<u64>,
    /// Those of [`PARTICULAR`] that a model has, or that a tower goes with.
    architectures: Vec<&'static str>,
    /// Of the model that it was converted from, in lower case and without separators.
    pub(super) name: Option<String>,
}

impl Outline {
    /// A fault is reported if the file is chosen, and is of no concern otherwise.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let file = path.is_file().then(|| ModelFile::open(path).ok())??;
        let header = Header::glance(&file, path).ok()?;
        let text = |key: &str| header.scalars.get(key).and_then(Value::as_str);
        let size = |key: &str| header.scalars.get(key)?.as_u64().filter(|&size| size > 0);
        let axis =
            |tensor: &str, axis: usize| header.sizes.get(tensor)?.iter().rev().nth(axis).copied();
        let name = text("general.name").map(|text| name::read(text).0.concat());
        let name = name.filter(|name| !name.is_empty());
        let architecture = text("general.architecture")?;
        if architecture != "clip" {
            // An adapter has no width, and takes no tower.
            let width = size(&format!("{architecture}.embedding_length")).or(Some(0));
            let architectures = PARTICULAR.into_iter().filter(|&it| it == architecture).collect();
            return Some(Self { width, architectures, name });
        }
        let projector = text("clip.projector_type").or(text("clip.vision.projector_type"));
        // The scripts for LLaVA and MiniCPM-V state the width and the name of the encoder alone.
        let width = match projector {
            None | Some("mlp") => axis("mm.2.weight", 0),
            Some("resampler") => axis("resampler.query", 1),
            Some(_) => size("clip.vision.projection_dim"),
        };
        let name = name.filter(|_| matches!(text("general.type"), Some("mmproj" | "clip-vision")));
        let has_taps = header.sizes.keys().any(|tensor| tensor.starts_with("v.deepstack."));
        let architectures = match projector {
            Some("gemma3") => vec!["gemma3"],
            Some("gemma4v" | "gemma4uv") => vec!["gemma4"],
            Some("lfm2") => vec!["lfm2"],
            Some("minicpmv4_6" | "minicpmv4_7") => vec!["qwen35"],
            Some("qwen2vl_merger" | "qwen2.5vl_merger") => vec!["qwen2vl"],
            Some("qwen3vl_merger") if has_taps => vec!["qwen3vl"],
            Some("qwen3vl_merger") => vec!["qwen35", "qwen3vl"],
            _ => Vec::new(),
        };
        Some(Self { width, architectures, name })
    }

    pub(super) fn suits(&self, tower: &Self) -> bool {
        let is_its_kind = match self.architectures[..] {
            [own] => tower.architectures.contains(&own),
            _ => tower.architectures.is_empty(),
        };
        is_its_kind && tower.width.is_none_or(|width| self.width == Some(width))
    }
}
