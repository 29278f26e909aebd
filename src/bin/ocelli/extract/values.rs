//! The parts of a JSON value, with their numbers unrounded, and when two of them are the same.

use std::sync::LazyLock;

use bigdecimal::BigDecimal;
use indexmap::IndexMap;
use regex::Regex;
use serde_json::value::RawValue;
use unicode_normalization::UnicodeNormalization;

/// Anything deeper is compared as one piece.
const DEEPEST: usize = 32;

/// A part that has no parts.
pub struct Leaf<'a> {
    /// Its pointer, with `*` for each place in a list.
    pub column: String,
    pub json: &'a str,
}

/// By their JSON Pointers.
pub type Leaves<'a> = IndexMap<String, Leaf<'a>>;

pub fn leaves(value: &RawValue) -> Leaves<'_> {
    let mut found = Leaves::new();
    collect(value, String::new(), String::new(), 0, &mut found);
    found
}

fn collect<'a>(
    value: &'a RawValue,
    pointer: String,
    column: String,
    depth: usize,
    found: &mut Leaves<'a>,
) {
    let json = value.get();
    if depth < DEEPEST
        && let Some(members) = members(value)
    {
        for (name, member) in members {
            let step = name.replace('~', "~0").replace('/', "~1");
            collect(
                member,
                format!("{pointer}/{step}"),
                format!("{column}/{step}"),
                depth + 1,
                found,
            );
        }
    } else if depth < DEEPEST
        && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json)
    {
        for (index, item) in items.into_iter().enumerate() {
            collect(item, format!("{pointer}/{index}"), format!("{column}/*"), depth + 1, found);
        }
    } else {
        found.insert(pointer, Leaf { column, json });
    }
}

fn members(value: &RawValue) -> Option<IndexMap<String, &RawValue>> {
    serde_json::from_str(value.get()).ok()
}

fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// The pointer may lead only through objects.
pub fn value_at<'a>(value: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    steps(pointer).try_fold(value, |value, step| members(value)?.get(&step).copied())
}

/// `/a/b` is `a.b`.
pub fn dotted(pointer: &str) -> String {
    if pointer.is_empty() { "value".into() } else { Vec::from_iter(steps(pointer)).join(".") }
}

/// Whether it points to `whole` or to a part of it.
pub fn is_within(pointer: &str, whole: &str) -> bool {
    pointer.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Of two leaves' JSON.
pub fn are_same(a: &str, b: &str) -> bool {
    match [a, b].map(|json| serde_json::from_str::<String>(json).ok()) {
        [Some(a), Some(b)] => gist(&a) == gist(&b),
        [text_a, text_b] => {
            let [x, y] =
                [text_a.as_deref().unwrap_or(a), text_b.as_deref().unwrap_or(b)].map(number);
            a == b || x.is_some() && x == y
        }
    }
}

fn number(text: &str) -> Option<BigDecimal> {
    // The bounds keep the arithmetic quick.
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,100})?(?:[eE][-+]?[0-9]{1,3})?$")
            .expect("a fixed pattern")
    });
    NUMBER.find(text.trim())?.as_str().parse().ok()
}

/// Without case, spacing and punctuation, but for the marks that give digits their value.
fn gist(text: &str) -> String {
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\s\p{P}]").expect("a fixed pattern"));
    static AMOUNT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\p{Sc}?\.?\d").expect("a fixed pattern"));
    let text =
        text.to_uppercase().to_lowercase().replace(['−', '–'], "-").nfc().collect::<String>();
    let gist = MARK.replace_all(&text, |found: &regex::Captures<'_>| {
        let mark = found.get_match();
        let (before, after) = (&text[..mark.start()], &text[mark.end()..]);
        let leads_digit = after.starts_with(char::is_numeric);
        let counts = match mark.as_str() {
            "-" => !before.ends_with(char::is_alphanumeric) && AMOUNT.is_match(after),
            "." => leads_digit && !before.ends_with(char::is_alphabetic),
            "," | "/" | ":" => leads_digit && before.ends_with(char::is_numeric),
            _ => false,
        };
        if counts { mark.as_str().to_owned() } else { String::new() }
    });
    // Marks alone are all that there is to compare.
    if gist.is_empty() { text.trim().into() } else { gist.into() }
}
