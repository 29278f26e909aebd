//! Damage of every kind ends in a clear error or a rebuild, and the next request works.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::Array2;
use serde_json::{Value, json};

use crate::backend::{Decoder, DecoderState, RowStep};
use crate::tests::requests::sessions::ask_as_if_fresh;
use crate::tests::support::*;
use crate::{Backend, Cancel, ErrorKind, LoadOptions, Model, Precision, Result};

on_each_engine!(
    a_damaged_cache_entry_is_built_again,
    damage_to_a_prepared_folder_is_named,
    a_cut_export_is_named,
    a_session_recovers_from_nan_logits,
);

/// Keeps the file's size and time, as a failing disk would.
fn flip_a_bit(path: &Path) {
    let (mut bytes, time) = (fs::read(path).unwrap(), path.metadata().unwrap().modified().unwrap());
    let middle = (bytes.len() / 2) | 3;
    bytes[middle] ^= 0x40;
    replace(path, &bytes);
    fs::File::options().append(true).open(path).unwrap().set_modified(time).unwrap();
}

fn cut_in_half(path: &Path) {
    let bytes = fs::read(path).unwrap();
    replace(path, &bytes[..bytes.len() / 2]);
}

/// An engine may have made the file read-only.
fn replace(path: &Path, bytes: &[u8]) {
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn a_damaged_cache_entry_is_built_again(backend: Backend) {
    for precision in [Precision::F32, Precision::Int8] {
        let folder = Edited::of("llama").with_its_own_graphs();
        let load = || Model::load(&folder, &load_options(backend, precision)).unwrap();
        let entry = PathBuf::from(load().info()["stages"][0]["graph"].as_str().unwrap());
        let files =
            files_in(entry.parent().unwrap()).into_iter().filter(|file| !file.ends_with("used"));
        for (file, whole) in
            Vec::from_iter(files.map(|file| (file.clone(), fs::read(file).unwrap())))
        {
            for damage in [flip_a_bit, cut_in_half, |file: &Path| fs::remove_file(file).unwrap()] {
                damage(&file);
                load();
                assert!(fs::read(&file).unwrap() == whole, "{}", file.display());
            }
        }
        assert!(crate::tests::models::parity::divergence_from_oracle(&load(), "llama") < 0.02);
    }
}

fn damage_to_a_prepared_folder_is_named(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    crate::prepare(fixture("idefics3"), &folder, &load_options(backend, Precision::Int8)).unwrap();
    let load = || Model::load(&folder, &LoadOptions::default());
    let manifest: Value = read_json(&folder.path().join("ocelli.json"));
    let names = manifest["files"].as_object().unwrap();
    assert_eq!(names.len(), 5);
    for name in names.keys() {
        let file = folder.path().join(name);
        let whole = fs::read(&file).unwrap();
        for damage in [flip_a_bit, cut_in_half] {
            damage(&file);
            assert_fails(load(), ErrorKind::InvalidModel, &[name, "copy it again"]);
            replace(&file, &whole);
        }
    }
    assert!(
        crate::tests::models::parity::divergence_from_oracle(&load().unwrap(), "idefics3") < 0.02
    );

    let outside = Edited::of(folder.path().to_str().unwrap()).json("ocelli.json", |manifest| {
        let graph = &mut manifest["stages"]["decoder"]["graph"];
        *graph = json!(folder.path().join(graph.as_str().unwrap()));
    });
    assert_fails(
        Model::load(outside, &LoadOptions::default()),
        ErrorKind::InvalidModel,
        &["outside"],
    );
}

fn a_cut_export_is_named(backend: Backend) {
    let files = match backend {
        Backend::Onnx => ["onnx/decoder_model_merged.onnx", "onnx/decoder_model_merged.onnx_data"],
        _ => ["openvino_language_model.xml", "openvino_language_model.bin"],
    };
    for file in files {
        let folder = Edited::of(&format!("exports/idefics3-{}", backend.engine().unwrap().key()));
        cut_in_half(&folder.as_ref().join(file));
        assert_fails(
            Model::load(folder, &LoadOptions::default()),
            ErrorKind::InvalidModel,
            &[files[0]],
        );
    }
}

/// Each new name is as long as the old, so that the graph's framing holds.
#[cfg(all(feature = "onnx", unix))]
#[test]
fn external_data_cannot_lie_outside_the_folder() {
    const NAME: &str = "decoder_model_merged.onnx_data";
    let root = tempfile::tempdir_in("/tmp").unwrap();
    let folder = root.path().join("model");
    copy_folder(&fixture("exports/idefics3-onnx"), &folder);
    let graph = folder.join("onnx/decoder_model_merged.onnx");
    let original = fs::read(&graph).unwrap();
    let pointing_at = |start: &str| {
        let location = format!("{start:x<30}");
        fs::copy(folder.join("onnx").join(NAME), folder.join("onnx").join(&location)).unwrap();
        let mut bytes = original.clone();
        for at in (0..bytes.len()).filter(|&at| original[at..].starts_with(NAME.as_bytes())) {
            bytes[at..at + NAME.len()].copy_from_slice(location.as_bytes());
        }
        fs::write(&graph, bytes).unwrap();
        Model::load(&folder, &LoadOptions::default())
    };
    pointing_at("inside").unwrap();
    for start in ["../../", "./../onnx/../../", &format!("{}/", root.path().display())] {
        assert_fails(
            pointing_at(start),
            ErrorKind::InvalidModel,
            &["decoder_model_merged.onnx", "path"],
        );
    }
}

#[test]
fn nan_weights_are_named_before_they_are_quantised() {
    let spoilt = |name: &str| {
        let mut bytes = fs::read(fixture("idefics3/model.safetensors")).unwrap();
        let (header, tensors) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
        let (start, end) = tensors.info(name).unwrap().data_offsets;
        bytes[8 + header + start..8 + header + end].fill(0xff);
        Model::load(
            Edited::of("idefics3").with("model.safetensors", bytes),
            &LoadOptions::default(),
        )
    };
    for name in
        ["model.text_model.layers.1.mlp.up_proj.weight", "model.vision_model.post_layernorm.bias"]
    {
        assert_fails(spoilt(name), ErrorKind::InvalidModel, &[name, "NaN"]);
    }
    // The table is read only as it is used.
    let model = spoilt("model.text_model.embed_tokens.weight").unwrap();
    let answer = model.generate(&[user("Hi")], &options(json!({}))).unwrap().finish();
    assert_fails(answer, ErrorKind::Engine, &["NaN"]);
}

/// Puts a NaN into the real decoder's next step, once it is armed.
struct Faulty<T: ?Sized>(Box<T>, Arc<AtomicBool>);

impl Decoder for Faulty<dyn Decoder> {
    fn new_state(&self) -> Result<Box<dyn DecoderState>> {
        Ok(Box::new(Faulty(self.0.new_state()?, Arc::clone(&self.1))))
    }
}

impl DecoderState for Faulty<dyn DecoderState> {
    fn step(&mut self, rows: &[RowStep<'_>], cancel: &Cancel) -> Result<Array2<f32>> {
        let mut inputs = rows[0].inputs.clone();
        if self.1.swap(false, Ordering::SeqCst) {
            inputs.embeddings[[0, 0]] = f32::NAN;
        }
        self.0.step(&[RowStep { inputs: &inputs, ..rows[0] }], cancel)
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        self.0.select_rows(sources)
    }

    fn truncate(&mut self, row: usize, len: usize) -> Result<usize> {
        self.0.truncate(row, len)
    }
}

fn a_session_recovers_from_nan_logits(backend: Backend) {
    for precision in [Precision::F32, Precision::Int8] {
        let load = || Model::load(fixture("llama"), &load_options(backend, precision)).unwrap();
        let (mut model, is_armed) = (load(), Arc::new(AtomicBool::new(false)));
        let decoder = Arc::into_inner(load().0).unwrap().networks.decoder;
        Arc::get_mut(&mut model.0).unwrap().networks.decoder =
            Box::new(Faulty(decoder, Arc::clone(&is_armed)));
        let (session, question) = (model.session().unwrap(), [user("Hi")]);
        // In the prompt, and in the answer.
        for pieces in [0, 2] {
            let mut generation =
                session.generate(&question, &options(json!({ "ignore_eos": true }))).unwrap();
            assert_eq!(generation.by_ref().take(pieces).count(), pieces);
            is_armed.store(true, Ordering::SeqCst);
            assert_fails(generation.finish(), ErrorKind::Engine, &["NaN"]);
            assert_eq!(ask_as_if_fresh(&model, &session, &question), 0);
        }
    }
}

#[test]
fn a_template_cannot_end_the_process() {
    let looped = |body: &str| {
        format!(
            "{{% set n = namespace(a='ab', l=[]) %}}{{% for _ in range(99999) %}}{body}{{% endfor %}}"
        )
    };
    let (broken, too_much) = (ErrorKind::InvalidModel, ErrorKind::LimitExceeded);
    let cases = [
        ("{% set n = namespace() %}{% set n.me = n %}{{ n }}".into(), broken, "namespace"),
        (
            "{% set n = namespace() %}{% set m = [n] %}{%- set n.me = {'k': m} -%}{{ n | tojson }}"
                .into(),
            broken,
            "namespace",
        ),
        (looped("{% set n.me | default(n, true) %}{% endset %}{{ n }}"), broken, "namespace"),
        (
            looped("{% for _ in range(99) %}{% set n.l = [n.l][:0] %}{% endfor %}"),
            too_much,
            "template_steps",
        ),
        (looped("{% set n.l = range(99999) %}"), too_much, "template_steps"),
        (looped("{% set n.l = [n.l] %}"), broken, "deep"),
        (looped("{% set n.l = [n.l, n.l] %}"), broken, "large"),
        (looped("{% set n.a = n.a ~ n.a %}"), too_much, "template_steps"),
        (looped("{{ 'a' * 99999999 }}"), too_much, "wrote over"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".into(), broken, "recursion"),
        (format!("{{{{ {} }}}}", "[".repeat(100_000)), broken, "recursion"),
    ];
    let check = || {
        for (source, kind, word) in cases {
            let folder = Edited::of("mistral").with("chat_template.jinja", source);
            assert_fails(inspect(folder, &[user("a")], json!({})), kind, &[word]);
        }
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();

    let counting = "{% set n = namespace(at=0, all=[]) %}{% for m in messages %}{%- set n.at = n.at + 1 if m else 0 -%}\
                    {% set n.all = n.all + [m] %}{% endfor %}{{ n.at }}{{ n.all[1].content }}";
    let folder = Edited::of("llama").with("chat_template.jinja", counting);
    assert_eq!(
        ids(folder, &[user("a"), user("b")], json!({})),
        ids(fixture("llama"), &[user("2b")], json!({ "raw": true }))
    );
}

#[test]
fn absurd_sizes_in_a_config_are_refused_by_name() {
    let (config, processor) = ("config.json", "preprocessor_config.json");
    for (family, file, pointer, value, word) in [
        ("llama", config, "/num_hidden_layers", 10_000_000_u64, "num_hidden_layers"),
        ("llama", config, "/head_dim", 1 << 24, "head_dim"),
        ("llama", config, "/vocab_size", 1 << 40, "vocab_size"),
        ("gemma3", config, "/vision_config/image_size", 1 << 20, "image_size"),
        ("llava", processor, "/size/shortest_edge", 1 << 20, "shortest_edge"),
        ("minicpmv", processor, "/max_slice_nums", 1 << 20, "max_slice_nums"),
    ] {
        let folder =
            Edited::of(family).json(file, |all| *all.pointer_mut(pointer).unwrap() = json!(value));
        assert_fails(inspect(folder, &[], json!({})), ErrorKind::LimitExceeded, &[word, "limit"]);
    }
    let vast = Edited::of("qwen2_vl")
        .json(processor, |all| (all["min_pixels"], all["max_pixels"]) = (json!(1e30), json!(1e30)));
    assert_fails(
        inspect(vast, &[about(blank(9, 9), "")], json!({})),
        ErrorKind::LimitExceeded,
        &["9x9"],
    );

    let last_id = json!({ "<last>": u32::MAX }).to_string();
    let numbered = Edited::of("internvl_internlm2").with("added_tokens.json", last_id);
    assert_fails(inspect(numbered, &[], json!({})), ErrorKind::LimitExceeded, &["4294967295"]);

    let header = Edited::of("mistral").with("model.safetensors", (1_u64 << 60).to_le_bytes());
    assert_fails(
        Model::load(header, &LoadOptions::default()),
        ErrorKind::InvalidModel,
        &["model.safetensors"],
    );
    let long = Edited::of("llama");
    fs::File::create(long.as_ref().join(config)).unwrap().set_len(1 << 36).unwrap();
    assert_fails(inspect(long, &[], json!({})), ErrorKind::LimitExceeded, &[config]);
}
