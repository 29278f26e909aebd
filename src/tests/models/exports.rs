//! Folders that other tools exported, loaded as they are.

use std::path::PathBuf;

use crate::tests::models::parity::{check_against_oracle, divergence_from_oracle};
use crate::tests::published::precision::{ABOUT_PICTURES, ABOUT_TEXT, divergence};
use crate::tests::published::real_models::check_reference;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Model, Precision};

on_each_engine!(
    exports_match_the_oracle,
    narrow_exports_stay_near_the_oracle,
    a_folder_of_symlinks_loads,
    a_missing_part_is_named,
    #[ignore = "needs OCELLI_EXPORTS"]
    by_hand_full_size_exports_match_transformers,
);

fn export(family: &str, backend: Backend) -> String {
    format!("exports/{family}-{}", backend.engine().unwrap().key())
}

/// Each family that has an export for this engine among the fixtures, with its folder.
pub(crate) fn exports(backend: Backend) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let for_openvino = [
        "gemma3",
        "internvl_qwen2",
        "llava",
        "llava_next",
        "minicpmv",
        "qwen2_5_vl",
        "qwen3_vl",
        "smolvlm",
    ];
    let for_openvino = for_openvino.into_iter().filter(move |_| backend != Backend::Onnx);
    let families = ["idefics3", "llama", "qwen2_vl"].into_iter().chain(for_openvino);
    families.map(move |family| (family, fixture(&export(family, backend))))
}

fn exports_match_the_oracle(backend: Backend) {
    for (family, folder) in exports(backend) {
        let model = load_exact(folder, Backend::Auto);
        assert_eq!(model.info()["layout"], backend.engine().unwrap().key());
        check_against_oracle(&model, family);
    }
}

/// f16 graphs with an f16 cache for ONNX Runtime, and 8-bit weights for OpenVINO.
fn narrow_exports_stay_near_the_oracle(backend: Backend) {
    let (folder, family, variant) = match backend {
        Backend::Onnx => ("exports/idefics3-onnx", "idefics3", Some("fp16".into())),
        _ => ("exports/llama-openvino-int8", "llama", None),
    };
    let model =
        Model::load(fixture(folder), &LoadOptions { variant, ..LoadOptions::default() }).unwrap();
    let divergence = divergence_from_oracle(&model, family);
    assert!(divergence > 1e-8 && divergence < 0.02, "{divergence}");
}

/// As in the hub's cache, where each file is a link to a blob with another name.
fn a_folder_of_symlinks_loads(backend: Backend) {
    fn link(from: &std::path::Path, to: &std::path::Path, blobs: &std::path::Path) {
        std::fs::create_dir_all(to).unwrap();
        for path in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
            let to = to.join(path.file_name().unwrap());
            if path.is_dir() {
                link(&path, &to, blobs);
            } else {
                let blob = blobs.join(std::fs::read_dir(blobs).unwrap().count().to_string());
                std::fs::copy(&path, &blob).unwrap();
                #[cfg(unix)]
                std::os::unix::fs::symlink(blob, to).unwrap();
                #[cfg(windows)]
                std::os::windows::fs::symlink_file(blob, to).unwrap();
            }
        }
    }
    let [snapshot, blobs] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    link(&fixture(&export("idefics3", backend)), snapshot.path(), blobs.path());
    check_against_oracle(&load_exact(&snapshot, backend), "idefics3");
}

fn a_missing_part_is_named(backend: Backend) {
    let (part, other_backend) = match backend {
        Backend::Onnx => ("onnx/decoder_model_merged.onnx_data", Backend::OpenVino),
        _ => ("openvino_vision_embeddings_model.bin", Backend::Onnx),
    };
    let folder = Edited::of(&export("idefics3", backend));
    let outcome = Model::load(&folder, &load_options(other_backend, Precision::F32));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["ONNX Runtime", "OpenVINO", "safetensors"]);
    let outcome = Model::load(folder.without(part), &LoadOptions::default());
    assert_fails(outcome, ErrorKind::InvalidModel, &[part.trim_start_matches("onnx/")]);
}

