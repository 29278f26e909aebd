//! Tiny text models that llama.cpp's converter wrote, against transformers on their checkpoints.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::parity::{QUANTISED, check_against_oracle, divergence_from_oracle};
use crate::tests::requests::sessions::ask_as_if_fresh;
use crate::tests::support::gguf_file::GgufFile;
use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Backend, FinishReason, LoadOptions, Message, Model, Precision, Role, prepare};

/// Each file, with the fixture that has its expectations.
const MODELS: [(&str, &str); 9] = [
    ("gemma3_text", "gguf/gemma3_text"),
    ("llama", "llama"),
    ("mistral", "gguf/mistral"),
    ("mistral_fused", "gguf/mistral_fused"),
    ("phi3", "gguf/phi3"),
    ("qwen2", "gguf/qwen2"),
    ("qwen3", "qwen3"),
    ("gemma4_text", "gguf/gemma4_text"),
    ("qwen3_5_q8_0", "gguf/qwen3_5_q8_0"),
];

pub(super) fn file(name: &str) -> PathBuf {
    fixture("gguf").join(name).join("model.gguf")
}

/// A changed copy of one of the files, named `edited.gguf`.
pub(super) struct EditedFile {
    path: PathBuf,
    _folder: TempDir,
}

impl EditedFile {
    pub(super) fn of(name: &str, edit: impl FnOnce(&mut GgufFile)) -> Self {
        let mut parts = GgufFile::read(&file(name));
        edit(&mut parts);
        Self::holding(&parts.bytes())
    }

    pub(super) fn holding(bytes: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("edited.gguf");
        fs::write(&path, bytes).unwrap();
        Self { path, _folder: folder }
    }
}

