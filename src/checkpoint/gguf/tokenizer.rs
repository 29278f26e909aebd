//! A file's vocabulary, template and stop tokens, as the files that transformers keeps them in.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::container::Container;
use crate::checkpoint::Config;
use crate::checkpoint::vocabulary::{
    Piece, QWEN2_WORDS, SpacePrefix, TokenizerParts, added_among, piece_kind,
};
use crate::error::{Result, shortened};

const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_WORDS: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const GPT4O_WORDS: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// The converter keeps one id of a model's stop list. These end a turn or a text wherever they are
/// added tokens.
const ENDINGS: [&str; 11] = [
    "</s>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<eos>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<｜end▁of▁sentence｜>",
];

/// generation_config.json's names for the keys under `general.sampling`.
const SAMPLING: [(&str, &str); 5] = [
    ("temp", "temperature"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
    ("min_p", "min_p"),
    ("penalty_repeat", "repetition_penalty"),
];

pub(super) struct Vocabulary<'a> {
    file: &'a Container,
    /// Those under `tokenizer.ggml`.
    keys: Config,
    /// In the order of their ids, without the fillers.
    pieces: Vec<Piece<'a>>,
    pub(super) template: Option<String>,
}

impl<'a> Vocabulary<'a> {
    /// `rows` are those of the embedding table.
    pub(super) fn read(file: &'a Container, rows: usize) -> Result<Self> {
        let Some(texts) = file.texts("tokenizer.ggml.tokens") else {
            return Err(file.inconsistent("it has no tokenizer.ggml.tokens"));
        };
        if texts.len() != rows {
            return Err(
                file.inconsistent(format!("it has {} tokens for {rows} embeddings", texts.len()))
            );
        }
        let list = |key: &str| match file.numbers(key) {
            Some(list) if list.len() != rows => {
                Err(file.inconsistent(format!("{key} has {} items for {rows} tokens", list.len())))
            }
            list => Ok(list),
        };
        let (scores, kinds) = (list("tokenizer.ggml.scores")?, list("tokenizer.ggml.token_type")?);
        // Without them, a user could type a control token.
        let kinds =
            kinds.ok_or_else(|| file.inconsistent("it has no tokenizer.ggml.token_type"))?;
        let pieces = texts.iter().enumerate().map(|(id, text)| Piece {
            id: id as u32,
            text,
            score: scores.map_or(0.0, |scores| scores[id] as f32),
            kind: kinds[id] as i32,
        });
        let pieces =
            pieces.filter(|piece| piece.kind != piece_kind::UNUSED && !piece.text.is_empty());
        let template = file.metadata.get("tokenizer.chat_template")?;
        Ok(Self {
            file,
            keys: file.metadata.under("tokenizer.ggml"),
            pieces: pieces.collect(),
            template,
        })
    }

