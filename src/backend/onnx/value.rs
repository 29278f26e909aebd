//! Our tensors as the engine's values, and back.

use half::f16;
use ndarray::ArrayD;
use ort::memory::{AllocationDevice, Allocator};
use ort::value::{DynTensor, PrimitiveTensorElementType, Shape, TensorElementType as Element};

use super::session::Port;
use crate::backend::tensor::Tensor;
use crate::error::{Result, bail};

pub(super) fn shape(sizes: &[usize]) -> Shape {
    Shape::new(sizes.iter().map(|&size| size as i64))
}

pub(super) fn zeros(element: Element, sizes: &[usize]) -> Result<DynTensor> {
    Ok(DynTensor::new(&Allocator::default(), element, shape(sizes))?)
}

/// A copy of `tensor` in the element type that `port` declares.
pub(super) fn for_port(port: &Port, tensor: &Tensor) -> Result<DynTensor> {
    fn fill<T: Copy, U: PrimitiveTensorElementType>(
        value: &mut DynTensor,
        array: &ArrayD<T>,
        convert: impl Fn(T) -> U,
    ) -> Result<()> {
        let elements = array.as_slice().expect("tensors are row-major");
        for (target, &element) in value.try_extract_tensor_mut()?.1.iter_mut().zip(elements) {
            *target = convert(element);
        }
        Ok(())
    }
    let mut value = zeros(port.element, tensor.shape())?;
    match (tensor, port.element) {
        (Tensor::F32(array), Element::Float32) => fill(&mut value, array, |x| x),
        (Tensor::F32(array), Element::Float16) => fill(&mut value, array, f16::from_f32),
        (Tensor::I64(array), Element::Int64) => fill(&mut value, array, |x| x),
        (Tensor::I64(array), Element::Int32) => fill(&mut value, array, |x| x as i32),
        (Tensor::I32(array), Element::Int32) => fill(&mut value, array, |x| x),
        (Tensor::Bool(array), Element::Bool) => fill(&mut value, array, |x| x),
        (Tensor::Bool(array), Element::Int64) => fill(&mut value, array, i64::from),
        (_, element) => {
            bail!(UnsupportedModel, "the graph's input {} has the type {element}", port.name)
        }
    }?;
    Ok(value)
}

pub(super) fn to_f32(value: &DynTensor) -> Result<ArrayD<f32>> {
    let elements = match value.data_type() {
        Element::Float16 => {
            value.try_extract_tensor::<f16>()?.1.iter().map(|x| x.to_f32()).collect()
        }
        _ => value.try_extract_tensor::<f32>()?.1.to_vec(),
    };
    let sizes: Vec<usize> = value.shape().iter().map(|&size| size as usize).collect();
    Ok(ArrayD::from_shape_vec(sizes, elements).expect("a value has as many elements as its shape"))
}

/// Like [`to_f32`], for a value that may be on a device.
pub(super) fn fetch(value: &DynTensor) -> Result<ArrayD<f32>> {
    if value.memory_info().is_cpu_accessible() {
        return to_f32(value);
    }
    to_f32(&value.to(AllocationDevice::CPU, 0)?)
}
