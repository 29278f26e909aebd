//! The networks that families are made of, each written once on the neutral graph.

mod decoder;
mod layers;
mod rotary;
mod vision;

pub(crate) use decoder::{DecoderConfig, DecoderNames};
pub(crate) use layers::{linear, space_to_depth};
pub(crate) use vision::TowerConfig;
