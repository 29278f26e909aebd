use std::io::{Read, Write};
use std::process::{Child, Stdio};

use super::*;

fn chat(model: &str, flags: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
    command.args(["chat", model]).args(flags).current_dir(ROOT);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn type_in(child: &mut Child, lines: &str) {
    child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
}

fn outcome(child: Child) -> [String; 2] {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

#[test]
fn a_picture_joins_the_next_message_and_reset_starts_over() {
    let case = expected("idefics3", 2);
    let [image, question] = [(0, "path"), (1, "text")]
        .map(|(part, key)| case["messages"][0]["content"][part][key].as_str().unwrap());
    let mut child =
        chat("tests/fixtures/idefics3", &["--precision", "f32", "--max-new-tokens", "12"]);
    let turn = format!("/image '{image}'\n{question}\n");
    type_in(&mut child, &format!("/image absent.png\n{turn}{turn}/reset\n{turn}"));
    let [stdout, stderr] = outcome(child);
    // The second answer has the first turn before it, and so differs.
    assert_eq!(stdout.matches(case["text"].as_str().unwrap().trim_start()).count(), 2, "{stdout}");
    assert!(stderr.contains("absent.png"), "{stderr}");
}

#[test]
fn warnings_are_shown_and_an_invalid_answer_does_not_end_the_chat() {
    for (wanted, shown, said) in
        [("3/4-25", 2, "warning: \"3/4-25\""), ("31/2-45", 0, "error: the model wrote \"31/2-45\"")]
    {
        let dictated = dictating(wanted);
        let mut flags = vec!["--regex", r"\d{4}-\d{2}-\d{2}"];
        flags.extend(dictated.iter().map(String::as_str));
        let mut child = chat("tests/fixtures/idefics3", &flags);
        type_in(&mut child, "Well?\n/reset\nWell?\n");
        let [stdout, stderr] = outcome(child);
        assert_eq!(stdout.matches("2025-04-03\n").count(), shown, "{stdout}");
        assert_eq!(stderr.matches(said).count(), 2, "{stderr}");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "downloads a model"]
fn an_interrupt_stops_the_answer_and_not_the_program() {
    // This model's answer would take a minute to fill its context.
    let mut child = chat("HuggingFaceTB/SmolLM2-135M-Instruct", &["--regex", "x[a-z ]{30000}"]);
    type_in(&mut child, "Go on.\n");
    let mut stdout = child.stdout.as_mut().map(std::io::BufReader::new).unwrap().bytes();
    stdout.find(|byte| *byte.as_ref().unwrap() == b'x').unwrap().unwrap();
    run(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())])).text();
    type_in(&mut child, "/image absent.png\n");
    let [_, stderr] = outcome(child);
    assert!(stderr.contains("(stopped)") && stderr.contains("absent.png"), "{stderr}");
}
