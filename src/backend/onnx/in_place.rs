//! The decoder for fused graphs, whose attention writes each step into buffers that we own.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Array4, Axis, arr0, s};
use ort::memory::MemoryInfo;
use ort::value::TensorRefMut;

use super::session::Destination;
use super::{DecoderGraph, value};
use crate::backend::recurrence::{HybridState, Recurrence, with_snapshots};
use crate::backend::step_tensors::{StepTensors, join_logits};
use crate::backend::tensor::Tensor;
use crate::backend::{Decoder, DecoderState, RowStep, mask, ports};
use crate::concurrency::Cancel;
use crate::error::Result;
use crate::limits::memory::out_of_memory;

/// The cache grows by a quarter at a time, and by whole blocks of this many slots.
const SLOT_BLOCK: usize = 256;

pub(super) struct InPlace(pub(super) Arc<DecoderGraph>);

impl Decoder for InPlace {
    fn new_state(&self) -> Result<Box<dyn DecoderState>> {
        let empty =
            self.0.caches.iter().map(|port| Array4::zeros((1, port.heads, 0, port.head_width)));
        let (graph, recurrences) = (Arc::clone(&self.0), vec![Recurrence::default()]);
        let state = State { graph, caches: empty.collect(), lens: vec![0], recurrences };
        Ok(with_snapshots(state, !self.0.states.is_empty()))
    }
}

struct State {
    graph: Arc<DecoderGraph>,
    /// `[rows, heads, slots, head_width]` for each cache port. Slots past a row's length are unused.
    caches: Vec<Array4<f32>>,
    lens: Vec<usize>,
    recurrences: Vec<Recurrence>,
}

impl HybridState for State {
    fn recurrence(&mut self, row: usize) -> &mut Recurrence {
        &mut self.recurrences[row]
    }
}

impl DecoderState for State {
    fn step(&mut self, rows: &[RowStep<'_>], cancel: &Cancel) -> Result<Array2<f32>> {
        let counts = || rows.iter().map(|row| row.inputs.len());
        let longest = counts().max().unwrap_or(0);
        // Rows share a run unless it would be mostly padding, or the operator cannot take them.
        let together = self.graph.session.takes(ports::NEW_TOKENS)
            && self.graph.states.is_empty()
            && longest > 0
            && longest * rows.len() <= 2 * counts().sum::<usize>() + rows.len()
            && self.lens.iter().zip(counts()).all(|(len, count)| len + count > 0);
        // Before any row runs, because growing keeps only the tokens that `lens` counts.
        let ends = self.lens.iter().zip(counts());
        let ends = ends.map(|(len, count)| len + if together { longest } else { count });
        self.reserve(ends.max().unwrap_or(0))?;
        let mut recurrences = self.recurrences.clone();
        let logits = if together {
            self.run(0..rows.len(), rows, &mut recurrences[0], cancel)?
        } else {
            let fed = (0..rows.len()).filter(|&row| rows[row].inputs.len() > 0);
            join_logits(fed.map(|row| self.run(row..row + 1, rows, &mut recurrences[row], cancel)))?
        };
        self.recurrences = recurrences;
        self.lens.iter_mut().zip(counts()).for_each(|(len, count)| *len += count);
        Ok(logits)
    }

    fn select_rows(&mut self, sources: &[usize]) -> Result<()> {
        let slots = self.slots();
        let copies = self.caches.iter().map(|cache| copy_rows(cache, sources, &self.lens, slots));
        self.caches = copies.collect::<Result<_>>()?;
        self.lens = sources.iter().map(|&source| self.lens[source]).collect();
        self.recurrences = sources.iter().map(|&source| self.recurrences[source].clone()).collect();
        Ok(())
    }

    fn truncate(&mut self, row: usize, len: usize) -> Result<usize> {
        self.lens[row] = self.lens[row].min(len);
        Ok(self.lens[row])
    }
}

impl State {
    /// The last cache is the last to grow, so this holds even after growing has failed.
    fn slots(&self) -> usize {
        self.caches.last().map_or(0, |cache| cache.len_of(Axis(2)))
    }

