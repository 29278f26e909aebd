//! Real weights that llama.cpp has converted. The benchmark makes the files, and names their folder
//! in `OCELLI_GGUF`.

use std::path::PathBuf;

use serde_json::json;

use crate::tests::published::precision::{ABOUT_PICTURES, ABOUT_TEXT, divergence};
use crate::tests::published::real_models::check_reference;
use crate::tests::support::*;
use crate::{Backend, LoadOptions, Model, Precision};

fn load(model: &str, weights: &str, mut options: LoadOptions) -> Model {
    let folder = folder_from("OCELLI_GGUF");
    options.mmproj = Some(match model {
        "smolvlm" => folder.join("mmproj-smolvlm-f16.gguf"),
        _ => PathBuf::from("none"),
    });
    Model::load(folder.join(format!("{model}-{weights}.gguf")), &options).unwrap()
}

on_each_engine!(
    #[ignore = "needs the benchmark's files"]
    by_hand_f16_files_match_transformers,
    #[ignore = "the benchmark runs it"]
    by_hand_divergence_of_gguf_files,
);

fn by_hand_f16_files_match_transformers(backend: Backend) {
    for (model, reference) in [("smollm2", "smollm2-135m"), ("smolvlm", "smolvlm-256m")] {
        check_reference(&load(model, "f16", load_options(backend, Precision::F32)), reference);
    }
}

/// One line of JSON for each file, which the benchmark holds against llama.cpp's divergence.
fn by_hand_divergence_of_gguf_files(backend: Backend) {
    let _cores = all_cores();
    for (name, references) in [("smollm2", &ABOUT_TEXT), ("smolvlm", &ABOUT_PICTURES)] {
        for weights in ["q8_0", "q4_k_m", "q4_0"] {
            let model = load(name, weights, LoadOptions { backend, ..LoadOptions::default() });
            let file = format!("{name}-{weights}");
            let kl = divergence(&file, &model, references);
            let engine = &model.info()["stages"][0]["backend"];
            println!("{}", json!({ "model": file, "backend": engine, "kl": kl }));
        }
    }
}
