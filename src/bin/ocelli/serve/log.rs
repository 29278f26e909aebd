//! Standard error, written by a thread of its own. A pipe that nobody reads must not stop the server.

use std::io;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use crate::terminal::note;

/// Further lines are dropped until there is room.
const WAITING_LINES: usize = 4096;

#[derive(Clone)]
pub struct Log(SyncSender<String>);

impl Log {
    /// The thread ends after the last line of the last clone.
    pub fn start() -> io::Result<(Self, JoinHandle<()>)> {
        let (sender, lines) = mpsc::sync_channel(WAITING_LINES);
        let write = move || lines.iter().for_each(|line: String| note(format_args!("{line}")));
        Ok((Self(sender), std::thread::Builder::new().spawn(write)?))
    }

    pub fn line(&self, line: String) {
        let _ = self.0.try_send(line);
    }
}
