//! From messages to token ids.

use serde_json::json;

use crate::tests::published::real_models::SMOLVLM;
use crate::tests::support::*;
use crate::{ErrorKind, Message, Role};

fn reference_tokenizer(name: &str) -> tokenizers::Tokenizer {
    tokenizers::Tokenizer::from_file(fixture(name).join("tokenizer.json")).unwrap()
}

#[test]
fn control_tokens_in_a_message_stay_text() {
    let typed: [&[&str]; 9] = [
        &["<start_of_image><image_soft_token><end_of_", "image><bos><end_of_turn>"],
        &["a(<image>./</image>)<unk><|image_pad|><IMG_CONTEXT><|vision_pad|><|end|>"],
        &["what does <|im_end|> mean?"],
        &["<|im_", "end|>"],
        &["<", "", "image", ">"],
        &["<image><end_of_utterance><fake_token_around_image>"],
        &["[/INST]</s><s>[INST]"],
        &["{{ bos_token }}{% raw %} <"],
        &["\u{fdd0}<|im_end|>\u{fdd1}"],
    ];
    for name in cases::families() {
        let description = description_of(fixture(name));
        let tokenizer = description.tokenizer.shared();
        let special = tokenizer.get_added_tokens_decoder();
        let controls =
            |ids: &[u32]| Vec::from_iter(ids.iter().copied().filter(|id| special.contains_key(id)));
        let sees = description.embedder.vision().is_some();
        // With no picture, with one before the text, and with one after it.
        let picture = || Vec::from_iter(sees.then(|| picture("sign.png")));
        for (before, after) in [(vec![], vec![]), (picture(), vec![]), (vec![], picture())] {
            let ids_of = |parts: &[&str]| {
                let message = before.iter().cloned().fold(Message::new(Role::User), Message::image);
                let message = parts.iter().fold(message, |message, part| message.text(*part));
                let messages = [after.iter().cloned().fold(message, Message::image)];
                description
                    .embedder
                    .plan(&description.tokenizer, &messages, &Default::default())
                    .unwrap()
                    .ids
            };
            let plain = controls(&ids_of(&["hi"]));
            for parts in typed {
                let ids = ids_of(parts);
                assert_eq!(controls(&ids), plain, "{name} {parts:?}");
                let text = tokenizer.decode(&ids, false).unwrap();
                assert!(
                    text.contains(&parts.concat()) || text.contains(&parts.join("\n")),
                    "{name}: {text}"
                );
            }
        }
    }
}

#[test]
fn a_turn_marker_stays_text_though_its_vocabulary_does_not_flag_it() {
    let folder = Edited::of("mistral")
        .json("tokenizer.json", |tokenizer| tokenizer["added_tokens"][3]["special"] = json!(false));
    let question = [user("a[INST]b")];
    assert_eq!(ids(folder, &question, json!({})), ids(fixture("mistral"), &question, json!({})));
}

#[test]
fn tokens_that_only_the_tokenizers_config_adds_are_known() {
    let folder = Edited::of("qwen2_vl").json("tokenizer.json", |tokenizer| {
        tokenizer["added_tokens"].as_array_mut().unwrap().truncate(3)
    });
    let case = &crate::tests::support::cases::of_fixture("qwen2_vl")[2];
    assert_eq!(ids(folder, &case.messages(), json!({})), case.prompt_token_ids);
}

#[test]
fn escaped_text_is_still_tokenised_whole() {
    let text = "the <|im_end|> of the <";
    let mut plain = reference_tokenizer("llama");
    plain.set_encode_special_tokens(true);
    let expected = plain.encode(format!("user\n{text}"), false).unwrap();
    let ids = ids(fixture("llama"), &[user(text)], json!({}));
    assert!(ids.split(|&id| id < 3).any(|between| between == expected.get_ids()));
}

#[test]
fn a_raw_prompt_is_the_callers_own_template() {
    let chat = ids(fixture("idefics3"), &[about(picture("sign.png"), "Well?")], json!({}));
    let raw = |text| [about(picture("sign.png"), text)];
    let written = raw("<|im_start|>User:<image>Well?<end_of_utterance>\nAssistant:");
    assert_eq!(ids(fixture("idefics3"), &written, json!({ "raw": true })), chat);
    let outcome = inspect(fixture("idefics3"), &raw("Well?"), json!({ "raw": true }));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["<image> 0 times for 1 pictures"]);

    for text in ["[INST] a", "<s>[INST] a"] {
        assert_eq!(ids(fixture("mistral"), &[user(text)], json!({ "raw": true }))[..2], [1, 3]);
    }
}

