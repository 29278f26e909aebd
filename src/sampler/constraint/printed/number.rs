//! Numbers as they are printed: with separators, signs, brackets, a currency, a unit or a scale.

use std::sync::LazyLock;

use llguidance::derivre::RegexAst;
use regex::Regex;

use super::scale::{TWO_WAYS, is_currency, scale_of};
use super::{Conversion, Refusal, compiled, warning};
use crate::error::Result;
use crate::sampler::constraint::automata::{Automata, Automaton};
use crate::sampler::constraint::schema::{Numeral, Range, json};
use crate::sampler::constraint::transcript::Remark;

/// Digits in a row, before and after a separator, unless a schema's own numbers have more.
pub(in crate::sampler::constraint) const MOST_DIGITS: usize = 40;
const MOST_DECIMALS: usize = 20;

const SPACE: &str = "[ \u{a0}\u{2009}\u{202f}]";
const SYMBOL: &str = "[$¢-¥฿₠-⃀￥]";
const MINUS: &str = "[-−–—‑－]";
const DASHES: [char; 6] = ['-', '−', '–', '—', '‑', '－'];
const DIGITS: &str = "[.,]?[0-9]+(?:[.,'’ \u{a0}\u{2009}\u{202f}][0-9]+)*";
const EXPONENT: &str = "[eE][-+]?[0-9]{1,3}";
/// The rest of a range, a fraction, a power or a time.
const SEQUEL: &str = "(?:[-–/:^]| [-–] | to )[0-9]+(?:[.,:/-][0-9]+)*";

static PARTS: LazyLock<Regex> =
    LazyLock::new(|| compiled(&format!("^([^0-9]*?)({DIGITS})({EXPONENT})?({SEQUEL})?(.*)$")));

/// The printed forms of the numbers of one shape.
pub(in crate::sampler::constraint) struct Forms {
    pub automaton: Automaton,
    most_digits: usize,
    most_decimals: usize,
}

/// A printed number, read.
pub(in crate::sampler::constraint) struct Reading {
    pub conversion: Conversion,
    /// Its digits and its sign were those of a JSON number already.
    pub is_plain: bool,
    /// Its last groups of digits fit no number, and are left out.
    pub is_cut: bool,
    /// With the zeros that were printed in front.
    pub padded: String,
    /// Its digits, if spaces set them in groups that no amount has, as on a card.
    pub joined: Option<String>,
}

impl Forms {
    pub fn new(range: &Range, automata: &mut Automata) -> Result<Self> {
        Ok(Self {
            automaton: automata.named("printed number", || RegexAst::Regex(grammar()))?,
            most_digits: MOST_DIGITS.max(range.digits_needed() + 1),
            most_decimals: MOST_DECIMALS.max(range.decimals_needed() + 1),
        })
    }

    /// Whether `text`, which ends in a digit, has more of them than any number needs.
    pub fn is_too_long(&self, text: &[u8]) -> bool {
        let all = text.iter().filter(|byte| byte.is_ascii_digit()).count();
        let last = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        all > self.most_digits + self.most_decimals
            || last > if all > last { self.most_decimals } else { self.most_digits }
    }
}

fn grammar() -> String {
    let currency =
        format!(r"(?:(?:[A-Z]{{1,3}}{SYMBOL}?|{SYMBOL}|(?:Rs|Rp|kr|Fr)\.?|zł|[#~≈]){SPACE}?)");
    let sign = format!(r"(?:(?:\+|{MINUS}){SPACE}?)");
    let word = r"[A-Za-z%$[^\x00-\x7F\s−–—‑－’]][A-Za-z%$/[^\x00-\x7F\s−–—‑－’]]{0,15}";
    let unit = format!(r"(?:(?:{SPACE}{{1,2}}|-)?{word}(?:\.?{SPACE}{word}){{0,2}}| \({word}\)?)");
    let figure = format!("{DIGITS}(?:{EXPONENT})?");
    let signed =
        format!("(?:{sign}?{currency}?|{currency}{sign}){figure}(?:{SEQUEL}|[.,]?{MINUS})?{unit}?");
    let bracketed = format!(r"(?:\({currency}?|{currency}\(){MINUS}?{figure}{unit}?\){unit}?");
    let dashed = format!("{sign}?{currency}?{figure} {MINUS}(?: {word})?");
    let refunded = format!("{figure}{SPACE}?(?:{SYMBOL}|%|[A-Z]{{3}}){MINUS}(?:{word})?");
    format!("{signed}|{bracketed}|{dashed}|{refunded}")
}

