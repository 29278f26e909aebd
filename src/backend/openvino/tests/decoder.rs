use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use ndarray::{Array2, Axis, s};

use super::super::decoder::DecoderGraph;
use super::super::state::State;
use super::{assert_close, checkpoint, core, exact, fixture, on_cpu, runtime, write};
use crate::backend::tensor::TokenInputs;
use crate::backend::{DecoderState, Placement, Precision, RowStep};
use crate::checkpoint::Weights;
use crate::concurrency::Cancel;
use crate::error::{ErrorKind, Result};

const EXPORT: &str = "exports/llama-openvino/openvino_model.xml";

struct Model {
    graph: Arc<DecoderGraph>,
    embeddings: Array2<f32>,
}

impl Model {
    fn built(name: &str, placement: &Placement) -> Self {
        let (embedder, weights) = checkpoint(name);
        let decoder = embedder.decoder();
        let folder = tempfile::tempdir().unwrap();
        let path = write(&decoder.build(&weights).unwrap(), folder.path(), placement.precision);
        let graph = DecoderGraph::load(core(), &path, &decoder.spec(), placement).unwrap();
        let table = decoder.embedding_table(&weights).unwrap().to_vec();
        let embeddings =
            Array2::from_shape_vec((decoder.vocabulary, decoder.width), table).unwrap();
        Self { graph: Arc::new(graph), embeddings }
    }

    fn exported(window: Option<usize>) -> Self {
        let spec = crate::backend::DecoderSpec { window, ..Default::default() };
        let graph = DecoderGraph::load(core(), &fixture(EXPORT), &spec, &exact()).unwrap();
        Self { graph: Arc::new(graph), embeddings: Array2::zeros((416, 0)) }
    }

    /// Without a window, with one, and an export.
    fn each_kind() -> [Self; 3] {
        [Self::built("llama", &exact()), Self::built("mistral", &exact()), Self::exported(None)]
    }

    fn inputs(&self, ids: &[u32], start: usize) -> TokenInputs {
        let rows: Vec<_> = ids.iter().map(|&id| id as usize).collect();
        TokenInputs {
            ids: ids.to_vec(),
            embeddings: self.embeddings.select(Axis(0), &rows),
            positions: Array2::from_shape_fn((ids.len(), 1), |(token, _)| (start + token) as i64),
            ..TokenInputs::default()
        }
    }

    /// The last `logits` tokens' logits, from one step of a new state.
    fn uncached(&self, ids: &[u32], logits: usize) -> Array2<f32> {
        let inputs = &self.inputs(ids, 0);
        State::new(&self.graph).step(&[RowStep { inputs, logits }], &Cancel::new()).unwrap()
    }
}

/// A state, beside the tokens that its rows should hold.
struct Rows<'a> {
    model: &'a Model,
    state: State,
    ids: Vec<Vec<u32>>,
    fed: usize,
}

impl<'a> Rows<'a> {
    fn new(model: &'a Model) -> Self {
        Self { model, state: State::new(&model.graph), ids: vec![Vec::new()], fed: 0 }
    }

    /// Gives each row some new tokens, and compares all their logits with an uncached run's.
    #[track_caller]
    fn step(&mut self, counts: &[usize]) {
        let found = self.try_step(counts, &Cancel::new()).unwrap();
        let mut start = 0;
        for (ids, &count) in self.ids.iter().zip(counts).filter(|(_, count)| **count > 0) {
            let expected = self.model.uncached(ids, count);
            assert_close(found.slice(s![start..start + count, ..]), expected.view());
            start += count;
        }
        assert_eq!(found.nrows(), start);
    }

    fn try_step(&mut self, counts: &[usize], cancel: &Cancel) -> Result<Array2<f32>> {
        let mut inputs = Vec::new();
        for (ids, count) in self.ids.iter().zip(counts) {
            inputs.push(self.model.inputs(&some_ids(self.fed..self.fed + count), ids.len()));
            self.fed += count;
        }
        let steps: Vec<_> =
            inputs.iter().map(|inputs| RowStep { inputs, logits: inputs.len() }).collect();
        let logits = self.state.step(&steps, cancel)?;
        self.ids.iter_mut().zip(inputs).for_each(|(ids, inputs)| ids.extend(inputs.ids));
        Ok(logits)
    }

