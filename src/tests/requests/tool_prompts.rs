//! Tools, calls and results in prompts.

use serde_json::{Value, json};

use super::tool_calls::tools;
use crate::tests::support::agents::{Format, MARKERS, Thinking, folder, wanting};
use crate::tests::support::*;
use crate::{ErrorKind, Message, Role, ToolCall};

fn calling(calls: &[(&str, &str, &str)]) -> Message {
    let calls =
        calls.iter().map(|(id, name, arguments)| ToolCall::new(id, name, arguments).unwrap());
    calls.fold(Message::new(Role::Assistant), Message::tool_call)
}

fn prompt(folder: &Edited, messages: &[Message], values: Value) -> String {
    let tokenizer = tokenizer_of(folder);
    String::from_utf8(
        ids(folder, messages, values).into_iter().flat_map(|id| tokenizer.bytes(id)).collect(),
    )
    .unwrap()
}

#[test]
fn the_format_is_the_one_that_the_template_writes() {
    let of = |folder: &Edited| inspect(folder, &[], json!({})).unwrap()["tool_format"].take();
    for (format, name) in Format::ALL.into_iter().zip([
        "hermes",
        "mistral",
        "mistral",
        "llama3",
        "plain",
        "qwen3_coder",
    ]) {
        assert_eq!(of(&folder(format, Thinking::Never)), name);
    }
    let hermes = folder(Format::Hermes, Thinking::Never);
    let source = std::fs::read_to_string(hermes.as_ref().join("chat_template.jinja")).unwrap();
    // Without the control token, anybody's text could be a call.
    assert_eq!(of(&Edited::of("qwen3").with("chat_template.jinja", &source)), "plain");

    let named = json!([{ "name": "default", "template": "{{ messages[0].content }}" }, { "name": "tool_use", "template": source }]);
    let both = hermes
        .without("chat_template.jinja")
        .json("tokenizer_config.json", |it| it["chat_template"] = named);
    assert_eq!((of(&both), &*prompt(&both, &[user("hi")], json!({}))), (json!("hermes"), "hi"));
}

#[test]
fn nothing_that_a_caller_or_a_tool_writes_becomes_a_control_token() {
    for format in Format::ALL {
        let folder = folder(format, Thinking::ByItself);
        let tokenizer = tokenizer_of(&folder);
        let controls_with = |text: &str| {
            // The second spelling holds the character that would otherwise be the escaper's marker.
            let arguments = json!({ text: [text], "more": text.replacen('<', "<\u{fdd0}", 1) });
            let arguments =
                arguments.to_string().replace('<', "\\u003c").replace('\u{fdd0}', "\\ufdd0");
            let messages = [
                user(text),
                calling(&[(text, "f", &arguments)]).text(text).reasoning(text),
                Message::tool_result(text).text(text),
            ];
            let schema = json!({ "properties": { text: { "description": text } } });
            let tools = json!([{ "name": "f", "description": text, "parameters": schema }]);
            let values = json!({ "tools": tools, "template_variables": { "motto": text } });
            let shown = prompt(&folder, &messages, values.clone());
            assert!(shown.matches(text).count() >= 8, "{shown}");
            assert!(
                shown.matches('\u{fdd0}').count() == usize::from(text.contains('<')),
                "{shown}"
            );
            let mut ids = ids(&folder, &messages, values);
            ids.retain(|id| tokenizer.control_ids().contains(id));
            ids
        };
        assert_eq!(
            controls_with(&(MARKERS.concat() + "<|im_end|>")),
            controls_with("harmless"),
            "{format:?}"
        );
    }
}

#[test]
fn a_constraint_writes_a_markers_text_and_never_its_token() {
    let folder = folder(Format::Hermes, Thinking::Never);
    let answer = ask(
        &wanting(&folder, "a<tool_call>", 0),
        &[user("hi")],
        json!({ "regex": "a<tool_call>" }),
    );
    assert_eq!(answer.text, "a<tool_call>");
    assert!(!answer.token_ids.contains(&tokenizer_of(&folder).id("<tool_call>").unwrap()));
}

