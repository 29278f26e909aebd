//! The flags that say how a model is loaded.

use clap::Arg;
use ocelli::LoadOptions;
use ocelli::option_description::{Description, Section};

use super::flags::{Flags, Selection};
use crate::failure::Result;
use crate::terminal;

pub type Loading = Flags<ForLoading<false>>;
/// What graphs are written for.
pub type Target = Flags<ForLoading<true>>;

pub struct ForLoading<const TARGET_ONLY: bool>;

impl<const TARGET_ONLY: bool> Selection for ForLoading<TARGET_ONLY> {
    fn rows() -> Vec<Description> {
        let rows = LoadOptions::descriptions().into_iter();
        // One of those properties says whether our kernels will run.
        let is_of_target =
            |row: &Description| row.section == Section::Target || row.name == "onnx_properties";
        rows.filter(|row| !TARGET_ONLY || is_of_target(row)).collect()
    }

    fn adjust(_: &Description, flag: Arg) -> Arg {
        flag.help_heading("Loading")
    }
}

impl<const TARGET_ONLY: bool> Flags<ForLoading<TARGET_ONLY>> {
    pub fn to_options(&self) -> Result<LoadOptions> {
        let mut options = LoadOptions::default();
        self.apply(|name, value| options.set(name, value))?;
        options.on_progress(terminal::progress_bars());
        Ok(options)
    }

    pub fn backend(&self) -> &str {
        self.text("backend").unwrap_or("auto")
    }
}
