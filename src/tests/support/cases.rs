//! Conversations with the answers that transformers gave, as `tools/cases.py` records them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use ndarray::{Array2, ArrayD};
use safetensors::SafeTensors;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tests::support::{fixture, in_repository, options, read_json};
use crate::text::Tokenizer;
use crate::{FinishReason, GenerationOptions, Image, Message, Model, Role, Video};

/// A lead over the runner-up below which either token may win.
const NEAR_TIE: f32 = 0.05;

#[derive(Deserialize)]
pub(crate) struct Case {
    #[serde(default)]
    pub(crate) name: String,
    #[serde(default)]
    messages: Vec<Value>,
    #[serde(default)]
    options: Value,
    pub(crate) prompt_token_ids: Vec<u32>,
    #[serde(default)]
    pub(crate) token_ids: Vec<u32>,
    stop_token_id: Option<u32>,
    #[serde(default)]
    text: String,
    #[serde(default)]
    logprobs: Vec<f32>,
    #[serde(default)]
    gaps: Vec<f32>,
    #[serde(skip)]
    skip_special_tokens: Option<bool>,
}

/// The names of the tiny checkpoints: every fixture that has a config.
pub(crate) fn families() -> Vec<&'static str> {
    static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let entries = std::fs::read_dir(fixture("")).unwrap().map(Result::unwrap);
        let checkpoints = entries.filter(|entry| entry.path().join("config.json").is_file());
        checkpoints.map(|entry| entry.file_name().into_string().unwrap()).collect()
    });
    assert!(!NAMES.is_empty());
    NAMES.iter().map(String::as_str).collect()
}

pub(crate) fn of_fixture(name: &str) -> Vec<Case> {
    // These oracles leave every special token out of the text, where ocelli would keep tags.
    let as_decoded = |case| Case { skip_special_tokens: Some(true), ..case };
    read(&fixture(name).join("expected.json")).into_iter().map(as_decoded).collect()
}

pub(crate) fn read(path: &Path) -> Vec<Case> {
    let cases: Vec<Case> = read_json(path);
    assert!(!cases.is_empty());
    cases
}

impl Case {
    pub(crate) fn messages(&self) -> Vec<Message> {
        let message = |turn: &Value| {
            let role = match turn["role"].as_str().unwrap() {
                "system" => Role::System,
                "user" => Role::User,
                _ => Role::Assistant,
            };
            let parts = turn["content"].as_array().unwrap().iter();
            parts.fold(Message::new(role), |message, part| match part["path"].as_str() {
                Some(path) if part["type"] == "video" => {
                    message.video(Video::open(in_repository(path)).unwrap())
                }
                Some(path) => message.image(Image::open(in_repository(path)).unwrap()),
                None => message.text(part["text"].as_str().unwrap()),
            })
        };
        self.messages.iter().map(message).collect()
    }

    pub(crate) fn options(&self) -> GenerationOptions {
        options(self.options.clone())
    }

    pub(crate) fn check(&self, model: &Model, tolerance: f32) {
        self.check_with(model, &self.messages(), tolerance);
    }

    /// Asks through the public interface, and compares ids, log-probabilities and text.
    pub(crate) fn check_with(&self, model: &Model, messages: &[Message], tolerance: f32) {
        let mut options = self.options();
        options.skip_special_tokens = self.skip_special_tokens;
        let limit = self.token_ids.len() + usize::from(self.stop_token_id.is_some());
        for (name, value) in
            [("max_new_tokens", json!(limit)), ("logprobs", json!(0)), ("temperature", json!(0))]
        {
            options.set(name, value).unwrap();
        }
        let name = format!("{} on {}", self.name, model.info()["stages"]);
        let plan = crate::tests::support::plan(model, messages, &options.for_plan());
        assert_eq!(plan.ids, self.prompt_token_ids, "{name}");

        let answer = model.generate(messages, &options).unwrap().finish().unwrap();
        for (at, entry) in answer.logprobs.as_ref().unwrap().iter().enumerate() {
            let expected = *self.logprobs.get(at).unwrap_or_else(|| panic!("{name} did not stop"));
            assert!(
                (entry.logprob - expected).abs() <= tolerance,
                "{name}: {entry:?} at {at}, not {expected}"
            );
            if entry.id != self.token_ids[at] && self.gaps[at] < NEAR_TIE.min(tolerance) {
                return;
            }
            assert_eq!(entry.id, self.token_ids[at], "{name} at {at}");
        }
        assert_eq!(answer.token_ids, self.token_ids, "{name}");
        assert_eq!(answer.stop_token_id, self.stop_token_id, "{name}");
        let reason = self.stop_token_id.map_or(FinishReason::Length, |_| FinishReason::Stop);
        assert_eq!(answer.finish_reason, Some(reason), "{name}");
        assert_eq!(answer.text, self.expected_text(&model.0.description.tokenizer), "{name}");
    }

    /// The oracle's text, but for one rule. Where a run of byte tokens such as `<0xE2>` is not UTF-8,
    /// the oracle writes U+FFFD for every byte of it, and ocelli keeps the run's whole characters.
    fn expected_text(&self, tokenizer: &Tokenizer) -> String {
        let byte = |&id: &u32| {
            let token = tokenizer.token(id)?;
            u8::from_str_radix(token.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
        };
        let written = self.token_ids.iter().filter(|&&id| !tokenizer.is_special(id));
        let (mut text, mut rest) = (String::new(), self.text.as_str());
        for run in Vec::from_iter(written.map(byte)).split(Option::is_none) {
            let run = Vec::from_iter(run.iter().flatten().copied());
            if str::from_utf8(&run).is_err() {
                let (before, after) = rest.split_once(&"\u{fffd}".repeat(run.len())).unwrap();
                text.extend([before, &String::from_utf8_lossy(&run)]);
                rest = after;
            }
        }
        text + rest
    }
}

/// A fixture's `expected.safetensors`.
pub(crate) struct Tensors(Vec<u8>);

impl Tensors {
    pub(crate) fn of_fixture(name: &str) -> Self {
        Self(std::fs::read(fixture(name).join("expected.safetensors")).unwrap())
    }

    pub(crate) fn get<T: bytemuck::Pod>(&self, case: &Case, name: &str) -> Option<ArrayD<T>> {
        let all = SafeTensors::deserialize(&self.0).unwrap();
        let tensor = all.tensor(&format!("{}.{name}", case.name)).ok()?;
        Some(
            ArrayD::from_shape_vec(tensor.shape(), bytemuck::pod_collect_to_vec(tensor.data()))
                .unwrap(),
        )
    }

    pub(crate) fn matrix<T: bytemuck::Pod>(&self, case: &Case, name: &str) -> Option<Array2<T>> {
        self.get(case, name).map(|tensor| tensor.into_dimensionality().unwrap())
    }
}
