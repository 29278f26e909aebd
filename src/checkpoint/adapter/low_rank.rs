//! Merged weights, computed for the rows that are read.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Array1, Array2, Axis, s};

use crate::checkpoint::StoredTensor;
use crate::checkpoint::tensor::TensorSource;
use crate::concurrency::Cancel;
use crate::error::Result;

/// Their shapes suit their weight's.
pub(super) struct Factors {
    pub(super) a: StoredTensor,
    pub(super) b: StoredTensor,
    pub(super) scale: f32,
    pub(super) magnitudes: Option<StoredTensor>,
    /// The weight is `[inputs, outputs]`, as an embedding table is.
    pub(super) is_table: bool,
}

/// `weight + scale · B A`. With magnitudes, each output's weights are then brought to that length.
pub(super) fn added_to(weight: StoredTensor, factors: Factors) -> StoredTensor {
    let (name, shape) = (merged_name(&weight), weight.shape.clone());
    StoredTensor::new(name, shape, Merged { weight, factors, table: OnceLock::new() })
}

pub(super) fn bias_added_to(base: StoredTensor, added: StoredTensor, scale: f32) -> StoredTensor {
    StoredTensor::new(merged_name(&base), base.shape.clone(), MergedBias { base, added, scale })
}

fn merged_name(base: &StoredTensor) -> String {
    format!("{} (with the adapter)", base.name)
}

struct Merged {
    weight: StoredTensor,
    factors: Factors,
    /// A table is read token by token for as long as its model is loaded, so it keeps these.
    table: OnceLock<TableFactors>,
}

struct TableFactors {
    a: Array2<f32>,
    b: Array2<f32>,
    /// DoRA's, for each column.
    gains: Option<Array1<f32>>,
}

impl Merged {
    fn layer_rows(&self, rows: Range<usize>) -> Result<Array2<f32>> {
        let Factors { a, b, scale, magnitudes, .. } = &self.factors;
        let mut merged = matrix(&self.weight.rows(rows.clone()))?;
        // Apart from the product, so that a row is rounded alike whatever rows are read with it.
        merged.scaled_add(*scale, &matrix(&b.rows(rows.clone()))?.dot(&matrix(a)?));
        if let Some(magnitudes) = magnitudes {
            for (mut row, magnitude) in merged.outer_iter_mut().zip(magnitudes.values(rows)?) {
                row *= gain(magnitude, row.iter().map(|&value| square(value)).sum());
            }
        }
        Ok(merged)
    }

    fn table_rows(&self, table: &TableFactors, rows: Range<usize>) -> Result<Array2<f32>> {
        let mut merged = matrix(&self.weight.rows(rows.clone()))?;
        let a = table.a.slice(s![.., rows]);
        merged.scaled_add(self.factors.scale, &a.t().dot(&table.b.t()));
        if let Some(gains) = &table.gains {
            merged *= gains;
        }
        Ok(merged)
    }

    fn table(&self) -> Result<&TableFactors> {
        const BLOCK_ROWS: usize = 256;
        if let Some(table) = self.table.get() {
            return Ok(table);
        }
        let Factors { a, b, magnitudes, .. } = &self.factors;
        let mut table = TableFactors { a: matrix(a)?, b: matrix(b)?, gains: None };
        if let Some(magnitudes) = magnitudes {
            let (rows, mut squares) = (self.weight.shape[0], Array1::zeros(magnitudes.len()));
            for start in (0..rows).step_by(BLOCK_ROWS) {
                let block = self.table_rows(&table, start..rows.min(start + BLOCK_ROWS))?;
                squares += &block.mapv(square).sum_axis(Axis(0));
            }
            let columns = magnitudes.values(0..magnitudes.len())?.into_iter().zip(squares);
            table.gains = Some(columns.map(|(magnitude, sum)| gain(magnitude, sum)).collect());
        }
        Ok(self.table.get_or_init(|| table))
    }
}

impl TensorSource for Merged {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let width = self.weight.row_len();
        let rows = elements.start / width..elements.end.div_ceil(width);
        let merged = match self.factors.is_table {
            true => self.table_rows(self.table()?, rows)?,
            false => self.layer_rows(rows)?,
        };
        let (mut values, _) = merged.into_raw_vec_and_offset();
        values.drain(..elements.start % width);
        values.truncate(elements.len());
        Ok(values)
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        // All the factors are in one file.
        [&self.weight, &self.factors.a].iter().try_for_each(|it| it.source.check_unchanged(cancel))
    }
}

struct MergedBias {
    base: StoredTensor,
    added: StoredTensor,
    scale: f32,
}

impl TensorSource for MergedBias {
    fn values(&self, elements: Range<usize>) -> Result<Vec<f32>> {
        let pairs =
            self.base.values(elements.clone())?.into_iter().zip(self.added.values(elements)?);
        Ok(pairs.map(|(base, added)| base + self.scale * added).collect())
    }

    fn check_unchanged(&self, cancel: &Cancel) -> Result<()> {
        [&self.base, &self.added].iter().try_for_each(|it| it.source.check_unchanged(cancel))
    }
}

/// With all axes but the first as its columns.
fn matrix(tensor: &StoredTensor) -> Result<Array2<f32>> {
    let (shape, values) = ((tensor.shape[0], tensor.row_len()), tensor.values(0..tensor.len())?);
    Ok(Array2::from_shape_vec(shape, values).expect("a tensor has as many values as its shape"))
}

fn square(value: f32) -> f64 {
    f64::from(value) * f64::from(value)
}

/// Weights that are all zero have no direction, and stay zero.
fn gain(magnitude: f32, sum_of_squares: f64) -> f32 {
    if sum_of_squares == 0.0 { 0.0 } else { (f64::from(magnitude) / sum_of_squares.sqrt()) as f32 }
}
