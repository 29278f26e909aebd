//! Models whose configs or manifests have been edited: inspected, loaded and asked.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use ocelli::{GenerationOptions, Model};

use super::{Dice, allowed, answer, fixture, one_thread, question};

/// Every fixture that has a config, in an order that does not depend on the file system.
static FAMILIES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let entries = fs::read_dir(fixture("")).unwrap().map(Result::unwrap);
    let checkpoints = entries.filter(|entry| entry.path().join("config.json").is_file());
    let mut names = Vec::from_iter(checkpoints.map(|it| it.file_name().into_string().unwrap()));
    names.sort();
    names
});

const CONFIGS: &[&str] = &[
    "config.json",
    "config.json",
    "config.json",
    "preprocessor_config.json",
    "preprocessor_config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "chat_template.json",
    "added_tokens.json",
    "model.safetensors.index.json",
];

/// Keys that ocelli reads, and that some fixtures leave out.
const KEYS: &[&str] = &[
    "head_dim",
    "partial_rotary_factor",
    "rope_theta",
    "factor",
    "mrope_section",
    "sliding_window",
    "layer_types",
    "max_position_embeddings",
    "original_max_position_embeddings",
    "hidden_size",
    "num_attention_heads",
    "image_size",
    "patch_size",
    "spatial_merge_size",
    "temporal_patch_size",
    "mlp_ratio",
    "vision_feature_layer",
    "downsample_ratio",
    "downsample_mode",
    "insert_layer_id",
    "pretokenize_regex",
    "min_pixels",
    "max_pixels",
    "size",
    "longest_edge",
    "do_resize",
    "image_std",
    "rescale_factor",
    "min_patches",
    "max_patches",
    "eos_token_id",
    "num_beams",
    "stop_token_ids",
    "logit_bias",
    "stop_strings",
    "max_length",
];

/// Links the fixture's files, and edits up to three of `files`.
fn edited(dice: &mut Dice<'_>, name: &str, files: &[&str], keys: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        std::os::unix::fs::symlink(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    for _ in 0..=dice.below(3) {
        let path = folder.path().join(dice.pick(files));
        let Ok(text) = fs::read(&path) else { continue };
        let mut document = serde_json::from_slice(&text).unwrap();
        dice.edit(&mut document, keys);
        fs::remove_file(&path).unwrap();
        fs::write(&path, document.to_string()).unwrap();
    }
    folder
}

fn load_and_ask(folder: &Path, question: ocelli::Message) {
    if let Some(model) = allowed(Model::load(folder, &one_thread())) {
        answer(&model, &[question], GenerationOptions::default());
    }
}

/// The base is given, so that no edit of its name leads to the hub.
fn adapter(dice: &mut Dice<'_>) {
    let (name, base) = dice.pick(&[
        ("adapters/llama-rslora", "llama"),
        ("adapters/llama-head", "llama"),
        ("adapters/mistral-resized", "mistral"),
        ("adapters/idefics3-dora", "idefics3"),
    ]);
    let files = ["adapter_config.json", "adapter_config.json", "tokenizer_config.json"];
    let folder = edited(dice, name, &files, &["chat_template", "v_proj", "(a*)*b", "(?=)", "["]);
    let mut options = one_thread();
    options.adapter = Some(folder.path().into());
    if let Some(model) = allowed(Model::load(fixture(base), &options)) {
        answer(&model, &[question(dice)], GenerationOptions::default());
    }
    forget_graphs();
}

pub fn configs(dice: &mut Dice<'_>) {
    if dice.below(12) == 1 {
        return adapter(dice);
    }
    let (family, question) = (dice.pick(&FAMILIES), question(dice));
    let folder = edited(dice, &family, CONFIGS, KEYS);
    allowed(ocelli::inspect(
        &folder,
        std::slice::from_ref(&question),
        &GenerationOptions::default(),
    ));
    // Loading takes ten times as long.
    if dice.below(4) != 1 {
        return;
    }
    load_and_ask(folder.path(), question);
    forget_graphs();
}

/// Each edited model has graphs of its own.
pub fn forget_graphs() {
    let _ =
        fs::remove_dir_all(Path::new(&std::env::var_os("OCELLI_CACHE").unwrap()).join("graphs"));
}

pub fn manifests(dice: &mut Dice<'_>) {
    let name = dice.pick(&["prepared/format-1-onnx", "prepared/format-1-openvino"]);
    let files = ["ocelli.json", "ocelli.json", "config.json"];
    let folder =
        edited(dice, name, &files, &["checksums", "files", "stages", "vision", "decoder", "graph"]);
    // Names that are there, each in another's place.
    let words = [
        "decoder",
        "vision",
        "onnx",
        "openvino",
        "int8",
        "f32",
        "int4",
        "true",
        "false",
        ".onnx",
        ".xml",
        "decoder.onnx",
        "embeddings.safetensors",
        "config.json",
    ];
    let manifest = folder.path().join("ocelli.json");
    let mut text = fs::read_to_string(&manifest).unwrap();
    for [from, to] in dice.some(3, |dice| [dice.pick(&words), dice.pick(&words)]) {
        let places = Vec::from_iter(text.match_indices(from).map(|(at, _)| at));
        if !places.is_empty() {
            let at = dice.pick(&places);
            text.replace_range(at..at + from.len(), to);
        }
    }
    fs::remove_file(&manifest).unwrap();
    fs::write(manifest, text).unwrap();
    load_and_ask(folder.path(), question(dice));
}
