//! The SHA-256 of a file's whole content, remembered on disk for as long as the file is untouched.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::file::Stamp;
use crate::storage::cache_folder;
use crate::storage::hash::{Hash, hash};

/// A smaller file is hashed about as quickly as it is looked up.
const WORTH_REMEMBERING: u64 = 1 << 20;
/// The oldest go first.
const MOST_REMEMBERED: usize = 1024;

/// A folder with a small file for each digest, named after what identifies the file that it is of.
pub(super) struct Digests(Option<PathBuf>);

impl Digests {
    pub(super) fn in_cache() -> Self {
        Self(cache_folder::root().ok().map(|root| root.join("digests")))
    }

    /// `checksum` and `compute` read the file of `stamp`, and fail if it is no longer that file.
    pub(super) fn get_or_compute(
        &self,
        stamp: &Stamp,
        checksum: impl FnOnce() -> io::Result<u32>,
        compute: impl FnOnce() -> io::Result<Hash>,
    ) -> io::Result<Hash> {
        let Some(folder) = self.0.as_ref().filter(|_| stamp.len >= WORTH_REMEMBERING) else {
            return compute();
        };
        let is_settled = stamp.is_settled();
        let checksum = (!stamp.shows_every_write()).then(checksum).transpose()?;
        let identity = hash([format!("{stamp:?} {checksum:?}")]);
        let record = folder.join(hex::encode(&identity[..16]));
        // The second half shows a record that was cut short or damaged.
        let sealed = |digest: Hash| [digest, hash([identity, digest])].concat();
        if let Ok(bytes) = fs::read(&record)
            && let Some(&digest) = bytes.first_chunk()
            && bytes == sealed(digest)
        {
            return Ok(digest);
        }
        let digest = compute()?;
        if is_settled {
            // Without a writable cache, the file is hashed again the next time.
            let _ = fs::create_dir_all(folder).and_then(|()| fs::write(record, sealed(digest)));
            trim(folder);
        }
        Ok(digest)
    }
}

fn trim(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut records = Vec::from_iter(entries.filter_map(dated));
    records.sort();
    for (_, record) in records.iter().rev().skip(MOST_REMEMBERED) {
        let _ = fs::remove_file(record);
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn changed_at(time: SystemTime) -> Stamp {
        Stamp { len: 1 << 20, modified: None, changed: Some(time), place: [1, 2] }
    }

    /// What `digests` gives for a file whose every byte is now `content`.
    fn digest(digests: &Digests, stamp: &Stamp, content: u8) -> u8 {
        digests.get_or_compute(stamp, || Ok(content.into()), || Ok([content; 32])).unwrap()[0]
    }

    #[test]
    fn a_digest_is_remembered_only_while_the_stamp_vouches_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let digests = Digests(Some(folder.path().into()));
        let twice = |stamp| [1, 2].map(|content| digest(&digests, &stamp, content));
        let old = changed_at(SystemTime::UNIX_EPOCH + Duration::new(9, 500));
        assert_eq!(twice(old), [1, 1]);
        assert_eq!(digest(&digests, &Stamp { place: [1, 3], ..old }, 3), 3);
        assert_eq!(twice(changed_at(SystemTime::now() + Duration::from_secs(60))), [1, 2]);
        // Read-only images give every file the same time, and number their files alike.
        assert_eq!(twice(changed_at(SystemTime::UNIX_EPOCH)), [1, 2]);

        for record in fs::read_dir(&folder).unwrap() {
            fs::write(record.unwrap().path(), [1; 64]).unwrap();
        }
        assert_eq!(digest(&digests, &old, 4), 4);
    }

    #[test]
    fn the_number_of_records_is_bounded() {
        let folder = tempfile::tempdir().unwrap();
        (0..MOST_REMEMBERED)
            .for_each(|at| fs::write(folder.path().join(at.to_string()), "").unwrap());
        digest(&Digests(Some(folder.path().into())), &changed_at(SystemTime::UNIX_EPOCH), 1);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), MOST_REMEMBERED);
    }
}
