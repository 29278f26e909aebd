//! One model's part of the Hugging Face cache, laid out as Python's client does it.
//!
//! ```text
//! models--OWNER--NAME/
//!   blobs/ETAG               a file's contents
//!   snapshots/COMMIT/FILE    a relative link to its blob
//!   refs/REVISION            the commit that a branch or tag stood for
//!   .no_exist/COMMIT/FILE    empty: the commit has no such file
//!   trees/COMMIT.json        the commit's files; Python writes it, and we only read it
//!   .ocelli/COMMIT/FILE      ours alone: a mirror had no such file
//!   .ocelli/COMMIT.json      ours alone: the names of the commit's files
//! .locks/models--OWNER--NAME/ETAG.lock
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::name::{is_commit, is_inner_path};
use crate::concurrency::Cancel;
use crate::error::{Error, Result, error};

const SHARED_MARKS: &str = ".no_exist";
const OWN_NOTES: &str = ".ocelli";

/// What the cache knows of a file that is not in its snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Absence {
    Certain,
    /// Enough to go by when the hub cannot be asked.
    Likely,
    Unknown,
}

pub(super) struct HubCache {
    pub(super) folder: PathBuf,
    pub(super) locks: PathBuf,
}

impl HubCache {
    pub(super) fn new(root: &Path, id: &str) -> Self {
        let name = format!("models--{}", id.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub(super) fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    pub(super) fn commit_of(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        is_commit(text.trim()).then(|| text.trim().to_owned())
    }

    pub(super) fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if self.commit_of(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        let path = self.folder.join("refs").join(revision);
        write_atomically(&path, commit.as_bytes()).map_err(|cause| unwritable(&path, &cause))
    }

    /// Whether it can take another commit.
    pub(super) fn check_writable(&self) -> Result<()> {
        let own = ["blobs", "snapshots"].map(|folder| self.folder.join(folder));
        own.iter().chain([&self.locks]).try_for_each(|folder| {
            crate::storage::cache_folder::try_writing_in(folder)
                .map_err(|cause| unwritable(folder, &cause))
        })
    }

    /// A mirror may hold only a part of a model, so its word binds no other `server`.
    pub(super) fn absence(&self, commit: &str, file: &str, server: &str) -> Absence {
        if self.folder.join(SHARED_MARKS).join(commit).join(file).is_file() {
            return Absence::Certain;
        }
        match fs::read_to_string(self.folder.join(OWN_NOTES).join(commit).join(file)) {
            Ok(witness) if witness == server => Absence::Certain,
            Ok(_) => Absence::Likely,
            Err(_) => Absence::Unknown,
        }
    }

    /// Only for the hub's own answer, since Python's libraries believe the mark for good.
    pub(super) fn mark_absent(&self, commit: &str, file: &str) {
        record(&self.folder.join(SHARED_MARKS).join(commit).join(file), "");
    }

    /// For a plain 404. `witness` is the server, if its list of files bears that out.
    pub(super) fn note_absent(&self, commit: &str, file: &str, witness: Option<&str>) {
        record(&self.folder.join(OWN_NOTES).join(commit).join(file), witness.unwrap_or_default());
    }

    /// The names of all of a commit's files, if they are on record.
    pub(super) fn listing(&self, commit: &str) -> Option<Vec<String>> {
        #[derive(Deserialize)]
        struct Tree {
            format_version: u64,
            files: BTreeMap<String, IgnoredAny>,
        }
        let read = |folder| fs::read(self.folder.join(folder).join(format!("{commit}.json"))).ok();
        let own = read(OWN_NOTES).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let files: Vec<String> = own.or_else(|| {
            let tree: Tree = serde_json::from_slice(&read("trees")?).ok()?;
            (tree.format_version == 1).then(|| tree.files.into_keys().collect())
        })?;
        Some(files.into_iter().filter(|file| is_inner_path(file)).collect())
    }

    pub(super) fn record_listing(&self, commit: &str, files: &[String]) {
        let text = serde_json::Value::from(files).to_string();
        record(&self.folder.join(OWN_NOTES).join(format!("{commit}.json")), &text);
    }

    pub(super) fn files_in_snapshot(&self, commit: &str) -> Vec<String> {
        let (snapshot, mut files) = (self.snapshot(commit), Vec::new());
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(snapshot.join(&folder)).into_iter().flatten().flatten() {
                let name = format!("{folder}{}", entry.file_name().to_string_lossy());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(name + "/");
                } else if entry.path().is_file() {
                    files.push(name);
                }
            }
        }
        files.sort();
        files
    }

    /// Waits until no other thread or process is writing the blob. Closing the file unlocks it.
    pub(super) fn lock(&self, etag: &str, cancel: &Cancel) -> Result<File> {
        let path = self.locks.join(format!("{etag}.lock"));
        let file = open_to_append(&path)?;
        if file.try_lock().is_ok() {
            return Ok(file);
        }
        log::info!("waiting for another download, which holds {}", path.display());
        match crate::storage::lock_file(&file, cancel)? {
            // Some network file systems have no locks. The checks on a download still hold there.
            Err(cause) if cause.kind() != io::ErrorKind::Unsupported => {
                Err(Error::io("lock", &path, &cause))
            }
            _ => Ok(file),
        }
    }

    /// Makes a blob appear in a snapshot. The caller holds its lock.
    pub(super) fn link(&self, commit: &str, file: &str, etag: &str, is_new: bool) -> Result<()> {
        let path = self.snapshot(commit).join(file);
        let mut target: PathBuf = file.split('/').map(|_| "..").collect();
        target.extend(["..", "blobs", etag]);
        // A link whose blob was deleted may be in the way.
        let _ = fs::remove_file(&path);
        create_parent(&path)
            .and_then(|_| symlink(&target, &path))
            .or_else(|_| place_without_link(&self.blob(etag), &path, is_new))
            .map_err(|cause| unwritable(&path, &cause))
    }
}

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;

/// An older blob is copied, since other snapshots may link to it.
pub(super) fn place_without_link(blob: &Path, path: &Path, is_new: bool) -> io::Result<()> {
    if is_new { fs::rename(blob, path) } else { write_atomically(path, File::open(blob)?) }
}

pub(super) fn open_to_append(path: &Path) -> Result<File> {
    create_parent(path)
        .and_then(|_| File::options().read(true).append(true).create(true).open(path))
        .map_err(|cause| unwritable(path, &cause))
}

pub(super) fn unwritable(path: &Path, cause: &io::Error) -> Error {
    error!(
        Io,
        "cannot write {}: {cause}; set HF_HOME to a writable folder with enough room",
        path.display()
    )
}

/// A read-only cache still serves its models, so failing to write is no error.
fn record(path: &Path, text: &str) {
    if let Err(cause) = write_atomically(path, text.as_bytes()) {
        log::debug!("cannot write {}: {cause}", path.display());
    }
}

fn create_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(parent)?;
    Ok(parent)
}

fn write_atomically(path: &Path, mut contents: impl Read) -> io::Result<()> {
    // `tempfile`'s own files are private to their owner, and a cache may be shared.
    let mut temporary =
        tempfile::Builder::new().make_in(create_parent(path)?, |path| File::create_new(path))?;
    io::copy(&mut contents, temporary.as_file_mut())?;
    temporary.persist(path)?;
    Ok(())
}
