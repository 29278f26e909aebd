//! What is particular to Gemma 4: its budgets of tokens, its bounds, and its control tokens.

use std::collections::BTreeMap;

use half::bf16;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::backend::Traits;
use crate::family::ImageOptions;
use crate::tests::models::parity::EXACT;
use crate::tests::requests::tool_calls::{calls_of, streamed, tools};
use crate::tests::support::scripted::made_up;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Message, Model, Precision, Role};

const THOUGHT: &str = "<|channel>thought\nIs it né?\n\nNo.<channel|>";

fn with_published_sizes(budget: usize) -> Edited {
    let widen = |config: &mut Value| {
        config["vision_config"]["patch_size"] = json!(16);
        config["vision_config"]["position_embedding_size"] = json!(10_240);
    };
    Edited::of("gemma4").json("config.json", widen).json("processor_config.json", |processor| {
        processor["image_processor"]["patch_size"] = json!(16);
        processor["image_processor"]["max_soft_tokens"] = json!(budget);
    })
}

#[test]
fn views_are_those_of_transformers_at_the_checkpoints_budget_or_the_highest_that_fits() {
    #[derive(Deserialize)]
    struct Recorded {
        size: (u32, u32),
        views: BTreeMap<usize, (u32, u32)>,
    }
    let recorded: Vec<Recorded> = read_json(&in_repository("tests/references/gemma4-views.json"));
    let tokens = |(width, height): (u32, u32)| (width / 48 * (height / 48)) as usize;
    for budget in [70, 140, 280, 560, 1120] {
        let embedder = description_of(with_published_sizes(budget)).embedder;
        for Recorded { size, views } in &recorded {
            let view = |max_image_tokens| {
                let options = ImageOptions { max_image_tokens, ..Default::default() };
                let view = embedder.vision().unwrap().lay_out(*size, &options).unwrap().views[0];
                assert_eq!(view.tokens, tokens((view.width, view.height)));
                (view.width, view.height)
            };
            assert_eq!(view(None), views[&budget], "{size:?} {budget}");
            assert_eq!(view(Some(tokens(views[&budget]))), views[&budget], "{size:?} {budget}");
            if let Some(&lower) = views.get(&(budget / 2)) {
                assert_eq!(view(Some(tokens(views[&budget]) - 1)), lower, "{size:?} {budget}");
            }
            assert_eq!(view(Some(1)), (48, 48), "{size:?}");
        }
    }
}

#[test]
fn a_processor_that_does_not_suit_the_tower_is_refused() {
    for (key, value, kind) in [
        ("patch_size", json!(4), ErrorKind::InvalidModel),
        ("pooling_kernel_size", json!(2), ErrorKind::InvalidModel),
        ("max_soft_tokens", json!(64), ErrorKind::InvalidModel),
        // The fixture's table of positions is too short for it.
        ("max_soft_tokens", json!(140), ErrorKind::InvalidModel),
        ("do_resize", json!(false), ErrorKind::UnsupportedModel),
    ] {
        let folder = Edited::of("gemma4")
            .json("processor_config.json", |processor| processor["image_processor"][key] = value);
        assert_fails(inspect(folder, &[], json!({})), kind, &[key]);
    }
}

#[test]
fn the_token_that_stands_in_for_a_picture_must_have_a_row() {
    let folder = Edited::of("gemma4").json("config.json", |config| {
        config["text_config"]["pad_token_id"] = config["text_config"]["vocab_size"].clone();
    });
    assert_fails(inspect(folder, &[], json!({})), ErrorKind::InvalidModel, &["pad_token_id"]);
}

#[test]
fn bounds_that_hold_no_number_are_refused() {
    let layer = "model.vision_tower.encoder.layers.1.mlp.up_proj";
    for low in [f32::NAN, 9.0] {
        let folder = Edited::of("gemma4").tensors("model.safetensors", |tensors| {
            let (_, _, bytes) = tensors.get_mut(&format!("{layer}.output_min")).unwrap();
            *bytes = bf16::from_f32(low).to_le_bytes().into();
        });
        let outcome = Model::load(&folder, &load_options(Backend::Auto, Precision::F32));
        assert_fails(outcome, ErrorKind::InvalidModel, &[layer, "output"]);
    }
}

#[test]
fn without_a_tower_it_reads_text() {
    let folder = Edited::of("gemma4")
        .json("config.json", |config| config["vision_config"] = Value::Null)
        .without("processor_config.json");
    cases::of_fixture("gemma4")[1].check(&load_exact(&folder, Backend::Auto), EXACT);
    let outcome = inspect(&folder, &[about(blank(9, 9), "")], json!({}));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["only text"]);
}

/// As transformers saves the language model alone.
fn text_only() -> Edited {
    let folder = Edited::of("gemma4").without("processor_config.json");
    let folder = folder.json("config.json", |config| *config = config["text_config"].take());
    folder.tensors("model.safetensors", |tensors| {
        let own = std::mem::take(tensors).into_iter().filter_map(|(name, tensor)| {
            Some((format!("model.{}", name.strip_prefix("model.language_model.")?), tensor))
        });
        tensors.extend(own);
    })
}

