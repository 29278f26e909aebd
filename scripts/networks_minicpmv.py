"""The networks of a MiniCPM-V 2.6 checkpoint, made of transformers' and PyTorch's modules."""

from pathlib import Path
from typing import Any

import torch
from transformers.models.idefics2.configuration_idefics2 import Idefics2VisionConfig
from transformers.models.idefics2.modeling_idefics2 import Idefics2VisionTransformer

from oracle_uncached import build_decoder, read_weights
from tiny_weights import Config

HEAD_WIDTH = 128
NORM_EPSILON = 1e-6


class Resampler(torch.nn.Module):  # type: ignore[misc]
    """Learned queries attend to a view's patches. The ports are those of optimum-intel's export."""

    def __init__(self, folder: Path, config: Config) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.query = torch.nn.Parameter(torch.empty(config["query_num"], width))
        self.kv_proj = torch.nn.Linear(config["vision_config"]["hidden_size"], width, bias=False)
        self.ln_q = torch.nn.LayerNorm(width, NORM_EPSILON)
        self.ln_kv = torch.nn.LayerNorm(width, NORM_EPSILON)
        self.ln_post = torch.nn.LayerNorm(width, NORM_EPSILON)
        self.attn = torch.nn.MultiheadAttention(width, width // HEAD_WIDTH)
        self.proj = torch.nn.Parameter(torch.empty(width, width))
        self.load_state_dict(read_weights(folder, "resampler."))
        self.eval()

    def forward(
        self,
        image_feature: torch.Tensor,
        pos_embed: torch.Tensor,
        key_padding_mask: torch.Tensor | None = None,
    ) -> torch.Tensor:
        # The attention takes [patches, views, width], and `pos_embed` comes that way.
        values = self.ln_kv(self.kv_proj(image_feature)).transpose(0, 1)
        queries = self.ln_q(self.query)[:, None].expand(-1, values.shape[1], -1)
        gathered, _ = self.attn(queries, values + pos_embed, values, key_padding_mask)
        return self.ln_post(gathered.transpose(0, 1)) @ self.proj


def patch_waves(rows: int, columns: int, width: int) -> torch.Tensor:
    """[patches, 1, width]: the sines and cosines of each patch's column, then of its row."""
    frequencies = 10000 ** -(torch.arange(width // 4) / (width // 4))
    row, column = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T
    angles = [torch.outer(index, frequencies) for index in (column, row)]
    return torch.cat([wave for axis in angles for wave in (axis.sin(), axis.cos())], 1)[:, None]


def build_tower(folder: Path, config: Config) -> Any:
    sizes = {key: value for key, value in config["vision_config"].items() if key != "model_type"}
    tower = Idefics2VisionTransformer(Idefics2VisionConfig(**sizes, attn_implementation="sdpa"))
    tower.load_state_dict(read_weights(folder, "vpm."))
    return tower.eval()


def position_buckets(patches: int, side: int) -> torch.Tensor:
    """Where each patch along a view's side falls in the table, with the model's own rounding."""
    step = 1 / torch.tensor(patches, dtype=torch.int32)
    borders = torch.arange(1 / side, 1.0, 1 / side)
    return torch.bucketize(torch.arange(0, 1 - 1e-6, step), borders, right=True)


def run_tower(tower: Any, pixels: torch.Tensor) -> torch.Tensor:
    """Idefics2's embedding rounds some positions the other way, so only its weights are used."""
    patches = tower.embeddings.patch_embedding(pixels)
    side = tower.embeddings.num_patches_per_side
    down, across = (position_buckets(count, side) for count in patches.shape[2:])
    positions = tower.embeddings.position_embedding((down[:, None] * side + across).flatten())
    hidden = tower.encoder(inputs_embeds=patches.flatten(2).transpose(1, 2) + positions)
    return tower.post_layernorm(hidden.last_hidden_state)


def build_language_model(folder: Path, config: Config) -> Any:
    text = {key: value for key, value in config.items() if not isinstance(value, dict)}
    return build_decoder(text | {"model_type": "qwen2"}, read_weights(folder, "llm."))
