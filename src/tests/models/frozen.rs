//! A prepared folder of each family, as an earlier build wrote it, with the answer that it gave.
//!
//! These stand for what users have shipped. Add those of a new family, and never write one again.

use std::collections::BTreeMap;

use ndarray::{Array2, Axis};
use serde::Deserialize;
use serde_json::json;

use crate::tests::models::parity::divergence_from_oracle;
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{Backend, LoadOptions, Model};

const FOLDER: &str = "prepared/format-1";

/// How far a log-probability may move, at one token and on average over an answer. Processors
/// round int8 arithmetic differently. These are twice the most that the other engine or f32 weights
/// move one by, and a blank picture in place of the sign exceeds them in every family.
const AT_A_TOKEN: f32 = 0.4;
const ON_AVERAGE: f64 = 0.15;

/// The greedy answer to "What is it?", after `sign.png` if the model takes pictures. It
/// goes on past stop tokens.
#[derive(Deserialize)]
struct Frozen {
    pictures: usize,
    prompt_tokens: usize,
    token_ids: Vec<u32>,
    logprobs: Vec<f32>,
}

/// By the name of the folder.
fn answers() -> BTreeMap<String, Frozen> {
    read_json(&fixture(FOLDER).join("answers.json"))
}

on_each_engine!(each_folder_gives_its_frozen_answer);

fn each_folder_gives_its_frozen_answer(backend: Backend) {
    let answers = answers();
    for family in cases::families() {
        let name = format!("{family}-{}", backend.engine().unwrap().key());
        let model = Model::load(fixture(FOLDER).join(&name), &LoadOptions::default())
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        check(&model, &answers[&name], &name);
        let divergence = divergence_from_oracle(&model, family);
        assert!(divergence < 0.02, "{name}: {divergence}");
    }
}

fn check(model: &Model, frozen: &Frozen, name: &str) {
    let messages = [match frozen.pictures {
        0 => user("What is it?"),
        _ => about(picture("sign.png"), "What is it?"),
    }];
    let length = frozen.token_ids.len();
    let greedy = json!({ "temperature": 0, "ignore_eos": true, "max_new_tokens": length });
    let plan = plan(model, &messages, &options(greedy.clone()).for_plan());
    assert_eq!(plan.ids.len(), frozen.prompt_tokens, "{name}");

    // Along the frozen ids, so that a near-tie that falls the other way hides no later token.
    let logprobs = log_softmax(logits_along(model, &plan, &frozen.token_ids));
    let expected = frozen.token_ids.iter().zip(&frozen.logprobs).enumerate();
    let gaps = Vec::from_iter(
        expected.map(|(at, (&id, expected))| (logprobs[[at, id as usize]] - expected).abs()),
    );
    let average = mean(&Vec::from_iter(gaps.iter().copied().map(f64::from)));
    assert!(
        gaps.iter().all(|&gap| gap <= AT_A_TOKEN) && average <= ON_AVERAGE,
        "{name}: log-probabilities are off by {gaps:?}"
    );

    // What a caller gets may leave the frozen answer only at a near-tie.
    let answer = ask(model, &messages, greedy);
    assert_eq!(answer.token_ids.len(), length, "{name}");
    if let Some(at) = (0..length).find(|&at| answer.token_ids[at] != frozen.token_ids[at]) {
        let (id, expected) = (answer.token_ids[at], frozen.token_ids[at]);
        let lead = logprobs[[at, id as usize]] - logprobs[[at, expected as usize]];
        assert!(lead.abs() <= AT_A_TOKEN, "{name}: {id} at {at}, not {expected}, by {lead}");
    }
}

fn log_softmax(logits: Array2<f32>) -> Array2<f32> {
    let totals = logits.exp().sum_axis(Axis(1)).insert_axis(Axis(1));
    logits - totals.ln()
}

#[test]
fn every_family_is_frozen_for_both_engines() {
    let names = |family| ["onnx", "openvino"].map(|engine| format!("{family}-{engine}"));
    let mut expected = Vec::from_iter(cases::families().into_iter().flat_map(names));
    expected.sort();
    assert_eq!(Vec::from_iter(answers().into_keys()), expected, "answers.json");
    for name in expected {
        assert!(fixture(FOLDER).join(&name).join("ocelli.json").is_file(), "{name} has no folder");
    }
}
