//! The flags that say how a model is loaded.

use clap::Arg;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ocelli::LoadOptions;
use ocelli::option_description::{Description, Section};
use serde_json::Value;

use super::flags::{Flags, Selection};
use crate::failure::Result;
use crate::progress;

pub type Loading = Flags<ForLoading>;
/// What graphs are written from, and for.
pub type Target = Flags<ForReading<true>>;
/// Which of a model's files are meant.
pub type ModelFiles = Flags<ForReading<false>>;

pub struct ForLoading;

impl Selection for ForLoading {
    fn rows() -> Vec<Description> {
        LoadOptions::descriptions()
    }

    fn adjust(_: &Description, flag: Arg) -> Arg {
        flag.help_heading("Loading")
    }
}

/// For the commands that run no graph, and so have no use for an export.
pub struct ForReading<const WITH_TARGET: bool>;

impl<const WITH_TARGET: bool> Selection for ForReading<WITH_TARGET> {
    fn rows() -> Vec<Description> {
        let is_wanted = |row: &Description| match row.section {
            Section::Files => row.name != "variant",
            Section::Target => WITH_TARGET,
            // One of those properties says whether our kernels will run.
            _ => WITH_TARGET && row.name == "onnx_properties",
        };
        LoadOptions::descriptions().into_iter().filter(is_wanted).collect()
    }

    fn adjust(row: &Description, flag: Arg) -> Arg {
        let flag = ForLoading::adjust(row, flag);
        if row.name != "layout" {
            return flag;
        }
        flag.value_parser(
            PossibleValuesParser::new(["auto", "safetensors", "gguf"]).map(Value::from),
        )
    }
}

/// A selection among the options for loading.
pub trait OfLoading {}

impl OfLoading for ForLoading {}
impl<const WITH_TARGET: bool> OfLoading for ForReading<WITH_TARGET> {}

impl<S: OfLoading> Flags<S> {
    pub fn to_options(&self) -> Result<LoadOptions> {
        let mut options = LoadOptions::default();
        self.apply(|name, value| options.set(name, value))?;
        options.on_progress(progress::of_loading());
        Ok(options)
    }

    pub fn backend(&self) -> &str {
        self.text("backend").unwrap_or("auto")
    }
}
