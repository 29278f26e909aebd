//! Each kind of video prompt against transformers, as `tools/fixtures/videos/answers.py` records it.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use crate::tests::models::exports::exports;
use crate::tests::models::parity::{EXACT, QUANTISED};
use crate::tests::support::cases::{self, Case, Tensors};
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Model, Video};

on_each_engine!(
    clips_match_the_oracle,
    clips_match_the_oracle_in_exports,
    clips_stay_near_the_oracle_in_int8,
    a_folder_of_an_earlier_release_shows_a_clip_or_says_to_prepare_again,
);

/// The checkpoints that have expectations for clips.
fn families() -> Vec<&'static str> {
    let mut names = cases::families();
    names.retain(|name| folder_of(name).is_dir());
    assert_eq!(names.len(), fixture("videos").read_dir().unwrap().count());
    names
}

fn folder_of(family: &str) -> PathBuf {
    fixture("videos").join(family)
}

/// A checkpoint or an export, with the settings for clips that the oracle had.
fn with_settings(model: &str, family: &str) -> Edited {
    let mut copy = Edited::of(model);
    // Those that an exporter saved would come first.
    if copy.as_ref().join("video_preprocessor_config.json").is_file() {
        copy = copy.without("video_preprocessor_config.json");
    }
    if copy.as_ref().join("processor_config.json").is_file() {
        copy = copy.json("processor_config.json", |config| config["video_processor"] = json!(null));
    }
    copy_folder(&folder_of(family), copy.as_ref());
    copy
}

fn cases_of(family: &str) -> Vec<Case> {
    cases::of_fixture(&format!("videos/{family}"))
}

fn check(model: &Model, family: &str) {
    let tensors = Tensors::of_fixture(&format!("videos/{family}"));
    for case in cases_of(family) {
        let name = format!("{family} {}", case.name);
        let plan = plan(model, &case.messages(), &case.options().for_plan());
        assert_eq!(plan.ids, case.prompt_token_ids, "{name}");
        assert_eq!(plan.positions, tensors.matrix::<i64>(&case, "positions").unwrap(), "{name}");
        assert_eq!(plan.warnings, [], "{name}");
        let logits = logits_along(model, &plan, &case.token_ids);
        assert_close(&logits, &tensors.matrix(&case, "logits").unwrap(), EXACT, &name);
    }
}

fn clips_match_the_oracle(backend: Backend) {
    for family in families() {
        let folder = with_settings(family, family);
        let model = load_exact(&folder, backend);
        check(&model, family);
        cases_of(family)[0].check(&model, EXACT);
    }
}

fn clips_match_the_oracle_in_exports(backend: Backend) {
    let exports = Vec::from_iter(exports(backend).filter(|(name, _)| folder_of(name).is_dir()));
    assert!(!exports.is_empty());
    for (family, export) in exports {
        let folder = with_settings(export.to_str().unwrap(), family);
        check(&load_exact(&folder, Backend::Auto), family);
    }
}

/// Through a prepared folder, which has to keep the settings for clips.
fn clips_stay_near_the_oracle_in_int8(backend: Backend) {
    let ((precision, bound), family) = (QUANTISED[0], "qwen3_vl");
    let folder = tempfile::tempdir().unwrap();
    crate::prepare(with_settings(family, family), &folder, &load_options(backend, precision))
        .unwrap();
    let model = Model::load(&folder, &LoadOptions::default()).unwrap();
    let tensors = Tensors::of_fixture(&format!("videos/{family}"));
    let divergences = cases_of(family).into_iter().flat_map(|case| {
        let plan = plan(&model, &case.messages(), &case.options().for_plan());
        let logits = logits_along(&model, &plan, &case.token_ids);
        kl_divergences(&tensors.matrix(&case, "logits").unwrap(), &logits)
    });
    let divergence = mean(&Vec::from_iter(divergences));
    assert!(divergence > 1e-7 && divergence < bound, "{divergence}");
}

