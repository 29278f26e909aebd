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

/// As `on_each_engine!`, for functions that take load options, and also on the default path. There
/// our operators give a token the same logits whatever else is in its step.
macro_rules! on_each_exact_path {
    ($($name:ident),+ $(,)?) => {
        on_each_exact_path!(@ feature = "onnx", onnx_f32, Onnx, F32, $($name),+);
        on_each_exact_path!(@ feature = "openvino", openvino_f32, OpenVino, F32, $($name),+);
        on_each_exact_path!(
            @ all(feature = "onnx", target_arch = "x86_64"), onnx_int8, Onnx, Int8, $($name),+
        );
    };
    (@ $built:meta, $module:ident, $backend:ident, $precision:ident, $($name:ident),+) => {
        #[cfg($built)]
        mod $module {
            use crate::{Backend, Precision, tests::support::load_options};
            $(#[test] fn $name() {
                super::$name(&load_options(Backend::$backend, Precision::$precision))
            })+
        }
    };
}

mod extraction;
pub(crate) mod models;
pub(crate) mod published;
mod requests;
pub(crate) mod support;
