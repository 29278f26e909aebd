//! Ask a vision-language model about pictures, on your own machine.

mod cancel;
mod checkpoint;
mod error;
mod hash;
mod image;
mod limits;
mod progress;
mod sampler;
mod tensor;
mod threads;

pub use self::image::Image;
pub use cancel::Cancel;
pub use error::{Error, ErrorKind, Result};
pub use progress::{Progress, Task};
