//! Notes, warnings, reasoning and progress bars, all on standard error.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};
use ocelli::{Progress, Task, Warning};

/// Config files come and go too quickly to be worth a bar.
const SMALLEST_DOWNLOAD_SHOWN: u64 = 1 << 20;

pub fn note(message: fmt::Arguments<'_>) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "{message}");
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

/// One bar at a time. Without a terminal, each task gets one line instead.
pub fn progress_bars() -> impl Fn(Progress<'_>) + Send + Sync {
    let current = Mutex::new(None::<ProgressBar>);
    move |progress| {
        let (verb, counts) = match progress.task {
            Task::Download if progress.total < SMALLEST_DOWNLOAD_SHOWN => return,
            Task::Download => ("downloading", "{bytes}/{total_bytes} {eta}"),
            _ => ("preparing", "{percent}%"),
        };
        let title = format!("{verb} {}", progress.name);
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|bar| bar.message() != title);
        let bar = current.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(&format!("{{msg}} {{wide_bar}} {counts}"));
            let bar = ProgressBar::new(progress.total).with_style(style.expect("a fixed template"));
            if bar.is_hidden() {
                note(format_args!("{title}"));
            }
            bar.with_message(title)
        });
        bar.set_position(progress.done);
        if progress.done == progress.total {
            bar.finish_and_clear();
        }
    }
}

/// Progress through a file of `bytes` bytes, of which `done` were done before.
pub fn file_bar(bytes: u64, done: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}");
    let bar =
        ProgressBar::new(bytes).with_style(style.expect("a fixed template")).with_position(done);
    bar.reset_eta();
    bar
}
