//! An ONNX graph under construction. Values are known by their names.

use std::path::{Path, PathBuf};

use bytemuck::NoUninit;
use prost::Message;

use super::proto::{self, Attribute, Element, Port};
use crate::backend::ports::weights_beside;
use crate::error::{Error, Result};
use crate::graph::weight_file::WeightFile;

/// The domain of ONNX Runtime's own operators, which prefixes them here.
const RUNTIME_DOMAIN: &str = "com.microsoft";

pub(super) struct Builder {
    path: PathBuf,
    pub(super) graph: proto::Graph,
    pub(super) weights: WeightFile,
    weights_name: String,
    /// Starts the names of the next nodes, so that a profile shows where each belongs.
    pub(super) scope: String,
}

impl Builder {
    pub(super) fn new(path: &Path) -> Result<Self> {
        let weights = weights_beside(path);
        Ok(Self {
            path: path.to_owned(),
            graph: proto::Graph { name: "ocelli".into(), ..Default::default() },
            weights: WeightFile::create(&weights)?,
            weights_name: weights.file_name().unwrap_or_default().to_string_lossy().into(),
            scope: String::new(),
        })
    }

    /// Declares an input port, unless that has been done.
    pub(super) fn input(
        &mut self,
        name: &str,
        element: Element,
        shape: &[Option<usize>],
    ) -> String {
        if !self.graph.input.iter().any(|port| port.name == name) {
            self.graph.input.push(Port::new(name, element, shape));
        }
        name.into()
    }

    /// Declares the value that has this name as an output port.
    pub(super) fn output(&mut self, name: &str, shape: &[Option<usize>]) {
        self.graph.output.push(Port::new(name, Element::F32, shape));
    }

    pub(super) fn op(&mut self, op: &str, inputs: &[&str], attributes: &[Attribute]) -> String {
        let output = self.fresh_name();
        self.op_into(op, inputs, attributes, &[&output]);
        output
    }

    /// An empty name leaves an optional input out.
    pub(super) fn op_into(
        &mut self,
        op: &str,
        inputs: &[&str],
        attributes: &[Attribute],
        outputs: &[&str],
    ) {
        let (domain, op_type) = op.rsplit_once('.').unwrap_or(("", op));
        self.graph.node.push(proto::Node {
            input: inputs.iter().map(ToString::to_string).collect(),
            output: outputs.iter().map(ToString::to_string).collect(),
            name: format!("{}/{op_type}", self.fresh_name()),
            op_type: op_type.into(),
            attribute: attributes.to_vec(),
            domain: domain.into(),
        });
    }

    /// Unique until the next node or constant is added.
    pub(super) fn fresh_name(&self) -> String {
        format!("{}/{}", self.scope, self.graph.node.len() + self.graph.initializer.len())
    }

    /// A tensor in the weights file.
    pub(super) fn weight<T: NoUninit>(
        &mut self,
        element: Element,
        shape: &[usize],
        pieces: impl IntoIterator<Item = impl AsRef<[T]>>,
    ) -> Result<String> {
        let external_data = self.store(pieces)?;
        let tensor = proto::Tensor { external_data, is_external: true, ..Default::default() };
        Ok(self.constant(element, shape, tensor))
    }

    /// Appends to the weights file, and returns how a tensor refers to those bytes.
    pub(super) fn store<T: NoUninit>(
        &mut self,
        pieces: impl IntoIterator<Item = impl AsRef<[T]>>,
    ) -> Result<Vec<proto::Entry>> {
        let bytes = self.weights.append(pieces)?;
        let external_data = [
            ("location", self.weights_name.clone()),
            ("offset", bytes.start.to_string()),
            ("length", (bytes.end - bytes.start).to_string()),
        ];
        Ok(external_data.map(|(key, value)| proto::Entry { key: key.into(), value }).to_vec())
    }

    pub(super) fn vector(&mut self, values: &[f32]) -> Result<String> {
        self.weight(Element::F32, &[values.len()], [values])
    }

    pub(super) fn scalar(&mut self, value: f32) -> String {
        let tensor = proto::Tensor { raw_data: value.to_le_bytes().into(), ..Default::default() };
        self.constant(Element::F32, &[], tensor)
    }

    pub(super) fn bytes(&mut self, shape: &[usize], values: &[u8]) -> String {
        let tensor = proto::Tensor { raw_data: values.into(), ..Default::default() };
        self.constant(Element::U8, shape, tensor)
    }

    /// Kept in the graph's own file, where shape inference can read it.
    pub(super) fn integers(&mut self, values: &[i64]) -> String {
        let raw_data = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let tensor = proto::Tensor { raw_data, ..Default::default() };
        self.constant(Element::I64, &[values.len()], tensor)
    }

    /// In `shape`, 0 keeps a dimension and -1 takes what is left.
    pub(super) fn reshape(&mut self, input: &str, shape: &[i64]) -> String {
        let shape = self.integers(shape);
        self.op("Reshape", &[input, &shape], &[])
    }

    pub(super) fn silu(&mut self, input: &str) -> String {
        let gate = self.op("Sigmoid", &[input], &[]);
        self.op("Mul", &[input, &gate], &[])
    }

    pub(super) fn transpose(&mut self, input: &str, order: &[i64]) -> String {
        self.op("Transpose", &[input], &[Attribute::ints("perm", order)])
    }

    pub(super) fn split(&mut self, input: &str, axis: usize, sizes: &[usize]) -> Vec<String> {
        let outputs = sizes.len();
        let sizes = self.integers(&sizes.iter().map(|&size| size as i64).collect::<Vec<_>>());
        let names: Vec<_> = (0..outputs).map(|i| format!("{}:{i}", self.fresh_name())).collect();
        let outputs: Vec<_> = names.iter().map(String::as_str).collect();
        self.op_into("Split", &[input, &sizes], &[Attribute::int("axis", axis)], &outputs);
        names
    }

    pub(super) fn finish(self, opset: i64, further_domains: &[&str]) -> Result<()> {
        self.weights.finish()?;
        let further = further_domains.iter().map(|&domain| (domain, 1));
        let model = proto::Model {
            ir_version: 11,
            producer_name: "ocelli".into(),
            graph: Some(self.graph),
            opset_import: [("", opset), (RUNTIME_DOMAIN, 1)]
                .into_iter()
                .chain(further)
                .map(|(domain, version)| proto::OperatorSet { domain: domain.into(), version })
                .collect(),
        };
        std::fs::write(&self.path, model.encode_to_vec())
            .map_err(|cause| Error::io("write", &self.path, &cause))
    }

    fn constant(&mut self, element: Element, shape: &[usize], tensor: proto::Tensor) -> String {
        let name = self.fresh_name();
        self.graph.initializer.push(proto::Tensor {
            name: name.clone(),
            dims: shape.iter().map(|&size| size as i64).collect(),
            data_type: element as i32,
            ..tensor
        });
        name
    }
}
