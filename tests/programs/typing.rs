//! The command line as people type it: pipes, globs, short flags and slips.

use std::fs;
use std::io::{Seek, Write};

use super::*;

const TINY: &str = "tests/fixtures/idefics3";
const SIGN: &str = "tests/pictures/sign.png";
const PHOTO: &str = "tests/pictures/landscape.jpg";

/// In `line`, M, A and B stand for the model and two pictures, and `_` for a space within a word.
fn typed(line: &str, input: &[u8]) -> Outcome {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
    let words = line.split(' ').map(|word| match word {
        "M" => TINY.into(),
        "A" => SIGN.into(),
        "B" => PHOTO.into(),
        word if word.contains('=') => word.into(),
        word => word.replace('_', " "),
    });
    run(Command::new(env!("CARGO_BIN_EXE_ocelli")).args(words).stdin(stdin))
}

/// All that the model would be fed.
#[track_caller]
fn fed(arguments: &str, input: &[u8]) -> Value {
    typed(&format!("inspect --json {arguments}"), input).json()
}

#[test]
fn pictures_model_and_prompt_are_told_apart_in_any_order() {
    let both = fed("M Which_one? --image A --image B", b"");
    assert_eq!(both["images"].as_array().unwrap().len(), 2);
    assert_ne!(both, fed("M Which_one? --image B --image A", b""));
    for line in [
        "M Which_one? --image A B",
        "M --image A B Which_one?",
        "M -i A -i B Which_one?",
        "--image A B M Which_one?",
        "--image A M --image B Which_one?",
        "--image A B M -v Which_one?",
        "M --image A B -- Which_one?",
    ] {
        assert_eq!(fed(line, b""), both, "{line}");
    }
    assert_eq!(fed("M --image A Is_it_a.png", b""), fed("M Is_it_a.png --image A", b""));
    assert_eq!(fed("M --image A B", b"")["images"], both["images"]);
    assert_eq!(fed("M --image A ", b""), fed("M  --image A", b""));
    typed("chat --image A B M", b"/exit\n").text();
}

#[test]
fn standard_input_is_a_prompt_more_of_one_or_a_picture() {
    let plain = fed("M One\ntwo -i A", b"");
    let windows = "\u{feff}One\r\ntwo\r\n";
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for input in [b"One\ntwo", &b"One\ntwo\n"[..], windows.as_bytes(), &wide] {
        assert_eq!(fed("M - -i A", input), plain);
    }
    assert_eq!(fed("M -i A -", b"One\ntwo"), plain);
    for (line, input) in
        [("M One - -i A", b"two"), ("M -i A One -", b"two"), ("M - two -i A", b"One")]
    {
        assert_eq!(fed(line, input), fed("M One\n\ntwo -i A", b""), "{line}");
    }
    // Without a dash, standard input is left for whatever else reads it.
    assert_eq!(fed("M One\ntwo -i A", b"three"), plain);

    let picture = fs::read(Path::new(ROOT).join(SIGN)).unwrap();
    let answer = |line, input| {
        typed(&format!("run M {line} -n 2 --json --logprobs 1"), input).json()["logprobs"].take()
    };
    assert_eq!(answer("--image - B What?", &picture), answer("What? -i A B", b""));

    typed("run M -", &picture).assert_fails(2, &["--image -"]);
    typed("run M What? -i -", b"words").assert_fails(2, &["standard input"]);
    typed("run M -", b"\n").assert_fails(2, &["no text came"]);
    typed("run M What? -i -", b"").assert_fails(2, &["nothing came"]);
    typed("run M - -i -", b"a").assert_fails(2, &["only once"]);
    typed("chat M -i -", b"a").assert_fails(2, &["your messages"]);
    typed("extract M - -j examples/receipt.schema.json", b"a").assert_fails(2, &["reads files"]);
    typed("run M - --limit prompt_bytes=4", b"12345")
        .assert_fails(2, &["standard input", "prompt_bytes"]);
}

