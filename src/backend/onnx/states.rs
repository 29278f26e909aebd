//! One row's recurrent states, into a graph's ports and out of them.

use std::sync::Arc;

use ort::value::DynTensor;

use super::session::{Destination, LoadedGraph};
use super::value;
use crate::backend::{DecoderSpec, Recurrence, ports};
use crate::error::{Result, error};

/// For each state, the names of its input and output, and its shape for one row.
pub(super) struct StatePorts(Vec<([String; 2], Vec<usize>)>);

impl StatePorts {
    pub(super) fn of(session: &LoadedGraph, spec: &DecoderSpec) -> Result<Self> {
        let pair = |names: [String; 2]| {
            let port = session.inputs.iter().find(|port| port.name == names[0]);
            let port =
                port.ok_or_else(|| error!(InvalidModel, "the decoder has no input {}", names[0]))?;
            Ok((names, port.shape.iter().map(|size| size.unwrap_or(1)).collect()))
        };
        (0..spec.states.len()).map(ports::state).map(pair).collect::<Result<_>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn inputs(&self, recurrence: &Recurrence) -> Result<Vec<(&str, DynTensor)>> {
        let inputs = self.0.iter().enumerate().map(|(state, ([name, _], shape))| {
            let mut tensor = value::zeros(ort::value::TensorElementType::Float32, shape)?;
            if let Some(values) = recurrence.get(state) {
                tensor.try_extract_tensor_mut::<f32>()?.1.copy_from_slice(values);
            }
            Ok((name.as_str(), tensor))
        });
        inputs.collect()
    }

    pub(super) fn outputs<'a>(&'a self) -> impl Iterator<Item = (&'a str, Destination<'a>)> {
        self.0.iter().map(|([_, name], _)| (name.as_str(), Destination::Host))
    }

    /// Takes its [`outputs`](Self::outputs) off the end of a run's.
    pub(super) fn take_from(&self, results: &mut Vec<DynTensor>) -> Result<Recurrence> {
        let states = results.drain(results.len() - self.0.len()..);
        let states =
            states.map(|state| Ok(Arc::new(state.try_extract_tensor::<f32>()?.1.to_vec())));
        states.collect::<Result<_>>().map(Recurrence)
    }
}
