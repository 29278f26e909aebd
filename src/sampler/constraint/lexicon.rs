//! The vocabulary as constraints see it: the bytes of each text token, in llguidance's tries.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use llguidance::earley::SlicedBiasComputer;
use llguidance::toktrie::{INVALID_TOKEN, SimpleVob, TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::encoder::Encoder;
use crate::error::{Error, Result, error};

pub(in crate::sampler) struct Lexicon {
    pub(super) tokens: TokEnv,
    /// Computes a grammar's masks, with shortcuts for the inside of strings.
    slicer: OnceLock<Result<SlicedBiasComputer>>,
    spaced_tokens: OnceLock<SimpleVob>,
    string_tokens: OnceLock<Arc<SimpleVob>>,
    quoting: OnceLock<Subset>,
    markup: OnceLock<Subset>,
    /// For each count of characters, the tokens that start no more.
    short_tokens: Vec<OnceLock<SimpleVob>>,
    /// Whether the tokenizer's decoder removes a space from the start of a text.
    pub(super) strips_leading_space: bool,
    /// Whether whoever writes the text can remove that space even if the decoder does not.
    pub(super) forgives_leading_space: bool,
}

/// Some of the tokens, with a trie of their own.
pub(super) struct Subset {
    pub tokens: SimpleVob,
    pub trie: TokTrie,
}

impl Lexicon {
    /// `controls` are never text, just as the tokens that are flagged as special.
    pub(in crate::sampler) fn of_tokenizer(
        tokenizer: &Arc<Tokenizer>,
        size: usize,
        controls: &[u32],
    ) -> Result<Self> {
        let decoder = serde_json::to_value(tokenizer.get_decoder()).map_err(unsupported)?;
        let bytes = text_token_bytes(tokenizer, &decoder, size, controls)?;
        let encoder = Encoder::new(tokenizer).map_err(unsupported)?;
        let mut decoder_steps = decoder["decoders"].as_array().into_iter().flatten();
        Ok(Self {
            strips_leading_space: decoder_steps.any(|step| {
                step["type"] == "Strip" && step["content"] == " " && step["start"] != 0
            }),
            ..Self::new(bytes, Splitter::Tokenizer(Box::new(encoder)))
        })
    }

    pub(in crate::sampler) fn of_bytes(tokens: Vec<Vec<u8>>) -> Self {
        let single_bytes = tokens.iter().zip(0..).filter(|(token, _)| token.len() == 1);
        let ordinary = single_bytes.map(|(token, id)| (token[0], id)).collect();
        Self::new(tokens, Splitter::LongestMatch { ordinary })
    }

    fn new(mut bytes: Vec<Vec<u8>>, splitter: Splitter) -> Self {
        // The marker is a byte that UTF-8 never uses, so no text is lost.
        let marked =
            bytes.iter_mut().filter(|token| token.contains(&TokTrie::SPECIAL_TOKEN_MARKER));
        marked.for_each(Vec::clear);
        // No end token: the stop set differs from request to request.
        let trie = TokTrie::from(&TokRxInfo::new(bytes.len() as u32, INVALID_TOKEN), &bytes);
        Self {
            slicer: OnceLock::new(),
            spaced_tokens: OnceLock::new(),
            string_tokens: OnceLock::new(),
            quoting: OnceLock::new(),
            markup: OnceLock::new(),
            short_tokens: vec![OnceLock::new(); trie.max_token_len()],
            tokens: Arc::new(TextTokens { trie, splitter }),
            strips_leading_space: false,
            forgives_leading_space: false,
        }
    }

    pub(in crate::sampler) fn forgiving_a_leading_space(self) -> Self {
        Self { forgives_leading_space: true, ..self }
    }

    pub(in crate::sampler) fn trie(&self) -> &TokTrie {
        self.tokens.tok_trie()
    }

    pub(super) fn slicer(&self) -> Result<&SlicedBiasComputer> {
        let build = || SlicedBiasComputer::new(&self.tokens, &SlicedBiasComputer::general_slices());
        self.slicer.get_or_init(|| build().map_err(unsupported)).as_ref().map_err(Error::clone)
    }

    /// Those that start with a space.
    pub(super) fn spaced_tokens(&self) -> &SimpleVob {
        self.spaced_tokens.get_or_init(|| self.tokens_where(|token| token.starts_with(b" ")))
    }

    /// Those that may follow a whole character of a JSON string, which `find` finds the first time.
    pub(super) fn string_tokens(&self, find: impl FnOnce() -> Arc<SimpleVob>) -> &SimpleVob {
        self.string_tokens.get_or_init(find)
    }

    /// Those with a quote or a backslash, which alone can end a JSON string or escape in one.
    pub(super) fn quoting(&self) -> &Subset {
        self.quoting.get_or_init(|| self.with_any(|byte| b"\"\\".contains(byte)))
    }

    /// Those with a byte that JSON escapes, or with a tag's bracket.
    pub(super) fn markup(&self) -> &Subset {
        self.markup.get_or_init(|| self.with_any(|byte| *byte < b' ' || b"\"\\<>".contains(byte)))
    }

    fn with_any(&self, is_sought: fn(&u8) -> bool) -> Subset {
        let tokens = self.tokens_where(|token| token.iter().any(is_sought));
        Subset { trie: self.trie().filter(&tokens), tokens }
    }

    /// Those that start at most this many characters. `None` if all do.
    pub(super) fn tokens_of_at_most(&self, characters: usize) -> Option<&SimpleVob> {
        let starts = |token: &[u8]| token.iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
        Some(
            self.short_tokens
                .get(characters)?
                .get_or_init(|| self.tokens_where(|token| starts(token) <= characters)),
        )
    }

    fn tokens_where(&self, is_in: impl Fn(&[u8]) -> bool) -> SimpleVob {
        let (trie, mut tokens) = (self.trie(), self.trie().alloc_token_set());
        (0..trie.vocab_size() as u32)
            .filter(|&id| is_in(trie.token(id)))
            .for_each(|id| tokens.allow_token(id));
        tokens
    }

    /// The tokenizer's own tokens for `bytes`, as far as they spell them exactly.
    pub(in crate::sampler) fn canonical_tokens(&self, bytes: &[u8]) -> Vec<u32> {
        let mut tokens = self.tokens.tokenize_bytes(bytes);
        let mut rest = bytes;
        let exact = tokens.iter().map_while(|&id| {
            let token = Some(self.trie().token(id)).filter(|token| !token.is_empty())?;
            rest = rest.strip_prefix(token)?;
            Some(())
        });
        tokens.truncate(exact.count());
        tokens
    }
}

/// Each id's bytes. Control tokens get none, which keeps them out of the trie and of every mask.
fn text_token_bytes(
    tokenizer: &Tokenizer,
    decoder: &Value,
    size: usize,
    controls: &[u32],
) -> Result<Vec<Vec<u8>>> {
    let vocabulary = tokenizer.get_vocab(false);
    let description =
        json!({ "decoder": decoder, "added_tokens": [], "model": { "vocab": vocabulary } });
    let mut bytes =
        llguidance::token_bytes_from_tokenizer_json(&description).map_err(unsupported)?;
    bytes.resize(size, Vec::new());
    for (id, token) in tokenizer.get_added_tokens_decoder() {
        if token.special || controls.contains(&id) {
            bytes[id as usize].clear();
        } else if !vocabulary.contains_key(&token.content) || bytes[id as usize].is_empty() {
            // Decoders give such a token as it is, but for SentencePiece's mark for a space.
            let is_byte_level = decoder.to_string().contains("ByteLevel");
            bytes[id as usize] =
                if is_byte_level { token.content } else { token.content.replace('▁', " ") }.into();
        }
    }
    Ok(bytes)
}

fn unsupported(cause: impl Display) -> Error {
    error!(
        UnsupportedModel,
        "constraints need a byte-level or byte-fallback tokenizer, and cannot use this one \
         ({cause}); ask without a constraint, or use another model"
    )
}

struct TextTokens {
    trie: TokTrie,
    splitter: Splitter,
}

/// How forced text is cut into tokens.
enum Splitter {
    Tokenizer(Box<Encoder>),
    /// `ordinary` has the last id for each byte. Byte-fallback vocabularies list a rarely used twin
    /// of it first.
    LongestMatch {
        ordinary: HashMap<u8, u32>,
    },
}

impl TokenizerEnv for TextTokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        match &self.splitter {
            // Text that cannot be encoded is merely not forced.
            Splitter::Tokenizer(encoder) => {
                self.trie.tokenize_with_greedy_fallback(bytes, |text| {
                    encoder.encode(text).unwrap_or_default()
                })
            }
            Splitter::LongestMatch { ordinary } => {
                let usual = |id| match self.trie.token(id) {
                    [byte] => ordinary[byte],
                    _ => id,
                };
                self.trie.greedy_tokenize(bytes).into_iter().map(usual).collect()
            }
        }
    }
}
