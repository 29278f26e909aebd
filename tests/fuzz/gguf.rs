//! GGUF files whose keys, tensors or bytes have been edited: inspected, loaded and asked.

use std::fs;
use std::sync::LazyLock;

use ocelli::{GenerationOptions, Message, Model, Role};

use super::folders::forget_graphs;
use super::gguf_file::{Field, GgufFile};
use super::{Dice, allowed, answer, fixture, one_thread, question};

/// The files of each fixture, by name: a model or its parts, and perhaps its tower.
static MODELS: LazyLock<Vec<Vec<(String, GgufFile)>>> = LazyLock::new(|| {
    let sorted = |folder| {
        let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
        paths.sort();
        paths
    };
    let files_in = |folder| {
        let files = sorted(folder).into_iter().filter_map(|path| {
            let name = path.file_name()?.to_str().filter(|name| name.ends_with(".gguf"))?;
            Some((name.to_owned(), GgufFile::read(&path)))
        });
        Vec::from_iter(files)
    };
    let folders = sorted(fixture("gguf")).into_iter().filter(|path| path.is_dir()).map(files_in);
    folders.filter(|files| files.iter().any(|(name, _)| is_model(name))).collect()
});

/// Keys that ocelli reads, and that some fixtures leave out. Those that start with a dot are the
/// architecture's.
const KEYS: &[&str] = &[
    ".attention.head_count_kv",
    ".attention.key_length",
    ".attention.shared_kv_layers",
    ".attention.sliding_window",
    ".attention.sliding_window_pattern",
    ".nextn_predict_layers",
    ".rope.dimension_count",
    ".rope.dimension_sections",
    ".rope.freq_base_swa",
    ".rope.scale_linear",
    ".rope.scaling.attn_factor",
    ".rope.scaling.factor",
    ".rope.scaling.original_context_length",
    ".rope.scaling.type",
    ".rope.scaling.yarn_beta_fast",
    ".vision.feature_layer",
    ".vision.image_grid_pinpoints",
    ".vision.image_max_pixels",
    ".vision.preproc_image_size",
    ".vision.projector.scale_factor",
    ".vision.spatial_merge_size",
    "general.alignment",
    "general.sampling.temp",
    "general.sampling.top_k",
    "split.count",
    "split.no",
    "tokenizer.ggml.add_bos_token",
    "tokenizer.ggml.add_space_prefix",
    "tokenizer.ggml.eot_token_id",
    "tokenizer.ggml.metaspace.prepend_scheme",
    "tokenizer.ggml.scores",
];

/// Values that choose a path through the reader.
const NAMES: &[&str] = &[
    "llama",
    "gemma3",
    "gemma4",
    "internlm2",
    "lfm2",
    "phi3",
    "qwen2",
    "qwen2vl",
    "qwen3",
    "qwen35",
    "qwen3vl",
    "gpt2",
    "llama-bpe",
    "tekken",
    "gpt-4o",
    "linear",
    "yarn",
    "longrope",
    "first",
    "gemma4v",
    "idefics3",
    "internvl",
    "minicpmv4_6",
    "mlp",
    "resampler",
    "qwen2vl_merger",
    "qwen2.5vl_merger",
    "qwen3vl_merger",
];

/// Each type of tensor, with the weights and the bytes of its blocks.
const TYPES: &[(u32, u64, u64)] = &[
    (0, 1, 4),
    (1, 1, 2),
    (30, 1, 2),
    (2, 32, 18),
    (3, 32, 20),
    (6, 32, 22),
    (7, 32, 24),
    (8, 32, 34),
    (20, 32, 18),
    (12, 256, 144),
    (14, 256, 210),
    (16, 256, 66),
];

fn is_model(name: &str) -> bool {
    name.starts_with("model")
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let mut files = MODELS[dice.below(MODELS.len())].clone();
    // Loading takes ten times as long.
    let (count, loads) = (files.len(), dice.below(4) == 1);
    let folder = tempfile::tempdir().unwrap();
    let mut options = one_thread();
    let sees = files.iter().any(|(name, _)| name == "mmproj.gguf");
    options.mmproj = sees.then(|| folder.path().join("mmproj.gguf"));
    let question = if sees { question(dice) } else { Message::new(Role::User).text(dice.text()) };

    for _ in 0..=dice.below(3) {
        let (_, file) = &mut files[dice.below(count)];
        if dice.below(3) == 2 { edit_tensor(dice, file) } else { edit_key(dice, file) }
    }
    let damaged = dice.below(8 * count);
    for (number, (name, file)) in files.iter().enumerate() {
        let mut bytes = file.bytes();
        if damaged == number + 1 {
            edit_bytes(dice, &mut bytes, file.header().len());
        }
        fs::write(folder.path().join(name), bytes).unwrap();
    }

    let model = folder.path().join(&files.iter().find(|(name, _)| is_model(name)).unwrap().0);
    let messages = [question];
    let report = allowed(ocelli::inspect(&model, &messages, &GenerationOptions::default()));
    if loads && report.is_some() {
        if let Some(model) = allowed(Model::load(model, &options)) {
            answer(&model, &messages, GenerationOptions::default());
        }
        forget_graphs();
    }
}

