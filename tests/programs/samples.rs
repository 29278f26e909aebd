//! Every fenced block of the README and the manual is compiled, run, or quoted from a file that is.
//! docs/development/testing.md has the rule for each language.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use super::c_program::compiler;
use super::*;

type Verdict = Result<(), String>;

/// Everything in these is built or run by a test. An example must be named by one of them.
const TESTED: [&str; 5] = [".ci", "bindings", "scripts", "src/tests", "tests"];

/// What a C sample may use without declaring it.
const C_SCOPE: &str = "#include <stdio.h>\n#include <stdlib.h>\n#include <ocelli.h>
    ocelli_model *model; ocelli_session *session; ocelli_messages *messages; ocelli_image *image;
    ocelli_options *options; ocelli_generation *generation; ocelli_error *error; const char *piece;
    void check(ocelli_error *);";

const README_COMMAND: &str = "cargo run --release -- ";
/// It is what runs these tests.
const TEST_COMMAND: &str = "scripts/test.sh";

struct Block {
    place: String,
    language: String,
    text: String,
}

fn blocks(page: &str, markdown: &str) -> Vec<Block> {
    let mut lines = markdown.lines().zip(1..);
    let mut found = Vec::new();
    while let Some((line, number)) = lines.next() {
        let fence = ["```", "~~~"].into_iter().find(|fence| line.trim().starts_with(fence));
        let Some(fence) = fence else { continue };
        let body = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != fence);
        let text = Vec::from_iter(body).join("\n");
        let language = line.trim()[fence.len()..].into();
        found.push(Block { place: format!("{page}:{number}"), language, text });
    }
    found
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let inside = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    fs::read_dir(folder).unwrap().flat_map(|entry| inside(entry.unwrap().path())).collect()
}

/// Whole lines without their indentation, so that `contains` finds an excerpt.
fn flattened(text: &str) -> String {
    text.lines().fold("\n".to_owned(), |all, line| all + line.trim() + "\n")
}

/// With continued lines joined, and single spaces.
fn shell_lines(text: &str) -> Vec<String> {
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    text.replace("\\\n", " ").lines().map(words).collect()
}

fn require(holds: bool, fault: impl Into<String>) -> Verdict {
    holds.then_some(()).ok_or(fault.into())
}

fn succeeded(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().unwrap();
    require(output.status.success(), String::from_utf8_lossy(&output.stderr))?;
    Ok(String::from_utf8(output.stdout).unwrap())
}

/// Whether `real` has each field of `shown`, with a value of the same kind.
fn has_shape(real: &Value, shown: &Value) -> bool {
    match (real, shown) {
        (Value::Object(real), Value::Object(shown)) => (shown.iter())
            .all(|(key, shown)| real.get(key).is_some_and(|real| has_shape(real, shown))),
        (Value::Array(real), Value::Array(shown)) => {
            shown.iter().all(|shown| real.iter().any(|real| has_shape(real, shown)))
        }
        (Value::Null, _) => true,
        _ => std::mem::discriminant(real) == std::mem::discriminant(shown),
    }
}

/// A folder with the files that the samples name.
struct Desk(tempfile::TempDir);

