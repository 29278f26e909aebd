//! Tells a call that no control token opens from text, by its first bytes.

use super::layout::BareOpening;

/// What models put before and between calls: a code fence, or the punctuation of a list.
const PUNCTUATION: &[u8] = b"`[,;";
const FENCE_LANGUAGE: &[u8] = b"json";

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Text,
    Undecided,
    /// With its JSON so far.
    Call(Vec<u8>),
}

pub(super) fn judge(bytes: &[u8], openings: &[BareOpening]) -> Verdict {
    let dense = Vec::from_iter(bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()));
    let json = if openings.is_empty() { &dense } else { without_lead(&dense) };
    let whole = openings.iter().find_map(|BareOpening { written, meant }| {
        Some([meant.as_bytes(), json.strip_prefix(written.as_bytes())?].concat())
    });
    match whole {
        Some(json) => Verdict::Call(json),
        None if json.is_empty()
            || openings.iter().any(|it| it.written.as_bytes().starts_with(json)) =>
        {
            Verdict::Undecided
        }
        None => Verdict::Text,
    }
}

fn without_lead(mut bytes: &[u8]) -> &[u8] {
    while let [first, rest @ ..] = bytes
        && PUNCTUATION.contains(first)
    {
        let language = &FENCE_LANGUAGE[..FENCE_LANGUAGE.len().min(rest.len())];
        bytes = rest.strip_prefix(language).filter(|_| *first == b'`').unwrap_or(rest);
    }
    bytes
}
