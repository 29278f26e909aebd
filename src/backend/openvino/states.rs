//! The rows' recurrent states, into a graph's ports and out of them.

use std::sync::Arc;

use ndarray::ArrayD;

use super::api::{CompiledModel, InferRequest};
use crate::backend::{DecoderSpec, Recurrence, RowStep, ports};
use crate::error::{Result, bail, error};

/// For each state, the index of its output, and its shape for one row.
pub(super) struct StatePorts(Vec<(usize, Vec<usize>)>);

impl StatePorts {
    pub(super) fn of(model: &CompiledModel, spec: &DecoderSpec) -> Result<Self> {
        let pair = |(state, shape): (usize, &Vec<usize>)| {
            let [_, name] = ports::state(state);
            let output = model.outputs.iter().position(|port| port.name == name);
            let missing = || error!(InvalidModel, "the decoder has no output {name}");
            Ok((output.ok_or_else(missing)?, shape.clone()))
        };
        spec.states.iter().enumerate().map(pair).collect::<Result<_>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn input(&self, state: usize, rows: &[Recurrence]) -> Result<ArrayD<f32>> {
        let Some((_, shape)) = self.0.get(state) else {
            bail!(InvalidModel, "the decoder's graph has more states than config.json calls for");
        };
        let (len, mut values) = (shape.iter().product::<usize>(), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            values.extend_from_slice(row.get(state).unwrap_or_default());
            values.resize((index + 1) * len, 0.0);
        }
        let shape = [&[rows.len()], &shape[..]].concat();
        Ok(ArrayD::from_shape_vec(shape, values).expect("each row is whole"))
    }

    /// Gives the rows that had tokens their states after the last inference.
    pub(super) fn update(
        &self,
        request: &mut InferRequest,
        steps: &[RowStep<'_>],
        rows: &mut [Recurrence],
    ) -> Result<()> {
        for (row, next) in
            rows.iter_mut().enumerate().filter(|(row, _)| steps[*row].inputs.len() > 0)
        {
            let states = self.0.iter().map(|(output, shape)| {
                let len: usize = shape.iter().product();
                request.output_span(*output, row * len..(row + 1) * len).map(Arc::new)
            });
            *next = Recurrence(states.collect::<Result<_>>()?);
        }
        Ok(())
    }
}
