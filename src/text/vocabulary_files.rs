//! Tokenizers for checkpoints that ship no tokenizer.json, described as that file would.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Value, json};
use tokenizers::{AddedToken, Tokenizer};

use crate::checkpoint::vocabulary::{Piece, SpacePrefix, TokenizerParts};
use crate::checkpoint::{Checkpoint, Config};
use crate::error::{Result, bail, error};

/// How tokenizer classes cut a text into words, by the start of their names. Only their code says.
pub(crate) type WordPatterns = &'static [(&'static str, &'static str)];

/// `None` if the checkpoint has no vocabulary at all.
pub(super) fn describe(
    checkpoint: &Checkpoint,
    config: &Config,
    bos: Option<&str>,
    word_patterns: WordPatterns,
) -> Result<Option<String>> {
    let finish = |mut parts: TokenizerParts<'_>, adds_bos: bool| {
        parts.added.extend(added_tokens(checkpoint, config)?);
        let adds_bos = config.get_or("add_bos_token", adds_bos).unwrap_or(adds_bos);
        Ok(Some(parts.describe(bos.filter(|_| adds_bos))))
    };
    if let Some(file) = checkpoint.bytes("tokenizer.model")? {
        let model = Model::plain_bpe(&file).map_err(|error| error.within(checkpoint.name()))?;
        return finish(model.parts(config)?, true);
    }
    if !checkpoint.has("vocab.json")? {
        return Ok(None);
    }
    let file = checkpoint.config("vocab.json")?;
    let merges = checkpoint.text("merges.txt")?.ok_or_else(|| checkpoint.lacks("merges.txt"))?;
    finish(byte_level(&file, &merges, config, word_patterns)?, false)
}

/// Some tokenizer.json files lack tokens that their config adds. As in transformers, those take the
/// next ids.
pub(super) fn missing_tokens(
    checkpoint: &Checkpoint,
    config: &Config,
    tokenizer: &Tokenizer,
) -> Result<Vec<AddedToken>> {
    let known = tokenizer.get_added_vocabulary().get_vocab();
    let listed = added_tokens(checkpoint, config)?.into_values();
    Ok(listed.filter(|token| !known.contains_key(&token.content)).collect())
}

/// Knows only the added tokens, which is enough to name stop tokens.
pub(super) fn without_vocabulary(checkpoint: &Checkpoint, config: &Config) -> Result<String> {
    let added = added_tokens(checkpoint, config)?;
    Ok(TokenizerParts { added, ..TokenizerParts::byte_level(None, false) }.describe(None))
}

fn added_tokens(checkpoint: &Checkpoint, config: &Config) -> Result<BTreeMap<u32, AddedToken>> {
    let mut added: BTreeMap<u32, Value> = config.get_or("added_tokens_decoder", BTreeMap::new())?;
    // The older file, which has no flags.
    let older = checkpoint.config("added_tokens.json")?;
    for (content, _) in older.entries() {
        added
            .entry(older.require(content)?)
            .or_insert(json!({ "content": content, "special": true }));
    }
    Ok(added.into_iter().map(|(id, token)| (id, added_token(&token))).collect())
}

fn added_token(token: &Value) -> AddedToken {
    let flag = |name: &str| token[name] == true;
    AddedToken::from(token["content"].as_str().unwrap_or_default(), flag("special"))
        .normalized(flag("normalized"))
        .lstrip(flag("lstrip"))
        .rstrip(flag("rstrip"))
        .single_word(flag("single_word"))
}

fn byte_level<'a>(
    vocabulary: &'a Config,
    merges: &'a str,
    config: &Config,
    word_patterns: WordPatterns,
) -> Result<TokenizerParts<'a>> {
    let class: String = config.get_or("tokenizer_class", "GPT2Tokenizer".into())?;
    let usual = word_patterns.iter().find(|(start, _)| class.starts_with(start)).map(|it| it.1);
    // Qwen3.5 names Qwen2's class, and gives its own pattern beside it.
    let own: Option<String> = config.get("pretokenize_regex")?;
    let pattern = own.as_deref().or(usual);
    let mut parts = TokenizerParts::byte_level(pattern, config.get_or("add_prefix_space", false)?);
    if pattern.is_some() {
        parts.steps["normalizer"] = json!({ "type": "NFC" });
    } else if !class.starts_with("GPT2") {
        bail!(
            UnsupportedModel,
            "the class {class} in {} is not known; add the model's tokenizer.json",
            config.place()
        );
    }
    let ids = vocabulary.entries().map(|(piece, _)| Ok((piece, vocabulary.require(piece)?)));
    parts.vocabulary = ids.collect::<Result<_>>()?;
    let merges = merges.lines().filter(|line| !line.starts_with("#version"));
    parts.merges = merges.filter_map(|line| line.split_once(' ')).collect();
    Ok(parts)
}

/// The fields of SentencePiece's `ModelProto` that decide how a text is cut.
#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<StoredPiece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct StoredPiece {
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

impl Model {
    fn plain_bpe(file: &[u8]) -> Result<Self> {
        const BPE: i32 = 2;
        let model = Self::decode(file).map_err(|cause| {
            error!(
                InvalidModel,
                "tokenizer.model is not a SentencePiece file ({cause}); add the model's tokenizer.json"
            )
        })?;
        let changes_text =
            |it: &Normalizer| !it.character_map.is_empty() || it.remove_extra_whitespaces();
        if model.trainer.as_ref().is_none_or(|trainer| trainer.algorithm != BPE)
            || model.normalizer.as_ref().is_none_or(changes_text)
        {
            bail!(
                UnsupportedModel,
                "tokenizer.model is not plain BPE; add the model's tokenizer.json"
            );
        }
        Ok(model)
    }

    fn parts(&self, config: &Config) -> Result<TokenizerParts<'_>> {
        let pieces = Vec::from_iter(self.pieces.iter().zip(0..).map(|(piece, id)| Piece {
            id,
            text: &piece.text,
            score: piece.score,
            kind: piece.kind(),
        }));
        let has_prefix = self.normalizer.as_ref().is_some_and(Normalizer::add_dummy_prefix)
            && config.get_or("add_prefix_space", true)?;
        let prefix = match (has_prefix, config.get_or("legacy", true)?) {
            (false, _) => SpacePrefix::Never,
            (true, false) => SpacePrefix::First,
            (true, true) => SpacePrefix::Legacy,
        };
        Ok(TokenizerParts::sentence_piece(&pieces, prefix))
    }
}
