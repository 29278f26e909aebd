//! Content hashes, which key the caches.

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
