//! Models by hub name, kept in the cache that Python's Hugging Face libraries use.
//!
//! The client is our own because hf-hub 1.0 cannot be had without tokio, reqwest and Xet, some 180
//! more crates, and does not heed `HF_HUB_OFFLINE`.

mod cache;
mod client;
mod download;
mod downloads;
mod http;
mod listing;
mod lookup;
mod model;
mod name;
#[cfg(feature = "hub")]
mod proxy;
mod retry;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::PathBuf;
use std::sync::Mutex;

use self::cache::HubCache;
use self::client::{Client, Failure, RemoteFile};
use self::download::Download;
pub(crate) use self::downloads::Downloads;
use self::lookup::{Answers, Need};
pub(super) use self::model::open_model;
use self::name::{RepoName, is_inner_path, split_tag};
use self::retry::RETRIES;
use self::settings::Settings;
use super::adapter;
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::feedback::Reporter;

/// The file whose presence shows that a repository is a model.
const CONFIG: &str = "config.json";

/// Whether `name` has the form `owner/name` or `owner/name@revision`, with or without a `:TAG`.
pub(crate) fn is_hub_name(name: &str) -> bool {
    RepoName::parse(&split_tag(name).0).is_some()
}

/// The names of the models in the cache, if there is one.
pub(super) fn downloaded() -> Vec<String> {
    Downloads::open().and_then(|downloads| downloads.names()).unwrap_or_default()
}

/// One commit of a model on the hub. Its files are downloaded as they are asked for.
pub(crate) struct Repo {
    name: RepoName,
    commit: String,
    /// The cache has the branch or tag on another commit, until [`Self::move_ref`].
    is_ahead_of_ref: bool,
    dir: PathBuf,
    cache: HubCache,
    client: Client,
    reporter: Reporter,
    answers: Mutex<Answers>,
}

enum Location {
    Snapshot(PathBuf),
    Hub(RemoteFile),
    Nowhere,
}

impl Repo {
    /// A cached model stays on its commit and opens without the network, unless the name has a
    /// branch or tag.
    fn open_with(name: &str, reporter: Reporter, settings: Settings) -> Result<Self> {
        let name = RepoName::require(name)?;
        let cache = HubCache::new(&settings.cache, &name.id);
        let on_record = cache.commit_of(&name.revision);
        let cached_with =
            |file| on_record.clone().filter(|commit| cache.snapshot(commit).join(file).is_file());
        let anchor =
            [CONFIG, adapter::CONFIG].into_iter().find(|&file| cached_with(file).is_some());
        let (cached, anchor) = (anchor.and_then(cached_with), anchor.unwrap_or(CONFIG));
        let not_here =
            format!("{name} is neither a folder nor in the cache at {}", settings.cache.display());
        let client = Client::new(&name.id, settings, reporter.cancel.clone());
        let fetch_config = |file, remote: RemoteFile| -> Result<String> {
            let (client, cache, reporter) = (&client, &cache, &reporter);
            (Download { client, cache, reporter, file, remote: &remote }.run())
                .map_err(|error| not_downloaded(&name, file, error))?;
            if on_record.is_none() {
                cache.set_commit(&name.revision, &remote.commit)?;
            }
            Ok(remote.commit)
        };
        let mut outage = None;
        let commit = match (cached, client.offline()) {
            (Some(commit), None) if name.follows_revision => {
                match client.probe(&name.revision, anchor, 0) {
                    Ok(remote) if remote.commit == commit => commit,
                    // The new config may be here already, in a cache that can take nothing more.
                    Ok(remote) => {
                        match cache.check_writable().and_then(|()| fetch_config(anchor, remote)) {
                            Err(error)
                                if matches!(error.kind(), ErrorKind::Io | ErrorKind::Download) =>
                            {
                                log::warn!(
                                    "using {name} as it is in the cache, though the hub has a newer commit: {error}"
                                );
                                commit
                            }
                            newer => newer?,
                        }
                    }
                    Err(Failure::Stopped(error)) => return Err(error),
                    Err(failure @ (Failure::NoRevision | Failure::NoFile)) => bail!(
                        ModelNotFound,
                        "cannot update {name}: {failure}. The copy in the cache is {}@{commit}",
                        name.id
                    ),
                    Err(failure) => {
                        log::warn!("using {name} as it is in the cache: {failure}");
                        outage = Some(failure);
                        commit
                    }
                }
            }
            (Some(commit), _) => commit,
            (None, Some(reason)) => bail!(ModelNotFound, "{not_here}, and {reason}"),
            (None, None) => {
                let remote = client.probe(&name.revision, CONFIG, RETRIES);
                if matches!(remote, Err(Failure::NoFile | Failure::NotFound))
                    && let Ok(remote) = client.probe(&name.revision, adapter::CONFIG, 0)
                {
                    fetch_config(adapter::CONFIG, remote)?
                } else {
                    fetch_config(CONFIG, remote.map_err(|failure| not_found(&not_here, failure))?)?
                }
            }
        };
        let (dir, answers) = (cache.snapshot(&commit), Mutex::new(Answers::after(outage)));
        let is_ahead_of_ref = on_record.is_some_and(|older| older != commit);
        Ok(Self { name, commit, is_ahead_of_ref, dir, cache, client, reporter, answers })
    }

