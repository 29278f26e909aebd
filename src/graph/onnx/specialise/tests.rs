//! Our operators against the engine's own, with each instruction set that this processor has.

use std::path::PathBuf;

use ndarray::{Array2, ArrayD, Axis};
use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::backend::operator::NODE;
use crate::backend::tensor::{Tensor, TokenInputs};
use crate::backend::{
    DecoderSpec, DecoderState, Engine, KERNELS, Placement, Rotary, RotaryPair, RowStep, Runtime,
    locate,
};
use crate::graph::onnx::{Form, write};
use crate::graph::{
    self, Activation, CachedLayer, Graph, Matrix, MatrixRole, Op, Value, WriteOptions,
};
use crate::kernels::InstructionSet;
use crate::{Cancel, ErrorKind, Precision};

struct Random(ChaCha12Rng);

impl Random {
    fn new() -> Self {
        Self(ChaCha12Rng::seed_from_u64(8))
    }

    fn matrix(&mut self, rows: usize, columns: usize, size: f32) -> Array2<f32> {
        Array2::from_shape_simple_fn((rows, columns), || self.0.random_range(-size..size))
    }

    fn vector(&mut self, len: usize) -> Vec<f32> {
        self.matrix(1, len, 1.0).into_iter().collect()
    }
}

/// A graph in f32, quantised, and quantised with our kernels.
struct Written(tempfile::TempDir);

impl Written {
    /// `left` is what must remain of the graph.
    fn new(graph: &Graph, left: &[&str]) -> Self {
        Self::in_precision(graph, Precision::Int8, left)
    }

    fn in_precision(graph: &Graph, quantised: Precision, left: &[&str]) -> Self {
        let written = Self(tempfile::tempdir().unwrap());
        for (name, precision) in [("exact", Precision::F32), ("off", quantised)] {
            let options = WriteOptions { precision, progress: &|_| Ok(()) };
            write(graph, &written.path(name), Form::ForKernels, &options).unwrap();
        }
        specialise(&written.path("off"), &written.path("ours"), true, &|| Ok(())).unwrap();
        let nodes = WrittenGraph::read(&written.path("ours")).unwrap().graph.node;
        assert_eq!(Vec::from_iter(nodes.iter().map(|node| &node.op_type)), left);
        written
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name).with_extension("onnx")
    }

    /// `variant` is `exact`, `off`, `widened` or an instruction set.
    fn open<T>(
        &self,
        variant: &str,
        open: impl FnOnce(&dyn Runtime, &Path, &Placement) -> Result<T>,
    ) -> T {
        let is_engines = ["exact", "off", "widened"].contains(&variant);
        let placement = Placement {
            device: "cpu".into(),
            precision: Precision::Int8,
            threads: Some(2),
            properties: vec![(KERNELS.into(), if is_engines { "off" } else { variant }.into())],
            compiled_cache: None,
        };
        let runtime = &*locate(Engine::Onnx, None).unwrap().runtime;
        open(runtime, &self.path(if is_engines { variant } else { "ours" }), &placement).unwrap()
    }

    /// The engine's in f32, and then ours with each instruction set.
    fn states(&self, spec: &DecoderSpec) -> Vec<Box<dyn DecoderState>> {
        let state = |variant| {
            self.open(variant, |runtime, path, placement| {
                runtime.decoder(path, spec, placement)?.new_state()
            })
        };
        ["exact"].into_iter().chain(instruction_sets()).map(state).collect()
    }

    fn run(&self, variant: &str, inputs: &[(&str, Tensor)]) -> Result<ArrayD<f32>> {
        let encoder =
            self.open(variant, |runtime, path, placement| runtime.encoder(path, placement));
        Ok(encoder.run(inputs, &Cancel::new())?.remove(0).1)
    }
}

fn instruction_sets() -> Vec<&'static str> {
    let names = Vec::from_iter(InstructionSet::available().map(InstructionSet::name));
    assert!(!names.is_empty(), "this processor has none of the kernels' instruction sets");
    names
}

