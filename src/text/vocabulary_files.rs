//! Tokenizers for checkpoints that ship no tokenizer.json, described as that file would.

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use serde_json::{Value, json};

use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, bail, error};

/// How tokenizer classes cut a text into words, by the start of their names. Only their code says.
pub(crate) type WordPatterns = &'static [(&'static str, &'static str)];

/// The parts of tokenizer.json that differ between kinds.
struct Parts {
    vocabulary: HashMap<String, u32>,
    merges: Vec<(String, String)>,
    added: BTreeMap<u32, Value>,
    /// Laid over the rest of the description.
    steps: Value,
}

/// `None` if the checkpoint has no vocabulary at all.
pub(super) fn describe(
    checkpoint: &Checkpoint,
    config: &Config,
    bos: Option<&str>,
    word_patterns: WordPatterns,
) -> Result<Option<Value>> {
    let (mut parts, adds_bos) = if let Some(model) = checkpoint.bytes("tokenizer.model")? {
        (sentence_piece(&model, config).map_err(|e| e.within(checkpoint.name()))?, true)
    } else if checkpoint.has("vocab.json")? {
        (byte_level(checkpoint, config, word_patterns)?, false)
    } else {
        return Ok(None);
    };
    parts.added.extend(added_tokens(checkpoint, config)?);
    let mut description = assemble(parts);
    if let Some(bos) = bos.filter(|_| config.get_or("add_bos_token", adds_bos).unwrap_or(adds_bos))
    {
        let first = json!({ "SpecialToken": { "id": bos, "type_id": 0 } });
        let [text, other] = ["A", "B"].map(|id| json!({ "Sequence": { "id": id, "type_id": 0 } }));
        let ids = Vec::from_iter(description["model"]["vocab"][bos].as_u64());
        description["post_processor"] = json!({
            "type": "TemplateProcessing",
            "single": [first, text],
            "pair": [first, text, other],
            "special_tokens": { bos: { "id": bos, "ids": ids, "tokens": vec![bos; ids.len()] } },
        });
    }
    Ok(Some(description))
}

/// Knows only the added tokens, which is enough to name stop tokens.
pub(super) fn without_vocabulary(checkpoint: &Checkpoint, config: &Config) -> Result<Value> {
    let (added, steps) =
        (added_tokens(checkpoint, config)?, json!({ "decoder": byte_level_step(false, false) }));
    Ok(assemble(Parts { vocabulary: HashMap::new(), merges: Vec::new(), added, steps }))
}

fn assemble(Parts { mut vocabulary, mut merges, added, mut steps }: Parts) -> Value {
    // An added token keeps its id only if the model has it there, in place of any spare piece.
    let content = |token: &Value| token["content"].as_str().unwrap_or_default().to_owned();
    vocabulary.retain(|piece, id| added.get(id).is_none_or(|token| token["content"] == **piece));
    vocabulary.extend(added.iter().map(|(&id, token)| (content(token), id)));
    merges.retain(|(left, right)| {
        [left, right, &format!("{left}{right}")].iter().all(|piece| vocabulary.contains_key(*piece))
    });
    let added = added.into_iter().map(|(id, token)| {
        let flag = |name: &str| token[name] == true;
        json!({
            "id": id, "content": content(&token), "special": flag("special"), "normalized": flag("normalized"),
            "lstrip": flag("lstrip"), "rstrip": flag("rstrip"), "single_word": flag("single_word"),
        })
    });
    steps["added_tokens"] = added.collect();
    for (key, value) in
        [("type", json!("BPE")), ("vocab", json!(vocabulary)), ("merges", json!(merges))]
    {
        steps["model"][key] = value;
    }
    steps
}

fn added_tokens(checkpoint: &Checkpoint, config: &Config) -> Result<BTreeMap<u32, Value>> {
    let mut added: BTreeMap<u32, Value> = config.get_or("added_tokens_decoder", BTreeMap::new())?;
    // The older file, which has no flags.
    let older = checkpoint.config("added_tokens.json")?;
    for (content, _) in older.entries() {
        added
            .entry(older.require(content)?)
            .or_insert(json!({ "content": content, "special": true }));
    }
    Ok(added)
}

fn byte_level_step(add_prefix_space: bool, use_regex: bool) -> Value {
    json!({ "type": "ByteLevel", "add_prefix_space": add_prefix_space, "use_regex": use_regex, "trim_offsets": false })
}

