//! A GGUF file with a matrix of every block type, against transformers' reading of that file.

use std::path::{Path, PathBuf};

use ndarray::Array2;

use crate::tests::models::parity::{check_against_oracle, divergence_from_oracle};
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{Backend, LoadOptions, Model, Precision};

const FIXTURE: &str = "gguf/quantised";
/// The KL divergence that rounding the inputs to 8 bits may cost.
const INPUTS_ROUNDED: f64 = 0.01;

on_each_engine!(
    f32_computes_with_the_files_values,
    no_precision_rounds_the_levels_again,
    a_prepared_folder_keeps_the_levels_and_a_narrow_table,
);

fn file() -> PathBuf {
    fixture(FIXTURE).join("model.gguf")
}

fn logits(model: &Model) -> Array2<f32> {
    let case = &cases::of_fixture(FIXTURE)[0];
    logits_along(model, &plan(model, &case.messages(), &Default::default()), &case.token_ids)
}

fn bytes(file: &Path) -> f64 {
    file.metadata().unwrap().len() as f64
}

fn f32_computes_with_the_files_values(backend: Backend) {
    check_against_oracle(&load_exact(file(), backend), FIXTURE);
}

fn no_precision_rounds_the_levels_again(backend: Backend) {
    let usual = Model::load(file(), &LoadOptions { backend, ..LoadOptions::default() }).unwrap();
    let divergence = divergence_from_oracle(&usual, FIXTURE);
    assert!(divergence < INPUTS_ROUNDED, "{divergence}");
    let narrow = Model::load(file(), &load_options(backend, Precision::Int4)).unwrap();
    assert_eq!(logits(&narrow), logits(&usual));
}

fn a_prepared_folder_keeps_the_levels_and_a_narrow_table(backend: Backend) {
    let (folder, options) = (tempfile::tempdir().unwrap(), load_options(backend, Precision::Int8));
    crate::prepare(file(), &folder, &options).unwrap();
    let shipped = Model::load(&folder, &LoadOptions::default()).unwrap();
    assert_eq!(logits(&shipped), logits(&Model::load(file(), &options).unwrap()));
    let weights = shipped.0.description.embedder.decoder().vocabulary as f64 * 256.0;
    assert!(bytes(&folder.path().join("embeddings.safetensors")) < weights * 4.6 / 8.0);
}

#[cfg(all(feature = "onnx", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[test]
fn our_kernels_take_every_type_in_about_the_files_bytes() {
    let info = Model::load(file(), &load_options(Backend::Onnx, Precision::Int8)).unwrap().info();
    let stage = &info["stages"][0];
    assert_eq!(stage["kernels"]["unfused"], serde_json::json!({}));
    let graph = Path::new(stage["graph"].as_str().unwrap());
    assert!(bytes(&crate::backend::ports::weights_beside(graph)) < 1.1 * bytes(&file()));
}

/// A prepared folder has its levels in planes, which the engine must be given in its own form.
#[cfg(feature = "onnx")]
#[test]
fn the_engines_own_operators_take_every_type() {
    let (folder, mut options) =
        (tempfile::tempdir().unwrap(), load_options(Backend::Onnx, Precision::Int8));
    crate::prepare(file(), &folder, &options).unwrap();
    options.onnx_properties.insert("ocelli.kernels".into(), "off".into());
    for model in [&file(), folder.path()] {
        let divergence = divergence_from_oracle(&Model::load(model, &options).unwrap(), FIXTURE);
        assert!(divergence < INPUTS_ROUNDED, "{model:?}: {divergence}");
    }
}

#[cfg(feature = "onnx")]
#[test]
fn a_folder_that_was_prepared_for_the_engines_operators_may_meet_our_kernels() {
    let (folder, mut options) =
        (tempfile::tempdir().unwrap(), load_options(Backend::Onnx, Precision::Int8));
    options.onnx_properties.insert("ocelli.kernels".into(), "off".into());
    crate::prepare(file(), &folder, &options).unwrap();
    let model = Model::load(&folder, &LoadOptions::default()).unwrap();
    let divergence = divergence_from_oracle(&model, FIXTURE);
    assert!(divergence < INPUTS_ROUNDED, "{divergence}");
}

#[cfg(feature = "onnx")]
#[test]
fn a_frozen_folder_with_every_type_stays_near_the_oracle() {
    let model = load_fixture("prepared/format-1-gguf-onnx", &LoadOptions::default());
    let divergence = divergence_from_oracle(&model, FIXTURE);
    assert!(divergence < INPUTS_ROUNDED, "{divergence}");
}
