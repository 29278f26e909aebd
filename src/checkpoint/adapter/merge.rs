//! Putting each of an adapter's tensors in its place among the base's.

use std::collections::HashMap;

use super::changes::{Change, Changes, Part};
use super::low_rank::{self, Factors};
use super::names::{self, HEAD, LAST_NORM, TABLE, canonical};
use super::settings::Settings;
use crate::checkpoint::{Config, StoredTensor, Weights};
use crate::error::{Error, Result, bail, error};

const WRONG_BASE: &str = "check that the adapter was trained on this model";

/// The base's names, by their canonical ones.
type Places = HashMap<String, String>;

/// No weight is computed until it is read.
pub(super) fn merge(
    mut weights: Weights,
    config: &Config,
    changes: &Changes,
    settings: &Settings,
) -> Result<Weights> {
    let mut names = Vec::from_iter(weights.tensors.keys());
    names.sort();
    let mut places = Places::new();
    for name in names {
        if let Some(other) = places.insert(canonical(name), name.clone())
            && changes.by_target.contains_key(&canonical(name))
        {
            bail!(InvalidModel, "the base has both {other} and {name}, and either could be meant");
        }
    }
    let changes_vocabulary = [TABLE, HEAD].iter().any(|name| changes.by_target.contains_key(*name));
    if changes_vocabulary && is_tied(&weights, &places, config)? {
        refuse_shared_sums(changes, settings)?;
        untie(&mut weights, &mut places);
    }

    let is_quantised = |place: &String| weights.tensors[place].own_grid().is_some();
    if changes.by_target.keys().filter_map(|target| places.get(target)).any(is_quantised) {
        log::warn!(
            "the layers that the adapter changes cannot keep the GGUF file's levels, and take the \
             precision's own; the original weights would lose less"
        );
    }
    for (target, change) in &changes.by_target {
        let Some(place) = places.get(target) else {
            bail!(
                InvalidModel,
                "tensor {} has no place in the base; {WRONG_BASE}, and that a base in GGUF has its tower",
                change.name()
            );
        };
        let mut tensor = weights.tensors[place].clone();
        if let Some(whole) = change.parts.get(&Part::Whole) {
            // Tokens may have been added, or a table's padding cut off.
            let free_axes = usize::from([TABLE, HEAD].contains(&target.as_str()));
            if whole.shape.get(free_axes..) != tensor.shape.get(free_axes..) {
                return Err(misfit(whole, &tensor));
            }
            tensor = whole.clone();
        }
        if change.is_low_rank() {
            let factors = factors(change, &tensor, settings)?;
            tensor = low_rank::added_to(tensor, factors);
        }
        if let Some(bias) = change.parts.get(&Part::Bias) {
            tensor = with_bias(tensor, bias, &change.module, changes, settings)?;
        }
        weights.tensors.insert(place.clone(), tensor);
    }
    if changes_vocabulary {
        check_one_vocabulary(&weights, &places)?;
    }
    weights.files.extend(changes.files.iter().cloned());
    weights.adapter_config.clone_from(&settings.text);
    Ok(weights)
}

fn misfit(own: &StoredTensor, base: &StoredTensor) -> Error {
    error!(
        InvalidModel,
        "tensor {} has shape {:?}, which does not fit {} of shape {:?}; {WRONG_BASE}",
        own.name,
        own.shape,
        base.name,
        base.shape
    )
}

