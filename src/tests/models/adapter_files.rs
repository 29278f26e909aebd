//! Finding an adapter's base, and what becomes of the files that lie beside either.

use std::fs;
use std::path::Path;

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::checkpoint::Checkpoint;
use crate::tests::models::adapters::{CONFIG, WEIGHTS, adapter, check_against_peft, with};
use crate::tests::support::*;
use crate::{Backend, ErrorKind, FolderLayout, LoadOptions, Model, Precision, Result, prepare};

const BASE: &str = "base_model_name_or_path";

fn load(model: impl AsRef<Path>) -> Result<Model> {
    Model::load(model, &load_options(Backend::Auto, Precision::F32))
}

fn load_with(model: impl AsRef<Path>, adapter: impl AsRef<Path>) -> Result<Model> {
    Model::load(model, &with(&adapter, Backend::Auto))
}

fn on_base(name: &str, base: Value) -> Edited {
    adapter(name).json(CONFIG, |config| config[BASE] = base)
}

#[test]
fn an_adapter_as_the_model_finds_its_base() {
    let whole_path = on_base("mistral-resized", json!(fixture("mistral")));
    let model = load(&whole_path).unwrap();
    check_against_peft(&model, "mistral-resized");
    let named = load_with(fixture("mistral"), &whole_path).unwrap();
    assert_eq!(model.fingerprint().unwrap(), named.fingerprint().unwrap());

    // Some trainers save the base's config too.
    let beside = on_base("llama", json!("base")).with("config.json", "{}");
    copy_folder(&fixture("llama"), &beside.as_ref().join("base"));
    check_against_peft(&load(&beside).unwrap(), "llama");
    // As PEFT saved it, with a path from the working directory.
    check_against_peft(&load(fixture("adapters/llama")).unwrap(), "llama");
}

#[test]
fn what_is_missing_is_named_with_the_way_to_give_it() {
    for base in [json!("/no/such/base"), json!("gpt2"), json!(""), Value::Null] {
        let words = [base.as_str().unwrap_or_default(), "--adapter"];
        assert_fails(load(on_base("llama", base.clone())), ErrorKind::ModelNotFound, &words);
    }
    let (base, own) = (fixture("llama"), fixture("adapters/llama"));
    for outcome in [load(on_base("llama", json!(own))), load_with(&own, &own)] {
        assert_fails(outcome, ErrorKind::UnsupportedModel, &["an adapter itself"]);
    }
    let absent = load_with(&base, "/no/such/adapter");
    assert_fails(absent, ErrorKind::ModelNotFound, &["the adapter", "/no/such/adapter"]);
    assert_fails(load_with(&base, own.join(WEIGHTS)), ErrorKind::ModelNotFound, &["its folder"]);
    assert_fails(load_with(&base, &base), ErrorKind::InvalidModel, &[CONFIG]);
    for file in [CONFIG, WEIGHTS] {
        assert_fails(load(adapter("llama").without(file)), ErrorKind::InvalidModel, &[file]);
    }
}

#[test]
fn an_adapter_beside_full_weights_is_merged_only_when_it_is_named() {
    let both = Edited::of("llama");
    copy_folder(&fixture("adapters/llama"), both.as_ref());
    check_against_peft(&load_with(&both, &both).unwrap(), "llama");
    check_against_peft(&load_with(fixture("llama"), &both).unwrap(), "llama");
    let words = [CONFIG, "--adapter", "merged already"];
    assert_fails(load_with(&both, adapter("llama")), ErrorKind::UnsupportedModel, &words);

    let unmerged = Edited::of("mistral").tensors("model.safetensors", |tensors| {
        let name = "model.layers.0.self_attn.q_proj.lora_A.default.weight";
        tensors.insert(name.into(), (Dtype::F32, vec![1], vec![0; 4]));
    });
    for (folder, words) in [
        (both, &words[..]),
        (Edited::of("mistral").with(WEIGHTS, ""), &[WEIGHTS, "merged already"]),
        (unmerged, &["q_proj.lora_A", "merge_and_unload"]),
    ] {
        assert_fails(load(&folder), ErrorKind::UnsupportedModel, words);
        let prepared = prepare(&folder, tempfile::tempdir().unwrap(), &LoadOptions::default());
        assert_fails(prepared, ErrorKind::UnsupportedModel, words);
    }
}

