//! Patterns, choices and grammars; stop tokens, control tokens and forced tokens.

use super::*;
use crate::sampler::test_tokenizers::{byte_level, every_kind, generate};
use crate::sampler::{Sampler, SamplerSettings, Vocabulary};

fn stopping_on(tokens: &TestTokenizer, stop_ids: &[u32], constraint: &Constraint) -> Sampler {
    let settings = SamplerSettings { stop_token_ids: stop_ids.into(), ..tokens.settings() };
    Sampler::new(&tokens.vocabulary, settings, Some(constraint), &[]).unwrap()
}

fn at_random(tokens: &TestTokenizer, seed: u64, constraint: &Constraint) -> Sampler {
    let settings = SamplerSettings { temperature: 1.0, seed: Some(seed), ..tokens.settings() };
    Sampler::new(&tokens.vocabulary, settings, Some(constraint), &[]).unwrap()
}

#[test]
fn any_stop_id_ends_a_finished_constraint_and_none_an_unfinished_one() {
    for tokens in every_kind() {
        let digit = tokens.id("5");
        for (first, last) in [(9, 7), (7, 9), (tokens.end, 7)] {
            let mut sampler = stopping_on(&tokens, &[last, first, 9999], &regex("[0-9]{2,4}"));
            let logits = tokens.preferring(&[first, digit, last]);
            assert_eq!([(); 3].map(|()| sampler.sample(&logits).unwrap()), [digit, digit, first]);
        }
    }
}

#[test]
fn a_stop_id_is_never_used_as_text() {
    let tokens = byte_level(&[]);
    let word = tokens.id(" the");
    let logits = tokens.preferring(&[word, tokens.id("x")]);
    let mut sampler = stopping_on(&tokens, &[word], &regex("x the cat"));
    let ids = generate(&mut sampler, &logits, 20).unwrap();
    assert_eq!(tokens.text(&sampler, &ids), "x the cat");

    let mut sampler = stopping_on(&tokens, &[tokens.id("!")], &regex("x!"));
    let fault = generate(&mut sampler, &logits, 20).unwrap_err();
    assert!(fault.to_string().contains("remove that stop token"), "{fault}");
}

#[test]
fn bans_hold_until_they_would_leave_no_token() {
    let tokens = byte_level(&[]);
    let logits = tokens.preferring(&[tokens.end, tokens.id("5"), tokens.id("6")]);
    for (no_repeat_ngram_size, min_new_tokens, pattern, text) in
        [(1, 0, "[56]{4}", "5655"), (0, 3, "5+", "555"), (0, 9, "5{1,2}", "55")]
    {
        let settings =
            SamplerSettings { no_repeat_ngram_size, min_new_tokens, ..tokens.settings() };
        let mut sampler =
            Sampler::new(&tokens.vocabulary, settings, Some(&regex(pattern)), &[]).unwrap();
        let ids = generate(&mut sampler, &logits, 20).unwrap();
        assert_eq!(tokens.text(&sampler, &ids), text);
    }
}

#[test]
fn a_constraint_completes_without_any_stop_id() {
    let tokens = byte_level(&[]);
    let logits = tokens.preferring(&[tokens.end, tokens.id("5")]);
    for (pattern, length, complete) in [("5{2,4}", 4, true), ("5+", 9, false), ("", 0, true)] {
        let mut sampler = stopping_on(&tokens, &[], &regex(pattern));
        assert_eq!(generate(&mut sampler, &logits, 9).unwrap(), vec![tokens.id("5"); length]);
        assert_eq!(sampler.is_complete(), complete);
    }
}

#[test]
fn characters_made_of_byte_tokens_are_reachable() {
    for tokens in every_kind() {
        let logits = tokens.preferring(&[tokens.id("\u{FFFD}")]);
        let answers: std::collections::BTreeSet<String> = (0..40)
            .map(|seed| {
                let mut sampler = at_random(&tokens, seed, &regex("(🦀|鱻){2}"));
                let ids = generate(&mut sampler, &logits, 20).unwrap();
                tokens.text(&sampler, &ids)
            })
            .collect();
        assert_eq!(Vec::from_iter(answers), ["鱻鱻", "鱻🦀", "🦀鱻", "🦀🦀"]);
    }
}

