//! Tiny models with towers that llama.cpp's converters wrote, against PyTorch on their checkpoints.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::parity::{EXACT, QUANTISED, check_against_oracle, divergence_from_oracle};
use crate::checkpoint::{Checkpoint, Weights};
use crate::family::{Description, PlanOptions};
use crate::quantized::Quantized;
use crate::tests::support::cases::{self, Case, Tensors};
use crate::tests::support::gguf_file::{Field, GgufFile, Tensor};
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Message, Model, Precision, Result, Video, prepare};

const FAMILIES: [&str; 16] = [
    "gemma3",
    "gemma4",
    "internvl3_5",
    "internvl_internlm2",
    "internvl_native",
    "internvl_qwen2",
    "lfm2_vl",
    "llava",
    "llava_next",
    "minicpmv",
    "minicpmv4_6",
    "qwen2_5_vl",
    "qwen2_vl",
    "qwen3_5",
    "qwen3_vl",
    "smolvlm",
];
const TEMPLATE: &str = "tokenizer.chat_template";

on_each_engine!(
    f32_matches_the_oracle,
    the_default_precision_stays_near_the_oracle,
    a_prepared_folder_matches_the_oracle,
    a_feature_token_that_the_file_lacks_needs_no_embedding,
);

type Edit = fn(&mut GgufFile);

/// A language model's file and its tower's.
struct Pair {
    model: PathBuf,
    tower: PathBuf,
    copies: TempDir,
}

impl Pair {
    fn of(family: &str) -> Self {
        let [model, tower] = ["model.gguf", "mmproj.gguf"].map(|name| file(family, name));
        Self { model, tower, copies: tempfile::tempdir().unwrap() }
    }

    fn with_model(self, edit: impl FnOnce(&mut GgufFile)) -> Self {
        Self { model: self.copy(&self.model, "edited.gguf", edit), ..self }
    }

    fn with_tower(self, edit: impl FnOnce(&mut GgufFile)) -> Self {
        Self { tower: self.copy(&self.tower, "mmproj-edited.gguf", edit), ..self }
    }

    fn copy(&self, from: &Path, name: &str, edit: impl FnOnce(&mut GgufFile)) -> PathBuf {
        let (mut parts, path) = (GgufFile::read(from), self.copies.path().join(name));
        edit(&mut parts);
        fs::write(&path, parts.bytes()).unwrap();
        path
    }

    fn options(&self, backend: Backend, precision: Option<Precision>) -> LoadOptions {
        LoadOptions { backend, precision, mmproj: Some(self.tower.clone()), ..Default::default() }
    }

    fn exact(&self, backend: Backend) -> Model {
        Model::load(&self.model, &self.options(backend, Some(Precision::F32))).unwrap()
    }

    fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(&self.model, &self.options(Backend::Auto, None).for_checkpoint())
    }

    fn ids(&self, messages: &[Message], options: &PlanOptions) -> Vec<u32> {
        let Description { embedder, tokenizer, .. } =
            Description::read(&self.open().unwrap()).unwrap();
        embedder.plan(&tokenizer, messages, options).unwrap().ids
    }

    #[track_caller]
    fn check_prompts(&self, cases: impl IntoIterator<Item = Case>) {
        for case in cases {
            let ids = self.ids(&case.messages(), &case.options().for_plan());
            assert_eq!(ids, case.prompt_token_ids, "{} of {}", case.name, self.tower.display());
        }
    }
}

fn file(family: &str, name: &str) -> PathBuf {
    fixture("gguf").join(family).join(name)
}

/// The fixture that has its expectations: the checkpoint, unless that had to be changed.
pub(super) fn oracle(family: &str) -> String {
    if file(family, "expected.json").exists() { format!("gguf/{family}") } else { family.into() }
}

fn question() -> [Message; 1] {
    [about(picture("window.png"), "What is it?")]
}

/// Leaves its row in the table, and returns the id that it had and the table's length.
fn remove_token(model: &mut GgufFile, text: &str) -> (u32, u32) {
    const UNUSED: i32 = 5;
    let tokens = model.list("tokenizer.ggml.tokens");
    let (id, rows) = (tokens.iter().position(|it| *it == text.into()).unwrap(), tokens.len());
    tokens[id] = Field::Text(format!("[PAD{id}]"));
    model.list("tokenizer.ggml.token_type")[id] = UNUSED.into();
    (id as u32, rows as u32)
}

fn zeros(name: &str, sizes: &[u64]) -> Tensor {
    let bytes = vec![0; 4 * sizes.iter().product::<u64>() as usize];
    Tensor { name: name.into(), sizes: sizes.into(), kind: 0, bytes, misplaced_by: 0 }
}

