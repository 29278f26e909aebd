//! The embedding table, looked up on the host. Only the rows in use are ever read from disk.

use ndarray::{Array3, ArrayD};

use crate::backend::Encoder;
use crate::backend::tensor::Tensor;
use crate::checkpoint::StoredTensor;
use crate::concurrency::Cancel;
use crate::error::{Result, bail};

pub(super) struct EmbeddingTable {
    /// `[vocabulary, width]`.
    pub(super) rows: StoredTensor,
    pub(super) scale: f32,
}

impl Encoder for EmbeddingTable {
    fn input_names(&self) -> Vec<&str> {
        vec!["input_ids"]
    }

    fn run(
        &self,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<Vec<(String, ArrayD<f32>)>> {
        let ([(_, Tensor::I64(ids))], &[_, width]) = (inputs, self.rows.shape()) else {
            bail!(Internal, "the embedding table takes one tensor of ids");
        };
        let values = self.rows.look_up(ids.iter().map(|&id| id as usize), cancel)?;
        let values = values.into_iter().map(|value| value * self.scale);
        let rows = Array3::from_shape_vec((1, ids.len(), width), values.collect());
        Ok(vec![("inputs_embeds".into(), rows.expect("each id gave one row").into_dyn())])
    }
}
