//! How a model is to be loaded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::{Backend, Engine, Precision};
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::feedback::{Progress, Reporter};
use crate::options::named_options;

/// Far above any machine's cores, and low enough that the threads can be started.
const MOST_THREADS: usize = 1024;

/// Which of a model's files to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FolderLayout {
    /// The first of the others that the model has.
    #[default]
    Auto,
    /// A folder that [`prepare`](crate::prepare) wrote.
    Prepared,
    /// The original weights, from which ocelli writes the graphs.
    Safetensors,
    /// An export in the hub's `onnx/` layout.
    Onnx,
    /// An export by optimum-intel.
    OpenVino,
}

impl FolderLayout {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Auto => "weights (model.safetensors, onnx/*.onnx or openvino_*.xml)",
            Self::Prepared => "ocelli.json",
            Self::Safetensors => "model.safetensors",
            Self::Onnx => "ONNX export (onnx/*.onnx)",
            Self::OpenVino => "OpenVINO export (openvino_*.xml)",
        }
    }
}

/// How a model is to be loaded. The default runs `int8` on all cores of the CPU.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The engine.
    pub backend: Backend,
    /// `cpu`, one of ONNX Runtime's providers (`cuda`, `cuda:1`, `coreml`, `directml`), or one of
    /// OpenVINO's devices (`GPU`, `AUTO`).
    pub device: Option<String>,
    /// The vision tower's engine, if it is not to be [`backend`](Self::backend).
    pub vision_backend: Option<Backend>,
    /// The vision tower's device, if it is not to be [`device`](Self::device).
    pub vision_device: Option<String>,
    /// `None` is `int8`, or what a prepared folder holds.
    pub precision: Option<Precision>,
    /// Threads for each graph. `None` uses all cores.
    pub threads: Option<usize>,
    /// How many requests run at once; the others wait in order. `None` is 4.
    pub max_concurrent_requests: Option<usize>,
    /// Bytes of image features to keep between requests. `None` is 64 MiB.
    pub feature_cache_bytes: Option<usize>,
    /// Which of the model's files to run.
    pub layout: FolderLayout,
    /// The suffix of the files to take from an ONNX export, such as `fp16` or `q4`. It implies
    /// that layout.
    pub variant: Option<String>,
    /// ONNX Runtime's shared library, or its folder.
    pub onnx_library: Option<PathBuf>,
    /// OpenVINO's C library, or its folder.
    pub openvino_library: Option<PathBuf>,
    /// ONNX Runtime's session settings (names with a dot) and provider options.
    pub onnx_properties: BTreeMap<String, String>,
    /// OpenVINO's properties.
    pub openvino_properties: BTreeMap<String, String>,
    /// Ends a download or the writing of a graph, from any thread. A later load resumes a download.
    pub cancel: Cancel,
    pub(crate) reporter: Reporter,
}

impl LoadOptions {
    /// Has `callback` told of downloads and of graphs being written, on a thread of ocelli's.
    pub fn on_progress(&mut self, callback: impl Fn(Progress<'_>) + Send + Sync + 'static) {
        self.reporter = Reporter::new(callback);
    }

    /// Sets the field that has this name.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown name or a value that
    /// does not suit it. The options are then unchanged.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let mut changed = self.clone();
        changed.set_field(name, value.into())?;
        changed.check_values()?;
        *self = changed;
        Ok(())
    }

    pub(super) fn check(&self) -> Result<()> {
        self.check_values().and_then(|()| self.cancel.check())
    }

    fn check_values(&self) -> Result<()> {
        if let Some(threads) = self.threads.filter(|n| !(1..=MOST_THREADS).contains(n)) {
            bail!(InvalidArgument, "threads is {threads}; it must be from 1 to {MOST_THREADS}");
        }
        if self.max_concurrent_requests == Some(0) {
            bail!(InvalidArgument, "max_concurrent_requests is 0; it must be at least 1");
        }
        Ok(())
    }

    pub(crate) fn reporter(&self) -> Reporter {
        self.reporter.until(&self.cancel)
    }

    pub(crate) fn library(&self, engine: Engine) -> Option<&Path> {
        match engine {
            Engine::Onnx => self.onnx_library.as_deref(),
            Engine::OpenVino => self.openvino_library.as_deref(),
        }
    }

    pub(super) fn properties(&self, engine: Engine) -> &BTreeMap<String, String> {
        match engine {
            Engine::Onnx => &self.onnx_properties,
            Engine::OpenVino => &self.openvino_properties,
        }
    }
}

named_options!(LoadOptions {
    backend,
    device,
    vision_backend,
    vision_device,
    precision,
    threads,
    max_concurrent_requests,
    feature_cache_bytes,
    layout,
    variant,
    onnx_library,
    openvino_library,
    onnx_properties,
    openvino_properties
});
