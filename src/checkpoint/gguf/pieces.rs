//! A file's tokens, with the kinds that its converter lost put back.

use std::collections::HashSet;

use super::container::Container;
use crate::checkpoint::vocabulary::piece_kind::{CONTROL, NORMAL, USER_DEFINED};
use crate::checkpoint::vocabulary::{Piece, halves};
use crate::error::Result;

/// The converter keeps one id of a model's stop list. These end a turn or a text wherever they are
/// added tokens.
const ENDINGS: [&str; 12] = [
    "<end_of_turn>",
    "<end_of_utterance>",
    "<eos>",
    "<turn|>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<|tool_response>",
    "<｜end▁of▁sentence｜>",
];

/// A longer text in brackets is no tag.
const TAG_BYTES: usize = 64;

/// In the order of their ids, without the fillers. `rows` are those of the embedding table.
pub(super) fn read<'a>(file: &'a Container, rows: usize, template: &str) -> Result<Vec<Piece<'a>>> {
    let mut pieces = as_stored(file, rows)?;
    pieces.retain(|piece| !is_filler(piece));
    let architecture: String = file.metadata.require("general.architecture")?;
    for piece in &mut pieces {
        match (architecture.as_str(), piece.text) {
            // The converter's stand-in, for readers that end a text at a zero.
            ("internlm2", "🐉") => piece.text = "\0",
            // The converter makes control tokens of these, and Gemma's own tokenizer does not.
            ("gemma3", text) if piece.kind == CONTROL && text.starts_with("<unused") => {
                piece.kind = USER_DEFINED;
            }
            // It makes plain tokens of those around calls and reasoning, for llama.cpp's parser.
            ("gemma4", text)
                if is_tag(text) && (text.starts_with("<|") || text.ends_with("|>")) =>
            {
                piece.kind = CONTROL;
            }
            _ => {}
        }
    }
    find_controls(file, &mut pieces, template)?;
    Ok(pieces)
}

fn find_controls(file: &Container, pieces: &mut [Piece<'_>], template: &str) -> Result<()> {
    let id = |role| file.metadata.get::<i64>(&format!("tokenizer.ggml.{role}_token_id"));
    let named = [id("bos")?, id("eos")?, id("eot")?, id("eom")?];
    let model: Option<String> = file.metadata.get("tokenizer.ggml.model")?;
    let lost = if model.as_deref() == Some("llama") { lost_tags(pieces) } else { HashSet::new() };
    let in_template = tags_in(template);
    // A named id that is no tag is a config class's default, and ordinary text.
    for piece in pieces.iter_mut().filter(|piece| is_tag(piece.text)) {
        let (text, is_lost) = (piece.text, lost.contains(&piece.id));
        if is_lost {
            piece.kind = USER_DEFINED;
        }
        // Older converters typed every added token as a user's.
        let looks_like_one =
            text.starts_with("<|") && text.ends_with("|>") || ENDINGS.contains(&text);
        if piece.kind == USER_DEFINED && looks_like_one
            || is_lost && in_template.contains(text)
            || named.contains(&Some(piece.id.into()))
        {
            piece.kind = CONTROL;
        }
    }
    Ok(())
}

pub(super) fn is_ending(piece: &Piece<'_>) -> bool {
    // In Gemma's vocabulary, `</s>` is HTML, and no control token.
    piece.kind == CONTROL && (piece.text == "</s>" || ENDINGS.contains(&piece.text))
}

fn as_stored(file: &Container, rows: usize) -> Result<Vec<Piece<'_>>> {
    let Some(texts) = file.texts("tokenizer.ggml.tokens") else {
        return Err(file.inconsistent("it has no tokenizer.ggml.tokens"));
    };
    if texts.len() != rows {
        let count = texts.len();
        return Err(file.inconsistent(format!("it has {count} tokens for {rows} embeddings")));
    }
    let list = |key: &str| match file.numbers(key) {
        Some(list) if list.len() != rows => {
            Err(file.inconsistent(format!("{key} has {} items for {rows} tokens", list.len())))
        }
        list => Ok(list),
    };
    let (scores, kinds) = (list("tokenizer.ggml.scores")?, list("tokenizer.ggml.token_type")?);
    // Without them, a user could type a control token.
    let kinds = kinds.ok_or_else(|| file.inconsistent("it has no tokenizer.ggml.token_type"))?;
    let pieces = texts.iter().enumerate().map(|(id, text)| Piece {
        id: id as u32,
        text,
        score: scores.map_or(0.0, |scores| scores[id] as f32),
        kind: kinds[id] as i32,
    });
    Ok(pieces.collect())
}

/// It stands for a row of the table that has no token. Converters have given these several kinds.
fn is_filler(piece: &Piece<'_>) -> bool {
    let number = piece.text.strip_prefix("[PAD").and_then(|rest| rest.strip_suffix(']'));
    piece.text.is_empty() || number.is_some_and(|number| number.parse() == Ok(piece.id))
}

fn is_tag(text: &str) -> bool {
    matches!(text.as_bytes(), [b'<', _, .., b'>'] | [b'[', _, .., b']']) && text.len() <= TAG_BYTES
}

/// The converter takes an added token for an ordinary one unless tokenizer_config.json lists it,
/// which newer releases of transformers do not do. A tag that no merge can make was added.
fn lost_tags(pieces: &[Piece<'_>]) -> HashSet<u32> {
    let known = HashSet::<&str>::from_iter(pieces.iter().map(|piece| piece.text));
    let is_merged =
        |text| halves(text).any(|(left, right)| known.contains(left) && known.contains(right));
    let tags = pieces.iter().filter(|piece| piece.kind == NORMAL && is_tag(piece.text));
    tags.filter(|piece| !is_merged(piece.text)).map(|piece| piece.id).collect()
}

fn tags_in(template: &str) -> HashSet<&str> {
    let from = |(start, _)| {
        let rest: &str = &template[start..];
        let end = rest.bytes().take(TAG_BYTES).position(|byte| matches!(byte, b'>' | b']'))?;
        Some(&rest[..=end])
    };
    template.match_indices(['<', '[']).filter_map(from).collect()
}
