use rand::rngs::ChaCha12Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::TextStream;
use crate::tests::support::{fixture, tokenizer_of};

#[test]
fn tokens_spell_what_the_tokenizer_decodes() {
    let text = "A naïve  café\n\t東京 🦀 \u{fffd} <0x41> \u{ad}\u{7f} it ' s ok .";
    for name in ["llama", "mistral", "phi3", "qwen2"] {
        let tokenizer = tokenizer_of(fixture(name));
        let ids = tokenizer.shared().encode(text, true).unwrap().get_ids().to_vec();
        let mut stream = TextStream::new(String::new(), tokenizer.strips_leading_space());
        ids.iter()
            .filter(|&&id| !tokenizer.is_special(id))
            .for_each(|&id| stream.push(&tokenizer.bytes(id)));
        assert_eq!(stream.take_rest(), tokenizer.shared().decode(&ids, true).unwrap());
    }
}

#[test]
fn pieces_join_to_the_text_before_the_first_stop_string() {
    let mut random = ChaCha12Rng::seed_from_u64(3);
    let tokens: [&[u8]; 9] =
        [b"a", b"b", b"ab", b"ba", b"\xc3", b"\xa9", b"\xa9a", b"\xf0\x9f", b""];
    for _ in 0..5000 {
        let count = random.random_range(0..3);
        let stops =
            Vec::from_iter(["aab", "bab", "é", "ba", "aéb"].sample(&mut random, count).copied());
        let mut stream = TextStream::new(String::new(), false)
            .stopping_at(stops.iter().map(ToString::to_string).collect(), false);
        let (mut bytes, mut streamed) = (Vec::<u8>::new(), String::new());
        while bytes.len() < 12 && !stream.is_stopped() {
            let token = tokens.choose(&mut random).unwrap();
            bytes.extend(*token);
            stream.push(token);
            streamed += &stream.take_settled();
        }
        let whole = String::from_utf8_lossy(&bytes);
        let stop = stops.iter().filter_map(|stop| whole.find(stop)).min();
        assert_eq!(stream.is_stopped(), stop.is_some());
        assert_eq!(streamed + &stream.take_rest(), whole[..stop.unwrap_or(whole.len())]);
    }
}
