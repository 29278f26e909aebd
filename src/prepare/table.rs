//! The embedding tables, looked up on the host. Only the rows in use are ever read from disk.

use ndarray::{Array3, ArrayD};

use crate::backend::tensor::Tensor;
use crate::backend::{Encoder, ports};
use crate::checkpoint::StoredTensor;
use crate::concurrency::Cancel;
use crate::error::{Result, bail};
use crate::network::DecoderConfig;

/// It has an output for each table, named as the decoder's port.
pub(super) struct EmbeddingTables(Vec<Table>);

struct Table {
    port: &'static str,
    /// `[vocabulary, width]`.
    rows: StoredTensor,
    scale: f32,
    /// Tokens that take another's row.
    stand_ins: Vec<(u32, u32)>,
}

impl EmbeddingTables {
    pub(super) fn new(
        decoder: &DecoderConfig,
        rows: StoredTensor,
        by_layer: Option<StoredTensor>,
    ) -> Self {
        let scale = decoder.embedding_scale;
        let first = Table { port: ports::INPUTS_EMBEDS, rows, scale, stand_ins: Vec::new() };
        let second = by_layer.zip(decoder.layer_embeddings.as_ref()).map(|(rows, config)| Table {
            port: ports::LAYER_EMBEDDINGS,
            rows,
            scale: config.scale(),
            stand_ins: config.stand_ins.clone(),
        });
        Self([first].into_iter().chain(second).collect())
    }
}

impl Table {
    fn look_up(&self, ids: &ArrayD<i64>, cancel: &Cancel) -> Result<(String, ArrayD<f32>)> {
        let row = |&id: &i64| {
            let stand_in = self.stand_ins.iter().find(|(own, _)| i64::from(*own) == id);
            stand_in.map_or(id as usize, |&(_, other)| other as usize)
        };
        let values = self.rows.look_up(ids.iter().map(row), cancel)?;
        let values = values.into_iter().map(|value| value * self.scale);
        let rows = Array3::from_shape_vec((1, ids.len(), self.rows.row_len()), values.collect());
        Ok((self.port.into(), rows.expect("each id gave one row").into_dyn()))
    }
}

impl Encoder for EmbeddingTables {
    fn input_names(&self) -> Vec<&str> {
        vec!["input_ids"]
    }

    fn run(
        &self,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<Vec<(String, ArrayD<f32>)>> {
        let [(_, Tensor::I64(ids))] = inputs else {
            bail!(Internal, "the embedding table takes one tensor of ids");
        };
        self.0.iter().map(|table| table.look_up(ids, cancel)).collect()
    }
}
