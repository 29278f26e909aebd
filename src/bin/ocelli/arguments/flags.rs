//! A flag for each of the library's options, made from its description.

use std::marker::PhantomData;
use std::path::PathBuf;

use clap::builder::{BoolValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use ocelli::option_description::{Description, Kind, Section};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::failure::{Failure, Result};
use crate::not_json::with_cause;
use crate::text_file;

/// The options that `-h` shows, with their short flags. `--help` shows all.
const COMMON: [(&str, Option<char>); 11] = [
    ("backend", Some('b')),
    ("choice", Some('c')),
    ("date_order", None),
    ("device", Some('d')),
    ("json_schema", Some('j')),
    ("max_image_tokens", None),
    ("max_new_tokens", Some('n')),
    ("precision", None),
    ("regex", None),
    ("temperature", None),
    ("threads", Some('t')),
];

/// The options that a command has flags for.
pub trait Selection {
    fn rows() -> Vec<Description>;

    /// Adds what only the command line knows: headings, and how flags go together.
    fn adjust(row: &Description, flag: Arg) -> Arg;
}

/// The values that were given for a selection's flags.
pub struct Flags<S> {
    given: Vec<(&'static str, Given)>,
    selection: PhantomData<S>,
}

enum Given {
    Value(Value),
    File {
        path: PathBuf,
        is_json: bool,
    },
    /// JSON in the place of a file that holds it.
    Inline(String),
}

impl<S> Flags<S> {
    pub fn apply(&self, mut set: impl FnMut(&str, Value) -> ocelli::Result<()>) -> Result<()> {
        for (name, given) in &self.given {
            match given {
                Given::Value(value) => set(name, value.clone())?,
                Given::Inline(json) => {
                    if let Err(cause) = serde_json::from_str::<IgnoredAny>(json) {
                        return Err(Failure::Input(format!(
                            "{json} is neither a file nor JSON: {cause}. If your shell has changed \
                             its quotes, put it in a file"
                        )));
                    }
                    set(name, json.as_str().into())?
                }
                Given::File { path, is_json } => {
                    let text = text_file::read(path, "constraint_bytes")?;
                    set(name, text.as_str().into()).map_err(|error| {
                        let error = format!("{}: {error}", path.display());
                        Failure::Input(if *is_json { with_cause(error, &text) } else { error })
                    })?
                }
            }
        }
        Ok(())
    }

    /// The files that flags name.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.given.iter().filter_map(|(_, given)| match given {
            Given::File { path, .. } => Some(path),
            Given::Value(_) | Given::Inline(_) => None,
        })
    }

    pub fn text(&self, option: &str) -> Option<&str> {
        self.given.iter().find_map(|(name, given)| match given {
            Given::Value(value) if *name == option => value.as_str(),
            _ => None,
        })
    }
}