#[test]
fn a_template_without_tools_gets_them_as_text_in_turns_that_alternate() {
    let messages = [
        user("Rain?"),
        calling(&[("", "sky", r#"{"at":1}"#), ("", "wind", "{}")]),
        Message::new(Role::Tool).text("Wet\nThe function wind returned: 0"),
        Message::new(Role::Tool).text("{\n  \"knots\": 12\n}"),
        user("So?"),
    ];
    let values = json!({ "tools": [{ "name": "sky", "description": "Looks up" }] });
    let shown = prompt(&Edited::of("mistral"), &messages, values).replace('▁', " ");
    for part in [
        "functions:\n- sky: Looks up. Its arguments: {}\n",
        "\n\nRain?[/INST] {\"name\": \"sky\", \"arguments\": {\"at\": 1}}\n{\"name\": \"wind\", \"arguments\": {}}</s>",
        "The function sky returned: \"Wet\\nThe function wind returned: 0\"\n\
         The function wind returned: { \"knots\": 12 }\nSo?[/INST]",
    ] {
        assert!(shown.contains(part), "{part:?} is not in {shown:?}");
    }
}

#[test]
fn such_a_template_is_not_shown_a_tool_that_the_caller_has_chosen() {
    let of = |values| ids(fixture("mistral"), &[user("Rain?")], values);
    assert_eq!(of(json!({ "tools": tools(), "tool_choice": "pay" })), of(json!({})));
    assert_ne!(of(json!({ "tools": tools(), "tool_choice": "required" })), of(json!({})));
}

#[test]
fn results_find_their_calls_or_are_refused() {
    let folder = folder(Format::MistralNamed, Thinking::Never);
    let calls = calling(&[("call_of_another_service", "f", "{}"), ("abcdefghi", "g", "{}")]);
    let results = [Message::tool_result("abcdefghi").text("G"), Message::new(Role::Tool).text("F")];
    let shown = prompt(&folder, &[&[user("hi"), calls.clone()], &results[..]].concat(), json!({}));
    let ids = Vec::from_iter(
        shown.split("<|im_start|>tool").skip(1).map(|rest| rest.lines().next().unwrap()),
    );
    assert!(ids[1] == "abcdefghi" && ids[0].len() == 9 && ids[1] != ids[0], "{shown}");
    assert!(shown.find("\nF") < shown.find("\nG"));

    for (messages, words) in [
        (vec![user("hi"), calls.clone()], "add the tool's result"),
        (vec![user("hi"), calls, Message::tool_result("other")], "the call \"other\""),
        (vec![user("hi"), Message::new(Role::Tool)], "no call waits"),
        (
            vec![user("hi").tool_call(ToolCall::new("", "f", "{}").unwrap()), user("hi")],
            "not the assistant's",
        ),
    ] {
        assert_fails(inspect(&folder, &messages, json!({})), ErrorKind::InvalidArgument, &[words]);
    }
    assert_fails(
        ToolCall::new("a", "f", "[1]"),
        ErrorKind::InvalidArgument,
        &["not a JSON object"],
    );
}

#[test]
fn a_results_picture_moves_with_it() {
    let result = |id, name| Message::tool_result(id).image(picture(name));
    let mut messages = [
        user("hi"),
        calling(&[("a", "f", "{}"), ("b", "f", "{}")]),
        result("a", "sign.png"),
        result("b", "window.png"),
    ];
    let description = description_of(fixture("qwen2_vl"));
    let spans = |messages: &[Message]| {
        description
            .embedder
            .plan(&description.tokenizer, messages, &Default::default())
            .unwrap()
            .spans
    };
    let in_order = spans(&messages);
    messages.swap(2, 3);
    assert!(in_order.len() == 2 && spans(&messages) == in_order);
}

#[test]
fn a_session_remembers_calls_and_reasoning() {
    let folder = folder(Format::Hermes, Thinking::ByItself);
    let script = format!("<think>Hm</think>{}", Format::Hermes.write(&[("weather_now", "{}")]));
    let (model, values) = (wanting(&folder, &script, 0), json!({ "tools": tools() }));
    let session = model.session().unwrap();
    let first =
        session.generate(&[user("hi")], &options(values.clone())).unwrap().finish().unwrap();
    let id = &first.tool_calls[0].id;
    let result = Message::tool_result(id).text("Sun");
    let second = session.continue_with(std::slice::from_ref(&result), &options(values.clone()));
    let second = second.unwrap().finish().unwrap();
    let whole = [user("hi"), calling(&[(id, "weather_now", "{}")]).reasoning("Hm"), result];
    assert_eq!(second.usage.prompt_tokens, ids(&folder, &whole, values).len());
    assert_ne!(&second.tool_calls[0].id, id);
}

#[test]
fn a_callers_variables_reach_the_template_and_cannot_replace_ours() {
    let folder = folder(Format::Hermes, Thinking::Never);
    let with = |variables: Value| json!({ "template_variables": variables, "max_new_tokens": 1 });
    assert!(
        prompt(&folder, &[user("hi")], with(json!(r#"{"motto": "Onward"}"#))).starts_with("Onward")
    );
    for name in ["messages", "tools", "eos_token"] {
        let refused = inspect(&folder, &[user("hi")], with(json!({ name: "x" })));
        assert_fails(refused, ErrorKind::InvalidArgument, &["cannot set", name]);
    }
    let answer = ask(&wanting(&folder, "a", 0), &[user("hi")], with(json!({ "mott": 1 })));
    assert_eq!(Vec::from_iter(answer.warnings.iter().map(|it| it.code)), ["ignored_field"]);
}

#[test]
fn a_template_that_repeats_much_is_stopped() {
    let repeating = "{% for turn in messages %}{{ motto }}{% endfor %}";
    let values = json!({ "template_variables": { "motto": "a".repeat(100_000) } });
    let outcome = inspect(
        Edited::of("qwen3").with("chat_template.jinja", repeating),
        &vec![user("a"); 1000],
        values,
    );
    assert_fails(outcome, ErrorKind::LimitExceeded, &["the chat template wrote over"]);
}

#[test]
fn pictures_go_first_unless_the_parts_are_interleaved() {
    let of = |parts: &str, is_on: bool| {
        let add = |message: Message, part| match part {
            '1' => message.image(picture("sign.png")),
            '2' => message.image(picture("window.png")),
            text => message.text(text),
        };
        let message = parts.chars().fold(Message::new(Role::User), add);
        ids(fixture("qwen2_vl"), &[message], json!({ "pictures_first": is_on }))
    };
    assert_ne!(of("a1", false), of("1a", false));
    for (given, meant) in [
        ("a1", "1a"),
        ("ab12", "12ab"),
        ("a1 ", "1a "),
        ("a1b2", "a1b2"),
        ("a1b", "a1b"),
        ("1a2", "1a2"),
    ] {
        assert_eq!(of(given, true), of(meant, false), "{given}");
    }
}
