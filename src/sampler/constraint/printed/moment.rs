//! Dates and times as they are printed, and their ISO forms.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use llguidance::derivre::RegexAst;
use regex::Regex;

use super::{Conversion, DateOrder, Refusal, calendar, compiled, warning};
use crate::error::Result;
use crate::sampler::constraint::automata::{Automata, Automaton};
use crate::sampler::constraint::transcript::Remark;

/// As in POSIX, a two-digit year from this one on is in the 1900s.
const FIRST_YEAR_OF_LAST_CENTURY: u32 = 69;

const NO_SUCH_DATE: Refusal =
    "is not a date in the calendar; ask for a plain string to get it as it is printed";
const NO_SUCH_TIME: Refusal =
    "is not a time of day; ask for a plain string to get it as it is printed";

const GAP: &str = "[ \u{a0}\u{202f}]{0,2}";
const HALF: &str = "[ \u{a0}\u{202f}]{0,2}[ap]\\.?m\\.?";
const BETWEEN: &str = "(?:T|,?  ?|,? (?:at|um|à|-|@) )";

static CLOCK: LazyLock<Regex> = LazyLock::new(|| clock_parts(":"));
/// Where no date stands beside it, `14.30` and `14h30` are times too.
static LONE_CLOCK: LazyLock<Regex> = LazyLock::new(|| clock_parts("[:.h]"));
static WORD: LazyLock<Regex> = LazyLock::new(|| compiled(r"[0-9]+|[^0-9 -@]+"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sampler::constraint) enum Moment {
    Date,
    Time,
    DateTime,
}

impl Moment {
    /// The forms that a model may write of its own accord, whether or not the calendar has them.
    pub fn common(self, automata: &mut Automata) -> Result<Automaton> {
        automata.named(&format!("common {self:?}"), || {
            let (date, time) = (common_date(), common_time(":"));
            RegexAst::Regex(match self {
                Self::Date => format!("(?i:(?:{time}{BETWEEN})?{date})"),
                Self::Time => format!("(?i:{date}{BETWEEN}{time}|{})", common_time("[:.h]")),
                Self::DateTime => {
                    let iso_minutes = "T[0-9]{2}:[0-9]{2}-[0-9]{2}(?::?[0-9]{2})?";
                    format!("(?i:{date}(?:{BETWEEN}{time}|{iso_minutes})?|{time}{BETWEEN}{date})")
                }
            })
        })
    }

    /// The forms that a model may be led through. Each of them converts.
    pub fn sound(self, automata: &mut Automata) -> Result<Automaton> {
        automata.named(&format!("sound {self:?}"), || {
            let time = "(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9])?";
            RegexAst::Regex(match self {
                Self::Date => sound_date(),
                Self::Time => time.into(),
                Self::DateTime => format!("{}[T ]{time}", sound_date()),
            })
        })
    }

    /// What a pattern of digits and punctuation asks for, if that is an ISO form.
    pub fn spelt_by(pattern: Automaton, automata: &mut Automata) -> Option<Self> {
        let samples = [
            (Self::Date, "2024-10-18"),
            (Self::Time, "14:30"),
            (Self::Time, "14:30:05"),
            (Self::DateTime, "2024-10-18T14:30:05"),
            (Self::DateTime, "2024-10-18T14:30:05Z"),
        ];
        let is_any_run = ["12-345-6", "1:2:3:4"].iter().any(|text| automata.matches(pattern, text));
        let found = samples.into_iter().find(|(_, text)| automata.matches(pattern, text));
        found.filter(|_| !is_any_run).map(|(kind, _)| kind)
    }

    /// `text` is in one of the common forms. `order` is the caller's, or that of earlier dates.
    pub fn read(self, text: &str, order: Option<DateOrder>) -> Result<Conversion, Refusal> {
        let mut remarks = Vec::new();
        // In capitals, `OCT` and `SAT` look like zones.
        let text = &*WORD.replace_all(text, |word: &regex::Captures<'_>| {
            let is_name = calendar::month(&word[0]).is_some() || &word[0] == "SAT";
            if is_name { word[0].to_lowercase() } else { word[0].into() }
        });
        let has_all_digits = |clock: &regex::Captures<'_>| {
            !text.replacen(&clock[0], "", 1).contains(char::is_numeric)
        };
        let lone =
            LONE_CLOCK.captures(text).filter(|clock| self == Self::Time && has_all_digits(clock));
        let clock = lone.or_else(|| CLOCK.captures(text));
        let rest =
            clock.as_ref().map_or_else(|| text.into(), |clock| text.replacen(&clock[0], " ", 1));
        let time = clock
            .filter(|_| self != Self::Date)
            .map(|clock| time(&clock, &mut remarks))
            .transpose()?;
        let spelling = match (self, time) {
            (Self::Time, time) => time.ok_or(NO_SUCH_TIME)?,
            (Self::Date, _) => date(&rest, order, &mut remarks)?.to_string(),
            (Self::DateTime, time) => {
                if time.is_none() {
                    let message = format!("{text:?} has no time of day, so it is read as midnight");
                    remarks.push(Remark::Warning(warning("value_incomplete", message)));
                }
                format!(
                    "{}T{}",
                    date(&rest, order, &mut remarks)?,
                    time.as_deref().unwrap_or("00:00:00")
                )
            }
        };
        Ok(Conversion { text: spelling, remarks })
    }
}

