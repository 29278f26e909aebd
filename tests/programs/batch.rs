use std::fs;
use std::process::Stdio;

use base64::prelude::*;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::*;

/// A folder with `in.jsonl` and the picture of the fixture's `one_image` case.
struct Job(tempfile::TempDir);

impl Job {
    fn new(input: impl AsRef<[u8]>) -> Self {
        let job = Self(tempfile::tempdir().unwrap());
        fs::write(job.path("in.jsonl"), input).unwrap();
        fs::write(job.path("a picture"), picture()).unwrap();
        job
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, output: &str, flags: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.args([
            "batch",
            "tests/fixtures/idefics3",
            "--precision",
            "f32",
            "--max-new-tokens",
            "12",
        ]);
        command.arg("--input").arg(self.path("in.jsonl")).arg("--output").arg(self.path(output));
        command.args(flags).current_dir(ROOT);
        command
    }

    fn rows(&self, output: &str) -> Vec<Value> {
        fs::read_to_string(self.path(output))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

fn picture() -> Vec<u8> {
    let case = expected("idefics3", 2);
    fs::read(PathBuf::from(ROOT).join(case["messages"][0]["content"][0]["path"].as_str().unwrap()))
        .unwrap()
}

fn numbered(rows: usize) -> String {
    let row = |id| json!({ "conversation_id": id, "messages": [{ "role": "user", "content": format!("Row {id}?") }] });
    (0..rows).map(|id| format!("{}\n", row(id))).collect()
}

fn column(rows: &[Value], pointer: &str) -> Vec<Value> {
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
        // The second run has nothing to do, and must still say that rows failed.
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
        assert_eq!(
            (&rows[4]["input"], &rows[8]["id"], &rows[9]["result"]["text"]),
            (&json!(lines[5]), &json!(7), &json!("ok"))
        );
        assert!(fs::read_to_string(job.path(backend)).unwrap().contains(&kept[..80]));
    }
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
    for output in ["odd", "notes", "in.jsonl"] {
        let before = fs::read(job.path(output)).unwrap();
        run(&mut job.command(output, &[])).assert_fails(2, &["does not belong", "another output"]);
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
        .assert_fails(2, &["3 rows are already done", "2 of 4 rows failed"]);
    assert!(fs::read(job.path("out")).unwrap().starts_with(&stored("out.jsonl")));
}
