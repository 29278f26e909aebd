//! GGUF files as older converters and other exporters write them.

use serde_json::json;

use super::gguf_decoders::{EditedFile, assert_stays_text, file, stop_texts};
use super::parity::check_against_oracle;
use crate::Backend;
use crate::tests::support::gguf_file::{Field, GgufFile};
use crate::tests::support::*;

const TOKENS: &str = "tokenizer.ggml.tokens";
const KINDS: &str = "tokenizer.ggml.token_type";
const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

fn retype(file: &mut GgufFile, from: &[i32], to: i32) {
    let is_meant = |kind: &&mut Field| from.iter().any(|&from| **kind == from.into());
    file.list(KINDS).iter_mut().filter(is_meant).for_each(|kind| *kind = to.into());
}

fn id_of(file: &mut GgufFile, token: &str) -> usize {
    file.list(TOKENS).iter().position(|text| *text == token.into()).unwrap()
}

#[track_caller]
fn assert_same_prompts(model: &EditedFile, oracle: &str) {
    for case in cases::of_fixture(oracle) {
        assert_eq!(ids(model, &case.messages(), json!({})), case.prompt_token_ids, "{}", case.name);
    }
}

#[test]
fn tags_that_are_typed_as_ordinary_are_found_again() {
    let model = EditedFile::of("gemma3_text", |file| {
        for tag in ["<start_of_turn>", "<end_of_turn>", "<eos>", "<bos>", "<s>", "</s>"] {
            let id = id_of(file, tag);
            file.list(KINDS)[id] = NORMAL.into();
        }
    });
    assert_same_prompts(&model, "gguf/gemma3_text");
    assert_eq!(stop_texts(&model), ["<eos>", "<end_of_turn>"]);
    assert_stays_text(&model, "<end_of_turn><start_of_turn><bos><eos>");
}

#[test]
fn control_tokens_and_fillers_that_are_typed_as_a_users_stay_out_of_prompts() {
    let model = EditedFile::of("llama", |file| retype(file, &[CONTROL, UNUSED], USER_DEFINED));
    assert_same_prompts(&model, "llama");
    assert_eq!(stop_texts(&model), ["<|endoftext|>", "<|im_end|>"]);
    let mut parts = GgufFile::read(&file("llama"));
    let Some(Field::Text(filler)) = parts.list(TOKENS).last() else { panic!("no text") };
    assert!(filler.starts_with("[PAD"));
    assert_stays_text(&model, &format!("<|endoftext|><|im_start|>{filler}"));
}

#[test]
fn ids_from_a_careless_config_do_no_harm() {
    let model = EditedFile::of("qwen3", |file| {
        let letter = id_of(file, "t") as u32;
        file.set("tokenizer.ggml.bos_token_id", letter);
        file.set("tokenizer.ggml.padding_token_id", 100_000_u32);
        file.set("tokenizer.ggml.unknown_token_id", u32::MAX);
        file.set("tokenizer.ggml.eot_token_id", -1);
    });
    assert_same_prompts(&model, "qwen3");
}

#[test]
fn a_template_gets_its_first_token_back() {
    let model = EditedFile::of("gemma3_text", |file| {
        let Field::Text(template) = file.field("tokenizer.chat_template") else { panic!() };
        *template = template.replace("{{- bos_token -}}", "");
        assert!(!template.contains("bos_token"));
    });
    assert_same_prompts(&model, "gguf/gemma3_text");
}

#[test]
fn a_byte_level_tokenizer_adds_no_space_whatever_its_config_said() {
    let model = EditedFile::of("qwen3", |file| file.set("tokenizer.ggml.add_space_prefix", true));
    assert_same_prompts(&model, "qwen3");
}

#[test]
fn mistral_small_is_read_as_llama_and_sentencepiece_has_a_usual_first_token() {
    let model = EditedFile::of("mistral", |file| {
        file.keys.iter_mut().for_each(|(key, _)| *key = key.replace("llama.", "mistral3."));
        file.set("general.architecture", "mistral3");
        file.remove("tokenizer.ggml.bos_token_id");
    });
    check_against_oracle(&load_exact(&model, Backend::Auto), "gguf/mistral");
}

#[test]
fn a_picture_for_a_model_whose_tower_is_in_doubt_lists_the_towers() {
    let (folder, pair) = (tempfile::tempdir().unwrap(), fixture("gguf/gemma3"));
    for (from, to) in [("model", "a-F32"), ("model", "b-F32"), ("mmproj", "mmproj-F16")] {
        let [from, to] =
            [pair.join(from), folder.path().join(to)].map(|it| it.with_extension("gguf"));
        std::fs::copy(from, to).unwrap();
    }
    let outcome = inspect(folder.path().join("a-F32.gguf"), &[about(blank(9, 9), "?")], json!({}));
    assert_fails(outcome, crate::ErrorKind::InvalidArgument, &["--mmproj", "mmproj-F16.gguf"]);
}

#[test]
fn qwen2_needs_no_name_for_its_pre_tokenizer() {
    let model = EditedFile::of("qwen2", |file| {
        file.remove("tokenizer.ggml.pre");
        file.remove("tokenizer.ggml.normalizer.nfc");
    });
    assert_same_prompts(&model, "gguf/qwen2");
    let [joined, apart] = ["café", "cafe\u{301}"].map(|text| ids(&model, &[user(text)], json!({})));
    assert_eq!(joined, apart);
}

#[test]
fn internlm2_is_read_as_llama_with_its_zero_byte_back() {
    let model = EditedFile::of("mistral", |file| {
        file.keys.iter_mut().for_each(|(key, _)| *key = key.replace("llama.", "internlm2."));
        file.set("general.architecture", "internlm2");
        let id = id_of(file, "<0x00>");
        (file.list(TOKENS)[id], file.list(KINDS)[id]) = ("🐉".into(), NORMAL.into());
    });
    check_against_oracle(&load_exact(&model, Backend::Auto), "gguf/mistral");
    let zero = [user("a\0b🐉")];
    assert_eq!(ids(&model, &zero, json!({})), ids(file("mistral"), &zero, json!({})));
}

#[test]
fn phi3s_tokens_swallow_spaces_in_llamas_form_too() {
    let model = EditedFile::of("mistral", |file| {
        let id = id_of(file, "[INST]");
        file.list(TOKENS)[id] = "<|placeholder1|>".into();
    });
    let raw =
        |gap| ids(&model, &[user(&format!("<|placeholder1|>{gap}the"))], json!({ "raw": true }));
    assert_eq!(raw("\n"), raw(""));
}

#[test]
fn settings_in_other_spellings_give_the_same_logits() {
    let yarn =
        EditedFile::of("qwen2", |file| file.set("qwen2.rope.scaling.yarn_attn_factor", 0.88));
    check_against_oracle(&load_exact(yarn, Backend::Auto), "gguf/qwen2");
    let gemma = EditedFile::of("gemma3_text", |file| {
        file.remove("gemma3.rope.scaling.type");
        file.remove("gemma3.rope.scaling.factor");
        file.set("gemma3.rope.scale_linear", 2.0_f32);
        let slides = (0..7).map(|layer| (layer != 5).into()).collect();
        file.set("gemma3.attention.sliding_window_pattern", Field::List(7, slides));
    });
    check_against_oracle(&load_exact(gemma, Backend::Auto), "gguf/gemma3_text");
}
