//! What a load reads of a model that has been loaded before.

use std::path::Path;

use serde_json::{Value, json};

use crate::checkpoint::Checkpoint;
use crate::concurrency::threads::on_large_stack;
use crate::tests::support::large_files::{CHANGES, LARGE, bytes_read};
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Model, Precision, prepare};

on_each_engine!(
    the_second_load_of_a_checkpoint_reads_no_weights,
    a_prepared_folder_is_read_again_only_when_it_has_changed,
);

/// Its table and its head are each [`LARGE`] or more.
fn large_checkpoint() -> Edited {
    let mut vocabulary = 0;
    let folder = Edited::of("mistral").tensors("model.safetensors", |tensors| {
        for (name, (_, shape, bytes)) in tensors {
            if ["model.embed_tokens.weight", "lm_head.weight"].contains(&name.as_str()) {
                let times = LARGE.div_ceil(bytes.len());
                (shape[0], *bytes) = (shape[0] * times, bytes.repeat(times));
                vocabulary = shape[0];
            }
        }
    });
    folder.json("config.json", |config| config["vocab_size"] = json!(vocabulary))
}

/// `Model::load` would do this on another thread than the one that counts.
#[track_caller]
fn assert_only_the_first_load_reads(folder: &Path, options: &LoadOptions) {
    let count = || {
        let checkpoint = Checkpoint::open(folder, &Default::default())?;
        let embedder = description_of(folder).embedder;
        Ok(bytes_read(|| drop(crate::prepare::load(&checkpoint, &*embedder, options).unwrap())))
    };
    let [first, second] = [(); 2].map(|()| on_large_stack(count).unwrap());
    assert!(first >= LARGE && second < LARGE / 8, "{first} bytes, and then {second}");
}

fn the_second_load_of_a_checkpoint_reads_no_weights(backend: Backend) {
    let folder = large_checkpoint().with_its_own_graphs();
    assert_only_the_first_load_reads(folder.as_ref(), &load_options(backend, Precision::F32));
}

fn a_prepared_folder_is_read_again_only_when_it_has_changed(backend: Backend) {
    let (out, options) = (tempfile::tempdir().unwrap(), load_options(backend, Precision::F32));
    prepare(large_checkpoint(), &out, &options).unwrap();
    let copy = || Edited::of(out.path().to_str().unwrap());
    let weights = if backend == Backend::Onnx { "decoder.onnx_data" } else { "decoder.bin" };
    for (change, file) in CHANGES.into_iter().zip([weights, "embeddings.safetensors"]) {
        let folder = copy();
        assert_only_the_first_load_reads(folder.as_ref(), &options);
        change(&folder.as_ref().join(file));
        assert_fails(Model::load(&folder, &options), ErrorKind::InvalidModel, &[file, "damaged"]);
    }
    let unlisted = copy().json("ocelli.json", |manifest| manifest["checksums"] = Value::Null);
    assert_only_the_first_load_reads(unlisted.as_ref(), &options);
}
