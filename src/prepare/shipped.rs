//! Self-contained folders to ship: writing one, and reading its manifest.
//!
//! Every later release must open what this one writes. `docs/folders.md` describes the format.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::build::{Builder, Recipe};
use super::graph_cache::{checksums, synced_file_sizes};
use super::target::{Part, Target, first_installed};
use super::{DECODER, LoadOptions, destination};
use crate::backend::{Engine, KERNELS};
use crate::checkpoint::{BlockType, Checkpoint, StoredTensor, Weights, checksum};
use crate::concurrency::Cancel;
use crate::concurrency::threads::on_large_stack;
use crate::error::{Error, Result, bail, error};
use crate::family::{Description, GraphOrigin, InputsEmbedder};
use crate::network::DecoderConfig;

pub(super) const MANIFEST: &str = "ocelli.json";
const FORMAT_VERSION: u64 = 1;
const SMALL_FILES: &str = "small_files";
const EMBEDDINGS: &str = "embeddings.safetensors";
const LAYER_EMBEDDINGS: &str = "layer_embeddings.safetensors";
const EMBEDDINGS_TENSOR: &str = "weight";

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    format_version: u64,
    stages: BTreeMap<String, Stage>,
    /// Bytes of each graph and weights file, which shows a copy that was cut short.
    files: BTreeMap<String, u64>,
    /// The CRC-32 of each of those. A folder need not have them.
    checksums: BTreeMap<String, u32>,
    /// The CRC-32 of each config, tokenizer and template file. A folder need not have them.
    small_files: BTreeMap<String, u32>,
    /// What the embedding table's bytes hold, if it is quantised.
    #[serde(skip_serializing_if = "Option::is_none")]
    embedding_blocks: Option<BlockType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    layer_embedding_blocks: Option<BlockType>,
}

#[derive(Serialize, Deserialize)]
struct Stage {
    graph: String,
    #[serde(flatten)]
    recipe: Recipe,
}

/// Comes before all else, since a later format may hold families and files that we do not know.
pub(crate) fn check_format(checkpoint: &Checkpoint) -> Result<()> {
    let file = checkpoint.config(MANIFEST)?;
    let format_version = file.get_or("format_version", FORMAT_VERSION)?;
    if format_version > FORMAT_VERSION {
        bail!(
            UnsupportedModel,
            "{} has format version {format_version}, and ocelli {} reads versions up to \
                 {FORMAT_VERSION}; upgrade ocelli, or prepare the model again with this one",
            file.place(),
            crate::VERSION
        );
    }
    if format_version == 0 {
        bail!(
            InvalidModel,
            "{} has format version 0, and versions start at 1; copy the folder or prepare it again",
            file.place()
        );
    }
    check_small_files(checkpoint, file.get_or(SMALL_FILES, BTreeMap::new())?)
}

/// Most of them are optional in a model, so the loss of one would change answers without a word.
fn check_small_files(checkpoint: &Checkpoint, checksums: BTreeMap<String, u32>) -> Result<()> {
    for (name, sum) in checksums {
        let fault = match checkpoint.bytes(&name)? {
            None => "has been lost",
            Some(bytes) if crc32fast::hash(&bytes) != sum => "has changed",
            Some(_) => continue,
        };
        bail!(
            InvalidModel,
            "{}/{name} {fault} since the folder was prepared; copy it again, or make the change in \
             the original model and prepare that",
            checkpoint.name()
        );
    }
    Ok(())
}

impl Manifest {
    pub(super) fn exists(checkpoint: &Checkpoint) -> Result<bool> {
        checkpoint.has(MANIFEST)
    }

    pub(super) fn is_lost(checkpoint: &Checkpoint) -> Result<bool> {
        Ok(!Self::exists(checkpoint)? && checkpoint.has(EMBEDDINGS)?)
    }

    pub(super) fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let file = checkpoint.config(MANIFEST)?;
        let format_version = file.require("format_version")?;
        let manifest = Self {
            format_version,
            stages: file.require("stages")?,
            files: file.require("files")?,
            checksums: file.get_or("checksums", BTreeMap::new())?,
            small_files: file.get_or(SMALL_FILES, BTreeMap::new())?,
            embedding_blocks: file.get("embedding_blocks")?,
            layer_embedding_blocks: file.get("layer_embedding_blocks")?,
        };
        for (name, &bytes) in &manifest.files {
            let path = checkpoint.require(name)?;
            let unreadable = |cause| Error::io("read", &path, &cause);
            let (found, shown) = (path.metadata().map_err(unreadable)?.len(), path.display());
            if found != bytes {
                bail!(InvalidModel, "{shown} has {found} bytes instead of {bytes}; copy it again");
            }
            if let Some(&sum) = manifest.checksums.get(name)
                && checksum(&path).map_err(unreadable)? != sum
            {
                bail!(InvalidModel, "{shown} is damaged: its checksum has changed; copy it again");
            }
        }
        Ok(manifest)
    }

    fn stage(&self, name: &str) -> Result<&Stage> {
        let missing = || error!(InvalidModel, "{MANIFEST} has no stage {name}; prepare it again");
        self.stages.get(name).ok_or_else(missing)
    }

    pub(super) fn target(&self, stage: &str, options: &LoadOptions) -> Result<Target> {
        let Recipe { backend, precision, cpu_only } = self.stage(stage)?.recipe;
        if let Some(asked) = options.precision.filter(|&asked| asked != precision) {
            bail!(
                InvalidArgument,
                "this folder was prepared in {precision}; leave the precision unset, or prepare \
                 the model again in {asked}"
            );
        }
        let mut target = Target::choose(Part::of(stage), Some(backend), options)?;
        target.placement.precision = precision;
        if cpu_only && !target.recipe().cpu_only {
            bail!(
                DeviceUnavailable,
                "this folder was prepared for the device cpu; prepare the model again for {}",
                target.placement.device
            );
        }
        Ok(target)
    }

    pub(super) fn graph(&self, checkpoint: &Checkpoint, stage: &str) -> Result<PathBuf> {
        checkpoint.require(&self.stage(stage)?.graph)
    }

    /// The table of the tokens, and any of the layers.
    pub(super) fn embedding_tables(
        &self,
        checkpoint: &Checkpoint,
        decoder: &DecoderConfig,
        cancel: &Cancel,
    ) -> Result<(StoredTensor, Option<StoredTensor>)> {
        let open = |file: &str, blocks, shape: [usize; 2]| {
            let (path, sum) = (checkpoint.require(file)?, self.checksums.get(file).copied());
            Weights::of_saved(path, blocks, sum, cancel)?.root().tensor(EMBEDDINGS_TENSOR, &shape)
        };
        let rows = open(EMBEDDINGS, self.embedding_blocks, [decoder.vocabulary, decoder.width])?;
        let by_layer = |shape| open(LAYER_EMBEDDINGS, self.layer_embedding_blocks, shape);
        Ok((rows, decoder.layer_table_shape().map(by_layer).transpose()?))
    }
}

