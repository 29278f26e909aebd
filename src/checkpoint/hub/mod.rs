//! Models by hub name, kept in the cache that Python's Hugging Face libraries use.

mod cache;
mod client;
mod download;
mod http;
mod name;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::Mutex;

use self::cache::Cache;
use self::client::{Client, Failure, RETRIES, RemoteFile};
use self::download::Download;
use self::name::{RepoName, is_inner_path};
use self::settings::Settings;
use crate::error::{Error, Result, bail, error};
use crate::progress::Reporter;
use crate::threads::lock;

/// The file whose presence shows that a repository is a model.
const CONFIG: &str = "config.json";

/// Whether `name` has the form `owner/name` or `owner/name@revision`.
pub(crate) fn is_hub_name(name: &str) -> bool {
    RepoName::parse(name).is_some()
}

/// One commit of a model on the hub. Its files are downloaded as they are asked for.
pub(crate) struct Repo {
    name: RepoName,
    commit: String,
    dir: PathBuf,
    /// A cached model must work without the hub. A first download must not quietly lack a file.
    was_cached: bool,
    cache: Cache,
    client: Client,
    reporter: Reporter,
    answers: Mutex<Answers>,
}

/// What has been learnt about files that are not in the snapshot.
#[derive(Default)]
struct Answers {
    certain: HashMap<String, Option<RemoteFile>>,
    /// Files taken for absent without the hub's word.
    assumed_absent: BTreeSet<String>,
    why_assumed: Option<String>,
    /// Spares each further file the wait for a time-out.
    hub_is_down: bool,
}

enum Location {
    Snapshot(PathBuf),
    Hub(RemoteFile),
    Nowhere,
}

impl Repo {
    /// A cached model stays on its commit, and is opened without the network.
    pub(crate) fn open(name: &str, reporter: Reporter) -> Result<Self> {
        Self::open_with(name, reporter, Settings::from_environment()?)
    }

    fn open_with(name: &str, reporter: Reporter, settings: Settings) -> Result<Self> {
        let Some(name) = RepoName::parse(name) else {
            bail!(ModelNotFound, "{name} is neither a folder nor a hub name like owner/name");
        };
        let cache = Cache::new(&settings.cache, &name.id);
        let cached = (cache.commit_of(&name.revision))
            .filter(|commit| cache.snapshot(commit).join(CONFIG).is_file());
        let not_here =
            format!("{name} is neither a folder nor in the cache at {}", settings.cache.display());
        let client = Client::new(&name.id, settings);
        let was_cached = cached.is_some();
        let commit = match (cached, client.offline()) {
            (Some(commit), _) => commit,
            (None, Some(reason)) => bail!(ModelNotFound, "{not_here}, and {reason}"),
            (None, None) => {
                let remote = (client.probe(&name.revision, CONFIG, RETRIES))
                    .map_err(|failure| not_found(&not_here, &failure))?;
                let (client, cache, reporter) = (&client, &cache, &reporter);
                (Download { client, cache, reporter, file: CONFIG, remote: &remote }.run())
                    .map_err(|error| not_downloaded(&name, CONFIG, error))?;
                cache.set_commit(&name.revision, &remote.commit)?;
                remote.commit
            }
        };
        let dir = cache.snapshot(&commit);
        Ok(Self {
            name,
            commit,
            dir,
            was_cached,
            cache,
            client,
            reporter,
            answers: Mutex::default(),
        })
    }

    /// The snapshot folder, which holds the files fetched so far.
    #[cfg(test)]
    fn dir(&self) -> &std::path::Path {
        &self.dir
    }

    /// Never downloads. A file that exists but is never fetched is asked about in every process.
    pub(crate) fn has(&self, file: &str) -> Result<bool> {
        Ok(!matches!(self.locate(file)?, Location::Nowhere))
    }

    /// The file's path in the snapshot, or `None` when the model has no such file.
    pub(crate) fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        match self.locate(file)? {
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

    /// Why files that were reported absent may exist after all. It belongs in any error about one.
    pub(crate) fn absence_note(&self) -> Option<String> {
        let answers = lock(&self.answers);
        let reason = answers.why_assumed.as_ref()?;
        let files = Vec::from_iter(answers.assumed_absent.iter().map(String::as_str)).join(", ");
        Some(format!("the hub may have files that are not in the cache ({files}), but {reason}"))
    }

    fn locate(&self, file: &str) -> Result<Location> {
        if !is_inner_path(file) {
            bail!(InvalidModel, "{} names the file {file:?}, which is not inside it", self.name);
        }
        let path = self.dir.join(file);
        Ok(if path.is_file() {
            Location::Snapshot(path)
        } else if self.cache.is_marked_absent(&self.commit, file) {
            Location::Nowhere
        } else {
            self.ask_hub(file)?.map_or(Location::Nowhere, Location::Hub)
        })
    }

    fn ask_hub(&self, file: &str) -> Result<Option<RemoteFile>> {
        let mut answers = lock(&self.answers);
        if let Some(answer) = answers.certain.get(file) {
            return Ok(answer.clone());
        }
        if let Some(reason) = self.client.offline() {
            answers.why_assumed = Some(reason.to_owned());
        } else if !answers.hub_is_down && !answers.assumed_absent.contains(file) {
            match self.probe(file) {
                Ok(answer) => {
                    answers.certain.insert(file.to_owned(), answer.clone());
                    return Ok(answer);
                }
                Err(failure) if self.was_cached => {
                    log::warn!("going on without {file} of {}: {failure}", self.name);
                    answers.hub_is_down = matches!(failure, Failure::Unreachable(_));
                    answers.why_assumed = Some(failure.to_string());
                }
                Err(failure) => {
                    return Err(not_downloaded(&self.name, file, error!(Download, "{failure}")));
                }
            }
        }
        answers.assumed_absent.insert(file.to_owned());
        Ok(None)
    }

    fn probe(&self, file: &str) -> Result<Option<RemoteFile>, Failure> {
        let retries = if self.was_cached { 0 } else { RETRIES };
        match self.client.probe(&self.commit, file, retries) {
            Ok(remote) if remote.commit == self.commit => Ok(Some(remote)),
            Ok(_) => Err(Failure::Refused(format!("it does not serve commit {}", self.commit))),
            Err(Failure::NoFile) => {
                self.cache.mark_absent(&self.commit, file);
                Ok(None)
            }
            Err(failure) => Err(failure),
        }
    }
}

impl fmt::Debug for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repo").field("dir", &self.dir).finish_non_exhaustive()
    }
}

fn not_found(not_here: &str, failure: &Failure) -> Error {
    match failure {
        // The model may well exist, so this is not the caller's fault.
        Failure::Unreachable(_) => error!(Download, "{not_here}, and {failure}"),
        Failure::NoFile => error!(
            ModelNotFound,
            "{not_here}, and the hub has no such model, or one without a {CONFIG}; \
             check the spelling"
        ),
        _ => error!(ModelNotFound, "{not_here}, and {failure}"),
    }
}

fn not_downloaded(name: &RepoName, file: &str, error: Error) -> Error {
    error.within(format_args!("cannot download {file} of {name}"))
}
