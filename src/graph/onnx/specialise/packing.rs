//! A product's weights, moved into the order in which our kernel reads them. No level changes.

use half::f16;

use super::written::WrittenGraph;
use crate::backend::kernels::{BLOCK, PANEL, STEP, linear_node};
use crate::error::Result;
use crate::graph::onnx::builder::Builder;
use crate::graph::onnx::proto::{Attribute, Tensor};
use crate::graph::quantize::MIDDLE_LEVEL;

/// The constants of one of the engine's 8-bit products.
pub(super) struct Product<'a> {
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    /// Grouped, they are unsigned `[outputs, groups, group]`; otherwise signed `[inputs, outputs]`.
    pub(super) levels: &'a Tensor,
    /// For each group of each output, or for each output.
    pub(super) scales: &'a Tensor,
    /// Inputs in a group, which is whole blocks.
    pub(super) group: Option<usize>,
    pub(super) bias: Option<&'a Tensor>,
}

struct ProductValues {
    levels: Vec<u8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Product<'_> {
    pub(super) fn is_shaped_like(&self, other: &Self) -> bool {
        let shape = |product: &Self| (product.inputs, product.outputs, product.group);
        shape(self) == shape(other)
    }

    fn groups(&self) -> usize {
        self.group.map_or(1, |group| self.inputs.div_ceil(group))
    }

    fn load(&self, source: &WrittenGraph) -> Result<ProductValues> {
        let scales = self.groups();
        let levels = self.group.map_or(self.inputs, |group| scales * group);
        Ok(ProductValues {
            levels: source.exactly(self.levels, levels * self.outputs)?,
            scales: source.exactly(self.scales, scales * self.outputs)?,
            bias: match self.bias {
                Some(bias) => source.exactly(bias, self.outputs)?,
                None => vec![0.0; self.outputs],
            },
        })
    }
}

/// Returns the attributes that say where the tensors are. Of two products, each fills half of every
/// panel.
pub(super) fn write(
    source: &WrittenGraph,
    products: &[Product<'_>],
    onnx: &mut Builder,
) -> Result<Vec<Attribute>> {
    let Product { inputs, outputs, group, .. } = products[0];
    let loaded = products.iter().map(|product| product.load(source)).collect::<Result<Vec<_>>>()?;
    let (blocks, each) = (inputs.div_ceil(BLOCK), PANEL / products.len());
    let (panels, steps) = (outputs.div_ceil(each), blocks * BLOCK / STEP);
    let groups = products[0].groups();
    let lanes = |panel: usize| {
        let loaded = &loaded;
        let lanes =
            (0..PANEL).map(move |lane| (lane, &loaded[lane / each], panel * each + lane % each));
        lanes.filter(move |&(_, _, output)| output < outputs)
    };

    let levels = (0..panels).map(|panel| {
        let mut packed = vec![[[MIDDLE_LEVEL; STEP]; PANEL]; steps];
        for (lane, ProductValues { levels, .. }, output) in lanes(panel) {
            if let Some(group) = group {
                let row = levels[output * groups * group..].as_chunks().0;
                packed.iter_mut().zip(row).for_each(|(step, levels)| step[lane] = *levels);
            } else {
                for (input, level) in levels[output..].iter().step_by(outputs).enumerate() {
                    packed[input / STEP][lane][input % STEP] = level.wrapping_add(MIDDLE_LEVEL);
                }
            }
        }
        packed
    });
    let mut stored = vec![onnx.stored(linear_node::LEVELS, levels)?];

    let mut shares = vec![[f16::ZERO; PANEL]; panels * groups];
    let mut scales_and_biases = vec![[[0.0; PANEL]; 2]; panels];
    for (panel, [largest, biases]) in scales_and_biases.iter_mut().enumerate() {
        for (lane, ProductValues { scales, bias, .. }, output) in lanes(panel) {
            let scales = &scales[output * groups..][..groups];
            largest[lane] = scales.iter().fold(f32::MIN_POSITIVE, |most, scale| scale.max(most));
            biases[lane] = bias[output];
            for (shares, scale) in shares[panel * groups..].iter_mut().zip(scales) {
                shares[lane] = f16::from_f32(scale / largest[lane]);
            }
        }
    }
    if group.is_some() {
        stored.push(onnx.stored(linear_node::SHARES, [shares])?);
    }
    stored.push(onnx.stored(linear_node::SCALES_AND_BIASES, [scales_and_biases])?);
    Ok(stored)
}
