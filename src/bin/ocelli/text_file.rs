//! The one place where the caller's text files are opened.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::failure::{Failure, Result};

/// Gives UTF-8 without a byte-order mark. A file whose mark says UTF-16, as PowerShell's do, is
/// converted.
pub type Reader = DecodeReaderBytes<File, Vec<u8>>;

pub fn reader(file: File) -> Reader {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

/// The whole of a file that may have as many bytes as the limit of this name.
pub fn read(path: &Path, limit: &str) -> Result<String> {
    let (most, mut bytes) = (ocelli::limit(limit)?, Vec::new());
    File::open(path)
        .and_then(|file| reader(file).take(most + 1).read_to_end(&mut bytes))
        .map_err(|cause| unreadable(path, &cause))?;
    if bytes.len() as u64 > most {
        let path = path.display();
        return Err(Failure::Input(format!(
            "{path} is over the limit {limit} of {most}; shorten it, or raise that with --limit"
        )));
    }
    String::from_utf8(bytes).map_err(|cause| unreadable(path, &io::Error::other(cause)))
}

pub fn unreadable(path: &Path, cause: &io::Error) -> Failure {
    let path = path.display();
    Failure::Input(format!("cannot read {path}: {cause}; give the path of a UTF-8 text file"))
}
