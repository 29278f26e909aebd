//! Moving a tower norm's outsized gains into the weights that follow it.
//!
//! A product in 8 bits scales each token, or a long run of it, by its largest input, so one large
//! channel leaves the others only a few levels. Dividing that channel of the norm and multiplying
//! that column of the weights by one power of two changes nothing in exact arithmetic.

use super::{Graph, Matrix, MatrixRole, Op, Value};

/// How many times the median a channel's size must be to count as an outlier. Trained towers that
/// keep the KL bound have channels of up to 7 times.
const OUTLIER: f32 = 8.0;

impl Graph {
    pub(crate) fn fold_outlier_gains(&mut self) {
        for norm in 0..self.nodes.len() {
            let Some(sizes) = channel_sizes(&self.nodes[norm].op) else { continue };
            let sizes = over_their_median(sizes);
            if sizes.iter().any(|&size| size > OUTLIER)
                && let Some(products) = self.products_reading(norm)
            {
                self.fold(norm, &sizes, &products);
            }
        }
    }

    /// `None` if anything but a tower's products reads the node, directly or with its tokens moved,
    /// or if one of those must keep its checkpoint's levels.
    fn products_reading(&self, node: usize) -> Option<Vec<usize>> {
        if self.outputs.iter().any(|(_, value)| value.node == node) {
            return None;
        }
        let mut products = Vec::new();
        for (index, reader) in self.nodes.iter().enumerate().skip(node + 1) {
            if reader.op.inputs().iter().any(|input| input.node == node) {
                match &reader.op {
                    Op::Linear { weight, .. } if weight.own_grid().is_some() => return None,
                    Op::Linear { role: MatrixRole::Tower | MatrixRole::TowerEnd, .. } => {
                        products.push(index);
                    }
                    Op::Reorder { .. } | Op::Join { .. } => {
                        products.extend(self.products_reading(index)?);
                    }
                    _ => return None,
                }
            }
        }
        Some(products)
    }

    fn fold(&mut self, norm: usize, sizes: &[f32], products: &[usize]) {
        let mut squares = vec![0.0; sizes.len()];
        for &product in products {
            for block in self.matrix(product).blocks() {
                // Joined tokens repeat the channels along a row.
                for token in block.chunks(sizes.len()) {
                    squares.iter_mut().zip(token).for_each(|(sum, weight)| *sum += weight * weight);
                }
            }
        }
        let columns = over_their_median(squares.into_iter().map(f32::sqrt).collect());
        let factors =
            Vec::from_iter(sizes.iter().zip(columns).map(|(&size, column)| factor(size, column)));

        for &product in products {
            self.matrix(product).scale_columns(&factors);
        }
        let divide = |values: &mut [f32]| {
            values.iter_mut().zip(&factors).for_each(|(value, factor)| *value /= factor);
        };
        match &mut self.nodes[norm].op {
            Op::LayerNorm { weight, bias, .. } => {
                [weight, bias].into_iter().for_each(|it| divide(it))
            }
            Op::RmsNorm { weight, .. } => divide(weight),
            _ => unreachable!("only norms have sizes"),
        }
    }

    fn matrix(&mut self, product: usize) -> &mut Matrix {
        match &mut self.nodes[product].op {
            Op::Linear { weight, .. } => weight,
            _ => unreachable!("only products are listed"),
        }
    }
}

/// Weights are rounded too, so the channel and its column meet halfway. A column that is small to
/// make up for the channel takes all of it.
fn factor(size: f32, column: f32) -> f32 {
    if size > OUTLIER {
        (size / column).sqrt().min(size).max(1.0).log2().round().exp2()
    } else {
        1.0
    }
}

/// How large each channel of a norm's result is, for a norm over whole tokens.
fn channel_sizes(op: &Op) -> Option<Vec<f32>> {
    match op {
        Op::LayerNorm { weight, bias, .. } => {
            Some(weight.iter().zip(bias).map(|(weight, bias)| weight.hypot(*bias)).collect())
        }
        Op::RmsNorm { input: Value { width, .. }, weight, .. } if weight.len() == *width => {
            Some(weight.iter().map(|weight| weight.abs()).collect())
        }
        _ => None,
    }
}

/// Where most are zero, none stands out.
fn over_their_median(sizes: Vec<f32>) -> Vec<f32> {
    let mut sorted = sizes.clone();
    sorted.sort_by(f32::total_cmp);
    let median = sorted[sorted.len() / 2];
    sizes.iter().map(|size| if median > 0.0 { size / median } else { 1.0 }).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::arr2;

    use super::*;

    /// The gains and biases, and then the weights, of a norm whose tokens are joined in pairs.
    fn folded(gain: f32, column: f32, is_also_added: bool) -> Vec<f32> {
        let mut graph = Graph::default();
        let input = graph.input("tokens", 3);
        let (weight, bias) = (vec![1.0, gain, 1.0], vec![0.0, gain / 1024.0, 0.0]);
        let normed = graph.add("", Op::LayerNorm { input, weight, bias, epsilon: 1e-6 });
        let input = graph.add("", Op::Join { input: normed, count: 2 });
        let weight = Matrix::computed(arr2(&[[1.0, column, 1.0, 1.0, -column, 1.0]]));
        let product =
            graph.add("", Op::Linear { input, weight, bias: None, role: MatrixRole::Tower });
        if is_also_added {
            graph.add("", Op::Add(normed, normed));
        }
        graph.fold_outlier_gains();
        let weights = Vec::from_iter(graph.matrix(product.node).blocks().flatten());
        let Op::LayerNorm { weight, bias, .. } = &graph.nodes[normed.node].op else { panic!() };
        assert_eq!([weight[0], weight[2], weights[0], weights[5]], [1.0; 4]);
        vec![weight[1], bias[1] * 1024.0, weights[1], -weights[4]]
    }

    #[test]
    fn an_outlier_is_shared_with_its_column_only_where_that_is_exact() {
        assert_eq!(folded(64.0, 1.0 / 64.0, false), [1.0; 4]);
        assert_eq!(folded(64.0, 1.0, false), [8.0; 4]);
        assert_eq!(folded(64.0, 0.0, false), [1.0, 1.0, 0.0, 0.0]);
        assert_eq!(folded(4.0, 1.0, false), [4.0, 4.0, 1.0, 1.0]);
        assert_eq!(folded(64.0, 1.0, true), [64.0, 64.0, 1.0, 1.0]);
    }
}
