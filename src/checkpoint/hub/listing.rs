//! One commit of a repository, known by the list of its files.

use std::fmt;
use std::path::PathBuf;
use std::sync::Mutex;

use super::cache::HubCache;
use super::client::{Client, Failure};
use super::download::Download;
use super::name::RepoName;
use super::retry::RETRIES;
use super::settings::Settings;
use super::{Repo, not_downloaded, not_found};
use crate::error::{Result, bail, error};
use crate::feedback::Reporter;

pub(super) struct Listing {
    name: RepoName,
    commit: String,
    pub(super) files: Vec<String>,
    /// The hub has not been asked where the branch stands now.
    is_from_cache: bool,
    cache: HubCache,
    client: Client,
    reporter: Reporter,
}

impl Listing {
    /// What the cache knows of a repository's files, which may be only some of them.
    pub(super) fn peek(name: &RepoName, settings: &Settings) -> Vec<String> {
        let cache = HubCache::new(&settings.cache, &name.id);
        let Some(commit) = cache.commit_of(&name.revision) else { return Vec::new() };
        cache.listing(&commit).unwrap_or_else(|| cache.files_in_snapshot(&commit))
    }

    /// Chooses the commit as [`Repo::open_with`] does. Gives `None` if the server has no lists.
    pub(super) fn open(
        name: &RepoName,
        reporter: &Reporter,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let cache = HubCache::new(&settings.cache, &name.id);
        let client = Client::new(&name.id, settings.clone(), reporter.cancel.clone());
        let on_record = cache.commit_of(&name.revision);
        let listed = on_record.clone().and_then(|commit| Some((cache.listing(&commit)?, commit)));
        let in_snapshot = || {
            let found = on_record.clone().map(|commit| (cache.files_in_snapshot(&commit), commit));
            found.filter(|(files, _)| !files.is_empty())
        };
        let ask = |revision: &str, retries| {
            let found = client.list(revision, retries)?;
            Ok(found.inspect(|(files, commit)| cache.record_listing(commit, files)))
        };
        let not_here =
            format!("{name} is neither a folder nor in the cache at {}", settings.cache.display());
        let (found, is_from_cache) = match (listed, client.offline()) {
            (Some(cached), None) if name.follows_revision => {
                let answer = ask(&name.revision, 0);
                (Some(updated(name, &cache, cached, answer)?), false)
            }
            (Some(cached), _) => (Some(cached), true),
            // As for any model, the snapshot then has to stand for the whole.
            (None, Some(reason)) => match in_snapshot() {
                None => bail!(ModelNotFound, "{not_here}, and {reason}"),
                found => (found, true),
            },
            (None, None) => {
                let pinned = on_record.as_ref().filter(|_| !name.follows_revision);
                let refusal = |failure| match failure {
                    Failure::Stopped(error) => error,
                    failure if in_snapshot().is_some() => error!(
                        Download,
                        "cannot list the files of {name}: {failure}. If the cached copy is whole, \
                         set HF_HUB_OFFLINE=1"
                    ),
                    failure => not_found(&not_here, failure),
                };
                (ask(pinned.unwrap_or(&name.revision), RETRIES).map_err(refusal)?, pinned.is_some())
            }
        };
        let (name, reporter) = (name.clone(), reporter.clone());
        Ok(found.map(|(files, commit)| Self {
            name,
            commit,
            files,
            is_from_cache,
            cache,
            client,
            reporter,
        }))
    }

    /// Why a file that is not listed may exist after all.
    pub(super) fn absence_note(&self) -> Option<String> {
        let Self { name, commit, .. } = self;
        (self.is_from_cache && name.revision != *commit).then(|| {
            format!("That is the cached commit; {}@{} asks for the latest", name.id, name.revision)
        })
    }

    /// One of the listed files.
    pub(super) fn fetch(&self, file: &str) -> Result<PathBuf> {
        let Self { name, commit, cache, client, reporter, .. } = self;
        let path = cache.snapshot(commit).join(file);
        if path.is_file() {
            return Ok(path);
        }
        if let Some(reason) = client.offline() {
            let cached =
                Some(cache.files_in_snapshot(commit).join(", ")).filter(|it| !it.is_empty());
            let cached = cached.map(|files| format!(", which has {files}")).unwrap_or_default();
            bail!(Download, "{file} of {name} is not in the cache{cached}, and {reason}");
        }
        let remote = match client.probe(commit, file, RETRIES) {
            Ok(remote) if remote.commit == *commit => Ok(remote),
            Ok(_) => Err(Failure::Refused(format!("it does not serve commit {commit}")).into()),
            // Anyone may list a gated model, so this is where it shows.
            Err(failure @ (Failure::Gated | Failure::TokenWithheld)) => {
                Err(error!(ModelNotFound, "{failure}"))
            }
            Err(failure) => Err(failure.into()),
        };
        remote
            .and_then(|remote| Download { client, cache, reporter, file, remote: &remote }.run())
            .map_err(|error| not_downloaded(name, file, error))
    }

    /// For when the model's files have been fetched.
    pub(super) fn into_repo(self) -> Result<Repo> {
        let Self { name, commit, cache, client, reporter, .. } = self;
        let on_record = cache.commit_of(&name.revision);
        if on_record.is_none() {
            cache.set_commit(&name.revision, &commit)?;
        }
        let is_ahead_of_ref = on_record.is_some_and(|older| older != commit);
        let (dir, answers) = (cache.snapshot(&commit), Mutex::default());
        Ok(Repo { name, commit, is_ahead_of_ref, dir, cache, client, reporter, answers })
    }
}

type FilesAndCommit = (Vec<String>, String);

/// The hub's `answer` about a branch or tag, or else what is `cached`.
fn updated(
    name: &RepoName,
    cache: &HubCache,
    cached: FilesAndCommit,
    answer: Result<Option<FilesAndCommit>, Failure>,
) -> Result<FilesAndCommit> {
    let stay = |why: &dyn fmt::Display| log::warn!("using {name} as it is in the cache: {why}");
    match answer {
        Ok(Some(latest)) if latest.1 == cached.1 => return Ok(latest),
        Ok(Some(newer)) => match cache.check_writable() {
            Ok(()) => return Ok(newer),
            Err(error) => stay(&error),
        },
        Ok(None) => stay(&Failure::NotFound),
        Err(Failure::Stopped(error)) => return Err(error),
        Err(failure @ Failure::NoRevision) => bail!(
            ModelNotFound,
            "cannot update {name}: {failure}. The copy in the cache is {}@{}",
            name.id,
            cached.1
        ),
        Err(failure) => stay(&failure),
    }
    Ok(cached)
}
