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
            /// Which format of the model's files to load. `auto` picks the first that the model
            /// has.
            layout: FolderLayout, unset("`auto`"), placeholder("LAYOUT");
            /// The file suffix to load from an ONNX export, such as `fp16` or `q4`. Implies the
            /// ONNX layout.
            variant: Option<String>, placeholder("SUFFIX");
            /// A GGUF model's vision encoder: a path, or a file in its Hub repository. `none` loads
            /// the model for text only.
            mmproj: Option<PathBuf>, unset("the one beside the model"), placeholder("FILE");
            /// A LoRA adapter to merge into the model: a folder saved by PEFT, or a Hub name.
            adapter: Option<PathBuf>, placeholder("ADAPTER"),
                details("See [Adapters](adapters.md).");
        }
        Target {
            /// The inference engine. `auto` chooses from the model's files, the device and what is
            /// installed.
            backend: Backend, unset("`auto`"), placeholder("BACKEND");
            /// The device to run on: `cpu`; ONNX Runtime's `cuda`, `cuda:1`, `coreml` or
            /// `directml`; or OpenVINO's `GPU` or `AUTO`.
            device: Option<String>, unset("the CPU"), placeholder("DEVICE");
            /// A separate engine for the vision encoder.
            vision_backend: Option<Backend>, unset("`backend`"), placeholder("BACKEND");
            /// A separate device for the vision encoder.
            vision_device: Option<String>, unset("`device`"), placeholder("DEVICE");
            /// The numeric precision of the weights and the arithmetic.
            precision: Option<Precision>, unset("`int8`, or what a prepared folder holds"),
                placeholder("PRECISION");
        }
        Loading {
            /// The number of threads that each graph runs on.
            threads: Option<usize>, between(1, MOST_THREADS), unset("all cores");
            /// How many requests run at once. The others wait in order.
            max_concurrent_requests: Option<usize> = limits::CONCURRENT_REQUESTS, at_least(1),
                no_flag, details("See [Many callers](conversations.md#many-callers).");
            /// The size of the cache of encoded pictures, in bytes. 0 turns it off.
            feature_cache_bytes: Option<usize> = limits::FEATURE_CACHE_BYTES, bytes;
            /// The KV cache budget of one batch, in bytes. Requests that do not fit wait, but one
            /// always runs.
            kv_cache_bytes: Option<usize> = limits::KV_CACHE_BYTES, at_least(1), bytes;
            /// The path of ONNX Runtime's shared library, or its folder.
            onnx_library: Option<PathBuf>, unset("searched for"), variable("OCELLI_ONNXRUNTIME");
            /// The path of OpenVINO's C library, or its folder.
            openvino_library: Option<PathBuf>, unset("searched for"), variable("OCELLI_OPENVINO");
            /// ONNX Runtime's session settings (names with a dot) and execution provider options.
            onnx_properties: BTreeMap<String, String>, flag("onnx-property"),
                details("ocelli adds [two of its own](engines.md#our-own-operators).");
            /// Properties to pass to OpenVINO.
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
