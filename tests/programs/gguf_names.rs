//! The ways to name a model in GGUF, on the command line.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::batch::{Job, numbered};
use super::*;

const SPLIT: &str = "tests/fixtures/gguf/qwen2_split";
const PARTS: [&str; 3] =
    ["model-00001-of-00003.gguf", "model-00002-of-00003.gguf", "model-00003-of-00003.gguf"];

fn ocelli(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
    command.args(arguments);
    command
}

fn part(name: &str) -> Vec<u8> {
    fs::read(Path::new(ROOT).join(SPLIT).join(name)).unwrap()
}

/// `command` runs a model, which must give transformers' answer.
#[track_caller]
fn assert_answers(command: &mut Command) {
    let case = expected("gguf/qwen2", 0);
    let (prompt, ids) = (&case["messages"][0]["content"][0]["text"], &case["token_ids"]);
    let count = ids.as_array().unwrap().len().to_string();
    command.arg(prompt.as_str().unwrap());
    command.args([
        "--json",
        "--temperature",
        "0",
        "--precision",
        "f32",
        "--max-new-tokens",
        &count,
    ]);
    assert_eq!(run(command).json()["token_ids"], *ids);
}

#[test]
fn a_folder_a_tag_and_any_part_name_the_same_files() {
    let parts = PARTS.map(|part| Path::new(ROOT).join(SPLIT).join(part));
    for name in [SPLIT.into(), format!("{SPLIT}:model"), format!("{SPLIT}/{}", PARTS[1])] {
        let report = run(&mut ocelli(&["inspect", &name, "--json"])).json();
        assert_eq!(report["gguf"], json!({ "model": parts, "mmproj": null }));
    }
    let mut bare = ocelli(&["inspect", PARTS[2]]);
    let text = Outcome::of(bare.current_dir(Path::new(ROOT).join(SPLIT)).output().unwrap()).text();
    assert!(text.contains(PARTS[0]) && text.contains("mmproj: none"), "{text}");
    assert_answers(&mut ocelli(&["run", SPLIT]));
    run(&mut ocelli(&["inspect", "tests/absent.gguf"]))
        .assert_fails(2, &["no file", "absent.gguf"]);
}

#[test]
fn each_converters_tower_is_found_beside_its_model() {
    let folders = fs::read_dir(Path::new(ROOT).join("tests/fixtures/gguf")).unwrap();
    let towers = folders.map(|folder| folder.unwrap().path().join("mmproj.gguf"));
    let towers = Vec::from_iter(towers.filter(|tower| tower.is_file()));
    assert!(towers.len() > 10);
    for tower in towers {
        let report = run(ocelli(&["inspect", "--json"]).arg(tower.parent().unwrap())).json();
        assert_eq!(report["gguf"]["mmproj"], json!(tower));
    }
}

#[test]
fn a_batch_does_not_resume_with_another_tower() {
    let job = Job::new(numbered(1));
    let batch = |flags: &[&str]| {
        run(job.command_for("gguf/qwen2_5_vl", "out", flags).args(["--max-new-tokens", "1"]))
    };
    batch(&[]).text();
    fs::write(job.path("in.jsonl"), numbered(2)).unwrap();
    for other in ["tests/fixtures/gguf/qwen2_5_vl/mmproj-q8_0.gguf", "none"] {
        batch(&["--mmproj", other]).assert_fails(2, &["the model was", "--mix"]);
    }
    batch(&["--mmproj", "tests/fixtures/gguf/qwen2_5_vl/mmproj.gguf"]).text();
    assert_eq!(job.rows("out").len(), 2);
}

#[test]
fn a_broken_tower_is_named_and_can_be_left_out() {
    let folder = tempfile::tempdir().unwrap();
    for name in PARTS {
        fs::write(folder.path().join(name), part(name)).unwrap();
    }
    fs::write(folder.path().join("mmproj-f16.gguf"), "GGUF").unwrap();
    let (model, out) = (folder.path().to_str().unwrap(), folder.path().join("out"));
    let prepare = ["prepare", model, "--out", out.to_str().unwrap()];
    for command in [&["inspect", model][..], &prepare] {
        run(&mut ocelli(command)).assert_fails(2, &["mmproj-f16.gguf", "set mmproj to none"]);
        run(ocelli(command).args(["--mmproj", "none", "--layout", "gguf"])).text();
    }
}

#[test]
fn flags_that_do_not_suit_the_model_are_refused() {
    let (other, tagged) = ("tests/fixtures/llama", format!("{SPLIT}:model"));
    for (arguments, word) in [
        (["run", other, "Hi", "--mmproj", "none"], "mmproj is for a model in GGUF"),
        (["run", other, "Hi", "--layout", "gguf"], "no language model in GGUF"),
        (["run", &tagged, "Hi", "--layout", "onnx"], "leave layout"),
        (["run", SPLIT, "Hi", "--mmproj", "absent.gguf"], "absent.gguf"),
    ] {
        run(&mut ocelli(&arguments)).assert_fails(2, &[word]);
    }
}

#[cfg(feature = "hub")]
#[test]
fn a_hub_model_answers_and_then_needs_no_request() {
    use super::mock_hub::{Response, Server};

    let commit = "a".repeat(40);
    let hub = Server::start(move |request| match request.path.rsplit('/').next().unwrap() {
        "main" => {
            let siblings = PARTS.map(|part| json!({ "rfilename": part }));
            let listing = json!({ "sha": commit, "siblings": siblings });
            Response::file(request, listing.to_string().as_bytes())
        }
        name if PARTS.contains(&name) => {
            Response::file(request, &part(name)).with("ETag", name).with("X-Repo-Commit", &commit)
        }
        _ => Response::new(404).with("X-Error-Code", "EntryNotFound"),
    });
    let cache = tempfile::tempdir().unwrap();
    for requests in [1 + 2 * PARTS.len(), 0] {
        let mut command = ocelli(&["run", "acme/tiny-GGUF"]);
        command.env("HF_ENDPOINT", hub.url()).env("HF_HUB_CACHE", cache.path());
        assert_answers(command.env("no_proxy", "*").env_remove("HF_HUB_OFFLINE"));
        assert_eq!(hub.take_requests().len(), requests);
    }
}
