//! Attention, as ONNX Runtime's fused operators or as plain ones.

use super::builder::Builder;
use super::proto::{Attribute, Element};
use super::{Form, Writer};
use crate::backend::ports;
use crate::graph::{Attention, CachedLayer, Value};

impl Writer {
    pub(super) fn attention(&mut self, attention: &Attention) -> String {
        let [query, key, value] = self.operands(attention);
        let onnx = &mut self.onnx;
        if self.form != Form::Portable && attention.heads() == attention.kv_heads() {
            let heads = Attribute::int("num_heads", attention.heads());
            return onnx.op("com.microsoft.MultiHeadAttention", &[&query, &key, &value], &[heads]);
        }
        let [key, value] = [key, value].map(|input| by_head(onnx, &input, attention));
        plain(onnx, attention, [&query, &key, &value], None)
    }

    /// Windows are small, so plain operators cost little here.
    pub(super) fn window_attention(&mut self, attention: &Attention, bias: Value) -> String {
        let (size, bias) = (bias.width as i64, self.name(bias));
        let [query, key, value] = [attention.query, attention.key, attention.value]
            .map(|input| (self.name(input), input.width as i64));
        let onnx = &mut self.onnx;
        let [query, key, value] =
            [query, key, value].map(|(input, width)| onnx.reshape(&input, &[-1, size, width]));
        let [key, value] = [key, value].map(|input| by_head(onnx, &input, attention));
        let bias = onnx.reshape(&bias, &[-1, 1, 1, size]);
        plain(onnx, attention, [&query, &key, &value], Some(&bias))
    }

    pub(super) fn cached_attention(
        &mut self,
        attention: &Attention,
        cache: &CachedLayer,
    ) -> String {
        let [query, key, value] = self.operands(attention);
        let onnx = &mut self.onnx;
        let shape = [None, Some(attention.kv_heads()), None, Some(attention.head_width)];
        let [(past_key, present_key), (past_value, present_value)] = ["key", "value"].map(|kind| {
            let [past, present] =
                [ports::PAST, ports::PRESENT].map(|tense| format!("{tense}{}.{kind}", cache.layer));
            onnx.output(&present, &shape);
            (onnx.input(&past, Element::F32, &shape), present)
        });

        if self.form == Form::Portable {
            for (past, new, present) in
                [(&past_key, &key, &present_key), (&past_value, &value, &present_value)]
            {
                let new = by_head(onnx, new, attention);
                onnx.op_into("Concat", &[past, &new], &[Attribute::int("axis", 2)], &[present]);
            }
            let bias = bias_port(onnx, cache);
            return plain(onnx, attention, [&query, &present_key, &present_value], Some(&bias));
        }

        const BIAS_INPUT: usize = 10;
        const NEW_TOKENS_INPUT: usize = 16;
        let last_slots = onnx.input(ports::LAST_SLOTS, Element::I32, &[None]);
        let total = onnx.input(ports::TOTAL_LENGTH, Element::I32, &[]);
        let mut attributes = vec![
            Attribute::int("num_heads", attention.heads()),
            Attribute::int("kv_num_heads", attention.kv_heads()),
        ];
        // A bias cannot undo the operator's own causal mask, and without that mask it takes
        // neither a window nor padded rows.
        let (position, last_input) = if cache.two_way {
            attributes.push(Attribute::int("causal", 0));
            (BIAS_INPUT, bias_port(onnx, cache))
        } else {
            attributes.extend(cache.window.map(|size| Attribute::int("local_window_size", size)));
            (NEW_TOKENS_INPUT, onnx.input(ports::NEW_TOKENS, Element::I32, &[None]))
        };
        let mut inputs: Vec<&str> =
            vec![&query, &key, &value, &past_key, &past_value, &last_slots, &total];
        inputs.resize(position, "");
        inputs.push(&last_input);
        let output = onnx.fresh_name();
        let outputs = [&output, &present_key, &present_value].map(String::as_str);
        onnx.op_into("com.microsoft.GroupQueryAttention", &inputs, &attributes, &outputs);
        output
    }

    fn operands(&self, attention: &Attention) -> [String; 3] {
        [attention.query, attention.key, attention.value].map(|value| self.name(value))
    }
}

fn bias_port(onnx: &mut Builder, cache: &CachedLayer) -> String {
    onnx.input(&ports::attention_bias(cache.window), Element::F32, &[None, Some(1), None, None])
}

/// `[rows, heads, tokens, head_width]`.
fn by_head(onnx: &mut Builder, input: &str, attention: &Attention) -> String {
    let heads = onnx.reshape(input, &[0, 0, -1, attention.head_width as i64]);
    onnx.transpose(&heads, &[0, 2, 1, 3])
}

/// `key` and `value` are already [`by_head`]. The query heads that share them are laid end to end
/// as further tokens, so that the cache is never repeated.
fn plain(
    onnx: &mut Builder,
    attention: &Attention,
    [query, key, value]: [&str; 3],
    bias: Option<&str>,
) -> String {
    let [heads, kv_heads, head_width] =
        [attention.heads(), attention.kv_heads(), attention.head_width].map(|size| size as i64);
    let scale = onnx.scalar((head_width as f32).sqrt().recip());
    let query = onnx.op("Mul", &[query, &scale], &[]);
    let query = by_head(onnx, &query, attention);
    let query = onnx.reshape(&query, &[0, kv_heads, -1, head_width]);
    let key = onnx.transpose(key, &[0, 1, 3, 2]);
    let mut scores = onnx.op("MatMul", &[&query, &key], &[]);
    if let Some(bias) = bias {
        let copies = vec![bias; attention.heads() / attention.kv_heads()];
        let bias = onnx.op("Concat", &copies, &[Attribute::int("axis", 2)]);
        scores = onnx.op("Add", &[&scores, &bias], &[]);
    }
    let shares = onnx.op("Softmax", &[&scores], &[]);
    let mixed = onnx.op("MatMul", &[&shares, value], &[]);
    let mixed = onnx.reshape(&mixed, &[0, heads, -1, head_width]);
    let mixed = onnx.transpose(&mixed, &[0, 2, 1, 3]);
    onnx.reshape(&mixed, &[0, 0, heads * head_width])
}
