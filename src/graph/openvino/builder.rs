//! An OpenVINO IR under construction: layers with numbered ports, and the edges between them.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use bytemuck::NoUninit;

use crate::error::{Error, Result};
use crate::graph::weight_file::WeightFile;

/// A layer's type, and the operation set whose definition of it applies.
pub(super) type Kind = (&'static str, u8);

/// In place of a set, for an operation that the plugins bring themselves.
pub(super) const EXTENSION: u8 = 0;

pub(super) type Attributes<'a> = &'a [(&'a str, &'a dyn Display)];

/// One output port of a layer.
#[derive(Clone, Copy)]
pub(super) struct Output {
    layer: usize,
    port: usize,
}

struct Layer {
    name: String,
    kind: Kind,
    /// The attributes, as XML.
    data: String,
    inputs: Vec<Output>,
    /// For each output, the name of the graph's port that it is.
    outputs: Vec<Option<String>>,
}

pub(super) struct Builder {
    path: PathBuf,
    layers: Vec<Layer>,
    weights: WeightFile,
    parameters: HashMap<String, Output>,
    /// Starts the names of the next layers, so that a profile shows where each belongs.
    pub(super) scope: String,
}

impl Builder {
    pub(super) fn new(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            layers: Vec::new(),
            weights: WeightFile::create(&path.with_extension("bin"))?,
            parameters: HashMap::new(),
            scope: String::new(),
        })
    }

    /// Declares an input port, unless that has been done. `?` in `shape` is any size.
    pub(super) fn input(&mut self, name: &str, element: &str, shape: &str) -> Output {
        if let Some(&declared) = self.parameters.get(name) {
            return declared;
        }
        let port = self.op(("Parameter", 1), &[], &[("element_type", &element), ("shape", &shape)]);
        self.name_port(port, name);
        self.parameters.insert(name.into(), port);
        port
    }

    pub(super) fn output(&mut self, name: &str, value: Output) {
        self.name_port(value, name);
        self.layer(("Result", 1), &[value], &[], 0);
    }

    pub(super) fn op(&mut self, kind: Kind, inputs: &[Output], attributes: Attributes) -> Output {
        self.layer(kind, inputs, attributes, 1)[0]
    }

    pub(super) fn layer(
        &mut self,
        kind: Kind,
        inputs: &[Output],
        attributes: Attributes,
        outputs: usize,
    ) -> Vec<Output> {
        let layer = self.layers.len();
        self.layers.push(Layer {
            name: format!("{}/{}_{layer}", self.scope, kind.0),
            kind,
            data: attributes.iter().map(|(key, value)| attribute(key, value)).collect(),
            inputs: inputs.to_vec(),
            outputs: vec![None; outputs],
        });
        // A layer's outputs are numbered on from its inputs.
        (0..outputs).map(|index| Output { layer, port: inputs.len() + index }).collect()
    }

    /// A tensor in the weights file, where the format keeps even the smallest.
    pub(super) fn constant<T: NoUninit>(
        &mut self,
        element: &str,
        shape: &[usize],
        pieces: impl IntoIterator<Item = impl AsRef<[T]>>,
    ) -> Result<Output> {
        let bytes = self.weights.append(pieces)?;
        let shape = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let attributes: Attributes = &[
            ("element_type", &element),
            ("shape", &shape),
            ("offset", &bytes.start),
            ("size", &(bytes.end - bytes.start)),
        ];
        Ok(self.op(("Const", 1), &[], attributes))
    }

    pub(super) fn finish(self) -> Result<()> {
        let xml = self.to_xml();
        self.weights.finish()?;
        std::fs::write(&self.path, xml).map_err(|cause| Error::io("write", &self.path, &cause))
    }

    fn name_port(&mut self, output: Output, name: &str) {
        let layer = &mut self.layers[output.layer];
        layer.outputs[output.port - layer.inputs.len()] = Some(name.into());
    }

    fn to_xml(&self) -> String {
        let (mut layers, mut edges) = (String::new(), String::new());
        for (id, layer) in self.layers.iter().enumerate() {
            layers += &layer.to_xml(id);
            for (to, Output { layer: from, port }) in layer.inputs.iter().enumerate() {
                edges += &format!(
                    "<edge from-layer=\"{from}\" from-port=\"{port}\" \
                     to-layer=\"{id}\" to-port=\"{to}\"/>\n"
                );
            }
        }
        format!(
            "<?xml version=\"1.0\"?>\n<net name=\"ocelli\" version=\"11\">\n\
             <layers>\n{layers}</layers>\n<edges>\n{edges}</edges>\n</net>\n"
        )
    }
}

impl Layer {
    /// Ports carry no shapes or types, because the reader infers both from the attributes.
    fn to_xml(&self, id: usize) -> String {
        let Self { kind: (kind, opset), data, .. } = self;
        let version =
            if *opset == EXTENSION { "extension".into() } else { format!("opset{opset}") };
        let name = attribute("name", &self.name);
        let inputs: String =
            (0..self.inputs.len()).map(|port| format!("<port id=\"{port}\"/>")).collect();
        let outputs: String = (self.outputs.iter().zip(self.inputs.len()..))
            .map(|(name, port)| {
                let names = name.as_ref().map_or(String::new(), |name| attribute("names", name));
                format!("<port id=\"{port}\" precision=\"UNSPECIFIED\"{names}/>")
            })
            .collect();
        format!(
            "<layer id=\"{id}\"{name} type=\"{kind}\" version=\"{version}\"><data{data}/>\
             <input>{inputs}</input><output>{outputs}</output></layer>\n"
        )
    }
}

fn attribute(key: &str, value: &dyn Display) -> String {
    let value = value.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    format!(" {key}=\"{value}\"")
}
