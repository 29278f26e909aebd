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

mod models;
pub(crate) mod published;
mod requests;
pub(crate) mod support;
