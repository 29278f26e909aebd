//! The log and progress callbacks.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::{LazyLock, Mutex};

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::arguments::Lent;
use super::error::{guard, ocelli_error};
use super::handle::exclusive;
use super::options::ocelli_options;
use crate::concurrency::fork::Owner;
use crate::concurrency::threads::lock;
use crate::error::bail;
use crate::{Progress, Task};

/// How much a log message matters.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum ocelli_log_level {
    /// A fault in ocelli itself. The call also returns an error.
    OCELLI_LOG_ERROR = 1,
    /// Something was ignored, retried or rebuilt.
    OCELLI_LOG_WARNING = 2,
    /// What was chosen, and why.
    OCELLI_LOG_INFO = 3,
    /// The engines' own messages.
    OCELLI_LOG_DEBUG = 4,
}

const LEVELS: [(ocelli_log_level, Level); 4] = [
    (ocelli_log_level::OCELLI_LOG_ERROR, Level::Error),
    (ocelli_log_level::OCELLI_LOG_WARNING, Level::Warn),
    (ocelli_log_level::OCELLI_LOG_INFO, Level::Info),
    (ocelli_log_level::OCELLI_LOG_DEBUG, Level::Debug),
];

/// A slow part of loading. Later releases may add tasks.
#[repr(u32)]
pub enum ocelli_task {
    /// Fetching a file from the hub. The units are bytes.
    OCELLI_TASK_DOWNLOAD = 1,
    /// Writing a graph for an engine. The units are its operations.
    OCELLI_TASK_PREPARE = 2,
}

/// Gets one message, which ends in a NUL and is borrowed for the call. Calls come from any thread,
/// one at a time. It must not unwind, and may call no ocelli function.
pub type ocelli_log_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        level: ocelli_log_level,
        message: *const c_char,
        length: usize,
    ),
>;

/// Gets a task's progress; its last call has `done == total`. `name` is the file or the graph, ends
/// in a NUL and is borrowed for the call. Calls come from a thread of ocelli's, one at a time for
/// each load. It must not unwind, and may call no ocelli function but ocelli_cancel_trigger.
pub type ocelli_progress_callback = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        task: ocelli_task,
        name: *const c_char,
        name_length: usize,
        done: u64,
        total: u64,
    ),
>;

/// The caller's pointer, which we only hand back.
#[derive(Clone, Copy)]
struct UserData(*mut c_void);

// SAFETY: the header says that callbacks come from other threads.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    fn get(self) -> *mut c_void {
        self.0
    }
}

/// The lock is held during a callback, which is what lets its owner know when it is over.
struct Logger(Mutex<(ocelli_log_callback, UserData)>, Owner);

static LOGGER: Logger = Logger(Mutex::new((None, UserData(std::ptr::null_mut()))), Owner::new());

thread_local! {
    static IS_LOGGING: Cell<bool> = const { Cell::new(false) };
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("ocelli") && !IS_LOGGING.get() && !self.1.is_another()
    }

    fn log(&self, record: &Record<'_>) {
        let level = LEVELS.iter().find(|(_, level)| *level == record.level());
        let Some(&(level, _)) = level.filter(|_| self.enabled(record.metadata())) else { return };
        let message = Lent::new(record.args().to_string());
        if let (Some(callback), user_data) = &*lock(&self.0) {
            IS_LOGGING.set(true);
            // SAFETY: the header's rules.
            unsafe { callback(user_data.get(), level, message.as_ptr(), message.len()) };
            IS_LOGGING.set(false);
        }
    }

    fn flush(&self) {}
}

/// Sends the whole process's messages of `level`, an ocelli_log_level, and graver ones to
/// `callback`; null turns the log off, as it is at first. Any thread may call this. Once it has
/// returned, the callback before is not running and never will be, so its data can be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_set_log_callback(
    level: u32,
    callback: ocelli_log_callback,
    user_data: *mut c_void,
) -> *mut ocelli_error {
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| log::set_logger(&LOGGER).is_ok());
    guard(|| {
        let filter = match LEVELS.iter().find(|(code, _)| *code as u32 == level) {
            _ if callback.is_none() => LevelFilter::Off,
            Some((_, level)) => level.to_level_filter(),
            None => bail!(InvalidArgument, "the level {level} is not an ocelli_log_level"),
        };
        LOGGER.1.claim("the log callback was set")?;
        if IS_LOGGING.get() {
            bail!(Busy, "the log callback cannot be changed from inside itself");
        }
        if !*IS_INSTALLED {
            bail!(
                InvalidArgument,
                "this program's Rust code has a logger, which gets the messages"
            );
        }
        let mut current = lock(&LOGGER.0);
        *current = (callback, UserData(user_data));
        log::set_max_level(filter);
        Ok(())
    })
}

/// Has `callback` told of downloads and of graphs being written; null removes it. It is called only
/// while ocelli_model_load, ocelli_prepare or ocelli_inspect runs with these options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_options_set_progress_callback(
    options: *mut ocelli_options,
    callback: ocelli_progress_callback,
    user_data: *mut c_void,
) -> *mut ocelli_error {
    let user_data = UserData(user_data);
    let report = move |Progress { task, name, done, total }: Progress<'_>| {
        let Some(callback) = callback else { return };
        let task = match task {
            Task::Download => ocelli_task::OCELLI_TASK_DOWNLOAD,
            Task::Prepare => ocelli_task::OCELLI_TASK_PREPARE,
            Task::Encode | Task::Prefill => return,
        };
        let name = Lent::new(name.into());
        // SAFETY: the header's rules.
        unsafe { callback(user_data.get(), task, name.as_ptr(), name.len(), done, total) };
    };
    // SAFETY: the header's rules.
    guard(|| unsafe { exclusive(options, "options") }.map(|mut all| all.load.on_progress(report)))
}
