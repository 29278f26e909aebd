//! Bad days and odd files, which take a process of their own.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::json;

use super::*;

const MODEL: &str = "tests/fixtures/idefics3";

/// A machine with the engines, and a cache of its own.
struct Machine {
    folder: tempfile::TempDir,
    engines: Value,
}

impl Machine {
    fn new() -> Self {
        let mut found =
            run(Command::new(env!("CARGO_BIN_EXE_ocelli")).args(["doctor", "--json"])).json();
        Self { folder: tempfile::tempdir().unwrap(), engines: found["engines"].take() }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    /// `first` is for the shell that starts it.
    fn ocelli(&self, first: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{first}\nexec \"$@\""), "sh", env!("CARGO_BIN_EXE_ocelli")]);
        for engine in self.engines.as_array().unwrap() {
            let name =
                if engine["backend"] == "onnx" { "OCELLI_ONNXRUNTIME" } else { "OCELLI_OPENVINO" };
            command.env(name, engine["library"].as_str().unwrap());
        }
        command.args(arguments).env("OCELLI_CACHE", self.path("not/yet/made")).current_dir(ROOT);
        command
    }

    fn ask(&self, first: &str, model: &str, backend: &str) -> Command {
        let case = expected("idefics3", 0);
        let question = case["messages"][0]["content"][0]["text"].as_str().unwrap();
        let flags = ["--precision", "f32", "--max-new-tokens", "12", "--json"];
        self.ocelli(first, &[&["run", model, question, "--backend", backend], &flags[..]].concat())
    }

    fn prepare(&self, first: &str, backend: &str) -> Command {
        let out = self.path("out");
        self.ocelli(
            first,
            &["prepare", MODEL, "--out", &out, "--backend", backend, "--precision", "f32"],
        )
    }
}

#[track_caller]
fn assert_right(outcome: Outcome) {
    assert_eq!(outcome.json()["token_ids"], expected("idefics3", 0)["token_ids"]);
}

fn start(mut command: Command) -> std::process::Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Writes past 100 kB fail, as they do on a full disk.
const FULL_DISK: &str = "trap '' XFSZ; ulimit -f 200";

#[test]
fn a_full_disk_is_named_and_leaves_nothing_half_written() {
    for backend in BACKENDS {
        let machine = Machine::new();
        run(&mut machine.ask(FULL_DISK, MODEL, backend))
            .assert_fails(1, &["cannot write", "free some space"]);
        run(&mut machine.prepare(FULL_DISK, backend)).assert_fails(1, &["cannot write"]);
        let left = files_under(machine.folder.path());
        assert!(left.iter().all(|file| file.metadata().unwrap().len() == 0), "{left:?}");

        run(&mut machine.prepare("", backend)).text();
        // It needs no cache, and what the engine could not finish there is not believed later.
        for first in [FULL_DISK, "", ""] {
            assert_right(run(&mut machine.ask(first, &machine.path("out"), backend)));
        }
        assert_right(run(&mut machine.ask("", MODEL, backend)));
    }
}

#[test]
fn a_kill_while_preparing_loses_nothing() {
    let kill_once_it_writes = |command: Command, folder: &Path| {
        let mut child = start(command);
        let is_partial = |file: &PathBuf| file.to_str().unwrap().contains("partial");
        while !files_under(folder).iter().any(is_partial) && child.try_wait().unwrap().is_none() {}
        child.kill().unwrap();
        child.wait().unwrap();
        files_under(folder).iter().any(is_partial)
    };
    for backend in BACKENDS {
        // On a busy machine it may finish first.
        let killed = |command: fn(&Machine, &str) -> Command| {
            let mut machines = std::iter::repeat_with(Machine::new).take(50);
            machines
                .find(|machine| {
                    kill_once_it_writes(command(machine, backend), machine.folder.path())
                })
                .unwrap()
        };
        let machine = killed(|machine, backend| machine.ask("", MODEL, backend));
        assert_right(run(&mut machine.ask("", MODEL, backend)));
        assert!(
            files_under(machine.folder.path())
                .iter()
                .all(|file| !file.to_str().unwrap().contains("partial"))
        );

        let machine = killed(|machine, backend| machine.prepare("", backend));
        run(&mut machine.prepare("", backend)).text();
        assert_right(run(&mut machine.ask("", &machine.path("out"), backend)));
    }
}

