//! The tensors that pass between families and engines.

use std::ops::Range;

use ndarray::{Array, Array2, ArrayD, Dimension, s};

/// An input of a graph.
#[derive(Clone, Debug)]
pub(crate) enum Tensor {
    F32(ArrayD<f32>),
    I64(ArrayD<i64>),
    I32(ArrayD<i32>),
    Bool(ArrayD<bool>),
}

impl Tensor {
    pub(crate) fn shape(&self) -> &[usize] {
        match self {
            Self::F32(array) => array.shape(),
            Self::I64(array) => array.shape(),
            Self::I32(array) => array.shape(),
            Self::Bool(array) => array.shape(),
        }
    }
}

/// Engines read plain row-major memory, so conversion also settles the layout.
macro_rules! tensor_from {
    ($($element:ty => $variant:ident),+) => {$(
        impl<D: Dimension> From<Array<$element, D>> for Tensor {
            fn from(array: Array<$element, D>) -> Self {
                let array = array.into_dyn();
                Self::$variant(if array.is_standard_layout() {
                    array
                } else {
                    array.as_standard_layout().into_owned()
                })
            }
        }
    )+};
}
tensor_from!(f32 => F32, i64 => I64, i32 => I32, bool => Bool);

/// It has no early exit, so that the loop is vectorised.
pub(crate) fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

/// What a decoder needs for a run of tokens. Every array has one row for each token.
#[derive(Clone, Debug, Default)]
pub(crate) struct TokenInputs {
    pub(crate) ids: Vec<u32>,
    /// No columns when the decoder looks the ids up itself.
    pub(crate) embeddings: Array2<f32>,
    /// One column for each rotary axis.
    pub(crate) positions: Array2<i64>,
    /// Further inputs of the decoder's graph, by port name.
    pub(crate) extras: Vec<(String, Array2<f32>)>,
    /// Runs of these tokens that attend to each other in both directions.
    pub(crate) two_way: Vec<Range<usize>>,
}

impl TokenInputs {
    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    /// Copies some tokens' embeddings and extra inputs. An extra input is zero for the tokens that
    /// were given none.
    pub(crate) fn set_values(
        &mut self,
        to: Range<usize>,
        (embeddings, extras): (&Array2<f32>, &[(String, Array2<f32>)]),
        from: Range<usize>,
    ) {
        let (to, from) = (s![to, ..], s![from, ..]);
        self.embeddings.slice_mut(to).assign(&embeddings.slice(from));
        for (port, values) in extras {
            let known = self.extras.iter().position(|(name, _)| name == port);
            let index = known.unwrap_or_else(|| {
                self.extras.push((port.clone(), Array2::zeros((self.len(), values.ncols()))));
                self.extras.len() - 1
            });
            self.extras[index].1.slice_mut(to).assign(&values.slice(from));
        }
    }

    /// The first `len` tokens.
    #[cfg_attr(not(feature = "openvino"), allow(dead_code))]
    pub(crate) fn prefix(&self, len: usize) -> Self {
        let rows = s![..len, ..];
        Self {
            ids: self.ids[..len].to_vec(),
            embeddings: self.embeddings.slice(rows).to_owned(),
            positions: self.positions.slice(rows).to_owned(),
            extras: (self.extras.iter())
                .map(|(name, values)| (name.clone(), values.slice(rows).to_owned()))
                .collect(),
            two_way: (self.two_way.iter())
                .filter(|run| run.start < len)
                .map(|run| run.start..run.end.min(len))
                .collect(),
        }
    }
}
