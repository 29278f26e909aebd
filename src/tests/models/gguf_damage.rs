//! GGUF files that are cut short, at odds with themselves, or of a kind that is not supported.

use std::fs;

use serde_json::json;

use super::gguf_decoders::{EditedFile, file};
use crate::ErrorKind::{self, InvalidArgument, InvalidModel, LimitExceeded, UnsupportedModel};
use crate::tests::support::gguf_file::{Field, GgufFile};
use crate::tests::support::*;
use crate::{LoadOptions, Model};

const QUERIES: &str = "blk.0.attn_q.weight";

type Edit = fn(&mut GgufFile);

#[track_caller]
fn assert_refused(model: EditedFile, kind: ErrorKind, cause: &str) {
    assert_fails(Model::load(model, &LoadOptions::default()), kind, &["edited.gguf", cause]);
}

#[track_caller]
fn assert_each_refused(name: &str, kind: ErrorKind, edits: &[(Edit, &str)]) {
    for (edit, cause) in edits {
        assert_refused(EditedFile::of(name, edit), kind, cause);
    }
}

fn add_copy(file: &mut GgufFile, of: &str, name: &str) {
    let mut copy = file.tensor(of).clone();
    copy.name = name.into();
    file.tensors.push(copy);
}

/// Or the other tests here could pass for the wrong reason.
#[test]
fn a_file_that_is_not_edited_is_written_as_it_was() {
    assert!(GgufFile::read(&file("mistral")).bytes() == fs::read(file("mistral")).unwrap());
}

#[test]
fn a_file_cut_anywhere_is_named() {
    let bytes = fs::read(file("mistral")).unwrap();
    let (header, len) = (GgufFile::read(&file("mistral")).header().len(), bytes.len());
    let ends = (0..100).chain((100..header).step_by(211)).chain(header - 40..header + 40);
    let cut = EditedFile::holding(&[]);
    for end in ends.chain((header..len).step_by(4999)).chain([len - 1]) {
        fs::write(&cut, &bytes[..end]).unwrap();
        let words = ["edited.gguf", "not a whole GGUF file"];
        assert_fails(inspect(&cut, &[], json!({})), InvalidModel, &words);
    }
}

#[test]
fn a_damaged_start_is_named() {
    let bytes = fs::read(file("llama")).unwrap();
    let tokens = b"tokenizer.ggml.tokens";
    let list = bytes.windows(tokens.len()).position(|key| key == tokens).unwrap() + tokens.len();
    let (huge, many) = (u64::MAX.to_le_bytes(), 70_000_u64.to_le_bytes());
    for (at, new, kind, cause) in [
        (0, &b"version https://git-lfs"[..], InvalidModel, "Git LFS"),
        (4, &[1, 0, 0, 0], UnsupportedModel, "version 1"),
        (4, &[4, 0, 0, 0], UnsupportedModel, "version 4"),
        (4, &[0, 0, 0, 3], UnsupportedModel, "big-endian order"),
        (8, &huge, InvalidModel, "too short for its 18446744073709551615 tensors"),
        (8, &many, LimitExceeded, "70000 tensors, over the limit of 65536"),
        (16, &many, LimitExceeded, "70000 keys"),
        (24, &huge, InvalidModel, "within its header"),
        (list + 8, &huge, InvalidModel, "items in lists"),
    ] {
        let mut damaged = bytes.clone();
        damaged[at..at + new.len()].copy_from_slice(new);
        assert_refused(EditedFile::holding(&damaged), kind, cause);
    }
}

#[test]
fn lengths_that_a_large_file_has_room_for_are_still_limited() {
    let with_length = |field: Field, length: u64| {
        let parts = GgufFile { keys: vec![("key".into(), field)], tensors: Vec::new() };
        let mut bytes = parts.header();
        bytes.splice(bytes.len() - 8.., length.to_le_bytes());
        let model = EditedFile::holding(&bytes);
        fs::File::options().write(true).open(&model).unwrap().set_len(1 << 28).unwrap();
        model
    };
    assert_refused(with_length("".into(), 1 << 27), LimitExceeded, "limit of 134217728");
    let list = with_length(Field::List(0, Vec::new()), (1 << 22) + 1);
    assert_refused(list, LimitExceeded, "limit of 4194304");
}

