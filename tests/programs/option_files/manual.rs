//! The tables of `docs/options.md`.

use std::collections::BTreeMap;

use ocelli::option_description::{Description, Kind, Range, Section};

fn heading(section: Section) -> &'static str {
    match section {
        Section::Length => "Length and stopping",
        Section::Sampling => "Sampling",
        Section::Penalties => "Penalties",
        Section::Beams => "Beam search",
        Section::Output => "Output",
        Section::Prompt | Section::Request => "Prompt, pictures and time",
        Section::Constraints => "Constraints",
        Section::Tools => "Tools and reasoning",
        Section::Files => "The model's files",
        Section::Target | Section::Loading => "Loading",
    }
}

/// `page` with the first table under each section's heading written again.
pub fn with_tables(page: &str, rows: &[Description]) -> String {
    let mut tables = BTreeMap::<_, String>::new();
    for row in rows {
        let head = "| Name | Flag | Type | Default | Meaning |\n|---|---|---|---|---|\n";
        *tables.entry(heading(row.section)).or_insert(head.into()) += &line(row);
    }
    let mut page = page.to_owned();
    for (heading, table) in tables {
        let section = page.find(&format!("\n## {heading}\n")).expect(heading);
        let start = section + page[section..].find("\n| Name |").expect(heading) + 1;
        let lines = page[start..].split_inclusive('\n').take_while(|line| line.starts_with('|'));
        let end = start + lines.map(str::len).sum::<usize>();
        page.replace_range(start..end, &table);
    }
    page
}

fn line(row: &Description) -> String {
    let code = |code: &str| format!("`{code}`");
    let default = row.default_with(code).unwrap_or("none".into());
    let mark = if row.is_inherited { " †" } else { "" };
    let meaning = Vec::from_iter([row.help].into_iter().chain(row.details)).join(" ");
    format!("| `{}` | {} | {} | {default}{mark} | {meaning} |\n", row.name, flag(row), values(row))
}

fn flag(row: &Description) -> String {
    let Some(flag) = &row.flag else {
        return row.variable.map_or("none".into(), |variable| format!("none; set `{variable}`"));
    };
    match (row.kind, row.placeholder) {
        (Kind::Texts | Kind::TokenIds, _) => format!("`--{flag}`, repeated"),
        (Kind::Biases, _) => format!("`--{flag} ID=BIAS`, repeated"),
        (Kind::Properties, _) => format!("`--{flag} NAME=VALUE`, repeated"),
        (kind, Some(word)) if kind == Kind::Switch || row.reads_file => {
            format!("`--{flag} {word}`")
        }
        _ => format!("`--{flag}`"),
    }
}

fn values(row: &Description) -> String {
    let noun = match row.kind {
        Kind::Switch => "switch",
        Kind::Count | Kind::Bytes | Kind::U64 => "integer",
        Kind::Number => "number",
        Kind::Text => "text",
        Kind::Path => "path",
        Kind::Json => "JSON, or its text",
        Kind::Word { words, .. } => return format!("`{}`", words.join("`, `")),
        Kind::Texts => "list of texts",
        Kind::TokenIds => "list of ids",
        Kind::Biases => "map from id to number",
        Kind::Properties => "map of texts",
    };
    match row.range {
        None => noun.into(),
        Some(Range::AtLeast(low)) => format!("{noun} from {low}"),
        Some(Range::AtMost(high)) => format!("{noun} up to {high}"),
        Some(Range::Between(low, high)) => format!("{low} to {high}"),
        Some(Range::Positive) => format!("{noun} above 0"),
    }
}
