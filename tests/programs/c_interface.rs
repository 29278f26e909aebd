use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

/// Builds a C program against the header and the shared library that Cargo built for these tests.
fn compile(source: &str) -> PathBuf {
    let libraries = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let program =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(Path::new(source).file_stem().unwrap());
    run(Command::new("cc")
        .args(["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-Iinclude"])
        .args([source, "-locelli", &format!("-Wl,-rpath,{}", libraries.display())])
        .args([Path::new("-L"), &libraries, Path::new("-o"), &program]))
    .text();
    program
}

/// Cargo's own search path could lead to a library from another build.
fn program(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.env_remove("LD_LIBRARY_PATH");
    command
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
        std::fs::write(&header, &generated).unwrap();
    }
    assert!(
        std::fs::read(header).unwrap() == generated,
        "run this test with OCELLI_WRITE_HEADER=1"
    );
}

#[test]
fn the_interface_keeps_its_rules_and_prints_nothing() {
    let case = expected("llama", 0);
    let question = case["messages"][0]["content"][0]["text"].as_str().unwrap();
    for path in ["tests/programs/interface.c", "tests/programs/conversations.c"].map(compile) {
        for backend in BACKENDS {
            let outcome = run(program(&path).args(["tests/fixtures/llama", backend, question]));
            assert_eq!(outcome.stderr, "");
            let answer = outcome.json();
            assert_eq!(
                (&answer["token_ids"], &answer["text"]),
                (&case["token_ids"], &case["text"])
            );
        }
    }
}

#[test]
fn the_example_reads_the_receipt_with_the_real_model() {
    let arguments =
        [SMOLVLM, "examples/receipt.png", "Read this receipt.", "examples/receipt.schema.json"];
    let outcome = run(program(&compile("examples/ask.c")).args(arguments));
    assert!(outcome.stderr.starts_with("finished after"), "{}", outcome.stderr);
    assert_eq!(outcome.json(), receipt());
}

/// With places for the engines that hold none.
fn without_engines(path: &Path) -> Command {
    let mut command = program(path);
    command.envs(
        ["OCELLI_ONNXRUNTIME", "OCELLI_OPENVINO", "OCELLI_CACHE"].map(|name| (name, "/none")),
    );
    command
}

#[test]
fn the_sampler_stands_alone_and_every_option_is_documented() {
    let names = run(&mut without_engines(&compile("tests/programs/sampler.c"))).json();
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/options.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let lists = ["loading", "generation"].map(|list| names[list].as_array().unwrap());
    let names = lists.into_iter().flatten().map(|name| name.as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(rows), BTreeSet::from_iter(names));
}

#[test]
fn the_sampler_example_writes_what_its_schema_allows() {
    let answer = run(&mut without_engines(&compile("examples/sample.c"))).json();
    let stars = answer["stars"].as_u64().unwrap();
    assert!((1..=5).contains(&stars) && answer["would_return"].is_boolean(), "{answer}");
}
