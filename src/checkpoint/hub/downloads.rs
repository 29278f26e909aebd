//! All the models in the Hugging Face cache, whichever program downloaded them.
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command removes models"))]

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use super::cache::HubCache;
use super::name::is_name_part;
use super::settings::Settings;
use crate::error::{Error, Result, bail};
use crate::storage::entries_of;

pub(crate) struct Downloads {
    pub(crate) root: PathBuf,
}

impl Downloads {
    pub(crate) fn open() -> Result<Self> {
        Ok(Self { root: Settings::from_environment()?.cache })
    }

    /// In order. Datasets and all else that the cache holds are left out.
    pub(crate) fn names(&self) -> Result<Vec<String>> {
        let name = |path: PathBuf| {
            let parts = path.file_name()?.to_str()?.strip_prefix("models--")?.split("--");
            let parts = Vec::from_iter(parts);
            (path.is_dir() && parts.iter().all(|part| is_name_part(part))).then(|| parts.join("/"))
        };
        let mut names = Vec::from_iter(entries_of(&self.root)?.into_iter().filter_map(name));
        names.sort();
        Ok(names)
    }

    /// `name` is one of [`names`](Self::names).
    pub(crate) fn folder(&self, name: &str) -> PathBuf {
        HubCache::new(&self.root, name).folder
    }

    /// Every revision of one of [`names`](Self::names).
    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let HubCache { folder, locks } = HubCache::new(&self.root, name);
        if let Ok(target) = fs::read_link(&folder) {
            bail!(
                InvalidArgument,
                "{} is a link to {}, which ocelli leaves alone; delete both yourself",
                folder.display(),
                target.display()
            );
        }
        // Python's client takes the same locks.
        let is_held = |lock: &PathBuf| {
            File::open(lock).is_ok_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)))
        };
        if entries_of(&locks)?.iter().any(is_held) {
            bail!(Io, "a program is downloading {name}; remove it when that has ended");
        }
        fs::remove_dir_all(&folder).map_err(|cause| Error::io("remove", &folder, &cause))
    }
}
