//! Real weights in `f32` against transformers' recorded answers. They download the models.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::checkpoint::Checkpoint;
use crate::family::Description;
use crate::tests::published::precision::{Exact, INT8_BOUND, divergence, exact_answers};
use crate::tests::support::cases::{self, Case};
use crate::tests::support::*;
use crate::{Backend, Image, LoadOptions, Model};

pub(crate) const SMOLVLM: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";
pub(crate) const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const SMOLVLM2: &str = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct";
const DOCLING: &str = "ibm-granite/granite-docling-258M";

/// For log-probabilities.
const TOLERANCE: f32 = 0.05;

on_each_engine!(
    #[ignore = "downloads a model"]
    smolvlm_256m_matches_transformers,
    #[ignore = "downloads a model"]
    smollm2_matches_transformers,
    #[ignore = "downloads a model"]
    granite_docling_matches_transformers_with_its_tags,
    #[ignore = "downloads another gigabyte"]
    by_hand_smolvlm2_256m_matches_transformers,
    #[ignore = "downloads another gigabyte"]
    by_hand_smolvlm2_256m_matches_transformers_on_a_clip,
    #[ignore = "needs OCELLI_SHARED_DATA"]
    shared_data_photo_matches_transformers,
);

pub(crate) fn check_reference(model: &Model, name: &str) {
    let _cores = all_cores();
    for case in cases::read(&in_repository(&format!("tests/references/{name}.json"))) {
        case.check(model, TOLERANCE);
    }
}

fn smolvlm_256m_matches_transformers(backend: Backend) {
    check_reference(&load_exact(SMOLVLM, backend), "smolvlm-256m");
}

/// It differs from the smaller one only in its sizes, so one engine is enough.
#[test]
#[ignore = "downloads a model"]
fn smolvlm_500m_matches_transformers() {
    let model = load_exact("HuggingFaceTB/SmolVLM-500M-Instruct", Backend::Auto);
    check_reference(&model, "smolvlm-500m");
}

fn by_hand_smolvlm2_256m_matches_transformers(backend: Backend) {
    check_reference(&load_exact(SMOLVLM2, backend), "smolvlm2-256m");
}

fn by_hand_smolvlm2_256m_matches_transformers_on_a_clip(backend: Backend) {
    check_reference(&load_exact(SMOLVLM2, backend), "smolvlm2-256m-clip");
}

fn smollm2_matches_transformers(backend: Backend) {
    check_reference(&load_exact(SMOLLM2, backend), "smollm2-135m");
}

#[test]
#[ignore = "downloads a model"]
fn a_hub_name_and_its_folder_have_one_fingerprint() {
    let _cores = all_cores();
    let fingerprint = |model: &Path| load_exact(model, Backend::Auto).fingerprint().unwrap();
    assert_eq!(fingerprint(SMOLLM2.as_ref()), fingerprint(&snapshot_of(SMOLLM2)));
}

/// The folder in the hub's cache, with all the files that a load needs.
pub(crate) fn snapshot_of(name: &str) -> PathBuf {
    let checkpoint = Checkpoint::open(name.as_ref(), &Default::default()).unwrap();
    Description::read(&checkpoint).unwrap();
    checkpoint.require("model.safetensors").unwrap().parent().unwrap().into()
}

fn granite_docling_matches_transformers_with_its_tags(backend: Backend) {
    const NAME: &str = "granite-docling-258m";
    check_reference(&load_exact(DOCLING, backend), NAME);

    let _cores = all_cores();
    let path = in_repository(&format!("tests/references/{NAME}.json"));
    let (question, record) = (cases::read(&path)[0].messages(), read_json::<Value>(&path));
    let model = Model::load(DOCLING, &LoadOptions { backend, ..LoadOptions::default() }).unwrap();
    let text = ask(&model, &question, json!({ "max_new_tokens": 96 })).text;
    assert!(
        text.starts_with("<doctag><section_header") && text.ends_with("</text>\n</doctag>"),
        "{text}"
    );
    // The boxes' edges are near ties in `f32`, and one of them decides where a paragraph ends.
    let tags = regex::Regex::new(r"(<[^>]*>|\s)+").unwrap();
    let expected = record[0]["text"].as_str().unwrap();
    assert_eq!(tags.replace_all(&text, " "), tags.replace_all(expected, " "));

    static EXACT: OnceLock<Vec<Exact>> = OnceLock::new();
    let exact = EXACT.get_or_init(|| exact_answers(DOCLING, [("page", question[0].clone())]));
    assert!(divergence(&format!("{DOCLING}, {backend:?}"), &model, exact) <= INT8_BOUND);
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
