//! Graphs kept on disk between runs: one folder for each, whole or absent, within a budget.

use std::collections::BTreeMap;
use std::fs::TryLockError::WouldBlock;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::checkpoint::{ModelFile, checksum};
use crate::concurrency::Cancel;
use crate::error::{Error, Result};
use crate::limits::GRAPH_CACHE_BYTES;
use crate::storage::hash::{Hash, hash};
use crate::storage::{bytes_in, cache_folder, entries_of};

/// Lists an entry's files with their checksums.
const CONTENTS: &str = "contents.json";
/// Its time is that of the entry's last use, and it holds the name of the model that used it.
const USED: &str = "used";
/// The extension of an empty file that stands in an entry's place.
const REFUSED: &str = "refused";
/// An entry used this lately may belong to a model whose other graphs are still being written.
const IN_USE: Duration = Duration::from_secs(3600);

pub(crate) struct GraphCache {
    pub(crate) root: PathBuf,
    budget: u64,
    /// The model that entries are opened for.
    model: String,
}

/// An entry as it lies on the disk, whole or not.
pub(crate) struct Stored {
    pub(crate) used: SystemTime,
    pub(crate) bytes: u64,
    folder: PathBuf,
}

impl Stored {
    /// The model that used it last. Empty if that is not on record.
    #[cfg(feature = "cli")]
    pub(crate) fn model(&self) -> String {
        fs::read_to_string(self.folder.join(USED)).unwrap_or_default()
    }

    /// False for one that is being written, which stays.
    pub(crate) fn remove(&self) -> Result<bool> {
        let lock = File::open(self.folder.with_extension("lock"));
        if matches!(lock.as_ref().map(File::try_lock), Ok(Err(WouldBlock))) {
            return Ok(false);
        }
        let removed = fs::remove_dir_all(&self.folder);
        removed.map(|()| true).map_err(|cause| Error::io("remove", &self.folder, &cause))
    }
}

impl GraphCache {
    pub(crate) fn open(model: &str) -> Result<Self> {
        let root = cache_folder::root()?.join("graphs");
        Ok(Self { root, budget: GRAPH_CACHE_BYTES.get(), model: model.into() })
    }

    pub(super) fn entry(self, key: Hash) -> Entry {
        Entry { folder: self.root.join(hex::encode(&key[..16])), cache: self }
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        cache_folder::try_writing_in(&self.root)
            .map_err(|cause| Error::io("write to", &self.root, &cause))
    }

    /// For a copy of `sources`, made as `how` says. Its key starts with what is known without reading
    /// them, so nothing is hashed for a cache that neither has the copy nor can take it.
    pub(super) fn entry_for_copy(
        self,
        sources: &[ModelFile],
        how: &[u8],
        cancel: &Cancel,
    ) -> Result<Entry> {
        let sizes = Vec::from_iter(sources.iter().flat_map(|file| file.len().to_le_bytes()));
        let outline = &hash([&sizes, how])[..4];
        let start = hex::encode(outline);
        let is_alike = |entry: fs::DirEntry| {
            entry.file_name().to_string_lossy().starts_with(&start)
                && entry.path().join(CONTENTS).is_file()
        };
        if !fs::read_dir(&self.root).into_iter().flatten().flatten().any(is_alike) {
            self.check_writable()?;
        }
        let digests = sources.iter().map(|file| file.digest(cancel)).collect::<Result<Vec<_>>>()?;
        let mut key = hash([digests.as_flattened(), how]);
        key[..outline.len()].copy_from_slice(outline);
        Ok(self.entry(key))
    }

    /// The least recently used first. A folder that is not named as an entry is someone else's.
    pub(crate) fn stored(&self) -> Result<Vec<Stored>> {
        let describe = |folder: PathBuf| {
            let name = folder.file_name()?.to_str()?;
            hex::decode_to_slice(name.strip_suffix(".partial").unwrap_or(name), &mut [0; 16])
                .ok()?;
            let stamp = folder.join(USED).metadata().or_else(|_| folder.metadata());
            let used = stamp.and_then(|stamp| stamp.modified()).ok()?;
            let bytes = bytes_in(&folder);
            folder.is_dir().then_some(Stored { used, bytes, folder })
        };
        let mut entries = Vec::from_iter(entries_of(&self.root)?.into_iter().filter_map(describe));
        entries.sort_by_key(|entry| entry.used);
        Ok(entries)
    }

    /// Removes the entries that have gone unused the longest, until the rest fit the budget.
    fn trim(&self) {
        let entries = self.stored().unwrap_or_default();
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries {
            let is_idle = entry.used.elapsed().is_ok_and(|idle| idle > IN_USE);
            if total > self.budget && is_idle && entry.remove().unwrap_or(false) {
                total -= entry.bytes;
            }
        }
    }
}