    fn select(&mut self, sources: &[usize]) {
        self.state.select_rows(sources).unwrap();
        self.ids = sources.iter().map(|&source| self.ids[source].clone()).collect();
    }

    fn truncate(&mut self, row: usize, len: usize) {
        self.state.truncate(row, len).unwrap();
        self.ids[row].truncate(len);
    }

    fn slots(&self) -> usize {
        self.state.cache.as_ref().map_or(0, |cache| cache.slots())
    }
}

fn some_ids(indices: Range<usize>) -> Vec<u32> {
    indices.map(|index| (index * 37 % 397) as u32).collect()
}

/// The first case's tokens, and transformers' logits for its answer.
fn reference(name: &str) -> (Vec<u32>, Array2<f32>) {
    let cases = std::fs::read_to_string(fixture(name).join("expected.json")).unwrap();
    let case = &serde_json::from_str::<serde_json::Value>(&cases).unwrap()[0];
    let ids = |key: &str| serde_json::from_value::<Vec<u32>>(case[key].clone()).unwrap();
    let (prompt, answer) = (ids("prompt_token_ids"), ids("token_ids"));
    let shape = [answer.len(), checkpoint(name).0.decoder().vocabulary];
    let file = Weights::of_safetensors(&[fixture(name).join("expected.safetensors")]).unwrap();
    let logits = file.root().at(case["name"].as_str().unwrap()).tensor("logits", &shape).unwrap();
    let logits = Array2::from_shape_vec(shape, logits.to_vec()).unwrap();
    ([&prompt, &answer[..answer.len() - 1]].concat(), logits)
}

#[test]
fn f32_gives_the_logits_of_transformers() {
    for (model, name) in Model::each_kind().iter().zip(["llama", "mistral", "llama"]) {
        let (ids, expected) = reference(name);
        assert_close(model.uncached(&ids, expected.nrows()).view(), expected.view());
    }
}

#[test]
fn quantised_weights_stay_near_the_logits_of_transformers() {
    let (ids, expected) = reference("llama");
    // Rounding to 8 and 4 bits moves a weight by about 0.6% and 8%, and a dozen products add up.
    for (precision, limit) in [(Precision::Int8, 0.05), (Precision::Int4, 0.4)] {
        let found = Model::built("llama", &on_cpu(precision)).uncached(&ids, expected.nrows());
        let error = ((found - &expected).pow2().sum() / expected.pow2().sum()).sqrt();
        assert!(error < limit, "{precision} is off by {error}");
    }
}

/// Unfused, the answers would be the same, but each step would copy the whole cache.
#[test]
fn the_cpu_plugin_fuses_attention_rotary_and_packed_weights() {
    for precision in [Precision::F32, Precision::Int8, Precision::Int4] {
        let properties = vec![("PERF_COUNT".into(), "YES".into())];
        let model = Model::built("mistral", &Placement { properties, ..on_cpu(precision) });
        let mut rows = Rows::new(&model);
        rows.try_step(&[3], &Cancel::new()).unwrap();
        let kernels = rows.state.cache.unwrap().request.node_types().unwrap();
        let count = |kind: &str| kernels.iter().filter(|kernel| *kernel == kind).count();
        assert_eq!([count("ScaledDotProductAttentionWithKVCache"), count("RoPE")], [2, 4]);
        let packed = if precision == Precision::F32 { 0 } else { 11 };
        assert_eq!(count("FullyConnectedCompressed"), packed, "{precision}");
    }
}

#[test]
fn a_composite_device_keeps_the_state_and_our_settings() {
    for device in ["auto:cpu", "hetero:cpu"] {
        let model = Model::built("llama", &Placement { device: device.into(), ..exact() });
        let (ids, expected) = reference("llama");
        assert_close(model.uncached(&ids, expected.nrows()).view(), expected.view());
        let mut rows = Rows::new(&model);
        rows.step(&[5]);
        rows.select(&[0, 0]);
        rows.step(&[1, 2]);

        let [direct, behind] = ["cpu", device].map(|device| {
            let placement = Placement { device: device.into(), ..on_cpu(Precision::Int8) };
            Model::built("llama", &placement).uncached(&ids, 1)
        });
        assert_close(behind.view(), direct.view());
    }
}

