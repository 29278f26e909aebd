//! Tokenises text from the middle of an answer.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenizers::{
    Model, NormalizerWrapper, OffsetType, PreTokenizer, PreTokenizerWrapper, Tokenizer,
};

/// The tokenizer's own steps, except that no space is put in front. It borrows the tokenizer's model, which is too large to copy.
pub(super) struct Encoder {
    tokenizer: Arc<Tokenizer>,
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
}

impl Encoder {
    pub(super) fn new(tokenizer: &Arc<Tokenizer>) -> serde_json::Result<Self> {
        Ok(Self {
            tokenizer: Arc::clone(tokenizer),
            normalizer: tokenizer.get_normalizer().map(without_prefix).transpose()?,
            pre_tokenizer: tokenizer.get_pre_tokenizer().map(without_prefix).transpose()?,
        })
    }

    /// The tokens need not spell `text`: normalisers change characters, unknown bytes vanish, and
    /// a control token's name becomes that token.
    pub(super) fn encode(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        let added = self.tokenizer.get_added_vocabulary();
        let mut pieces = added.extract_and_normalize(self.normalizer.as_ref(), text);
        if let Some(pre_tokenizer) = &self.pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|piece| self.tokenizer.get_model().tokenize(piece.get()))?;
        Ok(pieces.into_encoding(None, 0, OffsetType::None)?.get_ids().to_vec())
    }
}

/// Goes through JSON, the one form in which every kind of step can be edited.
fn without_prefix<Step: Serialize + DeserializeOwned>(step: &Step) -> serde_json::Result<Step> {
    let mut description = serde_json::to_value(step)?;
    remove_prefix(&mut description);
    serde_json::from_str(&description.to_string())
}

fn remove_prefix(step: &mut Value) {
    match step["type"].as_str() {
        Some("Prepend") => *step = json!({ "type": "Sequence", "normalizers": [] }),
        Some("Metaspace") => step["prepend_scheme"] = "never".into(),
        Some("ByteLevel") if step["add_prefix_space"] == true => {
            step["add_prefix_space"] = false.into();
        }
        _ => {
            for list in ["normalizers", "pretokenizers"] {
                let steps = step.get_mut(list).and_then(Value::as_array_mut);
                steps.into_iter().flatten().for_each(remove_prefix);
            }
        }
    }
}
