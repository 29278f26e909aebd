use ndarray::{Array2, Axis, s};

use super::*;
use crate::kernels::AttentionStep;

/// Of one head, whose queries, keys and values lie side by side.
fn attended(tokens: &Array2<f32>) -> Array2<f32> {
    let width = tokens.ncols() / 3;
    let [queries, keys, values] =
        [0, 1, 2].map(|at| tokens.slice(s![.., at * width..(at + 1) * width]));
    let mut weights = queries.dot(&keys.t()) / (width as f32).sqrt();
    for mut row in weights.outer_iter_mut() {
        let highest = row.fold(f32::MIN, |highest, score| score.max(highest));
        row.mapv_inplace(|score| (score - highest).exp());
    }
    weights.dot(&values) / weights.sum_axis(Axis(1)).insert_axis(Axis(1))
}

#[test]
fn every_instruction_set_attends_as_the_portable_form_does() {
    let mut random = Random::new();
    for (count, width) in [(1, 8), (9, 6), (64, 64), (77, 72), (533, 20)] {
        // Tokens of very different sizes, so that some weights are flat and some are sharp.
        let tokens = random.matrix(count, 3 * width, 1.0) * random.matrix(count, 1, 2.0).exp();
        let columns = [0, 1, 2].map(|at| at * width..(at + 1) * width);
        let step = AttentionStep { head_width: width, columns, layer: None, window: None };
        let (chain, none) = (only_step(Operation::Attention(step), 3), Weights::open("".as_ref()));
        let portable = run(PORTABLE, &chain, &none, &[&tokens; 3]);
        // Values have 11 bits.
        assert!(error(&portable, &attended(&tokens)) < 0.003, "{count} tokens");
        for set in InstructionSet::available() {
            let error = error(&run(set, &chain, &none, &[&tokens; 3]), &portable);
            // Sums in another order move a few levels by one.
            assert!(error < 5e-4, "{set:?}, {count} tokens: {error}");
        }
    }
}
