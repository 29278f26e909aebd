//! Tests of whole paths through the crate. Those that need an engine run once on each.

/// Makes `onnx::name` and `openvino::name` tests of functions that take a backend.
macro_rules! on_each_engine {
    ($($(#[$attribute:meta])* $name:ident),+ $(,)?) => {
        #[cfg(feature = "onnx")]
        mod onnx {
            $(#[test] $(#[$attribute])* fn $name() { super::$name(crate::Backend::Onnx) })+
        }
        #[cfg(feature = "openvino")]
        mod openvino {
            $(#[test] $(#[$attribute])* fn $name() { super::$name(crate::Backend::OpenVino) })+
        }
    };
}

mod batches;
mod beams;
mod callers;
mod cases;
mod checkpoints;
mod constraints;
mod conversations;
mod devices;
mod exports;
mod families;
mod faults;
mod frozen;
mod geometry;
#[cfg(all(feature = "onnx", target_arch = "x86_64"))]
mod kernels;
mod left_out;
mod model_files;
mod options;
mod parity;
mod pictures;
mod precision;
mod prompts;
mod real_models;
mod rows;
mod scripted;
mod sessions;
mod shipped;
mod stopping;
mod streaming;
pub(crate) mod support;
mod text_files;
mod values;
mod variants;
pub(crate) mod vocabularies;
