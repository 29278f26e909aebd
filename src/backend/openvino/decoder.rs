//! A stateful decoder's graph, built or exported, and one inference on it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use ndarray::{Array1, Array2, Array3, Array4, Axis};

use super::api::{CompiledModel, Core, InferRequest};
use super::compile::compile;
use super::history::blank_like;
use super::properties::Stage;
use super::states::StatePorts;
use crate::backend::step_tensors::StepTensors;
use crate::backend::tensor::Tensor;
use crate::backend::{DecoderSpec, Placement, Precision, Recurrence, Rotary, RowStep, mask, ports};
use crate::concurrency::threads::lock;
use crate::concurrency::{Cancel, Gate, Pass};
use crate::error::{Result, bail};

/// An export's i64 `[rows, slots]`, with a zero for each slot to hide.
const ATTENTION_MASK: &str = "attention_mask";
/// An export's i64, with a one for each token of a two-way run.
const TOKEN_TYPES: &str = "token_type_ids";

/// What varies from one inference to the next: rows, tokens, slots, all rows' tokens, and logits.
type Sizes = [usize; 5];

pub(super) struct DecoderGraph {
    model: Arc<CompiledModel>,
    rotary: Vec<Rotary>,
    logits: usize,
    pub(super) states: StatePorts,
    /// An export applies its sliding window itself, and counts dead slots too.
    pub(super) window_in_slots: Option<usize>,
    pub(super) value_bytes: usize,
    /// One inference at a time.
    turns: Gate,
    /// Those of the last inference that finished.
    last_sizes: Mutex<Sizes>,
}

/// The right to run one inference.
pub(super) struct Turn {
    _pass: Pass,
}

/// A request's KV cache, which can only grow, and by as many slots in every row.
pub(super) struct EngineCache {
    pub(super) request: InferRequest,
    pub(super) rows: Vec<CacheRow>,
}

#[derive(Clone)]
pub(super) struct CacheRow {
    /// The engine's row that this one continues at the next inference.
    pub(super) source: usize,
    /// Which slots hold a token of this row. The others were padding, or were cut.
    pub(super) live: Vec<bool>,
    /// How many of the next step's first tokens are padding. Only an export's mask hides them.
    pub(super) lead: usize,
}

impl EngineCache {
    pub(super) fn slots(&self) -> usize {
        self.rows.first().map_or(0, |row| row.live.len())
    }
}

impl DecoderGraph {
    pub(super) fn load(
        core: &Core,
        path: &Path,
        spec: &DecoderSpec,
        placement: &Placement,
    ) -> Result<Self> {
        let model = compile(core, path, placement, Stage::Decoder)?;
        let logits = model.outputs.iter().position(|port| port.name == ports::LOGITS);
        let is_built = model.inputs.iter().any(|port| ports::window_of_bias(&port.name).is_some());
        let is_maskable = is_built || model.takes(ATTENTION_MASK) && model.takes("position_ids");
        let Some(logits) = logits.filter(|_| is_maskable && model.takes(ports::BEAM_IDX)) else {
            bail!(
                UnsupportedModel,
                "{} is not a stateful decoder with the ports attention_mask, position_ids, \
                 beam_idx and logits; export it again without --disable-stateful",
                path.display()
            );
        };
        let window_in_slots = spec.window.filter(|_| !is_built);
        let value_bytes = if placement.precision == Precision::F32 { 4 } else { 2 };
        let last_sizes = Mutex::default();
        Ok(Self {
            states: StatePorts::of(&model, spec)?,
            model,
            rotary: spec.rotaries.clone(),
            logits,
            window_in_slots,
            value_bytes,
            turns: Gate::new(1),
            last_sizes,
        })
    }

    /// An export lays its token types over its first slots, whatever the step. So a run attends
    /// both ways only in a cache's first step.
    pub(super) fn takes_runs_only_at_first(&self) -> bool {
        self.model.takes(TOKEN_TYPES)
    }

    /// The plugin has a faster attention for a step without a past. But an export would give logits
    /// for every token of a long one.
    pub(super) fn favours_first_step(&self) -> bool {
        self.model.takes(ports::LOGIT_INDICES)
    }

    pub(super) fn empty_cache(&self, rows: usize) -> Result<EngineCache> {
        let rows = (0..rows).map(|source| CacheRow { source, live: Vec::new(), lead: 0 }).collect();
        Ok(EngineCache { request: self.model.request()?, rows })
    }

    /// Waits for the inferences of those who came earlier.
    pub(super) fn turn(&self, cancel: &Cancel) -> Result<Turn> {
        self.turns.enter(None, cancel).map(|_pass| Turn { _pass })
    }

