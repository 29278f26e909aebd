"""What SmolVLM's own shapes make a request cost, to judge how time and memory grow."""

import json
from dataclasses import dataclass
from pathlib import Path

CACHE_BYTES = 4  # The cache and the features are counted in f32, as the reference computes them.
WEIGHT_BYTES = 1


@dataclass
class Cost:
    operations_to_first_token: float
    bytes_for_each_token: float
    bytes_held: float


def cost(checkpoint: Path, views: int, prompt_tokens: float) -> Cost:
    config = json.loads((checkpoint / "config.json").read_text())
    text, tower = config["text_config"], config["vision_config"]

    # The config leaves out what equals transformers' defaults.
    wide, inner = tower["hidden_size"], tower.get("intermediate_size", 3072)
    patches = (tower["image_size"] // tower["patch_size"]) ** 2
    layer = 4 * wide**2 + 2 * wide * inner + 2 * patches * wide
    width, layers = text["hidden_size"], text["num_hidden_layers"]
    ends = 3 * tower["patch_size"] ** 2 * wide + wide * width
    view = patches * (tower.get("num_hidden_layers", 12) * layer + ends)
    features = patches // config["scale_factor"] ** 2 * width

    keys = text["num_key_value_heads"] * text["head_dim"]
    weights = layers * width * (2 * width + 2 * keys + 3 * text["intermediate_size"])
    head = width * text["vocab_size"]
    # Two products for each pair of positions, of which a causal mask leaves half.
    attention = layers * width * prompt_tokens**2
    cache = layers * 2 * keys * prompt_tokens * CACHE_BYTES
    return Cost(
        operations_to_first_token=views * view + prompt_tokens * weights + attention + head,
        bytes_for_each_token=(weights + head) * WEIGHT_BYTES + cache,
        bytes_held=cache + views * features * CACHE_BYTES,
    )
