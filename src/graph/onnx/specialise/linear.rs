//! Finding an 8-bit product with the operations around it, and writing them as one node.

use super::packing::{self, Product};
use super::written::WrittenGraph;
use crate::backend::kernels::{BLOCK, DOMAIN, linear_node};
use crate::error::Result;
use crate::graph::onnx::builder::Builder;
use crate::graph::onnx::proto::{Attribute, Tensor};

/// Inputs that share a scale where the weights have only one for each output.
const GROUP_OF_INPUTS: usize = 256;

pub(super) struct Linear<'a> {
    /// The tokens, and the residual or an empty name.
    pub(super) inputs: [&'a str; 2],
    /// The weight of the norm before it, and any bias.
    norm: Vec<&'a Tensor>,
    /// With two, the first is the gate.
    products: Vec<Product<'a>>,
    attributes: Vec<Attribute>,
}

impl<'a> Linear<'a> {
    pub(super) fn giving(source: &'a WrittenGraph, value: &str) -> Option<Self> {
        let with_residual = || {
            let [residual, update] = source.operands(value, "Add")?;
            // A constant may be narrower than the tokens, and be repeated.
            source.constant(residual).is_none().then_some(())?;
            let mut linear = Self::before_residual(source, update)?;
            linear.inputs[1] = residual;
            Some(linear)
        };
        let mut linear = Self::before_residual(source, value).or_else(with_residual)?;
        let norm = ["RMSNormalization", "LayerNormalization"]
            .iter()
            .find_map(|op_type| source.producer(linear.inputs[0], op_type));
        if let Some(norm) = norm {
            let (input, vectors) = norm.input.split_first()?;
            linear.inputs[0] = input;
            linear.norm =
                vectors.iter().map(|name| source.constant(name)).collect::<Option<_>>()?;
            let epsilon = norm.attribute("epsilon")?.f?;
            linear.attributes.push(Attribute::float(linear_node::EPSILON, epsilon));
        }
        Some(linear)
    }

    fn before_residual(source: &'a WrittenGraph, value: &str) -> Option<Self> {
        let plain = |value: &str, attributes| {
            let (input, product) = with_bias(source, value)?;
            Some(Self {
                inputs: [input, ""],
                norm: Vec::new(),
                products: vec![product],
                attributes,
            })
        };
        let activated = |value: &str| {
            let (input, attribute) = activation(source, value)?;
            plain(input, vec![attribute])
        };
        let gated = || {
            let [gate, up] = source.operands(value, "Mul")?;
            let (mut linear, (input, up)) = (activated(gate)?, with_bias(source, up)?);
            (input == linear.inputs[0] && up.is_shaped_like(&linear.products[0])).then_some(())?;
            linear.products.push(up);
            linear.attributes.push(Attribute::int(linear_node::GATED, 1));
            Some(linear)
        };
        plain(value, Vec::new()).or_else(|| activated(value)).or_else(gated)
    }

    pub(super) fn write(
        &self,
        source: &WrittenGraph,
        onnx: &mut Builder,
        output: &str,
    ) -> Result<()> {
        use linear_node::*;
        let Product { inputs, outputs, group, .. } = self.products[0];
        let mut attributes = self.attributes.clone();
        attributes.extend([Attribute::int(INPUTS, inputs), Attribute::int(OUTPUTS, outputs)]);
        attributes.push(Attribute::int(GROUP, group.unwrap_or(GROUP_OF_INPUTS) / BLOCK));
        for (name, vector) in [NORM_WEIGHT, NORM_BIAS].into_iter().zip(&self.norm) {
            attributes.push(onnx.stored(name, [source.exactly::<f32>(vector, inputs)?])?);
        }
        attributes.extend(packing::write(source, &self.products, onnx)?);
        onnx.op_into(&format!("{DOMAIN}.{NAME}"), &self.inputs, &attributes, &[output]);
        Ok(())
    }
}

/// What goes into the activation that gives `value`, and the attribute that stands for it.
fn activation<'a>(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Attribute)> {
    if let Some(gelu) = source.producer(value, "Gelu") {
        let is_tanh = gelu.attribute("approximate").is_some();
        let name = if is_tanh { linear_node::GELU_TANH } else { linear_node::GELU };
        return Some((gelu.input.first()?, Attribute::int(name, 1)));
    }
    let [input, gate] = source.operands(value, "Mul")?;
    let slope = match source.operands(gate, "Sigmoid")? {
        [same] if same == input => 1.0,
        [steeper] => {
            let [_, slope] = source.operands(steeper, "Mul").filter(|[same, _]| *same == input)?;
            f32::from_le_bytes(*source.constant(slope)?.raw_data.as_array()?)
        }
    };
    Some((input, Attribute::float(linear_node::SWISH_SLOPE, slope)))
}

/// The product that gives `value`, and its input.
fn with_bias<'a>(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Product<'a>)> {
    let Some([sum, bias]) = source.operands(value, "Add") else { return product(source, value) };
    let bias = Some(source.constant(bias).filter(|bias| bias.dims.len() == 1)?);
    product(source, sum).map(|(input, product)| (input, Product { bias, ..product }))
}

fn product<'a>(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Product<'a>)> {
    let sizes = |tensor: &Tensor| Vec::from_iter(tensor.dims.iter().map(|&size| size as usize));
    let (input, levels, scales, inputs, outputs, group);
    if let Some(node) = source.producer(value, "MatMulNBits") {
        let is_whole_blocks =
            |size: &usize| size.is_multiple_of(BLOCK) && (BLOCK..=256).contains(size);
        let size = node.size("block_size").filter(is_whole_blocks)?;
        node.size("bits").filter(|&bits| bits == 8)?;
        [input, levels, scales] = source.operands(value, "MatMulNBits")?;
        ([inputs, outputs], group) = ([node.size("K")?, node.size("N")?], Some(size));
    } else {
        let [scaled, largest] = source.operands(value, "Mul")?;
        let unit;
        [unit, levels, scales] = source.operands(scaled, "DynamicQuantizeMatMul")?;
        [input, _] = source.operands(unit, "Div").filter(|[_, same]| *same == largest)?;
        ([inputs, outputs], group) = (*sizes(source.constant(levels)?).as_array()?, None);
    }
    let (levels, scales) = (source.constant(levels)?, source.constant(scales)?);
    inputs.checked_mul(outputs).filter(|&count| (1..1 << 40).contains(&count))?;
    Some((input, Product { inputs, outputs, levels, scales, group, bias: None }))
}
