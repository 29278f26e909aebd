//! Calls in answers.

use serde_json::{Value, json};

use crate::backend::Traits;
use crate::tests::support::agents::{Format, Thinking, folder, wanting};
use crate::tests::support::scripted::chaotic;
use crate::tests::support::*;
use crate::{Answer, ErrorKind, FinishReason, LoadOptions, Model};

const PARIS: &str = r#"{"city": "Zürich } <tool", "days": 3}"#;

pub(crate) fn tools() -> Value {
    let number = json!({ "$ref": "#/$defs/Amount" });
    json!([
        { "type": "function", "function": { "name": "weather", "parameters": {
            "type": "object",
            "properties": {
                "city": { "type": "string", "maxLength": 20 },
                "unit": { "enum": ["C", "F"] },
                "days": number,
            },
            "required": ["city"],
            "additionalProperties": false,
            "$defs": { "Amount": { "type": "integer", "minimum": 1, "maximum": 9 } },
        } } },
        { "name": "weather_now" },
        { "name": "pay", "input_schema": {
            "properties": { "total": number, "due": { "type": "string", "format": "date" } },
            "required": ["total"],
            "$defs": { "Amount": { "type": "number", "minimum": 0, "maximum": 9999 } },
        } },
    ])
}

pub(crate) fn calls_of(answer: &Answer) -> Value {
    let calls = serde_json::to_value(&answer.tool_calls).unwrap();
    calls.as_array().unwrap().iter().map(|call| json!([call["name"], call["arguments"]])).collect()
}

/// Also holds the deltas to the whole, and the byte ranges to the text.
pub(crate) fn streamed(model: &Model, mut values: Value) -> Answer {
    values["logprobs"] = json!(0);
    values["max_new_tokens"] = values.get("max_new_tokens").cloned().unwrap_or(json!(400));
    let mut generation = model.generate(&[user("hi")], &options(values)).unwrap();
    let (mut text, mut reasoning, mut ids, mut tokens) =
        (String::new(), String::new(), vec![], vec![]);
    while let Some(delta) = generation.next_delta() {
        let delta = delta.unwrap();
        assert!(delta.reasoning.is_empty() || text.is_empty());
        assert!(delta.text.is_empty() || ids.is_empty());
        text += &delta.text;
        reasoning += &delta.reasoning;
        ids.extend(delta.tool_calls.into_iter().map(|call| call.id));
        tokens.extend(delta.logprobs.iter().map(|entry| entry.id));
    }
    let answer = generation.finish().unwrap();
    assert_eq!((&text, &reasoning, &tokens), (&answer.text, &answer.reasoning, &answer.token_ids));
    assert!(ids.iter().eq(answer.tool_calls.iter().map(|call| &call.id)));
    let ranges = answer.logprobs.iter().flatten().map(|entry| entry.byte_range.clone());
    assert!(ranges.flat_map(|range| &text.as_bytes()[range]).eq(text.as_bytes()));
    answer
}

fn with_tools(format: Format, script: &str, mut values: Value) -> Answer {
    values["tools"] = tools();
    streamed(&wanting(&folder(format, Thinking::Never), script, 0), values)
}

