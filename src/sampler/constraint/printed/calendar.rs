//! The names of months, days and time zones.

/// In English, German, French, Spanish, Italian, Portuguese, Dutch, Malay and Indonesian. The
/// first is the English name.
const MONTHS: [&str; 12] = [
    "january jan januar jänner janvier janv enero ene gennaio gen janeiro januari",
    "february feb februar février févr fév febrero febbraio fevereiro fev februari",
    "march mar märz mär mrz mars marzo março maart mrt mac maret",
    "april apr avril avr abril abr aprile",
    "may mai mayo maggio mag maio mei",
    "june jun juni juin junio giugno giu junho",
    "july jul juli juillet juil julio luglio lug julho julai",
    "august aug août agosto ago augustus ogos agustus",
    "september sep sept septembre septiembre settembre set setembro",
    "october oct oktober okt octobre octubre ottobre ott outubro out",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre déc diciembre dic dicembre dezembro disember desember dis des",
];

pub(super) const WEEKDAY: &str = "(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|wed|thu|thurs?|fri|sat|sun\
    |(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche\
    |lunes|miércoles|jueves|viernes|sábado|domingo)";

/// Only names that have one meaning: `CST` and `IST` have several.
const ZONES: [(&str, &str); 17] = [
    ("Z", "Z"),
    ("UTC", "Z"),
    ("GMT", "Z"),
    ("CET", "+01:00"),
    ("MEZ", "+01:00"),
    ("CEST", "+02:00"),
    ("MESZ", "+02:00"),
    ("EET", "+02:00"),
    ("EEST", "+03:00"),
    ("SGT", "+08:00"),
    ("JST", "+09:00"),
    ("EST", "-05:00"),
    ("EDT", "-04:00"),
    ("MST", "-07:00"),
    ("MDT", "-06:00"),
    ("PST", "-08:00"),
    ("PDT", "-07:00"),
];

/// A pattern for the name of any month.
pub(super) fn any_month() -> String {
    format!("(?:{})", MONTHS.join(" ").replace(' ', "|"))
}

/// A pattern for the English names of these months, whole or in three letters.
pub(super) fn english(months: &[usize]) -> String {
    let names = months.iter().filter_map(|month| MONTHS[month - 1].split(' ').next());
    let names = names.map(|name| format!("{name}|{}", &name[..3]));
    format!("(?:{})", Vec::from_iter(names).join("|"))
}

pub(super) fn month(word: &str) -> Option<u32> {
    let word = word.to_lowercase();
    (1..)
        .zip(MONTHS)
        .find(|(_, names)| names.split(' ').any(|name| name == word))
        .map(|(month, _)| month)
}

pub(super) fn zone(name: &str) -> Option<&'static str> {
    ZONES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, offset)| offset)
}
