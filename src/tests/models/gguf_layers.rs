//! Files of the architectures whose layers differ from one another: LFM2, Qwen3.5 and Gemma 4.

use serde_json::json;

use super::gguf_decoders::EditedFile;
use super::gguf_towers::oracle;
use super::parity::{EXACT, check_against_oracle};
use crate::ErrorKind::{InvalidModel, UnsupportedModel};
use crate::tests::support::cases;
use crate::tests::support::gguf_file::{GgufFile, Tensor};
use crate::tests::support::*;
use crate::{Backend, ErrorKind};

type Edit = fn(&mut GgufFile);

#[test]
fn a_model_without_its_tower_answers_text() {
    for family in ["gemma4", "lfm2_vl", "minicpmv4_6", "qwen3_5"] {
        let alone = EditedFile::of(family, |_| ());
        let cases = cases::of_fixture(&oracle(family));
        let case = cases.iter().find(|case| case.name == "text").unwrap();
        assert_eq!(ids(&alone, &case.messages(), json!({})), case.prompt_token_ids, "{family}");
        case.check(&load_exact(&alone, Backend::Auto), EXACT);
    }
}

/// Cuts a matrix in two after `rows`.
fn part(file: &mut GgufFile, whole: &str, rows: u64, names: [&str; 2]) {
    let [whole, first, second] = [whole, names[0], names[1]].map(|it| format!("blk.0.{it}.weight"));
    let tensor = file.tensor(&whole);
    // Q8_0 has 34 bytes for 32 weights.
    let bytes = tensor.bytes.split_off((rows * tensor.sizes[0] / 32 * 34) as usize);
    let sizes = vec![tensor.sizes[0], tensor.sizes[1] - rows];
    let rest = Tensor { name: second, sizes, bytes, ..tensor.clone() };
    (tensor.name, tensor.sizes[1]) = (first, rows);
    file.tensors.push(rest);
}

#[test]
fn the_first_files_of_qwen3_5_match_the_oracle() {
    let model = EditedFile::of("qwen3_5_q8_0", |file| {
        part(file, "attn_qkv_gate", (2 + 2 + 6) * 32, ["attn_qkv", "attn_gate"]);
        part(file, "ssm_beta_alpha", 6, ["ssm_beta", "ssm_alpha"]);
        file.remove("qwen35.attention.recurrent_layers");
    });
    check_against_oracle(&load_exact(model, Backend::Auto), "gguf/qwen3_5_q8_0");
}

/// Files in a mix of types give a delta rule its inputs from several products.
#[cfg(feature = "onnx")]
#[test]
fn a_delta_net_in_two_types_stays_on_our_kernels() {
    use super::parity::{QUANTISED, divergence_from_oracle};
    let file = EditedFile::of("qwen3_5_q8_0", |file| {
        let tensor = file.tensor("blk.0.ssm_beta_alpha.weight");
        let values = tensor.bytes.chunks(34).flat_map(|block| {
            let scale = half::f16::from_le_bytes([block[0], block[1]]).to_f32();
            block[2..].iter().map(move |&level| f32::from(level as i8) * scale)
        });
        (tensor.bytes, tensor.kind) = (values.flat_map(f32::to_le_bytes).collect(), 0);
    });
    let (precision, bound) = QUANTISED[0];
    let model = crate::Model::load(&file, &load_options(Backend::Onnx, precision)).unwrap();
    assert!(divergence_from_oracle(&model, "gguf/qwen3_5_q8_0") < bound);
    assert_eq!(model.info()["stages"][0]["kernels"]["unfused"], json!({}));
}

#[test]
fn layers_that_do_not_fit_are_named() {
    const PATTERN: &str = "gemma4.attention.sliding_window_pattern";
    let edits: [(&str, Edit, ErrorKind, &str); 11] = [
        ("qwen3_5", |it| it.set("qwen35.ssm.group_count", 4_u32), InvalidModel, "4 key heads"),
        ("qwen3_5", |it| it.set("qwen35.ssm.state_size", 8_u32), InvalidModel, "does not fit"),
        ("qwen3_5", |it| it.tensor("blk.0.ssm_a").sizes[0] = 5, InvalidModel, "blk.0.ssm_a"),
        (
            "qwen3_5",
            |it| it.tensor("blk.0.ssm_out.weight").sizes.reverse(),
            InvalidModel,
            "ssm_out",
        ),
        ("qwen3_5", |it| it.set("qwen35.nextn_predict_layers", 5_u32), InvalidModel, "is 0"),
        ("qwen3_5", |it| it.remove("qwen35.nextn_predict_layers"), UnsupportedModel, "nextn"),
        (
            "lfm2_vl",
            |it| it.list("lfm2.attention.head_count_kv").truncate(2),
            InvalidModel,
            "2 items",
        ),
        (
            "lfm2_vl",
            |it| it.set("lfm2.attention.sliding_window", 8_u32),
            UnsupportedModel,
            "window",
        ),
        ("gemma4", |it| it.remove(PATTERN), InvalidModel, "sliding_window_pattern"),
        ("gemma4", |it| it.set("gemma4.expert_count", 128_u32), UnsupportedModel, "experts"),
        ("gemma4", |it| it.set("gemma4.rope.dimension_count_swa", 8_u32), UnsupportedModel, "_swa"),
    ];
    for (family, edit, kind, words) in edits {
        let outcome = inspect(EditedFile::of(family, edit), &[], json!({}));
        assert_fails(outcome, kind, &["edited.gguf", words]);
    }
}
