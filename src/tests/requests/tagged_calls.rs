//! Calls whose arguments stand in tags, where only the schema says what a value is.

use rand::SeedableRng;
use rand::rngs::ChaCha12Rng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::tool_calls::{calls_of, streamed, tools};
use crate::backend::Traits;
use crate::tests::support::agents::{Format, Thinking, folder, tagged_call, wanting};
use crate::tests::support::scripted::chaotic;
use crate::tests::support::*;
use crate::{Answer, ErrorKind, FinishReason, LoadOptions};

/// A tool `f` whose arguments are all required.
fn tool_of(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().unwrap().keys());
    let schema =
        json!({ "properties": properties, "required": required, "additionalProperties": false });
    json!([{ "name": "f", "parameters": schema }])
}

fn answer_to(folder: &Edited, script: &str, tools: &Value, is_exact: bool, seed: u64) -> Answer {
    let values = json!({ "tools": tools, "exact_mask": is_exact, "max_new_tokens": 2000 });
    streamed(&wanting(folder, script, seed), values)
}

/// One call has every case as an argument: its schema, what the model writes, and what that is.
fn check(cases: &[(Value, &str, Value)], is_exact: bool, seed: u64) -> Answer {
    let keys = Vec::from_iter((0..cases.len()).map(|at| format!("c{at}")));
    let each = || keys.iter().zip(cases);
    let tools = tool_of(each().map(|(key, case)| (key.clone(), case.0.clone())).collect());
    let script = tagged_call("f", each().map(|(key, case)| (&**key, case.1)));
    let answer =
        answer_to(&folder(Format::Tagged, Thinking::Never), &script, &tools, is_exact, seed);
    let arguments = &calls_of(&answer)[0][1];
    for (key, (schema, written, meant)) in each() {
        assert_eq!(
            arguments.get(key),
            Some(meant),
            "{written:?} under {schema}, exact: {is_exact}"
        );
    }
    answer
}

fn codes_and_paths(answer: &Answer) -> Vec<(&str, &str)> {
    answer.warnings.iter().map(|it| (it.code, it.path.as_deref().unwrap_or(""))).collect()
}

#[test]
fn a_value_has_the_type_that_its_schema_asks_for() {
    let of = |kind: &str| json!({ "type": kind });
    let either = |one: &str, other: &str| json!({ "anyOf": [of(one), of(other)] });
    let nested = r#"{"a": ["</parameter>", true, null], "b\n": {"c": 1.5}}"#;
    let cases = [
        (of("string"), "007", json!("007")),
        (of("string"), "true", json!("true")),
        (of("string"), "None", json!("None")),
        (of("string"), "[1]", json!("[1]")),
        (of("string"), "\"a\"", json!("\"a\"")),
        (of("string"), "", json!("")),
        (of("integer"), "-70", json!(-70)),
        (of("number"), "2.5", json!(2.5)),
        (of("boolean"), "True", json!(true)),
        (of("boolean"), "False", json!(false)),
        (of("boolean"), "true", json!(true)),
        (of("null"), "None", json!(null)),
        (json!({ "enum": ["1", "a\"b", 2] }), "1", json!("1")),
        (json!({ "enum": ["1", "a\"b", 2] }), "a\"b", json!("a\"b")),
        (json!({ "enum": ["1", "a\"b", 2] }), "2", json!(2)),
        (json!({ "type": "string", "pattern": "^<a\\n<$" }), "<a\n<", json!("<a\n<")),
        (either("string", "null"), "None", json!(null)),
        (either("string", "null"), "null", json!(null)),
        (either("string", "null"), "None of them", json!("None of them")),
        (either("string", "null"), "n/a", json!("n/a")),
        (either("string", "null"), "", json!("")),
        (either("string", "integer"), "7", json!(7)),
        (either("string", "integer"), "007", json!("007")),
        (either("string", "integer"), "7.5", json!("7.5")),
        (either("string", "array"), "[1, 2]", json!([1, 2])),
        (either("string", "array"), "[1, 2] or so", json!("[1, 2] or so")),
        (either("object", "null"), "None", json!(null)),
        (of("object"), nested, serde_json::from_str(nested).unwrap()),
        (of("array"), "[\n  1,\n  \"é\"\n]", json!([1, "é"])),
        (json!({}), "12", json!(12)),
        (json!({}), "twelve", json!("twelve")),
    ];
    for seed in 0..4 {
        assert_eq!(check(&cases, seed >= 2, seed).warnings, []);
    }
}

#[test]
fn a_string_keeps_every_byte_up_to_its_closing_tag() {
    let pieces = [
        "\n",
        "\n\n",
        "<",
        ">",
        "\"",
        "\\",
        "\\n",
        "\t",
        " ",
        "é",
        "🦀",
        "e",
        "\u{1}",
        "</",
        "</parameter",
        "</parameter>.",
        "<parameter=c0>\n",
        "</function>\n",
    ];
    let mut random = ChaCha12Rng::seed_from_u64(0);
    for seed in 0..6 {
        let mut text = |length| {
            String::from_iter((0..length).map(|_| *pieces.choose(&mut random).unwrap()))
                .replace("</parameter>\n", "")
        };
        let texts = [1, 2, 3, 5, 8, 13].map(&mut text);
        let cases = texts.each_ref().map(|it| (json!({ "type": "string" }), &**it, json!(it)));
        check(&cases, seed % 3 == 0, seed);
    }
}

