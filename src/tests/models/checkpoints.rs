//! Checkpoints that are odd or damaged, and options that cannot be met.

use std::fs;

use serde_json::{Value, json};

use crate::tests::support::*;
use crate::{Backend, ErrorKind, GenerationOptions, LoadOptions, Model};

on_each_engine!(a_missing_device_lists_those_that_are_there,);

fn load(folder: &Edited) -> crate::Result<Model> {
    Model::load(folder, &LoadOptions::default())
}

#[test]
fn faults_in_a_checkpoint_are_named() {
    let set = |key: &'static str, value: Value| {
        Edited::of("llama").json("config.json", |config| config[key] = value)
    };
    let shard = "model-00002-of-00002.safetensors";
    let cut = fs::read(fixture("llama").join(shard)).unwrap()[..40_000].to_vec();
    let outside =
        |index: &mut Value| index["weight_map"]["x"] = json!("../llama/model.safetensors");
    let (unsupported, invalid) = (ErrorKind::UnsupportedModel, ErrorKind::InvalidModel);
    let cases: [(Edited, ErrorKind, &[&str]); 17] = [
        (set("attention_bias", json!(true)), invalid, &["q_proj.bias"]),
        (
            Edited::of("minicpmv").without("preprocessor_config.json"),
            invalid,
            &["preprocessor_config.json"],
        ),
        (
            Edited::of("qwen2_vl").json("config.json", |c| c["rope_scaling"] = Value::Null),
            invalid,
            &["mrope_section", "[16, 24, 24]"],
        ),
        (
            set("quantization_config", json!({ "quant_method": "awq" })),
            unsupported,
            &["awq", "original"],
        ),
        (
            set("quantization_config", json!({ "quant_method": "gptq" })),
            unsupported,
            &["gptq", "original"],
        ),
        (
            Edited::of("llama").without("config.json").with("q8.gguf", "GGUF"),
            invalid,
            &["q8.gguf", "not a whole GGUF file"],
        ),
        (
            Edited::of("llama").without("tokenizer.json"),
            invalid,
            &["tokenizer.json", "tokenizer.model"],
        ),
        (set("model_type", json!("mamba")), unsupported, &["\"mamba\"", "idefics3, "]),
        (set("num_hidden_layers", json!(3)), invalid, &["model.layers.2."]),
        (set("intermediate_size", json!(128)), invalid, &["gate_proj", "[160, 64]", "[128, 64]"]),
        (set("num_attention_heads", json!(0)), invalid, &["num_attention_heads"]),
        (set("hidden_size", json!("wide")), invalid, &["hidden_size", "config.json"]),
        (Edited::of("llama").with("config.json", "{"), invalid, &["config.json", "line 1"]),
        (Edited::of("llama").without(shard), invalid, &[shard]),
        (Edited::of("llama").with(shard, cut), invalid, &[shard, "again"]),
        (Edited::of("llama").json("model.safetensors.index.json", outside), invalid, &["outside"]),
        (
            Edited::of("mistral").without("model.safetensors"),
            invalid,
            &["no weights", "model.safetensors"],
        ),
    ];
    for (folder, kind, words) in cases {
        assert_fails(load(&folder), kind, words);
    }
    assert_fails(
        Model::load("./no/such/folder", &LoadOptions::default()),
        ErrorKind::ModelNotFound,
        &["no/such/folder"],
    );
}

#[test]
fn options_are_checked_by_name() {
    let mut options = GenerationOptions::default();
    assert_fails(
        options.set("temprature", 1),
        ErrorKind::InvalidArgument,
        &["temprature", "temperature"],
    );
    for (name, value) in [
        ("top_p", json!(1.5)),
        ("top_k", json!(-1)),
        ("temperature", json!("hot")),
        ("max_new_tokens", json!(0)),
    ] {
        assert_fails(options.set(name, value), ErrorKind::InvalidArgument, &[name]);
    }
    assert_eq!(options.top_p, None);
    options.set("regex", "a").unwrap();
    for (unset, stays) in [("json_schema", true), ("choice", true), ("regex", false)] {
        options.set(unset, Value::Null).unwrap();
        assert_eq!(options.constraint.is_some(), stays);
    }
    assert_fails(
        options.set("json_schema", "{\"type\":"),
        ErrorKind::InvalidConstraint,
        &["line 1"],
    );
    assert_fails(
        LoadOptions::default().set("precision", "f64"),
        ErrorKind::InvalidArgument,
        &["f64", "int8"],
    );
    assert_fails(
        LoadOptions::default().set("threads", 0),
        ErrorKind::InvalidArgument,
        &["threads"],
    );
}

fn a_missing_device_lists_those_that_are_there(backend: Backend) {
    let (absent, there) =
        if backend == Backend::Onnx { ("directml", "cpu") } else { ("NPU.7", "CPU") };
    for (backend, device) in [(backend, absent), (backend, "abacus"), (Backend::Auto, absent)] {
        let whole = LoadOptions { backend, device: Some(device.into()), ..LoadOptions::default() };
        let tower =
            LoadOptions { backend, vision_device: Some(device.into()), ..LoadOptions::default() };
        for options in [whole, tower] {
            assert_fails(
                Model::load(fixture("idefics3"), &options),
                ErrorKind::DeviceUnavailable,
                &[there],
            );
        }
    }
}

#[cfg(all(feature = "onnx", feature = "openvino"))]
#[test]
fn the_tower_and_the_decoder_can_run_on_different_engines() {
    for (vision, decoder, names) in [
        (Backend::OpenVino, Backend::Onnx, ["openvino", "onnx"]),
        (Backend::Onnx, Backend::OpenVino, ["onnx", "openvino"]),
    ] {
        let options = LoadOptions {
            vision_backend: Some(vision),
            ..load_options(decoder, crate::Precision::F32)
        };
        let model = Model::load(fixture("idefics3"), &options).unwrap();
        assert_eq!([0, 1].map(|stage| model.info()["stages"][stage]["backend"].take()), names);
        crate::tests::models::parity::check_against_oracle(&model, "idefics3");
    }
}
