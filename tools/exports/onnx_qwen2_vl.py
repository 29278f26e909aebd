"""Exports a Qwen2-VL checkpoint from PyTorch in the hub's ONNX layout."""

from pathlib import Path

import onnx
import torch
import transformers
from transformers.models.qwen2_vl.modeling_qwen2_vl import apply_rotary_pos_emb_vision

from tools.exports.onnx import Graph, Tensors, copy_settings, decoder, embed_tokens, trace

POSITION_AXES = 3


def export(checkpoint: Path, out: Path) -> None:
    model = transformers.Qwen2VLForConditionalGeneration.from_pretrained(
        checkpoint, dtype=torch.float32, attn_implementation="eager"
    )
    folder = out / "onnx"
    folder.mkdir(parents=True, exist_ok=True)
    copy_settings(checkpoint, out)
    text = model.model.language_model
    for name, graph in [
        ("embed_tokens", embed_tokens(text)),
        ("vision_encoder", vision_encoder(model.model.visual)),
        ("decoder_model_merged", with_three_axes(decoder(text, model.lm_head, takes_ids=False))),
    ]:
        onnx.save(trace(model, graph), folder / f"{name}.onnx")


def with_three_axes(graph: Graph) -> Graph:
    sample, axes = graph.inputs["position_ids"]
    shifted = {axis + 1: name for axis, name in axes.items()}
    graph.inputs["position_ids"] = (sample.repeat(POSITION_AXES, 1, 1), shifted)
    return graph


def vision_encoder(tower: torch.nn.Module) -> Graph:
    """Reads the first grid only: like the hub's, it takes one picture at a time."""
    config = tower.config
    merge = config.spatial_merge_size

    def run(ports: Tensors) -> list[torch.Tensor]:
        patch = torch.arange(ports["pixel_values"].shape[0])
        blocks_per_row = ports["grid_thw"][0, 2] // merge
        block, within = patch // merge**2, patch % merge**2
        row = block // blocks_per_row * merge + within // merge
        column = block % blocks_per_row * merge + within % merge
        frequencies = tower.rotary_pos_emb.inv_freq
        angles = torch.cat([index[:, None] * frequencies for index in (row, column)] * 2, dim=1)
        hidden = tower.patch_embed(ports["pixel_values"])
        for layer in tower.blocks:
            hidden = hidden + attend(layer.attn, layer.norm1(hidden), angles)
            hidden = hidden + layer.mlp(layer.norm2(hidden))
        return [tower.merger(hidden)]

    rows, columns = 2 * merge, 3 * merge
    values = config.in_channels * config.temporal_patch_size * config.patch_size**2
    return Graph(
        run,
        {
            "pixel_values": (torch.zeros(rows * columns, values), {0: "num_patches"}),
            "grid_thw": (torch.tensor([[1, rows, columns]]), {0: "num_images"}),
        },
        {"image_features": {0: "num_features"}},
    )


def attend(attention: torch.nn.Module, hidden: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
    """The model's own code splits by picture, which would fix the sizes in the trace."""
    stacked = attention.qkv(hidden).reshape(-1, 3, attention.num_heads, attention.head_dim)
    queries, keys, values = stacked.unbind(1)
    queries, keys = apply_rotary_pos_emb_vision(queries, keys, angles.cos(), angles.sin())
    scores = queries.transpose(0, 1) @ keys.permute(1, 2, 0) * attention.scaling
    gathered = scores.softmax(-1) @ values.transpose(0, 1)
    return attention.proj(gathered.transpose(0, 1).flatten(1))
