use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::*;

const TINY: &str = "tests/fixtures/idefics3";
const SIGN: &str = "tests/pictures/sign.png";

fn ocelli(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
    command.args(arguments);
    command
}

fn ask_tiny(flags: &[&str]) -> Command {
    ocelli(&[&["run", TINY, "Well?", "--max-new-tokens", "30"], flags].concat())
}

fn file(folder: &tempfile::TempDir, name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    path.to_str().unwrap().into()
}

fn variable(backend: &str) -> &'static str {
    if backend == "onnx" { "OCELLI_ONNXRUNTIME" } else { "OCELLI_OPENVINO" }
}

/// On a machine that has no engines, with `cache` for ocelli's own.
fn without_engines<'a>(command: &'a mut Command, cache: &Path) -> &'a mut Command {
    command.env("OCELLI_CACHE", cache).env_remove(variable("onnx")).env_remove(variable("openvino"))
}

#[test]
#[ignore = "downloads a model"]
fn the_readmes_command_gives_the_readmes_answer() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let flags =
        ["--image", "examples/receipt.png", "--json-schema", "examples/receipt.schema.json"];
    assert!(readme.contains(&flags.join(" ")) && readme.contains("\"Read this receipt.\""));
    let text = run(ocelli(&["run", SMOLVLM, "Read this receipt."]).args(flags)).text();
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), receipt());
}

#[test]
#[ignore = "downloads a model"]
fn the_readmes_extraction_gives_the_readmes_values() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let flags = ["examples/invoice.png", "--json-schema", "examples/invoice.schema.json"];
    assert!(readme.contains(&flags.join(" ")));
    let row = run(ocelli(&["extract", SMOLVLM]).args(flags)).json();
    assert_eq!(json!({ "source": row["source"], "value": row["value"] }), invoice_row());
    assert!(row["fields"]["/total"]["printed"].as_str().unwrap().ends_with("3,126.29"), "{row}");
}

#[test]
fn run_and_inspect_agree_with_transformers() {
    let case = expected("idefics3", 2);
    let [image, question] = [(0, "path"), (1, "text")]
        .map(|(part, key)| case["messages"][0]["content"][part][key].as_str().unwrap());
    let limit = case["token_ids"].as_array().unwrap().len();

    let report = run(&mut ocelli(&["inspect", TINY, question, "--image", image, "--json"])).json();
    assert_eq!(report["prompt_token_ids"], case["prompt_token_ids"]);
    assert_eq!((&report["family"], &report["stop_token_ids"]), (&json!("idefics3"), &json!([399])));

    for backend in BACKENDS {
        let mut command = ocelli(&["run", TINY, question, "--image", image, "--precision", "f32"]);
        command.args(["--backend", backend, "--max-new-tokens", &limit.to_string()]);
        assert_eq!(run(&mut command).text(), format!("{}\n", case["text"].as_str().unwrap()));

        let answer = run(command.args(["--json", "--logprobs", "2"])).json();
        let keys =
            |value: &Value| Vec::from_iter(value.as_object().unwrap().keys().cloned()).join(" ");
        assert_eq!(
            keys(&answer),
            "text token_ids finish_reason stop_token_id logprobs warnings usage timings"
        );
        assert_eq!(
            keys(&answer["timings"]),
            "load_ms vision_ms prefill_ms first_token_ms decode_ms"
        );
        assert_eq!(keys(&answer["logprobs"][0]["top"][1]), "id logprob");
        assert_eq!(
            (&answer["token_ids"], &answer["finish_reason"]),
            (&case["token_ids"], &json!("length"))
        );
        let prompt_tokens = case["prompt_token_ids"].as_array().unwrap().len();
        let usage = json!({ "prompt_tokens": prompt_tokens, "cached_tokens": 0, "completion_tokens": limit });
        assert_eq!(answer["usage"], usage);
    }
}

#[test]
fn each_kind_of_constraint_has_its_flag() {
    let folder = tempfile::tempdir().unwrap();
    let schema = file(&folder, "a schema.json", "\u{feff}{\r\n\"const\": \"a\"\r\n}");
    let grammar = file(&folder, "grammar.lark", "\u{feff}start: \"b\" \"c\"\r\n");
    for (flag, value, text) in [
        ("--json-schema", &*schema, "\"a\"\n"),
        ("--grammar", &grammar, "bc\n"),
        ("--regex", "-d{2}", "-dd\n"),
        ("--choice", "e", "e\n"),
    ] {
        assert_eq!(run(&mut ask_tiny(&[flag, value])).text(), text);
    }
    run(&mut ask_tiny(&["--regex", "a", "--choice", "a"]))
        .assert_fails(2, &["--regex", "--choice"]);
}

