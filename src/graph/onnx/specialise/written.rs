//! A graph that the writer wrote, read back.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use prost::Message;

use crate::backend::ports::weights_beside;
use crate::error::{Error, Result, error};
use crate::graph::onnx::proto::{self, Node, Tensor};

pub(super) struct WrittenGraph {
    path: PathBuf,
    pub(super) graph: proto::Graph,
    pub(super) opset: i64,
    /// The node that gives each value, and the place of each constant.
    producers: HashMap<String, usize>,
    constants: HashMap<String, usize>,
    weights: File,
}

impl WrittenGraph {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
        let model = proto::Model::decode(&*bytes).map_err(|cause| damaged(path, cause))?;
        let graph = model.graph.unwrap_or_default();
        let outputs = graph.node.iter().enumerate().flat_map(|(index, node)| {
            node.output.iter().map(move |output| (output.clone(), index))
        });
        let weights = weights_beside(path);
        Ok(Self {
            path: path.to_owned(),
            opset: model.opset_import.first().map_or(0, |set| set.version),
            producers: outputs.collect(),
            constants: graph
                .initializer
                .iter()
                .map(|tensor| tensor.name.clone())
                .zip(0..)
                .collect(),
            weights: File::open(&weights).map_err(|cause| Error::io("read", &weights, &cause))?,
            graph,
        })
    }

    /// The node that gives `value`, if it is of this type.
    pub(super) fn producer(&self, value: &str, op_type: &str) -> Option<&Node> {
        Some(&self.graph.node[*self.producers.get(value)?]).filter(|node| node.op_type == op_type)
    }

    /// The inputs of such a node, if it has exactly `N`.
    pub(super) fn operands<const N: usize>(&self, value: &str, op_type: &str) -> Option<[&str; N]> {
        let inputs: &[String; N] = self.producer(value, op_type)?.input.as_array()?;
        Some(inputs.each_ref().map(String::as_str))
    }

    pub(super) fn constant(&self, value: &str) -> Option<&Tensor> {
        Some(&self.graph.initializer[*self.constants.get(value)?])
    }

    /// The tensor that `value` is cut from, and which of its columns.
    pub(super) fn part_of_split(&self, value: &str) -> Option<(&str, Range<usize>)> {
        let index = self.producer(value, "Split")?.output.iter().position(|it| it == value)?;
        let [whole, sizes] = self.operands(value, "Split")?;
        let sizes = self.sizes(sizes)?;
        let end = |parts: usize| Some(sizes.get(..parts)?.iter().sum());
        Some((whole, end(index)?..end(index + 1)?))
    }

    /// The shape that `value` is given, if a `Reshape` gives it.
    pub(super) fn reshaped_to(&self, value: &str) -> Option<Vec<usize>> {
        self.sizes(self.operands::<2>(value, "Reshape")?[1])
    }

    fn sizes(&self, constant: &str) -> Option<Vec<usize>> {
        let sizes: Vec<i64> = self.elements(self.constant(constant)?).ok()?;
        Some(sizes.into_iter().map(|size| size as u32 as usize).collect())
    }

    pub(super) fn elements<T: Pod>(&self, tensor: &Tensor) -> Result<Vec<T>> {
        if !tensor.is_external {
            return Ok(bytemuck::pod_collect_to_vec(&tensor.raw_data));
        }
        let number = |key: &str| {
            let entry = tensor.external_data.iter().find(|entry| entry.key == key)?;
            entry.value.parse::<u64>().ok()
        };
        let size = self.weights.metadata().map_or(0, |metadata| metadata.len());
        let place = number("offset").zip(number("length"));
        let (offset, length) = (place
            .filter(|(offset, length)| offset.saturating_add(*length) <= size))
        .ok_or_else(|| self.damaged(tensor))?;
        let mut elements = vec![T::zeroed(); length as usize / size_of::<T>()];
        let mut file = &self.weights;
        (file.seek(SeekFrom::Start(offset)))
            .and_then(|_| file.read_exact(bytemuck::cast_slice_mut(&mut elements)))
            .map_err(|cause| Error::io("read the weights of", &self.path, &cause))?;
        Ok(elements)
    }

    /// As [`elements`](Self::elements), where there must be `count`.
    pub(super) fn exactly<T: Pod>(&self, tensor: &Tensor, count: usize) -> Result<Vec<T>> {
        Some(self.elements(tensor)?).filter(|all| all.len() == count).ok_or(self.damaged(tensor))
    }

    fn damaged(&self, tensor: &Tensor) -> Error {
        damaged(&self.path, format_args!("the tensor {} has the wrong size", tensor.name))
    }
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!(InvalidModel, "{} is damaged ({cause}); copy or prepare it again", path.display())
}
