//! A typed keyword argument in Python for each option.

use ocelli::option_description::{Description, Kind};

use super::{CONSTRAINTS, NOTICE, summary, wrapped};

const IMPORTS: &str = "from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from ._tools import ToolLike";

fn type_of(row: &Description) -> String {
    match row.kind {
        _ if row.name == "tools" => "Sequence[ToolLike] | str",
        Kind::Switch => "bool",
        Kind::Count | Kind::Bytes | Kind::U64 => "int",
        Kind::Number => "float",
        Kind::Text => "str",
        Kind::Path => "str | PathLike[str]",
        Kind::Json => "Mapping[str, Any] | str",
        Kind::Word { words, .. } => return format!("Literal{words:?}"),
        Kind::Texts => "list[str] | tuple[str, ...]",
        Kind::TokenIds => "Sequence[int]",
        Kind::Biases => "Mapping[int, float]",
        Kind::Properties => "Mapping[str, str]",
    }
    .into()
}

fn typed_dict(name: &str, rows: &[Description]) -> String {
    let key = |row: &Description| {
        let comment = wrapped(&summary(row, |code| format!("`{code}`")), "    #:", 100);
        format!("{comment}    {}: {} | None\n", row.name, type_of(row))
    };
    format!("class {name}(TypedDict, total=False):\n{}", String::from_iter(rows.iter().map(key)))
}

pub fn module(generation: &[Description], loading: &[Description]) -> String {
    format!(
        "{}\"\"\"The options as keyword arguments. None stands for one that is not given.\"\"\"\n\n\
         {IMPORTS}\n\nCONSTRAINTS = {CONSTRAINTS:?}\n\n\n{}\n\n{}",
        NOTICE.replace("//", "#"),
        typed_dict("GenerationOptions", generation),
        typed_dict("LoadOptions", loading)
    )
}
