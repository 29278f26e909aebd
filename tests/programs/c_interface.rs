//! The C programs of this folder, each on every engine.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use super::c_program::{Program, library};
use super::*;

fn program(name: &str) -> Program {
    Program::new(&format!("tests/programs/{name}.c"))
}

fn question(case: &Value) -> &str {
    case["messages"][0]["content"][0]["text"].as_str().unwrap()
}

/// The program printed `count` answers, each of them transformers', and the library nothing.
#[track_caller]
fn assert_answers(outcome: Outcome, case: &Value, count: usize, backend: &str) {
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "on {backend}");
    assert_eq!(outcome.stdout.lines().count(), count);
    for line in outcome.stdout.lines() {
        let answer: Value = serde_json::from_str(line).unwrap();
        assert_eq!((&answer["token_ids"], &answer["text"]), (&case["token_ids"], &case["text"]));
    }
}

/// `more` gives the arguments after the question, from the backend and an empty folder.
#[track_caller]
fn check_with(name: &str, fixture: &str, count: usize, more: impl Fn(&str, &Path) -> Vec<PathBuf>) {
    let (program, case) = (program(name), expected(fixture, 0));
    for backend in BACKENDS {
        let folder = tempfile::tempdir().unwrap();
        let mut command = program.command();
        command.args([&format!("tests/fixtures/{fixture}"), *backend, question(&case)]);
        assert_answers(run(command.args(more(backend, folder.path()))), &case, count, backend);
    }
}

#[track_caller]
fn check(name: &str, fixture: &str) {
    check_with(name, fixture, 1, |_, _| vec![]);
}

#[track_caller]
fn check_in_folder(name: &str, fixture: &str) {
    check_with(name, fixture, 1, |_, folder| vec![folder.into()]);
}

/// Each function of the header, with its parameters.
fn declared() -> Vec<(String, String)> {
    let header = fs::read_to_string(Path::new(ROOT).join("include/ocelli.h")).unwrap();
    let function = |declaration: &str| {
        let (start, rest) = declaration.split_once('(').unwrap();
        (start.rsplit([' ', '*']).next().unwrap().into(), rest.split(')').next().unwrap().into())
    };
    header.split("\nOCELLI_API").skip(1).map(function).collect()
}