/// Whether a model that is being led may go on with `byte`, which the printed forms allow. It is
/// led to plain digits that `range` has, and to no ornament but a currency sign.
pub(in crate::sampler::constraint) fn leads_to(before: &[u8], byte: u8, range: &Range) -> bool {
    let start = before.iter().position(|byte| byte.is_ascii_digit() || *byte == b'-');
    let numeral = String::from_utf8_lossy(&before[start.unwrap_or(before.len())..]);
    let stays_in_range = || range.has_numeral_starting(&format!("{numeral}{}", byte as char));
    let has_digits = before.iter().any(u8::is_ascii_digit);
    match byte {
        b'0'..=b'9' if range.has_numeral_starting(&numeral) => stays_in_range(),
        b'0'..=b'9' => {
            !has_digits || before.last().is_some_and(|last| b"0123456789.,+-".contains(last))
        }
        b'.' => has_digits && stays_in_range(),
        b'-' => before.is_empty() && stays_in_range(),
        // `$`, and the first bytes of `£`, `¥` and `€`.
        b'$' | 0xC2 | 0xE2 => before.is_empty(),
        b' ' => !has_digits,
        _ => matches!(byte, b')' | 0x80..=0xBF),
    }
}

/// The first digits of `text`, if nothing comes after them.
pub(in crate::sampler::constraint) fn leading_digits(text: &[u8]) -> Option<&[u8]> {
    let digits =
        &text[text.iter().position(|byte| byte.is_ascii_digit() || b".,".contains(byte))?..];
    digits.iter().all(u8::is_ascii_digit).then_some(digits)
}

/// The ways to write a number that a pattern might ask for: with or without the zeros in front,
/// with more or fewer at the end, and with either decimal mark.
pub(in crate::sampler::constraint) fn spellings(reading: &Reading) -> Vec<String> {
    let mut spellings = Vec::new();
    for text in [&reading.padded, &reading.conversion.text] {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let least = fraction.trim_end_matches('0');
        let widths = [fraction.len()].into_iter().chain(least.len()..=MOST_DECIMALS);
        for fraction in widths.map(|width| format!("{least:0<width$}")) {
            let marks = if fraction.is_empty() { &[""][..] } else { &[".", ","] };
            spellings.extend(marks.iter().map(|mark| format!("{whole}{mark}{fraction}")));
        }
    }
    spellings
}

/// `text` is in one of the printed forms. An integer has no use for `1.234` as a fraction.
pub(in crate::sampler::constraint) fn read(
    text: &str,
    is_integer: bool,
) -> Result<Reading, Refusal> {
    const UNREADABLE: Refusal = "is not a number; ask for a string to get it as it is printed";
    let parts = PARTS.captures(text).ok_or(UNREADABLE)?;
    let [head, mut figure, exponent, sequel, tail] =
        [1, 2, 3, 4, 5].map(|at| parts.get(at).map_or("", |m| m.as_str()));
    if head.ends_with(char::is_lowercase) {
        // The stop of `Rs.500`.
        figure = figure.trim_start_matches('.');
    }
    let mut remarks = Vec::new();
    let scale = scale_of(head, figure, tail, &mut remarks)?;
    let is_integer = is_integer && scale.is_none();
    // `1.234,-` has no cents, and nor has a price that is asked for as an integer.
    let has_no_cents = tail.starts_with(['.', ',']) && tail[1..].starts_with(DASHES);
    let is_price = head.contains(char::is_alphabetic) || text.contains(is_currency);
    let is_whole = has_no_cents || is_integer && is_price;
    let keeps_point = !is_whole && (!is_integer || figure.ends_with(".000"));
    let digits = Digits::of(figure, keeps_point);
    if tail
        .strip_prefix(char::is_whitespace)
        .is_some_and(|rest| rest.trim_matches(DASHES).is_empty())
    {
        return Err(TWO_WAYS);
    }
    let after_dash = tail.strip_prefix(DASHES).filter(|rest| {
        // `12.50-A` is a refund with its tax code, and `5-year` has a hyphen.
        !rest.starts_with(char::is_alphabetic)
            || !digits.fraction.is_empty() && !rest.contains(char::is_lowercase)
    });
    let is_accounted =
        head.contains('(') || after_dash.is_some() || !has_no_cents && tail.ends_with(DASHES);
    let sign = if head.contains(DASHES) || is_accounted { "-" } else { "" };

    let point = if digits.fraction.is_empty() { "" } else { "." };
    let padded = format!("{sign}{}{point}{}{exponent}", digits.whole, digits.fraction);
    let whole = Some(digits.whole.trim_start_matches('0')).filter(|whole| !whole.is_empty());
    let mut spelling =
        format!("{sign}{}{point}{}{exponent}", whole.unwrap_or("0"), digits.fraction);
    if let Some(scale) = &scale {
        spelling =
            (json::number(&spelling).ok_or(UNREADABLE)? * scale).normalized().to_plain_string();
    }

    if digits.is_cut || !sequel.is_empty() {
        let message = format!(
            "the model wrote {text:?}, which is more than one number; the first is {spelling}"
        );
        remarks.push(Remark::Warning(warning("value_cut", message)));
    } else if let Some(other) = digits.other_reading.as_ref().filter(|_| !has_no_cents) {
        let message =
            format!("{text:?} is read as {spelling}, but its digits could mean {sign}{other}");
        // These currencies mostly go with a decimal comma.
        let has_comma = |currency: &&str| head.contains(currency) || tail.trim() == *currency;
        let is_suggested = figure.contains('.')
            && (is_integer || ["€", "EUR", "kr", "zł", "Kč", "Rp", "R$"].iter().any(has_comma));
        let remark = if is_suggested { Remark::Warning } else { Remark::WarningBesideDecimalComma };
        remarks.push(remark(warning("ambiguous_number", message)));
    }
    remarks.extend(digits.has_decimal_comma.then_some(Remark::DecimalComma));
    Ok(Reading {
        is_plain: scale.is_none()
            && !is_accounted
            && (digits.is_cut
                || Numeral::parse(figure).is_some()
                || !figure.contains(|c: char| !c.is_ascii_digit())),
        is_cut: digits.is_cut,
        joined: (digits.is_cut
            && text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || c == '+'))
        .then(|| text.split_whitespace().collect()),
        padded: if scale.is_some() { spelling.clone() } else { padded },
        conversion: Conversion { text: spelling, remarks },
    })
}

