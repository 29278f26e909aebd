//! Where a graph runs, and how exactly.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The engine to run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// Chosen from the model's files, the device and the engines that are installed.
    #[default]
    Auto,
    /// ONNX Runtime.
    Onnx,
    /// OpenVINO.
    OpenVino,
}

/// How exactly weights are stored and arithmetic is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// Exact: the answers of transformers in f32.
    F32,
    /// 8-bit weights, within a mean KL divergence of 0.01 from `F32`.
    #[default]
    Int8,
    /// A decoder's weights in 4 to 6 bits, by how much each matrix matters: smaller, and less exact.
    Int4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Engine {
    Onnx,
    OpenVino,
}

impl Engine {
    /// In the order that `auto` prefers them.
    pub(crate) const ALL: [Self; 2] = [Self::Onnx, Self::OpenVino];

    /// As `backend` and the Cargo features spell it.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Onnx => "onnx",
            Self::OpenVino => "openvino",
        }
    }

    pub(crate) fn is_compiled_in(self) -> bool {
        match self {
            Self::Onnx => cfg!(feature = "onnx"),
            Self::OpenVino => cfg!(feature = "openvino"),
        }
    }

    /// The engine that a device belongs to. Both have the CPU.
    pub(crate) fn for_device(device: &str) -> Option<Self> {
        let name = device.split([':', '.']).next().unwrap_or(device).to_lowercase();
        match name.as_str() {
            "cuda" | "coreml" | "directml" => Some(Self::Onnx),
            "gpu" | "npu" | "auto" | "hetero" | "multi" | "batch" => Some(Self::OpenVino),
            _ => None,
        }
    }
}

impl Backend {
    pub(crate) fn engine(self) -> Option<Engine> {
        match self {
            Self::Auto => None,
            Self::Onnx => Some(Engine::Onnx),
            Self::OpenVino => Some(Engine::OpenVino),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Onnx => "ONNX Runtime",
            Self::OpenVino => "OpenVINO",
        })
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::Int8 => "int8",
            Self::Int4 => "int4",
        })
    }
}

/// How an engine is to load one graph.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    /// As the caller typed it, in either case.
    pub(crate) device: String,
    /// Sets the arithmetic; the weights are whatever the graph holds.
    pub(crate) precision: Precision,
    /// `None` uses all cores.
    pub(crate) threads: Option<usize>,
    /// The caller's own engine properties, which override ours.
    pub(crate) properties: Vec<(String, String)>,
    /// A folder of this graph's own, where the engine may keep it compiled.
    #[cfg_attr(not(feature = "openvino"), allow(dead_code))]
    pub(crate) compiled_cache: Option<PathBuf>,
}

impl Placement {
    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}
