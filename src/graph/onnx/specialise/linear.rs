//! Finding a quantised product with the operations around it, and making them one step.

use super::product::Product;
use super::written::WrittenGraph;
use crate::error::Result;
use crate::graph::onnx::proto::Tensor;
use crate::graph::weight_file::WeightFile;
use crate::kernels::{Activation, NormPlace, Packer, ProductStep};

pub(super) struct Linear<'a> {
    /// The tokens, and any residual.
    pub(super) inputs: Vec<&'a str>,
    norm: Option<Norm<'a>>,
    /// With two, the first is the gate.
    products: Vec<Product<'a>>,
    activation: Option<Activation>,
}

struct Norm<'a> {
    weight: &'a Tensor,
    bias: Option<&'a Tensor>,
    epsilon: f32,
}

impl<'a> Linear<'a> {
    pub(super) fn giving(source: &'a WrittenGraph, value: &str) -> Option<Self> {
        let with_residual = || {
            let [residual, update] = source.operands(value, "Add")?;
            // A constant may be narrower than the tokens, and be repeated.
            source.constant(residual).is_none().then_some(())?;
            let mut linear = Self::before_residual(source, update)?;
            linear.inputs.push(residual);
            Some(linear)
        };
        let mut linear = Self::before_residual(source, value).or_else(with_residual)?;
        let norm = ["RMSNormalization", "LayerNormalization"]
            .iter()
            .find_map(|op_type| source.producer(linear.inputs[0], op_type));
        if let Some(norm) = norm {
            let ([input, weight], bias) = norm.input.split_first_chunk()?;
            linear.inputs[0] = input;
            linear.norm = Some(Norm {
                weight: source.constant(weight)?,
                bias: if let [bias] = bias { Some(source.constant(bias)?) } else { None },
                epsilon: norm.attribute("epsilon")?.f?,
            });
        }
        Some(linear)
    }

    fn before_residual(source: &'a WrittenGraph, value: &str) -> Option<Self> {
        let plain = |value: &str, activation| {
            let (input, product) = Product::giving(source, value)?;
            Some(Self { inputs: vec![input], norm: None, products: vec![product], activation })
        };
        let activated = |value: &str| {
            let (input, activation) = activation(source, value)?;
            plain(input, Some(activation))
        };
        let gated = || {
            let [gate, up] = source.operands(value, "Mul")?;
            let (mut linear, (input, up)) = (activated(gate)?, Product::giving(source, up)?);
            (input == linear.inputs[0] && up.shape == linear.products[0].shape).then_some(())?;
            linear.products.push(up);
            Some(linear)
        };
        plain(value, None).or_else(|| activated(value)).or_else(gated)
    }

    /// Appends its weights to `file`, in the order in which the step reads them.
    pub(super) fn write(
        &self,
        source: &WrittenGraph,
        file: &mut WeightFile,
    ) -> Result<ProductStep> {
        let mut norm = None;
        if let Some(Norm { weight, bias, epsilon }) = self.norm {
            let inputs = self.products[0].shape.inputs;
            let mut store = |vector| file.append([source.exactly::<f32>(vector, inputs)?]);
            let weight = store(weight)?;
            norm = Some(NormPlace { weight, bias: bias.map(store).transpose()?, epsilon });
        }
        let matrices = self.products.iter().map(|product| product.read(source));
        let packer = Packer::new(matrices.collect::<Result<_>>()?);
        let (layout, packed) = (packer.layout(), file.append(packer.pieces())?);
        Ok(ProductStep { layout, packed, norm, activation: self.activation })
    }
}

/// What goes into the activation that gives `value`, and which it is.
fn activation<'a>(source: &'a WrittenGraph, value: &str) -> Option<(&'a str, Activation)> {
    if let Some(gelu) = source.producer(value, "Gelu") {
        let is_tanh = gelu.attribute("approximate").is_some();
        let activation = if is_tanh { Activation::GeluTanh } else { Activation::Gelu };
        return Some((gelu.input.first()?, activation));
    }
    let [input, gate] = source.operands(value, "Mul")?;
    let slope = match source.operands(gate, "Sigmoid")? {
        [same] if same == input => 1.0,
        [steeper] => {
            let [_, slope] = source.operands(steeper, "Mul").filter(|[same, _]| *same == input)?;
            f32::from_le_bytes(*source.constant(slope)?.raw_data.as_array()?)
        }
    };
    Some((input, Activation::Swish(slope)))
}
