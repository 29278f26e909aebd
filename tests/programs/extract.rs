//! `ocelli extract`: its inputs, its rows, and running it again.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use super::batch::column;
use super::*;

const SCHEMA: &str = r#"{"type": "object", "required": ["kind", "paid"],
    "properties": {"kind": {"enum": ["bill", "note"]}, "paid": {"type": "boolean"}}}"#;

/// A folder to work in, with `schema.json`.
pub struct Desk(tempfile::TempDir);

impl Desk {
    /// Each of `pictures` is a copy of one scan.
    pub fn new(pictures: &[&str]) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("schema.json", SCHEMA);
        pictures.iter().for_each(|name| desk.copy("paper.png", name));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn copy(&self, fixture: &str, name: &str) {
        self.write(name, fs::read(format!("{ROOT}/tests/fixtures/pdfs/{fixture}")).unwrap());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.args(["extract", &format!("{ROOT}/tests/fixtures/idefics3")]);
        command.args(["--json-schema", "schema.json"]).args(words.split_whitespace());
        if !words.contains("--limit") {
            command.arg("--max-image-tokens=16");
        }
        command.current_dir(self.0.path());
        command
    }

    pub fn run(&self, words: &str) -> Outcome {
        Outcome::of(self.command(words).output().unwrap())
    }

    pub fn rows(&self, name: &str) -> Vec<Value> {
        rows(&self.read(name))
    }
}

fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each row's source, with its page if it has one.
fn places(rows: &[Value]) -> String {
    let place = |row: &Value| {
        let page = row.get("page").map(|page| format!("#{page}")).unwrap_or_default();
        format!("{}{page}", row["source"].as_str().unwrap())
    };
    Vec::from_iter(rows.iter().map(place)).join(" ")
}

#[test]
fn a_folder_gives_its_pictures_in_order_and_a_bad_one_fails_alone() {
    let desk =
        Desk::new(&["in/b.PNG", "in/a/z.png", "in/.hidden.png", "in/scan", "named", ".named"]);
    desk.write("in/a.jpg", "no picture");
    let outcome = desk.run("in named .named ./in/b.PNG schema.json");
    let rows = rows(&outcome.stdout);
    assert_eq!(places(&rows), "in/a/z.png in/a.jpg in/b.PNG named .named");
    assert_eq!((&rows[1]["error"]["kind"], rows[1].get("value")), (&json!("invalid_image"), None));
    let keys = Vec::from_iter(rows[0].as_object().unwrap().keys());
    assert_eq!(keys, ["source", "value", "fields", "warnings", "produced_by"]);
    let kind = rows[0]["value"]["kind"].as_str().unwrap();
    assert!(rows[0]["fields"]["/kind"]["probabilities"][kind].as_f64().unwrap() >= 0.5);
    let notes = [
        "folders: 1, such as in/.hidden.png",
        "PDFs: 1, such as in/scan",
        "second time: 1",
        "reading 5 of 5",
        "1 of 5 rows failed",
    ];
    Outcome { stdout: String::new(), ..outcome }.assert_fails(2, &notes);
}

#[test]
fn slips_are_refused_and_leave_no_file() {
    let desk = Desk::new(&["a.png"]);
    desk.write("empty/notes.txt", "mine");
    desk.write("mine.jsonl", "{\"source\": \"a.png\", \"value\": 1}");
    for (words, why) in [
        ("empty --output out.csv", "nothing to read"),
        ("a.png --output out.json", ".jsonl"),
        ("a.png --output out.csv --logprobs 1", "logprobs does not apply"),
        ("a.png --output mine.jsonl", "not a row that extract wrote"),
    ] {
        desk.run(words).assert_fails(2, &[why]);
    }
    assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 4);
    assert_eq!(desk.read("mine.jsonl"), "{\"source\": \"a.png\", \"value\": 1}");
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8_stay_apart_and_resume() {
    use std::os::unix::ffi::OsStrExt;

    let desk = Desk::new(&["in/a", "in/b"]);
    for (old, new) in [("in/a", b"\xe8.png"), ("in/b", b"\xe9.png")] {
        fs::rename(desk.path(old), desk.path("in").join(std::ffi::OsStr::from_bytes(new))).unwrap();
    }
    desk.run("in --output out.jsonl").text();
    desk.run("in --output out.jsonl").assert_fails(0, &["rows already done: 2"]);
    assert_eq!(places(&desk.rows("out.jsonl")), r"in/\xE8.png in/\xE9.png");
}

#[cfg(feature = "pdf")]
#[test]
fn a_scans_pages_give_the_values_of_their_pictures() {
    let desk = Desk::new(&["a.png"]);
    desk.copy("scan-deflate.pdf", "b.pdf");
    desk.copy("scan-one-page.pdf", "c.pdf");
    let pages = rows(&desk.run("a.png b.pdf --each-page --precision f32").text());
    assert_eq!(places(&pages), "a.png#1 b.pdf#1 b.pdf#2 b.pdf#3");
    let whole = rows(&desk.run("b.pdf c.pdf --precision f32").text());
    assert_eq!(places(&whole), "b.pdf c.pdf");
    for same in [&pages[1], &pages[2], &whole[1]] {
        assert_eq!((&same["value"], &same["fields"]), (&pages[0]["value"], &pages[0]["fields"]));
    }
    // The third page is turned.
    let told = rows(&desk.run("a.png --precision f32 --prompt Look").text());
    for other in [&pages[3], &whole[0], &told[0]] {
        assert_ne!(other["fields"], pages[0]["fields"]);
    }

    let long = desk.run("b.pdf --limit context_tokens=256");
    let error = &rows(&long.stdout)[0]["error"];
    assert_eq!((long.code, &error["kind"]), (Some(2), &json!("context_overflow")));
    assert!(
        ["--each-page", "--max-image-tokens"].iter().all(|flag| error.to_string().contains(flag))
    );
}

