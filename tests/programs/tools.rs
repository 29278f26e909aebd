//! Tools and reasoning, on the command line and in C.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::json;

use super::c_program::Program;
use super::*;

/// The model then wants nothing but "a". It thinks "aaaa", and writes what it must.
const THINKING: [&str; 2] = ["--logit-bias=67=100", "--reasoning-budget=4"];
const REQUIRED: [&str; 2] = ["--tools=tools.json", "--tool-choice=required"];

/// A folder with `tools.json`, and as `model` a copy of the llama fixture whose prompts open a thought.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        fs::create_dir(desk.path("model")).unwrap();
        for file in fs::read_dir(Path::new(ROOT).join("tests/fixtures/llama")).unwrap() {
            let file = file.unwrap();
            fs::copy(file.path(), desk.path("model").join(file.file_name())).unwrap();
        }
        desk.edit("config.json", |config| config["max_position_embeddings"] = 2048.into());
        desk.edit("tokenizer_config.json", |config| {
            let template = config["chat_template"].as_str().unwrap();
            config["chat_template"] = format!("{template}<think>").into();
        });
        desk.edit("tokenizer.json", |tokenizer| {
            let added = tokenizer["added_tokens"].as_array_mut().unwrap();
            for (id, content) in [(400, "<think>"), (401, "</think>")] {
                let mut token = added[0].clone();
                (token["id"], token["content"]) = (id.into(), content.into());
                added.push(token);
            }
        });
        let colour = json!({ "colour": { "enum": ["red"] } });
        let parameters = json!({ "type": "object", "properties": colour, "required": ["colour"] });
        let tools = json!([{ "name": "paint", "parameters": parameters }]);
        fs::write(desk.path("tools.json"), tools.to_string()).unwrap();
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn edit(&self, name: &str, change: impl FnOnce(&mut Value)) {
        let path = self.path("model").join(name);
        let mut value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        change(&mut value);
        fs::write(path, value.to_string()).unwrap();
    }

    fn ocelli(&self, arguments: &[&[&str]], typed: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.args(arguments.concat()).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
        Outcome::of(child.wait_with_output().unwrap())
    }

    fn ask(&self, flags: &[&[&str]]) -> Outcome {
        self.ocelli(&[&["run", "model", "Well?"], &flags.concat()], "")
    }
}

#[track_caller]
fn assert_paints(call: &Value) {
    assert_eq!((&call["name"], &call["arguments"]), (&json!("paint"), &json!({ "colour": "red" })));
    assert_eq!(call["id"].as_str().unwrap().len(), 9);
}

#[test]
fn calls_results_and_reasoning_go_through_c() {
    let (program, desk) = (Program::new("tests/programs/tools.c"), Desk::new());
    for backend in BACKENDS {
        assert_eq!(run(program.command().arg(desk.path("model")).arg(backend)).text(), "");
    }
}

#[test]
fn run_prints_text_and_a_line_for_each_call_and_keeps_reasoning_apart() {
    let desk = Desk::new();
    let worded = desk.ask(&[&THINKING, &["--regex=yes"]]);
    assert!(worded.stderr.contains("aaaa\nwarning: the reasoning was"), "{}", worded.stderr);
    assert_eq!(worded.text(), "yes\n");

    // Tab, line feed and space, which this model would rather write than anything but "a".
    let blanks = ["--logit-bias=200=80", "--logit-bias=201=90", "--logit-bias=223=70"];
    let lines = desk.ask(&[&THINKING, &REQUIRED, &blanks]).text();
    assert_eq!(lines.lines().count(), 1, "{lines}");
    assert_paints(&serde_json::from_str(&lines).unwrap());

    let whole = desk.ask(&[&THINKING, &REQUIRED, &["--json"]]).json();
    assert_eq!((&whole["reasoning"], &whole["text"]), (&json!("aaaa"), &json!("")));
    assert_paints(&whole["tool_calls"][0]);
}

#[test]
fn run_says_what_a_limit_has_left_of_the_answer() {
    let (desk, empty) = (Desk::new(), "the answer is empty, since the reasoning took all of its 3");
    let cases: [(&[&str], _, _, _); 4] = [
        (&[], "--max-new-tokens=3", 0, empty),
        (&["--regex=yes"], "--max-new-tokens=3", 3, empty),
        (&REQUIRED, "--max-new-tokens=3", 3, empty),
        (&REQUIRED, "--max-new-tokens=15", 3, "inside a required call"),
    ];
    for (flags, limit, code, words) in cases {
        let outcome = desk.ask(&[&THINKING, flags, &[limit]]);
        assert_eq!((outcome.code, &*outcome.stdout), (Some(code), "\n"), "{}", outcome.stderr);
        assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
    }
}

