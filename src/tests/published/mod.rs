//! Published weights and vocabularies, which these tests download.

pub(crate) mod devices;
pub(crate) mod precision;
pub(crate) mod real_models;
pub(crate) mod vocabularies;