#[test]
fn processes_that_prepare_one_model_do_not_spoil_it() {
    for backend in BACKENDS {
        let machine = Machine::new();
        let together = |command: &dyn Fn() -> Command| {
            [(); 3]
                .map(|()| start(command()))
                .map(|child| Outcome::of(child.wait_with_output().unwrap()))
        };
        together(&|| machine.ask("", MODEL, backend)).into_iter().for_each(assert_right);

        let outcomes = together(&|| machine.prepare("", backend));
        let (done, refused): (Vec<_>, Vec<_>) =
            outcomes.iter().partition(|outcome| outcome.code == Some(0));
        assert_eq!(done.len(), 1);
        assert!(refused.iter().all(|outcome| outcome.stderr.contains("name a new folder")));
        assert_right(run(&mut machine.ask("", &machine.path("out"), backend)));
    }
}

/// A file is in the way, since permissions do not stop root.
#[test]
fn a_cache_that_cannot_be_written_is_named_and_a_prepared_folder_needs_none() {
    for backend in BACKENDS {
        let machine = Machine::new();
        fs::write(machine.path("not"), "").unwrap();
        run(&mut machine.ask("", MODEL, backend))
            .assert_fails(1, &["not/yet/made", "OCELLI_CACHE"]);
        run(&mut machine.prepare("", backend)).text();
        assert_right(run(&mut machine.ask("", &machine.path("out"), backend)));
    }
}

#[cfg(feature = "openvino")]
#[test]
fn a_damaged_compiled_graph_is_compiled_again() {
    let machine = Machine::new();
    assert_right(run(&mut machine.ask("", MODEL, "openvino")));
    let mut blobs = files_under(machine.folder.path());
    blobs.retain(|file| file.extension().is_some_and(|extension| extension == "blob"));
    assert_eq!(blobs.len(), 2);
    for blob in blobs {
        let (mut bytes, time) =
            (fs::read(&blob).unwrap(), blob.metadata().unwrap().modified().unwrap());
        let third = bytes.len() / 3;
        bytes[third..2 * third].fill(0x3f);
        fs::remove_file(&blob).unwrap();
        fs::write(&blob, bytes).unwrap();
        fs::File::open(&blob).unwrap().set_modified(time).unwrap();
    }
    assert_right(run(&mut machine.ask("", MODEL, "openvino")));
}

fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n\r\n"));
    let wide = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    [text.into(), windows.clone().into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)]
}

#[test]
fn schemas_grammars_and_batch_files_are_read_however_they_were_saved() {
    let machine = Machine::new();
    let (path, output) = (machine.path("ein Ordner 名前.txt"), machine.path("out.jsonl"));
    for (flag, text) in [
        ("--json-schema", "{\n\"const\": \"é\"\n}"),
        ("--grammar", "start: one\none: \"\\\"é\\\"\""),
    ] {
        for bytes in as_saved(text) {
            fs::write(&path, bytes).unwrap();
            assert_eq!(
                run(&mut machine.ocelli("", &["run", MODEL, "Hi", flag, &path])).text(),
                "\"é\"\n"
            );
        }
    }
    let row = |word| json!({ "messages": [{ "role": "user", "content": word }], "options": { "choice": [word] } });
    for bytes in as_saved(&format!("{}\n{}", row("é"), row("🦀"))) {
        fs::write(&path, bytes).unwrap();
        run(&mut machine.ocelli("", &["batch", MODEL, "--input", &path, "--output", &output]))
            .text();
        let rows = fs::read_to_string(&output).unwrap();
        let answers = rows
            .lines()
            .map(|row| serde_json::from_str::<Value>(row).unwrap()["result"]["text"].take());
        assert_eq!(Vec::from_iter(answers), ["é", "🦀"]);
        fs::remove_file(&output).unwrap();
    }
}

