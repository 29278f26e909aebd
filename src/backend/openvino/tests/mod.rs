//! What is particular to OpenVINO, on the real engine.

mod decoder;
mod encoder;
mod loading;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use ndarray::{Array2, ArrayView, Dimension};

use super::api::Core;
use crate::backend::{Engine, Placement, Precision, Runtime, locate};
use crate::graph::{self, Graph, WriteOptions};
use crate::tests::support::{checkpoint, fixture};

/// For f32 sums taken in another order.
const TOLERANCE: f32 = 2e-4;

fn runtime() -> &'static dyn Runtime {
    &*locate(Engine::OpenVino, None).unwrap().runtime
}

fn core() -> &'static Arc<Core> {
    static CORE: LazyLock<Arc<Core>> = LazyLock::new(|| {
        Arc::new(Core::open(&locate(Engine::OpenVino, None).unwrap().library).unwrap())
    });
    &CORE
}

fn write(graph: &Graph, folder: &Path, precision: Precision) -> PathBuf {
    let path = folder.join(format!("{precision}.xml"));
    graph::openvino::write(graph, &path, &WriteOptions { precision, progress: &|_| Ok(()) })
        .unwrap();
    path
}

fn on_cpu(precision: Precision) -> Placement {
    let device = "cpu".into();
    Placement { device, precision, threads: Some(1), properties: Vec::new(), compiled_cache: None }
}

fn exact() -> Placement {
    on_cpu(Precision::F32)
}

fn pattern(rows: usize, columns: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, columns), |(row, column)| ((row * 7 + column * 3) as f32).sin())
}

#[track_caller]
fn assert_close<D: Dimension>(found: ArrayView<'_, f32, D>, expected: ArrayView<'_, f32, D>) {
    assert_eq!(found.shape(), expected.shape());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= TOLERANCE, "{found} is not {expected}");
    }
}
