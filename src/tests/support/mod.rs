//! Fixtures, edited copies of them, and comparisons.

pub(crate) mod agents;
pub(crate) mod cases;
mod forcing;
pub(crate) mod gguf_file;
#[cfg(target_os = "linux")]
pub(crate) mod large_files;
pub(crate) mod scripted;

pub(crate) use forcing::{logits_along, logits_in};

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use ndarray::ArrayRef2;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::backend::tensor::TokenInputs;
use crate::checkpoint::{Checkpoint, Weights};
use crate::family::{Description, InputsEmbedder, Plan, PlanOptions, Views};
use crate::text::Tokenizer;
use crate::{
    Answer, Backend, ErrorKind, GenerationOptions, Image, LoadOptions, Message, Model, Precision,
    Result, Role,
};

/// A family with each kind of recurrent layer.
pub(crate) const HYBRIDS: [&str; 2] = ["lfm2_vl", "qwen3_5"];

/// Held by a test on real weights. Two at once would spend their time spinning against each other.
pub(crate) fn all_cores() -> MutexGuard<'static, ()> {
    static CORES: Mutex<()> = Mutex::new(());
    crate::concurrency::threads::lock(&CORES)
}

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures").join(name)
}

pub(crate) fn folder_from(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

pub(crate) fn picture(name: &str) -> Image {
    Image::open(in_repository("tests/pictures").join(name)).unwrap()
}

pub(crate) fn blank(width: u32, height: u32) -> Image {
    let mut file = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(width, height).write_to(&mut file, image::ImageFormat::Png).unwrap();
    Image::from_bytes(file.into_inner()).unwrap()
}

pub(crate) fn user(text: &str) -> Message {
    Message::new(Role::User).text(text)
}

pub(crate) fn about(image: Image, text: &str) -> Message {
    Message::new(Role::User).image(image).text(text)
}

pub(crate) fn watching(video: crate::Video, text: &str) -> Message {
    Message::new(Role::User).video(video).text(text)
}

pub(crate) fn load_options(backend: Backend, precision: Precision) -> LoadOptions {
    LoadOptions { backend, precision: Some(precision), ..LoadOptions::default() }
}

pub(crate) fn load_fixture(name: &str, options: &LoadOptions) -> Model {
    Model::load(fixture(name), options).unwrap()
}

pub(crate) fn load_exact(model: impl AsRef<Path>, backend: Backend) -> Model {
    Model::load(model, &load_options(backend, Precision::F32)).unwrap()
}

/// From a JSON object of options by name.
pub(crate) fn options(values: Value) -> GenerationOptions {
    let mut options = GenerationOptions::default();
    for (name, value) in values.as_object().into_iter().flatten() {
        options.set(name, value.clone()).unwrap();
    }
    options
}

pub(crate) fn ask(model: &Model, messages: &[Message], values: Value) -> Answer {
    model.generate(messages, &options(values)).unwrap().finish().unwrap()
}

pub(crate) fn inspect(
    model: impl AsRef<Path>,
    messages: &[Message],
    values: Value,
) -> Result<Value> {
    crate::inspect(model, messages, &options(values))
}

/// The prompt's.
pub(crate) fn ids(model: impl AsRef<Path>, messages: &[Message], values: Value) -> Vec<u32> {
    serde_json::from_value(inspect(model, messages, values).unwrap()["prompt_token_ids"].take())
        .unwrap()
}

pub(crate) fn description_of(folder: impl AsRef<Path>) -> Description {
    Description::read(&Checkpoint::open(folder.as_ref(), &Default::default()).unwrap()).unwrap()
}

pub(crate) fn tokenizer_of(folder: impl AsRef<Path>) -> Tokenizer {
    description_of(folder).tokenizer
}

/// A fixture's family and weights, to build graphs from.
pub(crate) fn checkpoint(name: &str) -> (Box<dyn InputsEmbedder>, Weights) {
    let checkpoint = Checkpoint::open(&fixture(name), &Default::default()).unwrap();
    let weights = Weights::of(&checkpoint).unwrap();
    (Description::read(&checkpoint).unwrap().embedder, weights)
}

/// Each one's type, shape and bytes.
pub(crate) type RawTensors = BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>;

/// A copy of a fixture that a test may change.
pub(crate) struct Edited(TempDir);

impl Edited {
    pub(crate) fn of(name: &str) -> Self {
        let copy = tempfile::tempdir().unwrap();
        copy_folder(&fixture(name), copy.path());
        Self(copy)
    }

    pub(crate) fn json(self, file: &str, edit: impl FnOnce(&mut Value)) -> Self {
        let mut value = read_json(&self.0.path().join(file));
        edit(&mut value);
        self.with(file, value.to_string())
    }

    pub(crate) fn with(self, file: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(file), contents).unwrap();
        self
    }

    /// Copies that are alike share their cached graphs.
    pub(crate) fn with_its_own_graphs(self) -> Self {
        let name = json!(self.0.path());
        self.json("config.json", |config| config["_name_or_path"] = name)
    }

    /// `edit` gets the tensors of one safetensors file, by name.
    pub(crate) fn tensors(self, file: &str, edit: impl FnOnce(&mut RawTensors)) -> Self {
        let bytes = fs::read(self.0.path().join(file)).unwrap();
        let owned = |(name, view): (String, TensorView<'_>)| {
            (name, (view.dtype(), view.shape().to_vec(), view.data().to_vec()))
        };
        let stored = SafeTensors::deserialize(&bytes).unwrap().tensors();
        let mut tensors = RawTensors::from_iter(stored.into_iter().map(owned));
        edit(&mut tensors);
        let views = tensors.iter().map(|(name, (dtype, shape, data))| {
            (name, TensorView::new(*dtype, shape.clone(), data).unwrap())
        });
        self.with(file, safetensors::serialize(views, None).unwrap())
    }

    pub(crate) fn without(self, file: &str) -> Self {
        fs::remove_file(self.0.path().join(file)).unwrap();
        self
    }
}

