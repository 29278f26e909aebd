//! A request's say in how its pictures are cut and announced.

use super::Vision;
use crate::error::{Result, bail};

/// `None` leaves each to the checkpoint.
#[derive(Clone, Copy, Default)]
pub(crate) struct ImageOptions {
    pub(crate) max_image_tokens: Option<usize>,
    pub(crate) max_slice_nums: Option<usize>,
    pub(crate) use_image_id: Option<bool>,
}

impl ImageOptions {
    /// An option that the family would ignore is refused.
    pub(super) fn check(&self, vision: &dyn Vision) -> Result<()> {
        let given = [
            ("max_slice_nums", self.max_slice_nums.is_some()),
            ("use_image_id", self.use_image_id.is_some()),
        ];
        match given.iter().find(|(name, is_set)| *is_set && !vision.options().contains(name)) {
            Some((name, _)) => bail!(
                InvalidArgument,
                "this model has no use for {name}; leave it unset. max_image_tokens works on every model"
            ),
            None => Ok(()),
        }
    }

    /// How many views of this many tokens a picture may have: at least one.
    pub(super) fn most_views(&self, tokens: usize) -> Result<usize> {
        match self.max_image_tokens {
            Some(most) if most < tokens => bail!(
                InvalidArgument,
                "max_image_tokens is {most}, but this model needs at least {tokens} for a picture"
            ),
            most => Ok(most.unwrap_or(usize::MAX) / tokens),
        }
    }
}