#[test]
fn graphs_take_no_adapter_but_weights_beside_them_do() {
    let (own, prepared) = (adapter("llama"), tempfile::tempdir().unwrap());
    prepare(fixture("llama"), &prepared, &LoadOptions::default()).unwrap();
    for (graphs, layout) in [
        (prepared.path().into(), FolderLayout::Prepared),
        (fixture("exports/llama-onnx"), FolderLayout::Onnx),
        (fixture("exports/llama-openvino"), FolderLayout::OpenVino),
    ] {
        let words = ["a prepared folder or an export"];
        assert_fails(load_with(&graphs, &own), ErrorKind::UnsupportedModel, &words);

        let both = Edited::of(graphs.to_str().unwrap());
        copy_folder(&fixture("llama"), both.as_ref());
        check_against_peft(&load_with(&both, &own).unwrap(), "llama");
        let asked = LoadOptions { layout, ..with(&own, Backend::Auto) };
        assert_fails(Model::load(&both, &asked), ErrorKind::InvalidArgument, &words);
    }
}

fn opened(base: impl AsRef<Path>, adapter: &Edited) -> Checkpoint {
    Checkpoint::open(base.as_ref(), &with(adapter, Backend::Auto).for_checkpoint()).unwrap()
}

#[test]
fn an_adapters_files_win_as_sets() {
    let small_files = |base: &str, files: &[(&str, &str)], asked: &[&str]| {
        let own = files.iter().fold(adapter("llama"), |own, (file, text)| own.with(file, text));
        let checkpoint = opened(fixture(base), &own);
        let owner = |file: &&str| match checkpoint.bytes(file).unwrap() {
            None => "none",
            bytes if bytes == fs::read(own.as_ref().join(file)).ok() => "adapter",
            bytes if bytes == fs::read(fixture(base).join(file)).ok() => "base",
            _ => "other",
        };
        Vec::from_iter(asked.iter().map(owner))
    };
    let tokenizer = ["tokenizer.json", "vocab.json", "merges.txt", "tokenizer_config.json"];
    let vocabulary = [("vocab.json", "{}"), ("merges.txt", "")];
    assert_eq!(small_files("llama", &[], &tokenizer), ["base", "none", "none", "base"]);
    assert_eq!(
        small_files("llama", &vocabulary, &tokenizer),
        ["none", "adapter", "adapter", "base"]
    );

    let tokenizer = ["tokenizer.model", "tokenizer_config.json", "added_tokens.json"];
    assert_eq!(
        small_files("phi3", &[(tokenizer[1], "{}")], &tokenizer),
        ["base", "adapter", "none"]
    );
    assert_eq!(
        small_files("phi3", &[(tokenizer[2], "{}")], &tokenizer),
        ["base", "base", "adapter"]
    );

    let others = ["preprocessor_config.json", "processor_config.json", "generation_config.json"];
    let nested = r#"{"image_processor": {"resample": 2}}"#;
    for (file, owners) in [
        ((others[0], "{}"), ["adapter", "none", "base"]),
        ((others[1], nested), ["none", "adapter", "base"]),
        ((others[1], "{}"), ["base", "base", "base"]),
        ((others[2], "{}"), ["base", "base", "adapter"]),
    ] {
        assert_eq!(small_files("idefics3", &[file], &others), owners, "{file:?}");
    }
}

#[test]
fn an_adapters_template_wins_unless_it_is_the_bases_own() {
    const TOKENIZER: &str = "tokenizer_config.json";
    let stored = |template: &str| json!({ "chat_template": template }).to_string();
    let template = |base: &Edited, file: &str, text: &str| {
        let checkpoint = opened(base, &adapter("llama").with(file, text));
        let description = crate::family::Description::read_configs(&checkpoint).unwrap();
        description.tokenizer.template_source().to_owned()
    };
    let base = Edited::of("llama").json(TOKENIZER, |it| it["chat_template"] = json!("tokenizer's"));
    assert_eq!(template(&base, TOKENIZER, "{}"), "tokenizer's");

    let base = base.with("chat_template.jinja", "processor's");
    for (file, text, expected) in [
        ("chat_template.jinja", "own".into(), "own"),
        ("chat_template.json", stored("own"), "own"),
        (TOKENIZER, stored("own"), "own"),
        (TOKENIZER, "{}".into(), "processor's"),
        (TOKENIZER, stored("tokenizer's"), "processor's"),
        ("chat_template.jinja", "tokenizer's".into(), "processor's"),
    ] {
        assert_eq!(template(&base, file, &text), expected, "{file}: {text}");
    }
}
