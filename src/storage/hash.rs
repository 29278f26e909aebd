//! Content hashes, which key the caches, and checksums, which find damage.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

pub(crate) type Hash = [u8; 32];

/// Each part is preceded by its length, so that no two lists give the same bytes.
pub(crate) fn hash<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Hash {
    let mut hasher = Sha256::new();
    for part in parts {
        let part = part.as_ref();
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// A file's CRC-32, which takes no longer than reading it.
pub(crate) fn checksum(path: &Path) -> io::Result<u32> {
    let (mut file, mut sum) =
        (BufReader::with_capacity(1 << 17, File::open(path)?), crc32fast::Hasher::new());
    while let block @ [_, ..] = file.fill_buf()? {
        let length = block.len();
        sum.update(block);
        file.consume(length);
    }
    Ok(sum.finalize())
}
