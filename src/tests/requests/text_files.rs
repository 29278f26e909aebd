//! A model's text files as other systems save them, and characters that a vocabulary lacks.

use std::fs;

use serde_json::json;

use crate::tests::published::real_models::SMOLVLM;
use crate::tests::support::cases;
use crate::tests::support::*;
use crate::{Backend, Constraint, GenerationOptions};

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"))
}

#[test]
fn configs_from_windows_give_the_same_prompts() {
    for name in cases::families() {
        let folder = Edited::of(name);
        for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
            let padding = match path.extension().unwrap().to_str().unwrap() {
                "json" | "txt" => "\r\n\r\n",
                "jinja" => "",
                _ => continue,
            };
            fs::write(&path, from_windows(&fs::read_to_string(&path).unwrap()) + padding).unwrap();
        }
        let case = cases::of_fixture(name).pop().unwrap();
        let report = |folder: &std::path::Path| {
            crate::inspect(folder, &case.messages(), &case.options()).unwrap()
        };
        assert_eq!(report(folder.as_ref()), report(&fixture(name)), "{name}");
    }
}

#[test]
fn constraints_from_windows_give_the_same_answers() {
    let model = load_exact(fixture("llama"), Backend::Auto);
    let answer = |options: &GenerationOptions| {
        model.generate(&[user("Hi")], options).unwrap().finish().unwrap().text
    };
    let grammar = "%import common.ESCAPED_STRING\n\n// A comment\nstart: \"a\"\n  | \"b\" pair\n\npair: %json {\n\"enum\": [1, 2]\n}\n";
    for (name, text) in [("grammar", grammar), ("json_schema", "{\n\n  \"enum\": [1, 22]\n}\n")] {
        let [clean, saved] =
            [text.into(), from_windows(text)].map(|text| options(json!({ name: text })));
        assert_eq!(answer(&saved), answer(&clean));
    }
    let constraint = Some(Constraint::Grammar(from_windows("start: \"a\"\n")));
    assert_eq!(answer(&GenerationOptions { constraint, ..GenerationOptions::default() }), "a");
}

/// The tokenizer's own round trip says which characters are lost.
#[test]
#[ignore = "downloads a model"]
fn the_characters_that_a_real_vocabulary_drops_are_found() {
    let tokenizer = tokenizer_of(SMOLVLM);
    let text = String::from_iter(('\0'..'\u{250}').chain(['語', '🦀', '\u{40000}', '\u{10ffff}']));
    let is_lost = |character: &char| {
        let (inner, alone) = (tokenizer.shared(), character.to_string());
        inner.decode(inner.encode(&*alone, false).unwrap().get_ids(), false).unwrap() != alone
    };
    let lost = tokenizer.unspellable([&*text].into_iter());
    assert!(
        lost.contains(&'\x04') && lost.iter().copied().eq(text.chars().filter(is_lost)),
        "{lost:?}"
    );

    let no_crab = Edited::of("mistral").json("tokenizer.json", |tokenizer| {
        tokenizer["model"]["vocab"].as_object_mut().unwrap().remove("<0xF0>");
    });
    assert_eq!(tokenizer_of(no_crab).unspellable(["a 語🦀"].into_iter()), ['🦀'].into());
}
