use std::sync::Barrier;

use ndarray::{Array2, Array3, Array4, ArrayD, Axis, arr2, arr3};

use super::super::compile::compile;
use super::super::properties::Stage;
use super::{assert_close, checkpoint, core, exact, fixture, on_cpu, pattern, runtime, write};
use crate::backend::tensor::Tensor;
use crate::backend::{Encoder, Placement, Precision};
use crate::concurrency::Cancel;
use crate::error::{ErrorKind, Result};
use crate::graph::{Activation, Attention, Graph, Matrix, MatrixRole, Op};
use crate::network::PATCHES;

fn exported(part: &str) -> Box<dyn Encoder> {
    let path = fixture(&format!("exports/idefics3-openvino/openvino_{part}_embeddings_model.xml"));
    runtime().encoder(&path, &exact()).unwrap()
}

fn pixels(views: usize) -> Array4<f32> {
    pattern(views * 3 * 32, 32).into_shape_with_order((views, 3, 32, 32)).unwrap()
}

pub(super) fn encode(tower: &dyn Encoder, views: usize, cancel: &Cancel) -> Result<ArrayD<f32>> {
    encode_with_positions(tower, views, 64, cancel)
}

fn encode_with_positions(
    tower: &dyn Encoder,
    views: usize,
    positions: usize,
    cancel: &Cancel,
) -> Result<ArrayD<f32>> {
    let positions = Array2::from_shape_fn((views, positions), |(_, patch)| patch as i64);
    let inputs = [
        ("pixel_values", pixels(views).into()),
        ("patch_attention_mask", Array3::from_elem((views, 8, 8), true).into()),
        ("patch_position_ids", positions.into()),
    ];
    Ok(tower.run(&inputs, cancel)?.remove(0).1)
}

/// Under one scale for a whole row, its large weight would round all the others to zero.
#[test]
fn widths_that_no_group_divides_still_get_a_scale_for_each_group() {
    for width in [3420, 4304] {
        let (mut weights, mut tokens) = (pattern(32, width), pattern(5, width));
        weights.column_mut(0).fill(1000.0);
        tokens.column_mut(0).fill(0.0);
        let expected = tokens.dot(&weights.t()).insert_axis(Axis(0)).into_dyn();

        let mut graph = Graph::default();
        let (input, weight) = (graph.input("tokens", width), Matrix::computed(weights));
        let role = MatrixRole::TowerEnd;
        let product = graph.add("down", Op::Linear { input, weight, bias: None, role });
        graph.output("product", product);
        let (folder, int8) = (tempfile::tempdir().unwrap(), Precision::Int8);
        let encoder = runtime().encoder(&write(&graph, folder.path(), int8), &on_cpu(int8));
        let inputs = [("tokens", tokens.insert_axis(Axis(0)).into())];
        let found = encoder.unwrap().run(&inputs, &Cancel::new()).unwrap().remove(0).1;
        // The one group that it spoils is a fiftieth of the row.
        let error = ((found - &expected).pow2().sum() / expected.pow2().sum()).sqrt();
        assert!(error < 0.05, "{width}: {error}");
    }
}

