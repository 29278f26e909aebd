//! Ask a vision-language model about pictures, on your own machine.

mod cancel;
mod error;
mod hash;
mod limits;
mod progress;
mod sampler;
mod tensor;
mod threads;

pub use cancel::Cancel;
pub use error::{Error, ErrorKind, Result};
pub use progress::{Progress, Task};
