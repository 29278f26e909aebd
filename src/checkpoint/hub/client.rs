//! The hub's protocol: addresses, redirects, and what its answers mean.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Deserialize;

use super::http::{Reply, Request, Transport};
use super::name::{is_commit, is_inner_path, is_name_part};
use super::retry;
use super::settings::Settings;
use crate::concurrency::Cancel;
use crate::error::{Error, error};
use crate::storage::hash::hash;

const MAX_REDIRECTS: usize = 10;
const LONGEST_LISTING_BYTES: u64 = 16 << 20;

/// What the hub says about a file.
#[derive(Clone, Debug)]
pub(super) struct RemoteFile {
    pub(super) commit: String,
    /// The SHA-256 of a large file, and git's hash of a small one.
    pub(super) etag: String,
    pub(super) size: u64,
}

/// Why the hub gave no file.
#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The hub's own word that the commit has no such file.
    NoFile,
    /// A plain 404, which anything on the way may have sent.
    NotFound,
    NoRevision,
    /// The hub answers alike for a model that does not exist and for a private one.
    NoModel,
    Gated,
    BadToken,
    TokenWithheld,
    /// Asking again will not help.
    Refused(String),
    /// Asking again may help.
    Unreachable(String),
    /// Asking again will help, after `seconds` if the hub says how many.
    Busy {
        status: String,
        seconds: Option<u64>,
    },
    /// The caller cancelled.
    Stopped(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Stopped(error) => error,
            failure => error!(Download, "{failure}"),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoFile => f.write_str("the hub has no such file"),
            Self::NotFound => {
                f.write_str("the answer is HTTP 404; check HF_ENDPOINT and the proxy settings")
            }
            Self::NoRevision => f.write_str("the hub has no such branch, tag or commit of it"),
            Self::NoModel => f.write_str(
                "the hub has no such model; check the spelling, or set HF_TOKEN if it is private",
            ),
            Self::Gated => f.write_str(
                "it is gated; accept its terms on its hub page, \
                 and set HF_TOKEN to a token of that account",
            ),
            Self::BadToken => f.write_str(
                "the hub refused the access token, and has no such model in public; \
                 check the spelling, or set HF_TOKEN to a valid token",
            ),
            Self::TokenWithheld => f.write_str(
                "the hub has no such model open to all; check the spelling, or set HF_TOKEN \
                 and unset HF_HUB_DISABLE_IMPLICIT_TOKEN if it is gated or private",
            ),
            Self::Busy { status, seconds } => {
                write!(f, "the hub is limiting requests ({status}); try again ")?;
                match seconds {
                    Some(seconds) => write!(f, "in {seconds} s"),
                    None => f.write_str("later"),
                }
            }
            Self::Stopped(error) => error.fmt(f),
            Self::Refused(cause) => write!(
                f,
                "the hub's answer is of no use ({cause}); \
                 check the model's name, HF_TOKEN and HF_ENDPOINT"
            ),
            Self::Unreachable(cause) => write!(
                f,
                "the hub cannot be reached ({cause}); \
                 check the network and proxy settings, then try again"
            ),
        }
    }
}

/// Asks the hub about the files of one model.
pub(super) struct Client {
    id: String,
    settings: Settings,
    transport: Transport,
    cancel: Cancel,
    /// The hub has refused the token, and answers without it.
    is_token_dropped: AtomicBool,
}

impl Client {
    pub(super) fn new(id: &str, settings: Settings, cancel: Cancel) -> Self {
        let (transport, is_token_dropped) = (Transport::new(&settings), AtomicBool::new(false));
        Self { id: id.to_owned(), settings, transport, cancel, is_token_dropped }
    }

    /// Tells this server from others. Its address is not stored, since it may hold a password.
    pub(super) fn identity(&self) -> String {
        hex::encode(hash([&self.settings.endpoint]))
    }

    pub(super) fn offline(&self) -> Option<&str> {
        self.settings.offline.as_deref()
    }

    pub(super) fn probe(
        &self,
        revision: &str,
        file: &str,
        retries: u32,
    ) -> Result<RemoteFile, Failure> {
        self.retrying(retries, file, || self.probe_once(revision, file))
    }