    /// For when a load has all its files. Any sooner, a model that worked offline would lose them.
    pub(crate) fn move_ref(&self) {
        if self.is_ahead_of_ref
            && let Err(error) = self.cache.set_commit(&self.name.revision, &self.commit)
        {
            log::warn!("{} stays on its older commit in the cache: {error}", self.name);
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.name.id
    }

    /// Whether it was opened on an adapter's config, for want of a model's.
    fn is_adapter(&self) -> bool {
        !self.dir.join(CONFIG).is_file() && self.dir.join(adapter::CONFIG).is_file()
    }

    /// The arguments that name this commit to `hf download`.
    pub(super) fn download_arguments(&self) -> String {
        format!("{} --revision {}", self.name.id, self.commit)
    }

    /// As [`has`](Self::has), but a hub that cannot be asked counts as a no.
    pub(super) fn is_known_to_have(&self, file: &str) -> Result<bool> {
        Ok(!matches!(self.locate(file, Need::Hint)?, Location::Nowhere))
    }

    /// The snapshot folder, which holds the files fetched so far.
    #[cfg(test)]
    fn dir(&self) -> &std::path::Path {
        &self.dir
    }

    /// Never downloads. A file that exists but is never fetched is asked about in every process.
    pub(crate) fn has(&self, file: &str) -> Result<bool> {
        Ok(!matches!(self.locate(file, Need::Presence)?, Location::Nowhere))
    }

    /// The file's path in the snapshot, or `None` when the model has no such file.
    pub(crate) fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        match self.locate(file, Need::Contents)? {
            Location::Snapshot(path) => Ok(Some(path)),
            Location::Nowhere => Ok(None),
            Location::Hub(remote) => {
                let Self { client, cache, reporter, .. } = self;
                (Download { client, cache, reporter, file, remote: &remote }.run())
                    .map(Some)
                    .map_err(|error| not_downloaded(&self.name, file, error))
            }
        }
    }

    fn locate(&self, file: &str, need: Need) -> Result<Location> {
        if !is_inner_path(file) {
            bail!(InvalidModel, "{} names the file {file:?}, which is not inside it", self.name);
        }
        let path = self.dir.join(file);
        Ok(if path.is_file() {
            Location::Snapshot(path)
        } else {
            self.look_up(file, need)?.map_or(Location::Nowhere, Location::Hub)
        })
    }
}

impl fmt::Debug for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repo").field("dir", &self.dir).finish_non_exhaustive()
    }
}

fn not_found(not_here: &str, failure: Failure) -> Error {
    match failure {
        Failure::Stopped(error) => error,
        // The model may well exist, so this is not the caller's fault.
        Failure::Unreachable(_) | Failure::Busy { .. } => {
            error!(Download, "{not_here}, and {failure}")
        }
        Failure::NoFile | Failure::NotFound => error!(
            ModelNotFound,
            "{not_here}, and the hub has no such model, or one without a {CONFIG} or GGUF files; \
             check the spelling"
        ),
        _ => error!(ModelNotFound, "{not_here}, and {failure}"),
    }
}

fn not_downloaded(name: &RepoName, file: &str, error: Error) -> Error {
    error.within(format_args!("cannot download {file} of {name}"))
}