impl AsRef<Path> for Edited {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}

pub(crate) fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to);
        } else {
            fs::write(to, fs::read(from).unwrap()).unwrap();
        }
    }
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> T {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub(crate) fn plan(model: &Model, messages: &[Message], options: &PlanOptions) -> Plan {
    let description = &model.0.description;
    description.embedder.plan(&description.tokenizer, messages, options).unwrap()
}

/// The decoder's inputs for a whole prompt.
pub(crate) fn embedded(model: &Model, plan: &Plan) -> Result<TokenInputs> {
    let (tokens, cancel) = (0..plan.ids.len(), crate::Cancel::new());
    Views::default().embed(model.0.embedding(), (plan, &[]), tokens, &cancel)
}

/// Two answers have the same tokens, and the same log-probabilities if either has any.
#[track_caller]
pub(crate) fn assert_same(got: &Answer, expected: &Answer) {
    assert_eq!(got.token_ids, expected.token_ids);
    let beams =
        |answer: &Answer| Vec::from_iter(answer.sequences.iter().map(|one| one.token_ids.clone()));
    assert_eq!(beams(got), beams(expected));
    let [scores, expected_scores] = [got, expected].map(|answer| {
        let choices = answer.choice.iter().flat_map(|scores| scores.probabilities.clone());
        let all = choices.chain(answer.sequences.iter().map(|one| one.score));
        ndarray::Array1::from_iter(all).insert_axis(ndarray::Axis(0))
    });
    assert_close(&scores, &expected_scores, super::models::parity::EXACT, "the scores");
    let [got, expected] = [got, expected].map(|answer| answer.logprobs.as_deref());
    assert_eq!(got.map(<[_]>::len), expected.map(<[_]>::len));
    for (got, expected) in got.into_iter().flatten().zip(expected.into_iter().flatten()) {
        let gap = (got.logprob - expected.logprob).abs();
        assert!(gap < super::models::parity::EXACT, "{got:?}, not {expected:?}");
    }
}

#[track_caller]
pub(crate) fn assert_close(
    got: &ArrayRef2<f32>,
    expected: &ArrayRef2<f32>,
    tolerance: f32,
    what: &str,
) {
    assert_eq!(got.dim(), expected.dim(), "{what}");
    let mut gaps = got.iter().zip(expected).map(|(got, expected)| (got - expected).abs());
    if let Some(gap) = gaps.find(|gap| gap.is_nan() || *gap > tolerance) {
        panic!("{what}: off by {gap}, then by up to {}", gaps.fold(0.0, f32::max));
    }
}

/// The divergence of `other` from `exact`, for each row of logits.
pub(crate) fn kl_divergences(exact: &ArrayRef2<f32>, other: &ArrayRef2<f32>) -> Vec<f64> {
    let log_softmax = |logits: ndarray::ArrayView1<'_, f32>| {
        let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
        logits.mapv(|logit| f64::from(logit) - total.ln())
    };
    let rows = exact.outer_iter().map(log_softmax).zip(other.outer_iter().map(log_softmax));
    rows.map(|(p, q)| (p.exp() * (&p - &q)).sum()).collect()
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[track_caller]
pub(crate) fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = outcome else { panic!("it succeeded, instead of saying {words:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}
