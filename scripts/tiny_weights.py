"""Seeded random weights under the names that published checkpoints use.

The usual initial values (tiny matrices, zero biases, unit norms) would hide a skipped bias or a
wrong position, so every tensor here is large enough to move the logits.
"""

from typing import Any

import numpy as np
import torch

Config = dict[str, Any]

# Makes attention pick a few positions instead of averaging them all.
QUERY_KEY_GAIN = 1.4
EMBEDDING_SPREAD = 0.3
LOGIT_SPREAD = 2.5


class Weights:
    def __init__(self, seed: int) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._random = np.random.default_rng(seed)

    def add_decoder(self, prefix: str, config: Config, head: str = "lm_head") -> None:
        """A Llama decoder, with its head unless that is tied."""
        width, inner = config["hidden_size"], config["intermediate_size"]
        queries, keys = attention_widths(config)
        self.add(f"{prefix}.embed_tokens.weight", (config["vocab_size"], width), EMBEDDING_SPREAD)
        for index in range(config["num_hidden_layers"]):
            layer = f"{prefix}.layers.{index}"
            self.add_norm(f"{layer}.input_layernorm", width)
            self.add_linear(f"{layer}.self_attn.q_proj", width, queries, QUERY_KEY_GAIN)
            self.add_linear(f"{layer}.self_attn.k_proj", width, keys, QUERY_KEY_GAIN)
            self.add_linear(f"{layer}.self_attn.v_proj", width, keys)
            self.add_linear(f"{layer}.self_attn.o_proj", queries, width, gain=0.6)
            self.add_norm(f"{layer}.post_attention_layernorm", width)
            self.add_linear(f"{layer}.mlp.gate_proj", width, inner)
            self.add_linear(f"{layer}.mlp.up_proj", width, inner)
            self.add_linear(f"{layer}.mlp.down_proj", inner, width)
        if config["tie_word_embeddings"]:
            # Mixed signs, or the head would favour the token just fed and repeat it for ever.
            self.add(f"{prefix}.norm.weight", (width,), 1.0)
        else:
            self.add_norm(f"{prefix}.norm", width)
            self.add_linear(head, width, config["vocab_size"], LOGIT_SPREAD)

    def add_qwen2_decoder(self, prefix: str, config: Config, head: str = "lm_head") -> None:
        self.add_decoder(prefix, config, head)
        queries, keys = attention_widths(config)
        for index in range(config["num_hidden_layers"]):
            for name, width in [("q_proj", queries), ("k_proj", keys), ("v_proj", keys)]:
                self.add_bias(f"{prefix}.layers.{index}.self_attn.{name}", width)

    def add_phi3_decoder(self, prefix: str, config: Config, head: str = "lm_head") -> None:
        self.add_decoder(prefix, config, head)
        for index in range(config["num_hidden_layers"]):
            layer = f"{prefix}.layers.{index}"
            self._fuse(f"{layer}.self_attn", "qkv_proj", ["q_proj", "k_proj", "v_proj"])
            self._fuse(f"{layer}.mlp", "gate_up_proj", ["gate_proj", "up_proj"])

    def add_head_norms(self, prefix: str, config: Config) -> None:
        for index in range(config["num_hidden_layers"]):
            for name in ("q_norm", "k_norm"):
                self.add_norm(f"{prefix}.layers.{index}.self_attn.{name}", config["head_dim"])

    def add_vision_tower(self, prefix: str, config: Config) -> None:
        """A SigLIP transformer."""
        width, inner = config["hidden_size"], config["intermediate_size"]
        patch = config["patch_size"]
        positions = (config["image_size"] // patch) ** 2
        patches = f"{prefix}.embeddings.patch_embedding"
        self.add(f"{patches}.weight", (width, 3, patch, patch), (3 * patch * patch) ** -0.5)
        self.add_bias(patches, width)
        self.add(f"{prefix}.embeddings.position_embedding.weight", (positions, width), 0.5)
        for index in range(config["num_hidden_layers"]):
            layer = f"{prefix}.encoder.layers.{index}"
            for name in ("layer_norm1", "layer_norm2"):
                self.add_layer_norm(f"{layer}.{name}", width)
            for name, inputs, outputs, gain in [
                ("self_attn.q_proj", width, width, QUERY_KEY_GAIN),
                ("self_attn.k_proj", width, width, QUERY_KEY_GAIN),
                ("self_attn.v_proj", width, width, 1.0),
                ("self_attn.out_proj", width, width, 0.6),
                ("mlp.fc1", width, inner, 1.0),
                ("mlp.fc2", inner, width, 0.6),
            ]:
                self.add_affine(f"{layer}.{name}", inputs, outputs, gain)
        self.add_layer_norm(f"{prefix}.post_layernorm", width)

    def add_linear(self, name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        """A matrix that scales the spread of its input by `gain`."""
        self.add(f"{name}.weight", (outputs, inputs), gain * inputs**-0.5)

    def add_affine(self, name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        self.add_linear(name, inputs, outputs, gain)
        self.add_bias(name, outputs)

    def add_layer_norm(self, name: str, width: int) -> None:
        self.add_norm(name, width)
        self.add_bias(name, width)

    def add_norm(self, name: str, width: int) -> None:
        self.add(f"{name}.weight", (width,), 0.2, mean=1.0)

    def add_bias(self, name: str, width: int) -> None:
        self.add(f"{name}.bias", (width,), 0.15)

    def add(self, name: str, shape: tuple[int, ...], spread: float, mean: float = 0.0) -> None:
        values = self._random.normal(mean, spread, shape).astype(np.float32)
        self.tensors[name] = torch.from_numpy(values)

    def _fuse(self, module: str, name: str, parts: list[str]) -> None:
        blocks = [self.tensors.pop(f"{module}.{part}.weight") for part in parts]
        self.tensors[f"{module}.{name}.weight"] = torch.cat(blocks)


def attention_widths(config: Config) -> tuple[int, int]:
    """Of all the query heads together, and of all the key heads."""
    head = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    return config["num_attention_heads"] * head, config["num_key_value_heads"] * head