fn numbers(items: &[i32]) -> Field {
    Field::List(Field::from(0_i32).kind(), items.iter().map(|&item| item.into()).collect())
}

fn swap_up_and_down(tower: &mut GgufFile) {
    for Tensor { name, .. } in &mut tower.tensors {
        *name = match name.contains("ffn_up") {
            true => name.replace("ffn_up", "ffn_down"),
            false => name.replace("ffn_down", "ffn_up"),
        };
    }
}

fn f32_matches_the_oracle(backend: Backend) {
    for family in FAMILIES {
        check_against_oracle(&Pair::of(family).exact(backend), &oracle(family));
    }
}

fn the_default_precision_stays_near_the_oracle(backend: Backend) {
    let quantised =
        Pair { tower: file("qwen2_5_vl", "mmproj-q8_0.gguf"), ..Pair::of("qwen2_5_vl") };
    let pairs = ["gemma3", "minicpmv", "smolvlm"].map(|family| (family, Pair::of(family)));
    for (family, pair) in pairs.into_iter().chain([("qwen2_5_vl", quantised)]) {
        let model = Model::load(&pair.model, &pair.options(backend, None)).unwrap();
        let divergence = divergence_from_oracle(&model, family);
        assert!(divergence > 1e-7 && divergence < QUANTISED[0].1, "{family}: {divergence}");
    }
}

fn prepared(pair: &Pair, backend: Backend) -> (Model, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    prepare(&pair.model, &folder, &pair.options(backend, Some(Precision::F32))).unwrap();
    (Model::load(&folder, &LoadOptions::default()).unwrap(), folder)
}

fn a_prepared_folder_matches_the_oracle(backend: Backend) {
    for family in ["internvl_qwen2", "llava_next", "qwen3_vl"] {
        let copies = Pair::of(family).with_model(|_| ()).with_tower(|_| ());
        let (model, _folder) = prepared(&copies, backend);
        drop(copies);
        check_against_oracle(&model, family);
    }
}

fn a_feature_token_that_the_file_lacks_needs_no_embedding(backend: Backend) {
    for (family, token) in [("gemma3", "<image_soft_token>"), ("llava", "<image>")] {
        let (mut old_id, mut rows) = (0, 0);
        let pair = Pair::of(family).with_model(|model| (old_id, rows) = remove_token(model, token));
        assert!(!pair.ids(&[user(token)], &PlanOptions::default()).contains(&rows));
        let tensors = Tensors::of_fixture(family);
        let (shipped, _folder) = prepared(&pair, backend);
        for case in cases::of_fixture(family) {
            let moved = |&id: &u32| if id == old_id { rows } else { id };
            let plan = plan(&shipped, &case.messages(), &case.options().for_plan());
            assert_eq!(plan.ids, Vec::from_iter(case.prompt_token_ids.iter().map(moved)));
            let logits = logits_along(&shipped, &plan, &case.token_ids);
            assert_close(&logits, &tensors.matrix(&case, "logits").unwrap(), EXACT, &case.name);
        }
        // These look the prompt's tokens up among the logits. Only the checkpoint has the old id there.
        let values = json!({
            "max_new_tokens": 6, "temperature": 0, "repetition_penalty": 1.3, "no_repeat_ngram_size": 1,
            "logit_bias": { old_id.to_string(): -100 },
        });
        let answer = |model: &Model| ask(model, &question(), values.clone());
        assert_same(&answer(&pair.exact(backend)), &answer(&load_exact(fixture(family), backend)));
    }
}

#[test]
fn the_files_of_older_converters_match_the_oracle() {
    let first_qwen2 = |tower: &mut GgufFile| {
        swap_up_and_down(tower);
        tower.set("clip.vision.feed_forward_length", 0_u32);
        tower.tensors.push(zeros("v.position_embd.weight", &[10, 10]));
    };
    let first_qwen2_5 = |tower: &mut GgufFile| {
        tower.set("clip.projector_type", "qwen2vl_merger");
        tower.set("clip.vision.fullatt_block_indexes", numbers(&[1]));
        tower.remove("clip.vision.n_wa_pattern");
    };
    let first_lfm2 = |tower: &mut GgufFile| {
        tower.remove("clip.vision.preproc_min_tiles");
        tower.remove("clip.vision.preproc_max_pixels_tolerance");
        tower.tensors.push(zeros("v.blk.2.ln1.weight", &[32]));
    };
    let edits: [(&str, Edit); 7] = [
        ("lfm2_vl", first_lfm2),
        ("gemma3", swap_up_and_down),
        ("smolvlm", swap_up_and_down),
        ("qwen2_vl", first_qwen2),
        ("qwen2_5_vl", first_qwen2_5),
        ("llava", |tower| tower.remove("clip.projector_type")),
        ("minicpmv", |tower| {
            tower.set("clip.vision.block_count", 1_u32);
            tower.remove("clip.minicpmv_query_num");
        }),
    ];
    for (family, edit) in edits {
        check_against_oracle(
            &Pair::of(family).with_tower(edit).exact(Backend::Auto),
            &oracle(family),
        );
    }
}