#[test]
fn two_hundred_steps_of_changing_shapes_match_uncached_runs() {
    for model in Model::each_kind() {
        let mut rows = Rows::new(&model);
        for step in 0..200 {
            let count = rows.ids.len();
            if step % 7 == 0 {
                rows.select(&Vec::from_iter((0..step % 4 + 1).map(|row| (row + step) % count)));
            }
            if step % 5 == 4 {
                let row = step % rows.ids.len();
                rows.truncate(row, rows.ids[row].len() * 2 / 3);
            }
            rows.step(&Vec::from_iter((0..rows.ids.len()).map(|row| (step + 2 * row) % 5)));
        }
    }
}

#[test]
fn a_step_may_ask_for_no_logits() {
    for model in Model::each_kind() {
        let (ids, mut state) = (some_ids(0..12), State::new(&model.graph));
        for (range, logits) in [(0..4, 0), (4..8, 1), (8..10, 0), (10..12, 2)] {
            let inputs = &model.inputs(&ids[range.clone()], range.start);
            let found = state.step(&[RowStep { inputs, logits }], &Cancel::new()).unwrap();
            let expected = model.uncached(&ids[..range.end], 2);
            assert_close(found.view(), expected.slice(s![2 - logits.., ..]));
        }
    }
}

#[test]
fn a_few_dead_slots_are_masked_and_many_are_reclaimed() {
    for model in Model::each_kind() {
        let mut rows = Rows::new(&model);
        rows.step(&[100]);
        rows.truncate(0, 90);
        rows.step(&[1]);
        assert_eq!(rows.slots(), 101);
        rows.truncate(0, 20);
        rows.step(&[2]);
        assert_eq!(rows.slots(), 22);
        rows.truncate(0, 0);
        assert_eq!(rows.slots(), 0);
        rows.step(&[3]);
    }
}

#[test]
fn ragged_rows_longer_than_a_chunk_replay_into_no_more_slots_than_the_longest() {
    for model in Model::each_kind() {
        let mut rows = Rows::new(&model);
        rows.select(&[0, 0, 0]);
        rows.step(&[300, 7, 0]);
        rows.step(&[300, 7, 0]);
        rows.state.cache = None;
        rows.step(&[1, 1, 1]);
        assert_eq!(rows.slots(), 601);
    }
}

#[test]
fn an_export_gets_no_dead_slot_inside_its_window() {
    let model = Model::exported(Some(8));
    let mut rows = Rows::new(&model);
    rows.step(&[5]);
    rows.truncate(0, 3);
    rows.step(&[3]);
    assert_eq!(rows.slots(), 8, "every slot is still inside the window");
    rows.step(&[1]);
    assert_eq!(rows.slots(), 7);

    rows.select(&[0, 0]);
    rows.step(&[4, 1]);
    rows.step(&[1, 1]);
    let shorter = &rows.state.cache.as_ref().unwrap().rows[1].live;
    assert_eq!(*shorter, [vec![false; 3], vec![true; 9]].concat());
}

#[test]
fn a_replay_keeps_a_two_way_run_whole() {
    let model = Model::built("llama", &exact());
    let ids = some_ids(0..521);
    let mut prompt = model.inputs(&ids[..520], 0);
    prompt.two_way.push(500..518);
    let next = model.inputs(&ids[520..], 520);
    let [kept, replayed] = [false, true].map(|replay| {
        let mut state = State::new(&model.graph);
        state.step(&[RowStep { inputs: &prompt, logits: 0 }], &Cancel::new()).unwrap();
        state.cache.take_if(|_| replay);
        state.step(&[RowStep { inputs: &next, logits: 1 }], &Cancel::new()).unwrap()
    });
    assert_close(replayed.view(), kept.view());
    assert!((kept - model.uncached(&ids, 1)).iter().any(|gap| gap.abs() > 1e-3));
}

