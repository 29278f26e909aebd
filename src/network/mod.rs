//! The networks that families are made of, each written once on the neutral graph.

mod decoder;
mod layers;
mod projection;
mod resampler;
mod rotary;
mod siglip;
mod vision;

pub(crate) use decoder::{DecoderConfig, DecoderNames, DecoderPlace, GateAndUp};
pub(crate) use layers::{Norm, TokenGrid, activation, linear, mlp, space_to_depth};
pub(crate) use projection::{Projection, Qkv};
pub(crate) use resampler::Resampler;
pub(crate) use rotary::frequencies;
pub(crate) use siglip::Siglip;
pub(crate) use vision::{BlockNames, Blocks, PATCHES, embed_patches};
