//! The networks that families are made of, each written once on the neutral graph.

mod buckets;
mod clip;
mod decoder;
mod layers;
mod projection;
mod resampler;
mod rotary;
mod vision;
mod windows;

pub(crate) use buckets::{buckets, buckets_by_division};
pub(crate) use clip::ClipTower;
pub(crate) use decoder::{
    AttentionConfig, ConvolutionConfig, DecoderConfig, DecoderNames, DecoderPlace, DeltaNetConfig,
    GateAndUp, HeadNorms, Keys, LayerEmbeddings, Mixer,
};
pub(crate) use layers::{
    Norm, TokenGrid, activation, linear, mlp, space_to_depth, sum_parts, transposed_linear,
};
pub(crate) use projection::{Projection, Qkv};
pub(crate) use resampler::Resampler;
pub(crate) use rotary::frequencies;
pub(crate) use vision::{
    BlockNames, Blocks, MlpNames, PATCHES, TokenPlacement, add_positions, embed_patches,
};
pub(crate) use windows::Windows;
