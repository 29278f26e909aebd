//! Choosing a model's tower.
//!
//! Another model's tower of the same width runs, and gives wrong answers. So in doubt there is none.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::name::{Name, base_of};
use super::{NO_TOWER, Outline, Shelf, best, listed};
use crate::error::{Result, bail};

/// Gives `None` for a file that is not at hand, or whose header cannot be read.
type Outlines<'a> = &'a dyn Fn(&Name) -> Option<Outline>;

/// Why a tower may be a model's, the strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// The files are named after one model.
    Names,
    /// One file's name is short for the other's, and the headers name one model.
    Headers,
    /// One of the files has a name that would suit any model.
    Place,
}

impl Shelf<'_> {
    pub(super) fn tower_of(&self, model: &Name, outline: Outlines<'_>) -> Result<Option<&Name>> {
        let own = best(self.towers_near(model), |tower| {
            let claim = self.claim(model, tower, outline)?;
            let is_contested = claim != Claim::Names
                && self.rivals_of(model, tower).any(|rival| {
                    self.claim(rival, tower, outline).is_some_and(|other| other <= claim)
                });
            (!is_contested).then_some((Reverse(tower.folder().len()), claim))
        });
        let is_one_tower = own.iter().all(|tower| tower.model() == own[0].model());
        let found = if is_one_tower { closest_in_precision(model, own) } else { own };
        match found[..] {
            [tower] => Ok(Some(tower)),
            [] => Ok(None),
            _ => bail!(
                InvalidArgument,
                "{} has several towers that could be that of {}: {}; set mmproj to one of them, or \
                 to {NO_TOWER}",
                self.place,
                model.file,
                listed(found)
            ),
        }
    }

    /// A file of the repository that the caller has named as the tower.
    pub(super) fn tower_named(&self, wanted: &str) -> Result<&str> {
        let by_path = self.names.iter().filter(|name| name.file == wanted);
        let by_base = self.names.iter().filter(|name| base_of(&name.file) == wanted);
        let found = Some(Vec::from_iter(by_path)).filter(|found| !found.is_empty());
        let found = found.unwrap_or_else(|| by_base.collect());
        let place = self.place;
        match found[..] {
            [tower] => Ok(&tower.file),
            [] => {
                let towers = Some(listed(self.towers())).filter(|towers| !towers.is_empty());
                bail!(
                    ModelNotFound,
                    "mmproj is {wanted}, which is a file neither here nor in {place}; that has {}",
                    towers.as_deref().unwrap_or("no tower")
                )
            }
            _ => bail!(
                InvalidArgument,
                "{place} has several files named {wanted}: {}; set mmproj to one of them",
                listed(found)
            ),
        }
    }

    fn claim(&self, model: &Name, tower: &Name, outline: Outlines<'_>) -> Option<Claim> {
        let is_within = |a: &Name, b: &Name| a.words.iter().all(|word| b.words.contains(word));
        let is_general_for = |a: &Name, b: &Name| is_within(a, b) && a.words.iter().all(is_size);
        let is_namesake = is_named_after(tower, model);
        let is_only_pair = self.is_repository && self.has_one_model_and_tower();
        if !(is_namesake || is_only_pair || is_within(tower, model) || is_within(model, tower)) {
            return None;
        }
        let outlines = outline(tower).and_then(|tower| Some((outline(model)?, tower)));
        if outlines.as_ref().is_some_and(|(model, tower)| !model.suits(tower)) {
            return None;
        }
        // Some converters put the owner in front of the name.
        let is_one = |a: String, b: String| a.ends_with(&b) || b.ends_with(&a);
        match outlines.and_then(|(model, tower)| Some(is_one(model.name?, tower.name?))) {
            _ if is_namesake => Some(Claim::Names),
            Some(is_one_model) => is_one_model.then_some(Claim::Headers),
            None => (is_only_pair || is_general_for(tower, model) || is_general_for(model, tower))
                .then_some(Claim::Place),
        }
    }

    fn has_one_model_and_tower(&self) -> bool {
        let are_alike =
            |names: Vec<&Name>| names.windows(2).all(|two| two[0].model() == two[1].model());
        are_alike(self.models().collect()) && are_alike(self.towers().collect())
    }

    /// One file of each other model that might need `tower`.
    fn rivals_of(&self, model: &Name, tower: &Name) -> impl Iterator<Item = &Name> {
        let has_another = |rival: &Name| {
            let mut others = self.towers().filter(|other| other.model() != tower.model());
            others.any(|other| is_near(rival, other) && is_named_after(other, rival))
        };
        let rivals = self.models().filter(|rival| rival.model() != model.model());
        let rivals = rivals.filter(|rival| is_near(rival, tower) && !has_another(rival));
        BTreeMap::from_iter(rivals.map(|rival| (rival.model(), rival))).into_values()
    }

    fn towers_near(&self, model: &Name) -> impl Iterator<Item = &Name> {
        self.towers().filter(|tower| tower.file != model.file && is_near(model, tower))
    }

    /// For a model that got no tower, lists and logs those that are not plainly other models'.
    pub(super) fn unclaimed_towers(&self, model: &Name, outline: Outlines<'_>) -> Option<String> {
        let is_unclaimed = |tower: &&Name| {
            let outlines = || outline(tower).zip(outline(model));
            !self.models().any(|other| other.file != model.file && is_named_after(tower, other))
                && outlines().is_none_or(|(tower, model)| model.suits(&tower))
        };
        let unclaimed = listed(self.towers_near(model).filter(is_unclaimed));
        if !unclaimed.is_empty() {
            log::warn!(
                "{} is loaded without a tower, since nothing shows that it goes with {unclaimed}; \
                 set mmproj to its tower, or to {NO_TOWER}",
                model.file
            );
        }
        (!unclaimed.is_empty()).then_some(unclaimed)
    }
}

/// In the model's folder, or in one above it.
fn is_near(model: &Name, tower: &Name) -> bool {
    model.folder().starts_with(tower.folder())
}

fn is_named_after(tower: &Name, model: &Name) -> bool {
    !tower.words.iter().all(is_size) && tower.model() == model.model()
}

/// As `4b`, or either half of `7.6b`.
fn is_size(word: impl AsRef<str>) -> bool {
    word.as_ref().trim_end_matches(['b', 'm']).parse::<u32>().is_ok()
}

/// Of two that are as near, the wider; and of 16 bits, F16, whose values are the finer.
fn closest_in_precision<'a>(model: &Name, towers: Vec<&'a Name>) -> Vec<&'a Name> {
    let bits = |name: &Name| name.quantisation.as_ref().map_or(16, |own| own.bits);
    best(towers, |tower| {
        let is_same = tower.quantisation.is_some() && tower.quantisation == model.quantisation;
        let is_f16 = tower.quantisation.as_ref().is_some_and(|own| own.label == "f16");
        Some((!is_same, bits(tower).abs_diff(bits(model)), Reverse(bits(tower)), !is_f16))
    })
}
