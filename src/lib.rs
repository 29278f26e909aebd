//! Ask a vision-language model about pictures, on your own machine.

mod backend;
mod cache;
mod cancel;
mod checkpoint;
mod error;
mod graph;
mod hash;
mod image;
mod limits;
mod network;
mod progress;
mod sampler;
mod tensor;
mod threads;

pub use self::image::Image;
pub use backend::Backend;
pub use cancel::Cancel;
pub use error::{Error, ErrorKind, Result};
pub use progress::{Progress, Task};
pub use sampler::{Alternative, Constraint, TokenLogprobs};
