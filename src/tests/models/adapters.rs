//! Adapters that PEFT saved for the tiny checkpoints, against the logits of its merged models.

use std::path::Path;

use ndarray::Array2;
use safetensors::Dtype;
use serde_json::{Value, json};

use crate::checkpoint::{Checkpoint, Weights};
use crate::tests::models::parity::{
    EXACT, QUANTISED, check_against_oracle, divergence_from_oracle,
};
use crate::tests::support::cases::{self, Tensors};
use crate::tests::support::*;
use crate::{Backend, ErrorKind, LoadOptions, Model, Precision, Result, prepare};

pub(super) const CONFIG: &str = "adapter_config.json";
pub(super) const WEIGHTS: &str = "adapter_model.safetensors";
const Q_PROJ: &str = "base_model.model.model.layers.0.self_attn.q_proj";

/// Each is named after its base, up to a hyphen.
const ADAPTERS: [&str; 16] = [
    "gemma3",
    "idefics3-dora",
    "internvl_native",
    "llama",
    "llama-head",
    "llama-resized",
    "llama-rslora",
    "llama-table",
    "llava-biases",
    "llava_next",
    "mistral-dora",
    "mistral-resized",
    "qwen2_5_vl",
    "qwen2_vl-biases",
    "qwen2_vl_resaved-resized",
    "qwen3_vl",
];

on_each_engine!(
    f32_matches_pefts_merged_model,
    the_default_precision_stays_near_pefts_merged_model,
    a_prepared_folder_has_the_adapter_merged,
);

pub(super) fn adapter(name: &str) -> Edited {
    Edited::of(&format!("adapters/{name}"))
}

fn base_of(name: &str) -> std::path::PathBuf {
    fixture(name.split('-').next().unwrap())
}

pub(super) fn with(adapter: &impl AsRef<Path>, backend: Backend) -> LoadOptions {
    LoadOptions { adapter: Some(adapter.as_ref().into()), ..load_options(backend, Precision::F32) }
}

fn load(name: &str, adapter: impl AsRef<Path>) -> Result<Model> {
    Model::load(base_of(name), &with(&adapter, Backend::Auto))
}

/// The model's, and those that PEFT gave with the adapter `name`.
fn logits(model: &Model, name: &str) -> [Array2<f32>; 2] {
    let folder = format!("adapters/{name}");
    let case = &cases::of_fixture(&folder)[0];
    let plan = plan(model, &case.messages(), &case.options().for_plan());
    assert_eq!(plan.ids, case.prompt_token_ids, "{name}");
    let expected = Tensors::of_fixture(&folder).matrix(case, "logits").unwrap();
    [logits_along(model, &plan, &case.token_ids), expected]
}

#[track_caller]
pub(crate) fn check_against_peft(model: &Model, name: &str) {
    let [got, expected] = logits(model, name);
    assert_close(&got, &expected, EXACT, name);
}

fn f32_matches_pefts_merged_model(backend: Backend) {
    for name in ADAPTERS {
        let options = with(&fixture("adapters").join(name), backend);
        check_against_peft(&Model::load(base_of(name), &options).unwrap(), name);
    }
}

fn the_default_precision_stays_near_pefts_merged_model(backend: Backend) {
    for name in ["llama", "mistral-resized", "idefics3-dora", "qwen2_vl-biases"] {
        let folder = format!("adapters/{name}");
        let options = LoadOptions { precision: None, ..with(&fixture(&folder), backend) };
        let model = Model::load(base_of(name), &options).unwrap();
        let divergence = divergence_from_oracle(&model, &folder);
        assert!(divergence > 1e-7 && divergence < QUANTISED[0].1, "{name}: {divergence}");
    }
}

fn a_prepared_folder_has_the_adapter_merged(backend: Backend) {
    for name in ["mistral-resized", "qwen2_vl_resaved-resized"] {
        let out = tempfile::tempdir().unwrap();
        prepare(base_of(name), &out, &with(&adapter(name), backend)).unwrap();
        assert!(!out.path().join(CONFIG).exists());
        check_against_peft(&load_exact(&out, backend), name);
    }
}

