//! Which GGUF files a name stands for. Only local files' headers are at hand to help.

mod local;
mod models;
mod name;
mod outline;
#[cfg(test)]
mod tests;
mod towers;

use std::path::{Path, PathBuf};

pub(in crate::checkpoint) use self::local::{beside, in_folder, is_gguf_file, is_gguf_folder};
pub(in crate::checkpoint) use self::models::{has_gguf_alone, has_other_weights};
use self::name::Name;
use self::outline::Outline;
use super::Files;
use super::header::OTHER_TYPES;
use crate::error::{Result, bail};

/// The value of `mmproj` that leaves the tower out.
const NO_TOWER: &str = "none";

/// Files to choose from, by their paths from one folder, with `/` between the parts.
struct Shelf<'a> {
    /// For messages.
    place: &'a str,
    files: &'a [String],
    names: Vec<Name>,
    /// One publisher has put the files together, for one purpose.
    is_repository: bool,
}

impl<'a> Shelf<'a> {
    fn new(place: &'a str, files: &'a [String], is_repository: bool) -> Self {
        Self { place, files, names: Name::all(files), is_repository }
    }

    fn models(&self) -> impl Iterator<Item = &Name> {
        self.names.iter().filter(|name| !name.is_tower)
    }

    fn towers(&self) -> impl Iterator<Item = &Name> {
        self.names.iter().filter(|name| name.is_tower)
    }
}

/// Chooses among a repository's `files`, and has `fetch` bring only those.
pub(in crate::checkpoint) fn in_repository(
    place: &str,
    files: &[String],
    tag: Option<&str>,
    mmproj: Option<&Path>,
    fetch: impl Fn(&str) -> Result<PathBuf>,
) -> Result<Files> {
    let shelf = Shelf::new(place, files, true);
    let model = shelf.model("", tag)?;
    let parts = shelf.parts_of(model)?;
    refuse_by_label(place, model)?;
    // The tower comes first, so that a download that is cut short leaves no model without it.
    let tower = match mmproj {
        None => shelf.tower_of(model, &|_| None)?.map(|tower| fetch(&tower.file)).transpose()?,
        Some(path) if path == Path::new(NO_TOWER) || path.exists() => named_tower(path)?,
        Some(name) => Some(fetch(shelf.tower_named(&name.to_string_lossy())?)?),
    };
    tower.as_deref().map(super::refuse_unknown_tower).transpose()?;
    let is_in_doubt = mmproj.is_none() && tower.is_none();
    let unclaimed_towers = is_in_doubt.then(|| shelf.unclaimed_towers(model, &|_| None)).flatten();
    let parts = parts.iter().map(|part| fetch(part)).collect::<Result<_>>()?;
    Ok(Files { parts, tower, unclaimed_towers })
}

/// Spares the download of a file whose name shows that its types would be refused.
fn refuse_by_label(place: &str, model: &Name) -> Result<()> {
    let label = model.quantisation.as_ref().map_or("", |own| &own.label);
    if ["iq1", "iq2", "iq3", "tq", "mxfp", "nvfp"].iter().any(|start| label.starts_with(start)) {
        let (file, label) = (&model.file, label.to_uppercase());
        bail!(
            UnsupportedModel,
            "{file} of {place} is in {label}, which ocelli cannot read; {OTHER_TYPES}"
        );
    }
    Ok(())
}

fn named_tower(path: &Path) -> Result<Option<PathBuf>> {
    if path == Path::new(NO_TOWER) {
        return Ok(None);
    }
    if !path.is_file() {
        bail!(
            ModelNotFound,
            "mmproj is {}, and there is no such file; give a tower's GGUF file, or {NO_TOWER}",
            path.display()
        );
    }
    Ok(Some(path.into()))
}

/// For a message.
fn listed<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    const MOST: usize = 40;
    let files = Vec::from_iter(names.into_iter().map(|name| name.file.as_str()));
    match files.split_at_checked(MOST) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => files.join(", "),
    }
}

/// All that share the least key. One without a key is out of the running.
fn best<'a, K: Ord>(
    names: impl IntoIterator<Item = &'a Name>,
    key: impl Fn(&'a Name) -> Option<K>,
) -> Vec<&'a Name> {
    let keyed = Vec::from_iter(names.into_iter().filter_map(|name| Some((key(name)?, name))));
    let least = keyed.iter().map(|(key, _)| key).min();
    keyed.iter().filter(|(key, _)| Some(key) == least).map(|&(_, name)| name).collect()
}
