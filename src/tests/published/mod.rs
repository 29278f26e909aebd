//! Published weights and vocabularies, which these tests download. So each is ignored, and
//! `scripts/test.sh` runs all but the `by_hand` ones.

mod adapters;
mod beams;
pub(crate) mod devices;
mod gguf;
pub(crate) mod precision;
pub(crate) mod real_models;
pub(crate) mod vocabularies;