impl<S: Selection> Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        let rows = S::rows();
        command.args(rows.iter().filter_map(|row| {
            let flag = Arg::new(row.name).long(row.flag.clone()?).help(help(row, &rows));
            let common = COMMON.iter().find(|(name, _)| *name == row.name);
            let flag = flag.short(common.and_then(|it| it.1)).hide_short_help(common.is_none());
            Some(S::adjust(row, with_value(flag, row)))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Selection> FromArgMatches for Flags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Self> {
        let rows = S::rows().into_iter().filter(|row| row.flag.is_some());
        let given = rows.filter_map(|row| Some((row.name, given(&row, matches)?))).collect();
        Ok(Self { given, selection: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        self.given.extend(Self::from_arg_matches(matches)?.given);
        Ok(())
    }
}

fn help(row: &Description, rows: &[Description]) -> String {
    let spell = |code: &str| {
        let flag = rows.iter().find(|row| row.name == code).and_then(|row| row.flag.as_ref());
        flag.map_or(code.into(), |flag| format!("--{flag}"))
    };
    let mut help = row.help_with(spell).trim_end_matches('.').to_owned();
    if matches!(row.kind, Kind::Texts | Kind::TokenIds | Kind::Biases | Kind::Properties) {
        help += "; may be repeated";
    }
    if row.reads_file && row.kind == Kind::Json {
        help += "; give a file, or the JSON itself";
    }
    // A request's defaults are the model's.
    let is_for_loading = matches!(row.section, Section::Files | Section::Target | Section::Loading);
    if let Some(default) = row.default_with(spell).filter(|_| is_for_loading) {
        help += &format!(" [default: {default}]");
    }
    help
}

fn is_bare(row: &Description) -> bool {
    row.kind == Kind::Switch && !row.is_optional
}

/// But for a bare switch and a file, each use of a flag is parsed to JSON.
fn with_value(flag: Arg, row: &Description) -> Arg {
    let text = |text: &str| Ok::<_, &str>(Value::from(text));
    let integer = |text: &str| text.parse::<u64>().map(Value::from);
    let switch = BoolValueParser::new().map(Value::from);
    let (placeholder, flag) = match row.kind {
        _ if is_bare(row) => return flag.action(ArgAction::SetTrue),
        _ if row.reads_file => ("FILE", flag.value_parser(clap::value_parser!(PathBuf))),
        Kind::Switch if row.placeholder.is_some() => ("BOOL", flag.value_parser(switch)),
        Kind::Switch => {
            let flag = flag.num_args(0..=1).require_equals(true).default_missing_value("true");
            ("BOOL", flag.value_parser(switch))
        }
        Kind::Count | Kind::U64 => ("N", flag.value_parser(integer)),
        Kind::Bytes => ("BYTES", flag.value_parser(integer)),
        Kind::Number => ("X", flag.allow_negative_numbers(true).value_parser(finite)),
        Kind::Text | Kind::Json => ("TEXT", flag.value_parser(text)),
        Kind::Path => ("PATH", flag.value_parser(text)),
        Kind::Word { words, .. } => {
            ("NAME", flag.value_parser(PossibleValuesParser::new(words).map(Value::from)))
        }
        Kind::Texts => {
            ("TEXT", flag.action(ArgAction::Append).allow_hyphen_values(true).value_parser(text))
        }
        Kind::TokenIds => {
            let id = |text: &str| text.parse::<u32>().map(Value::from);
            ("ID", flag.action(ArgAction::Append).value_parser(id))
        }
        Kind::Biases => ("ID=BIAS", flag.action(ArgAction::Append).value_parser(bias)),
        Kind::Properties => ("NAME=VALUE", flag.action(ArgAction::Append).value_parser(property)),
    };
    flag.value_name(row.placeholder.unwrap_or(placeholder))
}

fn given(row: &Description, matches: &ArgMatches) -> Option<Given> {
    if is_bare(row) {
        return matches.get_flag(row.name).then_some(Given::Value(true.into()));
    }
    if row.reads_file {
        let path: &PathBuf = matches.get_one(row.name)?;
        // cmd.exe passes single quotes on.
        let is_json = |text: &&str| {
            text.trim_start_matches(['\'', ' ', '\n', '\r', '\t']).starts_with(['{', '['])
        };
        return Some(match path.to_str().filter(is_json) {
            Some(json) if row.kind == Kind::Json && !path.exists() => Given::Inline(json.into()),
            _ => Given::File { path: path.clone(), is_json: row.kind == Kind::Json },
        });
    }
    let mut uses = matches.get_many::<Value>(row.name)?;
    Some(Given::Value(match row.kind {
        Kind::Texts | Kind::TokenIds => uses.cloned().collect(),
        Kind::Biases | Kind::Properties => {
            Map::from_iter(uses.filter_map(Value::as_object).flat_map(Map::clone)).into()
        }
        _ => uses.next()?.clone(),
    }))
}

type Parsed = std::result::Result<Value, &'static str>;

/// JSON, which carries the options, would read NaN as unset.
fn finite(text: &str) -> Parsed {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.map(Value::from).ok_or("it must be a number")
}

fn bias(text: &str) -> Parsed {
    let pair =
        text.split_once('=').and_then(|(id, bias)| id.parse::<u32>().ok().zip(finite(bias).ok()));
    let (id, bias) = pair.ok_or("write it as ID=BIAS, such as 42=-1.5")?;
    Ok(json!({ id.to_string(): bias }))
}

fn property(text: &str) -> Parsed {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok(json!({ name: value }))
}