/// Groups of digits, without their separators.
struct Digits {
    whole: String,
    fraction: String,
    has_decimal_comma: bool,
    /// What `1.234` or `1,234` is with the other decimal mark.
    other_reading: Option<String>,
    /// The last groups fit no number, and are left out.
    is_cut: bool,
}

impl Digits {
    /// With `keeps_point`, `1.234` is a fraction.
    fn of(figure: &str, keeps_point: bool) -> Self {
        let groups = Vec::from_iter(figure.split(|c: char| !c.is_ascii_digit()));
        let marks = Vec::from_iter(figure.chars().filter(|c| !c.is_ascii_digit()));
        let longest = (1..=groups.len()).rev().find_map(|count| {
            let digits = Self::of_groups(&groups[..count], &marks[..count - 1], keeps_point)?;
            Some(Self { is_cut: count < groups.len(), ..digits })
        });
        longest.expect("one group is a number")
    }

    fn of_groups(groups: &[&str], marks: &[char], keeps_point: bool) -> Option<Self> {
        let (last, earlier) = groups.split_last()?;
        let is_thousands = are_thousands(groups, marks);
        let mark = marks.last().copied();
        let is_fraction = matches!(mark, Some('.' | ','))
            && are_thousands(earlier, &marks[..marks.len() - 1])
            // Scanned text often has one mark for both, as in `3,730,95`.
            && (marks.len() == 1 || marks[0] != mark? || last.len() == 2);
        let is_either = is_thousands && is_fraction;
        let keeps_json_meaning = mark == Some('.') && keeps_point;
        let (whole, fraction) = match (is_thousands, is_fraction) {
            (false, false) => return None,
            (true, _) if !(is_either && keeps_json_meaning) => (groups.concat(), ""),
            _ => (earlier.concat(), *last),
        };
        let other = || if fraction.is_empty() { groups.join(".") } else { groups.concat() };
        Some(Self {
            other_reading: is_either.then(other),
            has_decimal_comma: !fraction.is_empty() && mark == Some(','),
            whole,
            fraction: fraction.into(),
            is_cut: false,
        })
    }
}

/// Whether the groups are one whole number: in threes, or in twos and a three as in India.
fn are_thousands(groups: &[&str], marks: &[char]) -> bool {
    let [first, middle @ .., last] = groups else { return true };
    let is_in = |size: usize| first.len() <= size && middle.iter().all(|group| group.len() == size);
    marks.iter().all(|mark| *mark == marks[0] || mark.is_whitespace() && marks[0].is_whitespace())
        && first.starts_with(|digit| digit != '0')
        && last.len() == 3
        && (is_in(3) || marks[0] == ',' && is_in(2))
}
