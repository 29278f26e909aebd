//! Whether a model has a file that is not in its snapshot.
//!
//! Many files are optional, so a wrong "no" would change the model's answers without a word.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use super::cache::Absence;
use super::client::{Failure, RemoteFile};
use super::retry::RETRIES;
use super::{CONFIG, Repo, adapter, not_downloaded};
use crate::concurrency::threads::lock;
use crate::error::{Error, ErrorKind, Result, bail, error};

const GENERATION_CONFIG: &str = "generation_config.json";

/// A model loads without any one of these, and then answers otherwise.
const SETTINGS_FILES: [&str; 8] = [
    GENERATION_CONFIG,
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// Presence, if the hub answers at the first try.
    Hint,
    Presence,
    Contents,
}

/// What has been learnt since the model was opened.
#[derive(Default)]
pub(super) struct Answers {
    certain: HashMap<String, Option<RemoteFile>>,
    /// The commit's files, once they have been asked for. Not every mirror lists them.
    listing: Option<Option<BTreeSet<String>>>,
    /// A server without a list has shown that its plain 404s are its own.
    is_mirror_confirmed: bool,
    /// Files that the hub could not be asked about.
    unknown: BTreeSet<String>,
    /// Spares each further file the wait for a time-out.
    outage: Option<Failure>,
}

impl Answers {
    pub(super) fn after(outage: Option<Failure>) -> Self {
        Self { outage, ..Self::default() }
    }
}

impl Repo {
    /// Why files that were reported absent may exist after all. It belongs in any error about one.
    pub(crate) fn absence_note(&self) -> Option<String> {
        let answers = lock(&self.answers);
        answers.unknown.first()?;
        let outage = answers.outage.as_ref().map(ToString::to_string);
        let reason = outage.as_deref().or(self.client.offline())?;
        let files = Vec::from_iter(answers.unknown.iter().map(String::as_str)).join(", ");
        Some(format!("the hub may have files that are not in the cache ({files}), but {reason}"))
    }

    pub(super) fn look_up(&self, file: &str, need: Need) -> Result<Option<RemoteFile>> {
        let mut answers = lock(&self.answers);
        if let Some(answer) = answers.certain.get(file) {
            return Ok(answer.clone());
        }
        let absence = self.cache.absence(&self.commit, file, &self.client.identity());
        if absence == Absence::Certain {
            return Ok(None);
        }
        let was_absent = absence == Absence::Likely;

        if let Some(reason) = self.client.offline() {
            // Python's full downloads record no absent files, so the snapshot has to stand for the
            // whole model. A model without this one is too rare for that.
            if file == GENERATION_CONFIG && !was_absent && !self.is_adapter() {
                bail!(
                    Download,
                    "the cache cannot tell whether {} has a {file}, and {reason}. If it has none, \
                     give {} as the model",
                    self.name,
                    self.dir.display()
                );
            }
        } else {
            let can_do_without = was_absent || self.is_whole_without(file, need);
            let must_know = !can_do_without && need != Need::Hint;
            if must_know || answers.outage.is_none() {
                let retries = if must_know { RETRIES } else { 0 };
                match self.probe(file, retries, &mut answers) {
                    Ok(answer) => {
                        answers.certain.insert(file.to_owned(), answer.clone());
                        return Ok(answer);
                    }
                    Err(failure) if must_know || matches!(failure, Failure::Stopped(_)) => {
                        return Err(self.not_learnt(file, failure));
                    }
                    Err(failure) if can_do_without => {
                        log::warn!("using {} as it is in the cache: {failure}", self.name);
                        answers.outage = Some(failure);
                    }
                    Err(failure) => {
                        log::info!("cannot ask about {file} of {}: {failure}", self.name)
                    }
                }
            }
        }
        if !was_absent && need != Need::Hint {
            answers.unknown.insert(file.to_owned());
        }
        Ok(None)
    }

    /// Weights are fetched last. Once they are here, a file that is neither weights nor settings
    /// is asked about only to choose among layouts, and the one in the cache will do.
    fn is_whole_without(&self, file: &str, need: Need) -> bool {
        let is_needed = need == Need::Contents && is_weights(Path::new(file));
        !is_needed && !SETTINGS_FILES.contains(&file) && self.has_weights()
    }

    fn has_weights(&self) -> bool {
        let folders = [self.dir.clone(), self.dir.join("onnx")];
        let entries = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
        entries.map(|entry| entry.path()).any(|path| is_weights(&path) && path.is_file())
    }

    fn not_learnt(&self, file: &str, failure: Failure) -> Error {
        let error = not_downloaded(&self.name, file, failure.into());
        if error.kind() != ErrorKind::Download || !self.has_weights() {
            return error;
        }
        error!(Download, "{error}. If the cached copy is whole, set HF_HUB_OFFLINE=1")
    }

    fn probe(
        &self,
        file: &str,
        retries: u32,
        answers: &mut Answers,
    ) -> Result<Option<RemoteFile>, Failure> {
        let Self { cache, client, commit, .. } = self;
        match client.probe(commit, file, retries) {
            Ok(remote) if remote.commit == *commit => return Ok(Some(remote)),
            Ok(_) => return Err(Failure::Refused(format!("it does not serve commit {commit}"))),
            Err(Failure::NoFile) => cache.mark_absent(commit, file),
            // Mirrors say no more than this of an absent file, but neither does a proxy at fault.
            Err(Failure::NotFound) => {
                let listing = match &mut answers.listing {
                    Some(listing) => listing,
                    unasked => unasked.insert(client.list_files(commit, retries)?),
                };
                match listing {
                    Some(files) if files.contains(file) => {
                        return Err(Failure::Refused("HTTP 404 for a file that it lists".into()));
                    }
                    Some(_) => cache.note_absent(commit, file, Some(&client.identity())),
                    None => {
                        // A file that is known to exist shows that it is the mirror that answers.
                        if !answers.is_mirror_confirmed {
                            let known = if self.is_adapter() { adapter::CONFIG } else { CONFIG };
                            client.probe(commit, known, retries)?;
                            answers.is_mirror_confirmed = true;
                        }
                        cache.note_absent(commit, file, None);
                    }
                }
            }
            Err(failure) => return Err(failure),
        }
        Ok(None)
    }
}

fn is_weights(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    ["safetensors", "gguf", "bin", "data"].contains(&extension) || extension.starts_with("onnx")
}