pub(super) struct Entry {
    cache: GraphCache,
    folder: PathBuf,
}

impl Entry {
    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Also counts as a use.
    pub(super) fn is_whole(&self) -> bool {
        // A cache that cannot be written can still be read.
        let _ = self.mark_used();
        let Ok(listed) = fs::read(self.folder.join(CONTENTS)) else { return false };
        let listed: BTreeMap<String, u32> = serde_json::from_slice(&listed).unwrap_or_default();
        let is_intact =
            |(name, &sum)| checksum(&self.folder.join(name)).is_ok_and(|found| found == sum);
        let is_whole = !listed.is_empty() && listed.iter().all(is_intact);
        if !is_whole {
            log::warn!("preparing {} again, since it is damaged", self.folder.display());
            self.discard();
        }
        is_whole
    }

    pub(super) fn discard(&self) {
        // If this fails, so does the next load, with the engine's own message.
        let _ = fs::remove_file(self.folder.join(CONTENTS));
    }

    pub(super) fn remove(&self) {
        self.discard();
        let _ = fs::remove_dir_all(&self.folder);
    }

    /// Whether the engine refused what this is a copy of, the last time.
    pub(super) fn was_refused(&self) -> bool {
        self.folder.with_extension(REFUSED).exists()
    }

    pub(super) fn set_refused(&self, is_refused: bool) {
        let mark = self.folder.with_extension(REFUSED);
        // The mark only saves time.
        let _ = if is_refused { fs::write(mark, "") } else { fs::remove_file(mark) };
    }

    /// Has `write` fill a folder, which then becomes the entry. Of several processes that try at
    /// once, one writes and the others wait for it.
    pub(super) fn fill(
        &self,
        cancel: &Cancel,
        write: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let root = &self.cache.root;
        let failed = |cause| Error::io("write to", root, &cause);
        fs::create_dir_all(root).map_err(failed)?;
        let lock = File::create(self.folder.with_extension("lock")).map_err(failed)?;
        crate::storage::lock_file(&lock, cancel)?.map_err(failed)?;
        if self.is_whole() {
            return Ok(());
        }
        // Either may be left from a process that was killed.
        let partial = self.folder.with_extension("partial");
        let _ = [&partial, &self.folder].map(fs::remove_dir_all);
        fs::create_dir(&partial).map_err(failed)?;
        let outcome = write(&partial).and_then(|()| self.publish(&partial).map_err(failed));
        let _ = fs::remove_dir_all(&partial);
        self.cache.trim();
        outcome
    }

    fn publish(&self, partial: &Path) -> io::Result<()> {
        let sums = checksums(partial, synced_file_sizes(partial)?.keys())?;
        fs::write(partial.join(CONTENTS), serde_json::to_vec(&sums)?)?;
        fs::rename(partial, &self.folder)?;
        self.mark_used()
    }

    /// The entry's folder, for an engine to fill as it likes; `None` if it cannot be written.
    pub(super) fn scratch_folder(self) -> Option<PathBuf> {
        let is_new = !self.folder.exists();
        fs::create_dir_all(&self.folder).and_then(|()| self.mark_used()).ok()?;
        if is_new {
            self.cache.trim();
        }
        Some(self.folder)
    }

    fn mark_used(&self) -> io::Result<()> {
        let mut mark = File::create(self.folder.join(USED))?;
        // The name only serves a listing, and the disk may be full.
        let _ = mark.write_all(self.cache.model.as_bytes());
        mark.set_modified(SystemTime::now())
    }
}

fn file_sizes(folder: &Path) -> io::Result<BTreeMap<String, u64>> {
    let size = |entry: fs::DirEntry| {
        Ok((entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len()))
    };
    fs::read_dir(folder)?.map(|entry| size(entry?)).collect()
}

/// The sizes of a folder's files, once they are on the disk: a power cut must not leave files of
/// the right size with the wrong contents.
pub(super) fn synced_file_sizes(folder: &Path) -> io::Result<BTreeMap<String, u64>> {
    let sizes = file_sizes(folder)?;
    for name in sizes.keys() {
        File::options().append(true).open(folder.join(name))?.sync_all()?;
    }
    Ok(sizes)
}