fn common_date() -> String {
    let (month, weekday) = (calendar::any_month(), calendar::WEEKDAY);
    let (small, year) = ("[0-9]{1,2}", "(?:[0-9]{4}|'?[0-9]{2})");
    let day = format!("{small}(?:st|nd|rd|th|er|º)?");
    let mark = "(?: ?[-/.] ?| )";
    let gap = r"(?:[-/.,]|[.,]? |\., | (?:of|de|del|-) )";
    let forms = [
        format!("[0-9]{{4}}{mark}{small}{mark}{small}"),
        format!("{small}{mark}{small}{mark}{year}"),
        format!("{day}{gap}?{month}{gap}?{year}"),
        format!("{month}{gap}?{day}{gap}{year}"),
        format!("[0-9]{{4}}{gap}?{month}{gap}?{day}"),
        format!("[0-9]{{4}} ?[年년] ?{small} ?[月월] ?{small} ?[日일]"),
        "[0-9]{6}(?:[0-9]{2})?".into(),
        // As in a log, where the hour must not be taken for a year.
        format!("(?:{day}{gap}?{month}|{month}{gap}?{day}),? {}(?: [0-9]{{4}})?", common_time(":")),
        // These have no day. They are here to be refused, so that their year is not taken for one.
        format!("(?:{month}{gap}?|{small}/)(?:19|20)[0-9]{{2}}"),
    ];
    format!(r"(?:{weekday}\.?,? )?(?:{})", forms.join("|"))
}

fn common_time(mark: &str) -> String {
    let offset = "[0-9]{1,2}(?::?[0-9]{2})?";
    let named = format!("(?: ?Z| ?(?:UTC|GMT)(?:[+-]{offset})?| (?-i:[A-Z]{{1,3}}[TZ])| Uhr| hrs)");
    let seconds =
        format!("{mark}[0-9]{{2}}(?:[.,][0-9]{{1,9}})?(?:{HALF})?(?:{named}| ?[+-]{offset})?");
    // Without seconds, `09:00-12:00` is a range and has no zone.
    let minutes = format!(r"(?:{HALF})?(?:{named}| ?\+{offset})?");
    format!("[0-9]{{1,2}}(?:{mark}[0-9]{{2}}(?:{seconds}|{minutes})|{HALF}{named}?)")
}

fn sound_date() -> String {
    let year = "(?:19|20)[0-9]{2}";
    let groups: [(&str, &[usize]); 3] = [
        ("(?:0?[1-9]|1[0-9]|2[0-8])", &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]),
        ("(?:29|30)", &[1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]),
        ("31", &[1, 3, 5, 7, 8, 10, 12]),
    ];
    let forms = groups.map(|(day, months)| {
        let numbers = months
            .iter()
            .map(|month| if *month < 10 { format!("0?{month}") } else { month.to_string() });
        let (month, name) =
            (format!("(?:{})", Vec::from_iter(numbers).join("|")), calendar::english(months));
        format!(
            "{year}-{month}-{day}|(?:{day}[-/.]{month}|{month}/{day})[-/.](?:{year}|[0-9]{{2}})\
             |{day}[- ](?i:{name})[- ]{year}|(?i:{name}) {day}, {year}"
        )
    });
    format!("(?:{})", forms.join("|"))
}

fn clock_parts(mark: &str) -> Regex {
    let digits =
        format!("(?<minute>{mark}[0-9]{{2}})(?<second>{mark}[0-9]{{2}})?(?<fraction>[.,][0-9]+)?");
    let half = format!(r"{GAP}(?<half>[ap])\.?m\b\.?");
    let zone = r"(?: ?(?<zone>z\b|utc|gmt|(?-i:[A-Z]{1,3}[TZ])\b))?(?: ?(?<offset>[+-][0-9:]+$))?";
    let lone_half = half.replace("<half>", "<lone_half>");
    compiled(&format!("(?i)(?<hour>[0-9]{{1,2}})(?:{digits}(?:{half})?|{lone_half}){zone}"))
}

