//! A stateless graph, which runs for one caller at a time and can be interrupted.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ndarray::ArrayD;

use super::api::{CompiledModel, Core, InferRequest};
use super::compile::compile;
use super::properties::Stage;
use crate::backend::tensor::Tensor;
use crate::backend::{Encoder, Placement};
use crate::concurrency::Cancel;
use crate::concurrency::Gate;
use crate::concurrency::threads::lock;
use crate::error::{Error, Result, error};

pub(super) struct EncoderGraph {
    inputs: Vec<String>,
    outputs: Vec<String>,
    /// One run at a time, since each uses all the cores.
    turns: Gate,
    /// `None` is compiled again when needed.
    loaded: Mutex<Option<Compiled>>,
    core: Arc<Core>,
    path: PathBuf,
    placement: Placement,
}

struct Compiled {
    model: Arc<CompiledModel>,
    request: InferRequest,
    /// The input shapes of the latest run.
    shapes: Option<Vec<Vec<usize>>>,
}

impl Compiled {
    fn new(model: &Arc<CompiledModel>) -> Result<Self> {
        Ok(Self { model: Arc::clone(model), request: model.request()?, shapes: None })
    }
}

impl EncoderGraph {
    pub(super) fn load(core: &Arc<Core>, path: &Path, placement: &Placement) -> Result<Self> {
        let model = compile(core, path, placement, Stage::Encoder)?;
        Ok(Self {
            inputs: model.inputs.iter().map(|port| port.name.clone()).collect(),
            outputs: model.outputs.iter().map(|port| port.name.clone()).collect(),
            turns: Gate::new(1),
            loaded: Mutex::new(Some(Compiled::new(&model)?)),
            core: Arc::clone(core),
            path: std::path::absolute(path).map_err(|cause| Error::io("find", path, &cause))?,
            placement: placement.clone(),
        })
    }

    fn in_port_order<'a>(&self, given: &'a [(&str, Tensor)]) -> Result<Vec<&'a Tensor>> {
        let find = |port: &String| {
            let found = given.iter().find(|(name, _)| name == port).map(|(_, tensor)| tensor);
            found.ok_or_else(|| {
                error!(UnsupportedModel, "the graph has an input {port:?} that ocelli cannot feed")
            })
        };
        self.inputs.iter().map(find).collect()
    }
}

impl Encoder for EncoderGraph {
    fn input_names(&self) -> Vec<&str> {
        self.inputs.iter().map(String::as_str).collect()
    }

    fn run(
        &self,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<Vec<(String, ArrayD<f32>)>> {
        let tensors = self.in_port_order(inputs)?;
        let shapes: Vec<_> = tensors.iter().map(|tensor| tensor.shape().to_vec()).collect();

        let _turn = self.turns.enter(None, cancel)?;
        let mut slot = lock(&self.loaded);
        cancel.check()?;
        let loaded = match &mut *slot {
            Some(loaded) => loaded,
            None => {
                let model = compile(&self.core, &self.path, &self.placement, Stage::Encoder)?;
                slot.insert(Compiled::new(&model)?)
            }
        };
        loaded.request.set_inputs(tensors)?;
        let resized = loaded.shapes.replace(shapes.clone()).is_some_and(|last| last != shapes);
        let infer = || loaded.request.infer_unless(cancel);
        if let Err(cause) = loaded.model.releasing_weights(true, infer) {
            // The CPU plugin resizes a graph's buffers ahead of its nodes. Those that a stopped
            // run did not reach still expect the old sizes, and would fail on every later input
            // of the old shape, from any request.
            if resized || cancel.check().is_ok() {
                *slot = None;
            }
            return Err(cause);
        }
        let outputs = self.outputs.iter().enumerate();
        outputs.map(|(index, name)| Ok((name.clone(), loaded.request.output(index)?))).collect()
    }
}
