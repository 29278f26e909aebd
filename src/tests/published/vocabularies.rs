//! Real vocabularies that come without a tokenizer.json, against tiktoken and SentencePiece.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::tests::support::cases;
use crate::tests::support::*;

static DOWNLOADED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = in_repository("target/vocabularies");
    if !folder.join("mistral/tokenizer_config.json").exists() {
        let mut fetch = Command::new("python3");
        fetch.current_dir(in_repository("")).args(["-m", "tools.vocabularies.fetch"]).arg(&folder);
        assert!(fetch.status().unwrap().success());
    }
    folder
});

/// A fixture whose tokenizer is `qwen` or `mistral`. Its weights no longer fit.
pub(crate) fn with_real_vocabulary(fixture: &str, vocabulary: &str) -> Edited {
    let folder = Edited::of(fixture).without("tokenizer.json");
    copy_folder(&DOWNLOADED.join(vocabulary), folder.as_ref());
    folder
}

#[test]
#[ignore = "downloads a vocabulary"]
fn vocabulary_files_give_the_makers_ids() {
    let cases: Vec<Value> = read_json(&in_repository("tests/references/vocabularies.json"));
    for vocabulary in ["qwen", "mistral"] {
        let tokenizer = tokenizer_of(with_real_vocabulary("mistral", vocabulary)).shared();
        let cases = Vec::from_iter(cases.iter().filter(|case| case["vocabulary"] == vocabulary));
        assert!(cases.len() >= 12);
        for case in cases {
            let ids = tokenizer.encode(case["text"].as_str().unwrap(), false).unwrap();
            // SentencePiece puts its own space before a text's first one, and transformers does not.
            let starts_with_space = case["text"].as_str().unwrap().starts_with(' ');
            let expected = case
                .get("transformers_ids")
                .filter(|_| starts_with_space)
                .unwrap_or(&case["token_ids"]);
            assert_eq!(json!(ids.get_ids()), *expected, "{vocabulary} {}", case["text"]);
        }
    }
}

#[test]
#[ignore = "downloads a vocabulary"]
fn tile_tags_merge_across_their_borders() {
    let folder = with_real_vocabulary("nvlm_d", "qwen").json("config.json", |config| {
        config["force_image_size"] = json!(448);
        config["vision_config"]["patch_size"] = json!(14);
        config["llm_config"]["vocab_size"] = json!(152_064);
        config["llm_config"]["max_position_embeddings"] = json!(32_768);
    });
    for case in cases::read(&in_repository("tests/references/nvlm-qwen-vocabulary.json")) {
        assert_eq!(
            ids(&folder, &case.messages(), json!({})),
            case.prompt_token_ids,
            "{}",
            case.name
        );
    }
}