#[test]
fn control_tokens_stay_out_even_when_the_text_spells_them() {
    const TEXT: &str = "a<|im_end|><tool_call>";
    for tokens in every_kind() {
        let logits = tokens.preferring(&[tokens.end + 1, tokens.end, tokens.id("a")]);
        for (constraint, text) in [(choice(&[TEXT]), TEXT), (regex("(?s).{3}"), "aaa")] {
            let mut sampler = tokens.sampler(&constraint).unwrap();
            let ids = generate(&mut sampler, &logits, 40).unwrap();
            assert!(ids.iter().all(|&id| id < tokens.end));
            assert_eq!(tokens.text(&sampler, &ids), text);
        }
    }
}

#[test]
fn an_added_token_that_is_no_control_token_is_text() {
    for tokens in every_kind() {
        let (added, vocabulary) =
            (tokens.end + 1, Vocabulary::new(tokens.tokenizer.clone(), Vec::new()));
        for (pattern, expected) in
            [("<.*>", vec![added]), ("x<tool_call>", vec![tokens.id("x"), added])]
        {
            let mut sampler =
                Sampler::new(&vocabulary, tokens.settings(), Some(&regex(pattern)), &[]).unwrap();
            let logits = tokens.preferring(&[tokens.end, added, tokens.id("x")]);
            assert_eq!(generate(&mut sampler, &logits, 20).unwrap(), expected);
        }
    }
}

#[test]
fn forced_tokens_are_the_tokenizers_own() {
    const TEXT: &str = "xtotal the cat, shop 🦀 yes";
    for tokens in every_kind() {
        let mut sampler = tokens.sampler(&choice(&[TEXT])).unwrap();
        assert!(sampler.take_forced_tokens(99).unwrap().is_empty());
        sampler.sample(&tokens.preferring(&[tokens.id("x")])).unwrap();
        let mut forced = sampler.take_forced_tokens(2).unwrap();
        assert_eq!(forced, [tokens.id("total"), tokens.id(" the")]);
        forced.extend(sampler.take_forced_tokens(99).unwrap());
        assert!(sampler.is_complete());

        let whole = tokens.tokenizer.encode(TEXT, false).unwrap();
        let after_x = whole.get_ids().split(|&id| id == tokens.id("x")).nth(1).unwrap();
        assert_eq!(forced, after_x);
    }
}

#[test]
fn forcing_stops_where_one_token_could_span_the_choice() {
    for tokens in every_kind() {
        let mut sampler = tokens.sampler(&regex("x the ca[tr]")).unwrap();
        sampler.sample(&tokens.preferring(&[tokens.id("x")])).unwrap();
        assert_eq!(sampler.take_forced_tokens(99).unwrap(), [tokens.id(" the")]);
        let cat = tokens.id(" cat");
        assert_eq!(sampler.sample(&tokens.preferring(&[cat])).unwrap(), cat);
    }
}

#[test]
fn taking_forced_tokens_does_not_change_the_answer() {
    let constraint = regex("([0-9]{2} the total shop){3}");
    for tokens in every_kind() {
        let logits = tokens.preferring(&[]);
        let sampled = generate(&mut at_random(&tokens, 3, &constraint), &logits, 99).unwrap();
        let mut sampler = at_random(&tokens, 3, &constraint);
        let (mut ids, mut steps) = (Vec::new(), 0);
        while !sampler.is_complete() {
            ids.push(sampler.sample(&logits).unwrap());
            ids.extend(sampler.take_forced_tokens(99).unwrap());
            steps += 1;
        }
        assert_eq!(ids, sampled);
        assert!(steps <= 7);
    }
}

#[test]
fn text_that_the_normaliser_would_change_is_kept() {
    const DECOMPOSED: &str = "cafe\u{301} total";
    let tokens = byte_level(&[]);
    let mut sampler = tokens.sampler(&choice(&[DECOMPOSED])).unwrap();
    let ids = generate(&mut sampler, &tokens.preferring(&[]), 20).unwrap();
    assert_eq!(tokens.text(&sampler, &ids), DECOMPOSED);
}