fn one_row(values: Array2<f32>) -> Tensor {
    values.insert_axis(Axis(0)).into()
}

/// The largest error of a token, as a share of that token's length. NaN counts as infinite.
fn error<D: ndarray::Dimension>(
    got: &ndarray::Array<f32, D>,
    exact: &ndarray::Array<f32, D>,
) -> f32 {
    assert_eq!(got.shape(), exact.shape());
    let tokens = got.rows().into_iter().zip(exact.rows());
    let errors = tokens.map(|(got, exact)| (&got - &exact).pow2().sum() / exact.pow2().sum());
    errors.map(|error| error.min(f32::INFINITY)).fold(0.0, f32::max).sqrt()
}

#[test]
fn products_are_as_exact_as_the_engines() {
    use Activation::*;
    let mut random = Random::new();
    // Tokens, inputs, outputs, norm, activation, gate, residual.
    let cases = [
        (1, 64, 64, "", None, false, false),
        (2, 588, 75, "layer", Some(GeluTanh), false, true),
        (3, 160, 40, "rms", Some(Silu), true, false),
        (5, 33, 49, "rms", Some(Gelu), true, true),
        (17, 200, 1000, "layer", Some(QuickGelu), false, false),
        (202, 96, 2000, "", Some(Gelu), false, true),
    ];
    for role in [MatrixRole::Tower, MatrixRole::TowerDown, MatrixRole::Decoder] {
        for case @ (tokens, inputs, outputs, norm, activation, is_gated, has_residual) in cases {
            let mut graph = Graph::default();
            let (mut input, residual) = (graph.input("x", inputs), graph.input("y", outputs));
            let (weight, bias, epsilon) = (random.vector(inputs), random.vector(inputs), 0.1);
            input = match norm {
                "layer" => graph.add("norm", Op::LayerNorm { input, weight, bias, epsilon }),
                "rms" => graph.add("norm", Op::RmsNorm { input, weight, epsilon }),
                _ => input,
            };
            let mut product = |graph: &mut Graph| {
                let weight = Matrix::computed(random.matrix(outputs, inputs, 0.2));
                let bias = (tokens > 1).then(|| random.vector(outputs));
                graph.add("product", Op::Linear { input, weight, bias, role })
            };
            let mut value = product(&mut graph);
            if let Some(activation) = activation {
                value = graph.add("activation", Op::Activation(value, activation));
            }
            if is_gated {
                let up = product(&mut graph);
                value = graph.add("gate", Op::Multiply(value, up));
            }
            if has_residual {
                value = graph.add("sum", Op::Add(residual, value));
            }
            graph.output("z", value);

            let written = Written::new(&graph, &[NODE, "Identity"]);
            let x = one_row(random.matrix(tokens, inputs, 2.0) + 0.3);
            let inputs = [("x", x), ("y", one_row(random.matrix(tokens, outputs, 1.0)))];
            let exact = written.run("exact", &inputs).unwrap();
            let engines = error(&written.run("off", &inputs).unwrap(), &exact);
            for set in instruction_sets() {
                let ours = error(&written.run(set, &inputs).unwrap(), &exact);
                // AVX2's short sums may cost the inputs a bit. These weights are too evenly spread
                // to be made summable, except in small groups.
                let has_short_sums = set == "avx2" && (role == MatrixRole::Decoder || case.1 < 64);
                assert!(
                    ours < if has_short_sums { 2.0 } else { 1.5 } * engines && ours < 0.02,
                    "{set} {role:?} {case:?}: {ours}, {engines}"
                );
            }
        }
    }
}