#[test]
fn its_language_model_runs_alone() {
    cases::of_fixture("gemma4")[1].check(&load_exact(text_only(), Backend::Auto), EXACT);
}

#[test]
fn its_turn_ends_an_answer_though_no_file_says_so() {
    for folder in [Edited::of("gemma4"), text_only()] {
        let model = wanting(&folder.without("generation_config.json"), "Yes.<turn|>No.");
        assert_eq!(streamed(&model, json!({})).text, "Yes.");
    }
}

/// It wants `script`, and goes on from the end of its thought wherever that is closed.
fn wanting(folder: &Edited, script: &str) -> Model {
    let tokenizer = tokenizer_of(folder);
    let script = tokenizer.shared().encode(script, false).unwrap().get_ids().to_vec();
    let [close, stop] = ["<channel|>", "<eos>"].map(|token| tokenizer.id(token).unwrap());
    let after_thought = move |ids: &[u32]| Some(ids.iter().position(|&id| id == close)? + 1);
    let (model, _) =
        made_up(folder, &LoadOptions::default(), Traits::default(), move |seen, logits| {
            let starts = after_thought(&script).zip(after_thought(seen.answer));
            let (own, written) = starts.unwrap_or_default();
            logits[*script.get(own + seen.answer.len() - written).unwrap_or(&stop) as usize] = 20.0;
        });
    model
}

#[test]
fn its_channel_is_reasoning_without_the_label() {
    let folder = Edited::of("gemma4");
    let parts = |script: &str, values: Value| {
        let answer = streamed(&wanting(&folder, script), values);
        [answer.reasoning, answer.text]
    };
    assert_eq!(parts(&format!("{THOUGHT}Yes."), json!({})), ["Is it né?\n\nNo.", "Yes."]);
    assert_eq!(parts("<|channel>thought\n<channel|>Yes.", json!({})), ["", "Yes."]);
    assert_eq!(parts("<|channel>though not<channel|>Yes.", json!({})), ["though not", "Yes."]);
    assert_eq!(parts("thought\nYes.", json!({})), ["", "thought\nYes."]);
    let digits = json!({ "regex": "[0-9]+" });
    assert_eq!(parts(&format!("{THOUGHT}42"), digits), ["Is it né?\n\nNo.", "42"]);
    assert_eq!(parts(&format!("{THOUGHT}Yes."), json!({ "reasoning_budget": 1 })), ["", "Yes."]);

    let after = |answer: Message| ids(&folder, &[user("hi"), answer, user("And?")], json!({}));
    let assistant = || Message::new(Role::Assistant);
    assert_eq!(after(assistant().text(format!("{THOUGHT}42"))), after(assistant().text("42")));
}

#[test]
fn a_channel_that_the_prompt_opens_is_reasoning_or_is_closed() {
    let template = std::fs::read_to_string(fixture("gemma4/chat_template.jinja")).unwrap();
    let ending_in = |end: &str| {
        Edited::of("gemma4").with("chat_template.jinja", format!("{template}{{{{ '{end}' }}}}"))
    };
    let [open, closed] = ["<|channel>thought\n", "<|channel>thought\n<channel|>"].map(ending_in);
    let answer = streamed(&wanting(&open, "Hm.<channel|>Yes."), json!({}));
    assert_eq!([answer.reasoning, answer.text], ["Hm.", "Yes."]);
    assert_eq!(streamed(&wanting(&closed, "Yes."), json!({})).text, "Yes.");
    let without_reasoning = ids(&open, &[user("hi")], json!({ "reasoning_budget": 0 }));
    assert_eq!(without_reasoning, ids(&closed, &[user("hi")], json!({})));
}

#[test]
fn a_call_may_start_with_its_own_token_which_no_text_can_spell() {
    let (folder, call) = (Edited::of("gemma4"), r#"{"name": "weather_now", "arguments": {}}"#);
    let marked = format!("<|tool_call>{call}<tool_call|>");
    for (script, count) in [
        (call.to_owned(), 1),
        (format!("{THOUGHT}{marked}<|tool_response>"), 1),
        (format!("Let me see.{marked}{marked}<|tool_response>"), 2),
    ] {
        let answer = streamed(&wanting(&folder, &script), json!({ "tools": tools() }));
        assert_eq!(calls_of(&answer), json!(vec![json!(["weather_now", {}]); count]), "{script}");
        assert!(["", "Let me see."].contains(&&*answer.text), "{answer:?}");
    }
    let in_its_notation = wanting(&folder, "<|tool_call>call:weather_now{}<tool_call|>");
    let answer = streamed(&in_its_notation, json!({ "tools": tools(), "max_new_tokens": 9 }));
    assert_eq!((&*answer.text, answer.warnings[0].code), ("", "tool_call_cut"));

    let controls = |text: &str| {
        let messages = [Message::new(Role::System).text(text), user(text)];
        let mut ids = ids(&folder, &messages, json!({ "tools": tools() }));
        let controls = tokenizer_of(&folder).control_ids();
        ids.retain(|id| controls.contains(id));
        ids
    };
    let typed = format!("<turn|><|turn>model<|think|><|image><|image|><|video|>{THOUGHT}{marked}");
    assert_eq!(controls(&typed), controls("hi"));
}
