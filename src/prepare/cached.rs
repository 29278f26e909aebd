//! Opening a stage's graph by way of the cache: built from weights, or copied from the user's folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::LoadOptions;
use super::build::Builder;
use super::graph_cache::{Entry, GraphCache};
use super::target::Target;
use crate::backend::Engine;
use crate::backend::ports::weights_beside;
use crate::checkpoint::{ModelFile, external_data};
use crate::concurrency::Cancel;
use crate::error::{Error, ErrorKind, Result, error};
use crate::storage::hash::hash;

pub(super) fn open_built<T>(
    builder: &Builder<'_>,
    stage: &str,
    target: &Target,
    options: &LoadOptions,
    open: impl Fn(PathBuf) -> Result<T>,
) -> Result<T> {
    let (recipe, has_kernels) = (target.recipe(), target.kernels()?.is_some());
    let file = recipe.file_name(stage);
    let write = |folder: &Path| {
        if !has_kernels {
            return builder.write(stage, recipe, false, folder);
        }
        let general = folder.join("general");
        let failed = |cause| Error::io("write to", &general, &cause);
        fs::create_dir(&general).map_err(failed)?;
        builder.write(stage, recipe, true, &general)?;
        specialise(&general.join(&file), &folder.join(&file), true, options)?;
        fs::remove_dir_all(&general).map_err(failed)
    };
    let key = hash([&builder.key(stage, recipe)?[..], &[has_kernels.into()]]);
    let entry = GraphCache::open(&target.model)?.entry(key);
    let graph = entry.folder().join(&file);
    // A cached graph that the engine cannot read is written once more.
    if entry.is_whole() {
        match open(graph.clone()) {
            Err(error)
                if [ErrorKind::Engine, ErrorKind::InvalidModel].contains(&error.kind())
                    && !error.is_out_of_memory() =>
            {
                log::warn!("preparing {} again: {error}", graph.display());
                entry.discard();
            }
            outcome => return outcome,
        }
    }
    entry.fill(&options.cancel, write).map_err(with_remedy)?;
    open(graph)
}

/// ONNX Runtime maps a graph's weights, so it gets a copy that no one will write over: with our own
/// operators, where they apply. A shipped folder must run without a cache too, and then does as it is.
pub(super) fn open_shipped<T>(
    graph: PathBuf,
    target: &Target,
    options: &LoadOptions,
    open: impl Fn(PathBuf) -> Result<T>,
) -> Result<T> {
    if target.engine != Engine::Onnx {
        return open(graph);
    }
    let (file, has_kernels) =
        (Path::new(graph.file_name().unwrap_or_default()), target.kernels()?.is_some());
    let is_rewritten = has_kernels || has_planes(&graph)?;
    let paths = [graph.clone(), weights_beside(&graph)];
    let [model, weights] = paths.each_ref().map(|path| ModelFile::open(path));
    let sources = [model?, weights?];
    let write = |folder: &Path| {
        if is_rewritten {
            specialise(&graph, &folder.join(file), has_kernels, options)?;
        } else {
            paths.iter().try_for_each(|path| copy_into(folder, path))?;
        }
        sources.iter().try_for_each(ModelFile::check_still_in_place)
    };
    let how = format!("{} {file:?} {has_kernels} {is_rewritten}", env!("OCELLI_BUILDER_VERSION"));
    let entry = entry_for_copy(&sources, how.as_bytes(), target, &options.cancel);
    match entry.and_then(|entry| open_copy(&entry, file, &options.cancel, write, &open)) {
        Err(error) if error.kind() == ErrorKind::Io => {
            match is_rewritten {
                true => log::warn!(
                    "{} runs as it is, which is slower and may take more memory: {error}",
                    graph.display()
                ),
                false => log::info!("{} runs from its own folder: {error}", graph.display()),
            }
            open(graph)
        }
        outcome => outcome,
    }
}

/// As [`open_shipped`], for an export that keeps its weights beside its graph.
pub(super) fn open_exported<T>(
    graph: PathBuf,
    target: &Target,
    options: &LoadOptions,
    open: impl Fn(PathBuf) -> Result<T>,
) -> Result<T> {
    let names = (target.engine == Engine::Onnx).then(|| external_data::named_by(&graph));
    let names = names.and_then(Result::ok).unwrap_or_default();
    let is_beside =
        |name: &String| Path::new(name).file_name().is_some_and(|file| file == name.as_str());
    // The engine says best what is wrong with a graph, or with where it points.
    if names.is_empty() || !names.iter().all(is_beside) {
        return open(graph);
    }
    let paths =
        Vec::from_iter(names.iter().map(|name| graph.with_file_name(name)).chain([graph.clone()]));
    let file = Path::new(graph.file_name().unwrap_or_default());
    let as_it_is = |error: Error| {
        if ![ErrorKind::Io, ErrorKind::InvalidModel].contains(&error.kind()) {
            return Err(error);
        }
        log::info!("{} runs from its own folder: {error}", graph.display());
        open(graph.clone())
    };
    let sources = match paths.iter().map(|path| ModelFile::open(path)).collect::<Result<Vec<_>>>() {
        Ok(sources) => sources,
        Err(error) => return as_it_is(error),
    };
    let how = file.as_os_str().as_encoded_bytes();
    let entry = match entry_for_copy(&sources, how, target, &options.cancel) {
        Ok(entry) => entry,
        Err(error) => return as_it_is(error),
    };
    // Another engine or config may make it run, but it is not copied again until it does.
    if entry.was_refused() {
        open(graph.clone())?;
        entry.set_refused(false);
    }
    let write = |folder: &Path| {
        paths.iter().try_for_each(|path| copy_into(folder, path))?;
        sources.iter().try_for_each(ModelFile::check_still_in_place)
    };
    let outcome = open_copy(&entry, file, &options.cancel, write, &open).or_else(as_it_is);
    if is_refusal(&outcome) {
        entry.set_refused(true);
    }
    outcome
}

