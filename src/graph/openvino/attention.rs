//! Rotary positions and attention, with the KV cache as the graph's own state.

use super::builder::{Attributes, Builder, Output};
use super::{Lowered, SWAP_TOKENS_AND_HEADS, Writer};
use crate::backend::ports;
use crate::error::Result;
use crate::graph::{Attention, CachedLayer, Value};

impl Writer {
    /// `x * cos + [-high, low] * sin`, which the plugins make into one kernel.
    pub(super) fn rotary(&mut self, input: Value, cos: Value, sin: Value) -> Result<Lowered> {
        let (half, head_width) = (cos.width, 2 * cos.width);
        let input = self.by_head(input, head_width)?;
        let (cos, sin) = (self.rotary_table(cos)?, self.rotary_table(sin)?);
        let ir = &mut self.ir;
        let halves = ir.split(input, 3, &[half, half])?;
        let negated = ir.with_scalar("Multiply", halves[1], -1.0)?;
        let quarter_turn = ir.concat(&[negated, halves[0]], -1);
        let along = ir.binary("Multiply", input, cos);
        let across = ir.binary("Multiply", quarter_turn, sin);
        Ok(Lowered::ByHead { output: ir.binary("Add", along, across), head_width })
    }

    /// `[rows, 1, tokens, head_width]`.
    fn rotary_table(&mut self, table: Value) -> Result<Output> {
        if let Some(&shaped) = self.rotary_tables.get(&table) {
            return Ok(shaped);
        }
        let half = self.flat(table)?;
        let whole = self.ir.concat(&[half, half], -1);
        let shaped = self.ir.unsqueeze(whole, 1)?;
        self.rotary_tables.insert(table, shaped);
        Ok(shaped)
    }

    /// With a cache, the bias port alone decides what a token sees: order, windows, two-way runs,
    /// padding and the slots of tokens that were cut.
    pub(super) fn attention(
        &mut self,
        attention: &Attention,
        cache: Option<&CachedLayer>,
    ) -> Result<Lowered> {
        let head_width = attention.head_width;
        let mut inputs = vec![self.by_head(attention.query, head_width)?];
        for (kind, value) in [("key", attention.key), ("value", attention.value)] {
            let mut heads = self.by_head(value, head_width)?;
            if let Some(cache) = cache {
                let variable = format!("cache.{}.{kind}", cache.layer);
                heads = append_to_state(&mut self.ir, &variable, heads, attention)?;
            }
            inputs.push(repeat_heads(&mut self.ir, heads, attention)?);
        }
        if let Some(cache) = cache {
            inputs.push(self.ir.input(&ports::attention_bias(cache.window), "f32", "?,1,?,?"));
        }
        Ok(self.attend(&inputs, head_width))
    }

    pub(super) fn window_attention(
        &mut self,
        attention: &Attention,
        bias: Value,
    ) -> Result<Lowered> {
        let shape = [-1, bias.width as i64, attention.heads() as i64, attention.head_width as i64];
        let mut inputs = Vec::new();
        for value in [attention.query, attention.key, attention.value] {
            let flat = self.flat(value)?;
            let by_token = self.ir.reshape(flat, &shape)?;
            inputs.push(self.ir.transpose(by_token, &SWAP_TOKENS_AND_HEADS)?);
        }
        let bias = self.flat(bias)?;
        inputs.push(self.ir.unsqueeze(bias, 1)?);
        Ok(self.attend(&inputs, attention.head_width))
    }

    fn attend(&mut self, inputs: &[Output], head_width: usize) -> Lowered {
        let output = self.ir.op(("ScaledDotProductAttention", 13), inputs, &[("causal", &false)]);
        Lowered::ByHead { output, head_width }
    }
}

/// Returns the variable's slots followed by `new`, and keeps that for the next step.
fn append_to_state(
    ir: &mut Builder,
    variable: &str,
    new: Output,
    attention: &Attention,
) -> Result<Output> {
    let (heads, head_width) = (attention.kv_heads(), attention.head_width);
    let sources = ir.input(ports::BEAM_IDX, "i32", "?");

    // A new request starts with as many rows as its first step has, and no slots.
    let rows = ir.op(("ShapeOf", 3), &[sources], &[("output_type", &"i64")]);
    let rest = ir.sizes(&[heads, 0, head_width])?;
    let (zero, shape) = (ir.scalar(0.0)?, ir.concat(&[rows, rest], 0));
    let empty = ir.op(("Broadcast", 3), &[zero, shape], &[("mode", &"numpy")]);

    let attributes: Attributes = &[
        ("variable_id", &variable),
        ("variable_type", &"f32"),
        ("variable_shape", &format!("?,{heads},?,{head_width}")),
    ];
    let stored = ir.op(("ReadValue", 6), &[empty], attributes);
    let past = ir.gather(stored, sources, 0)?;
    let present = ir.concat(&[past, new], 2);
    ir.op(("Assign", 6), &[present], &[("variable_id", &variable)]);
    Ok(present)
}

/// One key or value head for each query head. The fused kernel reads them without the copy.
fn repeat_heads(ir: &mut Builder, input: Output, attention: &Attention) -> Result<Output> {
    let copies = attention.heads() / attention.kv_heads();
    if copies == 1 {
        return Ok(input);
    }
    let single = ir.unsqueeze(input, 2)?;
    let ones = ir.floats(&[1, 1, copies, 1, 1], &vec![1.0; copies])?;
    let repeated = ir.binary("Multiply", single, ones);
    ir.reshape(repeated, &[0, attention.heads() as i64, -1, attention.head_width as i64])
}
