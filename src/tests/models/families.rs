//! What is particular to some families, and what must hold on all of them.

use ndarray::Array2;
use serde_json::{Value, json};

use crate::backend::RowStep;
use crate::family::{Plan, PlanOptions};
use crate::pipeline::scheduler::{CHUNK, KvRows};
use crate::tests::models::parity::EXACT;
use crate::tests::requests::sessions::ask_as_if_fresh;
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{Backend, Cancel, ErrorKind, Message, Model, Precision, Role};

on_each_engine!(
    thin_and_tiny_pictures_are_answered_or_refused_with_their_size,
    chunks_and_later_turns_give_the_logits_of_one_step,
    batches_beams_and_constraints_work_on_every_family,
    a_session_starts_over_when_the_rotary_frequencies_change,
);

pub(crate) fn families_with_vision() -> impl Iterator<Item = &'static str> {
    let sees = |name: &&str| {
        inspect(fixture(name), &[], json!({})).unwrap()["image_placeholder"].is_string()
    };
    cases::families().into_iter().filter(sees)
}

fn thin_and_tiny_pictures_are_answered_or_refused_with_their_size(backend: Backend) {
    for name in families_with_vision() {
        let model = Model::load(fixture(name), &load_options(backend, Precision::Int8)).unwrap();
        for (width, height) in [(1, 1), (22, 3), (3, 22), (257, 27), (5000, 1), (1, 5000)] {
            let options = options(json!({ "max_new_tokens": 1, "ignore_eos": true }));
            let answer = model.generate(&[about(blank(width, height), "Well?")], &options);
            if name.starts_with("qwen") && width * height == 5000 {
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
        ("qwen3_vl", chat_ml("<|vision_start|><|image_pad|><|vision_end|>Q")),
        (
            "gemma3",
            "<start_of_turn>user\nS\n\n<start_of_image>Q<end_of_turn>\n<start_of_turn>model\n"
                .into(),
        ),
        (
            "gemma4",
            "<bos><|turn>system\nS<turn|>\n<|turn>user\n<|image|>Q<turn|>\n<|turn>model\n".into(),
        ),
        ("llava_next", "S USER: <image>\nQ ASSISTANT:".into()),
        ("lfm2_vl", chat_ml("<image>Q")),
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
fn internvl_3_5_with_experts_or_a_router_is_refused_by_name() {
    let refused = |fixture: &str, edit: &dyn Fn(&mut Value), word: &str| {
        let folder = Edited::of(fixture).json("config.json", edit);
        assert_fails(inspect(folder, &[], json!({})), ErrorKind::UnsupportedModel, &[word]);
    };
    for (kind, template) in [("qwen3_moe", "internvl2_5"), ("gpt_oss", "internvl3_5_gpt_oss")] {
        let original = |config: &mut Value| {
            config["llm_config"]["model_type"] = json!(kind);
            config["template"] = json!(template);
        };
        let native = |config: &mut Value| config["text_config"]["model_type"] = json!(kind);
        refused("internvl3_5", &original, &format!("of type {kind:?}"));
        refused("internvl_native", &native, &format!("of type {kind:?}"));
    }
    refused("internvl3_5", &|config| config["flash_mode"] = json!(true), "flash_mode");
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

/// Each family with vision from its safetensors, and from its export for this engine.
fn every_model(backend: Backend) -> impl Iterator<Item = (String, Model)> {
    let exports =
        crate::tests::models::exports::exports(backend).filter(|(family, _)| *family != "llama");
    let folders = families_with_vision().map(fixture).chain(exports.map(|(_, folder)| folder));
    folders.map(move |folder| (folder.display().to_string(), load_exact(folder, backend)))
}

fn logits_of_one_step(model: &Model, plan: &Plan) -> Array2<f32> {
    let (networks, cancel) = (&model.0.networks, Cancel::new());
    let inputs = embedded(model, plan).unwrap();
    let mut state = networks.decoder.new_state().unwrap();
    state.step(&[RowStep { inputs: &inputs, logits: 1 }], &cancel).unwrap()
}

fn chunks_and_later_turns_give_the_logits_of_one_step(backend: Backend) {
    // Its rotary frequencies change before the first chunk ends, which has a test of its own.
    for (name, model) in every_model(backend).filter(|(name, _)| !name.ends_with("phi3")) {
        let plan = |messages: &[Message]| plan(&model, messages, &PlanOptions::default());
        let opening = |filler: usize| {
            let question = about(picture("sign.png"), "What is it?");
            vec![Message::new(Role::System).text("7".repeat(filler)), question]
        };
        // A digit is a token, so this puts the first chunk's end two tokens into the picture.
        let first = opening(CHUNK - 1 - plan(&opening(1)).spans[0].tokens.start);
        let inside = &plan(&first).spans[0].tokens;
        assert!(inside.start < CHUNK && CHUNK < inside.end, "{name}: {inside:?}");
        let turn = |file: &str| {
            let reply = Message::new(Role::Assistant).text("A sign.");
            [first.clone(), vec![reply, about(picture(file), "And this?")]].concat()
        };

        let mut rows = KvRows::new(&model.0).unwrap();
        let mut reused = Vec::new();
        for messages in [first.clone(), turn("window.png"), turn("shapes.png"), vec![user("None")]]
        {
            let plan = plan(&messages);
            let (logits, cached_tokens) = logits_in(&mut rows, &model, &plan, &[0]);
            assert_close(&logits, &logits_of_one_step(&model, &plan), EXACT, &name);
            reused.push(cached_tokens > CHUNK);
        }
        assert_eq!(reused, [false, true, true, false], "{name}");
    }
}

fn batches_beams_and_constraints_work_on_every_family(backend: Backend) {
    for (name, model) in every_model(backend) {
        let sign = || picture("sign.png");
        let few = json!({ "max_new_tokens": 4, "logprobs": 0, "ignore_eos": true });
        let requests = [
            (about(sign(), "What is it?"), few.clone()),
            (user("No picture."), few.clone()),
            (about(sign(), "Which colour?"), json!({ "regex": "red|[0-9]{3}", "logprobs": 0 })),
            (user("And this?").image(picture("chart.png")), few),
        ];
        let mut batch = model.session().unwrap().batch().unwrap();
        for (message, values) in &requests {
            batch.add(std::slice::from_ref(message), &options(values.clone())).unwrap();
        }
        let answers = Vec::from_iter(batch);
        assert_eq!(answers.len(), requests.len(), "{name}");
        for (index, answer) in answers {
            let (message, values) = &requests[index];
            assert_same(
                &answer.unwrap(),
                &ask(&model, std::slice::from_ref(message), values.clone()),
            );
        }
        let beams = json!({ "num_beams": 2, "do_sample": false, "choice": ["a sign", "the rain"] });
        let text = ask(&model, &[about(sign(), "What is it?")], beams).text;
        assert!(["a sign", "the rain"].contains(&&*text), "{name}: {text}");
    }
}

#[test]
fn llava_next_takes_a_coarser_grid_and_then_the_overview_alone() {
    let cost = |most: usize| {
        let question = [about(blank(400, 300), "")];
        let report =
            inspect(fixture("llava_next"), &question, json!({ "max_image_tokens": most }))?;
        let views = report["images"][0]["views"].as_array().unwrap().iter();
        Ok(Vec::from_iter(views.map(|view| view["tokens"].as_u64().unwrap())))
    };
    // Tiles of 3x3 cells. The picture shows on 6x4 cells of a 2x2 grid, and on 4x3 of a 2x1 grid.
    // The overview's 9 tokens are counted with a newline for each row.
    assert_eq!(cost(37).unwrap(), [13, 6, 6, 6, 6]);
    assert_eq!(cost(36).unwrap(), [12, 6, 6]);
    assert_eq!(cost(10).unwrap(), [10]);
    assert_fails(cost(9), ErrorKind::InvalidArgument, &["at least 10"]);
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