/// The engine reads the same levels from the graph by its own means.
#[test]
fn narrow_products_match_the_engines_and_take_their_bits() {
    let mut random = Random::new();
    for (role, outputs, inputs, bits) in [
        (MatrixRole::Decoder, 1030, 1040, 4.0),
        (MatrixRole::Down, 1024, 1024, 5.0),
        (MatrixRole::Decoder, 107, 588, 5.0),
        (MatrixRole::QueryKeyValue, 96, 1024, 6.0),
    ] {
        let mut graph = Graph::default();
        let input = graph.input("x", inputs);
        let weight = Matrix::computed(random.matrix(outputs, inputs, 0.2) + 0.05);
        let output = graph.add("product", Op::Linear { input, weight, bias: None, role });
        graph.output("y", output);
        let written = Written::in_precision(&graph, Precision::Int4, &[NODE, "Identity"]);
        let padded = (outputs.next_multiple_of(32) * inputs.next_multiple_of(32)) as f32;
        for variant in ["off", "ours"] {
            let bytes = ports::weights_beside(&written.path(variant)).metadata().unwrap().len();
            assert!(bytes as f32 * 8.0 / padded < bits + 0.8, "{variant} {role:?}: {bytes}");
        }
        specialise(&written.path("off"), &written.path("widened"), false, &|| Ok(())).unwrap();
        let nodes = WrittenGraph::read(&written.path("widened")).unwrap().graph.node;
        assert_eq!(
            Vec::from_iter(nodes.iter().map(|node| &node.op_type)),
            ["Cast", "MatMulNBits", "Identity"]
        );
        for tokens in [1, 2, 9] {
            let inputs = [("x", one_row(random.matrix(tokens, inputs, 2.0)))];
            let engines = written.run("off", &inputs).unwrap();
            assert_eq!(written.run("widened", &inputs).unwrap(), engines);
            let rounding = error(&engines, &written.run("exact", &inputs).unwrap());
            assert!(rounding < 1.5 / bits.exp2(), "{role:?}: {rounding}");
            for set in instruction_sets() {
                let error = error(&written.run(set, &inputs).unwrap(), &engines);
                assert!(error < 0.012, "{set} {role:?}, {tokens} tokens: {error}");
            }
        }
    }
}

/// The first product's result is also an output, so its chain must end there.
#[test]
fn neighbouring_steps_are_one_node_unless_another_reads_between_them() {
    let mut random = Random::new();
    let mut graph = Graph::default();
    let mut values = vec![graph.input("x", 64)];
    for at in 0..5 {
        let (input, weight) = (values[at], Matrix::computed(random.matrix(64, 64, 0.2)));
        let product =
            graph.add("", Op::Linear { input, weight, bias: None, role: MatrixRole::Head });
        values.push(graph.add("", Op::Add(values[at.saturating_sub(1)], product)));
    }
    graph.output("y", values[5]);
    graph.output("first", values[1]);
    let written = Written::new(&graph, &[NODE, NODE, "Identity", "Identity"]);
    let inputs = [("x", one_row(random.matrix(7, 64, 1.0)))];
    let exact = written.run("exact", &inputs).unwrap();
    for set in instruction_sets() {
        assert!(error(&written.run(set, &inputs).unwrap(), &exact) < 0.02, "{set}");
    }
}

/// Values that are not cut from a packed product are more than the rewriter knows.
#[test]
fn one_cached_attention_that_is_not_fused_leaves_all_to_the_engine_and_is_reported() {
    let mut graph = Graph::default();
    let usual = attending(&mut graph, [2, 2, 8], None);
    let odd = graph::Attention { value: graph.add("", Op::Add(usual.value, usual.key)), ..usual };
    let [first, second] = [(0, usual), (1, odd)].map(|(layer, attention)| {
        let cache = CachedLayer { layer, window: None, two_way: false };
        graph.add("", Op::CachedAttention(attention, cache))
    });
    let (input, weight) =
        (graph.add("", Op::Add(first, second)), Matrix::computed(Array2::eye(16)));
    let logits = graph.add("", Op::Linear { input, weight, bias: None, role: MatrixRole::Head });
    graph.output(ports::LOGITS, logits);
    let written = Written::new(&graph, &["Split", "Add", CACHED, CACHED, "Add", NODE, "Identity"]);
    assert_eq!(unfused(&written.path("ours")).unwrap(), Some([(CACHED.to_owned(), 2)].into()));
    assert_eq!(unfused(&written.path("off")).unwrap(), None);
}

