//! Finding an adapter and its base, from a model's name and the option `adapter`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::settings::Settings;
use super::{Adapter, CONFIG, PICKLED_WEIGHTS, WEIGHTS, overlay};
use crate::checkpoint::{Checkpoint, Location, OpenOptions, TakeGguf};
use crate::error::{Error, ErrorKind, Result, bail, error};

const FILES: [&str; 3] = [CONFIG, WEIGHTS, PICKLED_WEIGHTS];
const NAME_THE_BASE: &str = "give the base as the model, and the adapter as --adapter";

/// Opens what a name stands for, with no regard to adapters.
type Opener<'a> = &'a dyn Fn(&Path, &OpenOptions) -> Result<Checkpoint>;

pub(in crate::checkpoint) fn open(
    model: &Path,
    options: &OpenOptions,
    open_files: Opener<'_>,
) -> Result<Checkpoint> {
    let (files, settings, base) = if let Some(name) = &options.adapter {
        let plain = OpenOptions {
            reporter: options.reporter.clone(),
            gguf: TakeGguf::Never,
            ..OpenOptions::default()
        };
        if name.is_file() {
            bail!(ModelNotFound, "the adapter {} is a file; give its folder", name.display());
        }
        let files = open_files(name, &plain).map_err(|error| error.within("the adapter"))?;
        let settings = read_settings(&files)?;
        (files, settings, open_files(model, options)?)
    } else {
        let model = open_files(model, options)?;
        let Some(sign) = sign_of_adapter(&model)? else { return Ok(model) };
        if has_full_weights(&model)? {
            return Err(beside_weights(&model, sign));
        }
        let settings = read_settings(&model)?;
        let base = open_base(&model, &settings, |name| open_files(name, options))?;
        (model, settings, base)
    };

    if let Some(sign) = sign_of_adapter(&base)? {
        if !has_full_weights(&base)? {
            bail!(
                UnsupportedModel,
                "{} is an adapter itself, and adapters cannot be stacked; {NAME_THE_BASE}",
                base.name()
            );
        }
        if !is_same_place(&base, &files) {
            return Err(beside_weights(&base, sign));
        }
    }
    let overlay = overlay::read(&files, &base)?;
    let adapter = Adapter { files, settings, overlay, fetched: OnceLock::new() };
    Ok(Checkpoint { adapter: Some(adapter.into()), ..base })
}

fn read_settings(files: &Checkpoint) -> Result<Settings> {
    let settings = Settings::read(files)?;
    if !files.has(WEIGHTS)? && files.has(PICKLED_WEIGHTS)? {
        bail!(
            UnsupportedModel,
            "{}/{PICKLED_WEIGHTS} is a pickle, which ocelli does not read; load the adapter with \
             PEFT and save it again, which writes {WEIGHTS}",
            files.name()
        );
    }
    Ok(settings)
}

fn open_base(
    adapter: &Checkpoint,
    settings: &Settings,
    open_files: impl Fn(&Path) -> Result<Checkpoint>,
) -> Result<Checkpoint> {
    let name = adapter.name();
    let Some(base) = &settings.base else {
        bail!(ModelNotFound, "{name} is an adapter that does not name its base; {NAME_THE_BASE}");
    };
    let beside = match &adapter.source {
        Location::Folder(folder) => Some(folder.join(base)),
        Location::Hub(_) => None,
    };
    let local = [PathBuf::from(base)].into_iter().chain(beside).find(|path| path.exists());
    let on_the_hub = || match settings.revision.as_deref() {
        // With `@main` the hub would be asked at every load.
        None | Some("" | "main") => base.into(),
        Some(revision) => format!("{base}@{revision}").into(),
    };
    open_files(&local.unwrap_or_else(on_the_hub)).map_err(|cause| match cause.kind() {
        ErrorKind::ModelNotFound => error!(
            ModelNotFound,
            "{name} is an adapter whose base cannot be found ({cause}); {NAME_THE_BASE}"
        ),
        _ => cause.within(format_args!("the base of the adapter {name}")),
    })
}

/// A hub that cannot be asked counts as a no, so that a cached model opens without the network.
fn sign_of_adapter(model: &Checkpoint) -> Result<Option<&'static str>> {
    Ok(match &model.source {
        _ if model.is_gguf() => None,
        Location::Folder(folder) => FILES.into_iter().find(|file| folder.join(file).is_file()),
        Location::Hub(repo) => repo.is_known_to_have(CONFIG)?.then_some(CONFIG),
    })
}

fn has_full_weights(model: &Checkpoint) -> Result<bool> {
    Ok(model.has_safetensors()? || model.has(overlay::MANIFEST)?)
}

fn is_same_place(one: &Checkpoint, other: &Checkpoint) -> bool {
    match (&one.source, &other.source) {
        (Location::Folder(one), Location::Folder(other)) => {
            one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
        }
        (Location::Hub(one), Location::Hub(other)) => {
            one.download_arguments() == other.download_arguments()
        }
        _ => false,
    }
}

/// Before weights are downloaded, the hub has to say whether an adapter lies beside them.
pub(in crate::checkpoint) fn refuse_adapter_on_the_hub(model: &Checkpoint) -> Result<()> {
    let is_applied = model.adapter.as_ref().is_some_and(|own| is_same_place(model, &own.files));
    match &model.source {
        Location::Hub(repo) if !is_applied && repo.has(CONFIG)? => {
            Err(beside_weights(model, CONFIG))
        }
        _ => Ok(()),
    }
}

/// Nothing tells whether they have it merged, and either guess could be a wrong answer.
fn beside_weights(model: &Checkpoint, sign: &str) -> Error {
    let remedy = match &model.source {
        Location::Folder(_) => "remove the adapter's files".into(),
        Location::Hub(repo) => {
            // With the file in the cache, the answer is the same offline.
            if let Err(error) = repo.fetch(CONFIG) {
                log::debug!("{error}");
            }
            format!(
                "run `hf download {} --exclude \"adapter_*\" --local-dir FOLDER` and give that folder",
                repo.download_arguments()
            )
        }
    };
    let name = model.name();
    error!(
        UnsupportedModel,
        "{name} holds an adapter ({sign}) beside full weights. If those are its base, give \
         --adapter {name} as well. If they are merged already, {remedy}"
    )
}
