//! How a model is to be loaded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::{Backend, Engine, Precision};
use crate::checkpoint::{OpenOptions, TakeGguf};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::feedback::{Progress, Reporter};
use crate::limits;
use crate::options::{Description, Kind, OptionType, kind_of_enum, option_table};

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
    /// llama.cpp's files, from which ocelli writes the graphs.
    Gguf,
}

impl FolderLayout {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Auto => {
                "weights (model.safetensors, onnx/*.onnx or openvino_*.xml; for *.gguf, set layout to gguf)"
            }
            Self::Prepared => "ocelli.json",
            Self::Safetensors => "model.safetensors",
            Self::Onnx => "ONNX export (onnx/*.onnx)",
            Self::OpenVino => "OpenVINO export (openvino_*.xml)",
            Self::Gguf => "GGUF file (*.gguf)",
        }
    }
}

option_table! {
    /// How a model is to be loaded. The default runs `int8` on all cores of the CPU.
    /// `docs/options.md` has the ranges, and what `None` stands for.
    #[derive(Clone, Debug, Default)]
    #[non_exhaustive]
    pub struct LoadOptions {
        Files {
            /// Which of the model's files to run. `auto` takes the first of the others that it has.
            layout: FolderLayout, unset("`auto`"), placeholder("LAYOUT");
            /// The suffix of the files to take from an ONNX export, such as `fp16` or `q4`. It
            /// implies that layout.
            variant: Option<String>, placeholder("SUFFIX");
            /// The vision tower of a model in GGUF: a path, or a file in the model's hub
            /// repository. `none` loads the model for text alone.
            mmproj: Option<PathBuf>, unset("the one beside the model"), placeholder("FILE");
            /// A LoRA adapter to merge into the model: a folder that PEFT saved, or a hub name.
            adapter: Option<PathBuf>, placeholder("ADAPTER"),
                details("See [Adapters](adapters.md).");
        }
        Target {
            /// The engine. `auto` goes by the model's files, the device and what is installed.
            backend: Backend, unset("`auto`"), placeholder("BACKEND");
            /// `cpu`; ONNX Runtime's `cuda`, `cuda:1`, `coreml` or `directml`; or OpenVINO's `GPU`
            /// or `AUTO`.
            device: Option<String>, unset("the CPU"), placeholder("DEVICE");
            /// Another engine for the vision tower.
            vision_backend: Option<Backend>, unset("`backend`"), placeholder("BACKEND");
            /// Another device for the vision tower.
            vision_device: Option<String>, unset("`device`"), placeholder("DEVICE");
            /// How exactly weights are stored and arithmetic is done.
            precision: Option<Precision>, unset("`int8`, or what a prepared folder holds"),
                placeholder("PRECISION");
        }
        Loading {
            /// Threads for each graph.
            threads: Option<usize>, between(1, MOST_THREADS), unset("all cores");
            /// How many requests run at once; the others wait in order. A request whose caller has
            /// stopped pulling gives up its place to one that waits.
            max_concurrent_requests: Option<usize> = limits::CONCURRENT_REQUESTS, at_least(1),
                no_flag, details("See [Many callers](conversations.md#many-callers).");
            /// Bytes of image features to keep between requests. 0 keeps none.
            feature_cache_bytes: Option<usize> = limits::FEATURE_CACHE_BYTES, bytes;
            /// Bytes of KV cache that one batch may fill. Further requests wait for room; one
            /// request always runs.
            kv_cache_bytes: Option<usize> = limits::KV_CACHE_BYTES, at_least(1), bytes;
            /// ONNX Runtime's shared library, or its folder.
            onnx_library: Option<PathBuf>, unset("searched for"), variable("OCELLI_ONNXRUNTIME");
            /// OpenVINO's C library, or its folder.
            openvino_library: Option<PathBuf>, unset("searched for"), variable("OCELLI_OPENVINO");
            /// ONNX Runtime's session settings (names with a dot) and provider options.
            onnx_properties: BTreeMap<String, String>, flag("onnx-property"),
                details("There are also [two of ours](engines.md#our-own-operators).");
            /// OpenVINO's properties.
            openvino_properties: BTreeMap<String, String>, flag("openvino-property");
        }
    }
    beside {
        /// Ends a download or the writing of a graph, from any thread. A later load resumes a
        /// download.
        pub cancel: Cancel,
        pub(crate) reporter: Reporter,
    }
}

impl LoadOptions {
    /// Every option, section by section.
    #[doc(hidden)]
    pub fn descriptions() -> Vec<Description> {
        Self::rows().to_vec()
    }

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
        changed.check_ranges()?;
        *self = changed;
        Ok(())
    }

    pub(super) fn check(&self) -> Result<()> {
        self.check_ranges().and_then(|()| self.cancel.check())
    }

    pub(crate) fn for_checkpoint(&self) -> OpenOptions {
        let gguf = match (self.layout, &self.variant) {
            (FolderLayout::Auto, None) => TakeGguf::IfAlone,
            (FolderLayout::Gguf, None) => TakeGguf::Always,
            _ => TakeGguf::Never,
        };
        OpenOptions {
            reporter: self.reporter(),
            gguf,
            mmproj: self.mmproj.clone(),
            adapter: self.adapter.clone(),
        }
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

impl OptionType for Backend {
    fn kind() -> Kind {
        kind_of_enum::<Self>()
    }
}

impl OptionType for Precision {
    fn kind() -> Kind {
        kind_of_enum::<Self>()
    }
}

impl OptionType for FolderLayout {
    fn kind() -> Kind {
        kind_of_enum::<Self>()
    }
}
