//! Qwen3.5 and MiniCPM-V 4.6, which is built on its decoder, as they were published.

use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::family::{ImageLayout, ImageOptions};
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{ErrorKind, LoadOptions, Model};

type Pair = (u32, u32);

/// As `tools/references/view_sizes.py` describes them.
#[derive(Deserialize)]
struct ViewSizes {
    size: Pair,
    minicpmv4_6: [Vec<Pair>; 3],
    qwen3_5: [Option<Pair>; 2],
}

fn recorded() -> Vec<ViewSizes> {
    let recorded: Vec<_> = read_json(&in_repository("tests/references/view-sizes.json"));
    assert!(recorded.len() > 100);
    recorded
}

fn sizes(layout: &ImageLayout) -> Vec<Pair> {
    layout.views.iter().map(|view| (view.width, view.height)).collect()
}

/// The processor's defaults are the published settings.
fn published_minicpm(mode: &str) -> Edited {
    let folder = Edited::of("minicpmv4_6").json("config.json", |config| {
        config["vision_config"]["patch_size"] = json!(14);
        config["downsample_mode"] = json!(mode);
    });
    folder.with("preprocessor_config.json", json!({ "downsample_mode": mode }).to_string())
}

#[test]
fn minicpms_views_are_those_of_transformers() {
    let settings = [("16x", None, 56), ("16x", Some(36), 56), ("4x", None, 28)];
    for (index, (mode, max_slice_nums, cell)) in settings.into_iter().enumerate() {
        let embedder = description_of(published_minicpm(mode)).embedder;
        let options = ImageOptions { max_slice_nums, ..ImageOptions::default() };
        for ViewSizes { size, minicpmv4_6, .. } in recorded() {
            let layout = embedder.vision().unwrap().lay_out(size, &options).unwrap();
            let (grid, views) = match minicpmv4_6[index][..] {
                [overview, grid, slice] => {
                    (grid, [vec![overview], vec![slice; (grid.0 * grid.1) as usize]].concat())
                }
                ref overview => ((1, 1), overview.to_vec()),
            };
            let tokens: u32 = views.iter().map(|view| view.0 / cell * (view.1 / cell)).sum();
            let ours = (layout.grid, sizes(&layout), layout.tokens() as u32);
            assert_eq!(ours, (grid, views, tokens), "{size:?} {mode} {max_slice_nums:?}");
        }
    }
}

#[test]
fn minicpm_drops_slices_and_then_shrinks_the_overview() {
    let embedder = description_of(published_minicpm("16x")).embedder;
    let within = |most: usize| {
        let options = ImageOptions { max_image_tokens: Some(most), ..ImageOptions::default() };
        sizes(&embedder.vision().unwrap().lay_out((1344, 672), &options).unwrap())
    };
    // The overview is 11 by 6 cells, and a square slice 8 by 8.
    assert_eq!(within(66 + 2 * 64), [(616, 336), (448, 448), (448, 448)]);
    assert_eq!(within(66 + 2 * 64 - 1), [(616, 336)]);
    assert_eq!(within(32), [(448, 224)]);
    assert_eq!(within(1), [(56, 56)]);
}

#[test]
fn qwens_view_is_that_of_transformers_within_a_bound_and_without() {
    let folder = Edited::of("qwen3_5")
        .json("config.json", |config| config["vision_config"]["patch_size"] = json!(16))
        .json("preprocessor_config.json", |processor| {
            processor["size"] = json!({ "shortest_edge": 65_536, "longest_edge": 16_777_216 });
        });
    let embedder = description_of(folder).embedder;
    for ViewSizes { size, qwen3_5, .. } in recorded() {
        for (max_image_tokens, expected) in [Some(1024), None].into_iter().zip(qwen3_5) {
            let options = ImageOptions { max_image_tokens, ..ImageOptions::default() };
            let layout = embedder.vision().unwrap().lay_out(size, &options);
            assert_eq!(layout.ok().map(|it| sizes(&it)[0]), expected, "{size:?}");
        }
    }
}

#[test]
fn a_fine_tune_whose_prefixes_are_nested_gives_the_same_answers() {
    let nested = |name: String| {
        let thrice = "model.language_model.language_model.language_model";
        name.replace("model.language_model", thrice)
            .replace("model.visual", "model.language_model.visual")
    };
    const WEIGHTS: &str = "model.safetensors-00001-of-00001.safetensors";
    let index = fs::read_to_string(fixture("qwen3_5/model.safetensors.index.json")).unwrap();
    let folder = Edited::of("qwen3_5").with("model.safetensors.index.json", nested(index)).tensors(
        WEIGHTS,
        |all| {
            *all = std::mem::take(all).into_iter().map(|(name, it)| (nested(name), it)).collect();
        },
    );
    super::parity::check_against_oracle(&load_exact(folder, crate::Backend::Auto), "qwen3_5");
}

