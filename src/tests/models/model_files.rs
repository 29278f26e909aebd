//! A model's files: telling them apart, and changes under a loaded model.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::tests::models::parity::{EXACT, check_against_oracle};
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Model, Precision, Result, prepare};

const WEIGHTS: &str = "model.safetensors";

on_each_engine!(
    weights_that_differ_in_one_tensor_never_share_graphs,
    a_fingerprint_follows_the_content_of_every_kind_of_folder,
    writing_over_a_loaded_checkpoint_ends_in_an_error,
    a_loaded_prepared_folder_outlives_its_graphs,
);

fn load(folder: impl AsRef<Path>) -> Result<Model> {
    Model::load(folder, &LoadOptions::default())
}

fn answer(model: &Model) -> Result<Vec<u32>> {
    let greedy = json!({ "max_new_tokens": 6, "temperature": 0, "ignore_eos": true });
    let question = [about(picture("sign.png"), "What is it?")];
    Ok(model.generate(&question, &options(greedy))?.finish()?.token_ids)
}

/// As `cp -p` does: the same inode, and the time that a package store gives every file.
fn write_in_place(path: &Path, bytes: &[u8]) {
    fs::write(path, bytes).unwrap();
    File::options().append(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

fn weights_that_differ_in_one_tensor_never_share_graphs(backend: Backend) {
    // The padding makes the file large enough for its digest to be remembered.
    let folder = Edited::of("mistral").tensors(WEIGHTS, |tensors| {
        tensors.insert("padding".into(), (Dtype::U8, vec![8 << 20], vec![0; 8 << 20]));
    });
    let path = folder.as_ref().join(WEIGHTS);
    let right = fs::read(&path).unwrap();
    let folder =
        folder.tensors(WEIGHTS, |tensors| tensors.get_mut("model.norm.weight").unwrap().2.fill(0));
    let silenced = fs::read(&path).unwrap();
    assert_eq!(right.len(), silenced.len());

    let settled = |bytes| {
        write_in_place(&path, bytes);
        std::thread::sleep(Duration::from_millis(200));
        load_exact(&folder, backend)
    };
    let (model, case) = (settled(&silenced), &cases::of_fixture("mistral")[0]);
    let plan = plan(&model, &case.messages(), &Default::default());
    assert!(logits_along(&model, &plan, &case.token_ids).iter().all(|&logit| logit == 0.0));
    check_against_oracle(&settled(&right), "mistral");
}

/// Stored outputs hold it. The value is from Python's hashlib.
#[test]
fn the_fingerprint_keeps_its_recipe() {
    assert_eq!(
        load(fixture("llama")).unwrap().fingerprint().unwrap(),
        "83f6dc23001473517f898ab2e842662b"
    );
}

fn a_fingerprint_follows_the_content_of_every_kind_of_folder(backend: Backend) {
    let key = backend.engine().unwrap().key();
    let [export, prepared] = match backend {
        Backend::Onnx => ["onnx/decoder_model_merged.onnx_data", "decoder.onnx_data"],
        _ => ["openvino_language_model.bin", "decoder.bin"],
    };
    let fingerprint = |folder: &dyn AsRef<Path>| {
        let options = LoadOptions { backend, ..LoadOptions::default() };
        Model::load(folder, &options).unwrap().fingerprint().unwrap()
    };
    for (name, weights) in [
        ("idefics3".to_owned(), WEIGHTS),
        (format!("exports/idefics3-{key}"), export),
        (format!("prepared/format-1-{key}"), prepared),
    ] {
        let original = fingerprint(&fixture(&name));
        assert_eq!(fingerprint(&Edited::of(&name).with("README.md", "Notes")), original, "{name}");
        for file in ["config.json", "generation_config.json", "tokenizer.json"] {
            let spaced = [fs::read(fixture(&name).join(file)).unwrap(), b" ".into()].concat();
            assert_ne!(
                fingerprint(&Edited::of(&name).with(file, spaced)),
                original,
                "{name} {file}"
            );
        }
        let mut bytes = fs::read(fixture(&name).join(weights)).unwrap();
        let middle = bytes.len() / 16 * 8;
        bytes[middle] ^= 1;
        let mut other = Edited::of(&name).with(weights, bytes);
        if weights == prepared {
            other = other.json("ocelli.json", |manifest| manifest["checksums"] = Value::Null);
        }
        assert_ne!(fingerprint(&other), original, "{name}");
    }
    let exact = load_exact(fixture("idefics3"), Backend::Auto);
    assert_eq!(exact.fingerprint().unwrap(), fingerprint(&fixture("idefics3")));
}

#[cfg(feature = "onnx")]
#[test]
fn a_fingerprint_covers_external_data_of_any_name() {
    // As long as each other, so that the graph's framing holds.
    const USUAL: &str = "decoder_model_merged.onnx_data";
    const ODD: &str = "weights_under_another_name.bin";
    let folder = fixture("exports/idefics3-onnx/onnx");
    let mut graph = fs::read(folder.join("decoder_model_merged.onnx")).unwrap();
    for at in 0..graph.len() {
        if graph[at..].starts_with(USUAL.as_bytes()) {
            graph[at..at + USUAL.len()].copy_from_slice(ODD.as_bytes());
        }
    }
    let [one, other] = [0, 1].map(|flip| {
        let mut weights = fs::read(folder.join(USUAL)).unwrap();
        weights[0] ^= flip;
        let export = Edited::of("exports/idefics3-onnx")
            .without(&format!("onnx/{USUAL}"))
            .with(&format!("onnx/{ODD}"), weights)
            .with("onnx/decoder_model_merged.onnx", &graph);
        load(&export).unwrap().fingerprint().unwrap()
    });
    assert_ne!(one, other);
}

#[test]
fn a_prepared_folder_that_lost_or_changed_a_small_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    prepare(fixture("idefics3"), &folder, &LoadOptions::default()).unwrap();
    let copy = || Edited::of(folder.path().to_str().unwrap());
    for file in [
        "chat_template.json",
        "config.json",
        "generation_config.json",
        "preprocessor_config.json",
        "processor_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ] {
        assert_fails(load(copy().without(file)), ErrorKind::InvalidModel, &[file, "lost"]);
        let edited = copy().json(file, |values| values["temperature"] = json!(2));
        assert_fails(load(edited), ErrorKind::InvalidModel, &[file, "changed"]);
    }
    assert_fails(load(copy().without("ocelli.json")), ErrorKind::InvalidModel, &["ocelli.json"]);
    let zero = copy().json("ocelli.json", |manifest| manifest["format_version"] = json!(0));
    assert_fails(load(zero), ErrorKind::InvalidModel, &["format version 0"]);
    load(copy()).unwrap();
}

#[test]
fn a_tied_checkpoint_may_store_only_its_head() {
    let only_head = || {
        Edited::of("gemma3_text").tensors(WEIGHTS, |tensors| {
            let table = tensors.remove("model.embed_tokens.weight").unwrap();
            assert!(tensors.insert("lm_head.weight".into(), table).is_none());
        })
    };
    check_against_oracle(&load_exact(only_head(), Backend::Auto), "gemma3_text");
    let out = tempfile::tempdir().unwrap();
    prepare(only_head(), &out, &load_options(Backend::Auto, Precision::F32)).unwrap();
    cases::of_fixture("gemma3_text")[0].check(&load(&out).unwrap(), EXACT);

    let untied =
        only_head().json("config.json", |config| config["tie_word_embeddings"] = json!(false));
    assert_fails(load(untied), ErrorKind::InvalidModel, &["embed_tokens"]);
}

fn writing_over_a_loaded_checkpoint_ends_in_an_error(backend: Backend) {
    let folder = Edited::of("idefics3");
    let path = folder.as_ref().join(WEIGHTS);
    let original = fs::read(&path).unwrap();
    write_in_place(&path, &original);
    let model = load_exact(&folder, backend);
    for other in [Vec::new(), vec![0; original.len()]] {
        write_in_place(&path, &other);
        assert_fails(answer(&model), ErrorKind::InvalidModel, &[WEIGHTS, "load the model again"]);
        assert_fails(model.fingerprint(), ErrorKind::InvalidModel, &[WEIGHTS]);
    }
    // The same bytes, or a new file in its place, do no harm.
    write_in_place(&path, &original);
    check_against_oracle(&model, "idefics3");
    fs::remove_file(&path).unwrap();
    fs::write(&path, "another").unwrap();
    check_against_oracle(&model, "idefics3");
}

#[cfg(feature = "onnx")]
#[test]
fn a_loaded_onnx_export_outlives_its_external_data() {
    let folder = Edited::of("exports/idefics3-onnx");
    let model = load(&folder).unwrap();
    let before = answer(&load(&folder).unwrap()).unwrap();
    fs::write(folder.as_ref().join("onnx/decoder_model_merged.onnx_data"), "").unwrap();
    assert_eq!(answer(&model).unwrap(), before);
}

fn a_loaded_prepared_folder_outlives_its_graphs(backend: Backend) {
    for precision in [Precision::F32, Precision::Int8] {
        let folder = tempfile::tempdir().unwrap();
        prepare(fixture("idefics3"), &folder, &load_options(backend, precision)).unwrap();
        // The first has compiled its graphs, and the second has found them in the cache.
        let models = [(); 2].map(|()| load(&folder).unwrap());
        let before = answer(&load(&folder).unwrap()).unwrap();
        let table = folder.path().join("embeddings.safetensors");
        for entry in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
            if entry != table {
                fs::write(entry, "").unwrap();
            }
        }
        for model in &models {
            assert_eq!(answer(model).unwrap(), before);
        }
        fs::write(table, "").unwrap();
        assert_fails(answer(&models[0]), ErrorKind::InvalidModel, &["embeddings.safetensors"]);
    }
}
