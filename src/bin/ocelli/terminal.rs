//! Notes, warnings and reasoning, all on standard error.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use log::{Level, LevelFilter, Log, Metadata, Record};
use ocelli::Warning;

use crate::progress;

pub fn note(message: fmt::Arguments<'_>) {
    // With standard error closed there is nobody to tell.
    let _ = progress::without_bars(|| writeln!(io::stderr(), "{message}"));
}

/// A piece of a model's reasoning, dimmed on a terminal.
pub fn aside(piece: &str) {
    let is_plain = !io::stderr().is_terminal()
        || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    // In one write, so that an interrupt does not leave the terminal dimmed.
    let shown = if is_plain { piece.into() } else { format!("\x1b[2m{piece}\x1b[22m") };
    let _ = io::stderr().write_all(shown.as_bytes());
}

pub fn start_logging(verbose: bool) {
    log::set_max_level(if verbose { LevelFilter::Info } else { LevelFilter::Warn });
    log::set_logger(&Logger).expect("this is the only logger");
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // The commands show an answer's own warnings with it.
        metadata.target().starts_with("ocelli") && metadata.target() != Warning::LOG_TARGET
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let prefix = if record.level() <= Level::Warn { "warning: " } else { "" };
            note(format_args!("{prefix}{}", record.args()));
        }
    }

    fn flush(&self) {}
}
