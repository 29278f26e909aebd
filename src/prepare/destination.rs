//! Fills the folder that `prepare` was given: whole, or not at all.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use super::graph_cache::synced_file_sizes;
use super::shipped::MANIFEST;
use crate::error::{Error, Result, bail};

const PARTIAL: &str = ".ocelli-partial";
const LOCK: &str = ".ocelli-lock";
/// In the partial folder. It lists the files that are being moved out of it.
const MOVING: &str = ".moving";

/// What a process that was killed has left does not count.
pub(super) fn check_empty(out: &Path) -> Result<()> {
    let left = half_moved(out);
    let is_ours = |name: &str| [PARTIAL, LOCK].contains(&name) || left.lines().any(|it| it == name);
    let mut present = fs::read_dir(out).into_iter().flatten().flatten();
    if out.is_file() || present.any(|entry| !is_ours(&entry.file_name().to_string_lossy())) {
        bail!(InvalidArgument, "{} is not empty; name a new folder", out.display());
    }
    Ok(())
}

pub(super) fn fill(out: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = |cause| Error::io("write to", out, &cause);
    fs::create_dir_all(out).map_err(failed)?;
    let lock = File::create(out.join(LOCK)).map_err(failed)?;
    let is_held = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    if is_held || lock.metadata().map_err(failed)?.len() > 0 {
        bail!(
            Busy,
            "another process is preparing {}; wait for it, or name a new folder",
            out.display()
        );
    }
    clear_up(out);
    let partial = out.join(PARTIAL);
    // Another may have finished meanwhile.
    let outcome = check_empty(out)
        .and_then(|()| fs::create_dir(&partial).map_err(failed))
        .and_then(|()| write(&partial))
        .and_then(|()| move_up(&partial, out).map_err(failed));
    clear_up(out);
    // The length tells one who opened the file before its removal that it locks nothing now.
    let _ = fs::remove_file(out.join(LOCK)).and_then(|()| lock.set_len(1));
    outcome
}

/// The manifest goes last, since it is what makes the folder a model.
fn move_up(partial: &Path, out: &Path) -> io::Result<()> {
    let mut names = Vec::from_iter(synced_file_sizes(partial)?.into_keys());
    names.sort_by_key(|name| name == MANIFEST);
    fs::write(partial.join(MOVING), names.join("\n"))?;
    names.iter().try_for_each(|name| fs::rename(partial.join(name), out.join(name)))
}

/// The names of a move that did not end, one on each line.
fn half_moved(out: &Path) -> String {
    let listed = fs::read_to_string(out.join(PARTIAL).join(MOVING));
    listed.ok().filter(|_| !out.join(MANIFEST).exists()).unwrap_or_default()
}

fn clear_up(out: &Path) {
    let left = half_moved(out);
    for entry in fs::read_dir(out).into_iter().flatten().flatten() {
        if left.lines().any(|name| entry.file_name() == name) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let _ = fs::remove_dir_all(out.join(PARTIAL));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        synced_file_sizes(folder).unwrap().into_keys().collect()
    }

    fn files<'a>(names: &'a [&str]) -> impl Fn(&Path) -> Result<()> + 'a {
        move |folder| {
            names.iter().for_each(|name| fs::write(folder.join(name), name).unwrap());
            Ok(())
        }
    }

    #[test]
    fn a_move_that_fails_halfway_is_undone() {
        let out = tempfile::tempdir().unwrap();
        let obstructed = |folder: &Path| {
            fs::create_dir(out.path().join("b")).unwrap();
            files(&["a", "b", MANIFEST])(folder)
        };
        fill(out.path(), obstructed).unwrap_err();
        fs::remove_dir(out.path().join("b")).unwrap();
        assert_eq!(names(out.path()), [""; 0]);
    }

    #[test]
    fn a_killed_move_is_replaced_but_other_files_are_not() {
        let out = tempfile::tempdir().unwrap();
        let (out, partial) = (out.path(), out.path().join(PARTIAL));
        fs::create_dir(&partial).unwrap();
        files(&["a", "b"])(&partial).unwrap();
        move_up(&partial, out).unwrap();

        fs::write(out.join("notes"), "").unwrap();
        check_empty(out).unwrap_err();
        fs::remove_file(out.join("notes")).unwrap();
        check_empty(out).unwrap();
        fill(out, files(&["c", MANIFEST])).unwrap();
        assert_eq!(names(out), ["c", MANIFEST]);
    }
}