fn time(clock: &regex::Captures<'_>, remarks: &mut Vec<Remark>) -> Result<String, Refusal> {
    let part = |name| clock.name(name).map(|found| found.as_str());
    let number = |text: &str| {
        text.trim_start_matches(|c: char| !c.is_ascii_digit()).parse::<i8>().unwrap_or(i8::MAX)
    };
    let [hour, minute, second] =
        ["hour", "minute", "second"].map(|name| part(name).map_or(0, number));
    let hour = match (part("half").or(part("lone_half")), hour) {
        (Some("a" | "A"), 12) => 0,
        (Some("a" | "A"), 13..) => return Err(NO_SUCH_TIME),
        (Some("p" | "P"), ..12) => hour + 12,
        _ => hour,
    };
    let time = Time::new(hour, minute, second, 0).map_err(|_| NO_SUCH_TIME)?;
    let fraction = part("fraction").unwrap_or_default().replace(',', ".");
    let zone = match (part("offset"), part("zone")) {
        (Some(offset), _) => {
            let digits = offset[1..].replace(':', "");
            let (hours, minutes) =
                digits.split_at(if digits.len() > 2 { digits.len() - 2 } else { digits.len() });
            let size = Time::new(
                number(hours),
                if minutes.is_empty() { 0 } else { number(minutes) },
                0,
                0,
            );
            format!("{}{}", &offset[..1], size.map_err(|_| NO_SUCH_TIME)?.strftime("%H:%M"))
        }
        (None, Some(name)) => calendar::zone(name).map(Into::into).unwrap_or_else(|| {
            let message =
                format!("the zone {name:?} has no one known offset, so the time has none");
            remarks.push(Remark::Warning(warning("value_cut", message)));
            String::new()
        }),
        (None, None) => String::new(),
    };
    Ok(format!("{time}{fraction}{zone}"))
}

fn date(text: &str, order: Option<DateOrder>, remarks: &mut Vec<Remark>) -> Result<Date, Refusal> {
    let words = Vec::from_iter(WORD.find_iter(text).map(|word| word.as_str()));
    let mut numbers =
        Vec::from_iter(words.iter().copied().filter(|word| word.as_bytes()[0].is_ascii_digit()));
    // An ordinal's ending may run into the month, as in `1stMay`.
    let month_in = |word: &&str| calendar::month(word).or_else(|| calendar::month(word.get(2..)?));
    let named = words.iter().rev().find_map(month_in).map(|month| month.to_string());
    let is_compact = matches!((&numbers[..], &named), ([all], None) if [6, 8].contains(&all.len()));
    if is_compact {
        let all = numbers[0];
        let is_iso = all.len() == 8
            && ["19", "20"].contains(&&all[..2])
            && civil(&all[..4], &all[4..6], &all[6..]).is_some();
        if all.len() == 6
            && ["19", "20"].contains(&&all[2..4])
            && civil(&all[2..], &all[..2], "1").is_some()
        {
            let message =
                format!("{all:?} is read as a whole date, but could be a month and a year");
            remarks.push(Remark::Warning(warning("ambiguous_date", message)));
        }
        let cuts = if is_iso { [4, 6] } else { [2, 4] };
        numbers = vec![&all[..cuts[0]], &all[cuts[0]..cuts[1]], &all[cuts[1]..]];
    }
    let found = match (&numbers[..], named.as_deref()) {
        (&[year, day], Some(month)) if year.len() == 4 => civil(year, month, day),
        (&[day, year], Some(month)) => civil(year, month, day),
        (&[year, month, day], None) if year.len() == 4 => civil(year, month, day),
        (&[first, second, year], None) => {
            let (dmy, mdy) = (civil(year, second, first), civil(year, first, second));
            let ymd = civil(first, second, year).filter(|_| first.len() == 2 && year.len() == 2);
            let mut warn = |taken: Date, other: Date| {
                let message = format!(
                    "{:?} is read as {taken}, but could be {other}; set date_order to say which comes first",
                    text.trim_matches([' ', ',', 'T'])
                );
                remarks.push(Remark::Warning(warning("ambiguous_date", message)));
                taken
            };
            match (dmy, mdy, order) {
                (Some(dmy), Some(mdy), None) if dmy != mdy => Some(warn(dmy, mdy)),
                (Some(_), Some(_), Some(DateOrder::Mdy)) => mdy,
                (Some(_), Some(_), _) => dmy,
                // `31/02/18` is no date, and is not to be taken for one in 2031.
                (None, None, _) => ymd.filter(|_| first > "31"),
                (only, other, _) => {
                    let taken = only.or(other);
                    // With dashes or with no marks, the year often comes first.
                    if let (Some(taken), Some(ymd), None) = (taken, ymd, order)
                        && (is_compact || text.contains('-'))
                        && taken != ymd
                    {
                        warn(taken, ymd);
                    }
                    remarks.push(Remark::DateOrder(if only.is_some() {
                        DateOrder::Dmy
                    } else {
                        DateOrder::Mdy
                    }));
                    taken
                }
            }
        }
        _ => None,
    };
    found.ok_or(NO_SUCH_DATE)
}

fn civil(year: &str, month: &str, day: &str) -> Option<Date> {
    let year = match (year.len(), year.parse::<u32>().ok()?) {
        (2, year @ FIRST_YEAR_OF_LAST_CENTURY..) => 1900 + year,
        (2, year) => 2000 + year,
        (4, year @ 1..) => year,
        _ => return None,
    };
    Date::new(year as i16, month.parse().ok()?, day.parse().ok()?).ok()
}