#[test]
fn chat_asks_for_each_result_and_then_answers_in_words() {
    let desk = Desk::new();
    // This template fails on reasoning in a turn's text, and on a result that was not typed.
    desk.edit("tokenizer_config.json", |config| {
        let checks = "{% for turn in messages if 'aaaa' in turn.content \
                      or 'returned' in turn.content and '/wall' not in turn.content %}\
                      {{ raise_exception('wrong history') }}{% endfor %}";
        let template = config["chat_template"].as_str().unwrap();
        config["chat_template"] = format!("{checks}{template}").into();
    });
    let typed = "Well?\n/wall\nAgain?\n/reset\nWell?\nother\nWell?\n";
    let chat = desk.ocelli(&[&["chat", "model", "--regex=Done"], &THINKING, &REQUIRED], typed);
    assert_eq!(chat.stderr.matches("aaaa\n").count(), 5, "{}", chat.stderr);
    assert_eq!(chat.stderr.matches("wrong history").count(), 1, "{}", chat.stderr);
    let shown = chat.text();
    let mut lines = Vec::from_iter(shown.lines());
    assert_eq!((lines.remove(1), lines.len()), ("Done", 4), "{shown}");
    lines.into_iter().for_each(|line| assert_paints(&serde_json::from_str(line).unwrap()));
}

#[test]
fn a_batchs_row_has_its_calls_and_can_be_fed_back() {
    let desk = Desk::new();
    let batch = |row: &Value, output: &str, flags: &[&str]| {
        fs::write(desk.path("in.jsonl"), row.to_string()).unwrap();
        let command = ["batch", "model", "--input=in.jsonl", "--output", output];
        let outcome = desk.ocelli(&[&command, &THINKING, flags], "");
        let written = fs::read_to_string(desk.path(output)).unwrap();
        (outcome.code, serde_json::from_str::<Value>(&written).unwrap())
    };
    let question = json!({ "messages": [{ "role": "user", "content": "Well?" }] });
    let (code, mut row) = batch(&question, "called", &REQUIRED);
    assert_eq!((code, &row["result"]["reasoning"]), (Some(0), &json!("aaaa")));
    // Its timings would differ if the second run did not keep it.
    assert_eq!(batch(&question, "called", &REQUIRED).1, row);
    let call = row["result"]["tool_calls"][0].take();
    assert_paints(&call);

    let mut message = row["messages"][1].clone();
    let arguments = message["tool_calls"][0]["function"]["arguments"].take();
    assert_eq!(
        serde_json::from_str(arguments.as_str().unwrap()).ok(),
        call.get("arguments").cloned()
    );
    let function = json!({ "name": "paint", "arguments": null });
    let calls = json!([{ "id": call["id"], "type": "function", "function": function }]);
    let spelt = json!({ "role": "assistant", "content": "", "reasoning_content": "aaaa", "tool_calls": calls });
    assert_eq!(message, spelt);

    let cut = [&REQUIRED[..], &["--max-new-tokens=15"]].concat();
    assert_eq!(batch(&question, "cut", &cut).0, Some(3));

    let result = json!({ "role": "tool", "tool_call_id": call["id"], "content": "Painted." });
    let next = json!({ "messages": [row["messages"][0], row["messages"][1], result] });
    let (code, row) = batch(&next, "answered", &[REQUIRED[0], "--regex=Done"]);
    assert_eq!((code, &row["messages"][3]["content"]), (Some(0), &json!("Done")), "{row}");
}

#[test]
fn inspect_shows_the_tool_format_and_extract_offers_no_tools() {
    let desk = Desk::new();
    let plain = format!("{ROOT}/tests/fixtures/llama");
    for (model, reasons) in [("model", "yes"), (&plain, "no")] {
        let shown = desk.ocelli(&[&["inspect", model]], "").text();
        assert!(shown.contains(&format!("tool format: plain\nreasoning: {reasons}\n")), "{shown}");
    }
    let [run, extract] =
        ["run", "extract"].map(|name| desk.ocelli(&[&[name, "--help"]], "").text());
    for flag in ["--tools", "--tool-choice", "--parallel-tool-calls", "--reasoning-budget"] {
        assert!(run.contains(flag) && !extract.contains(flag), "{flag}");
    }
}
