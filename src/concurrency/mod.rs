//! Sharing the library between threads: cancels, queues, stacks, panics and `fork()`.

mod cancel;
pub(crate) mod fork;
mod gate;
pub(crate) mod threads;

pub use cancel::Cancel;
pub(crate) use gate::{Gate, Pass};
