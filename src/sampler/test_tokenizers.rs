//! Small tokenizers of both kinds, and scripted models to drive a sampler with.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tokenizers::Tokenizer;

use super::{Constraint, Sampler, SamplerSettings, Vocabulary};
use crate::error::Result;

/// Each becomes a token, as does every prefix of it.
const WORDS: [&str; 12] =
    ["total", "shop", " yes", " no", "yes", "true", " the", " cat", "\":", "{\"", " {", "\u{FFFD}"];
const END: &str = "<|im_end|>";
/// Added, but not flagged as special.
const TOOL: &str = "<tool_call>";

pub(super) struct TestTokenizer {
    pub tokenizer: Arc<Tokenizer>,
    pub vocabulary: Vocabulary,
    /// Each id's bytes; none for the two control tokens, which come last.
    pub pieces: Vec<Vec<u8>>,
    pub end: u32,
}

/// Byte-level, then byte-fallback with each way of putting a space in front.
pub(super) fn every_kind() -> [TestTokenizer; 3] {
    let replace = json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"});
    let prepend = json!({"type": "Prepend", "prepend": "▁"});
    let metaspace =
        json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false});
    [
        byte_level(&[]),
        byte_fallback(
            json!({"normalizer": {"type": "Sequence", "normalizers": [prepend, replace]}}),
        ),
        byte_fallback(json!({"pre_tokenizer": metaspace})),
    ]
}

/// With no bytes `missing`, each byte is its own id.
pub(super) fn byte_level(missing: &[u8]) -> TestTokenizer {
    let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..=0xFF);
    let letter = |byte: u8| {
        let shifted = 256 + (0..byte).filter(|lower| !is_printable(lower)).count() as u32;
        char::from_u32(if is_printable(&byte) { byte.into() } else { shifted }).unwrap()
    };
    let mut builder = Builder::default();
    for byte in (0..=255).filter(|byte| !missing.contains(byte)) {
        builder.add(letter(byte).into(), vec![byte]);
    }
    for word in WORDS {
        builder.add_word(word.bytes().map(|byte| (letter(byte), vec![byte])));
    }
    let step = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    builder.finish(json!({"normalizer": {"type": "NFC"}, "pre_tokenizer": step, "decoder": step}))
}

fn byte_fallback(mut steps: Value) -> TestTokenizer {
    let unit = |c: char| (if c == ' ' { '▁' } else { c }, c.to_string().into_bytes());
    let mut builder = Builder::default();
    for byte in 0..=255 {
        builder.add(format!("<0x{byte:02X}>"), vec![byte]);
    }
    for (letter, bytes) in (' '..='~').chain(['\u{FFFD}']).map(unit) {
        builder.add(letter.into(), bytes);
    }
    for word in WORDS {
        builder.add_word(word.chars().map(unit));
    }
    steps["decoder"] = json!({"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]});
    builder.finish(steps)
}

#[derive(Default)]
struct Builder {
    ids: Map<String, Value>,
    pieces: Vec<Vec<u8>>,
    merges: Vec<(String, String)>,
}

impl Builder {
    fn add(&mut self, name: String, bytes: Vec<u8>) {
        self.ids.insert(name, self.pieces.len().into());
        self.pieces.push(bytes);
    }

    fn add_word(&mut self, units: impl Iterator<Item = (char, Vec<u8>)>) {
        let (mut name, mut bytes) = (String::new(), Vec::new());
        for (letter, more) in units {
            let merge = (name.clone(), letter.to_string());
            name.push(letter);
            bytes.extend(more);
            if !self.ids.contains_key(&name) {
                self.merges.push(merge);
                self.add(name.clone(), bytes.clone());
            }
        }
    }

    fn finish(mut self, mut description: Value) -> TestTokenizer {
        let end = self.pieces.len() as u32;
        let added = |id: u32, content: &str| {
            json!({"id": id, "content": content, "special": content == END, "normalized": false,
                   "single_word": false, "lstrip": false, "rstrip": false})
        };
        description["added_tokens"] = json!([added(end, END), added(end + 1, TOOL)]);
        description["model"] = json!({"type": "BPE", "vocab": self.ids, "merges": self.merges,
                                      "byte_fallback": self.ids.contains_key("<0x00>")});
        self.pieces.extend([Vec::new(), Vec::new()]);
        let tokenizer: Arc<Tokenizer> = Arc::new(description.to_string().parse().unwrap());
        let vocabulary = Vocabulary::new(Arc::clone(&tokenizer), vec![end + 1]);
        TestTokenizer { tokenizer, vocabulary, pieces: self.pieces, end }
    }
}

impl TestTokenizer {
    /// The last id with these bytes, which is the ordinary token where a byte token has them too.
    pub fn id(&self, piece: impl AsRef<[u8]>) -> u32 {
        self.pieces.iter().rposition(|bytes| bytes == piece.as_ref()).unwrap() as u32
    }

    /// Logits that rank `favourites` in order, above all the others.
    pub fn preferring(&self, favourites: &[u32]) -> Vec<f32> {
        let mut logits = vec![0.0; self.pieces.len()];
        for (rank, &id) in favourites.iter().enumerate() {
            logits[id as usize] = (favourites.len() - rank) as f32;
        }
        logits
    }

    /// Greedy, and stopping on the end token.
    pub fn settings(&self) -> SamplerSettings {
        SamplerSettings { stop_token_ids: vec![self.end], ..SamplerSettings::default() }
    }

    pub fn sampler(&self, constraint: &Constraint) -> Result<Sampler> {
        Sampler::new(&self.vocabulary, self.settings(), Some(constraint), &[])
    }

    /// The answer's text by the tokenizer's own decoder, with any control tokens left in.
    pub fn text(&self, sampler: &Sampler, ids: &[u32]) -> String {
        let text = self.tokenizer.decode(ids, false).unwrap();
        let decoder_strips = self.tokenizer.token_to_id("▁").is_some();
        match text.strip_prefix(' ') {
            Some(rest) if sampler.drops_leading_space() && !decoder_strips => rest.to_owned(),
            _ => text,
        }
    }

    /// Whether a model that wants to write `text` and stop is let through.
    pub fn can_write(&self, constraint: &Constraint, text: &str) -> bool {
        let mut sampler = self.sampler(constraint).unwrap();
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let fit = |piece: &Vec<u8>| if rest.starts_with(piece) { piece.len() } else { 0 };
            let logits: Vec<f32> = self.pieces.iter().map(|piece| fit(piece) as f32).collect();
            match fit(&self.pieces[sampler.sample(&logits).unwrap() as usize]) {
                0 => return false,
                length => rest = &rest[length..],
            }
        }
        sampler.sample(&self.preferring(&[self.end])).unwrap() == self.end
    }
}

/// Samples from the same logits until a stop or the limit. The stop id is left out.
pub(super) fn generate(sampler: &mut Sampler, logits: &[f32], limit: usize) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    while ids.len() < limit && !sampler.is_complete() {
        let id = sampler.sample(logits)?;
        if sampler.settings.stop_token_ids.contains(&id) {
            break;
        }
        ids.push(id);
    }
    Ok(ids)
}