/// One-hot tokens and a diagonal matrix round without loss, which leaves the activation's own error.
#[test]
fn activations_match_the_engines() {
    let weights = ndarray::Array1::linspace(-12.0, 12.0, 96);
    let inputs = [("x", one_row(Array2::eye(96)))];
    for activation in
        [Activation::Silu, Activation::Gelu, Activation::GeluTanh, Activation::QuickGelu]
    {
        let mut graph = Graph::default();
        let (input, weight) = (graph.input("x", 96), Matrix::computed(Array2::from_diag(&weights)));
        let product =
            graph.add("product", Op::Linear { input, weight, bias: None, role: MatrixRole::Tower });
        let output = graph.add("activation", Op::Activation(product, activation));
        graph.output("y", output);
        let written = Written::new(&graph, &[NODE, "Identity"]);
        let exact = written.run("exact", &inputs).unwrap();
        for set in instruction_sets() {
            let gaps = (written.run(set, &inputs).unwrap() - &exact).abs();
            assert!(gaps.iter().all(|&gap| gap < 5e-5), "{set} {activation:?}");
        }
    }
}

/// Attention over the queries, keys and values that the port `inputs_embeds` holds side by side.
fn attending(
    graph: &mut Graph,
    [heads, kv_heads, head_width]: [usize; 3],
    tables: Option<[&str; 2]>,
) -> graph::Attention {
    let widths = [heads, kv_heads, kv_heads].map(|heads| heads * head_width);
    let input = graph.input(ports::INPUTS_EMBEDS, widths.iter().sum());
    let [mut query, mut key, value] =
        graph.split("split", input, Vec::from(widths)).try_into().unwrap();
    if let Some(tables) = tables {
        let [cos, sin]: [Value; 2] = tables.map(|port| graph.input(port, head_width / 2));
        [query, key] =
            [query, key].map(|input| graph.add("rotary", Op::Rotary { input, cos, sin }));
    }
    graph::Attention { query, key, value, head_width }
}

/// Values have 11 bits, so each is off by up to 0.05% of its token's largest.
const ATTENTION_ERROR: f32 = 0.003;

#[test]
fn a_towers_attention_matches_the_engines() {
    let mut random = Random::new();
    for (tokens, heads, width, turns) in
        [(1, 1, 8, false), (577, 2, 72, false), (1100, 3, 80, true)]
    {
        let mut graph = Graph::default();
        let attention =
            attending(&mut graph, [heads, heads, width], turns.then_some(["cos", "sin"]));
        let output = graph.add("attention", Op::Attention(attention));
        graph.output("y", output);
        let written = Written::new(&graph, &[NODE, "Identity"]);

        // Tokens of very different sizes, so that some weights are flat and some are sharp.
        let values =
            random.matrix(tokens, 3 * heads * width, 1.0) * random.matrix(tokens, 1, 2.0).exp();
        let angles = random.matrix(tokens, width / 2, 3.0);
        let inputs = [(ports::INPUTS_EMBEDS, values), ("cos", angles.cos()), ("sin", angles.sin())]
            .map(|(port, values)| (port, one_row(values)));
        let exact = written.run("exact", &inputs).unwrap();
        for set in instruction_sets() {
            let error = error(&written.run(set, &inputs).unwrap(), &exact);
            assert!(error < ATTENTION_ERROR, "{set}, {tokens} tokens: {error}");
        }
    }
}

/// Rows of 5 tokens straddle pages, and those of 150 span several.
#[test]
fn attention_stays_within_each_row() {
    let (mut random, heads, width) = (Random::new(), 2, 72);
    let mut graph = Graph::default();
    let attention = attending(&mut graph, [heads, heads, width], None);
    let output = graph.add("attention", Op::Attention(attention));
    graph.output("y", output);
    let written = Written::new(&graph, &[NODE, "Identity"]);
    for (rows, tokens) in [(2, 4), (256, 4), (131, 5), (5, 150)] {
        let values = random.matrix(rows * tokens, 3 * heads * width, 2.0);
        let values = values.into_shape_with_order((rows, tokens, 3 * heads * width)).unwrap();
        let inputs = [(ports::INPUTS_EMBEDS, values.into())];
        let exact = written.run("exact", &inputs).unwrap();
        for set in instruction_sets() {
            let error = error(&written.run(set, &inputs).unwrap(), &exact);
            assert!(error < ATTENTION_ERROR, "{set}, {rows} rows of {tokens}: {error}");
        }
    }
}

