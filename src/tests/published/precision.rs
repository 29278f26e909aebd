//! How far quantised graphs are from `f32` on real weights. `--nocapture` shows the figures.

use std::path::Path;
use std::sync::LazyLock;

use half::bf16;
use ndarray::Array2;
use serde_json::json;

use crate::family::PlanOptions;
use crate::tests::published::real_models::{SMOLLM2, SMOLVLM, snapshot_of};
use crate::tests::support::*;
use crate::{Backend, Image, LoadOptions, Message, Model, Precision};

/// The mean KL divergence for each answer token that `int8` promises.
pub(crate) const INT8_BOUND: f64 = 0.01;
const ANSWER_TOKENS: usize = 64;

/// The tests take the first half, which has the worst; with `OCELLI_ALL_PICTURES`, all of them.
const PICTURES: [&str; 6] = [
    "examples/receipt.png",
    "tests/pictures/landscape.jpg",
    "tests/pictures/window.png",
    "tests/pictures/chart.png",
    "tests/pictures/shapes.png",
    "tests/pictures/sign.png",
];
const QUESTIONS: [&str; 5] = [
    "Explain how a rainbow forms.",
    "Write a Python function that reverses a list.",
    "Give me three tips for a job interview.",
    "Who was Marie Curie?",
    "Write a short poem about the sea.",
];

/// A greedy `f32` answer, with the logits of each of its tokens.
pub(crate) struct Exact {
    name: &'static str,
    question: Message,
    answer: Vec<u32>,
    logits: Array2<f32>,
}

pub(crate) static ABOUT_PICTURES: LazyLock<Vec<Exact>> = LazyLock::new(|| {
    let count = if std::env::var_os("OCELLI_ALL_PICTURES").is_some() { 6 } else { 3 };
    exact_answers(SMOLVLM, descriptions(&PICTURES[..count]))
});

