//! Thinking models.

use serde_json::json;

use super::tool_calls::{calls_of, streamed, tools};
use crate::tests::support::agents::{Format, Thinking, folder, wanting};
use crate::tests::support::*;
use crate::{Answer, FinishReason, Message, Model, Role};

const KINDS: [Thinking; 2] = [Thinking::ByItself, Thinking::Prompted];
const THOUGHT: &str = "Is it né? Say <tool_call> or ~/think>.\n\nNo.";

fn thinker(thinking: Thinking, answer: &str, seed: u64) -> Model {
    wanting(
        &folder(Format::Hermes, thinking),
        &format!("<think>\n{THOUGHT}\n</think>\n\n{answer}"),
        seed,
    )
}

fn codes(answer: &Answer) -> Vec<&str> {
    answer.warnings.iter().map(|warning| warning.code).collect()
}

#[test]
fn reasoning_is_kept_apart_from_the_text() {
    for (thinking, seed) in KINDS.into_iter().flat_map(|kind| (0..4).map(move |seed| (kind, seed)))
    {
        let model = thinker(thinking, "  Yes. \n", seed);
        let answer = streamed(&model, json!({ "stop_strings": ["Say"] }));
        assert_eq!((&answer.reasoning, &*answer.text), (&THOUGHT.replace('~', "<"), "  Yes. \n"));
        let close = answer.token_ids.iter().position(|&id| model.token_bytes(id) == b"</think>");
        assert_eq!(answer.usage.reasoning_tokens, close.unwrap() + 1);
        assert_eq!(codes(&answer), [""; 0]);
        let beams = ask(&model, &[user("hi")], json!({ "num_beams": 2, "max_new_tokens": 80 }));
        assert_eq!((&beams.reasoning, &beams.text), (&answer.reasoning, &answer.text));
    }
}

#[test]
fn a_constraint_and_calls_start_after_the_reasoning() {
    let schema = json!({ "properties": { "sum": { "type": "number" } }, "required": ["sum"] });
    for thinking in KINDS {
        let answer = streamed(
            &thinker(thinking, r#"{"sum": $3,126.29}"#, 1),
            json!({ "json_schema": schema }),
        );
        assert_eq!(
            (&*answer.text, answer.reasoning),
            (r#"{"sum": 3126.29}"#, THOUGHT.replace('~', "<"))
        );
        let exact =
            streamed(&thinker(thinking, "42", 0), json!({ "regex": "[0-9]+", "exact_mask": true }));
        assert_eq!((&*exact.text, exact.finish_reason), ("42", Some(FinishReason::Stop)));
        for choice in ["auto", "required"] {
            let model = thinker(thinking, &Format::Hermes.write(&[("weather_now", "{}")]), 0);
            let answer = streamed(&model, json!({ "tools": tools(), "tool_choice": choice }));
            assert_eq!((&*answer.text, calls_of(&answer)), ("", json!([["weather_now", {}]])));
            assert_eq!(answer.reasoning, THOUGHT.replace('~', "<"));
        }
    }
}

#[test]
fn a_model_that_may_think_need_not() {
    let model = wanting(&folder(Format::Hermes, Thinking::ByItself), "7 <think>", 0);
    assert_eq!(streamed(&model, json!({})).text, "7 <think>");
    assert_eq!(streamed(&model, json!({ "regex": "[0-9]" })).text, "7");
}

#[test]
fn a_model_that_stops_in_its_reasoning_still_owes_the_form() {
    let model = wanting(&folder(Format::Hermes, Thinking::ByItself), "<think>Hm", 0);
    let answer = streamed(&model, json!({ "choice": ["yes"] }));
    assert_eq!((&*answer.reasoning, &*answer.text), ("Hm", "yes"));
    let free = streamed(&model, json!({}));
    assert_eq!(
        (&*free.reasoning, &*free.text, free.finish_reason),
        ("Hm", "", Some(FinishReason::Stop))
    );
}

#[test]
fn the_budget_ends_the_reasoning_and_the_answer_follows() {
    for thinking in KINDS {
        let model = thinker(thinking, "Yes.", 0);
        let answer = streamed(&model, json!({ "reasoning_budget": 5 }));
        assert_eq!((&*answer.text, codes(&answer)), ("Yes.", vec!["reasoning_cut"]));
        let own = answer.token_ids.iter().skip(usize::from(thinking == Thinking::ByItself)).take(5);
        let own = Vec::from_iter(own.flat_map(|&id| model.token_bytes(id)));
        assert_eq!(answer.reasoning, String::from_utf8(own).unwrap().trim());

        let cut = streamed(&model, json!({ "max_new_tokens": 5 }));
        assert_eq!((&*cut.text, cut.finish_reason), ("", Some(FinishReason::Length)));
        assert_eq!(codes(&cut), ["reasoning_cut"]);
    }
}

#[test]
fn what_needs_the_answer_at_once_turns_reasoning_off() {
    let schema =
        json!({ "properties": { "kind": { "enum": ["no", "yes"] } }, "required": ["kind"] });
    for thinking in KINDS {
        let model = thinker(thinking, "yes", 0);
        let off = streamed(&model, json!({ "reasoning_budget": 0 }));
        assert_eq!((&*off.text, &*off.reasoning, off.usage.reasoning_tokens), ("yes", "", 0));
        let scored = json!({ "choice": ["no", "yes"], "choice_probabilities": true });
        assert_eq!(ask(&model, &[user("hi")], scored).text, "yes");
        let extraction = model.extract(&[user("hi")], &options(json!({ "json_schema": schema })));
        assert_eq!(
            serde_json::to_value(extraction.unwrap().value).unwrap(),
            json!({ "kind": "yes" })
        );
        let opened =
            ask(&model, &[user("hi"), Message::new(Role::Assistant).text("ye")], json!({}));
        assert_eq!((&*opened.text, &*opened.reasoning), ("s", ""));
    }
}

#[test]
fn reasoning_that_another_runtime_left_in_an_answer_is_reasoning() {
    let folder = folder(Format::Hermes, Thinking::ByItself);
    let after = |answer: Message| ids(&folder, &[user("hi"), answer, user("And?")], json!({}));
    let assistant = || Message::new(Role::Assistant);
    for text in ["<think>\nHm\n</think>\n\n42", "Hm</think>42"] {
        assert_eq!(after(assistant().text(text)), after(assistant().reasoning("Hm").text("42")));
    }
}

#[test]
fn a_raw_prompts_answer_is_left_whole() {
    let model = thinker(Thinking::ByItself, "Yes.", 0);
    let answer = ask(&model, &[user("<|im_start|>assistant\n")], json!({ "raw": true }));
    assert!(answer.text.starts_with("<think>\nIs it") && answer.reasoning.is_empty());
}