#[test]
fn a_header_at_odds_with_itself_is_named() {
    let edits: &[(Edit, &str)] = &[
        (|file| file.keys.push(file.keys[0].clone()), "sets general.architecture twice"),
        (|file| file.set("key", Field::Plain(13, Vec::new())), "unknown type 13"),
        (|file| file.set("general.alignment", 0_u32), "general.alignment"),
        (|file| file.set("general.alignment", 48_u32), "general.alignment"),
        (|file| file.set("split.count", 2_u32), "part 1 of 2"),
        (|file| file.tensor(QUERIES).misplaced_by = 32, "does not follow"),
        (|file| file.tensor(QUERIES).misplaced_by = 32_u64.wrapping_neg(), "does not follow"),
        (|file| file.tensor(QUERIES).misplaced_by = 1 << 63, "does not follow"),
        (|file| file.tensor(QUERIES).sizes[1] *= 2, "does not follow"),
        (|file| file.tensor(QUERIES).sizes[1] = 1 << 40, "within tensor blk.0.attn_q.weight"),
        (|file| file.tensor(QUERIES).sizes[1] = u64::MAX, "has the sizes"),
        (|file| file.tensor(QUERIES).sizes[1] = 0, "has the sizes"),
        (|file| file.tensor(QUERIES).sizes.clear(), "0 axes"),
        (|file| file.tensor(QUERIES).sizes.resize(5, 1), "5 axes"),
        // Q4_K's blocks are longer than a row.
        (|file| file.tensor(QUERIES).kind = 12, "has the sizes [64, 64]"),
        (|file| add_copy(file, QUERIES, QUERIES), "is there twice"),
    ];
    assert_each_refused("llama", InvalidModel, edits);
}

#[test]
fn settings_that_do_not_fit_the_tensors_are_named() {
    let edits: &[(Edit, &str)] = &[
        (|file| file.remove("general.architecture"), "does not set general.architecture"),
        (|file| file.remove("llama.block_count"), "does not set block_count"),
        (|file| file.set("llama.block_count", "two"), "block_count"),
        (|file| file.set("llama.block_count", 1_u32), "it has 1 blocks, and a blk.1."),
        (|file| file.set("llama.block_count", 3_u32), "no tensor model.layers.2."),
        (|file| file.set("llama.attention.head_count", 0_u32), "head_count"),
        (|file| file.set("llama.attention.head_count_kv", 3_u32), "3 key heads"),
        (|file| file.set("llama.attention.head_count_kv", 4_u32), "blk.0.attn_k.weight"),
        (|file| file.set("llama.embedding_length", 32_u32), "has shape"),
        (|file| file.set("llama.feed_forward_length", 96_u32), "has shape"),
        (|file| file.set("llama.rope.freq_base", f32::NAN), "rope.freq_base"),
        (|file| file.remove("token_embd.weight"), "no tensor token_embd.weight"),
        (|file| file.remove("blk.1.ffn_up.weight"), "no tensor model.layers.1.mlp.up_proj"),
        (|file| file.tensor(QUERIES).sizes = vec![512, 8], "does not fit the heads"),
        (|file| file.tensor(QUERIES).bytes.fill(0xff), "NaN"),
        (|file| file.tensor("rope_freqs.weight").sizes[0] = 7, "must have 8 entries"),
    ];
    assert_each_refused("llama", InvalidModel, edits);
    let fused: &[(Edit, &str)] = &[
        (|file| file.set("llama.attention.head_count_kv", 1_u32), "does not fit the heads"),
        (|file| add_copy(file, "blk.0.attn_qkv.weight", QUERIES), "in two forms"),
    ];
    assert_each_refused("mistral_fused", InvalidModel, fused);
}