fn a_folder_of_an_earlier_release_shows_a_clip_or_says_to_prepare_again(backend: Backend) {
    let load = |family: &str| {
        let name = format!("prepared/format-1/{family}-{}", backend.engine().unwrap().key());
        Model::load(fixture(&name), &LoadOptions::default()).unwrap()
    };
    let (model, case) = (load("internvl_native"), &cases_of("internvl_native")[0]);
    let plan = plan(&model, &case.messages(), &case.options().for_plan());
    let exact = Tensors::of_fixture("videos/internvl_native").matrix(case, "logits").unwrap();
    let divergence = mean(&kl_divergences(&exact, &logits_along(&model, &plan, &case.token_ids)));
    assert!(divergence < QUANTISED[0].1, "{divergence}");

    let (model, briefly) = (load("qwen2_vl"), options(json!({ "max_new_tokens": 1 })));
    let outcome = model.generate(&case.messages(), &briefly).and_then(|answer| answer.finish());
    assert_fails(outcome, ErrorKind::UnsupportedModel, &["prepare the model again"]);
}

/// The tiny checkpoints' own templates have no branch for clips, as those in GGUF files may not.
#[test]
fn a_template_that_knows_no_clips_gives_the_same_prompt() {
    for family in families() {
        let mut folder = with_settings(family, family);
        for name in ["chat_template.json", "chat_template.jinja"] {
            if let Ok(own) = std::fs::read(fixture(family).join(name)) {
                folder = folder.with(name, own);
            }
        }
        let (description, case) = (description_of(&folder), &cases_of(family)[0]);
        let (messages, options) = (case.messages(), case.options().for_plan());
        let plan = description.embedder.plan(&description.tokenizer, &messages, &options).unwrap();
        assert_eq!(plan.ids, case.prompt_token_ids, "{family}");
    }
}

#[derive(Debug, Deserialize)]
struct BlankClip {
    frames: u32,
    fps: f64,
    size: (u32, u32),
    video_fps: f64,
    /// Checksums of lists of i64.
    taken: u32,
    ids: u32,
    positions: u32,
}

#[test]
fn clips_of_any_length_rate_and_size_get_the_oracles_frames_and_prompt() {
    let checksum = |values: Vec<i64>| crc32fast::hash(bytemuck::cast_slice(&values));
    let records =
        families().into_iter().map(|it| (it, folder_of(it).join("expected-prompts.json")));
    let records = Vec::from_iter(records.filter(|(_, path)| path.is_file()));
    assert!(!records.is_empty());
    for (family, path) in records {
        let folder = with_settings(family, family).json("config.json", |config| {
            let text =
                if config["text_config"].is_null() { config } else { &mut config["text_config"] };
            text["max_position_embeddings"] = 100_000.into();
        });
        let description = description_of(&folder);
        for clip in read_json::<Vec<BlankClip>>(&path) {
            let frame = blank(clip.size.0, clip.size.1);
            let frames = (0..clip.frames).map(|at| (frame.clone(), f64::from(at) / clip.fps));
            let video = Video::from_frames(frames).unwrap();
            let asked = json!({ "video_fps": clip.video_fps, "max_video_tokens": 1_000_000 });
            let (embedder, options) = (&description.embedder, options(asked).for_plan());
            let shots = embedder.lay_out_clip(&video, &options).unwrap().shots;
            let taken = Vec::from_iter(shots.iter().flat_map(|it| &it.frames).map(|&it| it as i64));
            assert_eq!(checksum(taken.clone()), clip.taken, "{family} {clip:?} {taken:?}");

            let question = [watching(video, "What happens?")];
            let plan = embedder.plan(&description.tokenizer, &question, &options).unwrap();
            let ids = plan.ids.iter().map(|&id| i64::from(id)).collect();
            assert_eq!(checksum(ids), clip.ids, "{family} {clip:?}");
            let positions = plan.positions.iter().copied().collect();
            assert_eq!(checksum(positions), clip.positions, "{family} {clip:?}");
        }
    }
}

#[test]
fn a_fault_in_the_settings_for_clips_spares_pictures_and_the_fingerprint() {
    let folder = Edited::of("qwen3_vl").with("video_preprocessor_config.json", r#"{"fps": "two"}"#);
    let case = &cases_of("qwen3_vl")[0];
    let outcome = inspect(&folder, &case.messages(), json!({}));
    assert_fails(outcome, ErrorKind::InvalidModel, &["fps", "video_preprocessor_config.json"]);
    assert!(inspect(&folder, &[about(blank(24, 24), "")], json!({})).is_ok());
    let without = Edited::of("qwen3_vl").without("video_preprocessor_config.json");
    let [one, other] = [&folder, &without].map(|it| load_exact(it, Backend::Auto).fingerprint());
    assert_eq!(one.unwrap(), other.unwrap());
}
