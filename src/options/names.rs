//! What to say of a name that is not known.

use crate::error::{Error, error, shortened};

pub(crate) fn unknown(name: &str, known: &[&str]) -> Error {
    unknown_among("option", name, known)
}

pub(crate) fn unknown_among(kind: &str, name: &str, known: &[&str]) -> Error {
    let remedy = match near_miss(name, known) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => format!("the {kind}s are {}", known.join(", ")),
    };
    error!(InvalidArgument, "there is no {kind} {:?}; {remedy}", shortened(name))
}

/// The known name that `name` is a slip of the keyboard for, or spells in another case.
pub(crate) fn near_miss<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    let typed =
        Some(name).filter(|name| name.len() < 64).map(|name| Vec::from_iter(letters(name)))?;
    let slips = |&known: &&'a str| {
        // Short words that differ by a letter are other words: `step` and `stop`, `speed` and `seed`.
        let most = known.len() / 7;
        let is_close = letters(known).filter(|letter| !typed.contains(letter)).nth(most).is_none();
        let slips = is_close
            .then(|| strsim::generic_damerau_levenshtein(&typed, &Vec::from_iter(letters(known))));
        slips.filter(|&slips| slips <= most).map(|slips| (slips, known))
    };
    known.iter().filter_map(slips).min().map(|(_, known)| known)
}
