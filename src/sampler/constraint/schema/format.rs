//! What each `format` allows.

use llguidance::derivre::RegexAst;

use super::pattern::whole;
use crate::sampler::constraint::printed::Moment;

/// Formats that say how a string is stored or shown, and allow any text.
const ANNOTATIONS: [&str; 16] = [
    "binary",
    "color",
    "decimal",
    "directory-path",
    "double",
    "file-path",
    "float",
    "html",
    "int32",
    "int64",
    "markdown",
    "password",
    "path",
    "string",
    "text",
    "textarea",
];

const OCTET: &str = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const LABEL: &str = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
const URI_CHARACTER: &str = "(?:[a-zA-Z0-9._~!$&'()*+,;=-]|%[0-9a-fA-F]{2})";

pub(super) enum Format {
    AnyText,
    Only(RegexAst),
}

/// `None` for a format that is not known. With `is_local`, a time needs no zone.
pub(super) fn named(name: &str, is_local: bool) -> Option<Format> {
    let regex = match name {
        _ if ANNOTATIONS.contains(&name) => return Some(Format::AnyText),
        "date" => date(),
        "time" => time(is_local),
        "date-time" => {
            format!("{}{}{}", date(), if is_local { "T" } else { "[Tt]" }, time(is_local))
        }
        "duration" => duration(),
        "email" | "idn-email" => email(),
        "name-email" => format!("{0}|[a-zA-Z0-9_ ]+ <{0}>", email()),
        "hostname" | "idn-hostname" => {
            let parts = [&hostname(), ".{1,253}"].map(whole);
            return Some(Format::Only(RegexAst::And(parts.into())));
        }
        "ipv4" => ipv4(),
        "ipv6" => ipv6(),
        "ipvanyaddress" => format!("{}|{}", ipv4(), ipv6()),
        "uuid" | "guid" => uuid("[0-9a-fA-F]", "[0-9a-fA-F]"),
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => {
            uuid(&name[4..], "[89abAB]")
        }
        "uri" | "url" | "iri" | "multi-host-uri" => uri(),
        "uri-reference" | "iri-reference" => {
            let path = format!("(?:{URI_CHARACTER}|@)*(?:/(?:{URI_CHARACTER}|[:@])+)*/?");
            format!("{}|{path}{}", uri(), query_and_fragment())
        }
        "json-pointer" => "(?:/(?:[^~/]|~[01])*)*".into(),
        "base64" | "byte" => base64("A-Za-z0-9+/"),
        "base64url" => base64("A-Za-z0-9_-"),
        _ => return None,
    };
    Some(Format::Only(whole(&regex)))
}

pub(super) fn moment(name: &str) -> Option<Moment> {
    match name {
        "date" => Some(Moment::Date),
        "time" => Some(Moment::Time),
        "date-time" => Some(Moment::DateTime),
        _ => None,
    }
}

fn date() -> String {
    let year = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
    let by_four = "(?:0[48]|[2468][048]|[13579][26])";
    let day = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31";
    format!("(?:{year}-(?:{day})|(?:[0-9]{{2}}{by_four}|{by_four}00)-02-29)")
}

fn time(is_local: bool) -> String {
    let minute = "(?:[01][0-9]|2[0-3]):[0-5][0-9]";
    if is_local {
        format!(r"{minute}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:Z|[+-]{minute})?")
    } else {
        format!(r"{minute}:[0-5][0-9](?:\.[0-9]+)?(?:[Zz]|[+-]{minute})")
    }
}

/// ISO 8601, in which any part may be left out, and seconds may have a fraction.
fn duration() -> String {
    let run = |[a, b, c]: [&str; 3]| {
        format!("(?:[0-9]+{a}(?:[0-9]+{b})?(?:[0-9]+{c})?|[0-9]+{b}(?:[0-9]+{c})?|[0-9]+{c})")
    };
    let (date, time) = (run(["Y", "M", "D"]), run(["H", "M", r"(?:\.[0-9]+)?S"]));
    format!("P(?:{date}(?:T{time})?|T{time}|[0-9]+W)")
}

fn email() -> String {
    let atom = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
    format!(r"{atom}(?:\.{atom})*@(?:{LABEL}(?:\.{LABEL})+|\[{}\])", ipv4())
}

fn hostname() -> String {
    format!(r"{LABEL}(?:\.{LABEL})*")
}

fn ipv4() -> String {
    format!(r"{OCTET}(?:\.{OCTET}){{3}}")
}

/// Eight groups, or `::` with at most seven around it.
fn ipv6() -> String {
    let group = "[0-9a-fA-F]{1,4}";
    let shortened = (0..=7).map(|before: usize| {
        let head = vec![group; before].join(":");
        match 6_usize.checked_sub(before) {
            Some(more) => format!("{head}::(?:{group}(?::{group}){{0,{more}}})?"),
            None => format!("{head}::"),
        }
    });
    format!("(?:{group}(?::{group}){{7}}|{})", Vec::from_iter(shortened).join("|"))
}

fn uuid(version: &str, variant: &str) -> String {
    format!("X{{8}}-X{{4}}-{version}X{{3}}-{variant}X{{3}}-X{{12}}").replace('X', "[0-9a-fA-F]")
}

/// RFC 3986.
fn uri() -> String {
    let segment = format!("(?:{URI_CHARACTER}|[:@])");
    let host = format!(r"(?:\[{}\]|{URI_CHARACTER}*)", ipv6());
    let authority = format!("(?:(?:{URI_CHARACTER}|:)*@)?{host}(?::[0-9]*)?");
    let path = format!("(?://{authority}(?:/{segment}*)*|/?(?:{segment}+(?:/{segment}*)*)?)");
    format!("[a-zA-Z][a-zA-Z0-9+.-]*:{path}{}", query_and_fragment())
}

fn query_and_fragment() -> String {
    format!(r"(?:\?{0}*)?(?:#{0}*)?", format_args!("(?:{URI_CHARACTER}|[:@/?])"))
}

fn base64(digits: &str) -> String {
    format!("(?:[{digits}]{{4}})*(?:[{digits}]{{2}}==|[{digits}]{{3}}=)?")
}
