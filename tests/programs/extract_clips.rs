//! `ocelli extract` on clips: a row for each window.

use std::fs;

use serde_json::json;

use super::batch::column;
use super::clips::{counter, cut_in_half, draw};
use super::extract::Desk;
use super::*;

const FEW_TOKENS: &str = "--max-video-tokens 32";

fn places(rows: &[Value]) -> String {
    let place = |row: &Value| {
        let source = row["source"].as_str().unwrap();
        row.get("start").map_or(source.into(), |start| format!("{source}@{start}-{}", row["end"]))
    };
    Vec::from_iter(rows.iter().map(place)).join(" ")
}

#[test]
fn a_folders_clips_give_rows_and_widen_the_table() {
    let desk = Desk::new(&["in/a.png"]);
    let words = format!("in --output out.csv --window 2 --precision f32 {FEW_TOKENS}");
    desk.run(&words).text();
    assert!(desk.read("out.csv").starts_with("\u{feff}source,page,kind,paid,"));

    draw(&desk, "in/b.MKV", &counter(2, 5), "-c:v ffv1");
    draw(&desk, "in/c.apng", &counter(2, 5), "");
    draw(&desk, "in/d.gif", &counter(1, 1), "");
    draw(&desk, "unnamed", &counter(2, 1), "-c:v ffv1 -f matroska");
    desk.run(&format!("{words} unnamed")).text();
    let rows = desk.rows("out.csv.jsonl");
    let times = ["0.0-2.0", "2.0-4.0", "4.0-5.0"];
    let [b, c] =
        ["b.MKV", "c.apng"].map(|name| times.map(|it| format!("in/{name}@{it}")).join(" "));
    assert_eq!(places(&rows), format!("in/a.png {b} {c} in/d.gif unnamed@0.0-1.0"));
    let fields = column(&rows, "/fields");
    assert_eq!(fields[1..4], fields[4..7]);
    assert_ne!(fields[1], fields[2]);

    let table = desk.read("out.csv");
    let starts =
        ["\u{feff}source,page,start,end,kind,", "in/a.png,,,,", "in/b.MKV,,0,2,", "in/b.MKV,,2,4,"];
    assert!(table.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{table}");
    assert_eq!(table.lines().count(), 10);
    desk.run(&words).assert_fails(0, &["rows already done: 8"]);
    assert_eq!(desk.read("out.csv"), table);
}

#[test]
fn a_second_run_reads_only_the_missing_windows_and_gives_the_same_rows() {
    let desk = Desk::new(&[]);
    draw(&desk, "a.mp4", &counter(5, 160), "-c:v mpeg4 -g 35 -bf 2");
    let words = format!("a.mp4 --output out.jsonl --window 32 --precision f32 {FEW_TOKENS}");
    desk.run(&words).text();
    let whole = desk.read("out.jsonl");
    let lines = Vec::from_iter(whole.split_inclusive('\n'));
    assert_eq!(lines.len(), 5);

    desk.write("out.jsonl", [lines[0], lines[2], lines[3], &lines[4][..40]].concat());
    let outcome = desk.run(&words);
    assert_eq!(outcome.stderr.matches("reading ").count(), 2, "{}", outcome.stderr);
    outcome.assert_fails(0, &["a.mp4 at 32 s", "a.mp4 at 128 s"]);
    assert_eq!(desk.read("out.jsonl"), whole);

    desk.run("a.mp4 --output out.jsonl --mix").assert_fails(2, &["with --window 32"]);
    desk.run("a.mp4 --window 0").assert_fails(2, &["number of seconds"]);
}

#[test]
fn a_lost_end_is_a_row_that_fails_and_its_expected_values_are_wrong() {
    let desk = Desk::new(&[]);
    desk.write(
        "schema.json",
        r#"{"type": "object", "required": ["n"], "properties": {"n": {"const": 1}}}"#,
    );
    cut_in_half(&draw(&desk, "a.mkv", "color=s=64x48:r=4:d=6,noise=alls=60:allf=t", "-c:v ffv1"));
    let labels = [(0.0, 1), (2.0, 2), (4.0, 1), (0.5, 1)].map(|(start, n)| {
        json!({ "source": "a.mkv", "start": start, "value": { "n": n } }).to_string()
    });
    desk.write("labels", labels.join("\n"));
    for _ in 0..2 {
        let words = format!("a.mkv --output out.jsonl --window 2 --expect labels {FEW_TOKENS}");
        let Outcome { code, stdout, stderr } = desk.run(&words);
        assert!(code == Some(2) && stderr.contains("(a.mkv at 0.5 s)"), "{stderr}");
        assert!(stdout.contains("rows compared: 3") && stdout.contains("1 of 3"), "{stdout}");
        let rows = desk.rows("out.jsonl");
        assert_eq!((rows.len(), column(&rows[..2], "/value/n")), (3, vec![json!(1); 2]));
        assert_eq!((&rows[2]["start"], rows[2].get("end")), (&rows[1]["end"], None));
        assert!(rows[2]["error"]["message"].as_str().unwrap().contains("ended prematurely"));
    }
}

#[test]
fn damage_inside_a_clip_is_a_warning_or_fails_only_its_window() {
    let desk = Desk::new(&[]);
    let path = draw(&desk, "a.mov", &counter(2, 4), "-c:v png");
    let mut bytes = fs::read(&path).unwrap();
    let frames = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x89PNG")));
    frames[2..4].iter().for_each(|&at| bytes[at] = 0);
    fs::write(path, bytes).unwrap();
    let outcome = desk.run(&format!("a.mov --output out.jsonl --window 1 {FEW_TOKENS}"));
    outcome.assert_fails(2, &["1 of 4 rows failed", "a.mov at 1 s", "Invalid PNG signature"]);
    let has_value =
        Vec::from_iter(desk.rows("out.jsonl").iter().map(|row| row.get("value").is_some()));
    assert_eq!(has_value, [true, false, true, true]);
}
