//! The folder where OpenVINO keeps a graph compiled, guarded so that it reads only whole files.
//!
//! The engine writes these files in place and trusts what it reads back. So one loader at a time
//! has the folder, and a list says which files were finished and have not changed since.

use std::fs::{self, DirEntry, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::checkpoint::checksum;

const LIST: &str = "finished";

pub(super) struct CompiledCache {
    folder: PathBuf,
    /// Locked until this is dropped.
    list: File,
    /// The lines of the list whose files were found as they say.
    intact: Vec<String>,
}

impl CompiledCache {
    /// Waits for any other loader, and removes the files that are not on the list.
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let mut list = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(folder.join(LIST))?;
        list.lock()?;
        let mut finished = Vec::new();
        list.read_to_end(&mut finished)?;
        let finished = String::from_utf8_lossy(&finished);
        let mut cache = Self { folder: folder.to_owned(), list, intact: Vec::new() };
        for file in cache.files()? {
            let line = format!("{}{}", stamp(&file)?, checksum(&file.path())?);
            match finished.lines().any(|listed| listed == line) {
                true => cache.intact.push(line),
                false => fs::remove_file(file.path())?,
            }
        }
        Ok(cache)
    }

    /// Lists what the engine has written.
    pub(super) fn close(mut self) -> io::Result<()> {
        let mut stamps = Vec::new();
        for file in self.files()? {
            let stamp = stamp(&file)?;
            if let Some(line) = self.intact.iter().find(|line| line.starts_with(&stamp)) {
                stamps.push(line.clone());
                continue;
            }
            // So that a power cut cannot leave a listed file without its contents. Windows
            // refuses this on a read-only file.
            let _ = File::open(file.path()).and_then(|file| file.sync_all());
            stamps.push(format!("{stamp}{}", checksum(&file.path())?));
        }
        self.list.set_len(0)?;
        self.list.rewind()?;
        self.list.write_all(stamps.join("\n").as_bytes())
    }

    fn files(&self) -> io::Result<Vec<DirEntry>> {
        let entries = fs::read_dir(&self.folder)?;
        entries
            .filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_name() == LIST))
            .collect()
    }
}

/// What comes before the checksum on a file's line.
fn stamp(file: &DirEntry) -> io::Result<String> {
    let metadata = file.metadata()?;
    let changed = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(format!("{} {} {} ", file.file_name().display(), metadata.len(), changed.as_nanos()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::tests::support::large_files::{CHANGES, LARGE, bytes_read};

    #[test]
    fn a_large_file_is_read_again_only_when_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let blob = folder.path().join("graph.blob");
        let open = || CompiledCache::open(folder.path()).unwrap();
        for change in CHANGES {
            let cache = open();
            fs::write(&blob, vec![0; LARGE]).unwrap();
            cache.close().unwrap();
            assert!(bytes_read(|| open().close().unwrap()) < LARGE / 8);
            assert!(blob.exists());
            change(&blob);
            open().close().unwrap();
            assert!(!blob.exists());
        }
    }
}
