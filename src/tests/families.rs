//! What is particular to some families, and what must hold on all of them.

use serde_json::{Value, json};

use super::cases;
use super::parity::{EXACT, FAMILIES};
use super::sessions::ask_as_if_fresh;
use super::support::*;
use crate::backend::RowStep;
use crate::family::{Embedding, PlanOptions};
use crate::{Backend, Cancel, ErrorKind, Message, Model, Precision, Role};

on_each_engine!(
    thin_and_tiny_pictures_are_answered_or_refused_with_their_size,
    three_axis_positions_hold_through_chunks_and_later_turns,
    a_session_starts_over_when_the_rotary_frequencies_change,
);

fn families_with_vision() -> impl Iterator<Item = &'static str> {
    let sees = |name: &&str| {
        inspect(fixture(name), &[], json!({})).unwrap()["image_placeholder"].is_string()
    };
    FAMILIES.iter().copied().filter(sees)
}

fn thin_and_tiny_pictures_are_answered_or_refused_with_their_size(backend: Backend) {
    for name in families_with_vision() {
        let model = Model::load(fixture(name), &load_options(backend, Precision::Int8)).unwrap();
        for (width, height) in [(1, 1), (22, 3), (3, 22), (257, 27), (5000, 1), (1, 5000)] {
            let options = options(json!({ "max_new_tokens": 1, "ignore_eos": true }));
            let answer = model.generate(&[about(blank(width, height), "Well?")], &options);
            if name.starts_with("qwen2_vl") && width * height == 5000 {
                assert_fails(answer, ErrorKind::InvalidImage, &[&format!("{width}x{height}")]);
            } else {
                assert_eq!(answer.unwrap().finish().unwrap().token_ids.len(), 1, "{name}");
            }
        }
    }
}

#[test]
fn max_image_tokens_bounds_every_family() {
    for name in families_with_vision() {
        for (width, height) in [(640, 480), (30, 20), (1990, 10), (100, 1500)] {
            let question = [about(blank(width, height), "")];
            let cost = |most: Option<u64>| {
                let report =
                    inspect(fixture(name), &question, json!({ "max_image_tokens": most })).unwrap();
                let views = report["images"][0]["views"].as_array().unwrap().iter();
                views.map(|view| view["tokens"].as_u64().unwrap()).sum::<u64>()
            };
            assert_eq!(cost(Some(100_000)), cost(None), "{name}");
            for most in [16, 17, 33, 50] {
                assert!((1..=most).contains(&cost(Some(most))), "{name} {width}x{height} {most}");
            }
        }
    }
}

#[test]
fn a_raw_prompt_with_the_familys_placeholder_gives_the_chats_ids() {
    let chat_ml = |user: &str| {
        format!(
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n<|im_start|>assistant\n"
        )
    };
    for (name, raw) in [
        ("qwen2_vl", chat_ml("<|vision_start|><|image_pad|><|vision_end|>Q")),
        ("minicpmv", chat_ml("(<image>./</image>)\nQ")),
        ("nvlm_d", chat_ml("<image>\nQ")),
        ("internvl_native", chat_ml("<IMG_CONTEXT>\nQ")),
        ("internvl_phi3", "<|system|>\nS<|end|><|user|>\n<image>\nQ<|end|><|assistant|>\n".into()),
    ] {
        let chat = [Message::new(Role::System).text("S"), about(picture("sign.png"), "Q")];
        let raw = ids(fixture(name), &[about(picture("sign.png"), &raw)], json!({ "raw": true }));
        assert_eq!(raw, ids(fixture(name), &chat, json!({})), "{name}");
    }
}

#[test]
fn a_stray_feature_token_in_a_raw_prompt_gets_no_features() {
    let model = load_exact(fixture("minicpmv"), Backend::Auto);
    let options = options(json!({ "raw": true, "use_image_id": false }));
    let plan = plan(&model, &[about(blank(8, 8), "<unk>(<image>./</image>)")], &options.for_plan());
    assert_eq!(
        Vec::from_iter(plan.spans.iter().map(|span| (span.tokens.start, span.tokens.end))),
        [(2, 6)]
    );
}

#[test]
fn internvl_2_5_has_its_own_template() {
    let folder = Edited::of("internvl_qwen2")
        .json("config.json", |config| config["template"] = json!("internvl2_5"));
    for case in cases::read(&fixture("internvl_qwen2/expected-internvl2_5.json")) {
        assert_eq!(
            ids(&folder, &case.messages(), json!({})),
            case.prompt_token_ids,
            "{}",
            case.name
        );
    }
}

#[test]
fn minicpm_o_is_minicpm_v_for_pictures_and_other_versions_are_refused() {
    let edited = |version: Value| {
        Edited::of("minicpmv").json("config.json", |config| {
            config["model_type"] = json!("minicpmo");
            config["version"] = version;
        })
    };
    cases::of_fixture("minicpmv")[2].check(&load_exact(edited(json!("2.6")), Backend::Auto), EXACT);
    assert_fails(
        inspect(edited(json!(4.5)), &[], json!({})),
        ErrorKind::UnsupportedModel,
        &["4.5", "2.6"],
    );
}

