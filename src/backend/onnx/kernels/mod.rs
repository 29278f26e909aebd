//! Our own operators for ONNX Runtime's CPU provider: a matrix product, and attention.
//!
//! They stand in for the engine's in quantised graphs that we wrote, on processors with AVX-512
//! VNNI or AVX2. `graph::onnx::specialise` puts them in, and only ever into the local cache.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused))]

mod activation;
mod allocate;
mod attention;
mod cache;
mod inputs;
mod linear;
mod operators;
mod pages;
mod pool;
mod simd;
mod weights;
#[cfg(target_arch = "x86_64")]
mod x86;

use ndarray::{ArrayBase, Ix2, ViewRepr};

pub(super) use cache::{CachedRow, NewTokens};
pub(crate) use inputs::{BLOCK, STEP};
pub(super) use operators::Kernels;
pub(crate) use operators::{DOMAIN, attention_node, linear_node};
pub(crate) use pages::WIDEST_HEAD;
pub(crate) use simd::{InstructionSet, PANEL};

use crate::backend::{Engine, Placement, Precision};
use crate::error::{Result, bail};

/// One row for each token. Unlike ndarray's own names for these, they are covariant in `'a`.
type Rows<'a> = ArrayBase<ViewRepr<&'a f32>, Ix2, f32>;
type RowsMut<'a> = ArrayBase<ViewRepr<&'a mut f32>, Ix2, f32>;

/// The engine property that turns them off, or holds them to one instruction set.
pub(crate) const PROPERTY: &str = "ocelli.kernels";

/// `None` leaves everything to the engine.
pub(crate) fn chosen(placement: &Placement) -> Result<Option<InstructionSet>> {
    let chosen = match placement.property(PROPERTY) {
        None => InstructionSet::available().next(),
        Some("off") => None,
        Some(name) => match InstructionSet::available().find(|set| set.name() == name) {
            None => {
                let names = InstructionSet::available().map(InstructionSet::name).chain(["off"]);
                let names = Vec::from_iter(names).join(", ");
                bail!(InvalidArgument, "{PROPERTY} is {name:?}; on this processor it takes {names}")
            }
            found => found,
        },
    };
    let is_cpu = Engine::for_device(&placement.device).is_none();
    Ok(chosen.filter(|_| is_cpu && placement.precision != Precision::F32))
}