#[test]
fn a_built_tower_agrees_with_the_export() {
    let (embedder, weights) = checkpoint("idefics3");
    let graph = embedder.vision().unwrap().build("vision", &weights).unwrap();

    let patches = pixels(2).into_shape_with_order((2, 3, 8, 4, 8, 4)).unwrap();
    let patches =
        patches.permuted_axes([0, 2, 4, 1, 3, 5]).to_shape((2, 64, 48)).unwrap().to_owned();
    let folder = tempfile::tempdir().unwrap();
    let run = |precision| {
        let built = runtime().encoder(&write(&graph, folder.path(), precision), &on_cpu(precision));
        let built = built.unwrap();
        let views = Vec::from_iter(patches.outer_iter().map(|view| {
            let inputs = [(PATCHES, view.insert_axis(Axis(0)).to_owned().into())];
            let (name, features) = built.run(&inputs, &Cancel::new()).unwrap().remove(0);
            assert_eq!(name, "features");
            features
        }));
        ndarray::concatenate(Axis(0), &Vec::from_iter(views.iter().map(|view| view.view())))
            .unwrap()
    };
    let expected = encode(&*exported("vision"), 2, &Cancel::new()).unwrap();
    assert_close(run(Precision::F32).view(), expected.view());
    // Rounding to 8 bits moves a value by about 0.6%, and ten products add up.
    let error = ((run(Precision::Int8) - &expected).pow2().sum() / expected.pow2().sum()).sqrt();
    assert!(error < 0.05, "int8 is off by {error}");
}

/// The one large channel has small weights, so the others make up the product. Under its scale,
/// unturned, each would be rounded to one of three levels.
#[test]
fn a_fixed_views_blocks_run_as_convolutions_that_bear_an_outlier() {
    let (patches, width) = (20, 100);
    let (mut table, mut weights) = (pattern(patches, width), pattern(width, width));
    table.column_mut(70).fill(100.0);
    weights.column_mut(70).fill(0.0);
    let expected = table.dot(&weights.t()).insert_axis(Axis(0)).into_dyn();

    let mut graph = Graph::default();
    let product = |graph: &mut Graph, input, weights, role| {
        graph.add("", Op::Linear { input, weight: Matrix::computed(weights), bias: None, role })
    };
    let input = graph.input(PATCHES, 32);
    let embedded = product(&mut graph, input, pattern(width, 32), MatrixRole::TowerEnd);
    let values = Vec::from_iter(table.iter().copied());
    let positions = graph.add("", Op::Constant { values, width });
    let hidden = graph.add("", Op::Add(embedded, positions));
    let features = product(&mut graph, hidden, weights, MatrixRole::Tower);
    graph.output("features", features);

    let (folder, int8) = (tempfile::tempdir().unwrap(), Precision::Int8);
    let properties = vec![("PERF_COUNT".into(), "YES".into())];
    let placement = Placement { properties, ..on_cpu(int8) };
    let model = compile(core(), &write(&graph, folder.path(), int8), &placement, Stage::Encoder);
    let mut request = model.unwrap().request().unwrap();
    request.set_inputs([&Array3::<f32>::zeros((1, patches, 32)).into()]).unwrap();
    request.infer().unwrap();
    let error = (request.output(0).unwrap() - &expected).pow2().sum() / expected.pow2().sum();
    assert!(error.sqrt() < 0.03, "it is off by {}", error.sqrt());
    assert!(request.node_types().unwrap().iter().any(|kernel| kernel.contains("Convolution")));
}

/// The operations and shapes that no fixture's config leads to.
#[test]
fn exact_gelu_and_shared_key_heads_match_their_definitions() {
    let mut graph = Graph::default();
    let input = graph.input("input", 4);
    let gelu = graph.add("gelu", Op::Activation(input, Activation::Gelu));
    graph.output("gelu", gelu);
    let [query, key, value] = graph.split("parts", input, vec![2, 1, 1]).try_into().unwrap();
    let attended =
        graph.add("attention", Op::Attention(Attention { query, key, value, head_width: 1 }));
    graph.output("attended", attended);
    let folder = tempfile::tempdir().unwrap();
    let encoder =
        runtime().encoder(&write(&graph, folder.path(), Precision::F32), &exact()).unwrap();

    let inputs = [("input", arr3(&[[[0.0_f32, 2.0, 0.0, -3.0], [1.0, -1.0, 1.0, 3.0]]]).into())];
    let outputs = encoder.run(&inputs, &Cancel::new()).unwrap();
    // x * P(N(0, 1) < x), which the tanh form misses by 0.0004 at 3.
    let gelu =
        arr3(&[[[0.0, 1.954_5, 0.0, -0.004_05], [0.841_345, -0.158_655, 0.841_345, 2.995_95]]]);
    assert_close(outputs[0].1.view(), gelu.into_dyn().view());
    // Scores of 0 and q mix the values -3 and 3 into 3 * tanh(q / 2).
    let attended = arr3(&[[[0.0_f32, 2.0], [1.0, -1.0]]]).mapv(|query| 3.0 * (query / 2.0).tanh());
    assert_close(outputs[1].1.view(), attended.into_dyn().view());
}

