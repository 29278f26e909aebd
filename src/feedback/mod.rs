//! What a caller is told beside a result.

mod progress;
mod warning;

pub(crate) use progress::Reporter;
pub use progress::{Progress, Task};
pub use warning::Warning;
