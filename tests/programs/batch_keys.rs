//! Which keys of a batch row are its request, and that the others come through whole.

use std::fs;

use serde_json::json;

use super::batch::{Job, column, numbered, picture, row_with};
use super::*;

/// It must leave no output, also where the row comes after others.
#[track_caller]
fn assert_stops(members: &str, flags: &[&str], words: &[&str]) {
    let job = Job::new(numbered(2) + &row_with(members));
    run(&mut job.command("out", flags)).assert_fails(2, words);
    assert!(!job.path("out").exists());
}

#[test]
fn a_rows_own_result_and_error_are_kept_or_the_run_is_refused() {
    let members =
        r#""result": {"id": 123456789012345678901234, "x": 1.10}, "error": null, "x": 1, "x": 2"#;
    assert_stops(members, &[], &["line 3", "\"result\"", "--key-prefix"]);
    let (row, lacking) = (row_with(members), format!("{{{members}}}\n"));
    let job = Job::new(format!("{row}{lacking}"));
    for _ in 0..2 {
        run(&mut job.command("out", &["--key-prefix", "our_"]))
            .assert_fails(2, &["1 of 2 rows failed"]);
    }
    assert_eq!(fs::read_to_string(job.path("out")).unwrap().matches(members).count(), 2);
    let rows = job.rows("out");
    assert!(rows[0]["our_result"]["text"].is_string() && rows[1]["our_error"]["line"] == 2);
}

#[test]
fn an_output_is_not_answered_again() {
    let job = Job::new(numbered(1));
    run(&mut job.command("out", &[])).text();
    fs::rename(job.path("out"), job.path("in.jsonl")).unwrap();
    run(&mut job.command("out", &[])).assert_fails(2, &["line 1", "an earlier output"]);
}

#[test]
fn a_key_that_may_be_either_stops_the_run_until_a_flag_says_which() {
    for key in
        ["temperature", "stop", "images", "image", "max_tokens", "Seed", "videos", "guided_json"]
    {
        assert_stops(&format!("\"{key}\": 2"), &[], &["line 3", &format!("--own-key {key}")]);
    }
    assert_stops(r#""option": {"seed": 1}"#, &[], &["did you mean \"options\""]);
    assert_stops(r#""option": {"seed": 1}"#, &["--request-key", "option"], &["rename"]);

    assert_stops(r#""options": ["A", "B"]"#, &[], &["--own-key options"]);
    assert_stops(r#""body": {"messages": []}"#, &[], &["--own-key body"]);
    let messages = json!([{ "role": "user", "content": "image?", "images": null }]);
    for row in [
        json!({ "messages": messages, "image": "a picture" }),
        json!({ "body": { "messages": messages }, "image": "a picture" }),
    ] {
        run(&mut Job::new(row.to_string()).command("out", &[]))
            .assert_fails(2, &["--request-key image"]);
    }

    let everyday =
        r#""format": "A4", "choice": "B", "n": 7, "step": 1, "model": "x", "stop": null"#;
    let job = Job::new(row_with(&format!(
        r#""max_tokens": 2, "images": ["a picture"], "options": ["A"], {everyday}"#
    )));
    run(&mut job.command("ours", &["--request-key", "max_tokens,images", "--own-key=options"]))
        .text();
    run(&mut job.command("own", &["--own-key", "max_tokens,images,options"])).text();
    let [ours, own] = ["ours", "own"].map(|output| job.rows(output)[0]["result"]["usage"].take());
    assert_eq!((&ours["completion_tokens"], &own["completion_tokens"]), (&json!(2), &json!(12)));
    assert!(ours["prompt_tokens"].as_u64() > own["prompt_tokens"].as_u64());
}

#[test]
fn columns_that_are_named_as_fields_for_reasoning_and_responses_are_carried_through() {
    let columns = r#""input": "a", "text": "b", "instructions": "c", "reasoning": {"effort": "d"}, "think": true, "reasoning_effort": "e", "chat_template_kwargs": {"messages": 1}, "tools": [{"name": "f"}], "tool_choice": "g""#;
    assert_stops(columns, &["--request-key", "tools"], &["--request-key tool_choice"]);
    let job = Job::new(row_with(columns));
    run(&mut job.command("own", &["--own-key", "tools"])).text();
    assert!(fs::read_to_string(job.path("own")).unwrap().contains(columns));
    assert_eq!(job.rows("own")[0]["result"]["warnings"], json!([]));
    run(&mut job.command("ours", &["--own-key", "tools", "--request-key", "reasoning"]))
        .assert_fails(2, &["1 of 1 rows failed", "no effort"]);
}

#[test]
fn an_openai_batch_line_and_ollamas_pictures_get_transformers_answer() {
    use base64::Engine;
    let case = expected("idefics3", 2);
    let images = [base64::prelude::BASE64_STANDARD.encode(picture())];
    let messages = json!([{ "role": "user", "content": case["messages"][0]["content"][1]["text"], "images": images }]);
    let body = json!({ "model": "m", "messages": messages, "max_tokens": 2, "temperature": 0 });
    let line =
        json!({ "custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body });
    let job = Job::new(format!("{line}\n{}\n", json!({ "messages": messages })));
    for _ in 0..2 {
        run(&mut job.command("out", &[])).text();
    }
    let (rows, ids) = (job.rows("out"), case["token_ids"].as_array().unwrap());
    assert_eq!(column(&rows, "/result/token_ids"), [json!(ids[..2]), json!(ids)]);
    assert_eq!(rows[0]["body"]["messages"][1]["content"], rows[0]["result"]["text"]);
}

#[test]
fn null_in_a_row_leaves_the_flag_in_force() {
    let job = Job::new(row_with(
        r#""options": {"regex": null, "json_schema": null, "max_new_tokens": 4.0}"#,
    ));
    run(&mut job.command("out", &["--regex", "ok"])).text();
    assert_eq!(job.rows("out")[0]["result"]["text"], "ok");
}

#[test]
fn a_bad_flag_stops_the_run_before_any_row() {
    for (flags, word) in [
        (&["--regex", "("][..], "regular expression"),
        (&["--stop-token-id", "99999"], "stop_token_ids"),
        (&["--max-slice-nums", "2"], "max_slice_nums"),
        (&["--max-image-tokens", "1"], "max_image_tokens"),
        (&["--num-beams", "2", "--temperature", "1"], "num_beams"),
    ] {
        assert_stops(r#""id": 1"#, flags, &[word]);
    }
}

#[test]
fn rows_name_only_the_files_that_the_flag_allows() {
    let outside = PathBuf::from(ROOT).join("examples/receipt.png");
    let rows = [json!("a picture"), json!(outside)]
        .map(|path| format!("{}\n", json!({ "messages": [{ "role": "user", "images": [path] }] })));
    let job = Job::new(rows.concat());
    run(&mut job.command("any", &[])).text();
    run(&mut job.command("within", &["--files", "within"]))
        .assert_fails(2, &["1 of 2 rows", "line 2", "outside"]);
    run(&mut job.command("none", &["--files", "none"]))
        .assert_fails(2, &["2 of 2 rows", "may not name"]);
}
