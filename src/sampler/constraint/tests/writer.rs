//! A model that wants to write a given text, under a sampler that converts values.

use super::*;
use crate::error::Result;
use crate::feedback::Warning;
use crate::sampler::{Converting, DateOrder, Sampler, SamplerSettings};

#[derive(Debug)]
pub struct Written {
    pub text: String,
    pub warnings: Vec<Warning>,
}

impl Written {
    pub fn codes(&self) -> Vec<&'static str> {
        self.warnings.iter().map(|warning| warning.code).collect()
    }
}

pub fn write(tokens: &TestTokenizer, constraint: &Constraint, wanted: &str) -> Result<Written> {
    write_in_order(tokens, constraint, wanted, None)
}

/// Its second choice is always a digit, and it ranks closing last, as small models do. Where it is
/// made to write something else, it goes on from the next place where its text has that.
pub fn write_in_order(
    tokens: &TestTokenizer,
    constraint: &Constraint,
    wanted: &str,
    date_order: Option<DateOrder>,
) -> Result<Written> {
    let settings = SamplerSettings {
        converting: Some(Converting { date_order, any_order: false }),
        ..tokens.settings()
    };
    let mut sampler = Sampler::new(&tokens.vocabulary, settings, Some(constraint), &[])?;
    let (mut rest, mut text, mut released) = (wanted.as_bytes(), Vec::new(), 0);
    for _ in 0..1000 {
        let starts = (0..tokens.end).filter(|&id| rest.starts_with(&tokens.pieces[id as usize]));
        let first = starts.max_by_key(|&id| tokens.pieces[id as usize].len()).unwrap_or(tokens.end);
        let mut logits =
            tokens.preferring(&[tokens.id("1"), tokens.id("0"), tokens.id("}"), tokens.id("]")]);
        logits[first as usize] = 10.0;
        let piece = &tokens.pieces[sampler.sample(&logits)? as usize];
        if let Some(at) = (0..rest.len()).find(|&at| rest[at..].starts_with(piece)) {
            rest = &rest[at + piece.len()..];
        }
        // In pieces, as it would stream, so that text which is released too early shows.
        let transcript = sampler.transcript().unwrap();
        text.extend(transcript.text(released..transcript.settled()));
        released = transcript.settled();
        if sampler.is_complete() {
            assert_eq!(text, transcript.text(0..transcript.printed.len()), "{wanted}");
            return Ok(Written {
                text: String::from_utf8(text).unwrap(),
                warnings: transcript.warnings(),
            });
        }
    }
    panic!("{wanted} has no end");
}

/// Each case is what the model wants, the text that must come of it, and the warnings' codes.
#[track_caller]
pub fn assert_converts(constraint: &Constraint, cases: &[(&str, &str, &[&str])]) {
    for tokens in crate::sampler::test_tokenizers::every_kind() {
        for (wanted, text, codes) in cases {
            let written = write(&tokens, constraint, wanted)
                .unwrap_or_else(|fault| panic!("{wanted}: {fault}"));
            assert_eq!((&*written.text, &*written.codes()), (*text, *codes), "{wanted}");
        }
    }
}

/// The error must hold each of `mentions`.
#[track_caller]
pub fn assert_invalid(constraint: &Constraint, wanted: &str, mentions: &[&str]) {
    let fault =
        write(&crate::sampler::test_tokenizers::byte_level(&[]), constraint, wanted).unwrap_err();
    assert_eq!(fault.kind(), ErrorKind::InvalidAnswer, "{fault}");
    assert!(mentions.iter().all(|text| fault.to_string().contains(text)), "{fault}");
}