#[test]
fn settings_that_would_give_no_numbers_are_named() {
    let edits: &[(Edit, &str)] = &[
        (|file| file.set("llama.rope.freq_base", 0_f32), "rope.freq_base"),
        (|file| file.set("llama.attention.layer_norm_rms_epsilon", -1_f32), "epsilon"),
        (|file| file.tensor("rope_freqs.weight").bytes.fill(0), "rope_freqs.weight"),
        (|file| file.tensor("rope_freqs.weight").bytes.fill(0xff), "rope_freqs.weight"),
    ];
    assert_each_refused("llama", InvalidModel, edits);
}

#[test]
fn a_vocabulary_that_does_not_fit_is_named() {
    let edits: &[(Edit, &str)] = &[
        (|file| file.remove("tokenizer.ggml.tokens"), "no tokenizer.ggml.tokens"),
        (|file| file.remove("tokenizer.ggml.token_type"), "no tokenizer.ggml.token_type"),
        (|file| file.remove("tokenizer.ggml.merges"), "no tokenizer.ggml.merges"),
        (|file| file.remove("tokenizer.ggml.model"), "does not set model"),
        (|file| file.list("tokenizer.ggml.tokens").truncate(9), "9 tokens for"),
        (|file| file.list("tokenizer.ggml.token_type").truncate(9), "token_type has 9 items"),
        (|file| file.list("tokenizer.ggml.merges")[3] = "whole".into(), "\"whole\" is no merge"),
        (|file| file.set("tokenizer.ggml.eos_token_id", 9999_u32), "9999, is no token"),
    ];
    assert_each_refused("llama", InvalidModel, edits);
    let scores: Edit = |file| file.list("tokenizer.ggml.scores").truncate(9);
    assert_each_refused("mistral", InvalidModel, &[(scores, "scores has 9 items")]);
    let long: Edit = |file| file.list("tokenizer.ggml.tokens")[300] = Field::Text("a".repeat(257));
    assert_each_refused("mistral", LimitExceeded, &[(long, "limit of 256 bytes")]);
}

#[test]
fn other_types_are_refused_by_name() {
    let names = [(16, "IQ2_XXS"), (19, "IQ1_S"), (21, "IQ3_S"), (35, "TQ2_0"), (39, "MXFP4")];
    for (kind, name) in names.into_iter().chain([(15, "Q8_K"), (26, "I32"), (99, "type 99")]) {
        let model = EditedFile::of("llama", |file| file.tensor(QUERIES).kind = kind);
        assert_refused(model, UnsupportedModel, &format!("{QUERIES} as {name},"));
    }
}

#[test]
fn other_architectures_and_tokenizers_are_refused_by_name() {
    let edits: &[(Edit, &str)] = &[
        (|file| file.set("general.architecture", "qwen3moe"), "architecture \"qwen3moe\""),
        (|file| file.set("general.type", "adapter"), "is an adapter"),
        (|file| file.set("llama.expert_count", 8_u32), "mixture of experts"),
        (|file| file.set("llama.attention.causal", false), "attention.causal"),
        (|file| file.set("llama.attention.value_length", 8_u32), "value_length"),
        (|file| file.set("llama.final_logit_softcapping", 30_f32), "softcapping"),
        (|file| file.set("llama.rope.dimension_count", 8_u32), "rope.dimension_count"),
        (|file| file.set("llama.rope.scaling.attn_factor", 2_f32), "attn_factor"),
        (|file| file.set("llama.rope.scaling.factor", 2_f32), "rotary scaling"),
        (|file| add_copy(file, QUERIES, "blk.0.attn_gate.weight"), "blk.0.attn_gate.weight"),
        (|file| add_copy(file, "output_norm.weight", "output_norm.bias"), "output_norm.bias"),
        (|file| file.set("tokenizer.ggml.model", "t5"), "tokenizer \"t5\""),
        (|file| file.set("tokenizer.ggml.pre", "falcon3"), "pre-tokenizer \"falcon3\""),
        (|file| file.remove("tokenizer.ggml.pre"), "pre-tokenizer \"default\""),
        (|file| file.set("tokenizer.ggml.normalizer.lowercase", true), "lowercase"),
    ];
    assert_each_refused("llama", UnsupportedModel, edits);
    let tower: Edit = |file| file.set("general.architecture", "clip");
    assert_each_refused("llama", InvalidArgument, &[(tower, "is a vision tower")]);
}
