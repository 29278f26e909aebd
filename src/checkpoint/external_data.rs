//! The files that an ONNX graph keeps its weights in, which may have any names.

use std::collections::BTreeSet;
use std::path::Path;

use prost::Message;

use crate::error::{Error, Result, error};

#[derive(Message)]
struct Model {
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<Tensor>,
}

#[derive(Message)]
struct Tensor {
    #[prost(message, repeated, tag = "13")]
    external_data: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// Relative to the graph's folder.
pub(crate) fn named_by(graph: &Path) -> Result<BTreeSet<String>> {
    let bytes = std::fs::read(graph).map_err(|cause| Error::io("read", graph, &cause))?;
    let model = Model::decode(&*bytes)
        .map_err(|cause| error!(InvalidModel, "{} is damaged: {cause}", graph.display()))?;
    let tensors = model.graph.unwrap_or_default().initializer.into_iter();
    let entries = tensors.flat_map(|tensor| tensor.external_data);
    Ok(entries.filter(|entry| entry.key == "location").map(|entry| entry.value).collect())
}