    fn probe_once(&self, revision: &str, file: &str) -> Result<RemoteFile, Failure> {
        let url = self.url_of(revision, file);
        let replies = self.follow("HEAD", url, 0, self.settings.probe_timeout)?;
        let first = |name| replies.iter().find_map(|reply| reply.header(name));
        let last = |name| replies.last()?.header(name);
        let invalid = |what| Failure::Refused(format!("it gives no valid {what} for {file}"));
        let commit = first("x-repo-commit").filter(|commit| is_commit(commit));
        let etag = (first("x-linked-etag").or(last("etag")))
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'))
            .filter(|etag| is_name_part(etag));
        let size = first("x-linked-size").or(last("content-length"));
        Ok(RemoteFile {
            commit: commit.ok_or_else(|| invalid("commit"))?.to_owned(),
            etag: etag.ok_or_else(|| invalid("ETag"))?.to_owned(),
            size: size.and_then(|size| size.parse().ok()).ok_or_else(|| invalid("size"))?,
        })
    }

    /// The names of a commit's files, or `None` from a server that has no such list.
    pub(super) fn list_files(
        &self,
        commit: &str,
        retries: u32,
    ) -> Result<Option<BTreeSet<String>>, Failure> {
        match self.list(commit, retries) {
            Ok(found) => Ok(found.map(|(files, _)| files.into_iter().collect())),
            Err(failure @ Failure::Stopped(_)) => Err(failure),
            Err(_) => Ok(None),
        }
    }

    /// A revision's files and its commit, which come in one reply, without pages. Gives `None` for
    /// a server that has no such list.
    pub(super) fn list(
        &self,
        revision: &str,
        retries: u32,
    ) -> Result<Option<(Vec<String>, String)>, Failure> {
        #[derive(Deserialize)]
        struct Listing {
            sha: String,
            siblings: Vec<Sibling>,
        }
        #[derive(Deserialize)]
        struct Sibling {
            rfilename: String,
        }
        let (endpoint, escaped) = (&self.settings.endpoint, escape(revision, b""));
        let url = format!("{endpoint}/api/models/{}/revision/{escaped}", self.id);
        let fetched = self.retrying(retries, "the list of files", || {
            let mut replies = self.follow("GET", url.clone(), 0, self.settings.probe_timeout)?;
            let mut bytes = Vec::new();
            if let Some(reply) = replies.pop() {
                (reply.body.take(LONGEST_LISTING_BYTES).read_to_end(&mut bytes))
                    .map_err(|cause| Failure::Unreachable(cause.to_string()))?;
            }
            Ok(bytes)
        });
        let listing = match fetched {
            Err(Failure::NotFound | Failure::NoFile) => None,
            fetched => serde_json::from_slice::<Listing>(&fetched?).ok(),
        };
        let is_asked_for = |sha: &str| is_commit(sha) && (sha == revision || !is_commit(revision));
        Ok(listing.filter(|listing| is_asked_for(&listing.sha)).map(|Listing { sha, siblings }| {
            let files = siblings.into_iter().map(|file| file.rfilename);
            (files.filter(|file| is_inner_path(file)).collect(), sha)
        }))
    }

    /// The file's bytes and where they start: at `offset`, or at 0 if the server has no ranges.
    pub(super) fn get(
        &self,
        commit: &str,
        file: &str,
        offset: u64,
    ) -> Result<(u64, Box<dyn Read>), Failure> {
        let url = self.url_of(commit, file);
        let mut replies = self.follow("GET", url, offset, self.settings.download_timeout)?;
        let is_wanted = |range: &str| range.starts_with(&format!("bytes {offset}-"));
        match replies.pop() {
            Some(reply) if reply.status == 200 => Ok((0, reply.body)),
            Some(reply) if reply.header("content-range").is_some_and(is_wanted) => {
                Ok((offset, reply.body))
            }
            _ => Err(Failure::Refused("it sent another part of the file".to_owned())),
        }
    }

    /// Waits before retry number `retry` of `retries`, or gives up with the failure.
    pub(super) fn pause(
        &self,
        retry: u32,
        retries: u32,
        what: &str,
        failure: Failure,
    ) -> Result<(), Failure> {
        let Some(wait) = retry::wait_before(retry, &failure).filter(|_| retry < retries) else {
            return Err(failure);
        };
        match &failure {
            // Unexplained, a wait of minutes would look like a hang.
            Failure::Busy { status, .. } => log::warn!(
                "the hub is limiting requests ({status}); waiting {wait:?} for {what} of {}",
                self.id
            ),
            _ => log::info!("trying {what} of {} again: {failure}", self.id),
        }
        (self.settings.sleep)(wait, &self.cancel).map_err(Failure::Stopped)
    }

    fn retrying<T>(
        &self,
        retries: u32,
        what: &str,
        attempt: impl Fn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut retry = 0;
        loop {
            match attempt() {
                Ok(answer) => return Ok(answer),
                Err(failure) => self.pause(retry, retries, what, failure)?,
            }
            retry += 1;
        }
    }

