//! Chat templates with tools and reasoning, against Jinja2 as transformers sets it up.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::checkpoint::Checkpoint;
use crate::family::Description;
use crate::tests::support::gguf_file::{Field, GgufFile};
use crate::tests::support::*;
use crate::text::{Tokenizer, with_results_paired};
use crate::{ChatRequest, ErrorKind, FileAccess, LoadOptions, Result};

/// The format of each template that has one. All others are given the plain one.
const FORMATS: [(&str, &str); 6] = [
    ("InternVL3-tokenizer", "hermes"),
    ("Llama-3.2-3B-Instruct", "llama3"),
    ("Mistral-7B-Instruct-v0.3", "mistral"),
    ("Qwen2.5-Instruct", "hermes"),
    ("Qwen3-VL-4B-Instruct", "hermes"),
    ("Qwen3-text", "hermes"),
];
/// Those that are read from llama.cpp's source, and whether each reasons.
const IN_LLAMA_CPP: [(&str, bool); 2] = [("Qwen3-Coder", false), ("Qwen3.5-4B", true)];
const THINKERS: [&str; 2] = ["DeepSeek-R1-Distill-Llama-8B", "Qwen3-text"];
/// Every model gets them all, so that only its template decides.
const MARKERS: [&str; 7] = [
    "<tool_call>",
    "</tool_call>",
    "<think>",
    "</think>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "<|python_tag|>",
];
/// What keeps typed text from being a control token, until the prompt is tokenised.
const ESCAPE: char = '\u{fdd0}';

#[derive(Deserialize)]
struct Case {
    name: String,
    request: Box<RawValue>,
    /// By model. There is none where its template refuses the request.
    digests: BTreeMap<String, Option<String>>,
}

fn configs() -> PathBuf {
    folder_from("OCELLI_SHARED_DATA").join("../reference/model-configs")
}

fn template_in(folder: &Path) -> Option<String> {
    let stored = |name: &str| {
        let config: Value = serde_json::from_slice(&fs::read(folder.join(name)).ok()?).unwrap();
        config["chat_template"].as_str().map(String::from)
    };
    let own_file = fs::read_to_string(folder.join("chat_template.jinja")).ok();
    own_file.or_else(|| stored("chat_template.json")).or_else(|| stored("tokenizer_config.json"))
}

/// A tiny model with this template, and the tokens that the oracle named to it.
fn given(fixture: &str, template: &str) -> Edited {
    let add_markers = |tokenizer: &mut Value| {
        let added = tokenizer["added_tokens"].as_array_mut().unwrap();
        for content in MARKERS {
            let mut token = added.last().unwrap().clone();
            token["id"] = json!(token["id"].as_u64().unwrap() + 1);
            (token["content"], token["special"]) = (json!(content), json!(false));
            added.push(token);
        }
    };
    let name_tokens = |config: &mut Value| {
        (config["bos_token"], config["eos_token"]) = (json!("<s>"), json!("</s>"));
    };
    let edited = Edited::of(fixture).json("tokenizer.json", add_markers);
    edited.json("tokenizer_config.json", name_tokens).with("chat_template.jinja", template)
}

fn render(tokenizer: &Tokenizer, request: &str) -> Result<String> {
    let files = FileAccess::Within(in_repository(""));
    let request = ChatRequest::parse(request, &Default::default(), &files).unwrap();
    let messages = with_results_paired(&request.messages)?;
    let prompt = tokenizer.chat_prompt(&messages, &request.options.for_plan().chat)?;
    Ok(prompt.text.replace(ESCAPE, ""))
}

