//! OpenVINO's small operations, with the attributes and constant inputs that each needs.

use super::builder::{Attributes, Builder, Output};
use crate::error::Result;

impl Builder {
    pub(super) fn floats(&mut self, shape: &[usize], values: &[f32]) -> Result<Output> {
        self.constant("f32", shape, [values])
    }

    /// One value for each channel of a `[rows, tokens, width]` tensor.
    pub(super) fn per_channel(&mut self, values: &[f32]) -> Result<Output> {
        self.floats(&[1, 1, values.len()], values)
    }

    pub(super) fn scalar(&mut self, value: f32) -> Result<Output> {
        self.floats(&[], &[value])
    }

    pub(super) fn integers(&mut self, values: &[i64]) -> Result<Output> {
        self.constant("i64", &[values.len()], [values])
    }

    fn axis(&mut self, axis: i64) -> Result<Output> {
        self.constant("i64", &[], [[axis]])
    }

    /// `Add`, `Multiply` or the like, with broadcasting.
    pub(super) fn binary(&mut self, kind: &'static str, left: Output, right: Output) -> Output {
        self.op((kind, 1), &[left, right], &[("auto_broadcast", &"numpy")])
    }

    pub(super) fn with_scalar(
        &mut self,
        kind: &'static str,
        left: Output,
        right: f32,
    ) -> Result<Output> {
        let right = self.scalar(right)?;
        Ok(self.binary(kind, left, right))
    }

    /// `ReduceMean`, `ReduceMax` or the like over the last axis, which stays with size one.
    pub(super) fn reduce(&mut self, kind: &'static str, input: Output) -> Result<Output> {
        let axes = self.integers(&[-1])?;
        Ok(self.op((kind, 1), &[input, axes], &[("keep_dims", &true)]))
    }

    pub(super) fn widen(&mut self, input: Output) -> Output {
        self.op(("Convert", 1), &[input], &[("destination_type", &"f32")])
    }

    /// In `shape`, 0 keeps a dimension and -1 takes what is left.
    pub(super) fn reshape(&mut self, input: Output, shape: &[i64]) -> Result<Output> {
        let keeps_any = shape.contains(&0);
        let shape = self.integers(shape)?;
        Ok(self.op(("Reshape", 1), &[input, shape], &[("special_zero", &keeps_any)]))
    }

    pub(super) fn unsqueeze(&mut self, input: Output, axis: i64) -> Result<Output> {
        let axis = self.axis(axis)?;
        Ok(self.op(("Unsqueeze", 1), &[input, axis], &[]))
    }

    pub(super) fn transpose(&mut self, input: Output, order: &[i64]) -> Result<Output> {
        let order = self.integers(order)?;
        Ok(self.op(("Transpose", 1), &[input, order], &[]))
    }

    /// `[rows, channels, height, width]` under `[outputs, channels, 1, 1]`.
    pub(super) fn pointwise_convolution(&mut self, input: Output, weight: Output) -> Output {
        let attributes: Attributes = &[
            ("strides", &"1,1"),
            ("dilations", &"1,1"),
            ("pads_begin", &"0,0"),
            ("pads_end", &"0,0"),
            ("auto_pad", &"explicit"),
        ];
        self.op(("Convolution", 1), &[input, weight], attributes)
    }

    pub(super) fn gather(&mut self, input: Output, indices: Output, axis: i64) -> Result<Output> {
        let axis = self.axis(axis)?;
        Ok(self.op(("Gather", 8), &[input, indices, axis], &[("batch_dims", &0)]))
    }

    pub(super) fn concat(&mut self, inputs: &[Output], axis: i64) -> Output {
        self.op(("Concat", 1), inputs, &[("axis", &axis)])
    }

    /// Appends `count` zeros to each token of a `[rows, tokens, width]` tensor.
    pub(super) fn with_zero_channels(&mut self, input: Output, count: usize) -> Result<Output> {
        if count == 0 {
            return Ok(input);
        }
        let inputs = [input, self.sizes(&[0; 3])?, self.sizes(&[0, 0, count])?, self.scalar(0.0)?];
        Ok(self.op(("Pad", 1), &inputs, &[("pad_mode", &"constant")]))
    }

    pub(super) fn split(
        &mut self,
        input: Output,
        axis: i64,
        sizes: &[usize],
    ) -> Result<Vec<Output>> {
        let inputs = [input, self.axis(axis)?, self.sizes(sizes)?];
        Ok(self.layer(("VariadicSplit", 1), &inputs, &[], sizes.len()))
    }

    pub(super) fn sizes(&mut self, values: &[usize]) -> Result<Output> {
        self.integers(&values.iter().map(|&value| value as i64).collect::<Vec<_>>())
    }
}