#[test]
fn files_past_a_limit_are_refused_under_a_cap_on_memory() {
    const CAPS: &str = "ulimit -d 1000000; ulimit -t 30";
    let machine = Machine::new();
    let (path, output) = (machine.path("long"), machine.path("out.jsonl"));
    let file = fs::File::create(&path).unwrap();
    file.set_len(2 << 30).unwrap();
    for (flag, limit) in [
        ("--json-schema", "constraint_bytes"),
        ("--grammar", "constraint_bytes"),
        ("--image", "image_bytes"),
    ] {
        run(&mut machine.ocelli(CAPS, &["run", MODEL, "Hi", flag, &path]))
            .assert_fails(2, &[limit]);
    }

    file.set_len(300 << 20).unwrap();
    let row = json!({ "messages": [{ "role": "user", "content": "Hi" }] }).to_string();
    std::io::Write::write_all(
        &mut fs::File::options().append(true).open(&path).unwrap(),
        format!("\n{row}").as_bytes(),
    )
    .unwrap();
    for (most, failed) in [(256 << 20, 1), (row.len(), 1), (row.len() - 1, 2)] {
        let limit = format!("batch_line_bytes={most}");
        let flags = [
            "batch",
            MODEL,
            "--input",
            &path,
            "--output",
            &output,
            "--max-new-tokens",
            "1",
            "--limit",
            &limit,
        ];
        run(&mut machine.ocelli(CAPS, &flags)).assert_fails(2, &[&format!("{failed} of 2 rows")]);
        assert_eq!(
            fs::read_to_string(&output).unwrap().matches("batch_line_bytes").count(),
            failed
        );
        fs::remove_file(&output).unwrap();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_lack_of_memory_or_threads_is_called_that() {
    let machine = Machine::new();
    for backend in BACKENDS {
        // Too little for the stack of one thread of ours.
        run(&mut machine.ask("ulimit -d 20000", MODEL, backend))
            .assert_fails(1, &["out of memory"]);
    }
    if cfg!(feature = "onnx") {
        run(machine.ask("ulimit -d 500000", MODEL, "onnx").args(["--threads", "500"]))
            .assert_fails(1, &["out of memory", "cannot start a thread"]);
    }
    if cfg!(feature = "openvino") {
        // The engine's threads take stacks of the default size, and ours do not.
        run(&mut machine.ask("ulimit -d 1000000; ulimit -s 2000000", MODEL, "openvino"))
            .assert_fails(1, &["out of memory", "OpenVINO failed"]);
    }
}

#[test]
#[ignore = "downloads a model"]
fn characters_that_the_real_vocabulary_drops_get_a_warning() {
    let warning = |text| {
        run(Command::new(env!("CARGO_BIN_EXE_ocelli")).args(["inspect", SMOLVLM, text])).stderr
    };
    assert!(warning("a\x04b").contains("U+0004") && warning("a é 語 🦀").is_empty());
}

#[test]
fn the_manual_has_each_limit_with_its_default() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/limits.md")).unwrap();
    let unknown = ocelli::limit("").unwrap_err().to_string();
    for name in unknown.split_once("the limits are ").unwrap().1.split(", ") {
        let row = page.lines().find(|row| row.contains(&format!("| `{name}` |"))).expect(name);
        let cell = row.split('|').nth(2).unwrap().trim().replace(',', "");
        let (number, unit) = cell.split_once(' ').unwrap_or((&cell, ""));
        let shift = ["", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit).unwrap() * 10;
        assert_eq!(number.parse::<u64>().unwrap() << shift, ocelli::limit(name).unwrap(), "{name}");
    }
}
