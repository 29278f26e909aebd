//! Converted values in whole requests. `sampler/constraint/tests` has each kind of value in detail.

use serde_json::{Value, json};

use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, FinishReason, Message, Model, Role};

/// A model that wants `text`, a character at a time, and then a newline. Its second choice is a digit.
fn wanting(text: &str) -> Model {
    let tokens = text.chars().map(|c| if c == ' ' { 'Ġ' } else { c }).chain(['Ċ']);
    let rankings = Vec::from_iter(tokens.map(|token| format!("{token} 0")));
    scripted(fixture("llama"), &Vec::from_iter(rankings.iter().map(String::as_str))).0
}

fn pair() -> Value {
    json!({"properties": {"a": {"type": "number"}, "b": {"type": "string", "format": "date"}}})
}

#[test]
fn a_value_streams_once_it_is_settled_and_the_ranges_follow_the_text() {
    const PRINTED: &str = r#"{"a": $3,126.29, "b": "3/4/25"}"#;
    let model = wanting(PRINTED);
    let mut generation = model
        .generate(&[user("hi")], &options(json!({"json_schema": pair(), "logprobs": 0})))
        .unwrap();
    let pieces: Vec<String> = generation.by_ref().map(Result::unwrap).collect();
    let answer = generation.answer();
    assert_eq!(answer.text, r#"{"a": 3126.29, "b": "2025-04-03"}"#);
    assert_eq!(pieces.concat(), answer.text);
    assert!(pieces.len() > 4 && pieces.iter().any(|piece| piece.contains("3126.29")), "{pieces:?}");
    assert_eq!(
        tokenizer_of(fixture("llama")).shared().decode(&answer.token_ids, false).unwrap(),
        PRINTED
    );

    let ranges =
        Vec::from_iter(answer.logprobs.iter().flatten().map(|entry| entry.byte_range.clone()));
    assert_eq!(
        String::from_iter(ranges.iter().map(|range| &answer.text[range.clone()])),
        answer.text
    );
    assert_eq!((ranges[6].start, ranges[14].end, ranges[15].clone()), (6, 13, 13..14));
    let warnings = serde_json::to_value(answer).unwrap()["warnings"].clone();
    assert_eq!(
        (&warnings[0]["code"], &warnings[0]["path"]),
        (&json!("ambiguous_date"), &json!("/b"))
    );

    let settled = ask(&model, &[user("hi")], json!({"json_schema": pair(), "date_order": "mdy"}));
    assert_eq!(
        (&*settled.text, settled.warnings),
        (r#"{"a": 3126.29, "b": "2025-03-04"}"#, vec![])
    );
}

#[test]
fn the_token_by_which_a_model_leaves_is_no_part_of_the_answer() {
    for ignore_eos in [false, true] {
        let answer = ask(
            &wanting("342"),
            &[user("hi")],
            json!({"regex": "[0-9]+", "ignore_eos": ignore_eos}),
        );
        assert_eq!((&*answer.text, answer.token_ids.len(), answer.stop_token_id), ("342", 3, None));
        assert_eq!(answer.finish_reason, Some(FinishReason::Stop));
    }
    let exact = ask(
        &wanting("342"),
        &[user("hi")],
        json!({"regex": "[0-9]+", "exact_mask": true, "max_new_tokens": 6}),
    );
    assert_eq!((&*exact.text, exact.finish_reason), ("342000", Some(FinishReason::Length)));
}

#[test]
fn a_limit_leaves_a_value_as_it_was_printed_unless_it_is_whole() {
    let within = |wanted, regex| {
        let answer =
            ask(&wanting(wanted), &[user("hi")], json!({"regex": regex, "max_new_tokens": 4}));
        (answer.text, answer.finish_reason.unwrap())
    };
    assert_eq!(within("$3,126", "[0-9]+"), ("$3,1".into(), FinishReason::Length));
    assert_eq!(within("1-kg", "[0-9]{2,3}"), ("1-kg".into(), FinishReason::Length));
    assert_eq!(within("2024", "[0-9]{4}"), ("2024".into(), FinishReason::Stop));
}

#[test]
fn an_impossible_date_fails_the_request_and_frees_the_model() {
    let model = wanting(r#"{"b": "31/02/2025"}"#);
    let outcome =
        model.generate(&[user("hi")], &options(json!({"json_schema": pair()}))).unwrap().finish();
    assert_fails(outcome, ErrorKind::InvalidAnswer, &["/b", "31/02/2025"]);
    assert_eq!(ask(&model, &[user("hi")], json!({"max_new_tokens": 1})).text, "{");
}

#[test]
fn choices_join_the_question_unless_it_is_raw_exact_or_names_them() {
    let prompt = |question, values| ids(fixture("idefics3"), &[user(question)], values);
    let by_hand = prompt(
        "Which?\nOptions: cat, dog.\nAnswer the question using a single word or phrase.",
        json!({}),
    );
    for (name, form) in [
        ("choice", json!(["Cat", "Dog"])),
        ("regex", json!("(cat|dog)")),
        ("json_schema", json!({"enum": ["cat", "dog"]})),
    ] {
        assert_eq!(prompt("Which?", json!({name: form})), by_hand);
        assert_eq!(
            prompt("Which?", json!({name: form, "exact_mask": true})),
            prompt("Which?", json!({}))
        );
        assert_eq!(
            prompt("Which?", json!({name: form, "raw": true})),
            prompt("Which?", json!({"raw": true}))
        );
        assert_eq!(
            prompt("A cat or a Dog?", json!({name: form})),
            prompt("A cat or a Dog?", json!({}))
        );
    }
    assert_eq!(
        prompt("Paid?", json!({"json_schema": {"type": "boolean"}})),
        prompt("Paid? Answer yes or no.", json!({}))
    );
}

#[test]
fn a_last_message_from_the_assistant_is_continued() {
    for (name, end) in [
        ("idefics3", "Assistant: The shop"),
        ("qwen2", "assistant\nThe shop"),
        ("mistral", "[/INST] The shop"),
    ] {
        let messages = [user("Where?"), Message::new(Role::Assistant).text("The shop")];
        let prompt = tokenizer_of(fixture(name))
            .shared()
            .decode(&ids(fixture(name), &messages, json!({})), false)
            .unwrap();
        assert!(prompt.ends_with(end) && prompt.matches("The shop").count() == 1, "{prompt}");
    }
}

#[test]
fn a_beam_that_ends_beats_one_that_is_cut_off() {
    let model = load_exact(fixture("llama"), Backend::Auto);
    for length_penalty in [1, 5] {
        let values = json!({"regex": "x|a{30}", "num_beams": 8, "max_new_tokens": 6, "length_penalty": length_penalty, "num_return_sequences": 8});
        let answer = ask(&model, &[user("hi")], values);
        assert_eq!((&*answer.text, answer.finish_reason), ("x", Some(FinishReason::Stop)));
        assert_eq!(answer.sequences[7].finish_reason, FinishReason::Length);
    }
}

#[test]
fn a_constraint_holds_for_what_follows_an_opening() {
    let opened = |text| [user("hi"), Message::new(Role::Assistant).text(text)];
    let outcome =
        wanting("{}").generate(&opened("{\"a\":"), &options(json!({"json_schema": pair()})));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["last message"]);
    assert_eq!(ask(&wanting(" 12"), &opened("It is"), json!({"regex": "[0-9]+"})).text, "12");
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_pictures_give_their_printed_values() {
    let folder = std::env::var_os("OCELLI_SHARED_DATA").expect("OCELLI_SHARED_DATA is not set");
    let model = Model::load("HuggingFaceTB/SmolVLM-256M-Instruct", &Default::default()).unwrap();
    let number = |name: &str| json!({"properties": {name: {"type": "number", "minimum": -100, "maximum": 10_000}}, "required": [name]});
    for (file, name, value) in [
        ("thousands.png", "total", 3126.29),
        ("refund.png", "rounding", -0.5),
        ("score.png", "purity", 99.9),
    ] {
        let picture = crate::Image::from_bytes(
            std::fs::read(std::path::Path::new(&folder).join("faults").join(file)).unwrap(),
        );
        let question = about(picture.unwrap(), &format!("What is the {name}?"));
        let answer =
            ask(&model, &[question], json!({"json_schema": number(name), "max_image_tokens": 64}));
        assert_eq!(serde_json::from_str::<Value>(&answer.text).unwrap(), json!({name: value}));
    }
}
