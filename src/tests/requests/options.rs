//! Generation options: their ranges, their defaults, and which cannot go together.

use serde_json::{Value, json};

use crate::tests::models::parity::EXACT;
use crate::tests::support::cases;
use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, GenerationOptions, Model};

on_each_engine!(without_the_cache_the_answer_is_the_same);

fn text(model: &Model, values: Value) -> String {
    ask(model, &[user("hi")], values).text
}

fn with_defaults(defaults: Value, script: &[&str]) -> Model {
    scripted(Edited::of("llama").with("generation_config.json", defaults.to_string()), script).0
}

#[test]
fn a_bad_name_or_value_is_an_error_that_names_it() {
    let faults = json!({
        "beams": 2, "max_new_tokens": 0, "min_new_tokens": -1, "max_length": 0, "do_sample": 1,
        "temperature": -1, "top_k": 0.5, "top_p": 1.1, "min_p": -0.1, "repetition_penalty": 0,
        "presence_penalty": 2.1, "frequency_penalty": -2.1, "no_repeat_ngram_size": -1,
        "logit_bias": { "1": 1e300 }, "seed": -1, "stop_strings": [""], "stop_token_ids": [-1],
        "ignore_eos": "yes", "include_stop_string": 1, "echo": 1, "logprobs": 1001, "use_cache": 0,
        "num_beams": 65, "length_penalty": 11, "num_return_sequences": 0, "json_object": {},
        "exact_mask": "yes", "date_order": "ymd",
    });
    for (name, value) in faults.as_object().unwrap() {
        assert_fails(
            GenerationOptions::default().set(name, value.clone()),
            ErrorKind::InvalidArgument,
            &[name],
        );
    }
}

#[test]
fn options_that_cannot_be_met_are_refused_by_name() {
    let (model, _) = scripted(fixture("llama"), &["a"]);
    for (values, words) in [
        (json!({ "logit_bias": { "9999": 1 } }), ["logit_bias", "9999"]),
        (json!({ "max_length": 2 }), ["max_length", "max_new_tokens"]),
        (json!({ "echo": true, "json_object": true }), ["echo", "constraint"]),
        (json!({ "num_beams": 2, "top_p": 0.5 }), ["num_beams", "sampling"]),
        (json!({ "num_return_sequences": 2 }), ["num_return_sequences", "num_beams"]),
        (json!({ "schema_in_prompt": true, "regex": "a" }), ["schema_in_prompt", "json_schema"]),
        (
            json!({ "schema_in_prompt": true, "json_object": true, "raw": true }),
            ["schema_in_prompt", "raw"],
        ),
    ] {
        assert_fails(
            model.generate(&[user("hi")], &options(values)),
            ErrorKind::InvalidArgument,
            &words,
        );
    }
}

#[test]
fn max_length_counts_the_prompt_and_a_requests_limit_beats_the_models() {
    let prompt = ids(fixture("llama"), &[user("hi")], json!({})).len();
    let model = with_defaults(json!({ "max_length": prompt + 2 }), &["a"]);
    assert_eq!(text(&model, json!({})), "aa");
    assert_eq!(text(&model, json!({ "max_new_tokens": 3 })), "aaa");
    let model = with_defaults(json!({ "max_new_tokens": 1 }), &["a"]);
    assert_eq!(text(&model, json!({ "max_length": prompt + 4 })), "aaaa");
    assert_eq!(text(&model, json!({ "max_length": 1, "max_new_tokens": 2 })), "aa");
}

#[test]
fn each_processor_comes_from_the_request_or_the_models_file() {
    // Their logits are 20, 19 and 18.
    let script = ["# @ <|im_end|>"];
    let plain = with_defaults(json!({ "max_new_tokens": 5 }), &script);
    let id = |token| plain.0.description.tokenizer.id(token).unwrap();
    for (mut values, expected) in [
        (json!({ "presence_penalty": 1.5 }), "#@###"),
        (json!({ "frequency_penalty": 0.8 }), "##@#@"),
        (json!({ "no_repeat_ngram_size": 2 }), "##@#"),
        (json!({ "logit_bias": { id("@").to_string(): 2 } }), "@@@@@"),
        (json!({ "logit_bias": { "2": 9 }, "min_new_tokens": 2 }), "##"),
        (json!({ "logit_bias": { "2": 2.5 }, "ignore_eos": true, "presence_penalty": 2 }), "#@"),
        (json!({ "presence_penalty": 1.5, "stop_token_ids": [id("@")] }), "#"),
        (json!({ "stop_strings": ["##"], "include_stop_string": true }), "##"),
    ] {
        assert_eq!(text(&plain, values.clone()), expected, "{values}");
        values["max_new_tokens"] = json!(5);
        assert_eq!(text(&with_defaults(values, &script), json!({})), expected);
    }
}