fn edit_key(dice: &mut Dice<'_>, file: &mut GgufFile) {
    if file.keys.is_empty() || dice.below(4) == 3 {
        let (key, field) = (dice.pick(KEYS), any_field(dice));
        let architecture = file.keys.iter().find(|(key, _)| key == "general.architecture");
        let key = match architecture {
            Some((_, Field::Text(name))) if key.starts_with('.') => format!("{name}{key}"),
            _ => key.into(),
        };
        return file.set(&key, field);
    }
    let at = dice.below(file.keys.len());
    match dice.below(8) {
        6 => drop(file.keys.remove(at)),
        7 => file.keys[at].1 = any_field(dice),
        _ => edit_field(dice, &mut file.keys[at].1),
    }
}

fn any_field(dice: &mut Dice<'_>) -> Field {
    let kinds =
        [0_u32.into(), 0_i32.into(), 0_f32.into(), 0_u64.into(), true.into(), Field::from("")];
    let kind = dice.pick(&kinds);
    let one = |dice: &mut Dice<'_>| {
        let mut field = kind.clone();
        edit_field(dice, &mut field);
        field
    };
    if dice.below(6) == 5 { Field::List(kind.kind(), dice.some(9, one)) } else { one(dice) }
}

/// Keeps its type.
fn edit_field(dice: &mut Dice<'_>, field: &mut Field) {
    match field {
        Field::Plain(6, bytes) => *bytes = (number(dice) as f32).to_le_bytes().into(),
        Field::Plain(12, bytes) => *bytes = number(dice).to_le_bytes().into(),
        Field::Plain(_, bytes) => {
            *bytes = (number(dice) as i128).to_le_bytes()[..bytes.len()].into()
        }
        Field::Text(text) => match dice.below(3) {
            0 => *text = dice.pick(NAMES).into(),
            1 => *text = dice.text(),
            _ => {
                text.insert_str(text.floor_char_boundary(dice.below(text.len() + 1)), &dice.text())
            }
        },
        Field::List(_, items) if items.is_empty() => {}
        Field::List(_, items) => {
            let [at, other] = [(); 2].map(|()| dice.below(items.len()));
            match dice.below(6) {
                3 => items[at] = items[other].clone(),
                4 => items[at..].iter_mut().for_each(|item| edit_field(dice, item)),
                5 => items.truncate(at),
                _ => edit_field(dice, &mut items[at]),
            }
        }
    }
}

fn number(dice: &mut Dice<'_>) -> f64 {
    if dice.below(3) == 2 { dice.below(66) as f64 } else { dice.number().as_f64().unwrap() }
}

fn edit_tensor(dice: &mut Dice<'_>, file: &mut GgufFile) {
    if file.tensors.is_empty() {
        return;
    }
    let [at, other] = [(); 2].map(|()| dice.below(file.tensors.len()));
    let other_name = file.tensors[other].name.clone();
    let tensor = &mut file.tensors[at];
    let axis = dice.below(tensor.sizes.len());
    match dice.below(9) {
        0 | 1 => tensor.kind = dice.pick(TYPES).0,
        2 => tensor.sizes[axis] = number(dice) as u64,
        3 => tensor.sizes.insert(axis + dice.below(2), dice.pick(&[1, 2])),
        4 => tensor.sizes = vec![tensor.sizes[axis]],
        5 => tensor.misplaced_by = number(dice) as i64 as u64,
        6 => tensor.name = tensor.name.replace(".weight", dice.pick(&[".bias", "", ".weight.1"])),
        7 => file.tensors[other].name = std::mem::replace(&mut tensor.name, other_name),
        _ => return drop(file.tensors.remove(at)),
    }
    // Its bytes follow its type and shape where they can, so that the header stays sound.
    let tensor = &mut file.tensors[at];
    let count = tensor.sizes.iter().try_fold(1_u64, |count, &size| count.checked_mul(size));
    if let Some((_, weights, size)) = TYPES.iter().find(|(kind, ..)| *kind == tensor.kind)
        && let Some(count) = count.filter(|&count| count < 1 << 18)
    {
        tensor.bytes.resize((count / weights * size) as usize, 1);
    }
}

fn edit_bytes(dice: &mut Dice<'_>, bytes: &mut Vec<u8>, header: usize) {
    // Most of a header is its vocabulary, between the keys and the tensors.
    let near = dice.below(header.min(1500));
    let at = [near, header - 1 - near, dice.below(header)][dice.below(3)];
    match dice.below(4) {
        3 => bytes.truncate(at),
        _ => bytes[at..].iter_mut().zip(dice.bytes(4)).for_each(|(byte, &new)| *byte = new),
    }
}
