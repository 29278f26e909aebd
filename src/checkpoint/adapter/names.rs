//! One name for a tensor, whichever release of transformers has spelt it.
//!
//! An adapter has the names of the release that trained it, and its base those of the release that
//! published it.

pub(super) const TABLE: &str = "model.embed_tokens.weight";
pub(super) const HEAD: &str = "lm_head.weight";
pub(super) const LAST_NORM: &str = "model.norm.weight";

/// Applied in turn. A decoder comes out as if it stood alone, and all else without `model.`.
const PREFIXES: [(&str, &str); 13] = [
    ("model.language_model.", "model."),
    ("model.text_model.", "model."),
    ("language_model.model.", "model."),
    ("llm.model.", "model."),
    ("model.tok_embeddings.", "model.embed_tokens."),
    ("language_model.lm_head.", "lm_head."),
    ("language_model.output.", "lm_head."),
    ("llm.lm_head.", "lm_head."),
    ("model.vision_tower.", "vision_tower."),
    ("vision_tower.vision_model.", "vision_tower."),
    ("model.visual.", "visual."),
    ("model.multi_modal_projector.", "multi_modal_projector."),
    ("model.image_newline", "image_newline"),
];

pub(super) fn canonical(name: &str) -> String {
    PREFIXES.iter().fold(name.to_owned(), |name, (from, to)| match name.strip_prefix(from) {
        Some(rest) => format!("{to}{rest}"),
        None => name,
    })
}

/// Where the decoder looks for a head, in a checkpoint that has only this table.
pub(super) fn head_beside(table: &str) -> String {
    if table.starts_with("llm.") { format!("llm.{HEAD}") } else { HEAD.into() }
}

/// Where it looks for a table, in one that has only this head, and this last norm.
pub(super) fn table_beside(head: &str, last_norm: &str) -> String {
    let table = if head.ends_with(".output.weight") { "tok_embeddings" } else { "embed_tokens" };
    format!("{}{table}.weight", last_norm.trim_end_matches("norm.weight"))
}