/// Not `fs::copy`, which would carry over a read-only folder's permissions.
fn copy_into(folder: &Path, source: &Path) -> Result<()> {
    let copy = folder.join(source.file_name().unwrap_or_default());
    let copied =
        File::open(source).and_then(|mut from| io::copy(&mut from, &mut File::create(&copy)?));
    copied.map(drop).map_err(|cause| Error::io("write", &copy, &cause))
}

#[cfg(feature = "onnx")]
fn specialise(from: &Path, to: &Path, fuses: bool, options: &LoadOptions) -> Result<()> {
    crate::graph::onnx::specialise(from, to, fuses, &|| options.cancel.check())
}

#[cfg(not(feature = "onnx"))]
fn specialise(_: &Path, _: &Path, _: bool, _: &LoadOptions) -> Result<()> {
    unreachable!("only ONNX Runtime has kernels of ours")
}

#[cfg(feature = "onnx")]
use crate::graph::onnx::has_planes;
#[cfg(feature = "onnx")]
pub(super) use crate::graph::onnx::unfused;

#[cfg(not(feature = "onnx"))]
fn has_planes(_: &Path) -> Result<bool> {
    unreachable!("only ONNX Runtime has graphs with planes")
}

#[cfg(not(feature = "onnx"))]
pub(super) fn unfused(_: &Path) -> Result<Option<std::collections::BTreeMap<String, usize>>> {
    unreachable!("only ONNX Runtime has kernels of ours")
}

fn entry_for_copy(
    sources: &[ModelFile],
    how: &[u8],
    target: &Target,
    cancel: &Cancel,
) -> Result<Entry> {
    GraphCache::open(&target.model)?.entry_for_copy(sources, how, cancel).map_err(with_remedy)
}

/// A copy whose checksums hold would come out the same again, so one that is refused is removed.
fn open_copy<T>(
    entry: &Entry,
    file: &Path,
    cancel: &Cancel,
    write: impl FnOnce(&Path) -> Result<()>,
    open: impl Fn(PathBuf) -> Result<T>,
) -> Result<T> {
    if !entry.is_whole() {
        entry.fill(cancel, write).map_err(with_remedy)?;
    }
    let outcome = open(entry.folder().join(file));
    if is_refusal(&outcome) {
        entry.remove();
    }
    outcome
}

fn is_refusal<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidModel)
}

fn with_remedy(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Io => {
            error!(Io, "{error}; free some space, or set OCELLI_CACHE to a writable folder")
        }
        _ => error,
    }
}

#[cfg(all(test, feature = "onnx"))]
mod tests {
    use std::cell::RefCell;

    use super::super::target::Part;
    use super::*;
    use crate::tests::support::Edited;

    #[test]
    fn a_refused_export_leaves_no_copy_and_is_not_copied_again() {
        const DATA: &str = "onnx/decoder_model_merged.onnx_data";
        let folder = Edited::of("exports/idefics3-onnx");
        // Content of its own gives it an entry of its own.
        let unique = format!("{:?} {:?}", folder.as_ref(), std::time::SystemTime::now());
        let folder = folder.with(DATA, unique);
        let graph = folder.as_ref().join("onnx/decoder_model_merged.onnx");
        let options = LoadOptions::default();
        let target = Target::choose(Part::Decoder, Some(Engine::Onnx), &options).unwrap();
        // The files that the engine is given.
        let given = |failure: Option<Error>| {
            let paths = RefCell::new(Vec::new());
            let outcome = open_exported(graph.clone(), &target, &options, |path| {
                paths.borrow_mut().push(path);
                failure.clone().map_or(Ok(()), Err)
            });
            assert_eq!(outcome.err().map(|it| it.kind()), failure.map(|it| it.kind()));
            paths.into_inner()
        };
        let refusal = || Some(error!(InvalidModel, "refused"));

        let first = given(refusal());
        let (copy, original) = (first[0].as_path(), graph.as_path());
        assert_eq!(first, [copy, original]);
        assert!(!copy.parent().unwrap().exists());
        assert_eq!(given(refusal()), [original]);
        assert_eq!(given(None), [original, copy]);
        assert_eq!(given(Some(error!(Engine, "failed"))), [copy]);
        assert_eq!(given(None), [copy]);
        assert_eq!(given(refusal()), [copy, original]);
        fs::remove_file(copy.parent().unwrap().with_extension("refused")).unwrap();
    }
}
