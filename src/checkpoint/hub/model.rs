//! Whether a hub name stands for GGUF files or for a folder's worth of others.
//!
//! Only the list of a repository's files can tell. That is a request which other models are spared.

use std::cell::Cell;

use super::Repo;
use super::listing::Listing;
use super::name::{RepoName, split_tag};
use super::settings::Settings;
use crate::checkpoint::gguf::{Files, locate};
use crate::checkpoint::open::{OpenOptions, TakeGguf};
use crate::error::{ErrorKind, Result, bail, error};

/// Every model is asked for these anyway, and a repository of GGUF files rarely has one.
const TOKENIZER_FILES: [&str; 2] = ["tokenizer_config.json", "tokenizer.json"];

/// The repository, and for a model in GGUF its files, which have been fetched.
pub(in crate::checkpoint) fn open_model(
    name: &str,
    options: &OpenOptions,
) -> Result<(Repo, Option<Files>)> {
    open_model_with(name, options, Settings::from_environment()?)
}

pub(super) fn open_model_with(
    text: &str,
    options: &OpenOptions,
    settings: Settings,
) -> Result<(Repo, Option<Files>)> {
    let (untagged, tag) = split_tag(text);
    let name = RepoName::require(&untagged)?;
    let open_others = || Repo::open_with(&untagged, options.reporter.clone(), settings.clone());
    let list = || Listing::open(&name, &options.reporter, &settings);
    let take = |listing| fetch_gguf(&untagged, listing, tag, options);
    let is_gguf_alone = |listing: &Listing| locate::has_gguf_alone(&listing.files);

    if tag.is_some() {
        options.allow_gguf(text)?;
    }
    if tag.is_some() || options.gguf == TakeGguf::Always {
        let Some(listing) = list()? else {
            bail!(
                ModelNotFound,
                "the hub gives no list of the files of {name}; check the spelling and HF_ENDPOINT, \
                 or download the GGUF files and give the model's path"
            );
        };
        return take(listing);
    }
    if options.gguf == TakeGguf::Never {
        return Ok((open_others()?, None));
    }

    let cached = Listing::peek(&name, &settings);
    let is_likely = locate::has_gguf_alone(&cached)
        || (name.id.to_lowercase().ends_with("gguf") && !locate::has_other_weights(&cached));
    if is_likely {
        return list()?.filter(is_gguf_alone).map_or_else(|| Ok((open_others()?, None)), take);
    }
    let repo = open_others();
    let is_possible = match &repo {
        Ok(repo) => !repo.has(TOKENIZER_FILES[0])? && !repo.has(TOKENIZER_FILES[1])?,
        Err(error) => error.kind() == ErrorKind::ModelNotFound,
    };
    match is_possible.then(list) {
        Some(Ok(Some(listing))) if is_gguf_alone(&listing) => take(listing),
        Some(Err(error)) if error.kind() != ErrorKind::ModelNotFound && repo.is_err() => Err(error),
        _ => options.reporter.cancel.check().and(repo).map(|repo| (repo, None)),
    }
}

fn fetch_gguf(
    name: &str,
    listing: Listing,
    tag: Option<&str>,
    options: &OpenOptions,
) -> Result<(Repo, Option<Files>)> {
    let has_chosen = Cell::new(false);
    let fetch = |file: &str| {
        has_chosen.set(true);
        listing.fetch(file)
    };
    let files = locate::in_repository(name, &listing.files, tag, options.mmproj.as_deref(), fetch);
    let files = files.map_err(|error| match listing.absence_note() {
        Some(note) if error.kind() == ErrorKind::ModelNotFound && !has_chosen.get() => {
            error!(ModelNotFound, "{error}. {note}")
        }
        _ => error,
    })?;
    Ok((listing.into_repo()?, Some(files)))
}