#[cfg(feature = "pdf")]
#[test]
fn a_second_run_follows_the_folder_and_keeps_what_was_read() {
    let desk = Desk::new(&["in/b.png", "in/d.png", "in/e.png"]);
    desk.write("in/c.pdf", "not yet copied");
    desk.write("in/f.png", "never copied");
    let words = "in --each-page --output out.jsonl";
    desk.run(words).assert_fails(2, &["2 of 5 rows failed"]);
    let first = desk.read("out.jsonl");

    desk.copy("scan-deflate.pdf", "in/c.pdf");
    ["in/a.png", "in/g.png"].iter().for_each(|name| desk.copy("paper.png", name));
    ["in/d.png", "in/f.png"].iter().for_each(|name| fs::remove_file(desk.path(name)).unwrap());
    desk.run(words).assert_fails(0, &["rows already done: 2", "reading 3 of 3"]);
    let all =
        "in/a.png#1 in/b.png#1 in/d.png#1 in/c.pdf#1 in/c.pdf#2 in/c.pdf#3 in/e.png#1 in/g.png#1";
    assert_eq!(places(&desk.rows("out.jsonl")), all);
    let second = desk.read("out.jsonl");
    assert!(first.lines().all(|line| line.contains("\"error\"") != second.contains(line)));

    // It stops in the middle of a document, and of a line.
    desk.write("out.jsonl", &second[..second.find("\"page\":2").unwrap()]);
    desk.run(words).text();
    assert_eq!(places(&desk.rows("out.jsonl")), all);

    let before = desk.read("out.jsonl");
    desk.run("./in --each-page --output out.jsonl").assert_fails(0, &["rows already done: 7"]);
    desk.run("in --output out.jsonl --mix").assert_fails(2, &["with --each-page"]);
    for (flags, why) in
        [("--prompt Look", "prompt was unset"), ("--precision f32", "precision was")]
    {
        desk.run(&format!("{words} {flags}")).assert_fails(2, &[why, "--mix"]);
    }
    desk.copy("fax.png", "in/c.pdf");
    desk.run(words).assert_fails(2, &["in/c.pdf has changed", "--mix"]);
    assert_eq!(desk.read("out.jsonl"), before);
    desk.run(&format!("{words} --mix")).text();
    assert_eq!(places(&desk.rows("out.jsonl")), all.replace(" in/c.pdf#2 in/c.pdf#3", ""));
    desk.write("schema.json", SCHEMA.replace("bill", "cheque"));
    desk.run(words).assert_fails(2, &["json_schema was"]);
}

#[test]
fn after_kills_a_table_has_every_file_once() {
    let names = Vec::from_iter((10..30).map(|number| format!("in/{number}.png")));
    let (desk, words) = (Desk::new(&[]), "in --output out.csv");
    // The earlier half comes later, and so goes through the journal.
    for (half, growing) in
        [(&names[10..], "out.csv.jsonl"), (&names[..10], ".out.csv.jsonl.retried")]
    {
        half.iter().for_each(|name| desk.copy("paper.png", name));
        let size = || desk.path(growing).metadata().map_or(0, |metadata| metadata.len());
        let mut child = desk.command(words).stderr(Stdio::null()).spawn().unwrap();
        while size() < 1000 && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        let table = desk.read("out.csv");
        desk.write("out.csv", &table[..table.len().saturating_sub(7)]);
        desk.run(words).text();
    }
    assert_eq!(column(&desk.rows("out.csv.jsonl"), "/source"), names);
    let table = desk.read("out.csv");
    assert_eq!(Vec::from_iter(table.lines().skip(1).map(|line| &line[..9])), names);

    let held = fs::File::open(desk.path("out.csv")).unwrap();
    held.lock().unwrap();
    desk.run(words).assert_fails(2, &["another run is writing"]);
}

#[test]
fn shards_split_the_files_whatever_others_there_are() {
    let desk = Desk::new(&["in/b.png", "in/c.png", "in/d.png", "in/e.png", "in/f.png", "in/g.png"]);
    for total in [6, 7] {
        let mut all = Vec::new();
        for shard in [1, 2] {
            desk.run(&format!("in --shard {shard}/2 --output {shard}.jsonl")).text();
            let rows = desk.rows(&format!("{shard}.jsonl"));
            assert!(!rows.is_empty());
            all.extend(column(&rows, "/source").iter().map(Value::to_string));
        }
        assert_eq!(
            (all.len(), std::collections::HashSet::<_>::from_iter(&all).len()),
            (total, total)
        );
        desk.copy("paper.png", "in/a.png");
    }
    desk.run("in --shard 1/2 --output 2.jsonl").assert_fails(2, &["another shard"]);
}
