//! Constraints in whole requests. `sampler/constraint/tests` has each kind in detail.

use serde_json::{Value, json};

use crate::sampler::{Constraint, Sampler, SamplerSettings, Vocabulary};
use crate::tests::published::vocabularies::with_real_vocabulary;
use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, FinishReason, Image, Message, Role};

on_each_engine!(every_family_keeps_to_a_schema);

fn flag_schema() -> Value {
    json!({
        "type": "object", "properties": { "ok": { "type": "boolean", "description": "Is it fine?" } },
        "required": ["ok"], "additionalProperties": false,
    })
}

#[track_caller]
fn assert_is_flag(text: &str) {
    let value: Value = serde_json::from_str(text).unwrap();
    assert!(value == json!({ "ok": true }) || value == json!({ "ok": false }), "{text}");
}

fn every_family_keeps_to_a_schema(backend: Backend) {
    let seeing = ["idefics3", "qwen2_vl", "internvl_internlm2", "minicpmv", "nvlm_d"];
    for name in seeing.into_iter().chain(["llama", "mistral", "phi3", "qwen2"]) {
        let question =
            if seeing.contains(&name) { about(blank(32, 32), "Well?") } else { user("Well?") };
        let values = json!({ "json_schema": flag_schema(), "temperature": 2, "seed": 1 });
        let answer = ask(&load_exact(fixture(name), backend), &[question], values);
        assert_eq!(answer.finish_reason, Some(FinishReason::Stop), "{name}");
        assert_is_flag(&answer.text);
    }
}

#[test]
fn a_model_that_prefers_newlines_still_finishes() {
    let (model, _) = scripted(fixture("llama"), &["Ċ"]);
    let within = |limit| {
        ask(&model, &[user("hi")], json!({ "json_schema": flag_schema(), "max_new_tokens": limit }))
    };
    assert_is_flag(&within(100).text);
    assert_eq!(within(3).finish_reason, Some(FinishReason::Length));
}

#[test]
fn a_constraint_that_allows_only_the_empty_text_stops_at_once() {
    let (model, _) = scripted(fixture("llama"), &["a"]);
    for beams in [1, 2] {
        let answer = ask(
            &model,
            &[user("hi")],
            json!({ "choice": [""], "ignore_eos": true, "num_beams": beams }),
        );
        assert_eq!((&*answer.text, answer.finish_reason), ("", Some(FinishReason::Stop)));
        assert_eq!(answer.sequences.len(), beams - 1);
    }
}

#[test]
fn a_malformed_constraint_is_refused_before_a_picture_is_decoded() {
    let (model, _) = scripted(fixture("idefics3"), &["a"]);
    let file = std::fs::read(in_repository("tests/pictures/sign.png")).unwrap();
    let damaged = [about(Image::from_bytes(file[..file.len() / 2].to_vec()).unwrap(), "Well?")];
    let outcome = |values| model.generate(&damaged, &options(values))?.finish();
    for (values, cause) in [
        (json!({ "grammar": "start: (" }), "line 1"),
        (json!({ "regex": "[a-" }), "unclosed"),
        (json!({ "json_schema": { "type": "integer", "minimum": 5, "maximum": 1 } }), "minimum"),
    ] {
        assert_fails(outcome(values), ErrorKind::InvalidConstraint, &[cause]);
    }
    assert_fails(outcome(json!({ "regex": "a" })), ErrorKind::InvalidImage, &[]);
    assert_eq!(ask(&model, &[user("hi")], json!({ "regex": "a" })).text, "a");
}

#[test]
fn the_schema_joins_the_last_question() {
    let values = json!({ "json_schema": flag_schema(), "schema_in_prompt": true });
    let turns = |last: &str| [user("One."), Message::new(Role::Assistant).text("{}"), user(last)];
    let by_hand =
        format!("Two.\n\nAnswer with JSON that fits this JSON Schema:\n{}", flag_schema());
    let expected = ids(fixture("idefics3"), &turns(&by_hand), json!({}));
    assert_eq!(ids(fixture("idefics3"), &turns("Two."), values.clone()), expected);
    let (model, _) = scripted(fixture("idefics3"), &["a"]);
    assert_eq!(ask(&model, &turns("Two."), values).usage.prompt_tokens, expected.len());
}

#[test]
#[ignore = "downloads a vocabulary"]
fn mistrals_real_vocabulary_spells_what_only_byte_tokens_can() {
    let tokenizer = tokenizer_of(with_real_vocabulary("mistral", "mistral")).shared();
    let vocabulary = Vocabulary::new(tokenizer.clone(), Vec::new());
    let constraint = Constraint::Regex("(🦀|鱻) is the total\n(yes|no)".into());
    let mut texts = std::collections::BTreeSet::new();
    for seed in 0..30 {
        let settings = SamplerSettings { temperature: 1.0, seed: Some(seed), ..Default::default() };
        let mut sampler = Sampler::new(&vocabulary, settings, Some(&constraint), &[]).unwrap();
        let (logits, mut ids) = (vec![0.0; vocabulary.size()], Vec::new());
        while !sampler.is_complete() {
            ids.push(sampler.sample(&logits).unwrap());
        }
        texts.insert(tokenizer.decode(&ids, false).unwrap());
    }
    let expected =
        ["鱻", "🦀"].map(|sign| ["no", "yes"].map(|word| format!("{sign} is the total\n{word}")));
    assert_eq!(Vec::from_iter(texts), expected.as_flattened());
}