#[test]
fn cached_attention_matches_the_engines_whatever_is_done_to_the_rows() {
    let cases = [
        ([9, 3, 64], None, false),
        ([7, 1, 24], Some(70), false),
        ([2, 2, 128], Some(600), true),
        ([4, 2, 16], None, true),
    ];
    for (shape @ [heads, kv_heads, width], window, two_way) in cases {
        let pair = |index| {
            let frequency = 0.8_f32.powi(index as i32);
            RotaryPair { axis: 0, frequency, long_frequency: frequency, magnitude: 1.0 }
        };
        let rotary =
            [Rotary { name: "r", pairs: (0..width / 2).map(pair).collect(), long_after: None }];
        let mut graph = Graph::default();
        let attention = attending(&mut graph, shape, Some(["r_cos", "r_sin"]));
        let input = graph.add(
            "attention",
            Op::CachedAttention(attention, CachedLayer { layer: 0, window, two_way }),
        );
        let output = graph.add("select", Op::Select { input, port: ports::LOGIT_INDICES });
        graph.output(ports::LOGITS, output);
        let written = Written::new(&graph, &[NODE, "Reshape", "Gather", "Identity"]);

        println!("heads {shape:?}, window {window:?}");
        let mut states =
            written.states(&DecoderSpec { rotaries: rotary.into(), window, states: vec![] });
        random_steps(&mut states, (heads + 2 * kv_heads) * width, two_way);
    }
}

/// The convolution is wider than one share, and a head's values end inside a strip.
#[test]
fn a_convolution_and_a_delta_rule_match_the_engines_whatever_is_done_to_the_rows() {
    let heads = graph::DeltaHeads { key_heads: 3, key_width: 50, value_heads: 6, value_width: 41 };
    let (mut random, mut graph) = (Random::new(), Graph::default());
    let widths = vec![8, 8, 8, heads.widths().iter().sum(), 6, 6, heads.widths()[2]];
    let width = widths.iter().sum();
    let all = graph.input(ports::INPUTS_EMBEDS, width);
    let [query, key, value, input, write, forget, gate] =
        graph.split("", all, widths).try_into().unwrap();
    let (weight, bias) = (random.vector(4 * input.width), Some(random.vector(input.width)));
    let convolution = graph::Convolution { input, weight, bias, has_silu: true, state: 0 };
    let rule = graph::DeltaRule {
        qkv: graph.add("", Op::Convolution(convolution)),
        write,
        forget,
        gate,
        heads,
        log_rates: vec![-6.0, -3.0, -1.0, 0.0, 1.0, 3.0],
        forget_bias: random.vector(6),
        norm_weight: random.vector(41),
        epsilon: 1e-6,
        state: 1,
    };
    let recalled = graph.add("", Op::DeltaRule(rule));
    // A decoder has a KV cache too, which counts for nothing here.
    let attention = graph::Attention { query, key, value, head_width: 8 };
    let cache = CachedLayer { layer: 0, window: None, two_way: false };
    let input = graph.add("", Op::CachedAttention(attention, cache));
    let weight = Matrix::computed(Array2::zeros((recalled.width, 8)));
    let zeros = graph.add("", Op::Linear { input, weight, bias: None, role: MatrixRole::Decoder });
    let input = graph.add("", Op::Add(recalled, zeros));
    let output = graph.add("", Op::Select { input, port: ports::LOGIT_INDICES });
    graph.output(ports::LOGITS, output);
    let written = Written::new(&graph, &[NODE, "Reshape", "Gather", "Identity"]);
    let spec = DecoderSpec { states: vec![vec![3, 546], vec![6, 50, 41]], ..Default::default() };
    random_steps(&mut written.states(&spec), width, false);
}

