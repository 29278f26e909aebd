//! Real vocabularies, against the ids that llama.cpp's source has beside them.

use std::fs;

use serde_json::Value;
use tokenizers::Tokenizer;

use super::container::Container;
use super::tokenizer::Vocabulary;
use crate::tests::support::folder_from;

#[test]
#[ignore = "needs llama.cpp's source"]
fn by_hand_vocabularies_give_their_recorded_ids() {
    for name in ["gemma-4", "qwen35"] {
        let path = folder_from("LLAMA_CPP").join(format!("models/ggml-vocab-{name}.gguf"));
        let [texts, ids] = ["gguf.inp", "gguf.out"]
            .map(|extension| fs::read_to_string(path.with_extension(extension)).unwrap());
        let file = Container::open(&[path]).unwrap();
        let rows = file.texts("tokenizer.ggml.tokens").unwrap().len();
        let files = Vocabulary::read(&file, rows).unwrap().files().unwrap();
        let mut described: Value = files["tokenizer.json"].parse().unwrap();
        // Qwen's own tokenizer composes accents first, as we do. The ids were recorded without that.
        assert_eq!(described["normalizer"].take()["type"] == "NFC", name == "qwen35");
        let tokenizer: Tokenizer = described.to_string().parse().unwrap();
        let texts = Vec::from_iter(texts.split_terminator("\n__ggml_vocab_test__\n"));
        assert!(texts.len() > 40 && texts.len() == ids.lines().count(), "{name}");
        for (text, ids) in texts.into_iter().zip(ids.lines()) {
            let ids = Vec::from_iter(ids.split_whitespace().map(|id| id.parse::<u32>().unwrap()));
            assert_eq!(tokenizer.encode(text, false).unwrap().get_ids(), ids, "{name}: {text:?}");
        }
    }
}