fn factors(change: &Change, weight: &StoredTensor, settings: &Settings) -> Result<Factors> {
    let part = |part| change.parts.get(&part);
    let (a, b, is_table) = match [Part::A, Part::B, Part::TableA, Part::TableB].map(part) {
        [Some(a), Some(b), None, None] => (a, b, false),
        [None, None, Some(a), Some(b)] => (a, b, true),
        _ => bail!(InvalidModel, "{} needs one factor A and one factor B", change.module),
    };
    // A convolution's A has its kernel's shape, and its B a kernel of one element.
    let (outputs, inputs) = match &weight.shape[..] {
        [tokens, width] if is_table => (*width, std::slice::from_ref(tokens)),
        [outputs, inputs @ ..] if !is_table && !inputs.is_empty() => (*outputs, inputs),
        _ => return Err(misfit(a, weight)),
    };
    let rank = match a.shape.split_first() {
        Some((&rank, rest)) if rest == inputs && a.len() > 0 => rank,
        _ => return Err(misfit(a, weight)),
    };
    let mut shape_of_b = vec![outputs, rank];
    shape_of_b.resize(weight.shape.len(), 1);
    if b.shape != shape_of_b {
        return Err(misfit(b, if b.shape.first() == Some(&outputs) { a } else { weight }));
    }
    let magnitudes = part(Part::Magnitudes);
    match magnitudes {
        Some(magnitudes) if !settings.is_dora => {
            bail!(InvalidModel, "tensor {} is for DoRA, but use_dora is not set", magnitudes.name)
        }
        Some(magnitudes) if magnitudes.len() != outputs => return Err(misfit(magnitudes, weight)),
        None if settings.is_dora => {
            bail!(InvalidModel, "use_dora is set, but {} has no magnitude vector", change.module)
        }
        _ => {}
    }
    let scale = settings.scale(&change.module, rank)?;
    Ok(Factors { a: a.clone(), b: b.clone(), scale, magnitudes: magnitudes.cloned(), is_table })
}

/// B's bias has the scale of its module's factors.
fn with_bias(
    base: StoredTensor,
    bias: &StoredTensor,
    module: &str,
    changes: &Changes,
    settings: &Settings,
) -> Result<StoredTensor> {
    let of_weight = changes.by_target.get(&canonical(&format!("{module}.weight")));
    let Some(&rank) = of_weight.and_then(|change| change.parts.get(&Part::A)?.shape.first()) else {
        bail!(InvalidModel, "tensor {} comes without its module's factors", bias.name);
    };
    if bias.shape != base.shape {
        return Err(misfit(bias, &base));
    }
    Ok(low_rank::bias_added_to(base, bias.clone(), settings.scale(module, rank)?))
}

/// Whether the table and the head are one tensor in transformers. A file may hold it twice.
fn is_tied(weights: &Weights, places: &Places, config: &Config) -> Result<bool> {
    let [Some(table), Some(head)] = [TABLE, HEAD].map(|name| places.get(name)) else {
        return Ok(true);
    };
    let mut is_asked = false;
    for section in [config.clone(), config.section("text_config")?, config.section("llm_config")?] {
        is_asked |= section.get_or("tie_word_embeddings", false)?;
    }
    let first_row = |name: &String| {
        let tensor = &weights.tensors[name];
        tensor.values(0..tensor.row_len().min(tensor.len()))
    };
    Ok(is_asked && first_row(table)? == first_row(head)?)
}

/// In training, factors on the table leave a tied head alone, and the other way round. PEFT's
/// merging changes both, so there are two models that could be meant.
fn refuse_shared_sums(changes: &Changes, settings: &Settings) -> Result<()> {
    let [table, head] = [TABLE, HEAD].map(|name| changes.by_target.get(name));
    for (change, other) in [(table, head), (head, table)] {
        let is_parted = other.is_some_and(|other| settings.saves_whole(&other.module));
        if let Some(change) = change.filter(|change| change.is_low_rank() && !is_parted) {
            bail!(
                UnsupportedModel,
                "{} has low-rank factors, but the base's embedding table and head are tied, and \
                 PEFT then merges another model than it trained; give a base that stores both, \
                 with tie_word_embeddings false",
                change.module
            );
        }
    }
    Ok(())
}

/// Gives the table and the head a name each, so that one can change without the other.
fn untie(weights: &mut Weights, places: &mut Places) {
    let (missing, name, stored) = match [TABLE, HEAD, LAST_NORM].map(|name| places.get(name)) {
        [Some(table), None, _] => (HEAD, names::head_beside(table), table),
        [None, Some(head), Some(norm)] => (TABLE, names::table_beside(head, norm), head),
        _ => return,
    };
    weights.tensors.insert(name.clone(), weights.tensors[stored].clone());
    places.insert(missing.into(), name);
}

fn check_one_vocabulary(weights: &Weights, places: &Places) -> Result<()> {
    let tensor = |name| places.get(name).map(|place| &weights.tensors[place]);
    match [TABLE, HEAD].map(tensor) {
        [Some(table), Some(head)] if table.shape != head.shape => bail!(
            InvalidModel,
            "the embedding table ({}) has shape {:?}, and the head ({}) {:?}; an adapter that \
             resizes the vocabulary has to save both",
            table.name,
            table.shape,
            head.name,
            head.shape
        ),
        _ => Ok(()),
    }
}
