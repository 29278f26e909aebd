//! A second run of a batch: what it keeps, what it tries again, and what it refuses to mix.

use std::fs;
use std::process::Stdio;

use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::batch::{Job, column, numbered, picture, row_with};
use super::*;

fn showing(id: usize, file: &str) -> String {
    format!(
        "{}\n",
        json!({ "id": id, "messages": [{ "role": "user", "content": format!("Row {id}?"), "images": [file] }] })
    )
}

fn files_of(job: &Job) -> Vec<String> {
    let entries = fs::read_dir(job.path("")).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn another_model_other_flags_or_other_pictures_are_refused() {
    let job = Job::new(showing(0, "a picture"));
    run(&mut job.command("out", &["--seed", "1"])).text();
    fs::write(job.path("in.jsonl"), showing(0, "a picture") + &showing(1, "a picture")).unwrap();
    let before = fs::read(job.path("out")).unwrap();
    let refused = |model: &str, flags: &[&str], words: &[&str]| {
        run(&mut job.command_for(model, "out", flags))
            .assert_fails(2, &[words, &["line 1", "--mix"]].concat());
        assert_eq!(fs::read(job.path("out")).unwrap(), before);
    };
    let same = ["--precision", "f32", "--max-new-tokens", "12", "--seed", "1"];
    refused("idefics3", &same[..4], &["seed was 1, and is now unset"]);
    refused("idefics3", &[&same[..], &["--regex", "a"]].concat(), &["regex was unset"]);
    refused("idefics3", &same[2..], &["precision was f32, and is now int8"]);
    refused("qwen2_vl", &same, &["model was idefics3", "is now qwen2_vl"]);
    let adapter = format!("{ROOT}/tests/fixtures/adapters/idefics3-dora");
    refused("idefics3", &[&same[..], &["--adapter", &adapter]].concat(), &["model was idefics3"]);
    fs::copy(PathBuf::from(ROOT).join("examples/receipt.png"), job.path("a picture")).unwrap();
    refused("idefics3", &same, &["a picture is now another picture"]);

    fs::write(job.path("a picture"), picture()).unwrap();
    run(&mut job.command("out", &["--seed", "1", "--timeout-ms", "600000", "--batch-size", "1"]))
        .text();
    fs::write(
        job.path("in.jsonl"),
        showing(0, "a picture") + &showing(1, "a picture") + &numbered(1),
    )
    .unwrap();
    // Pictures that are done with may be gone.
    fs::remove_file(job.path("a picture")).unwrap();
    run(&mut job.command("out", &["--seed", "2", "--mix"])).text();
    assert_eq!(column(&job.rows("out"), "/result/produced_by/settings/seed"), [1, 1, 2]);
}

#[test]
fn failed_rows_are_tried_again_in_place_once_mended_edited_or_removed() {
    let files = ["late", "a picture", "typo", "unwanted", "a picture", "unwanted"];
    let mut rows = Vec::from_iter(files.iter().enumerate().map(|(id, file)| showing(id, file)));
    let job = Job::new(rows.concat());
    run(&mut job.command("out", &[])).assert_fails(
        2,
        &["4 of 6 rows failed", "4 of 6 rows have the error invalid_image, such as line 1"],
    );
    let before = job.rows("out");
    #[cfg(unix)]
    fs::set_permissions(job.path("out"), std::os::unix::fs::PermissionsExt::from_mode(0o600))
        .unwrap();
    let permissions = job.path("out").metadata().unwrap().permissions();

    fs::write(job.path("late"), picture()).unwrap();
    rows[2] = showing(2, "a picture");
    rows.retain(|row| !row.contains("unwanted"));
    fs::write(job.path("in.jsonl"), rows.concat()).unwrap();
    run(&mut job.command("out", &[])).text();
    run(&mut job.command("whole", &[])).text();
    let after = job.rows("out");
    assert_eq!(column(&after, "/id"), [0, 1, 2, 4]);
    assert_eq!(
        column(&after, "/result/token_ids"),
        column(&job.rows("whole"), "/result/token_ids")
    );
    // With their timings, so they did not run again.
    assert_eq!([&after[1], &after[3]], [&before[1], &before[4]]);
    assert_eq!(job.path("out").metadata().unwrap().permissions(), permissions);
    assert_eq!(files_of(&job), ["a picture", "in.jsonl", "late", "out", "whole"]);
}

#[test]
fn after_any_kill_of_a_retry_each_row_is_there_once_and_none_that_finished_is_lost() {
    const ROWS: usize = 120;
    let job = Job::new(String::from_iter(
        (0..ROWS).map(|id| showing(id, if id % 4 == 0 { "a picture" } else { "late" })),
    ));
    let flags = ["--batch-size", "2", "--max-image-tokens", "16"];
    run(&mut job.command("out", &flags)).assert_fails(2, &["90 of 120 rows failed"]);
    fs::write(job.path("late"), picture()).unwrap();
    let (mut random, journal) =
        (rand::rngs::ChaCha12Rng::seed_from_u64(7), job.path(".out.retried"));
    let read = |path: &PathBuf| fs::read_to_string(path).unwrap_or_default();
    let (mut finished, mut kills) = (std::collections::BTreeSet::new(), 0);
    loop {
        let (earlier, far_enough) = (read(&journal), random.random_range(0..12));
        let mut child = job.command("out", &flags).stderr(Stdio::null()).spawn().unwrap();
        let is_far_enough = |now: String| now != earlier && now.lines().count() >= far_enough;
        while !is_far_enough(read(&journal)) && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        let status = child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(column(&job.rows("out"), "/id"), Vec::from_iter(0..ROWS));
        let (entries, output) = (read(&journal), read(&job.path("out")));
        let entries = entries
            .split_inclusive('\n')
            .filter_map(|entry| entry.strip_suffix('\n')?.split_once(' '));
        let lines = entries.map(|(_, line)| line).chain(output.lines());
        finished.extend(lines.filter(|line| line.contains("\"result\"")).map(String::from));
        if status.success() {
            break;
        }
        kills += 1;
    }
    // A row that had run twice would have other timings.
    assert_eq!(finished, read(&job.path("out")).lines().map(String::from).collect());
    assert!(kills >= 3 && finished.len() == ROWS, "{kills} kills");
    assert_eq!(files_of(&job), ["a picture", "in.jsonl", "late", "out"]);
}

#[test]
fn failed_rows_are_not_removed_by_an_empty_input_or_from_a_shard() {
    let rows = [showing(0, "absent"), showing(1, "a picture"), showing(2, "a picture")];
    for (shard, before, after) in
        [("1/1", rows[0].clone(), String::new()), ("1/2", rows.concat(), rows[2].clone())]
    {
        let job = Job::new(before);
        run(&mut job.command("out", &["--shard", shard])).assert_fails(2, &["rows failed"]);
        let output = fs::read(job.path("out")).unwrap();
        fs::write(job.path("in.jsonl"), after).unwrap();
        run(&mut job.command("out", &["--shard", shard])).assert_fails(2, &["does not belong"]);
        assert_eq!(fs::read(job.path("out")).unwrap(), output);
    }
}

#[test]
fn a_row_that_its_own_limit_cut_off_may_be_given_a_higher_one() {
    let row = |limit: usize| {
        row_with(&format!(r#""options": {{"regex": "(ab){{9}}", "max_tokens": {limit}}}"#))
    };
    let job = Job::new(row(2));
    run(&mut job.command("out", &[])).assert_fails(3, &["the row's own limit"]);
    fs::write(job.path("in.jsonl"), row(30)).unwrap();
    run(&mut job.command("out", &["--mix"])).text();
    assert_eq!(column(&job.rows("out"), "/result/text"), ["ab".repeat(9)]);
    run(&mut job.command("out", &["--own-key", "options"])).assert_fails(2, &["own_key was unset"]);
}

#[test]
fn a_journal_of_another_output_is_not_applied() {
    let job = Job::new(numbered(2));
    run(&mut job.command("out", &[])).text();
    let before = fs::read(job.path("out")).unwrap();
    fs::write(job.path(".out.retried"), "sha256:0000000000000000\n1 \n").unwrap();
    run(&mut job.command("out", &[])).text();
    assert_eq!(fs::read(job.path("out")).unwrap(), before);
}

#[test]
fn an_output_that_an_editor_has_saved_is_resumed() {
    let job = Job::new(numbered(2));
    run(&mut job.command("out", &[])).text();
    let saved = format!(
        "\u{feff}{}",
        fs::read_to_string(job.path("out")).unwrap().trim_end().replace('\n', "\r\n\r\n")
    );
    fs::write(job.path("out"), &saved).unwrap();
    fs::write(job.path("in.jsonl"), numbered(3)).unwrap();
    run(&mut job.command("out", &[])).text();
    let output = fs::read_to_string(job.path("out")).unwrap();
    let added: Value =
        serde_json::from_str(output.strip_prefix(&format!("{saved}\n")).unwrap()).unwrap();
    assert_eq!(added["conversation_id"], 2);
}

#[test]
fn answers_that_are_cut_inside_their_constraint_are_counted_and_exit_with_3() {
    let job = Job::new(
        row_with(r#""options": {"regex": "ok"}"#)
            + &row_with(r#""options": {"regex": "(ab){9}"}"#)
            + &numbered(1),
    );
    for _ in 0..2 {
        let words = [
            "1 of 3 rows were cut off inside their constraint, such as line 2",
            "by the limit or the context, such as line 3",
        ];
        run(&mut job.command("out", &[])).assert_fails(3, &words);
    }
    let before = job.rows("out");
    run(&mut job.command_for(
        "idefics3",
        "out",
        &["--precision", "f32", "--max-new-tokens", "30", "--mix"],
    ))
    .text();
    let after = job.rows("out");
    assert_eq!(
        (&after[0], &after[1]["result"]["text"], &after[2]),
        (&before[0], &json!("ab".repeat(9)), &before[2])
    );

    let mut alone = Command::new(env!("CARGO_BIN_EXE_ocelli"));
    alone.args([
        "run",
        "tests/fixtures/idefics3",
        "Well?",
        "--regex",
        "(ab){9}",
        "--max-new-tokens",
        "2",
    ]);
    assert_eq!(run(&mut alone).code, Some(3));
}

#[cfg(unix)]
mod pipes {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    #[test]
    fn the_run_ends_when_the_outputs_reader_goes() {
        // Far more than a pipe holds.
        let job =
            Job::new(row_with(&format!("\"padding\": \"{}\"", "a".repeat(100_000))).repeat(40));
        let mut child = job.command("/dev/stdout", &[]).stdout(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(first.contains("\"result\"") && child.wait().unwrap().success());
    }

    #[test]
    fn a_fifo_as_a_picture_fails_its_row() {
        let job = Job::new(showing(0, "fifo"));
        run(Command::new("mkfifo").arg(job.path("fifo"))).text();
        run(&mut job.command("out", &[])).assert_fails(2, &["fifo is a pipe or a device"]);
    }

    #[test]
    fn a_piped_input_is_answered_and_tried_again() {
        let job = Job::new("");
        let piping = |rows: &[String]| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
            command.arg("batch").arg(PathBuf::from(ROOT).join("tests/fixtures/idefics3"));
            command.args(["--input", "/dev/stdin", "--output", "out", "--max-new-tokens", "2"]);
            let mut child = command
                .current_dir(job.path(""))
                .stdin(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            child.stdin.take().unwrap().write_all(rows.concat().as_bytes()).unwrap();
            child.wait().unwrap().code()
        };
        // The rows before one that stops the run are still written.
        assert_eq!(
            piping(&[showing(0, "absent"), showing(1, "a picture"), row_with(r#""stop": "a""#)]),
            Some(2)
        );
        assert_eq!(column(&job.rows("out"), "/id"), [0, 1]);
        assert_eq!(piping(&[showing(0, "a picture"), showing(1, "a picture")]), Some(0));
        assert_eq!(column(&job.rows("out"), "/result/usage/completion_tokens"), [2, 2]);
    }
}