    fn url_of(&self, revision: &str, file: &str) -> String {
        let (revision, file) = (escape(revision, b""), escape(file, b"/"));
        format!("{}/{}/resolve/{revision}/{file}", self.settings.endpoint, self.id)
    }

    /// Every reply on the way to `url`, since redirects carry the facts about a file.
    fn follow(
        &self,
        method: &'static str,
        mut url: String,
        offset: u64,
        timeout: Duration,
    ) -> Result<Vec<Reply>, Failure> {
        let mut replies = Vec::new();
        while replies.len() <= MAX_REDIRECTS {
            let reply = self.send(Request { method, url: &url, token: None, offset, timeout })?;
            // A redirect to a large file's storage says all that a probe wants to know.
            let is_enough = method == "HEAD" && reply.header("x-linked-size").is_some();
            let next = match (reply.status, reply.header("location")) {
                (200..300, _) => None,
                (300..400, _) if is_enough => None,
                (300..400, Some(location)) => Some(redirected(&url, location)?),
                _ => return Err(failure(&reply)),
            };
            replies.push(reply);
            match next {
                Some(next) => url = next,
                None => return Ok(replies),
            }
        }
        Err(Failure::Refused("it redirects without end".to_owned()))
    }

    /// Adds the token for the hub itself. The hub refuses an expired one even for public models.
    fn send(&self, anonymous: Request) -> Result<Reply, Failure> {
        let send = |request: &Request| {
            (self.transport.send(request))
                .map_err(|cause| Failure::Unreachable(format!("{}: {cause}", origin(request.url))))
        };
        let is_hub = origin(anonymous.url) == origin(&self.settings.endpoint);
        let token = self.settings.token.as_deref().filter(|_| is_hub);
        let is_tried = token.is_some() && !self.is_token_dropped.load(Ordering::Relaxed);
        if is_tried {
            let reply = send(&Request { token, ..anonymous })?;
            if reply.status != 401 {
                return Ok(reply);
            }
        }
        let reply = send(&anonymous)?;
        match reply.status {
            401 if token.is_some() && !matches!(failure(&reply), Failure::Gated) => {
                return Err(Failure::BadToken);
            }
            401 if is_hub && self.settings.withholds_token => return Err(Failure::TokenWithheld),
            status if is_tried && (status < 400 || status == 404) => {
                log::warn!(
                    "the hub refused the access token, so {} is fetched without it",
                    self.id
                );
                self.is_token_dropped.store(true, Ordering::Relaxed);
            }
            _ => {}
        }
        Ok(reply)
    }
}

fn failure(reply: &Reply) -> Failure {
    let message = reply.header("x-error-message").unwrap_or_default();
    let status = format!("HTTP {} {message}", reply.status).trim_end().to_owned();
    let seconds = retry::seconds_asked(|name| reply.header(name));
    match (reply.status, reply.header("x-error-code")) {
        (404, Some("EntryNotFound")) => Failure::NoFile,
        (_, Some("GatedRepo")) => Failure::Gated,
        (_, Some("RevisionNotFound")) => Failure::NoRevision,
        (_, Some("RepoNotFound")) | (401, _) => Failure::NoModel,
        (404, _) => Failure::NotFound,
        (429, _) => Failure::Busy { status, seconds },
        (503, _) if seconds.is_some() => Failure::Busy { status, seconds },
        (408 | 500.., _) => Failure::Unreachable(status),
        _ => Failure::Refused(status),
    }
}

/// The scheme, host and port.
fn origin(url: &str) -> &str {
    let host = url.find("://").map_or(0, |at| at + "://".len());
    url[host..].find(['/', '?', '#']).map_or(url, |length| &url[..host + length])
}

pub(super) fn redirected(from: &str, location: &str) -> Result<String, Failure> {
    let scheme = from.split(':').next().unwrap_or_default();
    if location.starts_with("http://") && scheme == "https" {
        Err(Failure::Refused("it redirects from HTTPS to plain HTTP".to_owned()))
    } else if location.starts_with("http://") || location.starts_with("https://") {
        Ok(location.to_owned())
    } else if location.starts_with("//") {
        Ok(format!("{scheme}:{location}"))
    } else if location.starts_with('/') {
        Ok(format!("{}{location}", origin(from)))
    } else {
        let path = from[origin(from).len()..].split('?').next().unwrap_or_default();
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        Ok(format!("{}{folder}/{location}", origin(from)))
    }
}

fn escape(text: &str, also_plain: &[u8]) -> String {
    let is_plain = |byte: u8| {
        byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || also_plain.contains(&byte)
    };
    (text.bytes())
        .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}
