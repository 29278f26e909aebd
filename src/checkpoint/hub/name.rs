//! Names of models and of their files, checked before they become paths and addresses.

use std::fmt;

use crate::error::{Result, error};

const DEFAULT_REVISION: &str = "main";
const LONGEST_PART: usize = 96;

/// `owner/name`, with a branch, tag or commit.
#[derive(Clone, Debug)]
pub(super) struct RepoName {
    pub(super) id: String,
    pub(super) revision: String,
    /// The name spells out a branch or tag, so the hub is asked where that stands now.
    pub(super) follows_revision: bool,
}

impl RepoName {
    pub(super) fn require(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            error!(ModelNotFound, "{text} is neither a folder nor a hub name like owner/name")
        })
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (id, revision) = text.split_once('@').unwrap_or((text, DEFAULT_REVISION));
        let (owner, name) = id.split_once('/')?;
        let follows_revision = text.contains('@') && !is_commit(revision);
        (is_name_part(owner) && is_name_part(name) && is_inner_path(revision)).then(|| Self {
            id: id.to_owned(),
            revision: revision.to_owned(),
            follows_revision,
        })
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.revision.as_str() {
            DEFAULT_REVISION => f.write_str(&self.id),
            revision => write!(f, "{}@{revision}", self.id),
        }
    }
}

/// Takes out the `:TAG` that picks a GGUF file, which may come before or after `@revision`.
pub(super) fn split_tag(text: &str) -> (String, Option<&str>) {
    let Some((before, after)) = text.split_once(':') else { return (text.into(), None) };
    match after.split_at(after.find('@').unwrap_or(after.len())) {
        ("", _) => (text.into(), None),
        (tag, revision) => (format!("{before}{revision}"), Some(tag)),
    }
}

/// `--` is refused because it stands for `/` in the cache's folder names.
pub(super) fn is_name_part(part: &str) -> bool {
    (1..=LONGEST_PART).contains(&part.len())
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !part.starts_with(['.', '-'])
        && !part.ends_with(['.', '-'])
        && !part.contains("--")
        && !part.contains("..")
}

/// Whether `path` stays inside the folder that it is joined to, on every system.
pub(super) fn is_inner_path(path: &str) -> bool {
    !path.contains(|c: char| c == '\\' || c == ':' || c.is_control())
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

pub(super) fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

pub(super) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
