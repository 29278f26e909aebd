//! The bytes that a token stands for. A tokenizer's own decoder gives only text, and so loses the
//! tokens that hold part of a character.

use serde_json::Value;
use tokenizers::DecoderWrapper;

use crate::error::{Result, bail};

#[derive(Clone, Copy)]
pub(super) enum Spelling {
    /// Each character of a token stands for one byte, as in GPT-2.
    ByteLevel,
    /// SentencePiece's: `▁` is a space, and `<0x0A>` is a byte.
    Pieces { strips_leading_space: bool },
}

impl Spelling {
    pub(super) fn of(decoder: Option<&DecoderWrapper>) -> Result<Self> {
        let decoder = serde_json::to_value(decoder).unwrap_or_default();
        let steps = decoder["decoders"].as_array().map_or(std::slice::from_ref(&decoder), |s| s);
        let step = |kind: &str| steps.iter().find(|step| step["type"] == kind);
        if step("ByteLevel").is_some() {
            return Ok(Self::ByteLevel);
        }
        if step("ByteFallback").or(step("Metaspace")).is_none() {
            bail!(UnsupportedModel, "only byte-level and SentencePiece tokenizers are supported");
        }
        let strips = |step: &Value| step["content"] == " " && step["start"] != 0;
        let strips_leading_space = step("Strip").is_some_and(strips)
            || step("Metaspace").is_some_and(|step| step["prepend_scheme"] != "never");
        Ok(Self::Pieces { strips_leading_space })
    }

    pub(super) fn strips_leading_space(self) -> bool {
        matches!(self, Self::Pieces { strips_leading_space: true })
    }

    pub(super) fn can_spell(self, character: char, is_token: impl Fn(&str) -> bool) -> bool {
        let text = character.to_string();
        match self {
            Self::ByteLevel => {
                text.bytes().all(|byte| is_token(&level_character(byte).to_string()))
            }
            Self::Pieces { .. } => {
                is_token(&text.replace(' ', "▁"))
                    || text.bytes().all(|byte| is_token(&format!("<0x{byte:02X}>")))
            }
        }
    }

    pub(super) fn bytes(self, token: &str) -> Vec<u8> {
        match self {
            // Added tokens are stored as plain text.
            Self::ByteLevel => {
                token.chars().map(level_byte).collect::<Option<_>>().unwrap_or_else(|| token.into())
            }
            Self::Pieces { .. } => {
                let digits = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
                let byte = digits.filter(|d| d.len() == 2).and_then(|d| hex::decode(d).ok());
                byte.unwrap_or_else(|| token.replace('▁', " ").into())
            }
        }
    }
}

/// Printable bytes stand for themselves, and the others are numbered in order from U+0100.
fn is_printable(byte: &u8) -> bool {
    matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..)
}

fn level_byte(character: char) -> Option<u8> {
    match u8::try_from(character) {
        Ok(byte) => Some(byte).filter(is_printable),
        Err(_) => (0..=u8::MAX).filter(|byte| !is_printable(byte)).nth(character as usize - 0x100),
    }
}

fn level_character(byte: u8) -> char {
    let earlier = (0..byte).filter(|byte| !is_printable(byte)).count();
    let numbered = ('\u{100}'..).nth(earlier).filter(|_| !is_printable(&byte));
    numbered.unwrap_or(byte.into())
}