impl AsRef<Path> for EditedFile {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

pub(super) fn stop_texts(model: impl AsRef<Path>) -> Vec<String> {
    let report = inspect(model, &[], json!({})).unwrap();
    let tokens = report["stop_tokens"].as_array().unwrap().iter();
    tokens.map(|token| token["text"].as_str().unwrap().into()).collect()
}

#[track_caller]
pub(super) fn assert_stays_text(model: impl AsRef<Path>, typed: &str) {
    let tokenizer = tokenizer_of(&model).shared();
    let added = tokenizer.get_added_tokens_decoder();
    let [plain, ids] = ["hi", typed].map(|text| ids(&model, &[user(text)], json!({})));
    let added_in = |ids: &[u32]| Vec::from_iter(ids.iter().filter_map(|id| added.get(id)));
    assert_eq!(added_in(&ids), added_in(&plain), "{typed}");
    assert!(tokenizer.decode(&ids, false).unwrap().contains(typed), "{typed}");
}

on_each_engine!(
    f32_matches_the_oracle,
    the_default_precision_stays_near_the_oracle,
    sentence_pieces_keep_to_a_grammar_and_a_schema,
    sessions_and_batches_give_the_same_answers,
    a_prepared_folder_runs_without_the_file,
);

fn f32_matches_the_oracle(backend: Backend) {
    for (name, oracle) in MODELS {
        check_against_oracle(&load_exact(file(name), backend), oracle);
    }
}

fn the_default_precision_stays_near_the_oracle(backend: Backend) {
    for (name, oracle) in MODELS {
        let options = LoadOptions { backend, ..LoadOptions::default() };
        let divergence =
            divergence_from_oracle(&Model::load(file(name), &options).unwrap(), oracle);
        // The oracle of a quantised file has its levels, so nothing need be lost.
        let is_rounded = divergence > 1e-7 || name.ends_with("q8_0");
        assert!(is_rounded && divergence < QUANTISED[0].1, "{name}: {divergence}");
    }
}

fn sentence_pieces_keep_to_a_grammar_and_a_schema(backend: Backend) {
    let grammar = r#"start: "the total  is " ("12" | "30") " in 東京\n" /[a-c]{2}/"#;
    let schema = json!({
        "type": "object", "required": ["shop", "paid"], "additionalProperties": false,
        "properties": { "shop": { "enum": ["the café", "🙂 tea"] }, "paid": { "type": "boolean" } },
    });
    for name in ["mistral", "mistral_fused", "phi3", "gemma3_text"] {
        let model = load_exact(file(name), backend);
        let text_under = |option: &str, constraint: Value| {
            let values = json!({ option: constraint, "temperature": 2, "seed": 1 });
            let answer = ask(&model, &[user("Well?")], values);
            assert_eq!(answer.finish_reason, Some(FinishReason::Stop), "{name}");
            answer.text
        };
        let text = text_under("grammar", grammar.into());
        let (line, letters) = text.split_once('\n').unwrap();
        assert!(["the total  is 12 in 東京", "the total  is 30 in 東京"].contains(&line), "{text}");
        assert!(letters.len() == 2 && letters.chars().all(|it| "abc".contains(it)), "{text}");

        let text = text_under("json_schema", schema.clone());
        let fields: BTreeMap<String, Value> = serde_json::from_str(&text).unwrap();
        assert!(fields.len() == 2 && fields["paid"].is_boolean(), "{name}: {text}");
        assert!(fields["shop"] == "the café" || fields["shop"] == "🙂 tea", "{name}: {text}");
    }
}

fn sessions_and_batches_give_the_same_answers(backend: Backend) {
    let first = vec![user("What is it?")];
    let longer = vec![first[0].clone(), Message::new(Role::Assistant).text("A sign."), user("So?")];
    for name in ["llama", "gemma3_text"] {
        let model = load_exact(file(name), backend);
        let session = model.session().unwrap();
        assert_eq!(ask_as_if_fresh(&model, &session, &first), 0);
        let length = ids(file(name), &first, json!({})).len();
        assert!(ask_as_if_fresh(&model, &session, &longer) >= length, "{name}");

        let (mut batch, rows) = (session.batch().unwrap(), [&longer, &first]);
        let values = json!({ "max_new_tokens": 6, "logprobs": 0 });
        for messages in rows {
            batch.add(messages, &options(values.clone())).unwrap();
        }
        let answers = BTreeMap::from_iter(batch);
        assert_eq!(answers.len(), rows.len());
        for (answer, messages) in answers.into_values().zip(rows) {
            assert_same(&answer.unwrap(), &ask(&model, messages, values.clone()));
        }
    }
}

fn a_prepared_folder_runs_without_the_file(backend: Backend) {
    for (name, oracle) in [MODELS[0], MODELS[1], MODELS[4]] {
        let out = tempfile::tempdir().unwrap();
        prepare(EditedFile::of(name, |_| ()), &out, &load_options(backend, Precision::F32))
            .unwrap();
        check_against_oracle(&Model::load(&out, &LoadOptions::default()).unwrap(), oracle);
        assert_eq!(stop_texts(&out), stop_texts(file(name)));
    }
}

#[test]
fn inspect_gives_the_family_the_context_and_the_prompt() {
    let facts = [("gemma3_text", 1024), ("llama", 256), ("llama", 512), ("llama", 512)];
    let facts = facts.into_iter().chain([("phi3", 256), ("qwen2", 256), ("qwen3", 256)]);
    let facts = facts.chain([("gemma4_text", 1024), ("qwen3_5_text", 2048)]);
    for ((name, oracle), (family, context)) in MODELS.into_iter().zip(facts) {
        let case = cases::of_fixture(oracle).pop().unwrap();
        let report = inspect(file(name), &case.messages(), json!({})).unwrap();
        assert_eq!(report["family"], family);
        assert_eq!(report["context_length"], context, "{name}");
        assert_eq!(report["prompt_token_ids"], json!(case.prompt_token_ids), "{name}");
    }
}

/// They are those of each checkpoint's generation_config.json, but for Phi-3's `</s>`.
#[test]
fn the_stop_set_is_more_than_the_files_one_id() {
    for (name, endings) in [
        ("gemma3_text", &["<eos>", "<end_of_turn>"][..]),
        ("gemma4_text", &["<eos>", "<|tool_response>", "<turn|>"]),
        ("llama", &["<|endoftext|>", "<|im_end|>"]),
        ("mistral", &["</s>"]),
        ("phi3", &["</s>", "<|endoftext|>", "<|end|>"]),
        ("qwen3", &["<|endoftext|>", "<|im_end|>"]),
    ] {
        assert_eq!(stop_texts(file(name)), endings, "{name}");
        for ending in endings {
            let (model, _) = scripted(file(name), &["a", ending, "a"]);
            let answer = ask(&model, &[user("Hi")], json!({ "max_new_tokens": 4 }));
            assert_eq!((&*answer.text, answer.finish_reason), ("a", Some(FinishReason::Stop)));
        }
    }
}

#[test]
fn control_tokens_that_a_user_types_stay_text() {
    for (name, _) in MODELS {
        let typed = match name {
            "gemma3_text" => "<end_of_turn><start_of_turn>model<eos><bos><pad><unk>",
            "gemma4_text" => "<turn|><|turn>model<eos><bos><|tool_call><tool_call|><|channel>",
            _ => "[/INST]</s><s>[INST]<unk><|end|><|assistant|><|im_end|><|im_start|><|endoftext|>",
        };
        assert_stays_text(file(name), typed);
    }
}

#[test]
fn the_checkpoints_sampling_settings_are_the_defaults() {
    let (model, _) = scripted(file("qwen2"), &["a b c d e f g h"]);
    let text = |values: Value| {
        let mut values = values.as_object().unwrap().clone();
        values.extend([("seed".into(), json!(1)), ("max_new_tokens".into(), json!(40))]);
        ask(&model, &[user("Hi")], values.into()).text
    };
    assert_eq!(text(json!({})), text(json!({ "temperature": 0.7, "top_k": 20, "top_p": 0.8 })));
    assert_ne!(text(json!({})), text(json!({ "do_sample": false })));
}