#[cfg(feature = "openvino")]
#[test]
fn gemmas_export_refuses_a_step_whose_logits_would_fill_the_memory() {
    let folder = Edited::of("exports/gemma3-openvino").json("config.json", |config| {
        config["text_config"]["max_position_embeddings"] = 100_000.into();
    });
    let model = load_exact(&folder, Backend::OpenVino);
    let long = [user(&"7 ".repeat(4200)).image(blank(8, 8))];
    let briefly = options(serde_json::json!({ "max_new_tokens": 1 }));
    let outcome = model.generate(&long, &briefly).and_then(|answer| answer.finish());
    assert_fails(outcome, ErrorKind::LimitExceeded, &["8192", "safetensors"]);
    check_against_oracle(&model, "gemma3");
}

#[cfg(feature = "onnx")]
#[test]
fn an_onnx_export_runs_its_most_exact_variant_unless_one_is_named() {
    let decoder = |folder: &Edited, variant: Option<&str>| {
        let options = LoadOptions { variant: variant.map(String::from), ..LoadOptions::default() };
        let graph = Model::load(folder, &options)?.info()["stages"][2]["graph"].take();
        Ok(PathBuf::from(graph.as_str().unwrap()).file_stem().unwrap().to_owned())
    };
    let folder = Edited::of("exports/idefics3-onnx");
    assert_eq!(decoder(&folder, None).unwrap(), "decoder_model_merged");
    assert_fails(
        decoder(&folder, Some("q4")),
        ErrorKind::InvalidModel,
        &["decoder_model_merged_q4.onnx"],
    );
    let folder = folder.without("onnx/decoder_model_merged.onnx");
    assert_eq!(decoder(&folder, None).unwrap(), "decoder_model_merged_fp16");
}

#[cfg(all(feature = "onnx", feature = "openvino"))]
#[test]
fn the_layout_follows_what_the_folder_holds_and_the_backend() {
    let folder = Edited::of("exports/llama-onnx");
    copy_folder(&fixture("exports/llama-openvino"), folder.as_ref());
    let layout = |backend| load_exact(&folder, backend).info()["layout"].take();
    assert_eq!(
        [Backend::Auto, Backend::Onnx, Backend::OpenVino].map(layout),
        ["onnx", "onnx", "openvino"]
    );
    copy_folder(&fixture("llama"), folder.as_ref());
    assert_eq!(layout(Backend::OpenVino), "safetensors");
    let options = LoadOptions { variant: Some("f32".into()), ..LoadOptions::default() };
    assert_eq!(Model::load(&folder, &options).unwrap().info()["layout"], "onnx");
    let options = LoadOptions { layout: crate::FolderLayout::OpenVino, ..LoadOptions::default() };
    assert_eq!(Model::load(&folder, &options).unwrap().info()["layout"], "openvino");
}

/// The exports of `python -m tools.exports.make --full`.
fn by_hand_full_size_exports_match_transformers(backend: Backend) {
    let folder = |name: &str| -> PathBuf { folder_from("OCELLI_EXPORTS").join(name) };
    if backend == Backend::Onnx {
        check_reference(&load_exact(folder("smolvlm-onnx"), backend), "smolvlm-256m");
        let options = LoadOptions { variant: Some("fp16".into()), ..LoadOptions::default() };
        let model = Model::load(folder("smolvlm-onnx"), &options).unwrap();
        assert!(divergence("smolvlm-onnx, fp16", &model, &ABOUT_PICTURES) < 0.01);
        return;
    }
    check_reference(&load_exact(folder("smolvlm-openvino-fp16"), backend), "smolvlm-256m");
    check_reference(&load_exact(folder("smollm2-openvino-fp16"), backend), "smollm2-135m");
    for (model, references) in [("smolvlm", &ABOUT_PICTURES), ("smollm2", &ABOUT_TEXT)] {
        // The exporter's 4-bit loss is its own: that bound only shows that the weights are read.
        for (weights, bound) in [("fp16", 0.01), ("int8", 0.01), ("int4", 1.0)] {
            let name = format!("{model}-openvino-{weights}");
            let model = Model::load(folder(&name), &LoadOptions::default()).unwrap();
            assert!(divergence(&name, &model, references) < bound);
        }
    }
}