pub(super) fn checksums<'a>(
    folder: &Path,
    names: impl Iterator<Item = &'a String>,
) -> io::Result<BTreeMap<String, u32>> {
    names.map(|name| Ok((name.clone(), checksum(&folder.join(name))?))).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::error::error;

    fn entry(root: &Path, key: u8) -> Entry {
        GraphCache { root: root.into(), budget: 2500, model: String::new() }.entry([key; 32])
    }

    fn kilobyte(folder: &Path) -> Result<()> {
        fs::write(folder.join("graph"), [0; 1000]).unwrap();
        Ok(())
    }

    #[test]
    fn the_least_lately_used_entry_makes_room() {
        let root = tempfile::tempdir().unwrap();
        for (key, hours) in [(1, 2), (2, 3)] {
            let entry = entry(root.path(), key);
            entry.fill(&Cancel::new(), kilobyte).unwrap();
            let used = SystemTime::now() - Duration::from_secs(hours * 3600);
            File::create(entry.folder.join(USED)).unwrap().set_modified(used).unwrap();
        }
        entry(root.path(), 3).fill(&Cancel::new(), kilobyte).unwrap();
        assert_eq!([1, 2, 3].map(|key| entry(root.path(), key).is_whole()), [true, false, true]);
    }

    #[test]
    fn nothing_is_hashed_for_a_cache_that_cannot_hold_the_copy() {
        let (folder, cancelled) = (tempfile::tempdir().unwrap(), Cancel::new());
        let source = folder.path().join("graph");
        kilobyte(folder.path()).unwrap();
        // Any hashing ends in this cancel.
        cancelled.cancel();
        let failure = |root: PathBuf| {
            let sources = [ModelFile::open(&source).unwrap()];
            let entry = GraphCache { root, budget: 0, model: String::new() }
                .entry_for_copy(&sources, b"", &cancelled);
            entry.err().unwrap().kind()
        };
        assert_eq!(failure(source.join("below a file")), crate::ErrorKind::Io);
        assert_eq!(failure(folder.path().join("graphs")), crate::ErrorKind::Cancelled);
    }

    #[test]
    fn a_long_build_is_not_trimmed_away() {
        let root = tempfile::tempdir().unwrap();
        let slowly = |folder: &Path| {
            fs::write(folder.join("graph"), [0; 3000]).unwrap();
            File::create(folder.join(USED)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            entry(root.path(), 2).fill(&Cancel::new(), kilobyte).unwrap();
            assert!(folder.join("graph").exists());
            Ok(())
        };
        entry(root.path(), 1).fill(&Cancel::new(), slowly).unwrap();
    }

    #[test]
    fn a_failed_or_cut_entry_is_not_whole_and_can_be_filled_again() {
        let root = tempfile::tempdir().unwrap();
        let entry = entry(root.path(), 1);
        entry
            .fill(&Cancel::new(), |folder| kilobyte(folder).and(Err(error!(Io, "disk full"))))
            .unwrap_err();
        assert!(!entry.is_whole());
        entry.fill(&Cancel::new(), kilobyte).unwrap();
        fs::write(entry.folder.join("graph"), [0; 999]).unwrap();
        assert!(!entry.is_whole());
        entry.fill(&Cancel::new(), kilobyte).unwrap();
        assert!(entry.is_whole());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_large_entry_is_read_again_only_when_it_has_changed() {
        use crate::tests::support::large_files::{CHANGES, LARGE, bytes_read};

        let root = tempfile::tempdir().unwrap();
        let entry = entry(root.path(), 1);
        let write = |folder: &Path| {
            fs::write(folder.join("graph"), vec![0; LARGE]).unwrap();
            Ok(())
        };
        for change in CHANGES {
            entry.fill(&Cancel::new(), write).unwrap();
            assert!(bytes_read(|| assert!(entry.is_whole())) < LARGE / 8);
            change(&entry.folder.join("graph"));
            assert!(bytes_read(|| assert!(!entry.is_whole())) >= LARGE);
        }
    }

    /// A folder is in the way, since permissions do not stop root.
    #[test]
    fn an_entry_whose_use_cannot_be_marked_is_still_whole() {
        let root = tempfile::tempdir().unwrap();
        let entry = entry(root.path(), 1);
        entry.fill(&Cancel::new(), kilobyte).unwrap();
        fs::remove_file(entry.folder.join(USED)).unwrap();
        fs::create_dir(entry.folder.join(USED)).unwrap();
        assert!(entry.is_whole());
    }

    #[test]
    fn of_several_writers_only_one_writes() {
        let (root, writes) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
        let write = |folder: &Path| {
            writes.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(20));
            kilobyte(folder)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| entry(root.path(), 1).fill(&Cancel::new(), write).unwrap());
            }
        });
        assert_eq!(writes.into_inner(), 1);
    }

    #[test]
    fn the_wait_for_another_writer_can_be_cancelled() {
        let (root, cancel) = (tempfile::tempdir().unwrap(), Cancel::new());
        cancel.cancel();
        let write = |folder: &Path| {
            let waited = entry(root.path(), 1).fill(&cancel, kilobyte);
            assert_eq!(waited.unwrap_err().kind(), crate::ErrorKind::Cancelled);
            kilobyte(folder)
        };
        entry(root.path(), 1).fill(&Cancel::new(), write).unwrap();
    }
}