/// The converter reorders the rows of Llama's queries and keys, and the adapter has them as they were.
#[test]
fn a_base_in_gguf_takes_an_adapter() {
    let load = |name: &str| {
        let base = fixture("gguf").join(base_of(name).file_name().unwrap());
        Model::load(base, &with(&fixture("adapters").join(name), Backend::Auto))
    };
    let of_text = ["llama", "llama-head", "llama-resized", "llama-table"];
    let with_towers = ["gemma3", "internvl_native", "qwen2_5_vl", "qwen2_vl-biases", "qwen3_vl"];
    for name in of_text.into_iter().chain(with_towers) {
        check_against_peft(&load(name).unwrap(), name);
    }
    // LLaVA's converter leaves out the tower's last block.
    assert_fails(load("llava_next"), ErrorKind::InvalidModel, &["vision_tower", "no place"]);
}

/// Its factors B are zero. So the answer stays, while some of each joined product's matrices leave
/// their levels and the others keep them.
#[test]
fn an_adapter_changes_some_matrices_of_a_quantised_base() {
    let zeros = |shape: [usize; 2]| (Dtype::F32, shape.to_vec(), vec![0; 4 * shape[0] * shape[1]]);
    let own = adapter("llama").tensors(WEIGHTS, |tensors| {
        tensors.clear();
        for module in ["self_attn.q_proj", "mlp.gate_proj"] {
            let module = format!("base_model.model.model.layers.0.{module}");
            tensors.insert(format!("{module}.lora_A.weight"), zeros([2, 256]));
            tensors.insert(format!("{module}.lora_B.weight"), zeros([256, 2]));
        }
    });
    let options = LoadOptions { precision: None, ..with(&own, Backend::Auto) };
    let model = Model::load(fixture("gguf/quantised"), &options).unwrap();
    assert!(divergence_from_oracle(&model, "gguf/quantised") < QUANTISED[0].1);
}

#[test]
fn an_adapters_template_for_text_still_shows_a_gguf_towers_pictures() {
    let own = adapter("gemma3").with("chat_template.jinja", "{{ messages[0].content }}!");
    let model = Model::load(fixture("gguf/gemma3"), &with(&own, Backend::Auto)).unwrap();
    let plan = plan(&model, &[about(blank(40, 40), "What?")], &Default::default());
    assert_eq!(plan.spans.len(), 1);
    assert_eq!(model.0.description.tokenizer.bytes(*plan.ids.last().unwrap()), b"!");
}

#[test]
fn inspect_knows_the_tokens_that_an_adapter_adds() {
    let (name, folder) = ("mistral-resized", "adapters/mistral-resized");
    let (case, loading) = (&cases::of_fixture(folder)[0], with(&fixture(folder), Backend::Auto));
    let report = crate::inspect_with(base_of(name), &case.messages(), &case.options(), &loading);
    assert_eq!(report.unwrap()["prompt_token_ids"], json!(case.prompt_token_ids));
}

fn renamed(folder: Edited, file: &str, renames: &[(&str, &str)]) -> Edited {
    folder.tensors(file, |tensors| {
        for (from, to) in renames {
            assert!(tensors.keys().any(|name| name.contains(from)), "{from}");
            let all = std::mem::take(tensors).into_iter();
            tensors.extend(all.map(|(name, tensor)| (name.replacen(from, to, 1), tensor)));
        }
    })
}

/// The fixtures' adapters have the newest names, and most of their bases the oldest.
#[test]
fn an_adapter_with_the_older_names_fits_a_base_with_either() {
    let older = [
        (".model.language_model.", ".language_model.model."),
        (".model.vision_tower.", ".vision_tower.vision_model."),
        (".model.multi_modal_projector.", ".multi_modal_projector."),
    ];
    let old = renamed(adapter("llava_next"), WEIGHTS, &older);
    check_against_peft(&load("llava_next", &old).unwrap(), "llava_next");

    let newer = [
        ("language_model.model.", "model.language_model."),
        ("language_model.lm_head.", "lm_head."),
        ("vision_tower.", "model.vision_tower."),
        ("multi_modal_projector.", "model.multi_modal_projector."),
    ];
    let base = renamed(Edited::of("llava_next"), "model.safetensors", &newer);
    check_against_peft(&Model::load(&base, &with(&old, Backend::Auto)).unwrap(), "llava_next");

    let name = "qwen2_vl_resaved-resized";
    let older = [(".model.language_model.", ".model."), (".model.visual.", ".visual.")];
    check_against_peft(&load(name, renamed(adapter(name), WEIGHTS, &older)).unwrap(), name);
}

