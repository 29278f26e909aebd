//! The one place where the caller's text files are opened.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::arguments::STDIN;
use crate::failure::{Failure, Result};

/// Gives UTF-8 without a byte-order mark. A file whose mark says UTF-16, as PowerShell's do, is
/// converted.
pub type Reader<R = File> = DecodeReaderBytes<R, Vec<u8>>;

pub fn reader<R: Read>(file: R) -> Reader<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

/// The whole of a file that may have as many bytes as the limit of this name.
pub fn read(path: &Path, limit: &str) -> Result<String> {
    let failure = |cause: &io::Error| unreadable(path, cause);
    read_all(File::open(path).map_err(|cause| failure(&cause))?, path.display(), limit, failure)
}

pub fn read_all(
    file: impl Read,
    name: impl Display,
    limit: &str,
    failure: impl Fn(&io::Error) -> Failure,
) -> Result<String> {
    let (most, mut bytes) = (ocelli::limit(limit)?, Vec::new());
    reader(file).take(most + 1).read_to_end(&mut bytes).map_err(|cause| failure(&cause))?;
    if bytes.len() as u64 > most {
        return Err(Failure::Input(format!(
            "{name} is over the limit {limit} of {most}; shorten it, or raise that with --limit"
        )));
    }
    String::from_utf8(bytes).map_err(|cause| failure(&io::Error::other(cause)))
}

pub fn unreadable(path: &Path, cause: &io::Error) -> Failure {
    if path == STDIN {
        return Failure::Input(
            "- stands only for a prompt, a picture or a clip; name a file, or /dev/stdin for a pipe".into(),
        );
    }
    let path = path.display();
    Failure::Input(format!("cannot read {path}: {cause}; give the path of a UTF-8 text file"))
}
