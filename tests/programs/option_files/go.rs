//! A Go function for each option.

use ocelli::option_description::{Description, Kind, Range};

use super::{CONSTRAINTS, NOTICE, pascal_case, summary, wrapped};

const SPELLINGS: &[&str] = &["EOS", "ID", "IDs", "JSON", "KV", "ONNX", "OpenVINO"];

fn function_name(name: &str) -> String {
    format!("With{}", pascal_case(name, SPELLINGS))
}

/// A function's parameter, the value that it sets, and an argument that the library takes.
fn signature(row: &Description) -> (&'static str, &'static str, String) {
    let number = match row.range {
        Some(Range::AtLeast(end) | Range::AtMost(end) | Range::Between(_, end)) => end,
        Some(Range::Positive) | None => 1.0,
    };
    let (parameter, value, argument) = match (row.name, row.kind) {
        ("timeout_ms", _) => ("limit time.Duration", "milliseconds(limit)", "time.Second"),
        ("json_object", _) => ("", "true", ""),
        ("date_order", _) => ("order DateOrder", "string(order)", "MonthFirst"),
        (_, Kind::Count) => return ("n int", "n", number.to_string()),
        (_, Kind::Bytes) => return ("n int64", "n", number.to_string()),
        (_, Kind::Number) => return ("x float64", "x", number.to_string()),
        (_, Kind::Word { words, .. }) => return ("name string", "name", format!("{:?}", words[0])),
        (_, Kind::U64) => ("n uint64", "n", "1<<64 - 1"),
        (_, Kind::Switch) => ("on bool", "on", "true"),
        (_, Kind::Text) => ("text string", "text", r#""a""#),
        (_, Kind::Path) => ("path string", "path", r#""a""#),
        ("json_schema", _) => ("schema string", "schema", r#""{}""#),
        ("tools", _) => ("tools ...Tool", "list(tools)", r#"Tool{Name: "a"}"#),
        (_, Kind::Json) => ("object map[string]any", "table(object)", r#"map[string]any{"a": 1}"#),
        (_, Kind::Texts) => ("texts ...string", "list(texts)", r#""a""#),
        (_, Kind::TokenIds) => ("ids ...uint32", "list(ids)", "1"),
        (_, Kind::Biases) => {
            ("bias map[uint32]float64", "table(bias)", "map[uint32]float64{42: -1.5}")
        }
        (_, Kind::Properties) => (
            "properties map[string]string",
            "table(properties)",
            r#"map[string]string{"a.b": "c"}"#,
        ),
    };
    (parameter, value, argument.into())
}

pub fn functions(rows: &[Description], result: &str, constructor: &str) -> String {
    let spell = |code: &str| match rows.iter().any(|row| row.name == code) {
        true => format!("[{}]", function_name(code)),
        false => format!("{code:?}"),
    };
    let mut code = String::new();
    for row in rows {
        let (name, function, (parameter, value, _)) =
            (row.name, function_name(row.name), signature(row));
        let remark = match row.kind {
            _ if name == "timeout_ms" => {
                "The limit is rounded up, and the error is [ErrDeadlineExceeded].".into()
            }
            _ if CONSTRAINTS.contains(&name) => "It replaces any earlier constraint.".into(),
            Kind::Word { words, .. } => format!("It is one of \"{}\".", words.join("\", \"")),
            _ => String::new(),
        };
        let comment = format!("{function} sets {name}. {} {remark}", summary(row, spell));
        code += &format!(
            "\n{}func {function}({parameter}) {result} {{\n\treturn {constructor}({name:?}, {value})\n}}\n",
            wrapped(&comment, "//", 100)
        );
    }
    let imports = if code.contains("time.Duration") { "\nimport \"time\"\n" } else { "" };
    format!("{NOTICE}\npackage ocelli\n{imports}{code}")
}

/// A call of each function, for the binding's own tests.
pub fn samples(generation: &[Description], loading: &[Description]) -> String {
    let list = |name: &str, element: &str, rows: &[Description]| {
        let call =
            |row: &Description| format!("\t{}({}),\n", function_name(row.name), signature(row).2);
        format!("\nvar {name} = []{element}{{\n{}}}\n", String::from_iter(rows.iter().map(call)))
    };
    format!(
        "{NOTICE}\npackage ocelli\n\nimport \"time\"\n{}{}",
        list("requestOptions", "Option", generation),
        list("loadOptions", "LoadOption", loading)
    )
}
