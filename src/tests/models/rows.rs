//! The decoder state's contract: whatever is done to its rows, each gives the logits of a fresh
//! run over its own tokens. The parity tests tie such a fresh run to the oracle.

use std::path::Path;
use std::time::Instant;

use ndarray::{Array2, s};
use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};

use crate::backend::tensor::TokenInputs;
use crate::backend::{Decoder, DecoderState, Placement, RowStep, locate};
use crate::graph::{self, WriteOptions};
use crate::network::DecoderConfig;
use crate::tests::models::parity::EXACT;
use crate::tests::support::*;
use crate::{Backend, Cancel, ErrorKind, LoadOptions, Model, Precision};

on_each_engine!(
    rows_can_be_fed_forked_dropped_and_cut,
    a_cancelled_step_leaves_the_rows_as_they_were,
    a_row_keeps_its_tokens_when_a_later_one_outgrows_the_cache,
    a_two_way_run_sees_its_own_later_tokens,
);

on_each_exact_path!(
    a_hybrids_rows_are_cut_back_to_their_snapshots,
    a_step_that_is_stopped_midway_leaves_a_recurrence_as_it_was
);

fn inputs(model: &Model, ids: &[u32], start: usize) -> TokenInputs {
    let axes = model.0.description.embedder.decoder().position_axes();
    let positions = Array2::from_shape_fn((ids.len(), axes), |(at, _)| (start + at) as i64);
    match ids {
        [] => TokenInputs { positions, ..TokenInputs::default() },
        _ => model.0.networks.encoders.text(ids, positions, &Cancel::new()).unwrap(),
    }
}

fn step(state: &mut dyn DecoderState, inputs: &TokenInputs, logits: usize) -> Array2<f32> {
    state.step(&[RowStep { inputs, logits }], &Cancel::new()).unwrap()
}

fn fresh(model: &Model, ids: &[u32], logits: usize) -> Array2<f32> {
    step(&mut *model.0.networks.decoder.new_state().unwrap(), &inputs(model, ids, 0), logits)
}

fn rows_can_be_fed_forked_dropped_and_cut(backend: Backend) {
    let export = if backend == Backend::Onnx { "llama-onnx" } else { "llama-openvino" };
    for name in ["llama", "mistral", &format!("exports/{export}")] {
        let model = load_exact(fixture(name), backend);
        random_operations(&model, &*model.0.networks.decoder, name);
    }
}

fn a_hybrids_rows_are_cut_back_to_their_snapshots(loading: &LoadOptions) {
    for name in HYBRIDS {
        let model = load_fixture(name, loading);
        random_operations(&model, &*model.0.networks.decoder, name);
    }
}

/// How far each step gets depends on the machine, and the outcome must not.
fn a_step_that_is_stopped_midway_leaves_a_recurrence_as_it_was(loading: &LoadOptions) {
    let model = load_fixture(HYBRIDS[1], loading);
    let (long, expected) = (inputs(&model, &[90; 1500], 3), fresh(&model, &[10, 11, 12, 13], 1));
    for milliseconds in [1, 4, 16] {
        let mut state = model.0.networks.decoder.new_state().unwrap();
        step(&mut *state, &inputs(&model, &[10, 11, 12], 0), 0);
        let cancel = Cancel::new().with_timeout(Instant::now(), Some(milliseconds));
        if state.step(&[RowStep { inputs: &long, logits: 1 }], &cancel).is_ok() {
            break;
        }
        assert_close(
            &step(&mut *state, &inputs(&model, &[13], 3), 1),
            &expected,
            EXACT,
            "after it",
        );
    }
}

#[test]
fn only_qwen3_5_turns_a_part_of_heads_that_have_norms() {
    for name in ["qwen3", "gemma3_text"] {
        let folder =
            Edited::of(name).json("config.json", |it| it["partial_rotary_factor"] = 0.5.into());
        let outcome = inspect(folder, &[], serde_json::json!({}));
        assert_fails(outcome, ErrorKind::UnsupportedModel, &["partial_rotary_factor"]);
    }
}