#[test]
fn an_encoder_for_sound_beside_the_tower_is_passed_over() {
    let pair = Pair::of("qwen3_vl").with_tower(|tower| {
        tower.remove("clip.projector_type");
        tower.set("clip.vision.projector_type", "qwen3vl_merger");
        tower.set("clip.has_audio_encoder", true);
        tower.tensors.extend(["a.post_ln.weight", "mm.a.fc.bias"].map(|name| zeros(name, &[8])));
    });
    pair.check_prompts(cases::of_fixture("qwen3_vl"));
}

#[test]
fn settings_that_a_file_leaves_out_are_the_published_ones() {
    let pixels = ["clip.vision.image_min_pixels", "clip.vision.image_max_pixels"];
    let qwen3 = json!({ "size": { "shortest_edge": 65_536, "longest_edge": 16_777_216 } });
    let lfm2 = json!({ "min_image_tokens": 64, "max_image_tokens": 256 });
    let settings: [(&str, &[&str], Value); 6] = [
        ("lfm2_vl", &pixels, lfm2),
        ("qwen3_5", &pixels, qwen3.clone()),
        ("qwen2_vl", &pixels, json!({ "min_pixels": 3136, "max_pixels": 12_845_056 })),
        ("qwen3_vl", &pixels, qwen3),
        (
            "smolvlm",
            &["clip.vision.preproc_image_size"],
            json!({ "size": { "longest_edge": 4 * 38 } }),
        ),
        ("internvl_native", &["clip.vision.preproc_max_tiles"], json!({ "max_patches": 12 })),
    ];
    let pictures = [blank(20, 30), blank(1200, 900), blank(5000, 4000)];
    for (family, keys, published) in settings {
        let pair =
            Pair::of(family).with_tower(|tower| keys.iter().for_each(|key| tower.remove(key)));
        let folder = Edited::of(family).json("preprocessor_config.json", |all| {
            all.as_object_mut().unwrap().extend(published.as_object().unwrap().clone());
        });
        let ours = Description::read(&pair.open().unwrap()).unwrap();
        let [ours, expected] =
            [ours, description_of(folder)].map(|Description { embedder, .. }| {
                pictures
                    .each_ref()
                    .map(|it| embedder.lay_out(it, &PlanOptions::default()).unwrap().views)
            });
        assert_eq!(ours, expected, "{family}");
    }
}

#[test]
fn a_clip_gets_the_prompt_that_the_published_settings_give() {
    let published = json!({ "size": { "shortest_edge": 4096, "longest_edge": 25_165_824 } });
    let frames = (0..4).map(|second| (blank(30, 20), f64::from(second)));
    let question = [watching(Video::from_frames(frames).unwrap(), "What happens?")];
    for family in ["gemma4", "minicpmv4_6", "qwen3_5", "qwen3_vl"] {
        let mut folder = Edited::of(family);
        if family.starts_with("qwen") {
            folder = folder.with("video_preprocessor_config.json", published.to_string());
        }
        let ours = Pair::of(family).ids(&question, &PlanOptions::default());
        assert_eq!(ours, ids(folder, &question, json!({})), "{family}");
    }
}

#[test]
fn a_file_without_a_template_gets_its_familys() {
    let older = ["gemma3", "internvl_qwen2", "llava", "minicpmv", "qwen2_vl", "smolvlm"];
    for family in older.into_iter().chain(["gemma4", "lfm2_vl"]) {
        // LLaVA's own template puts a space between a turn's texts, and the fixture's does not.
        let is_alike = |case: &Case| (family, case.name.as_str()) != ("llava", "two_images");
        let pair = Pair::of(family).with_model(|model| model.remove(TEMPLATE));
        pair.check_prompts(cases::of_fixture(&oracle(family)).into_iter().filter(is_alike));
    }
}

