"""The networks of an original InternVL or NVLM-D checkpoint, made of transformers' modules."""

import math
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.internvl.modeling_internvl import InternVLModel

from oracle_uncached import Tensors, build_decoder, read_weights, renamed
from tiny_weights import Config

TOWER_NAMES = {
    "class_embedding": "cls_token",
    "patch_embedding.": "patch_embeddings.projection.",
    "position_embedding": "position_embeddings",
    "encoder.layers.": "encoder.layer.",
    "attn.proj.": "attn.projection_layer.",
    ".attn.": ".attention.",
    ".norm1.": ".layernorm_before.",
    ".norm2.": ".layernorm_after.",
    ".ls1": ".lambda_1",
    ".ls2": ".lambda_2",
}

INTERNLM2_NAMES = {
    "tok_embeddings": "embed_tokens",
    "output.weight": "lm_head.weight",
    "attention_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attention.wo": "attention.o_proj",
    ".attention.": ".self_attn.",
    "feed_forward.w1": "mlp.gate_proj",
    "feed_forward.w3": "mlp.up_proj",
    "feed_forward.w2": "mlp.down_proj",
}


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """From normalised tiles to [tiles, tokens, the decoder's width]."""

    def __init__(self, folder: Path, config: Config) -> None:
        super().__init__()
        self.tower = build_tower(folder, config["vision_config"])
        layers = self.tower.encoder.layer
        self.tower.encoder.layer = layers[: len(layers) + config["select_layer"] + 1]
        self.projector = build_projector(folder)
        self.side = config["force_image_size"] // config["vision_config"]["patch_size"]
        self.ratio = config["downsample_ratio"]
        self.transposed = config["ps_version"] == "v1"
        self.tokens_per_view = math.floor(self.side * self.ratio) ** 2
        self.eval()

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        patches = self.tower(pixel_values).last_hidden_state[:, 1:]
        grid = patches.reshape(-1, self.side, self.side, self.tower.config.hidden_size)
        # This method reads nothing from its model.
        cells = InternVLModel.pixel_shuffle(None, grid, self.ratio)
        return self.projector((cells.transpose(1, 2) if self.transposed else cells).flatten(1, 2))


def build_tower(folder: Path, config: Config) -> Any:
    shared = ["hidden_act", "hidden_size", "intermediate_size", "layer_norm_eps", "norm_type"]
    shared += ["image_size", "num_attention_heads", "num_hidden_layers", "patch_size"]
    tower = transformers.InternVLVisionModel(
        transformers.InternVLVisionConfig(
            attention_bias=config["qkv_bias"],
            use_qk_norm=config["qk_normalization"],
            **{key: config[key] for key in shared},
        )
    )
    width, tensors = config["hidden_size"], {}
    for name, tensor in read_weights(folder, "vision_model.").items():
        # The slices drop NVLM-D's padding heads.
        if ".qkv." in name:
            for letter, block in zip("qkv", tensor.chunk(3), strict=True):
                tensors[name.replace("qkv", f"{letter}_proj")] = block[:width]
        elif ".attn." in name:
            tensors[name] = tensor[..., :width]
        else:
            tensors[name] = tensor
    tower.load_state_dict(renamed(tensors, TOWER_NAMES))
    return tower


def build_projector(folder: Path) -> torch.nn.Module:
    tensors = read_weights(folder, "mlp1.")
    inner, inputs = tensors["1.weight"].shape
    bias = "1.bias" in tensors
    projector = torch.nn.Sequential(
        torch.nn.LayerNorm(inputs),
        torch.nn.Linear(inputs, inner, bias),
        torch.nn.GELU(),
        torch.nn.Linear(inner, len(tensors["3.weight"]), bias),
    )
    projector.load_state_dict(tensors)
    return projector


def build_language_model(folder: Path, config: Config) -> Any:
    text, tensors = config["llm_config"], read_weights(folder, "language_model.")
    if text["model_type"] == "internlm2":
        return build_decoder(text | {"model_type": "llama"}, internlm2_as_llama(tensors, text))
    return build_decoder(text, tensors)


def internlm2_as_llama(tensors: Tensors, config: Config) -> Tensors:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    groups = config["num_key_value_heads"]
    unpacked = {name: tensor for name, tensor in tensors.items() if "wqkv" not in name}
    for name in tensors.keys() - unpacked.keys():
        # Each key head's rows follow those of its query heads, and its value head's come last.
        grouped = tensors[name].reshape(groups, -1, width // heads, width)
        for letter, rows in zip("qkv", grouped.split([heads // groups, 1, 1], dim=1), strict=True):
            unpacked[name.replace("wqkv", f"{letter}_proj")] = rows.reshape(-1, width)
    return renamed(unpacked, INTERNLM2_NAMES)