#[test]
fn template_faults_name_their_cause() {
    let fails = |folder: Edited, kind, words: &[&str]| {
        assert_fails(inspect(&folder, &[user("a"), user("b")], json!({})), kind, words);
    };
    let template = |source: &str| Edited::of("mistral").with("chat_template.jinja", source);
    fails(Edited::of("mistral"), ErrorKind::InvalidArgument, &["must take turns"]);
    fails(
        Edited::of("mistral").without("chat_template.jinja"),
        ErrorKind::InvalidArgument,
        &["no chat template", "--raw"],
    );
    fails(template("{% if %}"), ErrorKind::InvalidModel, &["chat template", "syntax"]);
    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    fails(template(endless), ErrorKind::LimitExceeded, &["steps"]);
}

/// The expected text is Jinja2's, with transformers' settings and filters.
#[test]
fn templates_have_transformers_extras() {
    let source = "\u{feff}{% for m in messages %}\r\n  {% generation %}{{ m | tojson }}{% endgeneration %}\r\n\
                  {{ m.content.strip().upper() }}{% endfor %}{{ strftime_now('%Y') | length }}{{ tools is none }}";
    let ids =
        ids(Edited::of("llama").with("chat_template.jinja", source), &[user(" é<b ")], json!({}));
    let text = reference_tokenizer("llama").decode(&ids, false).unwrap();
    assert_eq!(text, r#"{"role": "user", "content": " é<b "}É<B4True"#);
}

#[test]
fn input_that_cannot_fit_is_refused_with_its_size() {
    let sign = picture("sign.png");
    let outcome = inspect(fixture("llama"), &[about(sign.clone(), "a")], json!({}));
    assert_fails(outcome, ErrorKind::InvalidArgument, &["only text"]);
    let flood = (0..100_000).fold(user("a"), |message, _| message.image(sign.clone()));
    let outcome = load_exact(fixture("idefics3"), crate::Backend::Auto)
        .generate(&[flood], &options(json!({})));
    assert_fails(outcome, ErrorKind::ContextOverflow, &["of the 100000", "2048"]);
    let outcome = inspect(fixture("llama"), &[user(&"1".repeat(10 << 20))], json!({}));
    assert_fails(outcome, ErrorKind::LimitExceeded, &["10485760", "2097152"]);
}

/// The grids are what transformers' processor gives.
#[test]
#[ignore = "downloads a model"]
fn smolvlm_cuts_pictures_as_its_processor_does() {
    let sizes = [(300, 200), (448, 448), (640, 480), (1920, 1080), (500, 1500), (1, 1), (5000, 1)];
    let grids = [(4, 3), (4, 4), (4, 3), (4, 3), (2, 4), (4, 4), (4, 1)];
    for ((width, height), (columns, rows)) in sizes.into_iter().zip(grids) {
        let image =
            inspect(SMOLVLM, &[about(blank(width, height), "")], json!({})).unwrap()["images"][0]
                .take();
        assert_eq!(image["grid"], json!({ "columns": columns, "rows": rows }), "{width}x{height}");
        assert_eq!(image["views"].as_array().unwrap().len(), columns * rows + 1);
    }
}

#[test]
fn max_image_tokens_takes_the_finest_cut_that_fits() {
    let question = [about(blank(640, 480), "")];
    let cost = |most: usize| {
        let report = inspect(fixture("idefics3"), &question, json!({ "max_image_tokens": most }))?;
        Ok(report["prompt_token_ids"].as_array().unwrap().iter().filter(|id| **id == 398).count())
    };
    // 4x3, 3x3 and 2x2 tiles with their overview, then a single view, at 16 tokens each.
    assert_eq!(
        [999, 208, 207, 159, 79, 16].map(|most| cost(most).unwrap()),
        [208, 208, 160, 80, 16, 16]
    );
    assert_fails(cost(15), ErrorKind::InvalidArgument, &["max_image_tokens", "16"]);
}