/// PEFT cannot load these without their makers' code, under which modules have the files' names. So
/// the base is blanked, and the adapter has all of the fixture's tensors, as `modules_to_save` would.
#[test]
fn the_families_with_code_of_their_own_take_an_adapter() {
    for family in ["minicpmv", "internvl_internlm2", "internvl_qwen2"] {
        let mut whole = RawTensors::new();
        let base = Edited::of(family).tensors("model.safetensors", |tensors| {
            for (name, tensor) in tensors {
                whole.insert(format!("base_model.model.{name}"), tensor.clone());
                tensor.2.fill(0);
            }
        });
        if family == "internvl_qwen2" {
            let table = whole["base_model.model.language_model.model.embed_tokens.weight"].clone();
            whole.insert("base_model.model.language_model.lm_head.weight".into(), table);
        }
        let own = adapter("llama").tensors(WEIGHTS, |tensors| *tensors = whole);
        check_against_oracle(&Model::load(&base, &with(&own, Backend::Auto)).unwrap(), family);
    }
}

#[test]
fn a_tied_base_may_store_only_its_head_or_both() {
    const SHARD: &str = "model-00001-of-00002.safetensors";
    const TABLE: &str = "model.embed_tokens.weight";
    let only_head = renamed(Edited::of("llama"), SHARD, &[(TABLE, "lm_head.weight")]);
    let both = Edited::of("llama").tensors(SHARD, |tensors| {
        tensors.insert("lm_head.weight".into(), tensors[TABLE].clone());
    });
    // Without its own copy of the head, this one has factors on a tensor that is shared.
    let shared = adapter("llama-head")
        .json(CONFIG, |config| config["modules_to_save"] = Value::Null)
        .tensors(WEIGHTS, |tensors| tensors.retain(|name, _| !name.contains("lm_head")));
    for base in [&Edited::of("llama"), &only_head, &both] {
        for name in ["llama-table", "llama-head"] {
            let model = Model::load(base, &with(&adapter(name), Backend::Auto)).unwrap();
            check_against_peft(&model, name);
        }
        let outcome = Model::load(base, &with(&shared, Backend::Auto));
        assert_fails(outcome, ErrorKind::UnsupportedModel, &["embed_tokens", "tied"]);
    }
    let untied = both.json("config.json", |config| config["tie_word_embeddings"] = json!(false));
    Model::load(&untied, &with(&shared, Backend::Auto)).unwrap();
}

#[test]
fn any_part_of_a_merged_tensor_reads_as_it_does_in_the_whole() {
    let options = with(&fixture("adapters/mistral-dora"), Backend::Auto).for_checkpoint();
    let weights = Weights::of(&Checkpoint::open(&fixture("mistral"), &options).unwrap()).unwrap();
    for name in ["model.embed_tokens.weight", "lm_head.weight"] {
        let root = weights.root();
        let tensor = root.tensor(name, root.shape_of(name).unwrap()).unwrap();
        let whole = tensor.to_vec();
        for part in [0..0, 5..6, 63..65, 100..1000, whole.len() - 70..whole.len()] {
            assert_eq!(tensor.read(part.clone()), whole[part], "{name}");
        }
        assert_eq!(tensor.rows(7..9).to_vec(), whole[7 * tensor.row_len()..9 * tensor.row_len()]);
    }
}

#[test]
fn adapters_share_no_graphs_and_no_fingerprint() {
    let own = load("llama", fixture("adapters/llama")).unwrap();
    let [exact, _] = logits(&own, "llama");
    let stronger = adapter("llama").json(CONFIG, |config| config["lora_alpha"] = json!(4));
    let other = adapter("llama").tensors(WEIGHTS, |tensors| {
        tensors.get_mut(&format!("{Q_PROJ}.lora_B.weight")).unwrap().2.fill(0);
    });
    let mut fingerprints = vec![own.fingerprint().unwrap()];
    let base = load_exact(fixture("llama"), Backend::Auto);
    for model in [base, load("llama", &stronger).unwrap(), load("llama", &other).unwrap()] {
        let gaps = (&logits(&model, "llama")[0] - &exact).abs();
        assert!(gaps.iter().any(|&gap| gap > 0.01));
        let fingerprint = model.fingerprint().unwrap();
        assert!(!fingerprints.contains(&fingerprint));
        fingerprints.push(fingerprint);
    }
}

