//! Our own matrix product, attention and recurrences, for x86-64 and Arm processors.
//!
//! They know of no engine. `backend::onnx::operator` runs them inside ONNX Runtime, in place of the
//! operators that `graph::onnx::specialise` takes out of a quantised graph.
#![cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code, unused))]

pub(crate) mod allocate;
mod attention;
mod buffers;
mod chain;
mod convolution;
mod crew;
mod delta;
mod pool;
mod product;
mod simd;
#[cfg(test)]
mod tests;
mod weights;

use ndarray::{ArrayBase, Ix2, ViewRepr};

pub(crate) use attention::{AttentionStep, CachedRow, NewTokens, WIDEST_HEAD};
pub(crate) use chain::{Chain, Operand, Operation, Step, Workspace};
pub(crate) use convolution::ConvolutionStep;
pub(crate) use crew::Crew;
pub(crate) use delta::DeltaStep;
pub(crate) use product::{Activation, Layout, NormPlace, Packer, ProductStep};
pub(crate) use simd::InstructionSet;
pub(crate) use weights::Weights;

/// One row for each token. Unlike ndarray's own names for these, they are covariant in `'a`.
type Rows<'a> = ArrayBase<ViewRepr<&'a f32>, Ix2, f32>;
type RowsMut<'a> = ArrayBase<ViewRepr<&'a mut f32>, Ix2, f32>;

fn row<'a>(rows: &'a Rows<'_>, index: usize) -> &'a [f32] {
    rows.row(index).to_slice().expect("tensors are row-major")
}
