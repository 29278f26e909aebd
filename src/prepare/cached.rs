//! Opening a stage's graph by way of the cache: built from weights, or copied from the user's folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::LoadOptions;
use super::build::Builder;
use super::graph_cache::GraphCache;
use super::target::Target;
use crate::backend::Engine;
use crate::backend::ports::weights_beside;
use crate::checkpoint::{ModelFile, external_data};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::hash::{Hash, hash};

pub(super) fn open_built<T>(
    builder: &Builder<'_>,
    stage: &str,
    target: &Target,
    options: &LoadOptions,
    open: impl Fn(PathBuf) -> Result<T>,
) -> Result<T> {
    let (recipe, has_kernels) = (target.recipe(), target.has_kernels()?);
    let file = recipe.file_name(stage);
    let write = |folder: &Path| {
        if !has_kernels {
            return builder.write(stage, recipe, folder);
        }
        let general = folder.join("general");
        let failed = |cause| Error::io("write to", &general, &cause);
        fs::create_dir(&general).map_err(failed)?;
        builder.write(stage, recipe, &general)?;
        specialise(&general.join(&file), &folder.join(&file), options)?;
        fs::remove_dir_all(&general).map_err(failed)
    };
    let key = hash([&builder.key(stage, recipe)?[..], &[has_kernels.into()]]);
    open_entry(key, Path::new(&file), options, write, open)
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
        (Path::new(graph.file_name().unwrap_or_default()), target.has_kernels()?);
    let paths = [graph.clone(), weights_beside(&graph)];
    let [model, weights] = paths.each_ref().map(|path| ModelFile::open(path, &options.cancel));
    let sources = [model?, weights?];
    let write = |folder: &Path| {
        if has_kernels {
            specialise(&graph, &folder.join(file), options)?;
        } else {
            paths.iter().try_for_each(|path| copy_into(folder, path))?;
        }
        sources.iter().try_for_each(ModelFile::check_still_in_place)
    };
    let how = format!("{} {file:?} {has_kernels}", env!("OCELLI_BUILDER_VERSION"));
    let key = hash([&sources[0].digest(), &sources[1].digest(), how.as_bytes()]);
    match open_entry(key, file, options, write, &open) {
        Err(error) if error.kind() == ErrorKind::Io => {
            match has_kernels {
                true => log::warn!("{} runs as it is, which is slower: {error}", graph.display()),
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
    let open_copy = || {
        let sources = paths.iter().map(|path| ModelFile::open(path, &options.cancel));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let write = |folder: &Path| {
            paths.iter().try_for_each(|path| copy_into(folder, path))?;
            sources.iter().try_for_each(ModelFile::check_still_in_place)
        };
        let digests = Vec::from_iter(sources.iter().map(ModelFile::digest)).concat();
        open_entry(
            hash([&digests, file.as_os_str().as_encoded_bytes()]),
            file,
            options,
            write,
            &open,
        )
    };
    match open_copy() {
        Err(error) if [ErrorKind::Io, ErrorKind::InvalidModel].contains(&error.kind()) => {
            log::info!("{} runs from its own folder: {error}", graph.display());
            open(graph)
        }
        outcome => outcome,
    }
}

/// Not `fs::copy`, which would carry over a read-only folder's permissions.
fn copy_into(folder: &Path, source: &Path) -> Result<()> {
    let copy = folder.join(source.file_name().unwrap_or_default());
    let copied =
        File::open(source).and_then(|mut from| io::copy(&mut from, &mut File::create(&copy)?));
    copied.map(drop).map_err(|cause| Error::io("write", &copy, &cause))
}

#[cfg(feature = "onnx")]
fn specialise(from: &Path, to: &Path, options: &LoadOptions) -> Result<()> {
    crate::graph::onnx::specialise(from, to, &|| options.cancel.check())
}

#[cfg(not(feature = "onnx"))]
fn specialise(_: &Path, _: &Path, _: &LoadOptions) -> Result<()> {
    unreachable!("only ONNX Runtime has kernels of ours")
}

/// A cached graph that the engine cannot read is written once more.
fn open_entry<T>(
    key: Hash,
    file: &Path,
    options: &LoadOptions,
    write: impl FnOnce(&Path) -> Result<()>,
    open: impl Fn(PathBuf) -> Result<T>,
) -> Result<T> {
    let entry = GraphCache::open()?.entry(key);
    let graph = entry.folder().join(file);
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
    if let Err(error) = entry.fill(&options.cancel, write) {
        if error.kind() == ErrorKind::Io {
            bail!(Io, "{error}; free some space, or set OCELLI_CACHE to a writable folder");
        }
        return Err(error);
    }
    open(graph)
}
