//! What ends an answer, and what its pieces hold.

use serde_json::{Value, json};

use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Answer, ErrorKind, FinishReason, Model};

const END_OF_TEXT: &str = "<|endoftext|>";
const END_OF_TURN: &str = "<|im_end|>";

/// The pieces, which must join to the answer's text.
fn stream(model: &Model, values: Value) -> (Vec<String>, Answer) {
    let mut generation = model.generate(&[user("hi")], &options(values)).unwrap();
    let pieces = Vec::from_iter(generation.by_ref().map(Result::unwrap));
    let answer = generation.finish().unwrap();
    assert_eq!(pieces.concat(), answer.text);
    assert_eq!(answer.usage.completion_tokens, answer.token_ids.len());
    (pieces, answer)
}

#[track_caller]
fn assert_ends(model: &Model, values: Value, text: &str, reason: FinishReason, stop: Option<u32>) {
    let (_, answer) = stream(model, values);
    assert_eq!(
        (&*answer.text, answer.finish_reason, answer.stop_token_id),
        (text, Some(reason), stop)
    );
}

#[test]
fn any_member_of_an_eos_list_ends_the_answer() {
    for (token, id) in [(END_OF_TURN, 2), (END_OF_TEXT, 0)] {
        let (model, _) = scripted(fixture("llama"), &["a", "b", token, "c"]);
        for values in [json!({}), json!({ "max_new_tokens": 9 }), json!({ "stop_token_ids": [11] })]
        {
            assert_ends(&model, values, "ab", FinishReason::Stop, Some(id));
        }
    }
}

#[test]
fn a_callers_ids_add_to_the_set_and_ignore_eos_drops_the_models() {
    let (model, _) = scripted(fixture("llama"), &["a", END_OF_TURN, "b", "c"]);
    let id = |token| model.0.description.tokenizer.id(token).unwrap();
    assert_ends(
        &model,
        json!({ "stop_token_ids": [id("a")] }),
        "",
        FinishReason::Stop,
        Some(id("a")),
    );
    let values = json!({ "ignore_eos": true, "stop_token_ids": [id("c")] });
    assert_ends(&model, values, "ab", FinishReason::Stop, Some(id("c")));
    let values = json!({ "ignore_eos": true, "max_new_tokens": 5 });
    assert_ends(&model, values, "abcc", FinishReason::Length, None);
    let unknown = model.generate(&[user("hi")], &options(json!({ "stop_token_ids": [9999] })));
    assert_fails(unknown, ErrorKind::InvalidArgument, &["stop_token_ids", "9999"]);
}

#[test]
fn the_turns_end_stops_whatever_the_files_leave_out() {
    let unset = |key: &'static str| move |config: &mut Value| config[key] = Value::Null;
    let other_id = |config: &mut Value| config["eos_token_id"] = json!([0]);
    for (name, token, id) in [("llama", END_OF_TURN, 2), ("idefics3", "<end_of_utterance>", 399)] {
        for folder in [
            Edited::of(name).json("generation_config.json", other_id),
            Edited::of(name).without("generation_config.json"),
            Edited::of(name)
                .without("generation_config.json")
                .json("tokenizer_config.json", unset("eos_token")),
        ] {
            let (model, _) = scripted(&folder, &["a", token, "b"]);
            assert_ends(&model, json!({}), "a", FinishReason::Stop, Some(id));
            assert_ends(&model, json!({ "regex": "ab?" }), "a", FinishReason::Stop, Some(id));
        }
    }
}

#[test]
fn config_json_counts_only_when_nothing_else_names_a_stop_token() {
    let stop_tokens = |folder: &Edited| {
        crate::inspect(folder, &[], &options(json!({}))).unwrap()["stop_tokens"].take()
    };
    let sources = json!(["generation_config.json", "tokenizer", "family"]);
    assert_eq!(
        stop_tokens(&Edited::of("idefics3")),
        json!([{ "id": 399, "text": "<end_of_utterance>", "sources": sources }])
    );
    let bare = (Edited::of("mistral").without("generation_config.json"))
        .json("tokenizer_config.json", |config| config["eos_token"] = Value::Null);
    assert_eq!(
        stop_tokens(&bare),
        json!([{ "id": 2, "text": "</s>", "sources": ["config.json"] }])
    );

    let none = bare.json("config.json", |config| config["eos_token_id"] = Value::Null);
    assert_eq!(stop_tokens(&none), json!([]));
    let (_, answer) = stream(&scripted(&none, &["</s>"]).0, json!({}));
    assert_eq!(answer.finish_reason, Some(FinishReason::Length));
    assert_eq!(answer.usage.prompt_tokens + answer.usage.completion_tokens, 512);
}

#[test]
fn a_stop_string_ends_the_answer_inside_a_token_with_no_further_step() {
    let (model, steps) = scripted(fixture("llama"), &["a", "Ġthe", "b"]);
    assert_ends(&model, json!({ "stop_strings": ["zz", "th"] }), "a ", FinishReason::Stop, None);
    assert_eq!(steps.answering().len(), 1);
}

#[test]
fn the_start_of_a_stop_string_is_held_back_until_it_is_decided() {
    let values = json!({ "stop_strings": ["<E>"] });
    let (model, _) = scripted(fixture("llama"), &["a", "<", "E", ">", "b"]);
    assert_eq!(stream(&model, values.clone()).0, ["a"]);
    let (model, _) = scripted(fixture("llama"), &["a", "<", "E", END_OF_TURN]);
    assert_eq!(stream(&model, values).0, ["a", "<E"]);
}

#[test]
fn a_character_of_several_tokens_arrives_once_and_whole() {
    let byte_level = ["ð", "Ł", "¦", "Ģ", END_OF_TURN];
    let byte_fallback = ["<0xF0>", "<0x9F>", "<0xA6>", "<0x80>", "</s>"];
    for (name, script) in [("llama", byte_level), ("mistral", byte_fallback)] {
        let (model, _) = scripted(fixture(name), &script);
        assert_eq!(stream(&model, json!({})).0, ["🦀"]);
        assert_ends(&model, json!({ "max_new_tokens": 2 }), "\u{fffd}", FinishReason::Length, None);
    }
}

#[test]
fn special_tokens_are_spelt_out_unless_conversations_are_made_of_them() {
    let script =
        ["<|box_start|>", "7", "<|im_start|>", "<|vision_start|>", "<|box_end|>", END_OF_TURN];
    let (model, _) = scripted(fixture("qwen2_vl"), &script);
    let text = |skip: Option<bool>| stream(&model, json!({ "skip_special_tokens": skip })).1.text;
    assert_eq!(text(None), "<|box_start|>7<|box_end|>");
    assert_eq!(text(Some(true)), "7");
    assert_eq!(text(Some(false)), "<|box_start|>7<|im_start|><|vision_start|><|box_end|>");
}