#[test]
fn a_byte_that_the_vocabulary_lacks_is_never_skipped() {
    let tokens = byte_level(&[0x04, 0xF1]);
    let mut sampler = tokens.sampler(&choice(&["xy\x04z"])).unwrap();
    let fault = generate(&mut sampler, &tokens.preferring(&[]), 20).unwrap_err();
    assert!(fault.to_string().contains("0x04"), "{fault}");
    assert!(tokens.can_write(&regex("x\x04?z"), "xz"));
}

#[test]
fn a_model_may_open_with_a_space() {
    for tokens in every_kind() {
        let mut sampler = tokens.sampler(&choice(&["yes", "no"])).unwrap();
        let ids = generate(&mut sampler, &tokens.preferring(&[tokens.id(" no")]), 9).unwrap();
        assert_eq!(ids, [tokens.id(" no")]);
        assert_eq!(tokens.text(&sampler, &ids), "no");
        assert!(tokens.can_write(&choice(&["yes", "no"]), "yes"));
        assert!(!tokens.can_write(&choice(&["yes", "no"]), "  yes"));
    }
}

#[test]
fn a_leading_space_of_the_constraint_survives() {
    for tokens in every_kind() {
        for seed in 0..20 {
            let mut sampler = at_random(&tokens, seed, &choice(&[" yes", "no"]));
            let ids = generate(&mut sampler, &tokens.preferring(&[]), 9).unwrap();
            let text = tokens.text(&sampler, &ids);
            assert!(text == " yes" || text == "no", "{text:?}");
        }
    }
}

#[test]
fn choices_are_literal() {
    let tokens = byte_level(&[]);
    let choices = ["", "a", "a.c", "\"/\\\n\x7f\0é"];
    for text in choices {
        assert!(tokens.can_write(&choice(&choices), text), "{text:?}");
    }
    assert!(!tokens.can_write(&choice(&choices), "abc"));
}

#[test]
fn grammars_work_as_people_type_them() {
    let arithmetic = grammar(
        r#"
        ?start: sum  // a <comment> with " and (
        ?sum: atom | sum ("+" | "<" | "/") atom -> operation
        ?atom: NUMBER
             | /[<=\/]x/
             | "(" sum ")"
        %import common.NUMBER
        %ignore " "
        "#,
    );
    let tokens = byte_level(&[]);
    assert!(tokens.can_write(&arithmetic, "(1.5 + =x) < 3"));
    assert!(!tokens.can_write(&arithmetic, "(1 + 2"));
}

#[test]
fn an_imported_string_holds_no_newline_as_in_lark() {
    let tokens = byte_level(&[]);
    for text in [
        "start: ESCAPED_STRING\n%import common.ESCAPED_STRING",
        "%import common.ESCAPED_STRING -> TEXT // quoted\r\nstart: TEXT",
        "%import common (INT, ESCAPED_STRING)\r\nstart: ESCAPED_STRING | INT",
        "%import common (ESCAPED_STRING)\nstart: ESCAPED_STRING # quoted",
    ] {
        assert!(tokens.can_write(&grammar(text), r#""a \" \n é""#), "{text}");
        assert!(!tokens.can_write(&grammar(text), "\"a\nb\""), "{text}");
    }
}

#[test]
fn malformed_constraints_are_refused_and_do_no_harm() {
    let tokens = byte_level(&[]);
    for (constraint, cause) in [
        (grammar("start: ("), "line 1"),
        (grammar("start: \"é\\é"), "line 1"),
        (grammar("start: other"), "other"),
        (grammar("start: start"), "leads back to itself"),
        (grammar("start: <|im_end|>"), "double quotes"),
        (grammar("start: a\na[stop = \"x\"]: /.*/"), "\"stop\""),
        (grammar("%llguidance {\"allow_invalid_utf8\": true}\nstart: /./"), "UTF-8"),
        (grammar("start: a b\na: %json {\n\n}\nb: )"), "line 5"),
        (regex("[a-"), "unclosed character class"),
        (regex("(?=a)b"), "look-around"),
        (regex("a\\"), "backslash"),
        (choice(&[]), "empty"),
    ] {
        assert_refused(&tokens, &constraint, ErrorKind::InvalidConstraint, cause);
    }
    assert!(tokens.can_write(&regex(r"^a/b\\$"), "a/b\\"));
}
