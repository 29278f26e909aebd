//! LFM2-VL's views at the published settings, and its unusual configs.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::family::ImageOptions;
use crate::image::RgbImage;
use crate::tests::models::parity::check_against_oracle;
use crate::tests::support::*;
use crate::{Backend, ErrorKind};

/// The processor's defaults are the published settings.
fn published(processor: Value) -> Edited {
    Edited::of("lfm2_vl")
        .json("config.json", |config| config["vision_config"]["patch_size"] = json!(16))
        .with("preprocessor_config.json", processor.to_string())
}

#[test]
fn layouts_are_those_of_transformers() {
    #[derive(Deserialize)]
    struct Recorded {
        size: (u32, u32),
        grid: (u32, u32),
        whole: (u32, u32),
    }
    let embedder = description_of(published(json!({ "resample": 2 }))).embedder;
    let recorded: Vec<Recorded> =
        read_json(&in_repository("tests/references/lfm2-vl-layouts.json"));
    assert!(recorded.len() > 150);
    for Recorded { size, grid, whole } in recorded {
        let layout = embedder.vision().unwrap().lay_out(size, &ImageOptions::default()).unwrap();
        let tiles = if grid == (1, 1) { 0 } else { grid.0 * grid.1 };
        let expected = [vec![(512, 512); tiles as usize], vec![whole]].concat();
        let views = Vec::from_iter(layout.views.iter().map(|view| (view.width, view.height)));
        assert_eq!((layout.grid, views), (grid, expected), "{size:?}");
    }
}

#[test]
fn pixels_are_those_of_torchvision() {
    #[derive(Deserialize)]
    struct Recorded {
        size: (u32, u32),
        resample: u32,
        crc32: Vec<u32>,
    }
    let recorded: Vec<Recorded> = read_json(&in_repository("tests/references/lfm2-vl-pixels.json"));
    assert!(!recorded.is_empty());
    for Recorded { size, resample, crc32 } in recorded {
        let levels = (0..u64::from(size.0 * size.1 * 3)).map(|at| (at * at % 251) as u8);
        let image = RgbImage::from_raw(size.0, size.1, levels.collect()).unwrap();
        let embedder = description_of(published(json!({ "resample": resample }))).embedder;
        let vision = embedder.vision().unwrap();
        let views = vision.cut(&image, &vision.lay_out(size, &ImageOptions::default()).unwrap());
        let ours = Vec::from_iter(views.iter().map(|view| crc32fast::hash(view)));
        assert_eq!(ours, crc32, "{size:?} with filter {resample}");
    }
}

/// transformers fails on these.
#[test]
fn a_strip_is_squeezed_into_the_longest_view() {
    let embedder = description_of(published(json!({ "resample": 2 }))).embedder;
    for size in [(2000, 1), (20, 900_000)] {
        let layout = embedder.vision().unwrap().lay_out(size, &ImageOptions::default()).unwrap();
        assert_eq!(layout.views.last().unwrap().tokens, 256, "{size:?}");
    }
}

#[test]
fn blocks_after_the_feature_layer_may_be_left_out() {
    let with_a_third_block = |feature_layer: i32| {
        Edited::of("lfm2_vl").json("config.json", |config| {
            config["vision_config"]["num_hidden_layers"] = json!(3);
            config["vision_feature_layer"] = json!(feature_layer);
        })
    };
    check_against_oracle(&load_exact(with_a_third_block(-2), Backend::Auto), "lfm2_vl");
    let outcome = crate::Model::load(with_a_third_block(-1), &Default::default());
    assert_fails(outcome, ErrorKind::InvalidModel, &["encoder.layers.2"]);
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    for (key, value) in [
        ("encoder_patch_size", 14),
        ("downsample_factor", 4),
        ("tile_size", 500),
        ("min_tiles", 11),
    ] {
        let outcome = inspect(published(json!({ key: value })), &[], json!({}));
        assert_fails(outcome, ErrorKind::InvalidModel, &[key]);
    }
    let key = "use_image_special_tokens";
    let bare = Edited::of("lfm2_vl").json("processor_config.json", |all| all[key] = json!(false));
    assert_fails(inspect(bare, &[], json!({})), ErrorKind::UnsupportedModel, &[key]);
}