#[test]
fn a_tensor_that_does_not_fit_is_named() {
    let zeros = |shape: &[usize]| {
        (Dtype::F32, shape.to_vec(), vec![0; 4 * shape.iter().product::<usize>()])
    };
    let of_q = |suffix: &str| format!("{Q_PROJ}.{suffix}");
    let cases: [(String, &[usize], &str); 12] = [
        ("base_model.model.score.weight".into(), &[2, 64], "no place"),
        (of_q("lora_A.weight").replace(".0.", ".2."), &[2, 64], "no place"),
        (of_q("lora_A.default.weight"), &[2, 64], "no place"),
        (of_q("lora_B.bias"), &[64], "no place"),
        (of_q("lora_A.weight"), &[2, 63], "[2, 63]"),
        (of_q("lora_A.weight"), &[0, 64], "[0, 64]"),
        (of_q("lora_A.weight"), &[], "does not fit"),
        (of_q("lora_B.weight"), &[63, 2], "[63, 2]"),
        (of_q("lora_magnitude_vector"), &[64], "use_dora"),
        (of_q("base_layer.weight"), &[65, 64], "[65, 64]"),
        ("base_model.model.lm_head.weight".into(), &[416, 63], "[416, 63]"),
        ("base_model.model.lm_head.weight".into(), &[420, 64], "has to save both"),
    ];
    for (name, shape, fault) in cases {
        let edited = adapter("llama").tensors(WEIGHTS, |tensors| {
            tensors.insert(name.clone(), zeros(shape));
        });
        assert_fails(load("llama", edited), ErrorKind::InvalidModel, &[&name, fault]);
    }

    let edit = |edit: &dyn Fn(&mut RawTensors)| adapter("llama").tensors(WEIGHTS, edit);
    let (a, b) = (of_q("lora_A.weight"), of_q("lora_B.weight"));
    let twice = a.replace(".layers.", ".language_model.layers.");
    let dora = adapter("llama").json(CONFIG, |config| config["use_dora"] = json!(true));
    let cases: [(Edited, &[&str]); 7] = [
        (edit(&|tensors| drop(tensors.remove(&b))), &["layers.0.self_attn.q_proj", "factor B"]),
        (edit(&|tensors| drop(tensors.insert(a.clone(), zeros(&[3, 64])))), &[&a, &b]),
        (edit(&|tensors| drop(tensors.insert(twice.clone(), zeros(&[2, 64])))), &[&a, &twice]),
        (edit(&|tensors| tensors.get_mut(&a).unwrap().2.fill(0xff)), &["q_proj", "NaN"]),
        (edit(&RawTensors::clear), &[WEIGHTS, "no tensors"]),
        (adapter("llama").with(WEIGHTS, "cut"), &[WEIGHTS, "not a whole"]),
        (dora, &["no magnitude vector"]),
    ];
    for (edited, words) in cases {
        assert_fails(load("llama", edited), ErrorKind::InvalidModel, words);
    }
    let on_text_alone = load("llama", adapter("idefics3-dora"));
    assert_fails(on_text_alone, ErrorKind::InvalidModel, &["trained on this model"]);
}

#[test]
fn other_kinds_of_adapter_are_refused_by_name() {
    let set = |key: &str, value| load("llama", adapter("llama").json(CONFIG, |it| it[key] = value));
    let starts = ["pissa", "pissa_niter_4", "olora", "corda", "astra", "loftq", "lora_ga"];
    let cases = [
        ("peft_type", json!("IA3")),
        ("target_parameters", json!(["mlp.experts"])),
        ("trainable_token_indices", json!({ "embed_tokens": [3] })),
        ("layer_replication", json!([[0, 2]])),
        ("alora_invocation_tokens", json!([5])),
        ("arrow_config", json!({})),
        ("kasa_config", json!({ "beta": 1 })),
        ("use_qalora", json!(true)),
        ("use_bdlora", json!({ "nblocks": 2 })),
    ];
    for (key, value) in cases.into_iter().chain(starts.map(|it| ("init_lora_weights", json!(it)))) {
        let words = [key, &value.to_string()];
        assert_fails(set(key, value.clone()), ErrorKind::UnsupportedModel, &words);
    }
    for (key, value) in [("init_lora_weights", json!("gaussian")), ("target_parameters", json!([]))]
    {
        check_against_peft(&set(key, value).unwrap(), "llama");
    }

    let pickled = adapter("llama").without(WEIGHTS).with("adapter_model.bin", "");
    assert_fails(load("llama", pickled), ErrorKind::UnsupportedModel, &["adapter_model.bin"]);
    let broken = set("alpha_pattern", json!({ "q_(": 1 }));
    assert_fails(broken, ErrorKind::InvalidModel, &["alpha_pattern", "q_("]);
    let many = Value::from_iter((0..3000).map(|number| (number.to_string(), 1)));
    for patterns in [many, json!({ "q".repeat(2000): 1 })] {
        assert_fails(set("alpha_pattern", patterns), ErrorKind::LimitExceeded, &["alpha_pattern"]);
    }
}
