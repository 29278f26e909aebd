//! A schema, a batch file and an `--expect` file, as people and Windows save them.

use serde_json::json;

use super::batch::{Job, column};
use super::extract::Desk;
use super::*;

const SCHEMA: &str = r#"{"type": "object", "required": ["name", "total"],
"properties": {"name": {"const": "Zoë"}, "total": {"const": 13.8}}}
"#;
const BATCH: &str = r#"{"messages": [{"role": "user", "content": "Zoë"}], "options": {"choice": ["Zoë"]}}
{"messages": [{"role": "user", "content": "né"}], "options": {"choice": ["né"]}}
"#;
const LABELS: &str = r#"{"source": "é.png", "value": {"name": "Zoë", "total": 13.8}}
{"source": "b.png", "value": {"name": "Zoë", "total": 13.8}}
"#;

type Save = fn(&str) -> Vec<u8>;

fn with_schema(schema: impl AsRef<[u8]>) -> Outcome {
    let desk = Desk::new(&["b.png"]);
    desk.write("schema.json", schema);
    desk.run("b.png")
}

fn with_batch(rows: impl AsRef<[u8]>) -> Outcome {
    run(&mut Job::new(rows).command("out", &[]))
}

fn with_labels(labels: impl AsRef<[u8]>) -> Outcome {
    let desk = Desk::new(&["é.png", "b.png"]);
    desk.write("schema.json", SCHEMA);
    desk.write("labels", labels);
    desk.run("é.png b.png --output out.jsonl --expect labels")
}

#[track_caller]
fn assert_all_right(labels: impl AsRef<[u8]>) {
    let report = Vec::from_iter(with_labels(labels).text().split_whitespace()).join(" ");
    assert!(report.contains("all fields 4 of 4"), "{report}");
}

#[track_caller]
fn assert_rows_are_read(save: Save) {
    let job = Job::new(save(BATCH));
    run(&mut job.command("out", &[])).text();
    assert_eq!(column(&job.rows("out"), "/result/text"), ["Zoë", "né"]);
    assert_all_right(save(LABELS));
}

#[track_caller]
fn assert_rows_are_refused(save: Save, cause: &str) {
    with_batch(save(BATCH)).assert_fails(2, &[cause]);
    with_labels(save(LABELS)).assert_fails(2, &[cause]);
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// As if each line had been a file of its own.
fn joined(text: &str, marks: &str) -> String {
    text.lines().map(|line| format!("{marks}{line}\r\n")).collect()
}

#[test]
fn files_that_were_converted_twice_or_joined_are_read() {
    let twice: Save = |text| format!("\u{feff}\u{feff}{}", text.replace('\n', "\r\r\n")).into();
    for schema in [twice(SCHEMA), SCHEMA.replace('\n', "\r").into()] {
        assert_eq!(with_schema(schema).json()["value"], json!({ "name": "Zoë", "total": 13.8 }));
    }
    assert_rows_are_read(twice);
    assert_rows_are_read(|text| utf16(&joined(text, "\u{feff}")));
    // One mark is an empty file's.
    assert_rows_are_read(|text| joined(text, "\u{feff}\u{feff}").into());
}

#[test]
fn a_file_that_is_not_json_is_refused_with_the_cause() {
    let forms: [(Save, &str); 8] = [
        // Windows-1252.
        (|text| text.chars().map(|letter| u8::try_from(letter).unwrap()).collect(), "UTF-8"),
        (utf16, "UTF-8"),
        // Without a mark or an accent, UTF-16 is valid UTF-8.
        (|text| utf16(&text.replace(['é', 'ë'], "e")), "UTF-8"),
        (|text| text.replacen('"', "“", 1).replacen('"', "”", 1).into(), "curly quotes"),
        (|text| text.replace(": ", ":\u{a0}").into(), "no-break space"),
        (|text| format!("{{\\rtf1\\ansi\n{}}}", text.replace('{', "\\{")).into(), "rich text"),
        (|text| format!("{text}\u{1a}").into(), "Ctrl-Z"),
        (|text| text.replace("}}\n", "},}\n").into(), "trailing comma"),
    ];
    for (save, cause) in forms {
        with_schema(save(SCHEMA)).assert_fails(2, &[cause]);
        assert_rows_are_refused(save, cause);
    }
}

#[test]
fn rows_that_are_not_one_to_a_line_are_refused_with_the_cause() {
    assert_rows_are_refused(|text| text.replace('\n', "\r").into(), "carriage return");
    // The first two are what `ConvertTo-Json` writes.
    let forms: [Save; 3] = [
        |text| format!("[\r\n{}\r\n]", text.trim().replace('\n', ",\r\n")).into(),
        |text| text.replace('{', "{\r\n    ").into(),
        |_| "\u{feff}source,name,total\r\nb.png,Zoë,13.8\r\n".into(),
    ];
    for save in forms {
        assert_rows_are_refused(save, "one object on each line");
    }
}

#[test]
fn a_key_that_is_given_twice_is_refused() {
    let twice = |text: &str, key: &str| text.replace(key, &format!("{key} 1, {key}"));
    with_schema(twice(SCHEMA, r#""total":"#).replace(" 1,", r#" {"const": 1},"#))
        .assert_fails(2, &["total", "twice"]);
    with_labels(twice(LABELS, r#""total":"#)).assert_fails(2, &["line 1", "total", "twice"]);
}

#[test]
fn a_keyword_in_another_case_is_not_ignored() {
    with_schema(SCHEMA.replace("properties", "Properties"))
        .assert_fails(2, &["\"Properties\"", "\"properties\""]);
    with_schema(r#"{"Type": "object", "Properties": {}}"#).assert_fails(2, &["case counts"]);
    let slip = with_schema(SCHEMA.replacen('{', r#"{"minproperties": 1, "#, 1));
    assert!(slip.stderr.contains("write \"minProperties\""), "{}", slip.stderr);
}

#[test]
fn labels_may_have_windows_paths_quoted_numbers_and_decomposed_accents() {
    assert_all_right(LABELS.replace("b.png", r".\\b.png").replace("13.8", "\"13.80\""));
    assert_all_right(LABELS.replace('ë', "e\u{308}"));
}

#[test]
fn a_source_that_is_spelt_otherwise_is_named() {
    let outcome = with_labels(LABELS.replace("b.png", "B.PNG"));
    assert!(outcome.stderr.contains("match no input: 1 (B.PNG)"), "{}", outcome.stderr);
    assert!(outcome.text().contains("rows compared: 1"));
}
