//! Our own operators in whole models. `graph::onnx::specialise` tests them one by one.

use std::path::Path;

use serde_json::json;

use crate::kernels::InstructionSet;
use crate::tests::models::parity::{QUANTISED, divergence_from_oracle};
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{Answer, Backend, ErrorKind, LoadOptions, Model, Precision, Result};

fn load(model: impl AsRef<Path>, name: &str, value: &str) -> Result<Model> {
    load_in(Precision::Int8, model, name, value)
}

fn load_in(
    precision: Precision,
    model: impl AsRef<Path>,
    name: &str,
    value: &str,
) -> Result<Model> {
    let mut options = load_options(Backend::Onnx, precision);
    options.onnx_properties.insert(name.into(), value.into());
    Model::load(model, &options)
}

/// A pattern that the rewriter misses still runs, only slowly, so no other test would notice.
#[test]
fn every_familys_quantised_graphs_are_fused_but_for_two_kinds_of_attention() {
    let best = InstructionSet::available().next().unwrap().name();
    for (precision, _) in QUANTISED {
        let mut left = json!({});
        for family in cases::families() {
            let info = Model::load(fixture(family), &load_options(Backend::Onnx, precision))
                .unwrap()
                .info();
            for stage in info["stages"].as_array().unwrap() {
                let (name, kernels) = (stage["name"].as_str().unwrap(), &stage["kernels"]);
                assert_eq!(kernels["instructions"], best, "{family}");
                if kernels["unfused"] != json!({}) {
                    left[format!("{family} {name}")] = kernels["unfused"].clone();
                }
            }
        }
        let left_to_the_engine = json!({
            // The resampler, whose queries are learned and not the tokens that it attends to.
            "minicpmv vision": { "MultiHeadAttention": 1 },
            // The two windowed layers, whose mask our attention does not take.
            "qwen2_5_vl vision": { "MatMul": 4 },
        });
        assert_eq!(left, left_to_the_engine, "{precision}");
    }
    let exact = load_exact(fixture("llama"), Backend::Onnx).info();
    assert_eq!(exact["stages"][0]["kernels"], json!(null));
}

/// The best instruction set is what every other test runs.
#[test]
fn every_family_stays_near_its_oracle_with_the_other_operators() {
    let others = InstructionSet::available().skip(1).map(InstructionSet::name).chain(["off"]);
    for kernels in others {
        for family in cases::families() {
            let model = load(fixture(family), "ocelli.kernels", kernels).unwrap();
            let divergence = divergence_from_oracle(&model, family);
            assert!(divergence < QUANTISED[0].1, "{family} {kernels}: {divergence}");
        }
    }
    for name in ["ocelli.kernels", "ocelli.drafts"] {
        assert_fails(
            load(fixture("llama"), name, "abacus"),
            ErrorKind::InvalidArgument,
            &[name, "off"],
        );
    }
}

#[test]
fn a_shipped_folder_holds_none_of_them_and_still_gains_them() {
    for (precision, bound) in QUANTISED {
        let (folder, options) =
            (tempfile::tempdir().unwrap(), load_options(Backend::Onnx, precision));
        crate::prepare(fixture("idefics3"), &folder, &options).unwrap();
        let models = [
            Model::load(&folder, &LoadOptions::default()).unwrap(),
            Model::load(fixture("idefics3"), &options).unwrap(),
            load_in(precision, &folder, "ocelli.kernels", "off").unwrap(),
        ];
        let runs_in_place = |model: &Model| {
            let info = model.info();
            let graphs = info["stages"].as_array().unwrap().iter().map(|stage| &stage["graph"]);
            graphs.filter(|graph| Path::new(graph.as_str().unwrap()).starts_with(&folder)).count()
        };
        assert_eq!(models.each_ref().map(runs_in_place), [0, 0, 0]);
        let [shipped, built, plain] =
            models.map(|model| divergence_from_oracle(&model, "idefics3"));
        assert!(shipped == built && plain != built && plain < bound, "{shipped} {built} {plain}");
    }
}

/// One has 4 bits throughout with f32 scales, and the other 5 and 6 bits in planes.
#[test]
fn frozen_int4_folders_run_on_them_as_on_the_engines_operators() {
    for name in ["prepared/format-1-int4-onnx", "prepared/format-1-int4-mixed-onnx"] {
        let ours = Model::load(fixture(name), &LoadOptions::default()).unwrap();
        assert_eq!(ours.info()["stages"][0]["kernels"]["unfused"], json!({}));
        let engines = load_in(Precision::Int4, fixture(name), "ocelli.kernels", "off").unwrap();
        let plan = plan(&ours, &[user("What is it?")], &Default::default());
        let [engines, logits] = [&engines, &ours].map(|model| logits_along(model, &plan, &[50; 8]));
        assert!(mean(&kl_divergences(&engines, &logits)) < QUANTISED[0].1, "{name}");
        assert!(divergence_from_oracle(&ours, "llama") < QUANTISED[1].1, "{name}");
    }
}

/// Greedy answers of random weights soon go round in circles, so most guesses are right; with
/// penalties and sampling most are wrong.
#[test]
fn drafts_change_no_answer_and_save_steps() {
    let cases = [
        json!({ "logit_bias": { "50": 6.0, "51": 6.0 } }),
        json!({ "repetition_penalty": 1.5, "logprobs": 2 }),
        json!({ "temperature": 0.7, "seed": 3, "top_k": 3, "logprobs": 0 }),
        json!({ "regex": "(total|tot al|12 and 30;){9}", "logprobs": 0 }),
        json!({ "regex": "(total|tot al|12 and 30;){9}", "temperature": 2.0, "seed": 1 }),
        json!({ "logit_bias": { "50": 99.0 }, "max_new_tokens": 7 }),
    ];
    // Phi-3's rotary frequencies change on the way.
    for (family, precision) in
        [("llama", Precision::Int4), ("mistral", Precision::Int8), ("phi3", Precision::Int8)]
    {
        let models = ["on", "off"]
            .map(|drafts| load_in(precision, fixture(family), "ocelli.drafts", drafts).unwrap());
        for case in &cases {
            let mut options = options(case.clone());
            (options.ignore_eos, options.max_new_tokens) =
                (Some(true), options.max_new_tokens.or(Some(90)));
            let [with, without] = models.each_ref().map(|model| {
                let session = model.session().unwrap();
                let turn = |text| {
                    session.continue_with(&[user(text)], &options).unwrap().finish().unwrap()
                };
                let turns = [turn("The total of 12 and 30? The total?"), turn("Again")];
                turns.map(|answer| json!(Answer { timings: Default::default(), ..answer }))
            });
            assert_eq!(with, without, "{family} {case}");
        }
    }
    let letter = tokenizer_of(fixture("llama")).id("a").unwrap().to_string();
    let options = options(json!({ "logit_bias": { letter: 99.0 }, "max_new_tokens": 40 }));
    let pieces = |drafts| {
        let model = load(fixture("llama"), "ocelli.drafts", drafts).unwrap();
        model.generate(&[user("Hi")], &options).unwrap().count()
    };
    // Three tokens come before any run has been seen twice, and then two in each step.
    assert!(pieces("off") == 40 && pieces("on") <= 22, "{} {}", pieces("off"), pieces("on"));
}
