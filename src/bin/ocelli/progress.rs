//! What a long wait is for: bars and a status line on standard error, if that is a terminal.

use std::io::{self, IsTerminal};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use ocelli::{Progress, Task};

use crate::terminal::note;

/// Config files come and go too quickly to be worth a bar.
const SMALLEST_DOWNLOAD_SHOWN: u64 = 1 << 20;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static STATUS: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a fixed template");
    BARS.add(ProgressBar::new(length).with_style(style))
}

/// Takes them off the screen while `write` runs, which must not write a note.
pub fn without_bars<T>(write: impl FnOnce() -> T) -> T {
    if io::stderr().is_terminal() { BARS.suspend(write) } else { write() }
}

/// A line that says what is going on, until this is dropped. There is one at a time.
pub struct Status {
    is_its_own_line: bool,
}

impl Status {
    pub fn show(text: impl Into<String>) -> Self {
        let line = bar(0, "{spinner} {elapsed:>3} {wide_msg}").with_message(text.into());
        if !line.is_hidden() {
            line.enable_steady_tick(Duration::from_millis(120));
        }
        *lock(&STATUS) = Some(line);
        Self { is_its_own_line: true }
    }

    /// Redrawing a second line would erase what a program further down a pipe has printed.
    pub fn beside(bar: &ProgressBar) -> Self {
        *lock(&STATUS) = Some(bar.clone());
        Self { is_its_own_line: false }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        match lock(&STATUS).take() {
            Some(line) if self.is_its_own_line => line.finish_and_clear(),
            bar => bar.iter().for_each(|bar| bar.set_message("")),
        }
    }
}

/// Puts a request's progress on the status line. Without a terminal, `--verbose` logs it.
pub fn of_request(Progress { task, done, total, .. }: Progress<'_>) {
    let text = match task {
        Task::Encode if done < total => format!("encoding view {} of {total}", done + 1),
        Task::Prefill if done < total => format!("reading the prompt: {done} of {total} tokens"),
        Task::Prefill => "writing the answer".into(),
        _ => return,
    };
    let Some(line) = lock(&STATUS).clone().filter(|line| line.message() != text) else { return };
    if line.is_hidden() {
        log::info!("{text}");
    }
    line.set_message(text);
}

/// One bar at a time. Without a terminal, each task gets one line instead.
pub fn of_loading() -> impl Fn(Progress<'_>) + Send + Sync {
    let current = Mutex::new(None::<ProgressBar>);
    move |progress| {
        let (verb, counts) = match progress.task {
            Task::Download if progress.total < SMALLEST_DOWNLOAD_SHOWN => return,
            Task::Download => ("downloading", "{bytes}/{total_bytes} {eta}"),
            _ => ("preparing", "{percent}%"),
        };
        let title = format!("{verb} {}", progress.name);
        let mut current = lock(&current);
        current.take_if(|bar| bar.message() != title);
        let bar = current.get_or_insert_with(|| {
            let bar = bar(progress.total, &format!("{{msg}} {{wide_bar}} {counts}"));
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

/// Progress through `total` bytes or rows, of which `done` were done before.
pub fn through(total: u64, done: u64) -> ProgressBar {
    let bar = bar(total, "{bar:16} {percent}% {eta} {prefix}{wide_msg}").with_position(done);
    bar.reset_eta();
    bar
}
