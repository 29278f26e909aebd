//! Real weights in `f32` against transformers' recorded answers. They download the models.

use serde_json::Value;

use super::cases::{self, Case};
use super::support::*;
use crate::{Backend, Image, Model};

pub(super) const SMOLVLM: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";
pub(super) const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// For log-probabilities.
const TOLERANCE: f32 = 0.05;

on_each_engine!(
    smolvlm_256m_matches_transformers,
    smolvlm_500m_matches_transformers,
    smollm2_matches_transformers,
    #[ignore = "downloads another gigabyte"]
    smolvlm2_256m_matches_transformers,
    #[ignore = "needs OCELLI_SHARED_DATA"]
    shared_data_photo_matches_transformers,
);

pub(super) fn check_reference(model: &Model, name: &str) {
    let _cores = all_cores();
    for case in cases::read(&in_repository(&format!("tests/references/{name}.json"))) {
        case.check(model, TOLERANCE);
    }
}

fn smolvlm_256m_matches_transformers(backend: Backend) {
    check_reference(&load_exact(SMOLVLM, backend), "smolvlm-256m");
}

fn smolvlm_500m_matches_transformers(backend: Backend) {
    check_reference(&load_exact("HuggingFaceTB/SmolVLM-500M-Instruct", backend), "smolvlm-500m");
}

fn smolvlm2_256m_matches_transformers(backend: Backend) {
    let model = load_exact("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", backend);
    check_reference(&model, "smolvlm2-256m");
}

fn smollm2_matches_transformers(backend: Backend) {
    check_reference(&load_exact(SMOLLM2, backend), "smollm2-135m");
}

fn shared_data_photo_matches_transformers(backend: Backend) {
    let _cores = all_cores();
    let folder = folder_from("OCELLI_SHARED_DATA");
    let records: Vec<Value> = read_json(&folder.join("smolvlm-answers.json"));
    assert!(!records.is_empty());
    for record in records {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let images = record["images"].as_array().unwrap().iter();
        let question = images
            .map(|name| Image::open(folder.join(text(name))).unwrap())
            .fold(crate::Message::new(crate::Role::User), crate::Message::image)
            .text(text(&record["prompt"]));
        let model = load_exact(text(&record["model"]), backend);
        serde_json::from_value::<Case>(record).unwrap().check_with(&model, &[question], TOLERANCE);
    }
}