#[test]
fn each_formats_calls_parse_from_any_split_into_tokens() {
    let written = [("weather", PARIS), ("weather_now", "{}"), ("weather", r#"{"city": "Rome"}"#)];
    let all = [
        json!(["weather", { "city": "Zürich } <tool", "days": 3 }]),
        json!(["weather_now", {}]),
        json!(["weather", { "city": "Rome" }]),
    ];
    for format in Format::ALL {
        let folder = folder(format, Thinking::Never);
        let expected = json!(all[..if format == Format::Llama { 1 } else { 3 }]);
        for seed in 0..12 {
            let model = wanting(&folder, &format.write(&written), seed);
            let choice = ["auto", "required"][seed as usize / 2 % 2];
            let values =
                json!({ "tools": tools(), "tool_choice": choice, "exact_mask": seed >= 8 });
            let answer = streamed(&model, values);
            assert_eq!(calls_of(&answer), expected, "{format:?}, seed {seed}");
            assert_eq!((&*answer.text, answer.finish_reason), ("", Some(FinishReason::Stop)));
            assert_eq!(answer.warnings, []);
            let ids = std::collections::HashSet::<_>::from_iter(
                answer.tool_calls.iter().map(|it| &it.id),
            );
            assert!(ids.len() == answer.tool_calls.len() && ids.iter().all(|id| id.len() == 9));
        }
    }
}

#[test]
fn text_may_come_before_a_control_tokens_call_and_none_after_it() {
    for format in [Format::Hermes, Format::MistralListed, Format::MistralNamed, Format::Tagged] {
        let script = format!("Let me look.\n{}\nDone.", format.write(&[("weather_now", "{}")]));
        let answer = with_tools(format, &script, json!({}));
        assert_eq!(
            (&*answer.text, calls_of(&answer)),
            ("Let me look.", json!([["weather_now", {}]]))
        );
        assert_eq!(answer.finish_reason, Some(FinishReason::Stop));
    }
}

#[test]
fn an_answer_that_only_looks_like_a_call_stays_text() {
    let spelt = "~tool_call>\n{\"name\": \"weather_now\", \"arguments\": {}}\n~/tool_call>";
    let texts = [
        spelt,
        "~tool_call>\n<function=weather_now>\n</function>\n~/tool_call>",
        "Sunny. \n",
        r#"{"name": "Ada", "arguments": {}}"#,
        r#"[{"name": "weather", "description": "Rain"}]"#,
        r#"You wrote {"name": "weather_now", "arguments": {}}"#,
        r#"{"name": "weath"#,
        "```",
    ];
    for (format, text) in
        Format::ALL.into_iter().flat_map(|format| texts.map(|text| (format, text)))
    {
        let answer = with_tools(format, text, json!({}));
        assert_eq!(
            (&answer.text, calls_of(&answer)),
            (&text.replace('~', "<"), json!([])),
            "{format:?}"
        );
    }
}

#[test]
fn a_bare_call_is_known_in_the_ways_that_models_write_it() {
    for (format, script) in [
        (Format::Llama, r#"<|python_tag|>{"name": "pay", "parameters": {"total": 5}}"#),
        (Format::Llama, r#"{"type": "function", "name": "pay", "parameters": {"total": 5}}"#),
        (Format::Llama, r#"{"name":"pay","arguments":{"total":5}}"#),
        (
            Format::Plain,
            "```json\n{\n  \"name\": \"pay\",\n  \"arguments\": {\"total\": 5}\n}\n```",
        ),
        (Format::Plain, r#" [{"name": "pay", "parameters": {"total": 5}}]"#),
        (Format::Plain, &Format::Hermes.write(&[("pay", r#"{"total": 5}"#)])),
    ] {
        let answer = with_tools(format, script, json!({}));
        assert_eq!(
            (&*answer.text, calls_of(&answer)),
            ("", json!([["pay", { "total": 5 }]])),
            "{script}"
        );
    }
}

#[test]
fn arguments_keep_their_values_as_printed_and_in_any_order() {
    let written = [
        ("weather", r#"{"days": 2, "unit": "F", "city": "Oslo"}"#),
        ("pay", r#"{"due": "3/4/25", "total": $3,126.29}"#),
    ];
    for format in [Format::Hermes, Format::MistralListed, Format::MistralNamed, Format::Plain] {
        let answer = with_tools(format, &format.write(&written), json!({}));
        let expected = json!([
            ["weather", { "city": "Oslo", "unit": "F", "days": 2 }],
            ["pay", { "total": 3126.29, "due": "2025-04-03" }],
        ]);
        assert_eq!(calls_of(&answer), expected, "{format:?}");
        let warnings =
            Vec::from_iter(answer.warnings.iter().map(|it| (it.code, it.path.as_deref())));
        assert_eq!(warnings, [("ambiguous_date", Some("/tool_calls/1/arguments/due"))]);
    }
}

#[test]
fn tool_choice_and_parallel_tool_calls_bound_the_calls() {
    for format in Format::ALL {
        let script = format.write(&[("weather_now", "{}"), ("pay", r#"{"total": 1}"#)]);
        let one = with_tools(format, &script, json!({ "parallel_tool_calls": false }));
        assert_eq!(calls_of(&one), json!([["weather_now", {}]]), "{format:?}");
        let named = with_tools(format, "No, thank you.", json!({ "tool_choice": "weather_now" }));
        assert_eq!(
            (&*named.text, calls_of(&named)),
            ("", json!([["weather_now", {}]])),
            "{format:?}"
        );
        let none =
            with_tools(format, &script, json!({ "tool_choice": "none", "max_new_tokens": 30 }));
        assert_eq!(calls_of(&none), json!([]));
        let opener = tokenizer_of(folder(format, Thinking::Never)).id("<tool_call>").unwrap();
        assert!(!none.token_ids.contains(&opener));
    }
}

#[test]
fn with_a_schema_too_the_answer_is_a_call_or_fits_the_schema() {
    let schema =
        json!({ "properties": { "name": { "type": "string" }, "sum": { "type": "number" } } });
    let other = json!({ "properties": { "sum": { "type": "number" } }, "required": ["sum"] });
    for (format, schema) in Format::ALL.into_iter().flat_map(|it| [(it, &schema), (it, &other)]) {
        let values = json!({ "json_schema": schema });
        let call = with_tools(format, &format.write(&[("weather_now", "{}")]), values.clone());
        assert_eq!(
            (&*call.text, calls_of(&call)),
            ("", json!([["weather_now", {}]])),
            "{format:?}"
        );
        let text = with_tools(format, r#"{"sum": $1,200}"#, values);
        assert_eq!((&*text.text, calls_of(&text)), (r#"{"sum": 1200}"#, json!([])), "{format:?}");
    }
    // What starts as a call does, and is none, gets what it would get with no tools.
    let reordered = json!({ "properties": { "sum": { "const": 2 }, "name": { "const": "Ada" } }, "required": ["sum", "name"] });
    for values in [json!({ "json_schema": reordered }), json!({ "choice": ["no"] })] {
        for (seed, script) in
            (0..).zip([r#"{"name": "Ada", "sum": 2}"#, r#"{"name": "pay""#, "```json\n{}", "{\"x"])
        {
            let (model, mut offering) =
                (wanting(&folder(Format::Plain, Thinking::Never), script, seed), values.clone());
            offering["tools"] = tools();
            let (answer, alone) =
                (streamed(&model, offering.clone()), streamed(&model, values.clone()));
            assert_eq!(
                (&answer.text, &answer.token_ids, calls_of(&answer)),
                (&alone.text, &alone.token_ids, json!([]))
            );
            offering["max_new_tokens"] = json!(1);
            assert_eq!(streamed(&model, offering).finish_reason, Some(FinishReason::Length));
        }
    }
    let text = r#"{"name": "pay", "sum": 2}"#;
    assert_eq!(with_tools(Format::Llama, text, json!({ "json_schema": schema })).text, text);
}

#[test]
fn a_stop_string_counts_in_the_text_alone() {
    let script = format!("Wait.\n{}", Format::Hermes.write(&[("weather", PARIS)]));
    assert_eq!(
        with_tools(Format::Hermes, &script, json!({ "stop_strings": ["city"] })).tool_calls.len(),
        1
    );
    let stopped = with_tools(Format::Hermes, &script, json!({ "stop_strings": ["it."] }));
    assert_eq!((&*stopped.text, calls_of(&stopped)), ("Wa", json!([])));
    let held = with_tools(Format::Plain, r#"{"name": "Ada"}"#, json!({ "stop_strings": ["name"] }));
    assert_eq!(held.text, "{\"");
}

#[test]
fn a_limit_leaves_only_whole_calls() {
    let script = Format::Hermes.write(&[("weather_now", "{}"), ("weather", PARIS)]);
    let model = wanting(&folder(Format::Hermes, Thinking::Never), &script, 0);
    let whole = streamed(&model, json!({ "tools": tools() }));
    let (mut counts, mut warned) = (vec![], 0);
    for limit in 1..whole.token_ids.len() {
        let cut = streamed(&model, json!({ "tools": tools(), "max_new_tokens": limit }));
        assert_eq!((&*cut.text, cut.finish_reason), ("", Some(FinishReason::Length)));
        assert!(
            calls_of(&whole).as_array().unwrap().starts_with(calls_of(&cut).as_array().unwrap())
        );
        let is_warned = cut.warnings.iter().any(|warning| warning.code == "tool_call_cut");
        assert!(is_warned || !cut.tool_calls.is_empty(), "{limit}");
        warned += usize::from(is_warned && !cut.tool_calls.is_empty());
        counts.push(cut.tool_calls.len());
    }
    counts.dedup();
    assert!(counts == [0, 1, 2] && warned > 0, "{counts:?}");
}

#[test]
fn whatever_a_model_wants_its_calls_fit_their_tools() {
    let fits = |call: &Value| {
        let (name, arguments) = (call[0].as_str().unwrap(), call[1].as_object().unwrap());
        let (keys, required): (&[_], _) = match name {
            "weather" => (&["city", "unit", "days"], Some("city")),
            "weather_now" => (&[], None),
            _ => panic!("{call}"),
        };
        arguments.keys().all(|key| keys.contains(&key.as_str()))
            && required.is_none_or(|key| arguments[key].as_str().unwrap().chars().count() <= 20)
            && arguments.get("unit").is_none_or(|unit| unit == "C" || unit == "F")
            && arguments.get("days").is_none_or(|days| (1..=9).contains(&days.as_u64().unwrap()))
    };
    for (format, thinking) in
        Format::ALL.into_iter().zip([Thinking::Prompted, Thinking::Never].into_iter().cycle())
    {
        let traits = Traits { takes_guesses: true, ..Traits::default() };
        let (model, _) = chaotic(folder(format, thinking), &LoadOptions::default(), traits);
        let mut calls = 0;
        for seed in 0..16 {
            let mut values = json!({
                "tools": tools().as_array().unwrap()[..2],
                "tool_choice": "required",
                "reasoning_budget": seed % 5,
                "exact_mask": seed % 2 == 0,
                "max_new_tokens": 300,
            });
            match seed {
                0..2 => values["num_beams"] = json!(2),
                _ => (values["temperature"], values["seed"]) = (json!(1.5), json!(seed)),
            }
            let answer = match model.generate(&[user("hi")], &options(values)).unwrap().finish() {
                // It may write a printed number that is out of bounds.
                Err(error) if error.kind() == ErrorKind::InvalidAnswer && seed % 2 == 1 => continue,
                answer => answer.unwrap(),
            };
            let written = calls_of(&answer);
            assert!(written.as_array().unwrap().iter().all(fits), "{written}");
            assert!(
                answer.finish_reason != Some(FinishReason::Stop) || !answer.tool_calls.is_empty()
            );
            assert_eq!(answer.text, "");
            calls += answer.tool_calls.len();
        }
        assert!(calls >= 12, "{format:?}: {calls}");
    }
}

#[test]
fn unfit_tools_are_refused_with_their_cause() {
    let model = wanting(&folder(Format::Hermes, Thinking::Never), "", 0);
    let attempt = |values: Value| {
        let mut options = crate::GenerationOptions::default();
        values
            .as_object()
            .unwrap()
            .iter()
            .try_for_each(|(name, value)| options.set(name, value.clone()))?;
        model.check(&options)
    };
    for (values, words) in [
        (json!({ "tools": { "name": "f" } }), "not a list"),
        (json!({ "tools": [{ "name": "f" }, { "name": "f" }] }), "two tools"),
        (json!({ "tools": [{ "name": "f\"" }] }), "tools[0]: a tool cannot have the name"),
        (json!({ "tools": [{ "type": "web_search" }] }), "\"web_search\" is not supported"),
        (json!({ "tools": [{ "name": "f", "params": {} }] }), "is \"params\" meant"),
        (
            json!({ "tools": [{ "name": "f", "parameters": { "type": "string" } }] }),
            "of the type \"object\"",
        ),
        (json!({ "tool_choice": "required" }), "there are no tools"),
        (json!({ "tools": tools(), "tool_choice": "wether" }), "no tool has that name"),
        (json!({ "tools": tools(), "raw": true }), "raw cannot go with tools"),
    ] {
        assert_fails(attempt(values), ErrorKind::InvalidArgument, &[words]);
    }
    for (parameters, words) in [
        (json!({ "properties": { "a": { "$ref": "#/nowhere" } } }), "at /properties/a"),
        (
            json!({ "type": "object", "properties": { "a": false }, "required": ["a"] }),
            "no value fits",
        ),
        (json!({ "city": "string" }), "no keyword"),
    ] {
        let tools = json!([{ "name": "fine" }, { "name": "odd", "parameters": parameters }]);
        assert_fails(
            attempt(json!({ "tools": tools })),
            ErrorKind::InvalidConstraint,
            &["the tool odd", words],
        );
    }
}
