//! From a checkpoint to graphs that run: building them, caching them, or finding them in a folder.

mod build;
mod cached;
mod destination;
mod engines;
mod exported;
pub(crate) mod graph_cache;
mod options;
mod shipped;
mod table;
mod target;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use engines::engines;
pub use options::{FolderLayout, LoadOptions};
pub(crate) use shipped::check_format;
pub use shipped::prepare;

use self::build::Builder;
use self::shipped::{MANIFEST, Manifest};
use self::table::EmbeddingTables;
use self::target::{Part, Target};
use crate::backend::{Decoder, Encoder, Engine, Precision};
use crate::checkpoint::{Checkpoint, FilesUsed};
use crate::error::{Result, bail};
use crate::family::{Encoders, GraphOrigin, InputsEmbedder};

/// The name of the language model's stage. Families name the others.
const DECODER: &str = "decoder";

/// A model's graphs, loaded.
pub(crate) struct Networks {
    pub(crate) encoders: Encoders,
    pub(crate) decoder: Box<dyn Decoder>,
    pub(crate) layout: FolderLayout,
    pub(crate) stages: Vec<StageReport>,
    pub(crate) files: FilesUsed,
}

/// Where a stage runs, and why there.
#[derive(Serialize)]
pub(crate) struct StageReport {
    name: &'static str,
    backend: Engine,
    device: String,
    precision: Precision,
    graph: String,
    reason: &'static str,
    kernels: Option<KernelReport>,
}

/// How our own kernels serve a stage.
#[derive(Serialize)]
struct KernelReport {
    instructions: &'static str,
    /// The products and attention that are left to the engine, counted by operator.
    unfused: BTreeMap<String, usize>,
}

/// Where a model's graphs come from.
enum GraphSource<'a> {
    Weights(Builder<'a>),
    Shipped(Manifest),
    Exported(exported::Folder<'a>),
}

pub(crate) fn load(
    checkpoint: &Checkpoint,
    embedder: &dyn InputsEmbedder,
    options: &LoadOptions,
) -> Result<Networks> {
    options.check()?;
    let folder_layout = choose_layout(checkpoint, embedder, options)?;
    let source = match folder_layout {
        FolderLayout::Safetensors | FolderLayout::Gguf => {
            GraphSource::Weights(Builder::new(checkpoint, embedder, options))
        }
        FolderLayout::Prepared => GraphSource::Shipped(Manifest::read(checkpoint)?),
        _ => GraphSource::Exported(exported::Folder::new(
            checkpoint,
            embedder,
            folder_layout,
            options,
        )),
    };
    let layout = match &source {
        GraphSource::Exported(folder) => folder.layout(),
        _ => GraphOrigin::Built,
    };
    let vision_stages = embedder.vision().map_or(&[][..], |vision| vision.stages(layout));
    if embedder.vision().is_some() && vision_stages.is_empty() {
        bail!(
            UnsupportedModel,
            "this family has no standard {}; load the model's original safetensors",
            folder_layout.description()
        );
    }
    let mut loader = Loader { checkpoint, options, source, reports: Vec::new() };

    // Every engine and device is checked before anything large is downloaded.
    let decoder_target = loader.target(DECODER)?;
    let vision_targets: Vec<_> =
        vision_stages.iter().map(|stage| loader.target(stage)).collect::<Result<_>>()?;

    let text = loader.text_embeddings(embedder, &decoder_target)?;
    let mut vision = HashMap::new();
    for (&stage, target) in vision_stages.iter().zip(&vision_targets) {
        vision.insert(stage, loader.open(stage, target, |graph| target.encoder(graph))?);
    }
    let config = embedder.decoder();
    let decoder =
        loader.open(DECODER, &decoder_target, |graph| decoder_target.decoder(graph, config))?;
    let encoders =
        Encoders::new(layout, text, vision, config.extra_inputs(), options.feature_cache_bytes());
    checkpoint.mark_complete();
    let files = checkpoint.files_used();
    Ok(Networks { encoders, decoder, layout: folder_layout, stages: loader.reports, files })
}

/// Original weights go before exports, since the graphs that we write are faster. Of two exports,
/// the first that can run here is taken.
fn choose_layout(
    checkpoint: &Checkpoint,
    embedder: &dyn InputsEmbedder,
    options: &LoadOptions,
) -> Result<FolderLayout> {
    let export = |layout| exported::Folder::new(checkpoint, embedder, layout, options);
    let holds = |layout| match layout {
        FolderLayout::Prepared => Manifest::exists(checkpoint),
        FolderLayout::Safetensors => checkpoint.has_safetensors(),
        FolderLayout::Gguf => Ok(checkpoint.is_gguf()),
        _ => export(layout).exists(),
    };
    let asked = match (options.layout, &options.variant) {
        (FolderLayout::Auto | FolderLayout::Onnx, Some(_)) => FolderLayout::Onnx,
        (_, Some(_)) => {
            bail!(InvalidArgument, "variant is for the layout onnx; leave one of them unset")
        }
        (layout, None) => layout,
    };
    let has_graphs =
        matches!(asked, FolderLayout::Prepared | FolderLayout::Onnx | FolderLayout::OpenVino);
    if has_graphs && checkpoint.has_adapter() {
        bail!(
            InvalidArgument,
            "an adapter cannot be merged into a prepared folder or an export; leave layout and \
             variant unset"
        );
    }
    if asked != FolderLayout::Auto {
        return if holds(asked)? { Ok(asked) } else { Err(checkpoint.lacks(asked.description())) };
    }
    for layout in [FolderLayout::Prepared, FolderLayout::Safetensors, FolderLayout::Gguf] {
        if holds(layout)? {
            return Ok(layout);
        }
    }
    Ok(match (holds(FolderLayout::Onnx)?, holds(FolderLayout::OpenVino)?) {
        (true, true) if Target::choose(Part::Decoder, None, options)?.engine == Engine::Onnx => {
            FolderLayout::Onnx
        }
        (_, true) => FolderLayout::OpenVino,
        (true, false) => FolderLayout::Onnx,
        (false, false) if Manifest::is_lost(checkpoint)? => return Err(checkpoint.lacks(MANIFEST)),
        (false, false) => return Err(checkpoint.lacks(FolderLayout::Auto.description())),
    })
}

struct Loader<'a> {
    checkpoint: &'a Checkpoint,
    options: &'a LoadOptions,
    source: GraphSource<'a>,
    reports: Vec<StageReport>,
}