/// The first state is the engine's.
fn random_steps(states: &mut [Box<dyn DecoderState>], width: usize, two_way: bool) {
    let (mut random, mut lens, mut longest) = (Random::new(), vec![0], 0);
    for turn in 0..40 {
        if turn % 8 == 3 {
            let sources = Vec::from_iter((0..3).map(|_| random.0.random_range(0..lens.len())));
            states.iter_mut().for_each(|state| state.select_rows(&sources).unwrap());
            lens = sources.iter().map(|&source| lens[source]).collect();
        } else if turn % 8 == 6 {
            let row = random.0.random_range(0..lens.len());
            let wanted = lens[row] - random.0.random_range(0..=lens[row].min(100));
            lens[row] = states[0].kept_by_cut(row, wanted);
            for state in states.iter_mut() {
                assert_eq!(state.truncate(row, wanted).unwrap(), lens[row]);
            }
        }
        for state in states.iter_mut() {
            (0..lens.len()).for_each(|row| state.take_snapshot(row));
        }
        let mut feeds = Vec::new();
        for len in &mut lens {
            let count = [0, 1, 1, 2, 7, 64, 150][random.0.random_range(0..7)];
            feeds.push(TokenInputs {
                ids: vec![0; count],
                embeddings: random.matrix(count, width, 2.0),
                positions: Array2::from_shape_fn((count, 1), |(at, _)| (*len + at) as i64),
                two_way: Vec::from_iter((two_way && count > 6).then(|| 2..count - 2)),
                ..TokenInputs::default()
            });
            *len += count;
            longest = longest.max(*len);
        }
        let steps =
            Vec::from_iter(feeds.iter().map(|inputs| RowStep { inputs, logits: inputs.len() }));
        let outputs = Vec::from_iter(
            states.iter_mut().map(|state| state.step(&steps, &Cancel::new()).unwrap()),
        );
        for output in outputs[1..].iter().filter(|_| !outputs[0].is_empty()) {
            let error = error(output, &outputs[0]);
            assert!(error < ATTENTION_ERROR, "turn {turn}, {lens:?}: {error}");
        }
    }
    assert!(longest > 1024, "{longest} tokens do not cross two spans");
}

/// Otherwise a model would answer as if a picture with NaN features were not there.
#[test]
fn a_nan_in_one_key_reaches_every_token_that_sees_it() {
    let mut graph = Graph::default();
    let attention = attending(&mut graph, [1, 1, 8], None);
    let output = graph.add("attention", Op::Attention(attention));
    graph.output("y", output);
    let written = Written::new(&graph, &[NODE, "Identity"]);
    let mut tokens = Random::new().matrix(600, 24, 1.0);
    tokens[[70, 9]] = f32::NAN;
    for set in instruction_sets() {
        let output = written.run(set, &[(ports::INPUTS_EMBEDS, one_row(tokens.clone()))]).unwrap();
        assert!(output.iter().all(|value| value.is_nan()), "{set}");
    }
}

#[test]
fn a_panic_in_a_kernel_is_an_error_and_the_next_run_works() {
    let mut graph = Graph::default();
    let attention = attending(&mut graph, [2, 2, 8], Some(["cos", "sin"]));
    let output = graph.add("attention", Op::Attention(attention));
    graph.output("y", output);
    let written = Written::new(&graph, &[NODE, "Identity"]);
    let encoder = written
        .open(instruction_sets()[0], |runtime, path, placement| runtime.encoder(path, placement));
    let run = |angles: usize| {
        let shapes =
            [(ports::INPUTS_EMBEDS, (200, 48)), ("cos", (angles, 4)), ("sin", (angles, 4))];
        encoder
            .run(&shapes.map(|(port, shape)| (port, one_row(Array2::ones(shape)))), &Cancel::new())
    };
    let error = run(100).unwrap_err();
    assert!(error.kind() == ErrorKind::Engine && error.to_string().contains("panicked"), "{error}");
    assert!(run(200).unwrap()[0].1.iter().all(|value| (value - 1.0).abs() < 1e-3));
}