#[test]
fn gemma_4s_stand_in_templates_keep_the_systems_text() {
    let system = [Message::new(crate::Role::System).text("Be brief."), user("Hi")];
    let ids = |pair: Pair| pair.ids(&system, &PlanOptions::default());
    let text_only = "{{ bos_token }}{% for turn in messages %}<|turn>{{ turn.role }}\n\
                     {{ turn.content }}<turn|>\n{% endfor %}<|turn>model{{ '\n' }}";
    let expected = ids(Pair::of("gemma4"));
    assert_eq!(ids(Pair::of("gemma4").with_model(|model| model.remove(TEMPLATE))), expected);
    assert_eq!(ids(Pair::of("gemma4").with_model(|it| it.set(TEMPLATE, text_only))), expected);
}

#[test]
fn a_template_that_knows_only_text_gets_the_pictures_in_their_places() {
    let config: Value = read_json(&fixture("qwen2").join("tokenizer_config.json"));
    let chat_ml = config["chat_template"].as_str().unwrap();
    for family in ["qwen2_5_vl", "qwen3_vl"] {
        let pair = Pair::of(family).with_model(|model| model.set(TEMPLATE, chat_ml));
        pair.check_prompts(cases::of_fixture(family));
    }

    let mistral = "{{ bos_token }}{% for turn in messages %}[INST] {{ turn['content'] + ' [/INST]' }}\
                   {% endfor %}";
    let pair = Pair::of("llava_next").with_model(|model| model.set(TEMPLATE, mistral));
    let written = [about(picture("window.png"), "<s>[INST] <image>\nWhat is it? [/INST]")];
    let expected = ids(fixture("llava_next"), &written, json!({ "raw": true }));
    assert_eq!(pair.ids(&question(), &PlanOptions::default()), expected);
}

#[test]
fn internvl_takes_its_conversation_from_its_name() {
    for name in ["InternVL2_5 1B", "InternVL2.5-1B", "InternVL3 2B Instruct", "Tuned"] {
        let rename = |file: &mut GgufFile| file.set("general.name", name);
        let pair = Pair::of("internvl_qwen2").with_model(rename).with_tower(rename);
        pair.check_prompts(cases::read(&fixture("internvl_qwen2/expected-internvl2_5.json")));
    }
}

#[test]
fn layers_that_are_fused_keep_their_levels() {
    let pair = Pair { tower: file("qwen2_5_vl", "mmproj-q8_0.gguf"), ..Pair::of("qwen2_5_vl") };
    let weights = Weights::of(&pair.open().unwrap()).unwrap();
    let fused = weights.root().tensor("visual.blocks.1.attn.qkv.weight", &[96, 32]).unwrap();
    // From within the queries to within the values.
    let (part, grid) = (fused.rows(30..70), fused.own_grid().unwrap());
    let mut matrix = Quantized::on(grid, 40, 32);
    part.read_levels(0..part.len(), &mut matrix);
    let value = |(at, &level): (usize, &u8)| grid.steps(level) * matrix.scales[at / grid.group];
    assert_eq!(Vec::from_iter(matrix.levels.iter().enumerate().map(value)), part.to_vec());
}

#[test]
fn another_tower_gets_its_own_graph_and_fingerprint() {
    let blind = Pair::of("smolvlm").with_tower(|it| it.tensor("mm.model.fc.weight").bytes.fill(0));
    let [usual, blind] = [&Pair::of("smolvlm"), &blind].map(|pair| {
        let model = pair.exact(Backend::Auto);
        let plan = plan(&model, &question(), &PlanOptions::default());
        let row =
            embedded(&model, &plan).unwrap().embeddings.row(plan.spans[0].tokens.start).to_vec();
        (row.iter().all(|&value| value == 0.0), model.fingerprint().unwrap())
    });
    assert_eq!((usual.0, blind.0), (false, true));
    assert_ne!(usual.1, blind.1);
}

#[test]
fn a_picture_for_a_model_without_its_tower_calls_for_mmproj() {
    for family in ["gemma3", "llava", "qwen2_vl", "qwen3_vl", "smolvlm"] {
        let alone = Pair::of(family).with_model(|_| ());
        let outcome = inspect(&alone.model, &question(), json!({}));
        assert_fails(outcome, ErrorKind::InvalidArgument, &["only text", "mmproj"]);
        let case = &cases::of_fixture(family)[1];
        assert_eq!(case.name, "turns");
        assert!(
            ids(&alone.model, &case.messages(), json!({})).ends_with(&case.prompt_token_ids[1..])
        );
    }
}