    pub(super) fn files(self) -> Result<BTreeMap<&'static str, String>> {
        let mut named = Map::new();
        for (key, name) in [("bos", "bos"), ("eos", "eos"), ("unknown", "unk"), ("padding", "pad")]
        {
            if let Some(piece) = self.named(key)? {
                named.insert(format!("{name}_token"), piece.text.into());
            }
        }
        let mut files = BTreeMap::from([
            ("tokenizer.json", self.describe()?),
            ("tokenizer_config.json", Value::from(named).to_string()),
            ("generation_config.json", self.generation_config()?.to_string()),
        ]);
        files.extend(self.template.map(|template| ("chat_template.jinja", template)));
        Ok(files)
    }

    /// The token that `<role>_token_id` names. Some files say -1 for none.
    fn named(&self, role: &str) -> Result<Option<&Piece<'a>>> {
        let key = format!("{role}_token_id");
        let id = self.keys.get::<i64>(&key)?.and_then(|id| u32::try_from(id).ok());
        let Some(id) = id.filter(|&id| id != u32::MAX) else { return Ok(None) };
        if self.file.texts("tokenizer.ggml.tokens").is_some_and(|all| id as usize >= all.len()) {
            return Err(self.file.inconsistent(format!("its {key}, {id}, is no token")));
        }
        Ok(self.pieces.binary_search_by_key(&id, |piece| piece.id).ok().map(|at| &self.pieces[at]))
    }

    fn generation_config(&self) -> Result<Value> {
        let is_ending = |piece: &&Piece<'_>| {
            [piece_kind::CONTROL, piece_kind::USER_DEFINED].contains(&piece.kind)
                && ENDINGS.contains(&piece.text)
        };
        let mut endings = Vec::from_iter(self.pieces.iter().filter(is_ending));
        for role in ["eos", "eot", "eom"] {
            endings.extend(self.named(role)?);
        }
        let ids = std::collections::BTreeSet::from_iter(endings.iter().map(|piece| piece.id));
        let mut config = json!({ "eos_token_id": ids });
        for (key, name) in SAMPLING {
            if let Some(value) = self.file.metadata.get(&format!("general.sampling.{key}"))? {
                config[name] = value;
            }
        }
        Ok(config)
    }

    fn describe(&self) -> Result<String> {
        let model: String = self.keys.require("model")?;
        let (mut parts, adds_bos) = match model.as_str() {
            "llama" => (self.sentence_piece()?, true),
            "gpt2" => self.byte_level()?,
            other => {
                return Err(self.file.unsupported(format!("the tokenizer {:?}", shortened(other))));
            }
        };
        // Some files give the ordinary type to a token that ends a turn.
        for role in ["bos", "eos", "eot", "eom"] {
            if let Some(&piece) = self.named(role)?.filter(|it| it.kind == piece_kind::NORMAL) {
                parts.added.extend(added_among(&[Piece { kind: piece_kind::CONTROL, ..piece }]));
            }
        }
        // The converter loses the flag, which all of Microsoft's Phi tokenizers set on these.
        if self.file.metadata.require::<String>("general.architecture")? == "phi3" {
            for token in parts.added.values_mut() {
                let text = token.content.as_str();
                token.rstrip =
                    text == "</s>" || text.starts_with("<|") && !text.starts_with("<|endof");
            }
        }
        let adds_bos = self.keys.get_or("add_bos_token", adds_bos)?;
        Ok(parts.describe(self.named("bos")?.filter(|_| adds_bos).map(|piece| piece.text)))
    }

    fn sentence_piece(&self) -> Result<TokenizerParts<'a>> {
        if self.keys.get_or("remove_extra_whitespaces", false)? {
            return Err(self.file.unsupported("a tokenizer that drops spaces"));
        }
        let scheme: Option<String> = self.keys.get("metaspace.prepend_scheme")?;
        let prefix = match (self.keys.get_or("add_space_prefix", true)?, scheme.as_deref()) {
            (false, _) | (_, Some("never")) => SpacePrefix::Never,
            (_, Some("first")) => SpacePrefix::First,
            _ => SpacePrefix::Always,
        };
        let mut pieces = self.pieces.clone();
        let mut normal =
            Vec::from_iter(pieces.iter_mut().filter(|it| it.kind == piece_kind::NORMAL));
        // A file made from a tokenizer.json has no scores. SentencePiece numbers its pieces from the
        // best down, and joins runs of spaces last.
        if normal.windows(2).all(|pair| pair[0].score == pair[1].score) {
            for piece in &mut normal {
                let is_spaces = piece.text.chars().all(|character| character == '▁');
                piece.score = if is_spaces { f32::MIN } else { -(piece.id as f32) };
            }
        }
        Ok(TokenizerParts::sentence_piece(&pieces, prefix))
    }

    /// Also whether it starts a text with its first token, where the file does not say.
    fn byte_level(&self) -> Result<(TokenizerParts<'a>, bool)> {
        // The file has only a name for the way that it cuts a text into words.
        let name = self.keys.get_or("pre", "default".to_owned())?;
        let (pattern, takes_whole_words) = match name.as_str() {
            "gpt-2" | "granite-docling" | "phi-2" | "refact" | "smollm" | "starcoder" => {
                (None, false)
            }
            "deepseek-r1-qwen" | "qwen2" => (Some(QWEN2_WORDS), false),
            "llama-bpe" | "llama-v3" | "llama3" => (Some(LLAMA3_WORDS), true),
            "dbrx" | "smaug-bpe" => (Some(LLAMA3_WORDS), false),
            "pixtral" | "tekken" => (Some(TEKKEN_WORDS), true),
            "gpt-4o" => (Some(GPT4O_WORDS), false),
            other => {
                return Err(self
                    .file
                    .unsupported(format!("the pre-tokenizer {:?}", shortened(other))));
            }
        };
        let mut parts =
            TokenizerParts::byte_level(pattern, self.keys.get_or("add_space_prefix", false)?);
        if ["refact", "smollm", "starcoder"].contains(&name.as_str()) {
            let digits = json!({ "type": "Digits", "individual_digits": true });
            let cuts = &mut parts.steps["pre_tokenizer"]["pretokenizers"];
            *cuts = json!([digits, cuts[0]]);
        }
        if self.keys.get_or("normalizer.nfc", pattern == Some(QWEN2_WORDS))? {
            parts.steps["normalizer"] = json!({ "type": "NFC" });
        }
        parts.settings.insert("ignore_merges".into(), takes_whole_words.into());
        parts.vocabulary = self.pieces.iter().map(|piece| (piece.text, piece.id)).collect();
        parts.added = added_among(&self.pieces);

        let Some(merges) = self.file.texts("tokenizer.ggml.merges") else {
            return Err(self.file.inconsistent("it has no tokenizer.ggml.merges"));
        };
        let pair = |merge: &'a String| {
            let misfit = || self.file.inconsistent(format!("{:?} is no merge", shortened(merge)));
            merge.split_once(' ').ok_or_else(misfit)
        };
        parts.merges = merges.iter().map(pair).collect::<Result<_>>()?;
        Ok((parts, takes_whole_words))
    }
}
