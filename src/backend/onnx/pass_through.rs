//! The decoder for graphs that take a cache and return a longer one: exports in the hub's layout,
//! and our portable form.

use std::sync::Arc;

use ndarray::{Array2, Axis, Slice, arr1};
use ort::value::DynTensor;

use super::session::Destination;
use super::{DecoderGraph, value};
use crate::backend::recurrence::{HybridState, Recurrence, with_snapshots};
use crate::backend::step_tensors::{StepTensors, join_logits};
use crate::backend::tensor::Tensor;
use crate::backend::{Decoder, DecoderState, RowStep, mask, ports};
use crate::concurrency::Cancel;
use crate::error::Result;

pub(super) struct PassThrough(pub(super) Arc<DecoderGraph>);

impl Decoder for PassThrough {
    fn new_state(&self) -> Result<Box<dyn DecoderState>> {
        let state = State { rows: vec![Row::empty(&self.0)?], graph: Arc::clone(&self.0) };
        Ok(with_snapshots(state, !self.0.states.is_empty()))
    }
}

/// Rows run one at a time and without padding, because exports differ in what masks they honour.
struct State {
    /// Before `graph`, whose allocator their memory goes back to.
    rows: Vec<Row>,
    graph: Arc<DecoderGraph>,
}

/// Runs never change a cache, so forked rows share theirs.
#[derive(Clone)]
struct Row {
    caches: Arc<[DynTensor]>,
    len: usize,
    recurrence: Recurrence,
}

impl Row {
    fn empty(graph: &DecoderGraph) -> Result<Self> {
        let caches = (graph.caches.iter())
            .map(|port| value::zeros(port.past.element, &[1, port.heads, 0, port.head_width]));
        Ok(Self {
            caches: caches.collect::<Result<_>>()?,
            len: 0,
            recurrence: Recurrence::default(),
        })
    }

    fn step(
        &mut self,
        graph: &DecoderGraph,
        step: RowStep<'_>,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let steps = [step];
        let step_tensors = StepTensors::new(&steps, &graph.rotary);
        let mut values = Vec::new();
        for port in graph.token_ports() {
            let tensor: Tensor = match port.name.as_str() {
                "attention_mask" => Array2::<i64>::ones((1, self.len + step_tensors.tokens)).into(),
                "use_cache_branch" => arr1(&[self.len > 0]).into(),
                name => match ports::window_of_bias(name) {
                    Some(window) => mask::for_one_row(self.len, step.inputs, window).into(),
                    None => step_tensors.input(name)?,
                },
            };
            values.push((port.name.as_str(), value::for_port(port, &tensor)?));
        }
        values.extend(graph.states.inputs(&self.recurrence)?);

        let mut inputs: Vec<_> = values.iter().map(|(name, value)| (*name, value)).collect();
        let mut outputs = vec![(ports::LOGITS, Destination::Host)];
        for (port, cache) in graph.caches.iter().zip(self.caches.iter()) {
            inputs.push((&port.past.name, cache));
            outputs.push((&port.present, Destination::Device));
        }
        outputs.extend(graph.states.outputs());
        let mut results = graph.session.run_bound(&inputs, &outputs, cancel)?;
        let (recurrence, len) =
            (graph.states.take_from(&mut results)?, self.len + step_tensors.tokens);
        *self = Self { caches: results.split_off(1).into(), len, recurrence };
        step_tensors.logits(value::to_f32(&results[0])?, graph.session.takes(ports::LOGIT_INDICES))
    }
}

impl HybridState for State {
    fn recurrence(&mut self, row: usize) -> &mut Recurrence {
        &mut self.rows[row].recurrence
    }
}

impl DecoderState for State {
    fn step(&mut self, steps: &[RowStep<'_>], cancel: &Cancel) -> Result<Array2<f32>> {
        let mut rows = self.rows.clone();
        let fed = rows.iter_mut().zip(steps).filter(|(_, step)| step.inputs.len() > 0);
        let logits = join_logits(fed.map(|(row, step)| row.step(&self.graph, *step, cancel)))?;
        self.rows = rows;
        Ok(logits)
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        self.rows = sources.iter().map(|&source| self.rows[source].clone()).collect();
        Ok(())
    }

    fn truncate(&mut self, row: usize, len: usize) -> Result<usize> {
        let row = &mut self.rows[row];
        if len == 0 {
            *row = Row::empty(&self.graph)?;
        } else if len < row.len {
            let caches = self.graph.caches.iter().zip(row.caches.iter()).map(|(port, cache)| {
                let kept = value::fetch(cache)?.slice_axis(Axis(2), Slice::from(..len)).to_owned();
                value::for_port(&port.past, &kept.into())
            });
            (row.caches, row.len) = (caches.collect::<Result<_>>()?, len);
        }
        Ok(row.len)
    }
}
