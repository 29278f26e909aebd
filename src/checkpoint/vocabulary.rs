//! A BPE tokenizer put together from its parts, and described as tokenizer.json would.

use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use tokenizers::AddedToken;

/// How Qwen's tokenizers cut a text into words.
pub(crate) const QWEN2_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// SentencePiece's kinds of piece, which GGUF has too.
pub(crate) mod piece_kind {
    pub(crate) const NORMAL: i32 = 1;
    pub(crate) const UNKNOWN: i32 = 2;
    pub(crate) const CONTROL: i32 = 3;
    pub(crate) const USER_DEFINED: i32 = 4;
}

#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub(crate) id: u32,
    pub(crate) text: &'a str,
    pub(crate) score: f32,
    pub(crate) kind: i32,
}

/// Where SentencePiece puts a space in front of a text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpacePrefix {
    Never,
    /// At the prompt's start, unless there is one.
    First,
    /// Also after each added token, unless there is one.
    Always,
    /// In all those places, even before another.
    Legacy,
}

/// The parts of tokenizer.json that differ between kinds.
#[derive(Default)]
pub(crate) struct TokenizerParts<'a> {
    pub(crate) vocabulary: HashMap<&'a str, u32>,
    pub(crate) merges: Vec<(&'a str, &'a str)>,
    pub(crate) added: BTreeMap<u32, AddedToken>,
    /// The rest of the description.
    pub(crate) steps: Value,
    /// The model's keys beside its vocabulary and merges.
    pub(crate) settings: Map<String, Value>,
}

impl<'a> TokenizerParts<'a> {
    /// Without a `pattern`, words are cut as in GPT-2.
    pub(crate) fn byte_level(pattern: Option<&str>, adds_space: bool) -> Self {
        let bytes = |add_prefix_space: bool, use_regex: bool| {
            json!({
                "type": "ByteLevel", "add_prefix_space": add_prefix_space, "use_regex": use_regex,
                "trim_offsets": false,
            })
        };
        let words = pattern.map(|pattern| {
            json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false })
        });
        let cuts = Vec::from_iter(words.into_iter().chain([bytes(adds_space, pattern.is_none())]));
        let steps = json!({
            "pre_tokenizer": { "type": "Sequence", "pretokenizers": cuts },
            "decoder": bytes(false, false),
        });
        Self { steps, ..Self::default() }
    }

    pub(crate) fn sentence_piece(pieces: &[Piece<'a>], prefix: SpacePrefix) -> Self {
        let vocabulary = HashMap::from_iter(pieces.iter().map(|piece| (piece.text, piece.id)));
        // SentencePiece joins the two neighbours whose result scores highest, whichever they are.
        let mut merges = Vec::new();
        for piece in pieces.iter().filter(|piece| piece.kind == piece_kind::NORMAL) {
            let known = halves(piece.text).filter(|(left, right)| {
                vocabulary.contains_key(left) && vocabulary.contains_key(right)
            });
            merges.extend(known.map(|(left, right)| (piece.score, left, right)));
        }
        // Among equal scores it takes the leftmost pair, so a run grows from its start.
        merges
            .sort_by(|one, other| other.0.total_cmp(&one.0).then(other.1.len().cmp(&one.1.len())));
        let merges = merges.into_iter().map(|(_, left, right)| (left, right)).collect();
        Self { vocabulary, merges, ..Self::sentence_piece_frame(pieces, prefix) }
    }

    /// SentencePiece's, but for the vocabulary and the merges.
    pub(crate) fn sentence_piece_frame(pieces: &[Piece<'a>], prefix: SpacePrefix) -> Self {
        let mut added = added_among(pieces);
        // Added tokens are looked for before spaces are replaced.
        for token in added.values_mut().filter(|token| !token.special) {
            token.content = token.content.replace('▁', " ");
        }
        let unknown = pieces.iter().find(|piece| piece.kind == piece_kind::UNKNOWN);
        let settings = Map::from_iter([
            ("byte_fallback".into(), true.into()),
            ("fuse_unk".into(), true.into()),
            ("unk_token".into(), unknown.map(|piece| piece.text).into()),
        ]);
        Self { added, steps: sentence_piece_steps(prefix), settings, ..Self::default() }
    }

    /// `bos` is a token to put in front of a text.
    pub(crate) fn describe(self, bos: Option<&str>) -> String {
        #[derive(Serialize)]
        struct Description<'a> {
            #[serde(flatten)]
            steps: Value,
            model: Model<'a>,
        }
        #[derive(Serialize)]
        struct Model<'a> {
            r#type: &'a str,
            #[serde(flatten)]
            settings: Map<String, Value>,
            #[serde(serialize_with = "in_order")]
            vocab: HashMap<&'a str, u32>,
            merges: Vec<(&'a str, &'a str)>,
        }
        /// The same parts must give the same text.
        fn in_order<S: Serializer>(ids: &HashMap<&str, u32>, out: S) -> Result<S::Ok, S::Error> {
            let mut entries = Vec::from_iter(ids.iter().map(|(&piece, &id)| (piece, id)));
            entries.sort_unstable_by_key(|&(piece, id)| (id, piece));
            out.collect_map(entries)
        }

        let Self { vocabulary, mut merges, added, mut steps, settings } = self;
        // An added token keeps its id only if the model has it there, in place of any spare piece.
        let mut vocab: HashMap<&str, u32> = vocabulary;
        vocab.retain(|piece, id| added.get(id).is_none_or(|token| token.content == *piece));
        vocab.extend(added.iter().map(|(&id, token)| (token.content.as_str(), id)));
        merges.retain(|&(left, right)| {
            [left, right, &[left, right].concat()].iter().all(|piece| vocab.contains_key(piece))
        });
        let with_id = |(&id, token): (&u32, &AddedToken)| {
            let mut entry = json!(token);
            entry["id"] = id.into();
            entry
        };
        steps["added_tokens"] = added.iter().map(with_id).collect();
        if let Some(bos) = bos {
            steps["post_processor"] = starting_with(bos, vocab.get(bos).copied());
        }
        let model = Model { r#type: "BPE", settings, vocab, merges };
        serde_json::to_string(&Description { steps, model }).expect("its keys are strings")
    }
}