#[test]
fn a_schema_may_stand_in_the_place_of_its_file() {
    assert_eq!(typed(r#"run M Well? -j {"const":_"a"}"#, b"").text(), "\"a\"\n");
    let row = typed(r#"extract M A -j {"properties":{"a":{"const":1}},"required":["a"]}"#, b"");
    assert_eq!(row.json()["value"]["a"], 1);
    // What PowerShell 5 and cmd.exe leave of it.
    for mangled in ["{const:a}", "'{const:a}'"] {
        typed(&format!("run M Well? -j {mangled}"), b"").assert_fails(2, &["its quotes"]);
    }
}

#[test]
fn a_slip_gets_a_message_that_says_what_to_do() {
    for (line, words) in [
        ("run M --image A B", "there is no prompt"),
        ("run M --image A absent.png", "there is no prompt"),
        ("run M Well? --image A absent.png", "absent.png: no such picture"),
        ("run M --image A tests", "there is no prompt"),
        ("run M A", "put --image before"),
        ("run What_is_this? -i A", "there is no model"),
        ("batch M -i A -o -", "/dev/stdout"),
        ("run M - A", "put --image before"),
        ("run M - --choice a b", "--choice a --choice b"),
        ("run M --choice a b -", "--choice a --choice b"),
        ("run M Well? -j -", "/dev/stdin"),
        ("batch M -i - -o target/unwritten.jsonl", "/dev/stdin"),
        ("run --image A B", "there is no model"),
        ("run M What is this", "put a prompt in quotes"),
        ("run M --image A What is this", "put a prompt in quotes"),
        ("run M Well? A", "put --image before"),
        ("run M Well? --choice a b", "--choice a --choice b"),
        ("run M Well? --choice a,b,_c", r#"--choice "a" --choice "b" --choice "c""#),
        ("run M Well? --image https://example.org/a.png", "curl -sL URL"),
        ("run M Well? --video https://example.org/a.mp4", "download the file"),
        ("run M Well? --max-new-token 3", "--max-new-tokens"),
        ("run M Well? --backend onxx", "'onnx'"),
        ("run M Well? --limit image_pixles=3", "did you mean \"image_pixels\""),
        ("inpsect M Well?", "'inspect'"),
        ("run tests/fixtures/idefic3 Well?", "Did you mean tests/fixtures/idefics3?"),
        ("run smolvlm-500m Well?", "Did you mean HuggingFaceTB/SmolVLM-500M-Instruct?"),
    ] {
        typed(line, b"").assert_fails(2, &[words]);
    }
    assert_eq!(typed("chat M", b"/imgae a.png\n").text(), "");
    assert_eq!(
        typed("run M Well? --max-tokens 2 --json", b"").json()["usage"]["completion_tokens"],
        2
    );
    // With several, a comma is a part of its choice.
    assert!(typed("run M Well? -c a,b -c a,c", b"").text().starts_with("a,"));
}

#[test]
fn the_wait_for_the_first_token_is_accounted_for() {
    let report = fed("M Well? -i A B", b"");
    let views = |image: &Value| image["views"].as_array().unwrap().len();
    let views: usize = report["images"].as_array().unwrap().iter().map(views).sum();
    let tokens = report["prompt_token_ids"].as_array().unwrap().len();

    let told = typed("run M Well? -i A B -n 2 -v", b"").stderr;
    let mut encoded = Vec::from_iter(told.lines().filter(|line| line.starts_with("encoding")));
    encoded.dedup();
    assert_eq!(
        encoded,
        Vec::from_iter((1..=views).map(|at| format!("encoding view {at} of {views}")))
    );
    assert!(told.contains(&format!("reading the prompt: 0 of {tokens} tokens")), "{told}");
    assert_eq!(told.matches("writing the answer").count(), 1);
    assert!(!typed("run M Well? -i A B -n 2", b"").stderr.contains("encoding"));
}

#[test]
fn a_terminal_shows_the_status_and_is_left_with_the_answer() {
    let mut terminal = Command::new("python3");
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_ocelli")]);
    terminal.args(["run", TINY, "Well?", "-i", SIGN, "--regex", "yes"]).env("TERM", "xterm");
    let shown = run(terminal.stdin(std::process::Stdio::null())).text();
    let (before, after) = shown.rsplit_once("\x1b[2K").expect(&shown);
    assert!(before.contains(&format!("loading {TINY}")), "{shown:?}");
    assert_eq!(after.trim(), "yes");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = typed("completions bash", b"").text();
    let complete = |line: &str| {
        let call = format!(
            "COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _ocelli ocelli ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        let mut file = tempfile::NamedTempFile::new().unwrap();
        write!(file, "{script}\n{call}").unwrap();
        run(Command::new("bash").arg(file.path())).text()
    };
    assert_eq!(complete("ocelli ex"), "extract\n");
    assert_eq!(complete("ocelli models pr"), "prune\n");
    assert_eq!(complete("ocelli run --max-new"), "--max-new-tokens\n");
    assert_eq!(complete("ocelli run --backend op"), "openvino\n");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(typed(&format!("completions {shell}"), b"").text().contains("max-new-tokens"));
    }
}