#[test]
fn a_cancelled_step_leaves_the_rows_as_they_were() {
    let model = Model::built("llama", &exact());
    let (mut rows, cancel) = (Rows::new(&model), Cancel::new());
    cancel.cancel();
    rows.step(&[6]);
    assert_eq!(rows.try_step(&[3], &cancel).unwrap_err().kind(), ErrorKind::Cancelled);
    rows.step(&[2]);
    assert_eq!(rows.slots(), 8);
}

/// The deadlines double until a step gets through, so that they fall at many points of the graph.
#[test]
fn an_interrupted_first_step_harms_neither_its_state_nor_another() {
    for model in Model::each_kind() {
        let mut other = Rows::new(&model);
        other.step(&[4]);
        // An export does not start afresh.
        for held in [0, 5].into_iter().filter(|&held| held == 0 || model.graph.favours_first_step())
        {
            let mut interrupted = 0;
            // On a busy machine, the timer may be too late for the first few.
            for _ in 0..50 {
                let mut rows = Rows::new(&model);
                rows.step(&[held]);
                let inputs = &model.inputs(&some_ids(0..1000), held);
                let cancel = Cancel::new().with_timeout(Instant::now(), Some(1 << interrupted));
                match rows.state.step(&[RowStep { inputs, logits: 1 }], &cancel) {
                    Ok(_) if interrupted > 0 => break,
                    Ok(_) => continue,
                    Err(error) => assert_eq!(error.kind(), ErrorKind::DeadlineExceeded),
                }
                interrupted += 1;
                other.step(&[1]);
                rows.step(&[2]);
                assert_eq!(rows.slots(), held + 2);
            }
            assert!(interrupted > 0);
        }
    }
}

#[test]
fn a_cancel_ends_the_wait_for_anothers_step_and_keeps_the_cache() {
    let model = Model::built("llama", &exact());
    let mut rows = Rows::new(&model);
    rows.step(&[6]);
    let anothers = model.graph.turn(&Cancel::new()).unwrap();
    let cancel = Cancel::new().with_timeout(Instant::now(), Some(20));
    assert_eq!(rows.try_step(&[3], &cancel).unwrap_err().kind(), ErrorKind::DeadlineExceeded);
    assert_eq!(rows.slots(), 6);
    drop(anothers);
    rows.step(&[2]);
}

#[test]
fn a_long_step_after_a_few_tokens_starts_afresh_unless_the_graph_is_an_export() {
    for (model, slots) in Model::each_kind().iter().zip([205, 205, 208]) {
        let mut rows = Rows::new(model);
        rows.step(&[8]);
        rows.truncate(0, 5);
        rows.step(&[200]);
        assert_eq!(rows.slots(), slots);
        rows.step(&[1]);
    }
}

#[test]
fn a_failed_inference_harms_neither_its_state_nor_another() {
    for model in Model::each_kind() {
        let (mut failing, mut other) = (Rows::new(&model), Rows::new(&model));
        failing.step(&[6]);
        other.step(&[4]);
        other.step(&[1]);
        // Forking a row that the engine does not have fails in the first layer's attention.
        failing.select(&[0, 0]);
        failing.state.cache.as_mut().unwrap().rows[1].source = 9;
        let error = failing.try_step(&[2, 2], &Cancel::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Engine);
        other.step(&[1]);
        failing.step(&[2, 2]);
    }
}

#[test]
fn states_outlive_their_decoder_and_share_it_between_threads() {
    let model = Model::exported(None);
    let decoder = runtime().decoder(&fixture(EXPORT), &Default::default(), &exact()).unwrap();
    let states: Vec<_> = (0..4).map(|_| decoder.new_state().unwrap()).collect();
    drop(decoder);
    std::thread::scope(|scope| {
        for (index, mut state) in states.into_iter().enumerate() {
            let (model, ids) = (&model, some_ids(index * 20..index * 20 + 20));
            let decode = move || {
                for (position, expected) in model.uncached(&ids, 20).outer_iter().enumerate() {
                    let inputs = &model.inputs(&ids[position..=position], position);
                    let found = state.step(&[RowStep { inputs, logits: 1 }], &Cancel::new());
                    assert_close(found.unwrap().row(0), expected);
                }
            };
            std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, decode).unwrap();
        }
    });
}
