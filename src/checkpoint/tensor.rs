//! A tensor that stays in its file until it is read.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::encoded::Encoded;
use crate::backend::tensor::all_finite;
use crate::concurrency::Cancel;
use crate::error::{Error, Result, error};
use crate::quantized::{OwnGrid, Quantized};

/// The first thing that went wrong in reading any of a checkpoint's tensors.
pub(super) type FirstFault = Arc<OnceLock<Error>>;

/// Where a tensor's values come from. Its elements are counted in row-major order.
pub(super) trait TensorSource: Send + Sync {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>>;

    /// Vouches for what has been read so far.
    fn check_unchanged(&self, cancel: &Cancel) -> Result<()>;

    /// How it is quantised already, if it is.
    fn own_grid(&self) -> Option<OwnGrid> {
        None
    }

    /// Appends whole rows to a matrix that has its [`own_grid`](Self::own_grid).
    fn append_levels(&self, _elements: Range<usize>, _matrix: &mut Quantized) -> Result<()> {
        unreachable!("only a tensor with a grid has levels")
    }

    /// Itself, if its bytes can be copied as they are.
    fn encoded(&self) -> Option<&Encoded> {
        None
    }
}

#[derive(Clone)]
pub(crate) struct StoredTensor {
    /// As its file has it, for messages.
    pub(super) name: String,
    pub(super) shape: Vec<usize>,
    pub(super) source: Arc<dyn TensorSource>,
    /// The source's element at which it starts.
    pub(super) first: usize,
    /// Its checkpoint's, once a [`Scope`](super::Scope) has handed it out.
    pub(super) first_fault: FirstFault,
}

impl StoredTensor {
    pub(super) fn new(
        name: String,
        shape: Vec<usize>,
        source: impl TensorSource + 'static,
    ) -> Self {
        Self { name, shape, source: Arc::new(source), first: 0, first_fault: FirstFault::default() }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements of one step along the first axis.
    pub(crate) fn row_len(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// A part along the first axis.
    pub(crate) fn rows(&self, rows: Range<usize>) -> Self {
        let mut part = self.clone();
        part.first += rows.start * self.row_len();
        part.shape[0] = rows.len();
        part
    }

    pub(crate) fn to_vec(&self) -> Vec<f32> {
        self.read(0..self.len())
    }

    /// Elements by their row-major index, for a graph. A fault gives zeros, and is kept for
    /// [`Weights::check_what_was_read`](super::Weights::check_what_was_read).
    pub(crate) fn read(&self, elements: Range<usize>) -> Vec<f32> {
        let values = self.values(elements.clone()).unwrap_or_else(|fault| {
            self.first_fault.get_or_init(|| fault);
            vec![0.0; elements.len()]
        });
        self.note_unless_finite(&values);
        values
    }

    /// How its checkpoint has quantised it, if it has.
    pub(crate) fn own_grid(&self) -> Option<OwnGrid> {
        self.source.own_grid()
    }

    /// As [`read`](Self::read), but appends whole rows to a matrix that has its own grid.
    pub(crate) fn read_levels(&self, elements: Range<usize>, matrix: &mut Quantized) {
        let (earlier, count) = (matrix.scales.len(), elements.len() / matrix.group);
        if let Err(fault) = self.source.append_levels(self.in_source(elements), matrix) {
            self.first_fault.get_or_init(|| fault);
            matrix.pad_to(earlier + count);
        }
        self.note_unless_finite(&matrix.scales[earlier..]);
        self.note_unless_finite(matrix.offsets.get(earlier..).unwrap_or_default());
    }

    /// These rows of a matrix, one after another, as they were when the file was opened.
    pub(crate) fn look_up(
        &self,
        rows: impl Iterator<Item = usize>,
        cancel: &Cancel,
    ) -> Result<Vec<f32>> {
        let (width, mut values) = (self.shape[1], Vec::new());
        for row in rows {
            assert!(row < self.shape[0], "{} has no row {row}", self.name);
            values.extend(self.values(row * width..(row + 1) * width)?);
        }
        self.source.check_unchanged(cancel).map(|()| values)
    }

    pub(super) fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        self.source.values(self.in_source(elements))
    }

    pub(super) fn in_source(&self, elements: Range<usize>) -> Range<usize> {
        self.first + elements.start..self.first + elements.end
    }

    fn note_unless_finite(&self, values: &[f32]) {
        if !all_finite(values) {
            self.first_fault.get_or_init(|| {
                error!(
                    InvalidModel,
                    "tensor {} holds NaN or infinite values; download or copy the weights again",
                    self.name
                )
            });
        }
    }
}
