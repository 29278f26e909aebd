//! Input that is inside the limits but costly, in a process that may have 1 GB.
#![cfg(target_os = "linux")]

use std::fs;

use serde_json::json;

use super::batch::{Job, picture};
use super::*;

#[test]
fn costly_rows_are_refused_by_name_and_the_batch_goes_on() {
    let megabyte_of = |piece: &str| piece.repeat(1_000_000 / piece.len());
    let constrained = |options: Value| (json!("Hi"), options);
    let string = |pattern: String| {
        constrained(json!({ "json_schema": { "type": "string", "pattern": pattern } }))
    };
    let by_pattern = |start: &str| {
        let patterns = Value::from_iter(
            (0..400).map(|key| (format!("{start}k{key}_"), json!({ "type": "integer" }))),
        );
        json!({ "type": "object", "patternProperties": patterns })
    };
    let cases = [
        (constrained(json!({ "regex": megabyte_of(r"\w") })), "written out"),
        (
            constrained(json!({ "regex": format!("(?i){}", r"[ -\x{10FFFF}]".repeat(1000)) })),
            "written out",
        ),
        (
            constrained(json!({ "grammar": format!("start: /{}/", megabyte_of(r"\pL")) })),
            "written out",
        ),
        (
            constrained(
                json!({ "grammar": format!("start: \"a\" %json {}", json!({ "pattern": r"\pL".repeat(200_000) })) }),
            ),
            "written out",
        ),
        (
            constrained(json!({ "regex": format!("(?i){}", "[]!-\u{10ffff}]".repeat(1000)) })),
            "written out",
        ),
        (
            constrained(json!({ "grammar": format!("start: /{}/ix", "[ ]\\W]".repeat(1000)) })),
            "written out",
        ),
        (string(megabyte_of("a?")), "written out"),
        (constrained(json!({ "json_schema": by_pattern("^") })), "patternProperties"),
        (
            constrained(json!({ "grammar": format!("start: \"a\" %json {}", by_pattern("^")) })),
            "patternProperties",
        ),
        (constrained(json!({ "json_schema": by_pattern("") })), "complexity"),
        (constrained(json!({ "json_schema": { "const": vec![0; 340_000] } })), "parts"),
        ((json!("!a".repeat(1_000_000)), json!({})), "context"),
        (
            (json!(vec![json!({ "type": "image", "path": "large" }); 200]), json!({})),
            "pictures fit",
        ),
    ];
    let row = |(content, options): &(Value, Value)| {
        format!(
            "{}\n",
            json!({ "messages": [{ "role": "user", "content": content }], "options": options })
        )
    };
    let zeros = "\0".repeat(60 << 20) + "\n";
    let last = row(&constrained(json!({ "regex": "ok" })));
    let job = Job::new(String::from_iter(cases.iter().map(|(case, _)| row(case))) + &zeros + &last);
    fs::write(job.path("large"), [picture(), vec![0; 10 << 20]].concat()).unwrap();

    let batch = job.command("out", &["--threads", "1"]);
    let mut capped = Command::new("sh");
    capped
        .args(["-c", "ulimit -v 1000000 && exec \"$@\"", "sh"])
        .arg(batch.get_program())
        .args(batch.get_args());
    run(&mut capped).assert_fails(2, &["14 of 15 rows failed"]);
    let rows = job.rows("out");
    for (row, (_, words)) in rows.iter().zip(&cases) {
        assert!(
            row["error"]["message"].as_str().unwrap().contains(words),
            "{words}: {}",
            row["error"]
        );
    }
    assert_eq!(rows[14]["result"]["text"], "ok");
}
