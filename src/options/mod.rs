//! What the tables of options are made with, and setting options by name.

pub mod description;
mod names;
mod table;
mod types;
mod values;

pub(crate) use description::{Description, Kind, Section};
pub(crate) use names::{near_miss, unknown, unknown_among};
pub(crate) use table::{describe, option_table};
pub(crate) use types::{OptionType, kind_of_enum};
pub(crate) use values::{check_length, parse, parse_json};