#[test]
fn towers_that_cannot_be_run_are_refused_by_name() {
    let audio_only = |tower: &mut GgufFile| {
        tower.remove("clip.has_vision_encoder");
        tower.set("clip.has_audio_encoder", true);
    };
    let edits: [(&str, Edit, &str); 11] = [
        ("smolvlm", |it| it.set("clip.projector_type", "pixtral"), "\"pixtral\""),
        ("smolvlm", audio_only, "only an audio encoder"),
        ("smolvlm", |it| it.tensors.push(zeros("v.pre_ln.weight", &[48])), "v.pre_ln.weight"),
        ("qwen2_vl", |it| it.tensors.push(zeros("v.position_embd.weight", &[32, 9])), "v.position"),
        ("llava", |it| it.tensors.push(zeros("v.patch_embd.bias", &[32])), "v.patch_embd.bias"),
        ("llava", |it| it.remove("v.class_embd"), "not CLIP"),
        ("llava", |it| it.set("clip.vision.feature_layer", numbers(&[1, 2])), "several layers"),
        ("llava_next", |it| it.set("clip.vision.mm_patch_merge_type", "flat"), "\"flat\""),
        ("lfm2_vl", |it| it.set("clip.vision.image_resize_algo", "box"), "filter \"box\""),
        ("minicpmv4_6", |it| it.set("clip.vision.projector.scale_factor", 8_u32), "factor of 8"),
        ("minicpmv", |it| it.set("clip.minicpmv_version", 2_i32), "other than 2.6"),
    ];
    for (family, edit, words) in edits {
        let outcome = Pair::of(family).with_tower(edit).open();
        assert_fails(outcome, ErrorKind::UnsupportedModel, &["mmproj-edited.gguf", words]);
    }
    let twice = Pair { tower: file("llava", "model.gguf"), ..Pair::of("smolvlm") };
    assert_fails(twice.open(), ErrorKind::InvalidArgument, &["model.gguf is no vision tower"]);
}

#[test]
fn a_tower_of_another_model_is_refused() {
    let crossed = |model, tower| Pair { tower: file(tower, "mmproj.gguf"), ..Pair::of(model) };
    let untapped =
        |tower: &mut GgufFile| tower.tensors.retain(|it| !it.name.contains("deepstack.1"));
    let unmarked = |model: &mut GgufFile| _ = remove_token(model, "<start_of_image>");
    for (pair, words) in [
        (crossed("qwen2_vl", "qwen3_vl"), "needs the architecture qwen35 or qwen3vl, not qwen2vl"),
        (crossed("qwen3_5", "qwen3_vl"), "2 DeepStack layers, not 0"),
        (crossed("qwen3_5", "minicpmv4_6"), "no token <image>"),
        (crossed("qwen2_vl", "qwen2_5_vl"), "32 wide, not 64"),
        (Pair::of("gemma3").with_model(unmarked), "no token <start_of_image>"),
        (Pair::of("qwen3_vl").with_tower(untapped), "1 DeepStack layers, not 2"),
    ] {
        let [tower, model] = [&pair.tower, &pair.model].map(|path| path.display().to_string());
        assert_fails(pair.open(), ErrorKind::InvalidModel, &[&tower, &model, words]);
    }
}

/// Whichever tensor or size is wrong, the graph is not built, and the error names the file.
#[test]
fn a_damaged_tower_is_named() {
    let build = |pair: &Pair| -> Result<()> {
        let checkpoint = pair.open()?;
        let embedder = Description::read(&checkpoint)?.embedder;
        embedder.vision().unwrap().build("vision", &Weights::of(&checkpoint)?).map(drop)
    };
    let check = |pair: Pair, what: &str| {
        let error = build(&pair).err().unwrap_or_else(|| panic!("{what} went unnoticed"));
        assert!(error.to_string().contains("mmproj-edited.gguf"), "{what}: {error}");
    };
    for family in FAMILIES {
        let names =
            GgufFile::read(&file(family, "mmproj.gguf")).tensors.into_iter().map(|it| it.name);
        let is_sound = |name: &str| name.starts_with("a.") || name.starts_with("mm.a.");
        let is_needed = |name: &String| {
            !name.ends_with("bias") && !name.ends_with("pos_embed_k") && !is_sound(name)
        };
        for name in names.filter(is_needed).filter(|name| !name.contains("blk.1")) {
            let shrink = |tower: &mut GgufFile| *tower.tensor(&name) = zeros(&name, &[3, 1]);
            check(Pair::of(family).with_tower(shrink), &format!("{family}'s small {name}"));
        }
        for key in ["block_count", "embedding_length", "patch_size", "attention.head_count"] {
            for size in [0_u32, 7, 1 << 24] {
                let resize = |tower: &mut GgufFile| tower.set(&format!("clip.vision.{key}"), size);
                check(Pair::of(family).with_tower(resize), &format!("{family}'s {key} of {size}"));
            }
        }
    }
}