impl Loader<'_> {
    fn target(&self, stage: &str) -> Result<Target> {
        let part = Part::of(stage);
        let mut target = match &self.source {
            GraphSource::Weights(_) => Target::choose(part, None, self.options),
            GraphSource::Exported(folder) => {
                Target::choose(part, Some(folder.engine()), self.options)
            }
            GraphSource::Shipped(manifest) => manifest.target(stage, self.options),
        }?;
        target.model = self.checkpoint.origin();
        Ok(target)
    }

    fn text_embeddings(
        &mut self,
        embedder: &dyn InputsEmbedder,
        target: &Target,
    ) -> Result<Option<Box<dyn Encoder>>> {
        let decoder = embedder.decoder();
        let (rows, by_layer) = match &self.source {
            GraphSource::Weights(builder) => {
                let weights = builder.weights()?;
                (decoder.embedding_table(weights)?, decoder.layer_table(weights)?)
            }
            GraphSource::Shipped(manifest) => {
                manifest.embedding_tables(self.checkpoint, decoder, &self.options.cancel)?
            }
            GraphSource::Exported(folder) => {
                let Some(stage) = folder.text_embeddings_stage() else { return Ok(None) };
                return self.open(stage, target, |graph| target.encoder(graph)).map(Some);
            }
        };
        Ok(Some(Box::new(EmbeddingTables::new(decoder, rows, by_layer))))
    }

    fn open<T>(
        &mut self,
        stage: &'static str,
        target: &Target,
        open: impl Fn(&Path) -> Result<T>,
    ) -> Result<T> {
        let open_file = |graph: PathBuf| open(&graph).map(|loaded| (graph, loaded));
        let (graph, loaded) = match &self.source {
            GraphSource::Weights(builder) => {
                cached::open_built(builder, stage, target, self.options, open_file)
            }
            GraphSource::Shipped(manifest) => {
                let graph = manifest.graph(self.checkpoint, stage)?;
                cached::open_shipped(graph, target, self.options, open_file)
            }
            GraphSource::Exported(folder) => {
                cached::open_exported(folder.graph(stage)?, target, self.options, open_file)
            }
        }?;
        let Target { engine, reason, placement, .. } = target;
        let (device, precision) = (placement.device.clone(), placement.precision);
        log::info!("the {stage} stage runs on {engine} ({device}, {precision}), because {reason}");
        let mut kernels = None;
        if !matches!(self.source, GraphSource::Exported(_))
            && let Some(instructions) = target.kernels()?
            && let Some(unfused) = cached::unfused(&graph)?
        {
            log::info!("it uses ocelli's {instructions} kernels");
            if !unfused.is_empty() {
                log::info!("it leaves these operators to the engine: {unfused:?}");
            }
            kernels = Some(KernelReport { instructions, unfused });
        }
        let graph = graph.display().to_string();
        self.reports.push(StageReport {
            name: stage,
            backend: *engine,
            device,
            precision,
            graph,
            reason,
            kernels,
        });
        Ok(loaded)
    }
}
