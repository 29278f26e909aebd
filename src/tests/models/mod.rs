//! Loading and running each kind of model, on tiny checkpoints.

pub(crate) mod adapter_files;
pub(crate) mod adapters;
pub(crate) mod checkpoints;
pub(crate) mod exports;
pub(crate) mod families;
pub(crate) mod faults;
pub(crate) mod frozen;
pub(crate) mod gemma4;
pub(crate) mod geometry;
pub(crate) mod gguf_damage;
pub(crate) mod gguf_decoders;
pub(crate) mod gguf_towers;
pub(crate) mod gguf_variants;
#[cfg(all(feature = "onnx", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod kernels;
pub(crate) mod lfm2_vl;
pub(crate) mod model_files;
pub(crate) mod own_levels;
pub(crate) mod parity;
pub(crate) mod qwen3_5;
pub(crate) mod rows;
pub(crate) mod shipped;
pub(crate) mod templates;
pub(crate) mod variants;
mod videos;
#[cfg(target_os = "linux")]
pub(crate) mod warm_loads;