fn random_operations(model: &Model, decoder: &dyn Decoder, name: &str) {
    let mut random = ChaCha12Rng::seed_from_u64(7);
    let (mut state, mut rows) = (decoder.new_state().unwrap(), vec![Vec::<u32>::new()]);
    let (recurs, mut snapshots_used) = (state.traits().needs_snapshots, 0);
    let vocabulary = model.0.description.embedder.decoder().vocabulary.min(390) as u32;
    for turn in 0..120 {
        (0..rows.len())
            .filter(|row| (row + turn) % 3 == 0)
            .for_each(|row| state.take_snapshot(row));
        match random.random_range(0..6) {
            0 => {
                let count = random.random_range(1..=4);
                let sources =
                    Vec::from_iter((0..count).map(|_| random.random_range(0..rows.len())));
                state.select_rows(&sources).unwrap();
                rows = sources.iter().map(|&source| rows[source].clone()).collect();
            }
            1 => {
                let row = random.random_range(0..rows.len());
                let len = random.random_range(0..=rows[row].len());
                let (promised, kept) =
                    (state.kept_by_cut(row, len), state.truncate(row, len).unwrap());
                assert!(kept == promised && (kept == len || recurs && kept < len), "{name}");
                snapshots_used += usize::from((1..rows[row].len()).contains(&kept));
                rows[row].truncate(kept);
            }
            _ => {
                let mut feeds = Vec::new();
                for row in &mut rows {
                    let count = [0, 1, 1, 2, 5, 11][random.random_range(0..6)];
                    let ids =
                        Vec::from_iter((0..count).map(|_| random.random_range(5..vocabulary)));
                    feeds.push((inputs(model, &ids, row.len()), random.random_range(0..=count)));
                    row.extend(ids);
                }
                let steps = Vec::from_iter(
                    feeds.iter().map(|(inputs, logits)| RowStep { inputs, logits: *logits }),
                );
                let logits = state.step(&steps, &Cancel::new()).unwrap();
                assert_eq!(logits.nrows(), steps.iter().map(|step| step.logits).sum::<usize>());
                let mut first = 0;
                for (row, step) in rows.iter().zip(&steps).filter(|(_, step)| step.logits > 0) {
                    let own = logits.slice(s![first..first + step.logits, ..]);
                    assert_close(
                        &own,
                        &fresh(model, row, step.logits),
                        EXACT,
                        &format!("{name}, turn {turn}"),
                    );
                    first += step.logits;
                }
            }
        }
    }
    assert!(snapshots_used >= 3, "{name}: only {snapshots_used} cuts kept a part of a row");
}

fn a_row_keeps_its_tokens_when_a_later_one_outgrows_the_cache(backend: Backend) {
    let model = load_exact(fixture("llama"), backend);
    let mut state = model.0.networks.decoder.new_state().unwrap();
    state.select_rows(&[0; 3]).unwrap();
    let mut feed = |rows: [&[u32]; 3], start| {
        let rows = rows.map(|ids| inputs(&model, ids, start));
        let steps = rows.each_ref().map(|inputs| RowStep { inputs, logits: inputs.len().min(1) });
        state.step(&steps, &Cancel::new()).unwrap()
    };
    feed([&[10, 11, 12], &[], &[20; 300]], 0);
    let logits = feed([&[13], &[], &[]], 3);
    assert_close(&logits, &fresh(&model, &[10, 11, 12, 13], 1), EXACT, "the first row");
}

