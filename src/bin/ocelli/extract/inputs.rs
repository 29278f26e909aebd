//! The files to read, and the names that their rows go by.

use std::collections::{HashMap, HashSet};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::arguments::{STDIN, Shard};
use crate::clip::is_named_as_media;
use crate::failure::{Failure, Result};
use crate::terminal::note;

pub struct Input {
    pub path: PathBuf,
    pub source: String,
    pub is_in_shard: bool,
}

#[derive(Default)]
pub struct Inputs {
    pub files: Vec<Input>,
    by_source: HashMap<String, usize>,
    by_place: HashMap<PathBuf, usize>,
}

/// Some paths, with the first of them.
#[derive(Default)]
struct PassedOver(u64, PathBuf);

impl PassedOver {
    fn add(&mut self, path: &Path) {
        if self.0 == 0 {
            self.1 = path.into();
        }
        self.0 += 1;
    }

    fn tell(&self, what: &str) {
        if self.0 > 0 {
            note(format_args!("passed over {what}: {}, such as {}", self.0, source_of(&self.1)));
        }
    }
}

impl Inputs {
    /// `ours` are the command's other files.
    pub fn list<'a>(
        named: &[PathBuf],
        ours: impl Iterator<Item = &'a PathBuf>,
        shard: Shard,
    ) -> Result<Self> {
        let ours = HashSet::<_>::from_iter(ours.map(|path| place_of(path)));
        let (mut inputs, [mut hidden, mut others, mut repeated]) =
            (Self::default(), <[PassedOver; 3]>::default());
        for root in named {
            if root == STDIN {
                return Err(Failure::Input(
                    "extract reads files, so that it can carry on later; save standard input to one"
                        .into(),
                ));
            }
            if !root.is_dir() {
                if ours.contains(&place_of(root)) {
                    note(format_args!("passed over {}, which a flag names", source_of(root)));
                } else if !inputs.add(root, root.parent().unwrap_or(root), shard)? {
                    repeated.add(root);
                }
                continue;
            }
            let is_shown = |entry: &DirEntry| {
                let is_hidden = entry.depth() > 0 && is_hidden(entry.path());
                if is_hidden {
                    hidden.add(entry.path());
                }
                !is_hidden
            };
            let walk = WalkDir::new(root).follow_links(true).sort_by_file_name();
            for entry in walk.into_iter().filter_entry(is_shown) {
                let (path, is_wanted) = match &entry {
                    Ok(entry) if entry.file_type().is_dir() => continue,
                    Ok(entry) => (
                        entry.path(),
                        entry.file_type().is_file() && is_named_as_media(entry.path()),
                    ),
                    // What it leads to is being walked already.
                    Err(fault) if fault.loop_ancestor().is_some() => {
                        repeated.add(fault.path().unwrap_or(root));
                        continue;
                    }
                    // A closed folder or a broken link gets a row that fails.
                    Err(fault) => {
                        let path = fault.path().unwrap_or(root);
                        (path, !is_hidden(path) && (path.is_dir() || is_named_as_media(path)))
                    }
                };
                match is_wanted {
                    _ if ours.contains(&place_of(path)) => {}
                    false => others.add(path),
                    true if inputs.add(path, root, shard)? => {}
                    true => repeated.add(path),
                }
            }
        }
        hidden.tell("hidden files and folders");
        others.tell("files that are not named as pictures, clips or PDFs");
        repeated.tell("inputs that came a second time");
        if inputs.files.is_empty() {
            return Err(Failure::Input(
                "there is nothing to read; name pictures, PDF files, clips, or a folder that has some"
                    .into(),
            ));
        }
        Ok(inputs)
    }

    /// False if it is there already.
    fn add(&mut self, path: &Path, root: &Path, shard: Shard) -> Result<bool> {
        let (place, source, index) = (place_of(path), source_of(path), self.files.len());
        if self.by_place.contains_key(&place) {
            return Ok(false);
        }
        if self.by_source.insert(source.clone(), index).is_some() {
            return Err(Failure::Input(format!(
                "two files would both be called {source}; rename one"
            )));
        }
        self.by_place.insert(place, index);
        // By name, so that neither other files nor where the folder is mounted move it.
        let digest = Sha256::digest(source_of(path.strip_prefix(root).unwrap_or(path)));
        let lot = digest[..8].iter().fold(0, |lot, &byte| lot << 8 | u64::from(byte));
        self.files.push(Input { path: path.into(), source, is_in_shard: shard.has(lot) });
        Ok(true)
    }

    /// The file that a row's `source` names, however its folder is spelt.
    pub fn find(&self, source: &str) -> Option<usize> {
        self.by_source.get(source).copied().or_else(|| self.find_path(Path::new(source)))
    }

    pub fn find_path(&self, path: &Path) -> Option<usize> {
        self.by_place.get(&place_of(path)).copied()
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// One spelling for each entry of a folder, whether it exists or not.
pub fn place_of(path: &Path) -> PathBuf {
    let folder = path.parent().and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
    folder.zip(path.file_name()).map_or(path.into(), |(folder, name)| folder.join(name))
}

/// Bytes that are not UTF-8 are written as `\xE9`, which keeps such names apart.
fn source_of(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    let spell = |chunk: std::str::Utf8Chunk<'_>| {
        let escaped =
            String::from_iter(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
        chunk.valid().replace(MAIN_SEPARATOR, "/") + &escaped
    };
    chunks.map(spell).collect()
}
