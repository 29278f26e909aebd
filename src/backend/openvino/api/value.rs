//! Our tensors as the engine's, and back.

use std::ops::Range;
use std::ptr;

use bytemuck::{AnyBitPattern, NoUninit};
use half::{bf16, f16};
use ndarray::{Array2, ArrayD};
use openvino_sys::{self as sys, ov_element_type_e as Type};

use super::model::Port;
use super::{Owned, check};
use crate::backend::tensor::Tensor;
use crate::error::{Result, bail};

/// A port's element type, if it is one that we can convert.
#[derive(Clone, Copy)]
pub(super) struct Element(Option<Type>);

impl Element {
    pub(super) fn from_code(code: u32) -> Self {
        let known = [Type::F32, Type::F16, Type::BF16, Type::I64, Type::I32, Type::OV_BOOLEAN];
        Self(known.into_iter().find(|&element| element as u32 == code))
    }
}

pub(super) struct Value(Owned<sys::ov_tensor_t>);

impl Value {
    pub(super) fn new(handle: Owned<sys::ov_tensor_t>) -> Self {
        Self(handle)
    }

    pub(super) fn get(&self) -> *mut sys::ov_tensor_t {
        self.0.get()
    }

    /// A copy of `tensor` in the element type that `port` declares.
    pub(super) fn for_port(port: &Port, tensor: &Tensor) -> Result<Self> {
        match (tensor, port.element.0) {
            (Tensor::F32(array), Some(to @ Type::F32)) => Self::filled(to, array, |x| x),
            (Tensor::F32(array), Some(to @ Type::F16)) => Self::filled(to, array, f16::from_f32),
            (Tensor::F32(array), Some(to @ Type::BF16)) => Self::filled(to, array, bf16::from_f32),
            (Tensor::I64(array), Some(to @ Type::I64)) => Self::filled(to, array, |x| x),
            (Tensor::I64(array), Some(to @ Type::I32)) => Self::filled(to, array, |x| x as i32),
            (Tensor::I32(array), Some(to @ Type::I32)) => Self::filled(to, array, |x| x),
            (Tensor::I32(array), Some(to @ Type::I64)) => Self::filled(to, array, i64::from),
            (Tensor::Bool(array), Some(to @ Type::OV_BOOLEAN)) => Self::filled(to, array, u8::from),
            (Tensor::Bool(array), Some(to @ Type::I64)) => Self::filled(to, array, i64::from),
            (Tensor::Bool(array), Some(to @ Type::F32)) => Self::filled(to, array, f32::from),
            _ => bail!(
                UnsupportedModel,
                "the graph's input {:?} has an element type that ocelli cannot feed",
                port.name
            ),
        }
    }

    pub(super) fn to_f32(&self, port: &Port) -> Result<ArrayD<f32>> {
        let shape = self.shape()?;
        let elements = self.floats(port, 0..shape.iter().product())?;
        Ok(ArrayD::from_shape_vec(shape, elements).expect("a value fills its shape"))
    }

    /// Copies only the rows of the last axis that `choose` picks, given the shape.
    pub(super) fn rows_to_f32(
        &self,
        port: &Port,
        choose: impl FnOnce(&[usize]) -> Result<Vec<usize>>,
    ) -> Result<Array2<f32>> {
        let shape = self.shape()?;
        let (rows, width) = (choose(&shape)?, shape.last().copied().unwrap_or(1));
        let mut elements = Vec::with_capacity(rows.len() * width);
        for row in &rows {
            elements.append(&mut self.floats(port, row * width..(row + 1) * width)?);
        }
        Ok(Array2::from_shape_vec((rows.len(), width), elements).expect("each row is whole"))
    }

    pub(super) fn floats(&self, port: &Port, span: Range<usize>) -> Result<Vec<f32>> {
        match port.element.0 {
            Some(Type::F32) => self.read(span, |x: f32| x),
            Some(Type::F16) => self.read(span, f16::to_f32),
            Some(Type::BF16) => self.read(span, bf16::to_f32),
            _ => bail!(UnsupportedModel, "the graph's output {:?} is not of floats", port.name),
        }
    }

    fn filled<T: Copy, U: NoUninit>(
        element: Type,
        array: &ArrayD<T>,
        convert: impl Fn(T) -> U,
    ) -> Result<Self> {
        let mut sizes: Vec<i64> = array.shape().iter().map(|&size| size as i64).collect();
        let shape = sys::ov_shape_t { rank: sizes.len() as i64, dims: sizes.as_mut_ptr() };
        // SAFETY: the calls are a pair, and the engine copies the sizes.
        let value = Self(unsafe {
            Owned::new(sys::ov_tensor_free, |out| sys::ov_tensor_create(element, shape, out))
        }?);
        let (start, len) = value.memory::<U>()?;
        let elements = array.as_slice().expect("tensors are row-major");
        for (index, &element) in elements[..len].iter().enumerate() {
            // SAFETY: the memory holds `len` elements, and nothing else knows of it yet.
            unsafe { start.add(index).write_unaligned(convert(element)) };
        }
        Ok(value)
    }

    fn read<T: AnyBitPattern>(
        &self,
        span: Range<usize>,
        convert: impl Fn(T) -> f32,
    ) -> Result<Vec<f32>> {
        let (start, len) = self.memory::<T>()?;
        assert!(span.end <= len, "a span lies inside its tensor");
        // SAFETY: the memory holds `len` elements, and the request that wrote them is idle.
        Ok(span.map(|index| convert(unsafe { start.add(index).read_unaligned() })).collect())
    }

    /// Where the elements start, and how many `T` fit there.
    fn memory<T>(&self) -> Result<(*mut T, usize)> {
        let (mut start, mut bytes) = (ptr::null_mut(), 0);
        // SAFETY: the tensor is alive.
        unsafe {
            check(sys::ov_tensor_get_byte_size(self.get(), &mut bytes))?;
            if bytes > 0 {
                check(sys::ov_tensor_data(self.get(), &mut start))?;
            }
        }
        Ok((start.cast(), bytes / size_of::<T>()))
    }

    fn shape(&self) -> Result<Vec<usize>> {
        let mut shape = sys::ov_shape_t { rank: 0, dims: ptr::null_mut() };
        // SAFETY: on success the shape holds `rank` sizes, which are copied before it is freed.
        unsafe {
            check(sys::ov_tensor_get_shape(self.get(), &mut shape))?;
            let sizes =
                (0..shape.rank as usize).map(|axis| *shape.dims.add(axis) as usize).collect();
            let _ = sys::ov_shape_free(&mut shape);
            Ok(sizes)
        }
    }
}
