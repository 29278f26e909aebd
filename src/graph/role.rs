//! What a matrix is for, which decides how many bits its weights get.

use super::Matrix;
use crate::backend::Precision;

/// A decoder that is narrower than this has fewer weights to average their errors over, and few
/// bytes to save.
const WIDE_DECODER: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MatrixRole {
    /// In a tower, after a norm or attention: many tokens at once, with values of even size.
    Tower,
    /// The last product of a tower's MLP, where a few inputs are far larger than the rest.
    TowerDown,
    /// At a tower's ends, such as the patch embedding and the projector, whose inputs have outliers
    /// too. They are little of the work, and all that the model sees passes through them.
    TowerEnd,
    /// Over a few constant tokens, where only the weights' size matters.
    OverConstants,
    /// A decoder's queries, keys and values. An error in the values costs the most of any.
    QueryKeyValue,
    /// The last product of a decoder's MLP, whose inputs have outliers.
    Down,
    /// Any other in a decoder's layer.
    Decoder,
    /// The language model's head.
    Head,
}

/// The widths of levels that a graph's operators take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Widths {
    FourOrEight,
    /// Also 5 and 6.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code))]
    Any,
}

impl MatrixRole {
    /// Bits for each weight; `None` keeps f32.
    pub(super) fn bits(self, weight: &Matrix, precision: Precision, widths: Widths) -> Option<u8> {
        let is_small = weight.rows().min(weight.columns()) < WIDE_DECODER;
        let usual = if is_small { 5 } else { 4 };
        Some(match (precision, self, widths) {
            (Precision::F32, ..) => return None,
            (Precision::Int8, ..) => 8,
            (_, Self::Tower | Self::TowerDown | Self::TowerEnd | Self::OverConstants, _) => 8,
            (_, Self::Head, Widths::Any) => 6,
            (_, Self::QueryKeyValue | Self::Down, Widths::Any) => usual + 1,
            (_, Self::Decoder, Widths::Any) => usual,
            (_, Self::Head, Widths::FourOrEight) => 8,
            (_, Self::QueryKeyValue, Widths::FourOrEight) if is_small => 8,
            (_, Self::QueryKeyValue | Self::Down | Self::Decoder, Widths::FourOrEight) => 4,
        })
    }
}
