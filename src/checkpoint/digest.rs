//! A file's SHA-256 or CRC-32, remembered on disk for as long as the file is untouched.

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

    /// `compute` reads the file of `stamp`, and fails if it is no longer that file.
    pub(super) fn checksum(
        &self,
        stamp: &Stamp,
        compute: impl FnOnce() -> io::Result<u32>,
    ) -> io::Result<u32> {
        let Some(folder) = self.folder_for(stamp).filter(|_| stamp.shows_every_write()) else {
            return compute();
        };
        remembered(folder, stamp, "CRC-32", || compute().map(u32::to_le_bytes))
            .map(u32::from_le_bytes)
    }

    /// Where the stamp could miss a write, the quicker `checksum` confirms what is remembered.
    /// It and `compute` read the file of `stamp`, and fail if it is no longer that file.
    pub(super) fn sha256(
        &self,
        stamp: &Stamp,
        checksum: impl FnOnce() -> io::Result<u32>,
        compute: impl FnOnce() -> io::Result<Hash>,
    ) -> io::Result<Hash> {
        let Some(folder) = self.folder_for(stamp) else { return compute() };
        let checksum = (!stamp.shows_every_write()).then(checksum).transpose()?;
        remembered(folder, stamp, &format!("SHA-256 {checksum:?}"), compute)
    }

    fn folder_for(&self, stamp: &Stamp) -> Option<&Path> {
        self.0.as_deref().filter(|_| stamp.len >= WORTH_REMEMBERING)
    }
}

/// `label` tells apart the records of one stamp.
fn remembered<const N: usize>(
    folder: &Path,
    stamp: &Stamp,
    label: &str,
    compute: impl FnOnce() -> io::Result<[u8; N]>,
) -> io::Result<[u8; N]> {
    let identity = hash([format!("{stamp:?} {label}")]);
    let record = folder.join(hex::encode(&identity[..16]));
    // The second part shows a record that was cut short or damaged.
    let sealed = |digest: &[u8]| [digest, &hash([&identity, digest])].concat();
    if let Ok(bytes) = fs::read(&record)
        && let Some(digest) = bytes.first_chunk::<N>()
        && bytes == sealed(digest)
    {
        return Ok(*digest);
    }
    // Without this wait, the next load would have to read what this one has just written.
    let is_settled = stamp.wait_until_settled();
    let digest = compute()?;
    if is_settled {
        // Without a writable cache, the file is read again the next time.
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(record, sealed(&digest)));
        trim(folder);
    }
    Ok(digest)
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

    use super::super::file::LONGER_THAN_A_TICK;
    use super::*;

    fn changed_at(time: SystemTime) -> Stamp {
        Stamp { len: 1 << 20, modified: None, changed: Some(time), place: [1, 2] }
    }

    /// What `digests` gives for a file whose every byte is now `content`.
    fn digest(digests: &Digests, stamp: &Stamp, content: u8) -> u8 {
        digests.sha256(stamp, || Ok(content.into()), || Ok([content; 32])).unwrap()[0]
    }

    fn checksum(digests: &Digests, stamp: &Stamp, content: u8) -> u8 {
        digests.checksum(stamp, || Ok(content.into())).unwrap() as u8
    }

    #[test]
    fn a_digest_is_remembered_only_while_the_stamp_vouches_for_it() {
        for get in [digest, checksum] {
            let folder = tempfile::tempdir().unwrap();
            let digests = Digests(Some(folder.path().into()));
            let twice = |stamp| [1, 2].map(|content| get(&digests, &stamp, content));
            let old = changed_at(SystemTime::UNIX_EPOCH + Duration::new(9, 500));
            assert_eq!(twice(old), [1, 1]);
            assert_eq!(get(&digests, &Stamp { place: [1, 3], ..old }, 3), 3);
            assert_eq!(twice(changed_at(SystemTime::now() + Duration::from_secs(60))), [1, 2]);
            // Read-only images give every file the same time, and number their files alike.
            assert_eq!(twice(changed_at(SystemTime::UNIX_EPOCH)), [1, 2]);

            for record in fs::read_dir(&folder).unwrap() {
                let path = record.unwrap().path();
                fs::write(&path, vec![1; fs::read(&path).unwrap().len()]).unwrap();
            }
            assert_eq!(get(&digests, &old, 4), 4);
        }
    }

    #[test]
    fn a_new_file_is_read_only_once_a_write_would_change_its_stamp() {
        let (folder, now) = (tempfile::tempdir().unwrap(), SystemTime::now());
        let compute = || Ok([u8::from(now.elapsed().unwrap() >= LONGER_THAN_A_TICK)]);
        assert_eq!(remembered(folder.path(), &changed_at(now), "", compute).unwrap(), [1]);
        assert_eq!(remembered(folder.path(), &changed_at(now), "", || Ok([2])).unwrap(), [1]);
    }

    /// A file is in the way, since permissions do not stop root.
    #[test]
    fn without_a_writable_cache_a_file_is_read_each_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let old = changed_at(SystemTime::UNIX_EPOCH + Duration::new(9, 500));
        for digests in [Digests(None), Digests(Some(file.path().join("digests")))] {
            for get in [digest, checksum] {
                assert_eq!([1, 2].map(|content| get(&digests, &old, content)), [1, 2]);
            }
        }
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
