use std::fs;
use std::process::Stdio;

use base64::prelude::*;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::*;

/// A folder with `in.jsonl` and the picture of the fixture's `one_image` case.
pub struct Job(tempfile::TempDir);

impl Job {
    pub fn new(input: impl AsRef<[u8]>) -> Self {
        let job = Self(tempfile::tempdir().unwrap());
        fs::write(job.path("in.jsonl"), input).unwrap();
        fs::write(job.path("a picture"), picture()).unwrap();
        job
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, output: &str, flags: &[&str]) -> Command {
        self.command_for(
            "idefics3",
            output,
            &[&["--precision", "f32", "--max-new-tokens", "12"], flags].concat(),
        )
    }

    pub fn command_for(&self, fixture: &str, output: &str, flags: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.args(["batch", &format!("tests/fixtures/{fixture}")]);
        command.arg("--input").arg(self.path("in.jsonl")).arg("--output").arg(self.path(output));
        command.args(flags).current_dir(ROOT);
        command
    }

    pub fn rows(&self, output: &str) -> Vec<Value> {
        fs::read_to_string(self.path(output))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

pub fn picture() -> Vec<u8> {
    let case = expected("idefics3", 2);
    fs::read(PathBuf::from(ROOT).join(case["messages"][0]["content"][0]["path"].as_str().unwrap()))
        .unwrap()
}

pub fn numbered(rows: usize) -> String {
    let row = |id| json!({ "conversation_id": id, "messages": [{ "role": "user", "content": format!("Row {id}?") }] });
    (0..rows).map(|id| format!("{}\n", row(id))).collect()
}

pub fn column(rows: &[Value], pointer: &str) -> Vec<Value> {
    rows.iter().map(|row| row.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn every_spelling_gets_transformers_answer_and_bad_rows_get_errors() {
    let (case, encoded) = (expected("idefics3", 2), BASE64_STANDARD.encode(picture()));
    let question = &case["messages"][0]["content"][1]["text"];
    let row = |image: Value, text: &str| {
        json!({ "messages": [{ "role": "user", "content": [image, { "type": "text", text: question }] }] }).to_string()
    };
    let url = |url: &str| json!({ "type": "image_url", "image_url": { "url": url } });
    let kept = r#"{ "metadata": {"n": 123456789012345678901234567890, "x": 1.10}, "messages": [{"role": "user", "content": "]"} ], "options": {"regex": "ok"} }"#;
    let lines = [
        row(url("a picture"), "text"),
        row(url(&format!("data:image/png;base64,{encoded}")), "text"),
        row(json!({ "type": "image_path", "content": "a picture" }), "content"),
        row(json!({ "type": "image_binary", "binary": encoded }), "content"),
        String::new(),
        "{\"messages\": [".into(),
        row(url("absent.png"), "text"),
        row(url("https://example.invalid/a.png"), "text"),
        r#"{"messages": [{"role": "user", "content": "a"}], "options": {"temprature": 1}}"#.into(),
        r#"{"id": 7}"#.into(),
        kept.into(),
    ];
    let job = Job::new(format!("\u{feff}{}", lines.join("\r\n")));
    for backend in BACKENDS {
        // The second run has nothing new to do, and must still say that rows failed.
        for _ in 0..2 {
            run(&mut job.command(backend, &["--backend", backend, "--batch-size", "3"]))
                .assert_fails(2, &["5 of 10 rows failed"]);
        }
        let rows = job.rows(backend);
        for row in &rows[..4] {
            assert_eq!(row["result"]["token_ids"], case["token_ids"]);
            assert_eq!(row["messages"][1], json!({ "role": "assistant", "content": case["text"] }));
        }
        let causes =
            ["not a JSON object", "absent.png", "does not fetch", "temprature", "\"messages\""];
        for ((row, cause), line) in rows[4..9].iter().zip(causes).zip(6..) {
            assert!(row["error"]["message"].as_str().unwrap().contains(cause), "{row}");
            assert_eq!(row["error"]["line"], line);
        }
        assert_eq!(column(&rows[4..6], "/error/kind"), ["invalid_argument", "invalid_image"]);
        assert_eq!(
            (&rows[4]["input"], &rows[8]["id"], &rows[9]["result"]["text"]),
            (&json!(lines[5]), &json!(7), &json!("ok"))
        );
        assert!(fs::read_to_string(job.path(backend)).unwrap().contains(&kept[..80]));
    }
}

/// A row with these further members, which are JSON text.
pub fn row_with(members: &str) -> String {
    format!("{{\"messages\": [{{\"role\": \"user\", \"content\": \"Well?\"}}], {members}}}\n")
}

#[test]
fn an_invalid_answer_fails_only_its_own_row() {
    let rows = ["3/4-25", "31/2-45", "3/4-25"].map(|wanted| {
        let biases = biases_for(wanted).into_iter().map(|(id, bias)| (id.to_string(), bias));
        let options = json!({
            "json_schema": DATE, "logit_bias": Value::from_iter(biases), "repetition_penalty": 10,
            "stop_token_ids": [DICTATED_STOP],
        });
        row_with(&format!("\"options\": {options}"))
    });
    let job = Job::new(rows.concat());
    run(&mut job.command("out", &[])).assert_fails(2, &["1 of 3 rows failed"]);
    let rows = job.rows("out");
    assert_eq!(rows[1]["error"]["kind"], "invalid_answer");
    for row in [&rows[0], &rows[2]] {
        assert_eq!(row["result"]["text"], "\"2025-04-03\"");
        assert_eq!(row["result"]["warnings"][0]["code"], "ambiguous_date");
    }
}

#[test]
fn a_rows_schema_keeps_all_its_digits() {
    let number = "123456789012345678901234567890";
    let schema = format!(r#"{{"const": {number}}}"#);
    let envelope =
        format!(r#"{{"type": "json_schema", "json_schema": {{"name": "n", "schema": {schema}}}}}"#);
    let options = format!(r#""options": {{"max_new_tokens": 40, "json_schema": {schema}}}"#);
    let members =
        [format!(r#""options": {{"max_new_tokens": 40}}, "response_format": {envelope}"#), options];
    let job = Job::new(members.map(|members| row_with(&members)).concat());
    run(&mut job.command("out", &[])).text();
    assert_eq!(column(&job.rows("out"), "/result/text"), [number; 2]);
    assert_eq!(fs::read_to_string(job.path("out")).unwrap().matches(&schema).count(), 2);
}

#[test]
fn a_response_format_goes_over_the_flags_and_under_the_options() {
    let members = [
        r#""response_format": null"#,
        r#""response_format": {"type": "json_object"}"#,
        r#""response_format": {"type": "text"}"#,
        r#""options": {"regex": "own"}, "response_format": {"type": "json_object"}"#,
        r#""response_format": {"type": "yaml"}"#,
    ];
    let job = Job::new(members.map(row_with).concat());
    run(&mut job.command("out", &["--regex", "flag"])).assert_fails(2, &["1 of 5 rows failed"]);
    let rows = job.rows("out");
    let texts = column(&rows[..4], "/result/text");
    assert!(texts[0] == "flag" && texts[2] != "flag" && texts[3] == "own", "{texts:?}");
    assert!(texts[1].as_str().unwrap().starts_with('{'), "{texts:?}");
    assert!(rows[4]["error"]["message"].as_str().unwrap().contains("response_format"));
}

#[test]
fn a_rerun_row_is_known_as_the_first_release_respelt_it() {
    let job = Job::new(row_with(r#""n": [1.10], "error": "of an earlier run""#));
    let stored = r#"{"messages":[{"role":"user","content":"Well?"},{"role":"assistant","content":"a"}],"n":[1.1],"result":{"text":"a"}}"#;
    fs::write(job.path("out"), format!("{stored}\n")).unwrap();
    run(&mut job.command("out", &[])).text();
    assert_eq!(fs::read_to_string(job.path("out")).unwrap(), format!("{stored}\n"));
}

#[test]
fn after_any_kill_the_resumed_output_has_every_row_once() {
    let (job, mut random) = (Job::new(numbered(90)), rand::rngs::ChaCha12Rng::seed_from_u64(5));
    for backend in BACKENDS {
        let (flags, whole) =
            (["--backend", backend, "--batch-size", "4"], format!("whole-{backend}"));
        run(&mut job.command(&whole, &flags)).text();
        let (path, total) = (job.path(backend), job.path(&whole).metadata().unwrap().len());
        let size = || path.metadata().map_or(0, |metadata| metadata.len());
        for _ in 0..4 {
            let far_enough = size() + random.random_range(0..total / 5);
            let mut child = job.command(backend, &flags).stderr(Stdio::null()).spawn().unwrap();
            while size() <= far_enough && child.try_wait().unwrap().is_none() {
                std::thread::yield_now();
            }
            child.kill().and_then(|()| child.wait()).unwrap();
            // As a full disk or a power cut would leave it.
            let file = fs::File::options().write(true).open(&path).unwrap();
            file.set_len(size().saturating_sub(random.random_range(1..400))).unwrap();
        }
        run(&mut job.command(backend, &flags)).text();
        let (resumed, whole) = (job.rows(backend), job.rows(&whole));
        assert_eq!(column(&resumed, "/conversation_id"), Vec::from_iter(0..90));
        assert_eq!(column(&resumed, "/result/token_ids"), column(&whole, "/result/token_ids"));
    }
}

#[test]
fn shards_split_the_rows_and_another_inputs_output_is_refused() {
    let job = Job::new(numbered(5));
    for (shard, output, ids) in [("1/2", "odd", json!([0, 2, 4])), ("2/2", "even", json!([1, 3]))] {
        run(&mut job.command(output, &["--shard", shard])).text();
        assert_eq!(json!(column(&job.rows(output), "/conversation_id")), ids);
    }
    fs::write(job.path("notes"), "my notes, with no newline").unwrap();
    for (output, why) in
        [("odd", "does not belong"), ("notes", "does not belong"), ("in.jsonl", "is the input")]
    {
        let before = fs::read(job.path(output)).unwrap();
        run(&mut job.command(output, &[])).assert_fails(2, &[why, "another output"]);
        assert_eq!(fs::read(job.path(output)).unwrap(), before);
    }
}

/// It stands for what users have stored. Never write it again.
#[test]
fn the_first_releases_output_is_resumed() {
    let stored =
        |name: &str| fs::read(PathBuf::from(ROOT).join("tests/fixtures/batch").join(name)).unwrap();
    let job = Job::new([stored("in.jsonl"), numbered(1).into()].concat());
    fs::write(job.path("out"), stored("out.jsonl")).unwrap();
    run(&mut job.command("out", &[]))
        .assert_fails(2, &["rows already done: 1", "2 of 4 rows failed"]);
    let answered =
        stored("out.jsonl").split_inclusive(|&byte| byte == b'\n').next().unwrap().to_vec();
    assert!(fs::read(job.path("out")).unwrap().starts_with(&answered));
    let rows = job.rows("out");
    assert_eq!(column(&rows[1..3], "/error/line"), [2, 3]);
    assert!(rows.len() == 4 && rows[3]["result"].is_object());
}

/// A row of exactly this many tokens.
fn lasting(text: &str, tokens: usize) -> String {
    let options = json!({ "max_new_tokens": tokens, "ignore_eos": true });
    format!(
        "{}\n",
        json!({ "messages": [{ "role": "user", "content": text }], "options": options })
    )
}

#[test]
fn a_long_row_does_not_keep_later_ones_from_starting() {
    // The long one's prompt can be shared only while it runs or
    // right after it, so the last row shares it only if those between have passed it.
    let shared = "The same long opening, which is worth sharing. ".repeat(4);
    let between = (0..6).map(|row| lasting(&format!("{row}?"), 1));
    let rows = [lasting(&shared, 200)]
        .into_iter()
        .chain(between)
        .chain([lasting(&format!("{shared}So?"), 1)]);
    let job = Job::new(String::from_iter(rows));
    for (size, can_pass) in [("2", true), ("1", false)] {
        run(&mut job.command_for("idefics3", size, &["--batch-size", size])).text();
        let results = column(&job.rows(size), "/result");
        let usage = |row: usize, name: &str| results[row]["usage"][name].as_u64().unwrap();
        assert_eq!(
            usage(7, "cached_tokens") > usage(0, "prompt_tokens") / 2,
            can_pass,
            "{}",
            results[7]
        );
        assert_eq!(usage(0, "completion_tokens"), 200);
        assert!(results[0]["produced_by"]["model"]["precision"].to_string().contains("int8"));
    }
}

#[cfg(unix)]
#[test]
fn a_silent_pipe_holds_up_neither_answers_nor_the_exit() {
    use std::io::{BufRead, BufReader, Write};

    for is_reader_gone in [false, true] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.args([
            "batch",
            "tests/fixtures/idefics3",
            "--input=/dev/stdin",
            "--output=/dev/stdout",
        ]);
        let mut child = command
            .current_dir(ROOT)
            .stderr(Stdio::null())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // It stays open to the end, so a run that waits for it never gets through this test.
        let mut input = child.stdin.take().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        for text in ["First?", "Second?"] {
            input.write_all(lasting(text, 3).as_bytes()).unwrap();
            assert!(lines.next().unwrap().unwrap().contains(text));
        }
        let (last, code) =
            if is_reader_gone { (lasting("Third?", 3), 0) } else { (row_with("\"result\": 1"), 2) };
        drop(lines);
        input.write_all(last.as_bytes()).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
    }
}