#[test]
fn both_stop_at_either_end_token_without_a_generation_config() {
    let minicpm = Edited::of("minicpmv4_6").without("generation_config.json");
    for folder in [Edited::of("qwen3_5"), minicpm] {
        let tokenizer = tokenizer_of(&folder);
        let ends = ["<|endoftext|>", "<|im_end|>"].map(|token| tokenizer.id(token).unwrap());
        assert_eq!(inspect(&folder, &[], json!({})).unwrap()["stop_token_ids"], json!(ends));
    }
}

#[test]
fn a_vocabulary_without_tokenizer_json_takes_the_configs_word_pattern() {
    let model = read_json::<Value>(&fixture("qwen3_5/tokenizer.json"))["model"].take();
    let merges = Vec::<[String; 2]>::deserialize(&model["merges"]).unwrap();
    let folder = Edited::of("qwen3_5")
        .without("tokenizer.json")
        .with("vocab.json", model["vocab"].to_string())
        .with("merges.txt", Vec::from_iter(merges.iter().map(|pair| pair.join(" "))).join("\n"));
    let case = cases::of_fixture("qwen3_5").into_iter().find(|case| case.name == "marks").unwrap();
    assert_eq!(ids(&folder, &case.messages(), json!({})), case.prompt_token_ids);

    let as_qwen2 = folder.json("tokenizer_config.json", |it| it["pretokenize_regex"] = Value::Null);
    assert_ne!(ids(&as_qwen2, &case.messages(), json!({})), case.prompt_token_ids);
}

#[test]
fn exports_are_refused() {
    for family in ["qwen3_5", "minicpmv4_6"] {
        for export in ["exports/qwen3_vl-openvino", "exports/qwen2_vl-onnx"] {
            let own = |file: &str| fs::read(fixture(family).join(file)).unwrap();
            let folder = ["config.json", "preprocessor_config.json"]
                .into_iter()
                .fold(Edited::of(export), |folder, file| folder.with(file, own(file)));
            let outcome = Model::load(folder, &LoadOptions::default());
            assert_fails(outcome, ErrorKind::UnsupportedModel, &["export", "safetensors"]);
        }
    }
}

#[test]
fn what_cannot_be_run_is_refused_by_name() {
    use ErrorKind::{InvalidModel, UnsupportedModel};
    let refusal = |family, section: &str, key: &str, value| {
        let folder = Edited::of(family)
            .json("config.json", |config| config.pointer_mut(section).unwrap()[key] = value);
        inspect(folder, &[], json!({}))
    };
    for (section, kind) in [("", "qwen3_5_moe"), ("/text_config", "qwen3_5_moe_text")] {
        let outcome = refusal("qwen3_5", section, "model_type", json!(kind));
        assert_fails(outcome, UnsupportedModel, &[kind]);
    }
    for (section, key, value, kind) in [
        ("", "merger_times", json!(2), UnsupportedModel),
        ("", "merge_kernel_size", json!([1, 4]), UnsupportedModel),
        ("/vision_config", "window_kernel_size", json!([4, 4]), UnsupportedModel),
        ("", "drop_vision_last_layer", json!(true), UnsupportedModel),
        ("", "downsample_mode", json!("64x"), UnsupportedModel),
        // The processor's is another.
        ("", "downsample_mode", json!("4x"), InvalidModel),
        ("", "insert_layer_id", json!(3), InvalidModel),
        ("", "insert_layer_id", json!(-1), InvalidModel),
    ] {
        assert_fails(refusal("minicpmv4_6", section, key, value), kind, &[key]);
    }
}

#[test]
fn minicpms_whole_processor_has_the_last_word_on_image_ids() {
    let question = [about(blank(9, 9), "")];
    let folder =
        Edited::of("minicpmv4_6").with("processor_config.json", r#"{"use_image_id": false}"#);
    let without = ids(fixture("minicpmv4_6"), &question, json!({ "use_image_id": false }));
    assert_eq!(ids(&folder, &question, json!({})), without);
    assert_eq!(ids(&folder, &question, json!({ "use_image_id": true })).len(), without.len() + 3);
}