impl Desk {
    /// A folder wins over a hub model of its name, so the tiny model can stand in for the real one.
    fn new(tiny_models: &[&str]) -> Self {
        let (desk, root) = (Self(tempfile::tempdir().unwrap()), Path::new(ROOT));
        let photo = "tests/pictures/landscape.jpg";
        for (name, target) in [
            ("examples", "examples"),
            ("receipts", "examples"),
            ("schema.json", "examples/receipt.schema.json"),
            ("tests", "tests"),
            ("a.jpg", photo),
            ("b.jpg", photo),
            ("photo.jpg", photo),
        ] {
            symlink(root.join(target), desk.0.path().join(name)).unwrap();
        }
        desk.write("in.jsonl", r#"{"messages": [{"role": "user", "content": "Well?"}]}"#);
        desk.write("notes.txt", "Buy bread.\n");
        for name in tiny_models {
            let folder = desk.0.path().join(name);
            fs::create_dir_all(&folder).unwrap();
            for file in files(&root.join("tests/fixtures/idefics3")) {
                fs::copy(&file, folder.join(file.file_name().unwrap())).unwrap();
            }
            desk.write(&format!("{name}/generation_config.json"), r#"{"max_new_tokens": 8}"#);
        }
        desk
    }

    fn write(&self, name: &str, contents: &str) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn run(&self, line: &str) -> Result<String, String> {
        // A tiny model's few tokens may end inside a constraint, which is exit code 3.
        let script =
            format!("ocelli() {{ \"$0\" \"$@\" || [ $? = 3 ]; }}; set -o pipefail; {line}");
        let mut command = Command::new("bash");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_ocelli")]).current_dir(self.0.path());
        // It deletes, so it gets caches of its own.
        let caches = line.contains("ocelli models").then(|| tempfile::tempdir().unwrap());
        if let Some(caches) = caches.as_ref().map(tempfile::TempDir::path) {
            cache_with_engines(caches);
            fs::create_dir(caches.join("models--HuggingFaceTB--SmolVLM-500M-Instruct")).unwrap();
            command.env("OCELLI_CACHE", caches).env("HF_HUB_CACHE", caches);
        }
        succeeded(&mut command).map_err(|cause| format!("`{line}` failed: {cause}"))
    }

    fn feed(&self, contents: &str, line: &str) -> Verdict {
        self.write("sample", contents);
        self.run(line).map(drop)
    }
}

/// The path and text of each file that the tests compile or run.
struct Sources(Vec<(String, String)>);

impl Sources {
    fn read() -> Self {
        let read = |folder: &str| {
            files(&Path::new(ROOT).join(folder)).into_iter().filter_map(|path| {
                let name = path.strip_prefix(ROOT).unwrap().to_str()?.to_owned();
                Some((name, fs::read_to_string(path).ok()?))
            })
        };
        let mut sources = Vec::from_iter(TESTED.into_iter().flat_map(read));
        let is_named = |name: &str| sources.iter().any(|(_, text)| text.contains(name));
        sources.extend(Vec::from_iter(read("examples").filter(|(name, _)| is_named(name))));
        Self(sources)
    }

    fn ending(&self, ends: &[&str]) -> impl Iterator<Item = &str> {
        let chosen = self.0.iter().filter(|(name, _)| ends.iter().any(|end| name.ends_with(end)));
        chosen.map(|(_, text)| text.as_str())
    }

    fn quote(&self, sample: &str, ends: &[&str]) -> Verdict {
        let is_quoted = self.ending(ends).any(|text| flattened(text).contains(&flattened(sample)));
        require(is_quoted, format!("no tested {ends:?} file has these lines"))
    }

    fn check(&self, Block { language, text, .. }: &Block) -> Verdict {
        match language.as_str() {
            "c" => self.quote(text, &[".c", ".h"]).or_else(|_| compile_c(text)),
            "cpp" => self.quote(text, &[".cpp", ".hpp"]),
            "cmake" => self.quote(text, &["CMakeLists.txt", ".cmake"]),
            "go" => self.quote(text, &[".go"]),
            "csharp" => self.quote(text, &[".cs"]),
            "python" => self.quote(text, &[".py"]),
            "xml" => self.quote(text, &[".csproj", ".config"]),
            "rust" => self.quote(text, &[".rs"]),
            "sh" => self.commands(text),
            "console" => self.transcript(text),
            "json" => json(text),
            "lark" => Desk::new(&["MODEL"]).feed(text, "ocelli run MODEL Sum? --grammar sample"),
            "text" => Ok(()),
            _ => Err(format!("nothing checks the language {language:?}")),
        }
    }

    fn commands(&self, text: &str) -> Verdict {
        let desk = Desk::new(&["MODEL", SMOLVLM]);
        let is_command = |line: &&String| !line.is_empty() && !line.starts_with('#');
        shell_lines(text).iter().filter(is_command).try_for_each(|line| {
            let line = line.replacen(README_COMMAND, "ocelli ", 1);
            if line.starts_with("ocelli ") || line.contains("| ocelli ") {
                return desk.run(&line).map(drop);
            }
            let mut scripts = self.ending(&[".sh", ".ci/run"]);
            let is_run = scripts.any(|script| shell_lines(script).contains(&line));
            require(
                is_run || line == TEST_COMMAND,
                format!("no script of the tests has the line `{line}`"),
            )
        })
    }

    /// Output that is shown must be what the real model gives.
    fn transcript(&self, text: &str) -> Verdict {
        let lines = format!("\n{}", shell_lines(text).join("\n"));
        require(lines.starts_with("\n$ "), "it does not start with a prompt")?;
        lines.split("\n$ ").skip(1).try_for_each(|step| {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            if command.starts_with("ocelli ") && !shown.is_empty() {
                let real = shell_lines(&Desk::new(&["MODEL"]).run(command)?).join("\n");
                return require(real.trim() == shown.trim(), format!("it prints:\n{real}"));
            }
            // The command line's tests run these on the real model, which is slow.
            let known = if command.contains(" extract ") { invoice_row() } else { receipt() };
            let is_known = serde_json::from_str(shown).ok() == Some(known);
            require(is_known || !command.starts_with(README_COMMAND), "the answer is another")?;
            self.commands(command)
        })
    }
}

fn compile_c(sample: &str) -> Verdict {
    let desk = Desk::new(&[]);
    let wrapped = format!("{C_SCOPE}\nvoid sample(void) {{\n{sample}\n}}\n");
    desk.write("sample.c", if sample.contains("#include") { sample } else { &wrapped });
    let mut compiler = compiler();
    compiler.current_dir(ROOT).arg("-fsyntax-only").arg(desk.0.path().join("sample.c"));
    succeeded(&mut compiler).map(drop)
}

/// A batch's row, a schema, or all or some fields of what a command prints.
fn json(sample: &str) -> Verdict {
    let whole = if sample.starts_with('"') { format!("{{{sample}}}") } else { sample.into() };
    let shown: Value = serde_json::from_str(&whole).map_err(|cause| cause.to_string())?;
    let desk = Desk::new(&["MODEL"]);
    if shown.get("messages").is_some() {
        return desk.feed(sample, "ocelli batch MODEL --input sample --output out.jsonl");
    }
    if shown.get("type").is_some() {
        return desk.feed(sample, "ocelli run MODEL Well? --json-schema sample");
    }
    for line in [
        "run MODEL Well? --num-beams 2 --logprobs 1",
        "inspect MODEL Well? --image a.jpg",
        "doctor",
    ] {
        let real = serde_json::from_str(&desk.run(&format!("ocelli {line} --json"))?).unwrap();
        if has_shape(&real, &shown) {
            return Ok(());
        }
    }
    require(shown == receipt(), "no command prints these fields")
}

#[test]
fn every_sample_is_compiled_or_run() {
    check_samples(|block| !shows_the_real_model(block));
}

#[test]
#[ignore = "downloads a model"]
fn transcripts_show_what_the_real_model_gives() {
    check_samples(shows_the_real_model);
}

fn shows_the_real_model(block: &Block) -> bool {
    block.language == "console" && block.text.contains(SMOLVLM)
}

#[test]
fn each_command_has_examples_in_its_help_and_they_run() {
    let (desk, sources) = (Desk::new(&[]), Sources(Vec::new()));
    let mut commands = vec!["ocelli".to_owned()];
    while let Some(command) = commands.pop() {
        let help = desk.run(&format!("{command} -h")).unwrap();
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed
            .take_while(|line| !line.is_empty())
            .filter_map(|line| line[2..].split(' ').next());
        commands.extend(
            names
                .filter(|name| !["", "help"].contains(name))
                .map(|name| format!("{command} {name}")),
        );

        let (_, examples) = help.split_once("\nExample").expect(&command);
        let examples = examples.split_once('\n').unwrap().1.trim_end();
        assert!(examples.contains(&command), "{command}: {examples}");
        // A server does not end, so its flags are only parsed.
        let ending = if command == "ocelli serve" { " --help" } else { "" };
        sources.commands(&format!("{examples}{ending}")).unwrap();
    }
}

pub(super) fn pages() -> Vec<PathBuf> {
    let mut pages = files(&Path::new(ROOT).join("docs"));
    pages.retain(|page| page.extension() == Some("md".as_ref()));
    pages.push(Path::new(ROOT).join("README.md"));
    pages
}

fn check_samples(is_chosen: fn(&Block) -> bool) {
    let (root, sources, pages) = (Path::new(ROOT), Sources::read(), pages());
    let mut samples = Vec::from_iter(pages.iter().flat_map(|page| {
        blocks(
            page.strip_prefix(root).unwrap().to_str().unwrap(),
            &fs::read_to_string(page).unwrap(),
        )
    }));
    samples.retain(is_chosen);
    let fault = |block: &Block| Some(format!("{}: {}", block.place, sources.check(block).err()?));
    let faults = Vec::from_iter(samples.iter().filter_map(fault));
    assert!(!samples.is_empty() && faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn a_wrong_sample_of_each_kind_is_noticed() {
    let page = [
        "```\nno language\n```",
        "```c\nocelli_messages_add_image(messages, piece, 4);\n```",
        "```cpp\nmodel.hallucinate();\n```",
        "```python\nmodel.hallucinate()\n```",
        "```sh\nocelli run MODEL Well? --no-such-flag\n```",
        "```sh\nmake everything\n```",
        "```console\n$ ocelli inspect MODEL\nfamily: other\n```",
        "```json\n\"usage\": {\"prompt_tokens\": \"many\"}\n```",
        "```json\n{\"messages\": 3}\n```",
        "```lark\nstart: missing\n```",
    ];
    let (samples, sources) = (blocks("page", &page.join("\n")), Sources::read());
    assert_eq!(samples.len(), page.len());
    for sample in samples {
        assert!(sources.check(&sample).is_err(), "{}", sample.text);
    }
}
