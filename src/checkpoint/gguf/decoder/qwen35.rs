//! `qwen35`: Qwen3.5, and MiniCPM-V 4.6's language model. Its keys call the delta rule `ssm`.

use serde_json::json;

use super::Architecture;
use super::draft::{Draft, FULL};
use super::names::{AROUND_ATTENTION, ENDS, HEAD_NORMS, MLP, Names, QKV};
use crate::error::Result;

pub(super) const QWEN35: Architecture = Architecture {
    model_type: "qwen3_5_text",
    usual_theta: 1e4,
    names: Names {
        outer: &[ENDS],
        block: &[AROUND_ATTENTION, QKV, HEAD_NORMS, MLP],
        tensors: &[
            ("post_attention_norm.weight", "post_attention_layernorm.weight"),
            ("attn_qkv.weight", "linear_attn.in_proj_qkv.weight"),
            ("attn_gate.weight", "linear_attn.in_proj_z.weight"),
            ("ssm_alpha.weight", "linear_attn.in_proj_a.weight"),
            ("ssm_beta.weight", "linear_attn.in_proj_b.weight"),
            ("ssm_conv1d.weight", "linear_attn.conv1d.weight"),
            ("ssm_a", "linear_attn.A_log"),
            ("ssm_dt.bias", "linear_attn.dt_bias"),
            ("ssm_norm.weight", "linear_attn.norm.weight"),
            ("ssm_out.weight", "linear_attn.out_proj.weight"),
        ],
    },
    restore,
};

/// Those of the delta rule.
#[derive(Clone, Copy)]
struct Heads {
    keys: usize,
    values: usize,
    key_width: usize,
    value_width: usize,
}

impl Heads {
    fn read(draft: &Draft<'_>) -> Result<Self> {
        let size = |key: &str| draft.keys.require_size(&format!("ssm.{key}"));
        let (keys, values, inner) =
            (size("group_count")?, size("time_step_rank")?, size("inner_size")?);
        if !values.is_multiple_of(keys) || !inner.is_multiple_of(values) {
            return Err(draft.file.inconsistent(format!(
                "its delta rule has {keys} key heads, {values} value heads and {inner} channels"
            )));
        }
        Ok(Self { keys, values, key_width: size("state_size")?, value_width: inner / values })
    }

    /// Where the file has a value head. transformers keeps those of one key head together, and the
    /// file has the first of each key head, then the second of each, and so on.
    fn stored_at(self, head: usize) -> usize {
        let sharing = self.values / self.keys;
        head % sharing * self.keys + head / sharing
    }
}

fn restore(draft: &mut Draft<'_>) -> Result<()> {
    draft.keys.refuse_unless("attention.sliding_window", 0)?;
    let heads = Heads::read(draft)?;
    let period = draft.keys.size_or("full_attention_interval", 4)?;
    let listed = draft.by_layer("attention.recurrent_layers")?;
    let recurs = |layer: usize| match &listed {
        Some(listed) => listed[layer] != 0,
        None => !(layer + 1).is_multiple_of(period),
    };
    let kind = |layer| if recurs(layer) { "linear_attention" } else { FULL };
    draft.set(json!({
        "layer_types": Vec::from_iter((0..draft.layers).map(kind)),
        "linear_conv_kernel_dim": draft.keys.require_size("ssm.conv_kernel")?,
        "linear_num_key_heads": heads.keys,
        "linear_num_value_heads": heads.values,
        "linear_key_head_dim": heads.key_width,
        "linear_value_head_dim": heads.value_width,
    }));
    let rope = &mut draft.config["rope_parameters"];
    if rope["partial_rotary_factor"].is_null() {
        rope["partial_rotary_factor"] = 1.0.into();
    }

    draft.take_one_from_norms(|name| !name.ends_with("ssm_norm.weight"));
    // Each head's queries are followed by its gate.
    let [queries, keys] = [2 * draft.heads, draft.kv_heads].map(|heads| heads * draft.head_width);
    (0..draft.layers).try_for_each(|layer| match recurs(layer) {
        true => restore_delta_rule(draft, layer, heads),
        false => draft.split_qkv(layer, queries, keys),
    })
}

fn restore_delta_rule(draft: &mut Draft<'_>, layer: usize, heads: Heads) -> Result<()> {
    let Heads { values, value_width, .. } = heads;
    let (queries_and_keys, inner) = (2 * heads.keys * heads.key_width, values * value_width);
    // Newer converters join the products of one input.
    let with_gate = [("attn_qkv", queries_and_keys + inner), ("attn_gate", inner)];
    draft.split(layer, "attn_qkv_gate", &with_gate)?;
    draft.split(layer, "ssm_beta_alpha", &[("ssm_beta", values), ("ssm_alpha", values)])?;
    draft.unsqueeze(layer, "ssm_conv1d.weight")?;
    draft.change(layer, "ssm_a", |_, rates| Ok(rates.mapped(|rate| (-rate).ln())))?;
    if values == heads.keys {
        return Ok(());
    }
    // With the row at which the value heads start, and the rows of each.
    for (name, first, rows) in [
        ("attn_qkv.weight", queries_and_keys, value_width),
        ("ssm_conv1d.weight", queries_and_keys, value_width),
        ("attn_gate.weight", 0, value_width),
        ("ssm_alpha.weight", 0, 1),
        ("ssm_beta.weight", 0, 1),
        ("ssm_a", 0, 1),
        ("ssm_dt.bias", 0, 1),
    ] {
        let source_of = move |row: usize| match row.checked_sub(first) {
            Some(row) => first + heads.stored_at(row / rows) * rows + row % rows,
            None => row,
        };
        draft.change(layer, name, |draft, tensor| match tensor.shape()[0] {
            len if len == first + values * rows => Ok(tensor.reordered(source_of)),
            _ => Err(draft.misfit(&tensor)),
        })?;
    }
    draft.change(layer, "ssm_out.weight", |draft, tensor| match tensor.row_len() {
        len if len == inner => {
            Ok(tensor.with_columns_reordered(value_width, move |head| heads.stored_at(head)))
        }
        _ => Err(draft.misfit(&tensor)),
    })
}
