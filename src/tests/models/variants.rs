//! Config keys that the fixtures leave at their defaults: honoured as transformers does, or refused.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::tests::models::parity::EXACT;
use crate::tests::support::cases::Case;
use crate::tests::support::*;
use crate::{Backend, ErrorKind};

/// A fixture with the changes that `tools/references/variants.py` made to it.
#[derive(Deserialize)]
struct Variant {
    fixture: String,
    /// For each file, the keys that are replaced.
    keys: BTreeMap<String, BTreeMap<String, Value>>,
    /// Tensors whose rows are repeated until there are this many.
    rows: BTreeMap<String, usize>,
    /// Tensors that first get another name, or with none are dropped.
    #[serde(default)]
    renamed: BTreeMap<String, Option<String>>,
    case: Case,
}

impl Variant {
    fn folder(&self) -> Edited {
        let mut folder = Edited::of(&self.fixture);
        for (file, keys) in &self.keys {
            folder = folder.json(file, |all| {
                keys.iter().for_each(|(key, value)| all[key] = value.clone());
            });
        }
        for (old, new) in &self.renamed {
            folder = folder.tensors("model.safetensors", |tensors| {
                let tensor = tensors.remove(old).unwrap();
                tensors.extend(new.clone().map(|new| (new, tensor)));
            });
        }
        for (name, &rows) in &self.rows {
            folder = folder.tensors("model.safetensors", |tensors| {
                let (_, shape, bytes) = tensors.get_mut(name).unwrap();
                *bytes =
                    bytes.iter().copied().cycle().take(bytes.len() / shape[0] * rows).collect();
                shape[0] = rows;
            });
        }
        folder
    }
}

#[test]
fn each_variant_matches_its_oracle() {
    let variants: Vec<Variant> = read_json(&in_repository("tests/references/variants.json"));
    assert!(!variants.is_empty());
    for variant in variants {
        let folder = variant.folder();
        variant.case.check(&load_exact(&folder, Backend::Auto), EXACT);
    }
}

#[test]
fn keys_that_would_change_the_arithmetic_are_refused_by_name() {
    let linear = json!({ "rope_type": "linear", "factor": 2.0 });
    for (family, section, key, value) in [
        ("llama", "", "is_causal", json!(false)),
        ("llava", "", "is_causal", json!(false)),
        ("llava", "/text_config", "is_causal", json!(false)),
        ("gemma3_text", "", "final_logit_softcapping", json!(30.0)),
        ("gemma4", "/text_config", "enable_moe_block", json!(true)),
        ("gemma4", "/text_config", "use_bidirectional_attention", json!("vision")),
        ("gemma4", "/vision_config", "num_key_value_heads", json!(1)),
        ("gemma4", "/vision_config", "rope_parameters", linear.clone()),
        ("llama", "", "per_layer_config", json!({ "1": { "rms_norm_eps": 0.1 } })),
        ("llava", "/vision_config", "per_layer_config", json!({ "1": { "hidden_act": "gelu" } })),
        ("qwen2", "", "layer_types", json!(["full_attention", "chunked_attention", "conv"])),
        ("mistral", "", "rope_parameters", json!({ "full_attention": linear })),
        ("gemma3_text", "", "rope_parameters", linear.clone()),
        // transformers would drop the theta that is in rope_parameters.
        ("mistral", "", "rope_scaling", linear.clone()),
        ("qwen2_vl", "/vision_config", "rope_parameters", linear.clone()),
        ("internvl_native", "", "vision_feature_select_strategy", json!("full")),
        ("internvl_native", "/vision_config", "use_absolute_position_embeddings", json!(false)),
    ] {
        let folder = Edited::of(family)
            .json("config.json", |config| config.pointer_mut(section).unwrap()[key] = value);
        assert_fails(inspect(folder, &[], json!({})), ErrorKind::UnsupportedModel, &[key]);
    }
}

#[test]
fn gemma_3_ignores_flat_rotary_keys_only_beside_both_sections() {
    let with_leftovers = |sliding: Value| {
        Edited::of("gemma3_text").json("config.json", |config| {
            config["rope_parameters"] = json!({
                "full_attention": { "rope_type": "linear", "factor": 2.0, "rope_theta": 500.0 },
                "sliding_attention": sliding,
                "rope_type": "default",
                "rope_theta": null,
            });
        })
    };
    let both = with_leftovers(json!({ "rope_type": "default", "rope_theta": 30.0 }));
    crate::tests::models::parity::check_against_oracle(
        &load_exact(both, Backend::Auto),
        "gemma3_text",
    );
    let refusal = inspect(with_leftovers(Value::Null), &[], json!({}));
    assert_fails(refusal, ErrorKind::UnsupportedModel, &["rope_type", "sliding_attention"]);
}

#[test]
#[ignore = "needs OCELLI_SHARED_DATA"]
fn shared_data_configs_open_or_are_refused_by_their_model_type() {
    let configs = folder_from("OCELLI_SHARED_DATA").join("../reference/model-configs");
    let folders = fs::read_dir(configs).unwrap().map(|entry| entry.unwrap().path());
    let mut opened = 0;
    for folder in folders.filter(|folder| folder.join("config.json").is_file()) {
        let config: Value = read_json(&folder.join("config.json"));
        let model_type = config["model_type"].as_str().unwrap();
        let version = config["version"].as_f64().unwrap_or(2.6);
        let outcome = inspect(&folder, &[], json!({}));
        if version != 2.6 {
            assert_fails(outcome, ErrorKind::UnsupportedModel, &[&format!("{model_type:?}")]);
        } else {
            let report = outcome.unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
            assert_eq!(report["family"], model_type);
            opened += 1;
        }
    }
    assert!(opened >= 20, "{opened}");
}
