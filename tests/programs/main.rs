//! ocelli from outside: the command line, and C programs against the shared library.
#![cfg(feature = "cli")]

mod batch;
mod batch_keys;
mod batch_resume;
mod c_interface;
mod c_program;
mod chat;
#[path = "../../src/bin/ocelli/clip/mod.rs"]
#[allow(dead_code, reason = "the command uses the rest")]
mod clip;
mod clips;
mod command_line;
mod extract;
mod extract_clips;
mod extract_tables;
mod faults;
mod gguf_names;
mod heavy_input;
mod heavy_pdfs;
mod links;
#[cfg(feature = "hub")]
#[allow(dead_code, reason = "the library's own tests use the rest")]
#[path = "../../src/checkpoint/hub/tests/mock.rs"]
mod mock_hub;
#[cfg(feature = "hub")]
mod models;
mod option_files;
mod plugin;
#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../src/bin/ocelli/resumable"]
mod resumable {
    pub mod fault;
}
mod rust_manual;
mod samples;
mod saved_files;
#[cfg(feature = "server")]
mod serve;
mod setup;
mod tools;
mod typing;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SMOLVLM: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";

const BACKENDS: &[&str] = &[
    #[cfg(feature = "onnx")]
    "onnx",
    #[cfg(feature = "openvino")]
    "openvino",
];

struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Outcome {
    Outcome::of(command.current_dir(ROOT).output().unwrap())
}

impl Outcome {
    fn of(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code(), stdout, stderr }
    }

    #[track_caller]
    fn text(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    fn assert_fails(self, code: i32, words: &[&str]) {
        assert_eq!((self.code, &*self.stdout), (Some(code), ""), "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in: {}", self.stderr);
        }
    }
}

/// Makes a cache of ocelli's that has the installed engines, and no graphs.
fn cache_with_engines(folder: &Path) {
    let report = run(Command::new(env!("CARGO_BIN_EXE_ocelli")).args(["doctor", "--json"])).json();
    let engines = Path::new(report["cache"].as_str().unwrap()).join("engines");
    std::fs::create_dir_all(folder).unwrap();
    std::os::unix::fs::symlink(engines, folder.join("engines")).unwrap();
}

/// One of a tiny checkpoint's cases, with transformers' answer.
fn expected(fixture: &str, case: usize) -> Value {
    let path = PathBuf::from_iter([ROOT, "tests/fixtures", fixture, "expected.json"]);
    serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap()[case].take()
}

/// The tiny model that the tests show clips to.
const CLIP_MODEL: &str = "tests/fixtures/minicpmv";

/// Other frames may give the same first token, but not the same log-probability.
#[track_caller]
fn assert_saw_the_clip(logprob: &Value) {
    let expected = expected("videos/minicpmv", 0)["logprobs"][0].as_f64().unwrap();
    assert!((logprob.as_f64().unwrap() - expected).abs() < 1e-4, "{logprob} is not {expected}");
}

/// What `tools/fixtures/pictures.py` prints on the sample receipt.
fn invoice_row() -> Value {
    let value = serde_json::json!({
        "customer": "Ada Brook", "date": "2024-10-18", "total": 3126.29, "phone": null,
    });
    serde_json::json!({ "source": "examples/invoice.png", "value": value })
}

fn receipt() -> Value {
    serde_json::json!({ "shop": "Maple Bakery", "date": "2025-03-14", "total": 13.8 })
}

const DATE: &str = r#"{"type": "string", "format": "date"}"#;

/// Biases under which a tiny model wants to write `text` and stop, given a `repetition_penalty` of
/// 10. No character may come twice, or be in the prompt.
fn biases_for(text: &str) -> Vec<(u32, u32)> {
    let ids = text.bytes().map(|byte| u32::from(byte) - 30).chain([DICTATED_STOP]);
    ids.zip((0..).map(|place| 3000 - 100 * place)).collect()
}

/// `~`. The tiny models' own stop tokens are in the prompt, where the penalty would reach them.
const DICTATED_STOP: u32 = 96;

/// Flags under which a tiny model wants to write `text`.
fn dictating(text: &str) -> Vec<String> {
    let biases = biases_for(text).into_iter().map(|(id, bias)| format!("--logit-bias={id}={bias}"));
    let others = ["--repetition-penalty=10".into(), format!("--stop-token-id={DICTATED_STOP}")];
    biases.chain(others).collect()
}