    /// One cache at a time, so that memory never has to hold two copies of them all.
    fn reserve(&mut self, needed: usize) -> Result<()> {
        let slots = match self.slots() {
            slots if slots >= needed => slots,
            slots => needed.max(slots + slots / 4).next_multiple_of(SLOT_BLOCK),
        };
        let all_rows = Vec::from_iter(0..self.lens.len());
        for cache in self.caches.iter_mut().filter(|cache| cache.len_of(Axis(2)) != slots) {
            *cache = copy_rows(cache, &all_rows, &self.lens, slots)?;
        }
        Ok(())
    }

    fn run(
        &mut self,
        range: Range<usize>,
        rows: &[RowStep<'_>],
        recurrence: &mut Recurrence,
        cancel: &Cancel,
    ) -> Result<Array2<f32>> {
        let graph = Arc::clone(&self.graph);
        let (rows, lens) = (&rows[range.clone()], &self.lens[range.clone()]);
        let step_tensors = StepTensors::new(rows, &graph.rotary);
        let total = lens.iter().max().unwrap_or(&0) + step_tensors.tokens;
        let counts = Array1::from_iter(rows.iter().map(|row| row.inputs.len() as i32));
        let last_slots = Array1::from_iter(lens.iter().map(|&len| len as i32 - 1)) + &counts;

        let mut values = Vec::new();
        for port in graph.token_ports() {
            let tensor: Tensor = match port.name.as_str() {
                ports::LAST_SLOTS => last_slots.clone().into(),
                ports::NEW_TOKENS => counts.clone().into(),
                ports::TOTAL_LENGTH => arr0(total as i32).into(),
                name => match ports::window_of_bias(name) {
                    Some(window) => mask::for_one_row(lens[0], rows[0].inputs, window).into(),
                    None => step_tensors.input(name)?,
                },
            };
            values.push((port.name.as_str(), value::for_port(port, &tensor)?));
        }
        values.extend(graph.states.inputs(recurrence)?);

        let mut views = Vec::new();
        for cache in &mut self.caches {
            let mut part = cache.slice_mut(s![range.clone(), .., .., ..]);
            let (data, shape) = (part.as_mut_ptr().cast(), value::shape(part.shape()));
            // SAFETY: whole rows of a row-major array are contiguous, and `self` stays mutably
            // borrowed until the views are dropped.
            views.push(unsafe {
                TensorRefMut::<f32>::from_raw(MemoryInfo::default(), data, shape)
            }?);
        }
        let views: Vec<_> = views.iter().map(|view| view.upcast_ref()).collect();
        let mut inputs: Vec<_> = values.iter().map(|(name, value)| (*name, value)).collect();
        let mut outputs = vec![(ports::LOGITS, Destination::Host)];
        for (port, view) in graph.caches.iter().zip(&views) {
            inputs.push((&port.past.name, view));
            outputs.push((&port.present, Destination::Into(view)));
        }
        outputs.extend(graph.states.outputs());
        let mut results = graph.session.run_bound(&inputs, &outputs, cancel)?;
        *recurrence = graph.states.take_from(&mut results)?;
        step_tensors.logits(value::to_f32(&results[0])?, true)
    }
}

/// A cache of `slots` slots whose rows hold the live part of the rows `sources` of `cache`.
fn copy_rows(
    cache: &Array4<f32>,
    sources: &[usize],
    lens: &[usize],
    slots: usize,
) -> Result<Array4<f32>> {
    let (_, heads, _, head_width) = cache.dim();
    let shape = (sources.len(), heads, slots, head_width);
    // Zeroed pages cost nothing until they are written.
    let zeros = bytemuck::try_zeroed_vec(sources.len() * heads * slots * head_width)
        .map_err(|()| out_of_memory(format_args!("for a KV cache of {slots} tokens")))?;
    let mut copy = Array4::from_shape_vec(shape, zeros).expect("the length is the shape's");
    for (row, &source) in sources.iter().enumerate() {
        let live = ..lens[source];
        copy.slice_mut(s![row, .., live, ..]).assign(&cache.slice(s![source, .., live, ..]));
    }
    Ok(copy)
}
