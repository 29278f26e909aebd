//! The C interface: argument checks and one panic guard, with no logic of its own.
//!
//! `include/ocelli.h` is generated from these files, doc comments included. Its preamble, in
//! `cbindgen.toml`, gives the rules for pointers on which every `unsafe` here relies.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod arguments;
mod batch;
mod callbacks;
mod cancel;
mod embeddings;
mod error;
mod extraction;
mod fields;
mod generation;
mod handle;
mod image;
mod limits;
mod messages;
mod model;
mod options;
mod panics;
mod report;
mod sampler;
mod tools;
mod video;
mod vocabulary;

use std::ffi::c_char;

/// The release that this header belongs to.
pub const OCELLI_VERSION_MAJOR: u32 = 0;
pub const OCELLI_VERSION_MINOR: u32 = 2;
pub const OCELLI_VERSION_PATCH: u32 = 0;

/// The number in the shared library's name. Every release that has it runs the programs that were
/// built against an earlier one.
#[allow(dead_code, reason = "it is for the header and for CMake")]
pub const OCELLI_ABI_VERSION: u32 = 1;

const _: () = {
    const fn is(number: u32, text: &str) -> bool {
        matches!(u32::from_str_radix(text, 10), Ok(parsed) if parsed == number)
    }
    assert!(
        is(OCELLI_VERSION_MAJOR, env!("CARGO_PKG_VERSION_MAJOR"))
            && is(OCELLI_VERSION_MINOR, env!("CARGO_PKG_VERSION_MINOR"))
            && is(OCELLI_VERSION_PATCH, env!("CARGO_PKG_VERSION_PATCH")),
        "the header's version must be the crate's"
    );
};

/// The version of the library that is running, such as "0.2.0". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn ocelli_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The same as a number, to compare with OCELLI_VERSION_NUMBER.
#[unsafe(no_mangle)]
pub extern "C" fn ocelli_version_number() -> u32 {
    OCELLI_VERSION_MAJOR * 1_000_000 + OCELLI_VERSION_MINOR * 1000 + OCELLI_VERSION_PATCH
}
