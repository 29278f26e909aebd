//! The decoder for graphs with our own attention, whose cache never passes through the engine.

use std::sync::Arc;

use ndarray::Array2;

use super::operator::Kernels;
use super::session::{Destination, LoadedGraph};
use super::value;
use crate::backend::recurrence::{HybridState, Recurrence, with_snapshots};
use crate::backend::step_tensors::StepTensors;
use crate::backend::{
    Decoder, DecoderSpec, DecoderState, Placement, Rotary, RowStep, Traits, ports,
};
use crate::concurrency::Cancel;
use crate::concurrency::Gate;
use crate::error::{Result, bail};
use crate::kernels::{CachedRow, NewTokens};

/// The engine property that turns guessed tokens off.
const DRAFTS: &str = "ocelli.drafts";

pub(super) struct Paged(Arc<Graph>);

struct Graph {
    session: LoadedGraph,
    kernels: Arc<Kernels>,
    rotary: Vec<Rotary>,
    /// The kernels hold one state's rows at a time.
    loans: Gate,
    takes_guesses: bool,
    recurs: bool,
}

impl Paged {
    pub(super) fn new(
        session: LoadedGraph,
        kernels: Arc<Kernels>,
        spec: &DecoderSpec,
        placement: &Placement,
    ) -> Result<Self> {
        let takes_guesses = match placement.property(DRAFTS) {
            None | Some("on") => true,
            Some("off") => false,
            Some(other) => bail!(InvalidArgument, "{DRAFTS} is {other:?}; it takes on or off"),
        };
        let (rotary, loans, recurs) =
            (spec.rotaries.clone(), Gate::new(1), !spec.states.is_empty());
        Ok(Self(Arc::new(Graph { session, kernels, rotary, loans, takes_guesses, recurs })))
    }
}

impl Decoder for Paged {
    fn new_state(&self) -> Result<Box<dyn DecoderState>> {
        let state = State { graph: Arc::clone(&self.0), rows: vec![CachedRow::default()] };
        Ok(with_snapshots(state, self.0.recurs))
    }
}

struct State {
    graph: Arc<Graph>,
    rows: Vec<CachedRow>,
}

impl HybridState for State {
    fn recurrence(&mut self, row: usize) -> &mut Recurrence {
        &mut self.rows[row].recurrence
    }
}

impl DecoderState for State {
    fn step(&mut self, steps: &[RowStep<'_>], cancel: &Cancel) -> Result<Array2<f32>> {
        let Graph { session, kernels, rotary, loans, .. } = &*self.graph;
        let step_tensors = StepTensors::end_to_end(steps, rotary);
        if step_tensors.tokens == 0 {
            return Ok(Array2::default((0, 0)));
        }
        let values = session
            .inputs
            .iter()
            .map(|port| value::for_port(port, &step_tensors.input(&port.name)?));
        let values = values.collect::<Result<Vec<_>>>()?;
        let inputs = Vec::from_iter(session.inputs.iter().map(|port| &*port.name).zip(&values));
        let feed = |step: &RowStep<'_>| NewTokens {
            tokens: step.inputs.len(),
            two_way: step.inputs.two_way.clone(),
        };

        let turn = loans.enter(None, cancel)?;
        let outputs = kernels.lend(&mut self.rows, steps.iter().map(feed).collect(), || {
            session.run_bound(&inputs, &[(ports::LOGITS, Destination::Host)], cancel)
        })?;
        drop(turn);
        let logits = step_tensors.logits(value::to_f32(&outputs[0])?, true)?;
        self.rows.iter_mut().zip(steps).for_each(|(row, step)| row.advance(step.inputs.len()));
        Ok(logits)
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        self.rows = sources.iter().map(|&source| self.rows[source].clone()).collect();
        Ok(())
    }

    fn truncate(&mut self, row: usize, len: usize) -> Result<usize> {
        Ok(self.rows[row].truncate(len))
    }

    fn kept_by_cut(&self, row: usize, len: usize) -> usize {
        self.rows[row].kept_by_cut(len)
    }

    fn traits(&self) -> Traits {
        let (takes_guesses, value_bytes) = (self.graph.takes_guesses, size_of::<i16>());
        Traits {
            takes_guesses,
            shares_prefixes: true,
            frees_windows: true,
            shares_layers: true,
            value_bytes,
            ..Traits::default()
        }
    }
}
