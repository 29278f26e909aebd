//! A C# property for each option.

use ocelli::option_description::{Description, Kind};

use super::{CONSTRAINTS, NOTICE, pascal_case, summary, wrapped};

fn property_name(name: &str) -> String {
    pascal_case(name, &["OpenVino"])
}

fn type_of(row: &Description) -> &'static str {
    match row.kind {
        _ if row.name == "timeout_ms" => "TimeSpan",
        _ if row.name == "tools" => "IReadOnlyList<Tool>",
        Kind::Switch => "bool",
        Kind::Count => "int",
        Kind::Bytes | Kind::U64 => "long",
        Kind::Number => "double",
        Kind::Text | Kind::Path => "string",
        Kind::Json => "IReadOnlyDictionary<string, System.Text.Json.Nodes.JsonNode?>",
        Kind::Word { type_name: "FolderLayout", .. } => "ModelLayout",
        Kind::Word { type_name, .. } => type_name,
        Kind::Texts => "IReadOnlyList<string>",
        Kind::TokenIds => "IReadOnlyList<int>",
        Kind::Biases => "IReadOnlyDictionary<int, double>",
        Kind::Properties => "IReadOnlyDictionary<string, string>",
    }
}

pub fn properties(record: &str, rows: &[Description]) -> String {
    let rows = Vec::from_iter(rows.iter().filter(|row| !CONSTRAINTS.contains(&row.name)));
    // Marked with characters that no help has, so that the rest can be escaped.
    let spell = |code: &str| match rows.iter().any(|row| row.name == code) {
        true => format!("\u{1}c\u{2}{}\u{1}/c\u{2}", property_name(code)),
        false => format!("\u{1}c\u{2}{code}\u{1}/c\u{2}"),
    };
    let property = |row: &&Description| {
        let escapes = [('&', "&amp;"), ('<', "&lt;"), ('\u{1}', "<"), ('\u{2}', ">")];
        let xml =
            escapes.iter().fold(summary(row, spell), |text, &(from, to)| text.replace(from, to));
        let attribute = match row.name {
            // `Settings` turns these into milliseconds and JSON.
            "timeout_ms" | "tools" => "JsonIgnore".into(),
            name => format!("JsonPropertyName({name:?})"),
        };
        format!(
            "    /// <summary>\n{}    /// </summary>\n    [{attribute}]\n    public {}? {} {{ get; init; }}\n",
            wrapped(&xml, "    ///", 120),
            type_of(row),
            property_name(row.name)
        )
    };
    format!(
        "{NOTICE}\n#nullable enable\n\nusing System.Text.Json.Serialization;\n\nnamespace Ocelli;\n\n\
         public sealed partial record {record}\n{{\n{}}}\n",
        Vec::from_iter(rows.iter().map(property)).join("\n")
    )
}
