//! The hub's protocol: addresses, redirects, and what its answers mean.

use std::fmt;
use std::io::Read;
use std::time::Duration;

use super::http::{Reply, Request, Transport};
use super::name::{is_commit, is_name_part};
use super::settings::Settings;

const MAX_REDIRECTS: usize = 10;
pub(super) const RETRIES: u32 = 3;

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
    NoFile,
    NoRevision,
    /// The hub answers alike for a model that does not exist and for a private one.
    NoModel,
    Gated,
    BadToken,
    /// Asking again will not help.
    Refused(String),
    /// Asking again may help.
    Unreachable(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoFile => f.write_str("the hub has no such file"),
            Self::NoRevision => f.write_str("the hub has no such branch, tag or commit of it"),
            Self::NoModel => f.write_str(
                "the hub has no such model; check the spelling, or set HF_TOKEN if it is private",
            ),
            Self::Gated => f.write_str(
                "it is gated; accept its terms on its hub page, \
                 and set HF_TOKEN to a token of that account",
            ),
            Self::BadToken => {
                f.write_str("the hub refused the access token; set HF_TOKEN to a valid one")
            }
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
}

impl Client {
    pub(super) fn new(id: &str, settings: Settings) -> Self {
        Self { id: id.to_owned(), transport: Transport::new(&settings), settings }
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
        for retry in 0..retries {
            match self.probe_once(revision, file) {
                Err(failure @ Failure::Unreachable(_)) => self.pause(retry, file, &failure),
                outcome => return outcome,
            }
        }
        self.probe_once(revision, file)
    }

    fn probe_once(&self, revision: &str, file: &str) -> Result<RemoteFile, Failure> {
        let replies = self.follow("HEAD", revision, file, 0, self.settings.probe_timeout)?;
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

    /// The file's bytes and where they start: at `offset`, or at 0 if the server has no ranges.
    pub(super) fn get(
        &self,
        commit: &str,
        file: &str,
        offset: u64,
    ) -> Result<(u64, Box<dyn Read>), Failure> {
        let mut replies =
            self.follow("GET", commit, file, offset, self.settings.download_timeout)?;
        let is_wanted = |range: &str| range.starts_with(&format!("bytes {offset}-"));
        match replies.pop() {
            Some(reply) if reply.status == 200 => Ok((0, reply.body)),
            Some(reply) if reply.header("content-range").is_some_and(is_wanted) => {
                Ok((offset, reply.body))
            }
            _ => Err(Failure::Refused("it sent another part of the file".to_owned())),
        }
    }

    pub(super) fn pause(&self, retry: u32, file: &str, failure: &Failure) {
        log::info!("trying {file} of {} again: {failure}", self.id);
        std::thread::sleep(self.settings.retry_delay * (1 << retry));
    }

    /// Every reply on the way to the file, since redirects carry the facts about it.
    fn follow(
        &self,
        method: &'static str,
        revision: &str,
        file: &str,
        offset: u64,
        timeout: Duration,
    ) -> Result<Vec<Reply>, Failure> {
        let endpoint = &self.settings.endpoint;
        let (revision, file) = (escape(revision, b""), escape(file, b"/"));
        let mut url = format!("{endpoint}/{}/resolve/{revision}/{file}", self.id);
        let mut replies = Vec::new();
        while replies.len() <= MAX_REDIRECTS {
            let token = self.settings.token.as_deref().filter(|_| origin(&url) == origin(endpoint));
            let reply =
                (self.transport.send(&Request { method, url: &url, token, offset, timeout }))
                    .map_err(|cause| Failure::Unreachable(format!("{}: {cause}", origin(&url))))?;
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
}

fn failure(reply: &Reply) -> Failure {
    let message = reply.header("x-error-message").unwrap_or_default();
    let status = format!("HTTP {} {message}", reply.status).trim_end().to_owned();
    match (reply.status, reply.header("x-error-code")) {
        (_, Some("GatedRepo")) => Failure::Gated,
        (_, Some("RevisionNotFound")) => Failure::NoRevision,
        (401, _) if message.starts_with("Invalid credentials") => Failure::BadToken,
        (_, Some("RepoNotFound")) | (401, _) => Failure::NoModel,
        // Mirrors send no error code.
        (404, _) => Failure::NoFile,
        (408 | 429 | 500.., _) => Failure::Unreachable(status),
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