#[test]
fn a_models_rules_for_tokens_are_honoured() {
    let script = ["# @ <|im_end|>"];
    let plain = with_defaults(json!({}), &script);
    let [hash, at, end] =
        ["#", "@", "<|im_end|>"].map(|token| plain.0.description.tokenizer.id(token).unwrap());
    for (mut rules, expected) in [
        (json!({ "suppress_tokens": [hash] }), "@@@@@"),
        (json!({ "begin_suppress_tokens": [hash] }), "@####"),
        (json!({ "bad_words_ids": [[hash, hash, hash], [at, hash], [at, at], [end]] }), "##@"),
        (json!({ "sequence_bias": [[[hash, at], 1.5], [[at, hash, end], 3.0]] }), "#@#"),
    ] {
        rules["max_new_tokens"] = json!(5);
        let answer = ask(&with_defaults(rules, &script), &[user("hi")], json!({}));
        assert_eq!((&*answer.text, answer.warnings), (expected, vec![]));
    }
}

#[test]
fn a_models_setting_that_is_not_honoured_is_a_warning() {
    let file = json!({
        "typical_p": 0.9, "top_p": 7, "bad_words_ids": "a", "max_new_tokens": 1, "eta_cutoff": 0.0,
        "early_stopping": false, "transformers_version": "5.0.0", "pad_token_id": 0,
    });
    let warnings = ask(&with_defaults(file, &["a"]), &[user("hi")], json!({})).warnings;
    let named =
        warnings.iter().map(|warning| (warning.code, warning.message.split(' ').next().unwrap()));
    assert_eq!(
        Vec::from_iter(named),
        ["typical_p", "top_p", "bad_words_ids"].map(|name| ("ignored_setting", name))
    );
}

#[test]
fn a_model_cannot_turn_the_cache_off() {
    let folder = Edited::of("llama").with("generation_config.json", r#"{"use_cache": false}"#);
    let (model, steps) = scripted(folder, &["a", "b", "c", "<|im_end|>"]);
    assert_eq!(text(&model, json!({ "max_new_tokens": 9 })), "abc");
    assert_eq!(steps.answering(), [1, 1, 1]);
}

#[test]
fn a_models_defaults_give_way_to_a_request_that_rules_them_out() {
    let defaults = json!({
        "echo": true, "stop_strings": "a", "num_beams": 2, "num_return_sequences": 2,
        "top_p": 7, "max_new_tokens": 4,
    });
    let model = with_defaults(defaults, &["a"]);
    assert_eq!(text(&model, json!({ "regex": "a{3}", "top_k": 1 })), "aaa");
}

#[test]
fn echo_puts_the_prompt_first_and_shifts_the_byte_ranges() {
    let (model, _) = scripted(fixture("mistral"), &["▁the", "</s>"]);
    let values = json!({ "raw": true, "echo": true, "logprobs": 0, "stop_strings": ["is"] });
    let answer = ask(&model, &[user("What is")], values);
    assert_eq!((&*answer.text, answer.token_ids.len()), ("What is the", 1));
    assert_eq!(answer.logprobs.unwrap()[0].byte_range, 7..11);
}

fn without_the_cache_the_answer_is_the_same(backend: Backend) {
    for name in ["idefics3", "phi3"] {
        let (model, case) = (load_exact(fixture(name), backend), &cases::of_fixture(name)[2]);
        let session = model.session().unwrap();
        let [cached, answer] = [true, false].map(|use_cache| {
            let values = json!({ "use_cache": use_cache, "max_new_tokens": case.token_ids.len(), "logprobs": 0 });
            session.generate(&case.messages(), &options(values)).unwrap().finish().unwrap()
        });
        assert_eq!((&answer.token_ids, answer.usage.cached_tokens), (&case.token_ids, 0));
        let mut pairs = answer.logprobs.iter().flatten().zip(cached.logprobs.iter().flatten());
        assert!(pairs.all(|(got, expected)| (got.logprob - expected.logprob).abs() < EXACT));
    }
}
