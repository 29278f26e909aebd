//! Seeded random answers: their pieces, stop strings and byte ranges, against whole decoding.

use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{Answer, FinishReason, Model};

/// Letters, a word, a control token, and the bytes of `é` and `🦀`, which come in any order.
const TOKENS: &str = "a b Ġ Ġthe <|im_start|> Ã © ð Ł ¦ Ģ";
const STOPS: [&str; 9] = ["aa", "aab", "b a", "ba", "he ", "t", "é", "aé", " the the"];

fn stream(model: &Model, values: &Value) -> (Vec<String>, Answer) {
    let mut generation = model.generate(&[user("hi")], &options(values.clone())).unwrap();
    let pieces = Vec::from_iter(generation.by_ref().map(Result::unwrap));
    (pieces, generation.finish().unwrap())
}

/// The text up to the first stop string to end, if there is one.
fn cut<'a>(whole: &'a str, stops: &[&str], keeps_it: bool) -> Option<&'a str> {
    (0..=whole.len()).filter_map(|end| whole.get(..end)).find_map(|start| {
        let longest =
            stops.iter().filter(|stop| start.ends_with(**stop)).map(|stop| stop.len()).max()?;
        Some(if keeps_it { start } else { &start[..start.len() - longest] })
    })
}

#[test]
fn pieces_join_to_the_whole_text_and_no_stop_string_leaks() {
    let (model, _) = scripted(fixture("llama"), &[TOKENS]);
    let tokenizer = model.0.description.tokenizer.shared();
    let mut stopped = 0;
    for seed in 0..300 {
        let mut random = ChaCha12Rng::seed_from_u64(seed);
        let mut values = json!({
            "seed": seed, "temperature": 8, "top_k": TOKENS.split(' ').count(), "logprobs": 0,
            "max_new_tokens": random.random_range(1..24),
        });
        let (pieces, whole) = stream(&model, &values);
        assert_eq!(pieces.concat(), tokenizer.decode(&whole.token_ids, true).unwrap());

        let stops = [(); 3].map(|()| STOPS[random.random_range(0..STOPS.len())]);
        let keeps_it: bool = random.random();
        (values["stop_strings"], values["include_stop_string"]) = (json!(stops), json!(keeps_it));
        let (pieces, answer) = stream(&model, &values);
        let expected = cut(&whole.text, &stops, keeps_it);
        assert!(whole.token_ids.starts_with(&answer.token_ids), "{values}");
        assert_eq!(pieces.concat(), expected.unwrap_or(&whole.text), "{values}");
        assert_eq!(pieces.concat(), answer.text);
        assert_eq!(answer.finish_reason == Some(FinishReason::Stop), expected.is_some());
        stopped += usize::from(expected.is_some());

        let ranges = answer.logprobs.iter().flatten().map(|entry| entry.byte_range.clone());
        assert!(ranges.flatten().eq(0..answer.text.len()), "{values}");
    }
    assert!((50..250).contains(&stopped), "{stopped}");
}

#[test]
fn a_byte_range_holds_its_tokens_own_bytes() {
    let (model, _) = scripted(fixture("llama"), &["Ġthe", "Ã", "©", "<|im_start|>", "a", "Ġthe"]);
    let ranges = |values| {
        let entries = stream(&model, &values).1.logprobs.unwrap();
        Vec::from_iter(entries.into_iter().map(|entry| entry.byte_range))
    };
    assert_eq!(ranges(json!({ "logprobs": 0, "stop_strings": ["he"] })), vec![0..2; 1]);
    assert_eq!(
        ranges(json!({ "logprobs": 0, "max_new_tokens": 5 })),
        [0..4, 4..5, 5..6, 6..6, 6..7]
    );
    assert_eq!(ranges(json!({ "logprobs": 0, "regex": "the." })), [0..3, 3..4, 4..5]);
}

#[test]
fn a_tokenizers_clean_up_never_changes_text_that_was_streamed() {
    let folder = Edited::of("llama").json("tokenizer_config.json", |config| {
        config["clean_up_tokenization_spaces"] = json!(true)
    });
    let script = Vec::from_iter("i t Ġ ' s Ġ o k Ġ . <|im_end|>".split(' '));
    let (pieces, answer) = stream(&scripted(&folder, &script).0, &json!({}));
    assert_eq!([pieces.concat(), answer.text], ["it 's ok ."; 2]);
}