#[test]
fn a_string_keeps_the_closing_tags_of_its_own_xml() {
    let xml = "<job>\n  <parameter name=\"x\">5</parameter>\n  <parameter>6</parameter>\n</job>";
    for is_exact in [false, true] {
        check(&[(json!({ "type": "string" }), xml, json!(xml))], is_exact, 0);
    }
}

#[test]
fn printed_values_are_converted_and_unfit_ones_have_a_warning() {
    let date = json!({ "type": "string", "format": "date" });
    let cases = [
        (json!({ "type": "number" }), "$3,126.29", json!(3126.29)),
        (date.clone(), "3/4/25", json!("2025-04-03")),
        (json!({ "anyOf": [date, { "type": "null" }] }), "None", json!(null)),
        (json!({ "type": "boolean" }), "No", json!(false)),
        (json!({ "enum": ["Celsius", "Kelvin"] }), "kelvin", json!("Kelvin")),
        (json!({ "type": "integer", "maximum": 9 }), "12", json!(9)),
        (json!({ "type": ["integer", "string"], "maximum": 9 }), "12", json!("12")),
    ];
    let warnings = [
        ("ambiguous_date", "/tool_calls/0/arguments/c1"),
        ("out_of_range", "/tool_calls/0/arguments/c5"),
    ];
    assert_eq!(codes_and_paths(&check(&cases, false, 0)), warnings);
}

#[test]
fn parameters_come_in_any_order_and_in_the_ways_that_models_write_them() {
    let folder = folder(Format::Tagged, Thinking::Never);
    let shuffled = tagged_call("weather", [("days", "2"), ("unit", "F"), ("city", "Oslo")]);
    let weather = json!([["weather", { "city": "Oslo", "unit": "F", "days": 2 }]]);
    for script in [shuffled.clone(), shuffled.replace("\n</parameter>", "</parameter>")] {
        assert_eq!(calls_of(&answer_to(&folder, &script, &tools(), false, 0)), weather);
    }
    let open =
        json!([{ "name": "f", "parameters": { "additionalProperties": { "type": "integer" } } }]);
    let script = tagged_call("f", [("a>b", "1"), ("\"é\"", "2")]);
    for is_exact in [false, true] {
        let answer = answer_to(&folder, &script, &open, is_exact, 1);
        assert_eq!(calls_of(&answer), json!([["f", { "a>b": 1, "\"é\"": 2 }]]));
    }
}

#[test]
fn a_model_that_leaves_a_string_for_a_control_token_has_ended_it() {
    let script = "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</tool_call>";
    let tools = json!([{ "name": "weather", "parameters": { "properties": { "city": {} } } }]);
    let answer = answer_to(&folder(Format::Tagged, Thinking::Never), script, &tools, false, 0);
    assert_eq!(calls_of(&answer)[0], json!(["weather", { "city": "Oslo" }]));
}

#[test]
fn calls_follow_reasoning_that_the_prompt_has_opened() {
    let folder = folder(Format::Tagged, Thinking::Prompted);
    let call = tagged_call("weather", [("city", "Oslo")]);
    let model = wanting(&folder, &format!("<think>\nSay {call}?</think>\n\n{call}"), 1);
    for choice in ["auto", "required", "weather"] {
        let answer = streamed(&model, json!({ "tools": tools(), "tool_choice": choice }));
        assert_eq!(answer.reasoning, format!("Say {call}?"));
        assert_eq!(
            (&*answer.text, calls_of(&answer)),
            ("", json!([["weather", { "city": "Oslo" }]]))
        );
    }
}

#[test]
fn whatever_a_model_wants_its_tagged_values_fit() {
    let tools = tool_of(json!({
        "flag": { "type": ["boolean", "null"] },
        "code": { "type": "string", "pattern": "^[<\\n\"a]{2,4}$" },
        "short": { "type": ["string", "null"], "minLength": 1, "maxLength": 3 },
        "pair": { "type": "array", "items": { "enum": ["<", 2] }, "minItems": 2, "maxItems": 2 },
    }));
    let traits = Traits { takes_guesses: true, ..Traits::default() };
    let (model, _) =
        chaotic(folder(Format::Tagged, Thinking::Never), &LoadOptions::default(), traits);
    for seed in 0..16 {
        let values = json!({
            "tools": tools,
            "tool_choice": "f",
            "exact_mask": seed % 2 == 0,
            "temperature": 1.5,
            "seed": seed,
            "max_new_tokens": 400,
        });
        let answer = ask(&model, &[user("hi")], values);
        assert_eq!(answer.finish_reason, Some(FinishReason::Stop));
        let it = &calls_of(&answer)[0][1];
        let (code, pair) = (it["code"].as_str().unwrap(), it["pair"].as_array().unwrap());
        let is_short = |text: &str| (1..=3).contains(&text.chars().count());
        let fits = it.as_object().unwrap().len() == 4
            && (it["flag"].is_boolean() || it["flag"].is_null())
            && (2..=4).contains(&code.len())
            && code.chars().all(|letter| "<\n\"a".contains(letter))
            && it["short"].as_str().map_or(it["short"].is_null(), is_short)
            && pair.len() == 2
            && pair.iter().all(|item| item == "<" || item == 2);
        assert!(fits, "{it}");
    }
}

#[test]
fn a_keyword_that_cannot_be_enforced_is_named_with_its_tool() {
    let model = wanting(&folder(Format::Tagged, Thinking::Never), "", 0);
    let tools = tool_of(json!({ "a": { "type": "string", "pattern": "(a)\\1" } }));
    let outcome = model.check(&options(json!({ "tools": tools })));
    assert_fails(outcome, ErrorKind::InvalidConstraint, &["the tool f", "pattern"]);
}