#[test]
fn the_header_is_current() {
    let root = Path::new(ROOT);
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder =
        cbindgen::Builder::new().with_config(config).with_src(root.join("src/ffi/mod.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    let header = root.join("include/ocelli.h");
    if std::env::var_os("OCELLI_WRITE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(fs::read(header).unwrap() == generated, "run this test with OCELLI_WRITE_HEADER=1");
}

#[test]
fn the_library_exports_the_headers_functions_and_nothing_else() {
    let symbols = run(Command::new("nm").args(["-D", "--defined-only"]).arg(library())).text();
    let exported = symbols.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned());
    let exported = BTreeSet::from_iter(exported);
    assert_eq!(exported, declared().into_iter().map(|(name, _)| name).collect());
    assert!(exported.iter().all(|name| name.starts_with("ocelli_")));
}

#[test]
fn the_interface_keeps_its_rules_and_prints_nothing() {
    check("interface", "llama");
    check("conversations", "llama");
}

#[test]
fn fields_choices_and_a_batchs_pieces_need_no_json_parser() {
    check("extraction", "llama");
}

#[test]
fn a_request_in_json_is_answered_and_names_only_allowed_files() {
    let (program, case) = (program("json_requests"), expected("idefics3", 2));
    for backend in BACKENDS {
        let outcome = run(program.command().args(["tests/fixtures/idefics3", *backend]));
        assert_answers(outcome, &case, 3, backend);
    }
}

#[test]
fn every_function_refuses_each_bad_argument() {
    let source = fs::read_to_string(Path::new(ROOT).join("tests/programs/arguments.c")).unwrap();
    for (name, _) in declared().iter().filter(|(_, parameters)| parameters != "void") {
        let is_tried = [format!("EACH({name}("), format!("{name}(NULL)")];
        assert!(is_tried.iter().any(|call| source.contains(call)), "arguments.c lacks {name}");
    }
    check_in_folder("arguments", "llama");
}

#[test]
fn frames_in_every_format_are_the_pictures_that_files_hold() {
    check_in_folder("frames", "idefics3");
}

#[test]
fn clips_from_files_frames_and_json_are_answered() {
    let (program, case) = (program("video"), expected("videos/minicpmv", 0));
    for backend in BACKENDS {
        let outcome = run(program.command().args([CLIP_MODEL, *backend]));
        for answer in outcome.stdout.lines().map(serde_json::from_str::<Value>) {
            assert_saw_the_clip(&answer.unwrap()["logprobs"][0]["logprob"]);
        }
        assert_answers(outcome, &case, 4, backend);
    }
}

#[test]
fn loading_can_be_inspected_followed_and_cancelled() {
    check_in_folder("loading", "idefics3");
}

#[cfg(feature = "hub")]
#[test]
fn a_download_reports_its_progress_and_resumes_after_a_cancel() {
    use super::mock_hub::{Response, Server};

    let hub = Server::start(|request| {
        let name = request.path.rsplit('/').next().unwrap();
        let response = match fs::read(Path::new(ROOT).join("tests/fixtures/llama").join(name)) {
            Err(_) => Response::new(404),
            Ok(mut contents) => {
                // Only a file of several chunks has a middle to be cancelled in.
                if name == "tokenizer.json" {
                    contents.resize(1 << 20, b' ');
                }
                Response::file(request, &contents).with("ETag", name)
            }
        };
        response.with("X-Repo-Commit", &"a".repeat(40))
    });
    let (program, case) = (program("download"), expected("llama", 0));
    for backend in BACKENDS {
        let home = tempfile::tempdir().unwrap();
        let mut command = program.command();
        for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"] {
            command.env_remove(name);
        }
        command.envs(["HF_HOME", "HF_HUB_CACHE"].map(|name| (name, home.path())));
        command.env("HF_ENDPOINT", hub.url()).envs([("NO_PROXY", "*"), ("no_proxy", "*")]);
        command.args(["acme/tiny", backend, question(&case)]);
        assert_answers(run(&mut command), &case, 1, backend);
        let resumed = hub.take_requests().into_iter().filter(|request| request.offset > Some(0));
        assert_eq!(resumed.count(), 1);
    }
}

#[test]
fn threads_get_their_own_answers_or_busy() {
    check("threads", "idefics3");
}

#[test]
fn a_forked_child_is_refused_and_its_parent_goes_on() {
    check_with("fork", "llama", 2, |_, _| vec![]);
}

#[test]
fn a_missing_or_empty_engine_spoils_neither_the_next_load_nor_exit() {
    let found = run(Command::new(env!("CARGO_BIN_EXE_ocelli")).args(["doctor", "--json"])).json();
    check_with("engine_path", "llama", 1, |backend, folder| {
        let mut engines = found["engines"].as_array().unwrap().iter();
        let engine = engines.find(|engine| engine["backend"] == backend).unwrap();
        let [missing, empty] = ["missing.so", "empty.so"].map(|name| folder.join(name));
        fs::write(&empty, "").unwrap();
        vec![missing, empty, "README.md".into(), engine["library"].as_str().unwrap().into()]
    });
}

#[test]
fn the_library_can_be_opened_and_closed_again_and_again() {
    check_with("reopen", "llama", 3, |_, _| vec![library()]);
}

#[test]
fn a_program_can_exit_with_live_handles() {
    check("unfreed", "llama");
}

#[test]
fn children_outlive_their_parents_for_200_steps() {
    check("orphans", "llama");
}

#[test]
fn a_leaked_handle_is_reported() {
    let program = program("leak");
    for backend in BACKENDS {
        let engines_part = if *backend == "openvino" { "libopenvino_c" } else { "libonnxruntime" };
        run(program.command().args(["tests/fixtures/llama", backend]))
            .assert_fails(1, &["LeakSanitizer", "Direct leak", "libocelli", engines_part]);
    }
}

#[test]
fn every_limit_holds_on_a_small_stack_under_caps() {
    let (program, case) =
        (Program::without_sanitizers("tests/programs/limits.c"), expected("idefics3", 0));
    for backend in BACKENDS {
        let (mut command, folder) = (program.command(), tempfile::tempdir().unwrap());
        command.args(["tests/fixtures/idefics3", backend, question(&case)]).arg(folder.path());
        assert_answers(run(&mut command), &case, 1, backend);
    }
}

#[test]
fn a_thousand_requests_leave_memory_flat() {
    assert_memory_is_flat("memory", 32 << 10);
}

#[test]
fn a_soak_from_four_threads_gives_right_answers_in_flat_memory() {
    // OpenVINO's buffers follow the latest shapes, which moves its heap by 150 kB either way.
    assert_memory_is_flat("soak", 256 << 10);
}

#[test]
#[ignore = "takes minutes, and its times need a quiet machine"]
fn by_hand_a_cameras_life_leaves_memory_flat() {
    assert_memory_is_flat("camera", 256 << 10);
}

#[test]
fn a_conversation_that_drops_its_oldest_turns_leaves_memory_flat() {
    assert_memory_is_flat("long_watch", 256 << 10);
}

/// Of the program's ten samples, the first four see the bounded caches fill, ours and the engines'.
#[track_caller]
fn assert_memory_is_flat(name: &str, heap_slack: i64) {
    let program = Program::without_sanitizers(&format!("tests/programs/{name}.c"));
    for backend in BACKENDS {
        let outcome = run(program.command().args(["tests/fixtures/idefics3", backend]));
        print!("{}", outcome.stderr);
        let lines = outcome.text();
        let samples: Vec<[i64; 2]> =
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        // A cache that happens to be full at one sample is no growth; a leak lifts the lowest too.
        let lowest =
            |samples: &[[i64; 2]], kind: usize| samples.iter().map(|s| s[kind]).min().unwrap();
        let [heap, resident] =
            [0, 1].map(|kind| lowest(&samples[7..10], kind) - lowest(&samples[3..6], kind));
        println!(
            "{backend}: the heap grew by {heap} and the resident set by {resident}: {samples:?}"
        );
        assert!(heap < heap_slack && resident < 4 << 20);
    }
}

#[test]
#[ignore = "downloads a model"]
fn the_example_reads_the_receipt_with_the_real_model() {
    let arguments =
        [SMOLVLM, "examples/receipt.png", "Read this receipt.", "examples/receipt.schema.json"];
    let outcome = run(Program::new("examples/ask.c").command().args(arguments));
    assert!(outcome.stderr.starts_with("finished after"), "{}", outcome.stderr);
    assert_eq!(outcome.json(), receipt());
}

/// With places for the engines that hold none.
fn without_engines(program: &Program) -> Command {
    let mut command = program.command();
    command.envs(
        ["OCELLI_ONNXRUNTIME", "OCELLI_OPENVINO", "OCELLI_CACHE"].map(|name| (name, "/none")),
    );
    command
}

#[test]
fn the_sampler_stands_alone_and_every_option_is_documented() {
    let names = run(&mut without_engines(&program("sampler"))).json();
    let page = fs::read_to_string(Path::new(ROOT).join("docs/options.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let lists = ["loading", "generation"].map(|list| names[list].as_array().unwrap());
    let names = lists.into_iter().flatten().map(|name| name.as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(rows), BTreeSet::from_iter(names));
}

#[test]
fn the_sampler_example_writes_what_its_schema_allows() {
    let answer = run(&mut without_engines(&Program::new("examples/sample.c"))).json();
    let stars = answer["stars"].as_u64().unwrap();
    assert!((1..=5).contains(&stars) && answer["would_return"].is_boolean(), "{answer}");
}
