//! `ocelli extract`: its CSV files, and the report of `--expect`.

use std::fs;

use serde_json::json;

use super::extract::Desk;
use super::*;

/// A schema that leaves the model no say. Each value is JSON text.
fn fixed(fields: &[(&str, &str)]) -> String {
    let property =
        |(name, value): &(&str, &str)| format!(r#"{}: {{"const": {value}}}"#, json!(name));
    let properties = Vec::from_iter(fields.iter().map(property)).join(",");
    let names = Value::from_iter(fields.iter().map(|field| field.0));
    format!(r#"{{"type": "object", "properties": {{{properties}}}, "required": {names}}}"#)
}

fn cells(table: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn a_spreadsheet_gets_text_as_text_and_numbers_as_numbers() {
    // A field's name and value, and its two cells.
    let cases = [
        ("source", r#""=1+1""#, "value.source", "'=1+1"),
        ("Error", r#""  @SUM(A1)""#, "value.Error", "'  @SUM(A1)"),
        ("=name", r#""\tx""#, "'=name", "'\tx"),
        ("a", r#""-5""#, "a", "'-5"),
        ("b", "-5.5", "b", "-5.5"),
        ("c", r#""00123""#, "c", "'00123"),
        ("d", r#""1-2""#, "d", "'1-2"),
        ("e", r#""4111111111111111""#, "e", "'4111111111111111"),
        ("f", "12345678901234567891", "f", "'12345678901234567891"),
        ("g", r#""2025-03-14""#, "g", "2025-03-14"),
        ("h", r#""Café \"7\",\nleft""#, "h", "Café \"7\",\nleft"),
        ("i", r#"[1,"=a"]"#, "i", r#"[1,"=a"]"#),
        ("j", r#""MAR-1""#, "j", "'MAR-1"),
        ("k", "null", "k", ""),
        ("l", r#""x;=1+1; y""#, "l", "x;'=1+1; y"),
    ];
    let desk = Desk::new(&["+a.png"]);
    desk.write("schema.json", fixed(&cases.map(|case| (case.0, case.1))));
    desk.run("+a.png =absent.png --output out.CSV").assert_fails(2, &["1 of 2 rows failed"]);
    let table = desk.read("out.CSV");
    assert!(table.starts_with("\u{feff}source,page,") && table.matches("\r\n").count() == 3);
    let (cells, fields) = (cells(&table), 2..2 + cases.len());
    assert_eq!(cells[0][fields.clone()], cases.map(|case| case.2));
    assert_eq!(cells[1][fields.clone()], cases.map(|case| case.3));
    assert_eq!(
        [&cells[0][fields.end], &cells[1][fields.end]],
        ["value.source.confidence", "1.0000"]
    );
    assert_eq!(
        [&cells[1][0], &cells[2][0], cells[0].last().unwrap()],
        ["'+a.png", "'=absent.png", "error"]
    );
    assert!(cells[2].last().unwrap().starts_with("invalid_image: "));
    assert!(desk.read("out.CSV.jsonl").contains(r#""f":12345678901234567891"#));
}

#[test]
fn a_table_that_somebody_changed_is_left_alone() {
    let (desk, words) = (Desk::new(&["in/b.png"]), "in --output out.csv");
    desk.run(words).text();
    let table = desk.read("out.csv");
    desk.copy("paper.png", "in/a.png");
    for changed in
        [table.replace("b.png", "c.png"), table.replace('\r', ""), format!("{table}sum\r\n")]
    {
        desk.write("out.csv", &changed);
        desk.run(&format!("{words} --mix"))
            .assert_fails(2, &["edited or saved again", "Rename it"]);
        assert_eq!(desk.read("out.csv"), changed);
    }
    fs::rename(desk.path("out.csv"), desk.path("mine.csv")).unwrap();
    desk.run("in --output mine.csv").assert_fails(2, &["is there already"]);
    desk.run(words).assert_fails(0, &["rows already done: 1"]);
    assert_eq!(cells(&desk.read("out.csv"))[2], cells(&table)[1]);
}

/// A finished `out.csv.jsonl`, in which `in/a.png` and `in/b.png` have values of our choosing and
/// `in/c.png` fails.
fn finished() -> Desk {
    let desk = Desk::new(&["in/a.png", "in/b.png"]);
    desk.write("in/c.png", "no picture");
    let shop: Value = serde_json::from_str(&fixed(&[("name", "1")])).unwrap();
    let one = json!({ "const": 1 });
    let properties = json!({ "shop": shop, "code": one, "total": one, "items": one });
    desk.write("schema.json", json!({ "type": "object", "properties": properties, "required": ["shop", "code", "total", "items"] }).to_string());
    desk.run("in --output out.csv.jsonl").assert_fails(2, &["1 of 3 rows failed"]);
    let mut rows = desk.rows("out.csv.jsonl");
    rows[0]["value"] = json!({ "shop": { "name": "Maple  Bakery, Inc." }, "code": "-5", "total": 13.8, "items": [{ "n": "1.5" }, { "n": "x" }] });
    rows[1]["value"] = json!({ "shop": { "name": "Elm" }, "code": null, "total": 2, "items": [] });
    let confidences = [
        vec![
            ("/shop/name", 0.99),
            ("/code", 0.4),
            ("/total", 0.9),
            ("/items/0/n", 0.75),
            ("/items/1/n", 0.6),
        ],
        vec![("/shop/name", 0.6), ("/code", 0.85), ("/total", 0.2), ("/items", 0.96)],
    ];
    for (row, confidences) in rows.iter_mut().zip(confidences) {
        row["fields"] = confidences
            .into_iter()
            .map(|(at, confidence)| (at, json!({ "confidence": confidence })))
            .collect();
    }
    rows[1]["warnings"] =
        json!([{ "code": "ambiguous_date", "message": "which?", "path": "/code" }]);
    desk.write("out.csv.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    desk
}

#[test]
fn the_report_counts_resumed_and_failed_rows() {
    let desk = finished();
    let labels = [
        r#"{"source": "a.png", "value": {"shop": {"name": "MAPLE BAKERY INC"}, "code": "5", "total": 1.380e1, "items": [{"n": "15"}, {"n": "X"}]}}"#,
        "",
        r#"{"source": "in\\b.png", "value": {"shop": {"name": "Oak"}, "total": 2.0, "tax": 1}}"#,
        r#"{"source": "in/c.png", "value": {"shop": null, "total": 3}}"#,
        r#"{"source": "z.png", "value": {}}"#,
    ];
    let text = format!("\u{feff}{}", labels.join("\r\n"));
    desk.write("in/labels.jsonl", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    let outcome = desk.run("in --output out.csv --expect in/labels.jsonl");
    let report = Vec::from_iter(outcome.stdout.split_whitespace()).join(" ");
    // The right ones have 0.99, 0.96, 0.9, 0.85, 0.6 and 0.2, and the wrong ones 0.75, 0.6 and 0.4.
    for part in [
        "shop.name 1 of 3 33.3% code 1 of 3 33.3% total 2 of 3 66.7% items.*.n 1 of 2 50.0% items 1 of 2 50.0%",
        "all fields 6 of 13",
        ">= 0.50 7 of 13 53.8% 5 of 7 71.4%",
        ">= 0.90 3 of 13 23.1% 3 of 3 100.0%",
        "wrong one 75.0% of the time",
    ] {
        assert!(report.contains(part), "{part:?} is not in: {}{}", outcome.stdout, outcome.stderr);
    }
    let notes = [
        "no input: 1 (z.png)",
        "not in the schema: 1 (tax)",
        "reading 1 of 1: in/c.png",
        "ambiguous_date, such as in/b.png",
    ];
    Outcome { stdout: String::new(), ..outcome }.assert_fails(2, &notes);
    let items = r#"[{"n":"1.5"},{"n":"x"}]"#;
    let first = [
        "in/a.png",
        "",
        "Maple  Bakery, Inc.",
        "'-5",
        "13.8",
        items,
        "0.9900",
        "0.4000",
        "0.9000",
        "0.6000",
        "",
    ];
    assert_eq!(cells(&desk.read("out.csv"))[1], first);

    desk.write("copy.jsonl", desk.read("out.csv.jsonl"));
    let report = desk.run("in --output out.csv --expect copy.jsonl").stdout;
    assert!(report.contains("9 of 9"), "{report}");
}

#[test]
fn a_slip_in_the_expected_rows_stops_the_run_before_any_work() {
    let (desk, row) = (Desk::new(&["a.png"]), r#"{"source": "a.png", "value": {}}"#);
    for (labels, why) in [
        (format!("{row}\n{row}"), "line 2 of labels is about a.png, as line 1 is"),
        (format!("[{row}]"), "not a JSON object"),
        (row.replace("value", "values"), "has no \"value\""),
        (row.replace("\"value", "\"page\": 1, \"value"), "--each-page"),
        (row.replace("a.png", "b.png"), "no value for any input"),
    ] {
        desk.write("labels", labels);
        desk.run("a.png --expect labels").assert_fails(2, &[why]);
    }
    desk.write("labels", row);
    let outcome = desk.run("a.png --each-page --expect labels");
    assert!(outcome.stderr.contains("rows compared: 1"), "{}", outcome.stderr);
    assert_eq!(outcome.json()["page"], 1);
}
