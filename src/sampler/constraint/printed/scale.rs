//! Words and letters that multiply a number, told apart from units and tax codes.

use bigdecimal::BigDecimal;

use super::{Refusal, warning};
use crate::sampler::constraint::transcript::Remark;

pub(super) const TWO_WAYS: Refusal =
    "has a sign or a scale that is not clear; ask for a string to get it as it is printed";

/// In lower case.
const SCALES: [(&str, u64); 10] = [
    ("dozen dozens", 12),
    ("hundred hundreds 百", 100),
    (
        "thousand thousands tausend tsd tusen mille mila duizend ribu тыс teur keur kusd tchf tkr 千 천",
        1_000,
    ),
    ("万 萬 만", 10_000),
    ("lakh lakhs lac lacs", 100_000),
    (
        "million millions millionen mio mn mln mill millón millones milione milioni milhão milhões \
         miljoen miljoner juta млн meur musd msek mkr 百万",
        1_000_000,
    ),
    ("crore crores 千万", 10_000_000),
    ("亿 億 억", 100_000_000),
    (
        "billion billions bn bln milliard milliards milliarde milliarden mrd md mld miliar miliardi \
         miljard miljarder млрд",
        1_000_000_000,
    ),
    ("trillion trillions tn trn billionen 兆", 1_000_000_000_000),
];
/// These mean one thing in one ledger or language, and another in the next.
const UNCLEAR: [&str; 6] = ["cr", "dr", "credit", "debit", "mil", "bil"];
/// A word that starts so is a scale, even if it is not among those that we can convert.
const STEMS: [&str; 17] = [
    "million",
    "millón",
    "milion",
    "miljo",
    "milja",
    "milia",
    "milyo",
    "milya",
    "billion",
    "bilh",
    "trili",
    "quintilli",
    "billo",
    "trilli",
    "quadrilli",
    "тысяч",
    "милли",
];
/// Units that start with the sign of a scale, as "kilogram" does.
const PREFIXED_UNITS: [&str; 8] = ["千克", "千米", "千瓦", "千卡", "千焦", "百分", "百帕", "兆瓦"];

pub(in crate::sampler::constraint) fn is_scale_word(word: &str) -> bool {
    factor_of(word).is_some()
}

/// What the text around a `figure` multiplies it by.
pub(super) fn scale_of(
    head: &str,
    figure: &str,
    tail: &str,
    remarks: &mut Vec<Remark>,
) -> Result<Option<BigDecimal>, Refusal> {
    let mut factors = Vec::from_iter(of_letter(head, figure, tail, remarks));
    for word in words(head).chain(words(tail)) {
        let (lower, factor) = (word.to_lowercase(), factor_of(word));
        let is_unit = lower.starts_with("миллим")
            || lower.starts_with("миллил")
            || lower.starts_with("миллиг");
        if UNCLEAR.contains(&lower.as_str())
            || factor.is_none() && !is_unit && STEMS.iter().any(|stem| lower.starts_with(stem))
        {
            return Err(TWO_WAYS);
        }
        factors.extend(factor);
    }
    // As in `T€ 5` and `1½`.
    let is_scaled_currency = ["T€", "K€", "M€", "K$", "M$"]
        .iter()
        .any(|sign| head.contains(sign) || *sign == "T€" && tail.contains(sign));
    if is_scaled_currency || tail.trim_start().starts_with(|c| matches!(c, '¼'..='¾' | '⅐'..='⅞'))
    {
        return Err(TWO_WAYS);
    }
    Ok(factors.into_iter().map(BigDecimal::from).reduce(|a, b| a * b))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn factor_of(word: &str) -> Option<u64> {
    let word = word.to_lowercase();
    // Chinese, Japanese and Korean put no space between a scale and a currency.
    let is_named = |name: &str| word == name || name >= "一" && word.starts_with(name);
    let (_, factor) = SCALES.iter().rev().find(|(names, _)| names.split(' ').any(is_named))?;
    (!PREFIXED_UNITS.iter().any(|unit| word.starts_with(unit))).then_some(*factor)
}

/// One letter may be a scale (`$5m`), a unit (`5 m`), or a receipt's tax code (`1,99 B`).
fn of_letter(head: &str, figure: &str, tail: &str, remarks: &mut Vec<Remark>) -> Option<u64> {
    let tail = tail.strip_prefix(')').unwrap_or(tail);
    let letter = words(tail).next().filter(|word| tail.trim_start().starts_with(word))?;
    let is_attached = tail.starts_with(letter);
    let follows_currency = head.contains(|c: char| c.is_alphabetic() || is_currency(c));
    let is_code = |word: &str| ["EUR", "USD", "GBP", "CHF"].contains(&word);
    let is_money = follows_currency || tail.contains(is_currency) || words(tail).any(is_code);
    let has_cents = figure.rsplit_once(['.', ',']).is_some_and(|(_, fraction)| fraction.len() == 2);
    let (factor, is_scale, is_clear) = match letter {
        "k" | "K" => (1_000, true, is_attached || is_money),
        "M" => (1_000_000, true, is_attached || is_money),
        "m" => (1_000_000, is_money, is_attached == is_money),
        "MM" | "mm" if follows_currency => (1_000_000, is_attached, is_attached),
        "B" | "b" => (
            1_000_000_000,
            follows_currency && (is_attached || !has_cents),
            follows_currency && !has_cents,
        ),
        "T" if follows_currency => (1_000_000_000_000, !has_cents, !has_cents),
        _ => return None,
    };
    if !is_clear {
        let (taken, other) =
            if is_scale { ("scale", "unit or a code") } else { ("unit or a code", "scale") };
        let message =
            format!("the {letter:?} after {figure} is read as a {taken}, but could be a {other}");
        remarks.push(Remark::Warning(warning("ambiguous_number", message)));
    }
    is_scale.then_some(factor)
}

pub(in crate::sampler::constraint) fn is_currency(c: char) -> bool {
    matches!(c, '$' | '¢'..='¥' | '₠'..='⃀')
}