#[test]
fn an_image_option_that_a_family_would_ignore_is_refused() {
    let outcome =
        inspect(fixture("qwen2_vl"), &[about(blank(9, 9), "")], json!({ "max_slice_nums": 1 }));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["max_slice_nums", "max_image_tokens"]);
}

fn three_axis_positions_hold_through_chunks_and_later_turns(backend: Backend) {
    let model = load_exact(fixture("qwen2_vl"), backend);
    let (session, first) = (model.session().unwrap(), about(picture("sign.png"), "What is it?"));
    let reply = Message::new(Role::Assistant).text("A sign.");
    let longer = [first.clone(), reply, about(picture("window.png"), "And this?")];
    ask_as_if_fresh(&model, &session, &[first]);
    assert!(ask_as_if_fresh(&model, &session, &longer) > 40);
    ask_as_if_fresh(&model, &session, &[user("No picture now.")]);

    let plan = plan(&model, &longer, &PlanOptions::default());
    let mut embedding =
        Embedding::new(&*model.0.description.embedder, &model.0.networks.encoders, &plan);
    let mut state = model.0.networks.decoder.new_state().unwrap();
    let inside = plan.spans[1].tokens.start + 3;
    let [_, logits] = [0..inside, inside..plan.ids.len()].map(|range| {
        let inputs = embedding.embed(range, &Cancel::new()).unwrap();
        state.step(&[RowStep { inputs: &inputs, logits: 1 }], &Cancel::new()).unwrap()
    });
    assert_close(
        &logits,
        &logits_along(&model, &plan, &[0]),
        EXACT,
        "a chunk that ends in a picture",
    );
}

fn a_session_starts_over_when_the_rotary_frequencies_change(backend: Backend) {
    let model = load_exact(fixture("phi3"), backend);
    let session = model.session().unwrap();
    let (short, long) = ([user("the sum")], [user(&"the sum ".repeat(20))]);
    let reused = [&short, &long, &long, &short]
        .map(|messages| ask_as_if_fresh(&model, &session, messages) > 0);
    assert_eq!(reused, [false, false, true, false]);
}

/// The figures follow from the formulas of each family's own code.
#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_configs_give_the_known_geometry_and_stop_sets() {
    let configs = folder_from("OCELLI_SHARED_DATA").join("../reference/model-configs");
    let nvlm = Edited::of("nvlm_d").json("config.json", |config| {
        config["force_image_size"] = json!(448);
        config["vision_config"]["patch_size"] = json!(14);
        config["llm_config"]["max_position_embeddings"] = json!(32_768);
    });
    let table = [
        ((300, 200), "546x364", "3x2", "3x2", "308x196 77"),
        ((448, 448), "448x448", "1x1", "1x1", "448x448 256"),
        ((640, 480), "518x392 2x1 364x546", "4x3", "3x2", "644x476 391"),
        ((1000, 1000), "448x448 2x2 448x448", "3x3", "2x2", "1008x1008 1296"),
        ((1920, 1080), "602x336 4x2 420x476", "4x2", "2x1", "1932x1092 2691"),
        ((500, 1500), "252x770 1x3 448x448", "1x3", "1x3", "504x1512 972"),
    ];
    let size = |view: &Value| format!("{}x{}", view["width"], view["height"]);
    let grid = |image: &Value| format!("{}x{}", image["grid"]["columns"], image["grid"]["rows"]);
    for ((width, height), sliced, twelve, six, native) in table {
        let image = |folder: &std::path::Path| {
            inspect(folder, &[about(blank(width, height), "")], json!({})).unwrap()["images"][0]
                .take()
        };
        let minicpm = image(&configs.join("MiniCPM-V-2_6"));
        let slices =
            minicpm["views"].get(1).map(|slice| format!(" {} {}", grid(&minicpm), size(slice)));
        assert_eq!(size(&minicpm["views"][0]) + &slices.unwrap_or_default(), sliced);
        for name in ["InternVL2-1B", "InternVL2-2B", "InternVL2-4B", "InternVL3-2B"] {
            assert_eq!(grid(&image(&configs.join(name))), twelve);
        }
        assert_eq!(grid(&image(nvlm.as_ref())), six);
        for name in ["Qwen2-VL-2B-Instruct", "Qwen2-VL-7B-Instruct"] {
            let view = &image(&configs.join(name))["views"][0];
            assert_eq!(format!("{} {}", size(view), view["tokens"]), native);
        }
    }
    for (name, stop_ids) in [
        ("MiniCPM-V-2_6", json!([151_643, 151_645])),
        ("InternVL2-1B", json!([151_645])),
        ("InternVL2-2B", json!([2, 92_542, 92_543])),
        ("InternVL2-4B", json!([2, 32_000, 32_007])),
        ("InternVL3-2B", json!([151_645])),
        ("Qwen2-VL-2B-Instruct-AWQ", json!([151_643, 151_645])),
        ("Qwen2-VL-2B-Instruct", json!([151_645])),
    ] {
        assert_eq!(
            inspect(configs.join(name), &[], json!({})).unwrap()["stop_token_ids"],
            stop_ids,
            "{name}"
        );
    }
}
