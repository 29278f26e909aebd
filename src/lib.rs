//! Ask a vision-language model about pictures, on your own machine.
//!
//! ```no_run
//! use ocelli::{GenerationOptions, Image, LoadOptions, Message, Model, Role};
//!
//! let model = Model::load("HuggingFaceTB/SmolVLM-256M-Instruct", &LoadOptions::default())?;
//! let question = Message::new(Role::User).image(Image::open("receipt.png")?).text("The total?");
//! for piece in model.generate(&[question], &GenerationOptions::default())? {
//!     print!("{}", piece?);
//! }
//! # Ok::<(), ocelli::Error>(())
//! ```

#[cfg(not(any(feature = "onnx", feature = "openvino")))]
compile_error!("ocelli needs an engine: turn on the `onnx` feature, `openvino`, or both");

mod backend;
/// For the command line. It may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod caches;
mod chat_request;
mod checkpoint;
mod concurrency;
mod error;
mod extraction;
mod family;
mod feedback;
mod ffi;
mod graph;
mod image;
#[cfg(feature = "onnx")]
mod kernels;
mod limits;
mod network;
mod options;
mod pipeline;
mod prepare;
mod quantized;
mod request;
mod sampler;
mod storage;
#[cfg(test)]
mod tests;
mod text;

pub use self::image::{Image, PixelFormat, Video, YuvMatrix, YuvRange};
pub use backend::{Backend, Precision};
pub use chat_request::{ChatRequest, FileAccess};
pub use concurrency::Cancel;
pub use error::{Error, ErrorKind, Result};
pub use extraction::{Extraction, Field};
pub use feedback::{Progress, Task, Warning};
pub use limits::{limit, set_limit};
/// For the command line and the generators of the bindings. It may change in any release.
#[doc(hidden)]
pub use options::description as option_description;
pub use pipeline::{
    Batch, CheckedRequest, Embeddings, Generation, Model, Session, Stepped, Streamed, inspect,
    inspect_with,
};
pub use prepare::{FolderLayout, LoadOptions, engines, prepare};
pub use request::{
    Answer, ChoiceScores, Delta, FinishReason, GenerationOptions, Sequence, Timings, Usage,
};
pub use sampler::{Alternative, Constraint, DateOrder, TokenLogprobs};
/// For the command line. It may change in any release.
#[doc(hidden)]
pub use storage::repeated_key::repeated_key;
pub use text::{Message, Role, ToolCall, Tools};

/// This release's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