/// Writes a folder that runs without the original weights, the network or a writable disk.
///
/// `model` has its weights in safetensors or GGUF. The graphs are for the backend,
/// device and precision of `options`, and for any processor; no engine needs to be installed.
///
/// # Errors
///
/// As [`Model::load`](crate::Model::load). `out` must be empty or absent, and is left so on failure.
/// [`Busy`](crate::ErrorKind::Busy) while another process writes it.
pub fn prepare(
    model: impl AsRef<Path>,
    out: impl AsRef<Path>,
    options: &LoadOptions,
) -> Result<()> {
    let (model, out) = (model.as_ref(), out.as_ref());
    destination::check_empty(out)?;
    on_large_stack(|| {
        let checkpoint = Checkpoint::open(model, &options.for_checkpoint())?;
        let description = Description::read(&checkpoint)?;
        destination::fill(out, |folder| {
            write(&checkpoint, &*description.embedder, options, folder)
        })?;
        checkpoint.mark_complete();
        Ok(())
    })
}

fn write(
    checkpoint: &Checkpoint,
    embedder: &dyn InputsEmbedder,
    options: &LoadOptions,
    folder: &Path,
) -> Result<()> {
    let failed = |cause| Error::io("write to", folder, &cause);
    // Taken before the weights are opened, so that their index stays behind.
    let to_copy = checkpoint.files_read();
    if !checkpoint.is_gguf() && !checkpoint.has_safetensors()? {
        bail!(
            UnsupportedModel,
            "{} has no model.safetensors; prepare the original model. An exported or prepared \
             folder can be shipped as it is",
            checkpoint.name()
        );
    }
    let builder = Builder::new(checkpoint, embedder, options);
    let vision = embedder.vision().map_or(&[][..], |vision| vision.stages(GraphOrigin::Built));
    // The folder is for any processor, so only the caller can know that it will not meet them.
    let for_kernels = options.onnx_properties.get(KERNELS).is_none_or(|value| value != "off");
    let mut stages = BTreeMap::new();
    for &stage in vision.iter().chain(&[DECODER]) {
        let recipe = recipe(Part::of(stage), options)?;
        builder.write(stage, recipe, for_kernels, folder)?;
        stages.insert(stage.to_owned(), Stage { graph: recipe.file_name(stage), recipe });
    }
    let (decoder, weights) = (embedder.decoder(), builder.weights()?);
    let save = |table: StoredTensor, file: &str| {
        table.save_as(EMBEDDINGS_TENSOR, &folder.join(file), &options.cancel)
    };
    let embedding_blocks = save(decoder.embedding_table(weights)?, EMBEDDINGS)?;
    let layer_embedding_blocks = match decoder.layer_table(weights)? {
        Some(table) => save(table, LAYER_EMBEDDINGS)?,
        None => None,
    };
    let files = synced_file_sizes(folder).map_err(failed)?;
    for (name, bytes) in &to_copy {
        fs::write(folder.join(name), bytes).map_err(failed)?;
    }
    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        stages,
        checksums: checksums(folder, files.keys()).map_err(failed)?,
        small_files: checksums(folder, to_copy.keys()).map_err(failed)?,
        files,
        embedding_blocks,
        layer_embedding_blocks,
    };
    let text = serde_json::to_string_pretty(&manifest).expect("a manifest's keys are strings");
    fs::write(folder.join(MANIFEST), text + "\n").map_err(failed)
}

fn recipe(part: Part, options: &LoadOptions) -> Result<Recipe> {
    let built_in = Engine::ALL.into_iter().find(|engine| engine.is_compiled_in());
    let engine = match part.wanted_engine(options) {
        Some((engine, _)) => engine,
        None => first_installed(options).or_else(|error| built_in.ok_or(error))?,
    };
    let device = part.device(options);
    if !device.eq_ignore_ascii_case("cpu") && Engine::for_device(device) != Some(engine) {
        bail!(DeviceUnavailable, "{engine} has no device {device:?}; `ocelli doctor` lists them");
    }
    Ok(Recipe::new(engine, device, options.precision.unwrap_or_default()))
}