fn descriptions(pictures: &[&'static str]) -> Vec<(&'static str, Message)> {
    let ask =
        |path| about(Image::open(in_repository(path)).unwrap(), "Describe this image in detail.");
    pictures.iter().map(|&path| (path, ask(path))).collect()
}

pub(crate) static ABOUT_TEXT: LazyLock<Vec<Exact>> =
    LazyLock::new(|| exact_answers(SMOLLM2, QUESTIONS.map(|text| (text, user(text)))));

pub(crate) fn exact_answers(
    model: impl AsRef<Path>,
    questions: impl IntoIterator<Item = (&'static str, Message)>,
) -> Vec<Exact> {
    let model = load_exact(model, Backend::Auto);
    let exact = |(name, question): (_, Message)| {
        let options = json!({ "max_new_tokens": ANSWER_TOKENS, "temperature": 0 });
        let answer = ask(&model, std::slice::from_ref(&question), options).token_ids;
        Exact { name, logits: logits(&model, &question, &answer), question, answer }
    };
    questions.into_iter().map(exact).collect()
}

fn logits(model: &Model, question: &Message, answer: &[u32]) -> Array2<f32> {
    logits_along(
        model,
        &plan(model, std::slice::from_ref(question), &PlanOptions::default()),
        answer,
    )
}

/// The mean over all the answers' tokens, with `model` made to give the same answers.
pub(crate) fn divergence(title: &str, model: &Model, references: &[Exact]) -> f64 {
    let (mut all, mut each) = (Vec::new(), Vec::new());
    for Exact { name, question, answer, logits: exact } in references {
        let divergences = kl_divergences(exact, &logits(model, question, answer));
        each.push(format!("  {:.4} {name}", mean(&divergences)));
        all.extend(divergences);
    }
    println!("KL {:.4} over {} tokens: {title}\n{}", mean(&all), all.len(), each.join("\n"));
    mean(&all)
}

fn divergences(options: &LoadOptions) -> [f64; 2] {
    let (_cores, LoadOptions { backend, precision, onnx_properties, .. }) = (all_cores(), options);
    [(SMOLVLM, &ABOUT_PICTURES), (SMOLLM2, &ABOUT_TEXT)].map(|(name, references)| {
        let title = format!("{name}, {backend:?}, {precision:?} {onnx_properties:?}");
        divergence(&title, &Model::load(name, options).unwrap(), references)
    })
}

/// One line of JSON for each model and backend, with the picture that the benchmark asks about.
#[test]
#[ignore = "the benchmark runs it, and names the picture in OCELLI_KL_PICTURE"]
fn by_hand_divergence_for_the_benchmark() {
    let picture = Image::open(folder_from("OCELLI_KL_PICTURE")).unwrap();
    let question = about(picture, "Describe this image in detail.");
    let about_picture = exact_answers(SMOLVLM, [("the picture", question)]);
    let models =
        [("SmolVLM-256M", SMOLVLM, &about_picture), ("SmolLM2-135M", SMOLLM2, &ABOUT_TEXT)];
    for (title, name, references) in models {
        for backend in [Backend::Auto, Backend::Onnx, Backend::OpenVino] {
            let model = Model::load(name, &load_options(backend, Precision::Int8)).unwrap();
            let (kl, backend) = (divergence(title, &model, references), format!("{backend:?}"));
            println!("{}", json!({ "model": title, "backend": backend.to_lowercase(), "kl": kl }));
            assert!(kl <= INT8_BOUND, "{kl}");
        }
    }
    let narrow = Model::load(SMOLLM2, &load_options(Backend::Auto, Precision::Int4)).unwrap();
    let kl = divergence("int4", &narrow, &ABOUT_TEXT);
    println!("{}", json!({ "model": "SmolLM2-135M", "backend": "int4", "kl": kl }));
}

#[cfg(feature = "onnx")]
#[test]
#[ignore = "takes minutes, to measure figures for the manual"]
fn by_hand_onnx_keeps_the_kl_bound_with_the_other_operators() {
    for kernels in
        crate::kernels::InstructionSet::available().skip(1).map(|set| set.name()).chain(["off"])
    {
        let mut options = load_options(Backend::Onnx, Precision::Int8);
        options.onnx_properties.insert("ocelli.kernels".into(), kernels.into());
        assert!(divergences(&options).iter().all(|&divergence| divergence <= INT8_BOUND));
    }
}

on_each_engine!(
    #[ignore = "downloads a model"]
    int8_keeps_the_kl_bound,
    #[ignore = "downloads a model"]
    outliers_in_the_towers_norms_keep_the_kl_bound,
    #[ignore = "takes a minute, to measure a figure for the manual"]
    by_hand_int4_loses_no_more_than_the_manual_says,
);

fn int8_keeps_the_kl_bound(backend: Backend) {
    for divergence in divergences(&load_options(backend, Precision::Int8)) {
        assert!(divergence <= INT8_BOUND, "{divergence}");
    }
}

/// SmolVLM with one view for each picture, which keeps the test short.
fn smolvlm_with_one_view() -> Edited {
    Edited::of(snapshot_of(SMOLVLM).to_str().unwrap())
        .json("preprocessor_config.json", |config| config["size"]["longest_edge"] = json!(512))
}

/// Makes eight channels of each of the tower's norms 64 times as large, and the columns that read
/// them as much smaller. In `f32` that changes nothing.
fn with_outliers(model: Edited) -> Edited {
    const WIDTH: usize = 768;
    let factor = |name: &str| {
        let reads_a_norm = ["q_proj", "k_proj", "v_proj", "fc1", "modality_projection.proj"];
        if name.contains("text_model") {
            None
        } else if name.contains("norm") {
            Some(64.0)
        } else {
            reads_a_norm
                .iter()
                .any(|it| name.ends_with(&format!("{it}.weight")))
                .then_some(1.0 / 64.0)
        }
    };
    model.tensors("model.safetensors", |tensors| {
        for (name, (dtype, _, bytes)) in tensors {
            let Some(factor) = factor(name) else { continue };
            assert_eq!(*dtype, safetensors::Dtype::BF16);
            for value in bytes.as_chunks_mut().0.iter_mut().skip(5).step_by(WIDTH / 8) {
                *value =
                    bf16::from_f32(bf16::from_le_bytes(*value).to_f32() * factor).to_le_bytes();
            }
        }
    })
}

fn outliers_in_the_towers_norms_keep_the_kl_bound(backend: Backend) {
    static WITHOUT: LazyLock<Vec<Exact>> =
        LazyLock::new(|| exact_answers(smolvlm_with_one_view(), descriptions(&PICTURES[..3])));
    let (_cores, folder) = (all_cores(), with_outliers(smolvlm_with_one_view()));
    let model = Model::load(&folder, &load_options(backend, Precision::Int8)).unwrap();
    let divergence = divergence(&format!("outliers, {backend:?}"), &model, &WITHOUT);
    assert!(divergence <= INT8_BOUND, "{divergence}");
}

fn by_hand_int4_loses_no_more_than_the_manual_says(backend: Backend) {
    for divergence in divergences(&load_options(backend, Precision::Int4)) {
        assert!(divergence < if backend == Backend::Onnx { 0.05 } else { 0.2 }, "{divergence}");
    }
}