/// Each way to cut a text in two.
pub(crate) fn halves(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.char_indices().skip(1).map(|(at, _)| text.split_at(at))
}

/// The pieces that are found whole, before a text is cut.
pub(crate) fn added_among(pieces: &[Piece<'_>]) -> BTreeMap<u32, AddedToken> {
    use piece_kind::{CONTROL, UNKNOWN, USER_DEFINED};
    let whole =
        pieces.iter().filter(|piece| [UNKNOWN, CONTROL, USER_DEFINED].contains(&piece.kind));
    let token = |piece: &Piece<'_>| AddedToken::from(piece.text, piece.kind != USER_DEFINED);
    whole.map(|piece| (piece.id, token(piece).normalized(false))).collect()
}

fn sentence_piece_steps(prefix: SpacePrefix) -> Value {
    let replace = |from: &str, to: &str| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let mut decoders =
        vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })];
    if prefix != SpacePrefix::Never {
        decoders.push(json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 }));
    }
    let mut steps = json!({ "decoder": { "type": "Sequence", "decoders": decoders } });
    let scheme = match prefix {
        SpacePrefix::Never => "never",
        SpacePrefix::First => "first",
        SpacePrefix::Always => "always",
        SpacePrefix::Legacy => {
            let prepend = json!({ "type": "Prepend", "prepend": "▁" });
            steps["normalizer"] =
                json!({ "type": "Sequence", "normalizers": [prepend, replace(" ", "▁")] });
            return steps;
        }
    };
    steps["pre_tokenizer"] = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
    steps
}

fn starting_with(bos: &str, id: Option<u32>) -> Value {
    let first = json!({ "SpecialToken": { "id": bos, "type_id": 0 } });
    let [text, other] = ["A", "B"].map(|id| json!({ "Sequence": { "id": id, "type_id": 0 } }));
    let ids = Vec::from_iter(id);
    json!({
        "type": "TemplateProcessing",
        "single": [first, text],
        "pair": [first, text, other],
        "special_tokens": { bos: { "id": bos, "ids": ids, "tokens": vec![bos; ids.len()] } },
    })
}
