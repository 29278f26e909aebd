//! Choosing the engine and device for a stage.

use std::path::Path;

use super::build::Recipe;
use super::graph_cache::GraphCache;
use super::{DECODER, LoadOptions};
use crate::backend::{Decoder, Encoder, Engine, Placement, Runtime, is_named, locate};
use crate::checkpoint::ModelFile;
use crate::concurrency::Cancel;
use crate::error::{ErrorKind, Result, bail, error};
use crate::network::DecoderConfig;
use crate::storage::hash::hash;

const MAPS_WEIGHTS: &str = "ENABLE_MMAP";

/// The halves of a model that can be placed apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Vision,
    Decoder,
}

impl Part {
    pub(super) fn of(stage: &str) -> Self {
        if stage == DECODER { Self::Decoder } else { Self::Vision }
    }

    pub(super) fn device(self, options: &LoadOptions) -> &str {
        let own = options.vision_device.as_deref().filter(|_| self == Self::Vision);
        own.or(options.device.as_deref()).unwrap_or("cpu")
    }

    /// The engine that the options call for, if they call for one, and why.
    pub(super) fn wanted_engine(self, options: &LoadOptions) -> Option<(Engine, &'static str)> {
        let own = options.vision_backend.filter(|_| self == Self::Vision);
        let asked = own.unwrap_or(options.backend).engine();
        let by_device = Engine::for_device(self.device(options));
        (asked.map(|engine| (engine, "it was asked for")))
            .or(by_device.map(|engine| (engine, "the device is one of its own")))
    }
}

/// A loaded engine with a device that it has.
pub(super) struct Target {
    pub(super) engine: Engine,
    /// Completes "because ...".
    pub(super) reason: &'static str,
    pub(super) placement: Placement,
    /// What its entries in the cache are listed under.
    pub(super) model: String,
    runtime: &'static dyn Runtime,
    cancel: Cancel,
}

impl Target {
    /// `held` is the engine whose graphs the model's folder holds, if it holds graphs.
    pub(super) fn choose(part: Part, held: Option<Engine>, options: &LoadOptions) -> Result<Self> {
        let (engine, reason) = match (held, part.wanted_engine(options)) {
            (Some(held), Some((wanted, _))) if held != wanted => bail!(
                InvalidArgument,
                "this model's graphs are for {held}, but the backend or device calls for {wanted}; \
                 change that, or load the model's original safetensors, which run on both"
            ),
            (Some(held), _) => (held, "the model's graphs are for it"),
            (None, Some(wanted)) => wanted,
            (None, None) => (first_installed(options)?, "it is the first engine that was found"),
        };
        let runtime = &*locate(engine, options.library(engine))?.runtime;
        let device = part.device(options).to_owned();
        runtime.check_device(&device)?;
        let mut placement = Placement {
            device,
            precision: options.precision.unwrap_or_default(),
            threads: options.threads,
            properties: options.properties(engine).clone().into_iter().collect(),
            compiled_cache: None,
        };
        // The engine would map the user's file, and writing over that would end the process.
        if held == Some(Engine::OpenVino) && placement.property(MAPS_WEIGHTS).is_none() {
            placement.properties.push((MAPS_WEIGHTS.into(), "NO".into()));
        }
        Ok(Self {
            engine,
            reason,
            placement,
            model: String::new(),
            runtime,
            cancel: options.cancel.clone(),
        })
    }

    pub(super) fn recipe(&self) -> Recipe {
        Recipe::new(self.engine, &self.placement.device, self.placement.precision)
    }

    /// The instruction set of our own kernels, if graphs of ours are to get them.
    pub(super) fn kernels(&self) -> Result<Option<&'static str>> {
        #[cfg(feature = "onnx")]
        if self.engine == Engine::Onnx {
            return Ok(crate::backend::operator::chosen(&self.placement)?.map(|set| set.name()));
        }
        Ok(None)
    }

    pub(super) fn encoder(&self, graph: &Path) -> Result<Box<dyn Encoder>> {
        self.runtime.encoder(graph, &self.placement_for(graph))
    }

    pub(super) fn decoder(&self, graph: &Path, config: &DecoderConfig) -> Result<Box<dyn Decoder>> {
        self.runtime.decoder(graph, &config.spec(), &self.placement_for(graph))
    }

    /// Without a writable cache the graph is compiled on every load, which only takes longer.
    fn placement_for(&self, graph: &Path) -> Placement {
        let compiled_cache = || {
            let cache = GraphCache::open(&self.model)
                .ok()
                .filter(|cache| cache.check_writable().is_ok())?;
            let digest = |path: &Path| ModelFile::open(path).ok()?.digest(&self.cancel).ok();
            let digests = [digest(graph)?, digest(&graph.with_extension("bin"))?];
            // The engine compiles again for another path or time, and the old result would stay
            // in an entry that is always in use.
            let place = format!(
                "{:?} {:?}",
                graph.canonicalize().ok()?,
                graph.metadata().ok()?.modified().ok()
            );
            let key = hash([digests.as_flattened(), place.as_bytes()]);
            cache.entry(key).scratch_folder()
        };
        let compiled_cache = (self.engine == Engine::OpenVino).then(compiled_cache).flatten();
        Placement { compiled_cache, ..self.placement.clone() }
    }
}

pub(super) fn first_installed(options: &LoadOptions) -> Result<Engine> {
    let mut failures = Vec::new();
    for engine in Engine::ALL.into_iter().filter(|engine| engine.is_compiled_in()) {
        let Err(failure) = locate(engine, options.library(engine)) else {
            for (_, failure) in failures.iter().filter(|(e, _)| is_named(*e, options.library(*e))) {
                log::warn!("using {engine} instead: {failure}");
            }
            return Ok(engine);
        };
        if failure.kind() == ErrorKind::Forked || failure.is_out_of_memory() {
            return Err(failure);
        }
        failures.push((engine, failure.to_string()));
    }
    let failures = Vec::from_iter(failures.into_iter().map(|(_, failure)| failure)).join(".\n");
    Err(error!(EngineNotFound, "there is no engine to run the model on.\n{failures}"))
}
