//! Folders that `prepare` writes.

use std::fs;

use serde_json::{Value, json};

use crate::tests::models::parity::{check_against_oracle, divergence_from_oracle};
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Model, Precision, prepare};

on_each_engine!(
    a_prepared_folder_runs_moved_and_without_its_source,
    a_folder_of_format_1_still_opens,
    faults_in_a_prepared_folder_are_named,
);

fn a_prepared_folder_runs_moved_and_without_its_source(backend: Backend) {
    for family in
        ["gemma3", "idefics3", "internvl_internlm2", "llama", "llava_next", "qwen2", "qwen3_vl"]
    {
        let place = tempfile::tempdir().unwrap();
        let (written, moved) = (place.path().join("a/b"), place.path().join("ein Modell 模型"));
        prepare(Edited::of(family), &written, &load_options(backend, Precision::F32)).unwrap();
        fs::rename(&written, &moved).unwrap();
        let listing =
            || Vec::from_iter(fs::read_dir(&moved).unwrap().map(|entry| entry.unwrap().path()));
        let before = listing();
        let permissions = |path: &std::path::PathBuf| path.metadata().unwrap().permissions();
        assert!(before.iter().all(|path| permissions(path) == permissions(&before[0])));
        check_against_oracle(&Model::load(&moved, &LoadOptions::default()).unwrap(), family);
        assert_eq!(listing(), before);
    }
}

fn frozen(backend: Backend) -> String {
    format!("prepared/format-1-{}", backend.engine().unwrap().key())
}

/// These folders stand for what users have shipped. Never write them again.
fn a_folder_of_format_1_still_opens(backend: Backend) {
    let model = Model::load(fixture(&frozen(backend)), &LoadOptions::default()).unwrap();
    assert_eq!(model.info()["stages"][1]["precision"], "int8");
    assert!(divergence_from_oracle(&model, "idefics3") < 0.02);
}

fn faults_in_a_prepared_folder_are_named(backend: Backend) {
    let load = |folder: Edited| Model::load(folder, &LoadOptions::default());
    let copy = || Edited::of(&frozen(backend));
    let future = (copy()
        .json("ocelli.json", |manifest| *manifest = json!({ "format_version": 2 })))
    .json("config.json", |config: &mut Value| config["model_type"] = json!("from the future"));
    assert_fails(load(future), ErrorKind::UnsupportedModel, &["format version 2", "upgrade"]);
    let cut = copy().with("embeddings.safetensors", "cut");
    assert_fails(
        load(cut),
        ErrorKind::InvalidModel,
        &["embeddings.safetensors", "3 bytes", "copy it again"],
    );
    let exact = Model::load(copy(), &load_options(backend, Precision::F32));
    assert_fails(exact, ErrorKind::InvalidArgument, &["prepared in int8"]);
}

#[test]
fn preparing_loses_nothing_and_leaves_nothing_half_done() {
    let out = tempfile::tempdir().unwrap();
    let damaged = Edited::of("idefics3")
        .json("config.json", |config| config["text_config"]["num_hidden_layers"] = json!(3));
    assert_fails(
        prepare(damaged, &out, &LoadOptions::default()),
        ErrorKind::InvalidModel,
        &["layers.2"],
    );
    assert_eq!(fs::read_dir(&out).unwrap().count(), 0);

    fs::write(out.path().join("config.json"), "mine").unwrap();
    assert_fails(
        prepare(fixture("llama"), &out, &LoadOptions::default()),
        ErrorKind::InvalidArgument,
        &["not empty"],
    );
    assert_eq!(fs::read_to_string(out.path().join("config.json")).unwrap(), "mine");
}

#[cfg(feature = "onnx")]
#[test]
fn a_folder_prepared_for_a_gpu_runs_on_the_cpu_too() {
    use super::parity::QUANTISED;
    let out = tempfile::tempdir().unwrap();
    let options =
        LoadOptions { device: Some("cuda".into()), ..load_options(Backend::Auto, Precision::F32) };
    prepare(fixture("idefics3"), &out, &options).unwrap();
    assert_eq!(
        read_json::<Value>(&out.path().join("ocelli.json"))["stages"]["vision"]["cpu_only"],
        false
    );
    check_against_oracle(&Model::load(&out, &LoadOptions::default()).unwrap(), "idefics3");
    for (precision, bound) in QUANTISED {
        let out = tempfile::tempdir().unwrap();
        let options = LoadOptions { precision: Some(precision), ..options.clone() };
        prepare(fixture("idefics3"), &out, &options).unwrap();
        let model = Model::load(&out, &LoadOptions::default()).unwrap();
        assert!(divergence_from_oracle(&model, "idefics3") < bound, "{precision}");
    }
}
