//! A file's vocabulary, template and stop tokens, as the files that transformers keeps them in.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::container::Container;
use super::pieces;
use super::towers::PictureForm;
use crate::checkpoint::Config;
use crate::checkpoint::vocabulary::{
    Piece, QWEN2_WORDS, SpacePrefix, TokenizerParts, added_among, piece_kind,
};
use crate::error::{Result, bail, shortened};
use crate::limits::GGUF_PIECE_BYTES;

const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN35_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_WORDS: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const GPT4O_WORDS: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// Gemma's and Llama 3's, whose makers' templates all open with the first token.
const TURN_STARTS: [&str; 3] = ["<start_of_turn>", "<|turn>", "<|start_header_id|>"];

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
    /// What a tower has fitted the template to.
    pub(super) picture_form: Option<PictureForm>,
}

impl<'a> Vocabulary<'a> {
    /// `rows` are those of the embedding table.
    pub(super) fn read(file: &'a Container, rows: usize) -> Result<Self> {
        let template: Option<String> = file.metadata.get("tokenizer.chat_template")?;
        let pieces = pieces::read(file, rows, template.as_deref().unwrap_or_default())?;
        let template = template.map(with_first_token);
        Ok(Self {
            file,
            keys: file.metadata.under("tokenizer.ggml"),
            pieces,
            template,
            picture_form: None,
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
        // SentencePiece's own, which some converters leave unsaid.
        let is_usual = role == "bos" && self.pieces.get(1).is_some_and(|piece| piece.text == "<s>");
        let id = self
            .keys
            .get::<i64>(&key)?
            .or(is_usual.then_some(1))
            .and_then(|id| u32::try_from(id).ok());
        let Some(id) = id.filter(|&id| id != u32::MAX) else { return Ok(None) };
        let count = self.file.texts("tokenizer.ggml.tokens").map_or(0, <[_]>::len);
        // Many a config pads with an id after the last.
        if id as usize >= count && role != "padding" {
            return Err(self.file.inconsistent(format!("its {key}, {id}, is no token")));
        }
        Ok(self.pieces.binary_search_by_key(&id, |piece| piece.id).ok().map(|at| &self.pieces[at]))
    }

    fn generation_config(&self) -> Result<Value> {
        let mut endings = Vec::from_iter(self.pieces.iter().filter(|it| pieces::is_ending(it)));
        for role in ["eos", "eot", "eom"] {
            endings.extend(self.named(role)?);
        }
        let ids = BTreeSet::from_iter(endings.iter().map(|piece| piece.id));
        let mut config = json!({ "eos_token_id": ids });
        for (key, name) in SAMPLING {
            let value: Option<Value> =
                self.file.metadata.get(&format!("general.sampling.{key}"))?;
            let Some(value) = value else { continue };
            config[name] = value;
            // The converter drops this flag, without which transformers would not have saved them.
            if key != "penalty_repeat" {
                config["do_sample"] = true.into();
            }
        }
        Ok(config)
    }

    fn describe(&self) -> Result<String> {
        let model: String = self.keys.require("model")?;
        let (mut parts, adds_bos) = match model.as_str() {
            "llama" => (self.sentence_piece()?, true),
            "gemma4" => (
                self.with_merges(TokenizerParts::sentence_piece_frame(
                    &self.pieces,
                    SpacePrefix::Never,
                ))?,
                true,
            ),
            "gpt2" => self.byte_level()?,
            other => {
                return Err(self.file.unsupported(format!("the tokenizer {:?}", shortened(other))));
            }
        };
        self.keys.refuse_unless("normalizer.lowercase", false)?;
        self.keys.refuse_unless("normalizer.strip_accents", false)?;
        // The converter loses the flag, which all of Microsoft's Phi tokenizers set on these. Phi-3
        // is also published in Llama's form.
        if self.architecture()? == "phi3" || parts.vocabulary.contains_key("<|placeholder1|>") {
            for token in parts.added.values_mut() {
                let text = token.content.as_str();
                token.rstrip =
                    text == "</s>" || text.starts_with("<|") && !text.starts_with("<|endof");
            }
        }
        let adds_bos = self.keys.get_or("add_bos_token", adds_bos)?;
        Ok(parts.describe(self.named("bos")?.filter(|_| adds_bos).map(|piece| piece.text)))
    }

    fn architecture(&self) -> Result<String> {
        self.file.metadata.require("general.architecture")
    }

    fn sentence_piece(&self) -> Result<TokenizerParts<'a>> {
        if let Some(long) = self.pieces.iter().find(|piece| piece.text.len() > GGUF_PIECE_BYTES) {
            let (name, id) = (&self.file.name, long.id);
            bail!(
                LimitExceeded,
                "token {id} of {name} is over the limit of {GGUF_PIECE_BYTES} bytes"
            );
        }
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
        let mut name = self.keys.get_or("pre", "default".to_owned())?;
        // The first files of Qwen2's architecture are older than that key.
        if name == "default" && self.architecture()? == "qwen2" {
            name = "qwen2".into();
        }
        let (pattern, takes_whole_words) = match name.as_str() {
            "gpt-2" | "granite-docling" | "phi-2" | "refact" | "smollm" | "starcoder" => {
                (None, false)
            }
            "deepseek-r1-qwen" | "qwen2" => (Some(QWEN2_WORDS), false),
            "qwen35" => (Some(QWEN35_WORDS), false),
            "lfm2" | "llama-bpe" | "llama-v3" | "llama3" => (Some(LLAMA3_WORDS), true),
            "dbrx" | "smaug-bpe" => (Some(LLAMA3_WORDS), false),
            "pixtral" | "tekken" => (Some(TEKKEN_WORDS), true),
            "gpt-4o" => (Some(GPT4O_WORDS), false),
            other => {
                return Err(self
                    .file
                    .unsupported(format!("the pre-tokenizer {:?}", shortened(other))));
            }
        };
        // The converter may copy `add_space_prefix` from a config whose tokenizer ignores it.
        let mut parts = TokenizerParts::byte_level(pattern, false);
        if ["refact", "smollm", "starcoder"].contains(&name.as_str()) {
            let digits = json!({ "type": "Digits", "individual_digits": true });
            let cuts = &mut parts.steps["pre_tokenizer"]["pretokenizers"];
            *cuts = json!([digits, cuts[0]]);
        }
        if self
            .keys
            .get_or("normalizer.nfc", matches!(pattern, Some(QWEN2_WORDS | QWEN35_WORDS)))?
        {
            parts.steps["normalizer"] = json!({ "type": "NFC" });
        }
        parts.settings.insert("ignore_merges".into(), takes_whole_words.into());
        parts.added = added_among(&self.pieces);
        Ok((self.with_merges(parts)?, takes_whole_words))
    }

    /// Adds the vocabulary, and the merges that the file lists.
    fn with_merges(&self, mut parts: TokenizerParts<'a>) -> Result<TokenizerParts<'a>> {
        parts.vocabulary = self.pieces.iter().map(|piece| (piece.text, piece.id)).collect();
        let Some(merges) = self.file.texts("tokenizer.ggml.merges") else {
            return Err(self.file.inconsistent("it has no tokenizer.ggml.merges"));
        };
        let pair = |merge: &'a String| {
            let misfit = || self.file.inconsistent(format!("{:?} is no merge", shortened(merge)));
            merge.split_once(' ').ok_or_else(misfit)
        };
        parts.merges = merges.iter().map(pair).collect::<Result<_>>()?;
        Ok(parts)
    }
}

/// llama.cpp adds the first token by itself, so some exporters take it out of the template.
fn with_first_token(template: String) -> String {
    let has_any = |texts: &[&str]| texts.iter().any(|text| template.contains(text));
    match has_any(&TURN_STARTS) && !has_any(&["bos_token", "<bos>", "<|begin_of_text|>"]) {
        true => format!("{{{{ bos_token }}}}{template}"),
        false => template,
    }
}

/// What a tower asks of the vocabulary.
impl<'a> Vocabulary<'a> {
    /// Has a token found whole wherever its text stands, if there is such a token.
    pub(super) fn keep_whole(&mut self, text: &str) -> bool {
        let Some(piece) = self.pieces.iter_mut().find(|piece| piece.text == text) else {
            return false;
        };
        if added_among(&[*piece]).is_empty() {
            piece.kind = piece_kind::CONTROL;
        }
        true
    }

    pub(super) fn id_of(&self, text: &str) -> Option<u32> {
        self.pieces.iter().find(|piece| piece.text == text).map(|piece| piece.id)
    }

    /// Adds a control token after the last one. Its id may lie past the embedding table.
    pub(super) fn append(&mut self, text: &'a str) {
        let id = self.pieces.last().map_or(0, |last| last.id + 1);
        self.pieces.push(Piece { id, text, score: 0.0, kind: piece_kind::CONTROL });
    }
}
