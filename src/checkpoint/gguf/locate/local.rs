//! GGUF files on a disk. Links are not resolved, since the hub's cache keeps the names in them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::name::{Name, ends_with_quantisation, has_extension};
use super::{Files, Outline, Shelf, has_gguf_alone, named_tower};
use crate::error::Result;

/// By its name, or else by how it starts.
pub(in crate::checkpoint) fn is_gguf_file(path: &Path) -> bool {
    let starts_as_one = || {
        let mut magic = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && magic == *b"GGUF"
    };
    path.is_file() && (has_extension(&path.to_string_lossy()) || starts_as_one())
}

/// Whether it has a model in GGUF, and none in another layout.
pub(in crate::checkpoint) fn is_gguf_folder(folder: &Path) -> bool {
    has_gguf_alone(&files_in(folder))
}

/// The model that `file` is, or is a part of.
pub(in crate::checkpoint) fn beside(file: &Path, mmproj: Option<&Path>) -> Result<Files> {
    let folder = file.parent().unwrap_or(file);
    let Some(base) = file.file_name().and_then(|base| base.to_str()) else {
        let tower = mmproj.map(named_tower).transpose()?.flatten();
        return Ok(Files { parts: vec![file.into()], tower, unclaimed_towers: None });
    };
    let mut around = Surroundings::of(folder);
    let model = Name::of(&format!("{}{base}", around.prefix));
    // A folder may let its files be opened and not listed.
    around.files.extend(model.parts().take_while(|part| around.root.join(part).is_file()));
    around.files.push(format!("{}{base}", around.prefix));
    let place = or_current(&around.root).display().to_string();
    around.files_of(&Shelf::new(&place, &around.files, false), &model, mmproj)
}

pub(in crate::checkpoint) fn in_folder(
    folder: &Path,
    tag: Option<&str>,
    mmproj: Option<&Path>,
) -> Result<Files> {
    let (around, place) = (Surroundings::of(folder), folder.display().to_string());
    let shelf = Shelf::new(&place, &around.files, false);
    around.files_of(&shelf, shelf.model(&around.prefix, tag)?, mmproj)
}

/// The files of a folder or, if that is one quantisation's, of the folder above.
struct Surroundings {
    root: PathBuf,
    /// From `root` to the folder.
    prefix: String,
    files: Vec<String>,
}

impl Surroundings {
    fn of(folder: &Path) -> Self {
        let whole = std::path::absolute(or_current(folder)).unwrap_or_default();
        let own = whole.file_name().and_then(|name| name.to_str());
        if let Some((own, root)) = own.filter(|own| ends_with_quantisation(own)).zip(whole.parent())
        {
            let (prefix, mut files) = (format!("{own}/"), files_in(root));
            files.extend(entries(folder).map(|name| format!("{prefix}{name}")));
            return Self { root: root.into(), prefix, files };
        }
        Self { root: folder.into(), prefix: String::new(), files: files_in(folder) }
    }

    fn files_of(&self, shelf: &Shelf<'_>, model: &Name, mmproj: Option<&Path>) -> Result<Files> {
        let parts = shelf.parts_of(model)?.iter().map(|part| self.root.join(part)).collect();
        let read = RefCell::new(HashMap::new());
        let outline = |name: &Name| {
            let outline = || Outline::read(&self.root.join(&name.file));
            read.borrow_mut().entry(name.file.clone()).or_insert_with(outline).clone()
        };
        let tower = match mmproj {
            Some(path) => named_tower(path)?,
            None => shelf.tower_of(model, &outline)?.map(|tower| self.root.join(&tower.file)),
        };
        let is_in_doubt = mmproj.is_none() && tower.is_none();
        let unclaimed_towers =
            is_in_doubt.then(|| shelf.unclaimed_towers(model, &outline)).flatten();
        Ok(Files { parts, tower, unclaimed_towers })
    }
}

/// With those of the folders that hold one quantisation or an export.
fn files_in(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for name in entries(folder) {
        if name == "onnx" || ends_with_quantisation(&name) {
            files.extend(entries(&folder.join(&name)).map(|inner| format!("{name}/{inner}")));
        }
        if !has_extension(&name) || !folder.join(&name).is_dir() {
            files.push(name);
        }
    }
    files
}

fn entries(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(or_current(folder)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// The parent of a bare file name is empty.
fn or_current(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}