#[test]
fn inputs_are_converted_and_undeclared_ones_left_out() {
    let encoder = exported("text");
    let ids = Tensor::from(arr2(&[[7_i32, 399, 0]]));
    let inputs = [("unknown", pattern(1, 1).into()), (encoder.input_names()[0], ids)];
    let found = encoder.run(&inputs, &Cancel::new()).unwrap().remove(0).1;

    let weights = checkpoint("idefics3").1;
    let table = weights.root().tensor("model.text_model.embed_tokens.weight", &[400, 64]).unwrap();
    let table = Array3::from_shape_vec((1, 400, 64), table.to_vec()).unwrap();
    assert_eq!(found, table.select(Axis(1), &[7, 399, 0]).into_dyn());

    let error = encoder.run(&inputs[..1], &Cancel::new()).unwrap_err();
    assert!(error.to_string().contains("\"input\""), "{error}");
}

#[test]
fn an_output_may_lack_a_name() {
    let mut graph = Graph::default();
    let input = graph.input("input", 4);
    let high = graph.split_evenly("halves", input, 2)[1];
    graph.output("unwanted", high);
    let folder = tempfile::tempdir().unwrap();
    let path = write(&graph, folder.path(), Precision::F32);
    let xml = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, xml.replace(" names=\"unwanted\"", "")).unwrap();

    let inputs = [("input", arr3(&[[[1.0_f32, 2.0, 3.0, 4.0]]]).into())];
    let outputs = runtime().encoder(&path, &exact()).unwrap().run(&inputs, &Cancel::new()).unwrap();
    assert_eq!(outputs[0].1, arr3(&[[[3.0, 4.0]]]).into_dyn());
}

/// One thread cancels a long run as soon as another's short one is through, over and over, so
/// that cancels land at many points. The long run changes shape in some rounds and not in others.
#[test]
fn a_cancel_harms_no_other_run() {
    let tower = &*exported("vision");
    let expected = encode(&*exported("vision"), 2, &Cancel::new()).unwrap();
    let (mut cancelled, clock) = (0, exported("vision"));
    for round in 0..12 {
        let (cancel, start) = (Cancel::new(), Barrier::new(2));
        std::thread::scope(|scope| {
            let long = scope.spawn(|| {
                start.wait();
                (0..50).try_for_each(|_| encode(tower, 100, &cancel).map(drop))
            });
            start.wait();
            encode(&*clock, 1 + 20 * round, &Cancel::new()).unwrap();
            cancel.cancel();
            assert_close(encode(tower, 2, &Cancel::new()).unwrap().view(), expected.view());
            if let Err(error) = long.join().unwrap() {
                assert_eq!(error.kind(), ErrorKind::Cancelled);
                cancelled += 1;
            }
        });
        assert_close(encode(tower, 2, &Cancel::new()).unwrap().view(), expected.view());
    }
    assert!(cancelled > 0);
}

#[test]
fn a_failed_run_harms_no_later_one() {
    let (tower, cancel) = (&*exported("vision"), &Cancel::new());
    let expected = encode(tower, 2, cancel).unwrap();
    let error = encode_with_positions(tower, 3, 63, cancel).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Engine);
    assert!(error.to_string().contains("shape"), "the engine's message is missing: {error}");
    assert_close(encode(tower, 2, cancel).unwrap().view(), expected.view());
}