#[test]
fn warnings_go_to_standard_error_or_into_the_json() {
    let folder = tempfile::tempdir().unwrap();
    let schema = file(&folder, "date.json", DATE);
    let ask = |flags: &[&str]| {
        run(ask_tiny(&["--json-schema", &schema]).args(dictating("3/4-25")).args(flags))
    };
    let plain = ask(&[]);
    assert!(plain.stderr.contains("warning: \"3/4-25\" is read as 2025-04-03"), "{}", plain.stderr);
    assert_eq!(plain.text(), "\"2025-04-03\"\n");

    let as_json = ask(&["--json"]);
    assert!(!as_json.stderr.contains("warning"), "{}", as_json.stderr);
    let warning = &as_json.json()["warnings"][0];
    assert_eq!((&warning["code"], &warning["path"]), (&json!("ambiguous_date"), &json!("")));

    let settled = ask(&["--date-order", "mdy"]);
    assert!(!settled.stderr.contains("warning"), "{}", settled.stderr);
    assert_eq!(settled.text(), "\"2025-03-04\"\n");
    assert!(ask(&["--exact-mask"]).text().starts_with("\"3425-"));
}

#[test]
fn an_invalid_answer_exits_with_1_and_ends_the_line_that_it_began() {
    let folder = tempfile::tempdir().unwrap();
    let alone = file(&folder, "date.json", DATE);
    run(ask_tiny(&["--json-schema", &alone]).args(dictating("31/2-45")))
        .assert_fails(1, &["31/2-45", "not a date"]);

    let list = file(&folder, "list.json", format!(r#"{{"type": "array", "items": {DATE}}}"#));
    // The quote opens the date, and after its penalty comes between the digits and the stop.
    let outcome =
        run(ask_tiny(&["--json-schema", &list, "--logit-bias=4=23500"]).args(dictating("31/2-45")));
    assert!(outcome.code == Some(1) && outcome.stderr.contains("at /0"), "{}", outcome.stderr);
    assert!(
        outcome.stdout.starts_with('[') && outcome.stdout.ends_with('\n'),
        "{}",
        outcome.stdout
    );
}

#[test]
fn generation_flags_reach_their_options() {
    let answer = |flags: &str| run(ask_tiny(&["--json"]).args(flags.split(' '))).json();
    let object = answer("--json-object");
    assert!(object["text"].as_str().unwrap().starts_with('{'));
    let biased = answer("--logit-bias 70=99 --logit-bias 71=999 --no-repeat-ngram-size 2");
    assert_eq!(biased["token_ids"].as_array().unwrap()[..3], [71, 71, 70]);
    let flags = "--logit-bias 399=99 --min-new-tokens 3 --echo --use-cache=false";
    let echoed = answer(flags);
    assert!(echoed["text"].as_str().unwrap().starts_with("User: Well?"), "{echoed}");
    assert_eq!(echoed["usage"]["completion_tokens"], 3);

    let beams = answer("--num-beams 3 --num-return-sequences 2 --length-penalty -0.5");
    assert_eq!(beams["sequences"].as_array().unwrap().len(), 2);
    let keys = Vec::from_iter(beams["sequences"][0].as_object().unwrap().keys());
    assert_eq!(keys, ["text", "token_ids", "finish_reason", "stop_token_id", "warnings", "score"]);
    for (flag, name) in [
        ("--presence-penalty=-3", "presence_penalty"),
        ("--frequency-penalty=3", "frequency_penalty"),
        ("--max-length=0", "max_length"),
    ] {
        run(&mut ask_tiny(&[flag])).assert_fails(2, &[name]);
    }
}

#[test]
fn faults_in_the_input_exit_with_2_and_name_cause_and_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let picture = fs::read(Path::new(ROOT).join(SIGN)).unwrap();
    let cut = file(&folder, "cut.png", &picture[..picture.len() / 2]);
    let not_json = file(&folder, "typo.json", "{\"type\": object}");
    let unenforceable = file(&folder, "repeat.json", r#"{"type": "string", "pattern": "(a)\\1"}"#);
    let faults: [(&[&str], &[&str]); 9] = [
        (&["--image", "absent.png"], &["absent.png", "check the path"]),
        (&["--image", "LICENSE"], &["LICENSE", "PNG"]),
        (&["--image", &cut], &["cut.png", "again"]),
        (&["--json-schema", "absent.json"], &["absent.json", "give the path"]),
        (&["--json-schema", &not_json], &["typo.json", "line 1 column 10", "correct it"]),
        (&["--json-schema", &unenforceable], &["pattern", "backreference"]),
        (&["--system", &"word ".repeat(3000)], &["context of 2048", "shorten"]),
        (&["--top-p", "2"], &["top_p", "from 0 to 1"]),
        (&["--device", "abacus"], &["abacus", "here"]),
    ];
    for (flags, words) in faults {
        run(&mut ask_tiny(flags)).assert_fails(2, words);
    }
    file(&folder, "config.json", r#"{"model_type": "mamba"}"#);
    run(&mut ocelli(&["run", folder.path().to_str().unwrap(), "a"]))
        .assert_fails(2, &["mamba", "idefics3"]);
    run(ocelli(&["run", "nobody/nothing", "a"]).env("HF_HUB_OFFLINE", "1"))
        .assert_fails(2, &["nobody/nothing", "HF_HUB_OFFLINE"]);
}

#[test]
fn a_missing_engine_is_named_with_the_remedy() {
    let empty = tempfile::tempdir().unwrap();
    let mut command = ask_tiny(&[]);
    command.envs(["onnx", "openvino"].map(|backend| (variable(backend), "/no/such/place")));
    run(&mut command).assert_fails(1, &["/no/such/place", variable(BACKENDS[0]), "ocelli setup"]);

    run(without_engines(&mut ask_tiny(&[]), empty.path()).env("PATH", ""))
        .assert_fails(1, &["found no", "pip was not found"]);
    let doctor = run(without_engines(&mut ocelli(&["doctor"]), empty.path()));
    assert!(
        doctor.code == Some(1)
            && doctor.stdout.contains("not usable")
            && doctor.stderr.contains("ocelli setup")
    );
    run(without_engines(&mut ocelli(&["inspect", TINY, "a"]), empty.path())).text();
}

#[test]
fn either_engine_is_enough_and_auto_says_which_it_took() {
    let report = run(&mut ocelli(&["doctor", "--json"])).json();
    assert_eq!(report["engines"].as_array().unwrap().len(), BACKENDS.len());
    for engine in report["engines"].as_array().unwrap() {
        let field = |name| engine[name].as_str().unwrap();
        assert!(engine["devices"].to_string().to_lowercase().contains("\"cpu\""));
        let cache = tempfile::tempdir().unwrap();
        let mut command = ask_tiny(&["--image", SIGN, "--verbose"]);
        let outcome = run(without_engines(&mut command, cache.path())
            .env(variable(field("backend")), field("library")));
        assert!(
            outcome.stderr.contains(&format!("the decoder stage runs on {}", field("name"))),
            "{}",
            outcome.stderr
        );
        assert!(outcome.code == Some(0) && !cache.path().join("engines").exists());
    }
}

#[test]
fn a_prepared_folder_needs_no_network_and_no_cache() {
    let case = expected("llama", 0);
    let question = case["messages"][0]["content"][0]["text"].as_str().unwrap();
    let report = run(&mut ocelli(&["doctor", "--json"])).json();
    for engine in report["engines"].as_array().unwrap() {
        let (place, backend) = (tempfile::tempdir().unwrap(), engine["backend"].as_str().unwrap());
        // No folder can be made under a file, whoever runs the tests.
        let no_cache = Path::new(&file(&place, "file", "")).join("cache");
        let out = place.path().join("out");
        let mut prepare = ocelli(&[
            "prepare",
            "tests/fixtures/llama",
            "--precision",
            "f32",
            "--backend",
            backend,
        ]);
        run(without_engines(prepare.arg("--out").arg(&out), &no_cache)).text();

        let mut command =
            ocelli(&["run", out.to_str().unwrap(), question, "--json", "--max-new-tokens", "12"]);
        without_engines(&mut command, &no_cache).env("HF_HUB_OFFLINE", "1");
        let library = (variable(backend), engine["library"].as_str().unwrap());
        assert_eq!(run(command.envs([library])).json()["token_ids"], case["token_ids"]);

        let mut unprepared = ask_tiny(&["--backend", backend]);
        run(without_engines(&mut unprepared, &no_cache).envs([library]))
            .assert_fails(1, &["OCELLI_CACHE"]);
    }
}

#[test]
fn page_picks_pages_of_a_file_counting_from_1() {
    let ask = |flags: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.args(["run", "tests/fixtures/idefics3", "What?", "--json", "--precision", "f32"]);
        command.args(["--max-new-tokens", "1", "--logprobs", "0"]);
        run(command.args(["--image", "tests/fixtures/formats/pages.tiff"]).args(flags))
    };
    let logprobs = |flags: &[&str]| ask(flags).json()["logprobs"].take();
    let whole = logprobs(&[]);
    assert_eq!(logprobs(&["--page", "1,2", "--page", "3"]), whole);
    assert_ne!(logprobs(&["--page", "2,1,3"]), whole);
    ask(&["--page", "4"]).assert_fails(2, &["pages.tiff has no page 4; it has 3"]);
}

#[test]
fn choice_probabilities_go_to_standard_error() {
    let ask = |more: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.args(["run", "tests/fixtures/idefics3", "Well?", "--choice=yes", "--choice=no"]);
        run(command.arg("--choice-probabilities").args(more))
    };
    let (plain, answer) = (ask(&[]), ask(&["--json"]).json());
    let [yes, no] = [0, 1].map(|at| answer["choice"]["probabilities"][at].as_f64().unwrap());
    assert!(plain.stderr.contains(&format!("{yes:.4} yes\n{no:.4} no\n")), "{}", plain.stderr);
    assert_eq!(plain.text().trim_end(), answer["text"]);
}