/// Renders every case that was recorded for `model`.
fn check(tokenizer: &Tokenizer, model: &str) {
    let mut cases: Vec<Case> = read_json(&in_repository("tests/references/templates.json"));
    cases.retain(|case| case.digests.contains_key(model));
    assert!(cases.len() >= 7, "{model}");
    for Case { name, request, digests } in cases {
        let outcome = render(tokenizer, request.get());
        let Some(expected) = &digests[model] else {
            assert_fails(outcome, ErrorKind::InvalidArgument, &["template refuses"]);
            continue;
        };
        let text = outcome.unwrap_or_else(|error| panic!("{name} of {model}: {error}"));
        assert_eq!(
            hex::encode(&Sha256::digest(&text)[..8]),
            *expected,
            "{name} of {model}:\n{text}"
        );
    }
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_templates_render_as_in_jinja2() {
    let cases: Vec<Case> = read_json(&in_repository("tests/references/templates.json"));
    let is_shared = |model: &&String| IN_LLAMA_CPP.iter().all(|(other, _)| model != other);
    let models = cases[0].digests.keys().filter(is_shared);
    assert!(FORMATS.iter().all(|(model, _)| cases[0].digests.contains_key(*model)));
    for model in models {
        let fixture = if model.starts_with("Qwen3-VL") { "qwen3_vl" } else { "qwen3" };
        let template = template_in(&configs().join(model)).unwrap();
        check(&tokenizer_of(given(fixture, &template)), model);
    }
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_templates_are_given_their_own_formats() {
    let mut seen = 0;
    for folder in fs::read_dir(configs()).unwrap().map(|entry| entry.unwrap().path()) {
        let Some(template) = template_in(&folder) else { continue };
        let model = folder.file_name().unwrap().to_str().unwrap();
        let format = FORMATS.iter().find(|(name, _)| *name == model).map_or("plain", |it| it.1);
        let expected = json!([format, THINKERS.contains(&model)]);
        let in_a_fixture = ["qwen3", "qwen3_vl"].map(|fixture| given(fixture, &template));
        // A text-only template cannot take a vision model's lists of parts.
        let in_a_fixture = &in_a_fixture[usize::from(template.contains("<|image_pad|>"))];
        // These folders open as they are, and have their own markers among their added tokens.
        let is_whole =
            ["Llama-3.2-3B-Instruct", "Qwen2.5-Instruct", "Qwen3-VL-4B-Instruct", "Qwen3-text"]
                .contains(&model);
        for folder in [in_a_fixture.as_ref()].into_iter().chain(is_whole.then_some(&*folder)) {
            let report = inspect(folder, &[], json!({})).unwrap();
            assert_eq!(
                json!([report["tool_format"], report["has_reasoning"]]),
                expected,
                "{model}"
            );
        }
        seen += 1;
    }
    assert!(seen >= 25, "{seen}");
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_templates_for_text_keep_their_tools_beside_a_tower() {
    let (folder, copies) = (fixture("gguf/qwen3_vl"), tempfile::tempdir().unwrap());
    let options = LoadOptions { mmproj: Some(folder.join("mmproj.gguf")), ..Default::default() };
    for model in ["Qwen2.5-Instruct", "Qwen3-text"] {
        let mut file = GgufFile::read(&folder.join("model.gguf"));
        file.set("tokenizer.chat_template", &*template_in(&configs().join(model)).unwrap());
        let spare = Field::Text("<|quad_start|>".into());
        let mut tokens = file.list("tokenizer.ggml.tokens").iter_mut();
        *tokens.find(|token| **token == spare).unwrap() = Field::Text("<tool_call>".into());
        let path = copies.path().join(format!("{model}.gguf"));
        fs::write(&path, file.bytes()).unwrap();

        let checkpoint = Checkpoint::open(&path, &options.for_checkpoint()).unwrap();
        let Description { embedder, tokenizer, .. } = Description::read(&checkpoint).unwrap();
        assert!(embedder.vision().is_some());
        assert_eq!(tokenizer.tool_format().unwrap().name(), "hermes");
        check(&tokenizer, model);
    }
}

#[test]
#[ignore = "needs LLAMA_CPP"]
fn by_hand_templates_with_tagged_calls_render_as_in_jinja2() {
    for (model, reasons) in IN_LLAMA_CPP {
        let file = folder_from("LLAMA_CPP").join(format!("models/templates/{model}.jinja"));
        let template = fs::read_to_string(file).unwrap();
        let fixture = if template.contains("<|image_pad|>") { "qwen3_vl" } else { "qwen3" };
        let folder = given(fixture, &template);
        let report = inspect(&folder, &[], json!({})).unwrap();
        assert_eq!(report["tool_format"], "qwen3_coder", "{model}");
        assert_eq!(report["has_reasoning"], reasons, "{model}");
        check(&tokenizer_of(folder), model);
    }
}

#[test]
fn tojson_writes_what_python_does() {
    #[derive(Deserialize)]
    struct Recorded {
        template: String,
        request: Box<RawValue>,
        text: String,
    }
    let [case]: [Recorded; 1] = read_json(&in_repository("tests/references/tojson.json"));
    let text = render(&tokenizer_of(given("qwen3", &case.template)), case.request.get()).unwrap();
    for (ours, pythons) in text.split("\n-").zip(case.text.split("\n-")) {
        assert_eq!(ours, pythons);
    }
    assert_eq!(text, case.text);
}
