//! The vocabulary as constraints see it: the bytes of each text token, in llguidance's tries.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use llguidance::earley::SlicedBiasComputer;
use llguidance::toktrie::{INVALID_TOKEN, TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::{Value, json};
use tokenizers::{AddedToken, Tokenizer};

use super::encoder::Encoder;
use crate::error::{Error, Result, error};

pub(in crate::sampler) struct Lexicon {
    pub(super) tokens: TokEnv,
    /// Computes masks, with shortcuts for the inside of JSON strings.
    pub(super) slicer: SlicedBiasComputer,
    /// Whether the tokenizer's decoder removes a space from the start of a text.
    pub(super) strips_leading_space: bool,
    /// Whether whoever writes the text can remove that space even if the decoder does not.
    pub(super) forgives_leading_space: bool,
}

impl Lexicon {
    pub(in crate::sampler) fn of_tokenizer(
        tokenizer: &Arc<Tokenizer>,
        size: usize,
    ) -> Result<Self> {
        let decoder = serde_json::to_value(tokenizer.get_decoder()).map_err(unsupported)?;
        let bytes = text_token_bytes(tokenizer, &decoder, size)?;
        let encoder = Encoder::new(tokenizer).map_err(unsupported)?;
        let mut decoder_steps = decoder["decoders"].as_array().into_iter().flatten();
        Ok(Self {
            strips_leading_space: decoder_steps.any(|step| {
                step["type"] == "Strip" && step["content"] == " " && step["start"] != 0
            }),
            ..Self::new(bytes, Splitter::Tokenizer(Box::new(encoder)))?
        })
    }

    pub(in crate::sampler) fn of_bytes(tokens: Vec<Vec<u8>>) -> Result<Self> {
        let single_bytes = tokens.iter().zip(0..).filter(|(token, _)| token.len() == 1);
        let ordinary = single_bytes.map(|(token, id)| (token[0], id)).collect();
        Self::new(tokens, Splitter::LongestMatch { ordinary })
    }

    fn new(mut bytes: Vec<Vec<u8>>, splitter: Splitter) -> Result<Self> {
        // The marker is a byte that UTF-8 never uses, so no text is lost.
        let marked =
            bytes.iter_mut().filter(|token| token.contains(&TokTrie::SPECIAL_TOKEN_MARKER));
        marked.for_each(Vec::clear);
        // No end token: the stop set differs from request to request.
        let trie = TokTrie::from(&TokRxInfo::new(bytes.len() as u32, INVALID_TOKEN), &bytes);
        let tokens: TokEnv = Arc::new(TextTokens { trie, splitter });
        let slices = SlicedBiasComputer::general_slices();
        Ok(Self {
            slicer: SlicedBiasComputer::new(&tokens, &slices).map_err(unsupported)?,
            tokens,
            strips_leading_space: false,
            forgives_leading_space: false,
        })
    }

    pub(in crate::sampler) fn forgiving_a_leading_space(self) -> Self {
        Self { forgives_leading_space: true, ..self }
    }

    pub(super) fn trie(&self) -> &TokTrie {
        self.tokens.tok_trie()
    }

    /// The tokenizer's own tokens for `bytes`, as far as they spell them exactly.
    pub(super) fn canonical_tokens(&self, bytes: &[u8]) -> Vec<u32> {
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
fn text_token_bytes(tokenizer: &Tokenizer, decoder: &Value, size: usize) -> Result<Vec<Vec<u8>>> {
    let controls: Vec<Value> = (tokenizer.get_added_tokens_decoder().into_iter())
        .filter(|(_, token)| is_control(token))
        .map(|(id, token)| json!({ "id": id, "content": token.content, "special": true }))
        .collect();
    let description = json!({
        "decoder": decoder,
        "added_tokens": controls,
        "model": { "vocab": tokenizer.get_vocab(false) },
    });
    let mut bytes =
        llguidance::token_bytes_from_tokenizer_json(&description).map_err(unsupported)?;
    bytes.resize(size, Vec::new());
    Ok(bytes)
}

/// Markers such as `<tool_call>` are often not flagged as special, while some vocabularies list
/// their newlines and runs of spaces as added tokens.
fn is_control(token: &AddedToken) -> bool {
    token.special || !token.content.chars().all(|c| c.is_whitespace() || c == '▁')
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
