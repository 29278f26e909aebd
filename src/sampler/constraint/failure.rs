//! Turns llguidance's failures into errors that a caller can act on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Kind;
use crate::concurrency::threads::on_borrowed_stack;
use crate::error::{Error, Result, bail, error, shortened};

/// Runs llguidance, which recurses on its input and asserts rather than fails in places.
pub(in crate::sampler) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    on_borrowed_stack(|| {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
            bail!(InvalidConstraint, "the constraint engine failed on this constraint; simplify it")
        })
    })
}

/// Explains a refusal to compile. `report` is llguidance's text.
pub(super) fn not_compiled(kind: Kind, report: &str) -> Error {
    let reason = reason(kind, report);
    if let Some((_, list)) = reason.split_once("Unimplemented keys: [") {
        let keywords = list.split(']').next().unwrap_or(list);
        return error!(
            InvalidConstraint,
            "the JSON Schema uses {keywords}, which cannot be enforced; remove that from the \
             schema and check it in your program"
        );
    }
    if let Some((_, format)) = reason.split_once("Unknown format: ") {
        return error!(
            InvalidConstraint,
            "the JSON Schema's \"format\" cannot be enforced for {format}; use \"pattern\", or \
             one of date-time, time, date, duration, email, hostname, ipv4, ipv6, uuid and uri"
        );
    }
    if reason.contains("oneOf constraints are not supported") {
        return error!(
            InvalidConstraint,
            "the JSON Schema's \"oneOf\" cannot be enforced, because its branches may overlap; \
             use \"anyOf\", or give each branch a required property with its own \"const\""
        );
    }
    if is_exhaustion(&reason) {
        return too_complex(&reason);
    }
    let name = match kind {
        Kind::Grammar => "Lark grammar",
        _ => "regular expression",
    };
    error!(InvalidConstraint, "the {name} cannot be used: {reason}; correct or remove that part")
}

/// For work that ran past one of llguidance's own budgets.
pub(super) fn too_complex(report: &str) -> Error {
    error!(
        LimitExceeded,
        "the constraint passes the limit on complexity ({}); use fewer optional properties, \
         alternatives or counted repeats",
        shortened(report.split([';', '\n']).next().unwrap_or(report))
    )
}

fn is_exhaustion(reason: &str) -> bool {
    const SIGNS: [&str; 7] = [
        "fuel",
        "grammar size",
        "lexer configuration",
        "schema too large",
        "stack level exceeded",
        "too deeply nested",
        "too many expressions",
    ];
    SIGNS.iter().any(|sign| reason.contains(sign))
}

/// A compiler's report on a pattern.
pub(super) fn in_one_line(report: &str) -> String {
    reason(Kind::Regex, report)
}

/// The report on one line, without its listings of the source.
fn reason(kind: Kind, report: &str) -> String {
    let mut lines = report.lines();
    let mut headline = lines.next().unwrap_or_default().to_owned();
    if let Some((position, rest)) = headline.trim_start_matches("at ").split_once("): ")
        && let Some((line, column)) = position.split_once('(')
        && line.parse::<usize>().is_ok()
    {
        headline = match kind {
            Kind::Grammar => format!("line {line}, column {column}: {rest}"),
            // The position is in Lark text of our own making.
            _ => rest.to_owned(),
        };
    }
    let headline = headline.replace(" (in regex)", "").replace("regex parse error:", "");
    let details = lines.filter_map(|line| {
        let place = line.split_once("while processing ").map(|(_, place)| place);
        let place =
            place.map(|place| format!("in {}", place.trim_start_matches("json-schema:///")));
        place.or_else(|| line.strip_prefix("error: ").map(str::to_owned))
    });
    let parts: Vec<String> = [headline]
        .into_iter()
        .chain(details.take(2))
        .map(|part| shortened(part.trim_matches([' ', ':', '.'])))
        .filter(|part| !part.is_empty())
        .collect();
    parts.join(": ")
}
