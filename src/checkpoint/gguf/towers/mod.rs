//! Vision towers from `mmproj` files. Each kind of projector belongs to one family, and its module
//! makes that family's files. What the file does not hold is as in the published models.

mod gemma3;
mod gemma4;
mod idefics3;
mod internvl;
mod language;
mod lfm2;
mod llava;
mod minicpmv;
mod minicpmv4_6;
mod qwen_vl;
mod templates;
mod tower;

use self::language::Language;
pub(super) use self::templates::PictureForm;
use self::tower::Tower;
use super::Folder;
use super::container::Container;
use super::decoder::Decoder;
use super::tokenizer::Vocabulary;
use crate::error::{Result, bail, shortened};

type Join = fn(Tower<'_>, Language<'_, '_>) -> Result<Folder>;

/// A `clip.projector_type`, with the architectures of the language models that it goes with.
type Kind = (&'static str, &'static [&'static str], Join);

const PROJECTORS: &[Kind] = &[
    ("gemma3", &["gemma3"], gemma3::join),
    ("gemma4v", &["gemma4"], gemma4::join),
    ("idefics3", &["llama"], idefics3::join),
    ("internvl", &["internlm2", "llama", "phi3", "qwen2", "qwen3"], internvl::join),
    ("lfm2", &["lfm2"], lfm2::join),
    ("minicpmv4_6", &["qwen35"], minicpmv4_6::join),
    ("mlp", &["llama", "phi3", "qwen2", "qwen3"], llava::join),
    ("qwen2.5vl_merger", &["qwen2vl"], qwen_vl::version_2_5),
    ("qwen2vl_merger", &["qwen2vl"], qwen_vl::version_2),
    ("qwen3vl_merger", &["qwen35", "qwen3vl"], qwen_vl::version_3),
    ("resampler", &["qwen2"], minicpmv::join),
];

/// `vocabulary` gets the tokens and the template that pictures need.
pub(super) fn join<'a>(
    tower: &Container,
    model: &'a Container,
    decoder: Decoder,
    vocabulary: &mut Vocabulary<'a>,
) -> Result<Folder> {
    let (projector, architectures, join) = kind_of(tower)?;
    // Its other versions have other language models, which would be taken for a mismatch.
    if projector == "resampler" {
        minicpmv::check_version(tower)?;
    }
    let architecture = model.metadata.require("general.architecture")?;
    let language = Language { file: model, tower: &tower.name, architecture, decoder, vocabulary };
    if !architectures.contains(&language.architecture.as_str()) {
        return Err(language.mismatch(format!(
            "the projector type {projector} needs the architecture {}, not {}",
            architectures.join(" or "),
            language.architecture
        )));
    }
    join(Tower::new(tower)?, language)
}

pub(super) fn check_kind(tower: &Container) -> Result<()> {
    kind_of(tower).map(drop)
}

fn kind_of(tower: &Container) -> Result<Kind> {
    let projector = projector(tower)?;
    let Some(&kind) = PROJECTORS.iter().find(|(name, ..)| *name == projector) else {
        bail!(
            UnsupportedModel,
            "{} has the projector type {:?}, which ocelli cannot run; use one of these: {}",
            tower.name,
            shortened(&projector),
            Vec::from_iter(PROJECTORS.iter().map(|(name, ..)| *name)).join(", ")
        );
    };
    Ok(kind)
}

fn projector(file: &Container) -> Result<String> {
    let architecture: String = file.metadata.require("general.architecture")?;
    if architecture != "clip" {
        bail!(
            InvalidArgument,
            "{} is no vision tower, but a model of the architecture {:?}; give a file with mmproj \
             in its name as mmproj",
            file.name,
            shortened(&architecture)
        );
    }
    let keys = file.metadata.under("clip");
    if !keys.get_or("has_vision_encoder", false)? {
        let hears = keys.get_or("has_audio_encoder", false)?;
        return Err(file.unsupported(if hears {
            "only an audio encoder"
        } else {
            "no vision encoder"
        }));
    }
    match keys.get("projector_type")?.or(keys.get("vision.projector_type")?) {
        Some(name) => Ok(name),
        // The first LLaVA files are older than the key.
        None if keys.get_or("has_llava_projector", false)? => Ok("mlp".into()),
        None => Err(file.unsupported("a tower without a projector")),
    }
}