fn a_cancelled_step_leaves_the_rows_as_they_were(backend: Backend) {
    let model = load_exact(fixture("llama"), backend);
    let mut state = model.0.networks.decoder.new_state().unwrap();
    step(&mut *state, &inputs(&model, &[10, 11, 12], 0), 0);
    let cancel = Cancel::new();
    cancel.cancel();
    let refused = RowStep { inputs: &inputs(&model, &[90, 91], 3), logits: 1 };
    assert_fails(state.step(&[refused], &cancel), ErrorKind::Cancelled, &[]);
    let logits = step(&mut *state, &inputs(&model, &[13], 3), 1);
    assert_close(&logits, &fresh(&model, &[10, 11, 12, 13], 1), EXACT, "after the cancel");
}

/// A fixture's decoder, written by `write` into `file` from a config that `edit` has changed.
fn rebuilt(
    name: &str,
    backend: Backend,
    edit: impl FnOnce(&mut DecoderConfig),
    write: impl FnOnce(&graph::Graph, &Path, &WriteOptions) -> crate::Result<()>,
) -> (Box<dyn Decoder>, tempfile::TempDir) {
    let (embedder, weights) = checkpoint(name);
    let mut config = embedder.decoder().clone();
    edit(&mut config);
    let folder = tempfile::tempdir().unwrap();
    let file =
        folder.path().join(if backend == Backend::Onnx { "graph.onnx" } else { "graph.xml" });
    let precision = Precision::F32;
    write(
        &config.build(&weights).unwrap(),
        &file,
        &WriteOptions { precision, progress: &|_| Ok(()) },
    )
    .unwrap();
    let placement = Placement {
        device: "cpu".into(),
        precision,
        threads: None,
        properties: Vec::new(),
        compiled_cache: None,
    };
    let runtime = &locate(backend.engine().unwrap(), None).unwrap().runtime;
    (runtime.decoder(&file, &config.spec(), &placement).unwrap(), folder)
}

/// The form that other providers get, which only the CPU is here to run.
#[cfg(feature = "onnx")]
#[test]
fn the_portable_onnx_form_agrees_with_the_fused_one() {
    for name in ["llama", "mistral"].into_iter().chain(HYBRIDS) {
        let model = load_exact(fixture(name), Backend::Onnx);
        let write = |graph: &_, path: &_, options: &WriteOptions| {
            graph::onnx::write(graph, path, graph::onnx::Form::Portable, options)
        };
        random_operations(&model, &*rebuilt(name, Backend::Onnx, |_| (), write).0, name);
    }
}

fn a_two_way_run_sees_its_own_later_tokens(backend: Backend) {
    let model = load_exact(fixture("llama"), backend);
    let write = |graph: &_, path: &_, options: &WriteOptions| match backend {
        #[cfg(feature = "onnx")]
        Backend::Onnx => graph::onnx::write(graph, path, graph::onnx::Form::Fused, options),
        #[cfg(feature = "openvino")]
        Backend::OpenVino => graph::openvino::write(graph, path, options),
        _ => unreachable!(),
    };
    let (decoder, _folder) =
        rebuilt("llama", backend, |config| config.two_way_images = true, write);
    let run = |ids: [u32; 5], two_way: Option<std::ops::Range<usize>>| {
        let mut state = decoder.new_state().unwrap();
        step(&mut *state, &inputs(&model, &ids[..1], 0), 0);
        let inputs =
            TokenInputs { two_way: Vec::from_iter(two_way), ..inputs(&model, &ids[1..], 1) };
        step(&mut *state, &inputs, 4)
    };
    let ids = [10, 11, 12, 13, 14];
    assert_close(&run(ids, None), &fresh(&model, &ids, 4), EXACT, "without a run");

    // The run is the tokens 12 and 13. Which logits does a change to one token reach?
    let reached = |changed: [u32; 5]| {
        let gaps = (run(ids, Some(1..3)) - run(changed, Some(1..3))).abs();
        Vec::from_iter(gaps.outer_iter().map(|row| row.iter().any(|&gap| gap > 0.01)))
    };
    assert_eq!(reached([10, 11, 12, 99, 14]), [false, true, true, true]);
    assert_eq!(reached([10, 11, 12, 13, 99]), [false, false, false, true]);
}
