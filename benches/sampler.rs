//! The time that the C sampler takes for a token, on Qwen2's vocabulary of 151,657.
//!
//! A token is one `ocelli_sampler_sample` and one `ocelli_sampler_accept`, which computes the next
//! mask. The logits follow Zipf's law over shuffled ids, and lead with the next token of a receipt.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use ocelli as _;
use rand::SeedableRng;
use rand::rngs::ChaCha12Rng;
use rand::seq::SliceRandom;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

const ROUNDS: u32 = 30;
/// As wide as Qwen2's logits, which are padded.
const WIDTH: usize = 151_936;
/// The n-th likeliest token is n to this power times less likely than the first.
const ZIPF_EXPONENT: f32 = 1.5;

type Handle = *mut c_void;

unsafe extern "C" {
    fn ocelli_error_message(error: Handle) -> *const c_char;
    fn ocelli_options_new(options: *mut Handle) -> Handle;
    fn ocelli_options_set_json(
        options: Handle,
        name: *const u8,
        name_length: usize,
        json: *const u8,
        json_length: usize,
    ) -> Handle;
    fn ocelli_vocabulary_from_tokenizer_json(
        json: *const u8,
        json_length: usize,
        stop_ids: *const u32,
        stop_count: usize,
        vocabulary: *mut Handle,
    ) -> Handle;
    fn ocelli_sampler_new(
        vocabulary: Handle,
        options: Handle,
        prompt_ids: *const u32,
        prompt_count: usize,
        sampler: *mut Handle,
    ) -> Handle;
    fn ocelli_sampler_sample(
        sampler: Handle,
        logits: *const f32,
        count: usize,
        id: *mut u32,
    ) -> Handle;
    fn ocelli_sampler_accept(sampler: Handle, id: u32) -> Handle;
    fn ocelli_sampler_free(sampler: Handle);
}

fn check(error: Handle) {
    // SAFETY: an error's message is a C string.
    assert!(error.is_null(), "{:?}", unsafe { CStr::from_ptr(ocelli_error_message(error)) });
}

fn qwen_tokenizer_json() -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = root.join("target/vocabularies");
    if !folder.join("qwen/tokenizer_config.json").exists() {
        let mut fetch = Command::new("python3");
        fetch.current_dir(root).args(["-m", "tools.vocabularies.fetch"]).arg(&folder);
        assert!(fetch.status().unwrap().success());
    }
    let read = |name| std::fs::read_to_string(folder.join("qwen").join(name)).unwrap();
    let parse = |name| serde_json::from_str::<Value>(&read(name)).unwrap();
    let mut settings = parse("tokenizer_config.json");
    let added = settings["added_tokens_decoder"].as_object_mut().unwrap().iter_mut();
    let added = added.map(|(id, token)| {
        token["id"] = id.parse::<u32>().unwrap().into();
        token.take()
    });
    let byte_level =
        json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false });
    let merges = read("merges.txt");
    json!({
        "added_tokens": Vec::from_iter(added),
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": { "type": "BPE", "vocab": parse("vocab.json"), "merges": Vec::from_iter(merges.lines().skip(1)) },
    })
    .to_string()
}

/// A schema, and a text that fits it.
fn receipt() -> (Value, &'static str) {
    let object = |properties: Value| {
        let required = Vec::from_iter(properties.as_object().unwrap().keys());
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    };
    let item = object(json!({ "name": { "type": "string" }, "price": { "type": "number" } }));
    let schema = object(json!({
        "shop": { "type": "string" },
        "date": { "type": "string", "format": "date" },
        "items": { "type": "array", "items": item },
        "payment": { "enum": ["cash", "card"] },
        "note": { "type": "string" },
    }));
    let text = concat!(
        r#"{"shop": "Maple Bakery on Harbour Road", "date": "2025-03-14", "items": ["#,
        r#"{"name": "Rye bread, sliced", "price": 4.5}, {"name": "Apple pie", "price": 6.25}], "#,
        r#""payment": "card", "note": "Thank you for your visit, and please keep this receipt "#,
        r#"in case you would like to return anything within thirty days."}"#,
    );
    (schema, text)
}

/// The mean time for a token. Each round is a new request, whose lexer starts cold.
fn measure(vocabulary: Handle, values: &Value, ids: &[u32]) -> Duration {
    let mut logits = Vec::from_iter((2..WIDTH + 2).map(|rank| -ZIPF_EXPONENT * (rank as f32).ln()));
    logits.shuffle(&mut ChaCha12Rng::seed_from_u64(1));
    let (mut options, mut sampler, mut spent) = (null_mut(), null_mut(), Duration::ZERO);
    // SAFETY: the header's rules.
    unsafe {
        check(ocelli_options_new(&raw mut options));
        for (name, value) in values.as_object().unwrap() {
            let json = value.to_string();
            check(ocelli_options_set_json(
                options,
                name.as_ptr(),
                name.len(),
                json.as_ptr(),
                json.len(),
            ));
        }
        for _ in 0..ROUNDS {
            check(ocelli_sampler_new(vocabulary, options, null(), 0, &raw mut sampler));
            for &id in ids {
                let (usual, mut sampled) = (std::mem::replace(&mut logits[id as usize], 0.0), 0);
                let started = Instant::now();
                check(ocelli_sampler_sample(sampler, logits.as_ptr(), WIDTH, &raw mut sampled));
                check(ocelli_sampler_accept(sampler, id));
                spent += started.elapsed();
                logits[id as usize] = usual;
            }
            ocelli_sampler_free(sampler);
        }
    }
    spent / (ROUNDS * ids.len() as u32)
}

fn main() {
    let (json, (schema, text)) = (qwen_tokenizer_json(), receipt());
    let tokenizer: Tokenizer = json.parse().unwrap();
    let (tokens, stop_id) =
        (tokenizer.encode(text, false).unwrap(), tokenizer.token_to_id("<|im_end|>").unwrap());
    let mut vocabulary = null_mut();
    // SAFETY: the header's rules.
    check(unsafe {
        ocelli_vocabulary_from_tokenizer_json(
            json.as_ptr(),
            json.len(),
            &raw const stop_id,
            1,
            &raw mut vocabulary,
        )
    });
    println!(
        "{} tokens in the vocabulary, {} in the answer",
        tokenizer.get_vocab_size(true),
        tokens.len()
    );
    for (name, values) in [
        ("schema, top-p 0.9", json!({ "json_schema": schema, "top_p": 0.9, "top_k": 0 })),
        (
            "schema, top-k 50, top-p 0.9",
            json!({ "json_schema": schema, "top_p": 0.9, "top_k": 50 }),
        ),
        ("schema, greedy", json!({ "json_schema": schema })),
        ("no constraint, top-p 0.9", json!({ "top_p": 0.9, "top_k": 0 })),
    ] {
        let time = measure(vocabulary, &values, tokens.get_ids());
        println!("{name:<30}{:>6} microseconds a token", time.as_micros());
    }
}