fn byte_level(
    checkpoint: &Checkpoint,
    config: &Config,
    word_patterns: WordPatterns,
) -> Result<Parts> {
    let file = checkpoint.config("vocab.json")?;
    let vocabulary = file.entries().map(|(piece, _)| Ok((piece.into(), file.require(piece)?)));
    let merges = checkpoint.text("merges.txt")?.ok_or_else(|| checkpoint.lacks("merges.txt"))?;
    let merges = merges
        .lines()
        .filter(|line| !line.starts_with("#version"))
        .filter_map(|line| line.split_once(' '));

    let class: String = config.get_or("tokenizer_class", "GPT2Tokenizer".into())?;
    let prefix = config.get_or("add_prefix_space", false)?;
    let mut steps = json!({ "pre_tokenizer": byte_level_step(prefix, true), "decoder": byte_level_step(false, false) });
    if let Some((_, pattern)) = word_patterns.iter().find(|(start, _)| class.starts_with(start)) {
        let words = json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false });
        steps["pre_tokenizer"] =
            json!({ "type": "Sequence", "pretokenizers": [words, byte_level_step(prefix, false)] });
        steps["normalizer"] = json!({ "type": "NFC" });
    } else if !class.starts_with("GPT2") {
        bail!(
            UnsupportedModel,
            "the class {class} in {} is not known; add the model's tokenizer.json",
            config.place()
        );
    }
    Ok(Parts {
        vocabulary: vocabulary.collect::<Result<_>>()?,
        merges: merges.map(|(left, right)| (left.into(), right.into())).collect(),
        added: BTreeMap::new(),
        steps,
    })
}

/// The fields of SentencePiece's `ModelProto` that decide how a text is cut.
#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, tag = "3")]
    algorithm: i32,
}

#[derive(Message)]
struct Normalizer {
    #[prost(bytes, tag = "2")]
    character_map: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    remove_extra_whitespaces: Option<bool>,
}

fn sentence_piece(file: &[u8], config: &Config) -> Result<Parts> {
    const BPE: i32 = 2;
    const NORMAL: i32 = 1;
    const UNKNOWN: i32 = 2;
    const CONTROL: i32 = 3;
    const USER_DEFINED: i32 = 4;

    let model = Model::decode(file).map_err(|cause| {
        error!(
            InvalidModel,
            "tokenizer.model is not a SentencePiece file ({cause}); add the model's tokenizer.json"
        )
    })?;
    let normalizer = model.normalizer.unwrap_or_default();
    if model.trainer.is_none_or(|trainer| trainer.algorithm != BPE)
        || !normalizer.character_map.is_empty()
        || normalizer.remove_extra_whitespaces()
    {
        bail!(UnsupportedModel, "tokenizer.model is not plain BPE; add the model's tokenizer.json");
    }
    let pieces = || model.pieces.iter().zip(0..);
    let vocabulary: HashMap<String, u32> =
        pieces().map(|(piece, id)| (piece.text.clone(), id)).collect();

    // SentencePiece joins the two neighbours whose result scores highest, whichever they are.
    let mut merges = Vec::new();
    for (piece, _) in pieces().filter(|(piece, _)| piece.kind() == NORMAL) {
        let halves = piece.text.char_indices().skip(1).map(|(at, _)| piece.text.split_at(at));
        let known = halves.filter(|(left, right)| {
            vocabulary.contains_key(*left) && vocabulary.contains_key(*right)
        });
        merges.extend(known.map(|(left, right)| (piece.score, left, right)));
    }
    // Among equal scores it takes the leftmost pair, so a run grows from its start.
    merges.sort_by(|one, other| other.0.total_cmp(&one.0).then(other.1.len().cmp(&one.1.len())));

    let whole =
        pieces().filter(|(piece, _)| [UNKNOWN, CONTROL, USER_DEFINED].contains(&piece.kind()));
    let added = whole.map(|(piece, id)| {
        let special = piece.kind() != USER_DEFINED;
        (id, json!({ "content": piece.text, "special": special }))
    });
    let unknown = pieces().find(|(piece, _)| piece.kind() == UNKNOWN).map(|(piece, _)| &piece.text);

    let has_prefix = normalizer.add_dummy_prefix() && config.get_or("add_prefix_space", true)?;
    let replace = |from: &str, to: &str| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let mut decoders =
        vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })];
    decoders.extend(
        has_prefix.then(|| json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 })),
    );
    let mut steps = json!({
        "model": { "byte_fallback": true, "fuse_unk": true, "unk_token": unknown },
        "decoder": { "type": "Sequence", "decoders": decoders },
    });
    // In legacy mode the prefix comes again after each added token.
    if has_prefix && config.get_or("legacy", true)? {
        let prepend = json!({ "type": "Prepend", "prepend": "▁" });
        steps["normalizer"] =
            json!({ "type": "Sequence", "normalizers": [prepend, replace(" ", "▁")] });
    } else {
        let scheme = if has_prefix { "first" } else { "never" };
        steps["pre_tokenizer"] = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
    }
    let merges = merges.into_iter().map(|(_, left, right)| (left.into(), right.into())).collect();
    Ok(Parts { vocabulary, merges, added: added.collect(), steps })
}
