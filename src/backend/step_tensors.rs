//! A step's rows as the right-padded tensors that a decoder's graph takes, built or exported.

use ndarray::{Array1, Array2, Array3, ArrayD, Axis, CowArray, Ix2, arr0, s};

use super::{Rotary, RowStep, ports};
use crate::backend::tensor::{Tensor, TokenInputs};
use crate::error::{Result, bail, error};

pub(super) struct StepTensors<'a> {
    rows: &'a [RowStep<'a>],
    rotary: &'a [Rotary],
    /// The length of the longest row, to which the others are padded; or of all rows together.
    pub(super) tokens: usize,
    is_end_to_end: bool,
}

impl<'a> StepTensors<'a> {
    pub(super) fn new(rows: &'a [RowStep<'a>], rotary: &'a [Rotary]) -> Self {
        let tokens = rows.iter().map(|row| row.inputs.len()).max().unwrap_or(0);
        Self { rows, rotary, tokens, is_end_to_end: false }
    }

    /// All the rows as one, with no padding, for a graph whose attention knows where each ends.
    #[cfg(feature = "onnx")]
    pub(super) fn end_to_end(rows: &'a [RowStep<'a>], rotary: &'a [Rotary]) -> Self {
        let tokens = rows.iter().map(|row| row.inputs.len()).sum();
        Self { rows, rotary, tokens, is_end_to_end: true }
    }

    /// Each row, with the row and the token of the tensors at which it starts.
    fn placed(&self) -> impl Iterator<Item = (&'a RowStep<'a>, usize, usize)> {
        self.rows.iter().enumerate().scan(0, |end, (index, row)| {
            let start = std::mem::replace(end, *end + row.inputs.len());
            Some(if self.is_end_to_end { (row, 0, start) } else { (row, index, 0) })
        })
    }

    /// The tensor for a port that depends only on the new tokens. Masks and caches are the
    /// engine's to supply, and any port that it does not know ends here.
    pub(super) fn input(&self, port: &str) -> Result<Tensor> {
        let unknown = || {
            error!(
                UnsupportedModel,
                "the decoder's graph has an input {port:?} that ocelli cannot feed; load the \
                 model's original safetensors instead"
            )
        };
        Ok(match port {
            ports::INPUTS_EMBEDS => self.padded(|row| row.embeddings.view().into()).into(),
            ports::LOGIT_INDICES => self.logit_indices().into(),
            "input_ids" => self.input_ids().into(),
            "position_ids" => self.position_ids().into(),
            "num_logits_to_keep" => arr0(self.logits_to_keep() as i64).into(),
            // Every token counts as a picture's, since those of text add zeros.
            "visual_pos_masks" => Array2::from_elem((self.rows.len(), self.tokens), true).into(),
            "deepstack_visual_embeds" => self.additions_by_layer().ok_or_else(unknown)?.into(),
            _ => self.rotary_table(port).or_else(|| self.extra(port)).ok_or_else(unknown)?.into(),
        })
    }

    /// `[layers, all rows' tokens, width]`.
    fn additions_by_layer(&self) -> Option<Array3<f32>> {
        let additions = self.extra(ports::LAYER_ADDITIONS)?;
        let width = self.rows.iter().map(|row| row.inputs.embeddings.ncols()).max()?;
        let shape = (self.rows.len() * self.tokens, additions.dim().2.checked_div(width)?, width);
        Some(additions.into_shape_with_order(shape).ok()?.permuted_axes([1, 0, 2]))
    }

    /// The wanted rows of the graph's output.
    #[cfg(feature = "onnx")]
    pub(super) fn logits(&self, output: ArrayD<f32>, selected: bool) -> Result<Array2<f32>> {
        let wanted = self.logit_rows(output.shape(), selected)?;
        let vocabulary = output.shape()[2];
        let shape = (output.len() / vocabulary, vocabulary);
        let output = output.into_shape_with_order(shape).expect("engines return row-major tensors");
        Ok(if selected { output } else { output.select(Axis(0), &wanted) })
    }

    /// Which rows of an output of this shape are wanted. `selected` says that the graph took
    /// [`ports::LOGIT_INDICES`]; any other gives logits for the last tokens of every row.
    pub(super) fn logit_rows(&self, shape: &[usize], selected: bool) -> Result<Vec<usize>> {
        let &[rows, kept, 1..=usize::MAX] = shape else {
            bail!(Engine, "the decoder's logits have the shape {shape:?}");
        };
        if selected {
            return Ok(Vec::from_iter(0..rows * kept));
        }
        let skipped = self.tokens.saturating_sub(kept);
        if rows != self.rows.len() || self.wanted().any(|(_, token)| token < skipped) {
            bail!(UnsupportedModel, "the decoder's graph gives logits for the last token only");
        }
        Ok(self.wanted().map(|(row, at)| row * kept + at - skipped).collect())
    }

    /// Each row and token that needs logits.
    fn wanted(&self) -> impl Iterator<Item = (usize, usize)> {
        self.placed().flat_map(|(row, index, start)| {
            let end = start + row.inputs.len();
            (end - row.logits..end).map(move |token| (index, token))
        })
    }

    fn logit_indices(&self) -> Array1<i64> {
        self.wanted().map(|(row, token)| (row * self.tokens + token) as i64).collect()
    }

    /// At least one, because zero means all.
    fn logits_to_keep(&self) -> usize {
        self.wanted().map(|(_, token)| self.tokens - token).max().unwrap_or(1)
    }

    fn input_ids(&self) -> Array2<i64> {
        Array2::from_shape_fn((self.rows.len(), self.tokens), |(row, token)| {
            self.rows[row].inputs.ids.get(token).map_or(0, |&id| id.into())
        })
    }

    /// `[rows, tokens]`, with the axes in front if there are several.
    fn position_ids(&self) -> ArrayD<i64> {
        let by_axis = self.padded(|row| row.positions.view().into()).permuted_axes([2, 0, 1]);
        match by_axis.len_of(Axis(0)) {
            1 => by_axis.remove_axis(Axis(0)).into_dyn(),
            _ => by_axis.into_dyn(),
        }
    }

    fn rotary_table(&self, port: &str) -> Option<Array3<f32>> {
        self.rotary.iter().find_map(|rotary| {
            let function = match port {
                _ if port == rotary.cos_port() => f32::cos,
                _ if port == rotary.sin_port() => f32::sin,
                _ => return None,
            };
            Some(self.padded(|row| rotary.table(row, function).into()))
        })
    }

    /// Rows that lack an extra input get zeros.
    fn extra(&self, port: &str) -> Option<Array3<f32>> {
        let find = |row: &'a TokenInputs| {
            row.extras.iter().find(|(name, _)| name == port).map(|(_, values)| values)
        };
        let width = self.rows.iter().find_map(|row| find(row.inputs))?.ncols();
        Some(self.padded(|row| match find(row) {
            Some(values) => values.view().into(),
            None => Array2::zeros((row.len(), width)).into(),
        }))
    }

    fn padded<T: Clone + Default + 'a>(
        &self,
        of_row: impl Fn(&'a TokenInputs) -> CowArray<'a, T, Ix2>,
    ) -> Array3<T> {
        let filled = self.placed().filter(|(row, ..)| row.inputs.len() > 0);
        let values = Vec::from_iter(filled.map(|(row, at, start)| (of_row(row.inputs), at, start)));
        let width = values.first().map_or(0, |(values, ..)| values.ncols());
        let rows = if self.is_end_to_end { 1 } else { self.rows.len() };
        let mut padded = Array3::default((rows, self.tokens, width));
        for (values, index, start) in values {
            padded.slice_mut(s![index, start..start + values.nrows(), ..]).assign(&values);
        }
        padded
    }
}

/// The logits of rows that ran one after another.
#[cfg(feature = "onnx")]
pub(super) fn join_logits(parts: impl Iterator<Item = Result<Array2<f32>>>) -> Result<Array2<f32>> {
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
    Ok(ndarray::concatenate(Axis(0), &views).unwrap_or_default())
}