    /// Appends the tokens, of which there is at least one. After an error the cache is useless.
    ///
    /// So a cancel interrupts only a cache's first step, where there is nothing to lose.
    pub(super) fn append(
        &self,
        _turn: Turn,
        (cache, recurrences): (&mut EngineCache, &mut [Recurrence]),
        steps: &[RowStep<'_>],
        cancel: &Cancel,
    ) -> Result<()> {
        let sizes = self.set_inputs(cache, recurrences, steps)?;
        let mut last_sizes = lock(&self.last_sizes);
        // The last layer and the head do not run until there are logits to give.
        let is_whole = steps.iter().any(|step| step.logits > 0);
        let outcome = self.model.releasing_weights(is_whole, || match cache.slots() {
            0 => cache.request.infer_unless(cancel),
            _ => cache.request.infer(),
        });
        if let Err(cause) = outcome {
            match self.repair(*last_sizes, steps) {
                Ok(sizes) => *last_sizes = sizes,
                Err(cause) => log::debug!("the decoder failed again: {cause}"),
            }
            return Err(cause);
        }
        *last_sizes = sizes;

        let slots = cache.slots() + StepTensors::new(steps, &self.rotary).tokens;
        for (index, (row, step)) in cache.rows.iter_mut().zip(steps).enumerate() {
            row.source = index;
            let end = row.live.len() + step.inputs.len();
            row.live.resize(row.live.len() + std::mem::take(&mut row.lead), false);
            row.live.resize(end, true);
            row.live.resize(slots, false);
        }
        self.states.update(&mut cache.request, steps, recurrences)
    }

    /// The logits of the steps that were appended last.
    pub(super) fn logits(
        &self,
        cache: &mut EngineCache,
        steps: &[RowStep<'_>],
    ) -> Result<Array2<f32>> {
        let step_tensors = StepTensors::new(steps, &self.rotary);
        let selected = self.model.takes(ports::LOGIT_INDICES);
        cache.request.output_rows(self.logits, |shape| step_tensors.logit_rows(shape, selected))
    }

    fn set_inputs(
        &self,
        cache: &mut EngineCache,
        recurrences: &[Recurrence],
        steps: &[RowStep<'_>],
    ) -> Result<Sizes> {
        let step_tensors = StepTensors::new(steps, &self.rotary);
        let (rows, tokens, slots) =
            (steps.len(), step_tensors.tokens, cache.slots() + step_tensors.tokens);
        let input = |port: &str| -> Result<Tensor> {
            if let Some(state) = ports::number_of_state(port) {
                return self.states.input(state, recurrences).map(Tensor::from);
            }
            Ok(match (port, ports::window_of_bias(port)) {
                (ports::TOKEN_COUNTS, _) => {
                    Array2::from_shape_fn((rows, 1), |(row, _)| steps[row].inputs.len() as i64)
                        .into()
                }
                (ports::TOKEN_MASK, _) => {
                    Array3::from_shape_fn((rows, tokens, 1), |(row, at, _)| {
                        f32::from(at < steps[row].inputs.len())
                    })
                    .into()
                }
                (ports::BEAM_IDX, _) => {
                    Array1::from_iter(cache.rows.iter().map(|row| row.source as i32)).into()
                }
                // New padding stays visible: no token before it can see it, and a query that saw
                // nothing could put a NaN in the cache.
                (ATTENTION_MASK, _) => Array2::from_shape_fn((rows, slots), |(row, slot)| {
                    let CacheRow { live, lead, .. } = &cache.rows[row];
                    i64::from(live.get(slot).copied().unwrap_or(slot >= live.len() + lead))
                })
                .into(),
                (TOKEN_TYPES, _) => Array2::from_shape_fn((rows, tokens), |(row, token)| {
                    i64::from(steps[row].inputs.two_way.iter().any(|run| run.contains(&token)))
                })
                .into(),
                (_, Some(window)) => {
                    let mut bias = Array4::zeros((rows, 1, tokens, slots));
                    for ((mut bias, row), step) in
                        bias.axis_iter_mut(Axis(0)).zip(&cache.rows).zip(steps)
                    {
                        bias.assign(&mask::attention_bias(&row.live, step.inputs, tokens, window));
                    }
                    bias.into()
                }
                _ => step_tensors.input(port)?,
            })
        };
        let tensors = self.model.inputs.iter().map(|port| input(&port.name));
        cache.request.set_inputs(&tensors.collect::<Result<Vec<_>>>()?)?;
        Ok([rows, tokens, slots, rows * tokens, steps.iter().map(|step| step.logits).sum()])
    }

    /// The CPU plugin resizes a graph's buffers ahead of its nodes. Those that a failed or stopped
    /// inference did not reach still expect the sizes of the last good one, and would fail on them
    /// for every state. One small inference that has none of those sizes brings all nodes up to
    /// date.
    fn repair(&self, last_sizes: Sizes, failed: &[RowStep<'_>]) -> Result<Sizes> {
        let is_new = |&n: &usize| !last_sizes.contains(&n) && !last_sizes.contains(&(n * n));
        let side = (1..).find(is_new).expect("the sizes are few");
        let model = failed.iter().map(|step| step.inputs).max_by_key(|inputs| inputs.len());
        let inputs = blank_like(model.expect("a step has rows"), side);
        let mut cache = self.empty_cache(side)?;
        let steps = vec![RowStep { inputs: &inputs, logits: 1 }; side];
        let sizes = self.set_inputs(&mut cache, &vec![Recurrence::default(); side], &steps)?;
        self.model.releasing_weights(true, || cache.request.infer()).map(|()| sizes)
    }
}
