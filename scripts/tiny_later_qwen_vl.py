"""Tiny Qwen2.5-VL and Qwen3-VL checkpoints, as they were released."""

from pathlib import Path

import torch
from tokenizers import Tokenizer

import qwen_vocabulary
import tiny_tokenizers
from tiny_checkpoints import write_json, write_tensors
from tiny_decoders import qwen2_config, write_qwen2_generation, write_qwen2_tokenizer
from tiny_qwen2_vl import FRAMES, MERGE, TEMPLATE
from tiny_weights import EMBEDDING_SPREAD, QUERY_KEY_GAIN, Config, Weights

# The exporter traces with a picture of 420 pixels, which must be whole cells.
PATCH, WIDTH = 6, 32
CELL = PATCH * MERGE

# The rotary base is low, so that even the slow frequencies turn within a picture.
TEXT: Config = {
    "hidden_size": WIDTH,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rope_theta": 50.0,
    "tie_word_embeddings": True,
}

VISION: Config = {
    "depth": 3,
    "hidden_size": WIDTH,
    # As in Qwen2.5-VL, no group of quantised weights divides it.
    "intermediate_size": 44,
    "num_heads": 2,
    "out_hidden_size": WIDTH,
    "patch_size": PATCH,
    "spatial_merge_size": MERGE,
    "temporal_patch_size": FRAMES,
}


def write_qwen2_5_vl(folder: Path, seed: int) -> None:
    tokenizer = write_text_files(folder, "Qwen2_5_VLProcessor")
    write_preprocessor(folder, max_pixels=40 * CELL**2, min_pixels=4 * CELL**2)
    config = qwen2_config(tokenizer) | TEXT | token_ids(tokenizer)
    config |= {
        "architectures": ["Qwen2_5_VLForConditionalGeneration"],
        "model_type": "qwen2_5_vl",
        "rope_scaling": {"mrope_section": [2, 3, 3], "type": "mrope"},
        "vision_config": VISION | {"fullatt_block_indexes": [1], "window_size": 3 * CELL},
    }
    write_json(folder / "config.json", **config)

    weights = Weights(seed)
    for block in add_attention(weights, "visual"):
        for name in ("norm1", "norm2"):
            weights.add_norm(f"{block}.{name}", WIDTH)
        for name in ("gate_proj", "up_proj"):
            weights.add_affine(f"{block}.mlp.{name}", WIDTH, VISION["intermediate_size"])
        weights.add_affine(f"{block}.mlp.down_proj", VISION["intermediate_size"], WIDTH, 0.6)
    weights.add_norm("visual.merger.ln_q", WIDTH)
    add_merger(weights, "visual.merger.mlp.0", "visual.merger.mlp.2")
    weights.add_qwen2_decoder("model", config)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_qwen3_vl(folder: Path, seed: int) -> None:
    tokenizer, side, taps = write_text_files(folder, "Qwen3VLProcessor"), 5, [0, 1]
    write_preprocessor(
        folder,
        image_mean=[0.5] * 3,
        image_std=[0.5] * 3,
        size={"longest_edge": 24 * CELL**2, "shortest_edge": 4 * CELL**2},
    )
    text = TEXT | {
        "head_dim": 24,
        "max_position_embeddings": 1024,
        "model_type": "qwen3_vl_text",
        "num_hidden_layers": 3,
        "rope_scaling": {
            "mrope_interleaved": True,
            "mrope_section": [6, 3, 3],
            "rope_type": "default",
        },
        "vocab_size": tokenizer.get_vocab_size(),
    }
    write_json(
        folder / "config.json",
        architectures=["Qwen3VLForConditionalGeneration"],
        model_type="qwen3_vl",
        text_config=text,
        tie_word_embeddings=True,
        vision_config=VISION
        | {"deepstack_visual_indexes": taps, "num_position_embeddings": side**2},
        **token_ids(tokenizer),
    )
    write_json(
        folder / "video_preprocessor_config.json", video_processor_type="Qwen3VLVideoProcessor"
    )

    weights, tower = Weights(seed), "model.visual"
    for block in add_attention(weights, tower):
        for name in ("norm1", "norm2"):
            weights.add_layer_norm(f"{block}.{name}", WIDTH)
        weights.add_affine(f"{block}.mlp.linear_fc1", WIDTH, VISION["intermediate_size"])
        weights.add_affine(f"{block}.mlp.linear_fc2", VISION["intermediate_size"], WIDTH, 0.6)
    weights.add_bias(f"{tower}.patch_embed.proj", WIDTH)
    weights.add(f"{tower}.pos_embed.weight", (side**2, WIDTH), 0.5)
    norm_widths = {f"deepstack_merger_list.{index}": WIDTH * MERGE**2 for index in range(len(taps))}
    for name, width in (norm_widths | {"merger": WIDTH}).items():
        weights.add_layer_norm(f"{tower}.{name}.norm", width)
        add_merger(weights, f"{tower}.{name}.linear_fc1", f"{tower}.{name}.linear_fc2")
    weights.add_decoder("model.language_model", text)
    weights.add_head_norms("model.language_model", text)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_text_files(folder: Path, processor: str) -> Tokenizer:
    tokenizer = tiny_tokenizers.qwen2(qwen_vocabulary.SPECIAL_TOKENS)
    write_qwen2_tokenizer(folder, tokenizer, chat_template=TEMPLATE, processor_class=processor)
    write_json(folder / "chat_template.json", chat_template=TEMPLATE)
    write_qwen2_generation(folder, tokenizer)
    return tokenizer


def token_ids(tokenizer: Tokenizer) -> Config:
    tokens = {
        "image": "<|image_pad|>",
        "video": "<|video_pad|>",
        "vision_start": "<|vision_start|>",
        "vision_end": "<|vision_end|>",
    }
    return {f"{name}_token_id": tokenizer.token_to_id(token) for name, token in tokens.items()}


def write_preprocessor(folder: Path, **settings: object) -> None:
    write_json(
        folder / "preprocessor_config.json",
        image_processor_type="Qwen2VLImageProcessor",
        merge_size=MERGE,
        patch_size=PATCH,
        temporal_patch_size=FRAMES,
        **settings,
    )


def add_attention(weights: Weights, tower: str) -> list[str]:
    """Adds the patch embedding too, and returns the blocks' names."""
    kernel = (WIDTH, 3, FRAMES, PATCH, PATCH)
    weights.add(f"{tower}.patch_embed.proj.weight", kernel, (3 * FRAMES * PATCH**2) ** -0.5)
    blocks = [f"{tower}.blocks.{index}" for index in range(VISION["depth"])]
    for block in blocks:
        weights.add_affine(f"{block}.attn.qkv", WIDTH, 3 * WIDTH, QUERY_KEY_GAIN)
        weights.add_affine(f"{block}.attn.proj", WIDTH, WIDTH, 0.6)
    return blocks


def add_merger(weights: Weights, first: str, second: str) -> None:
    joined = WIDTH * MERGE**2
    weights.add_affine(first, joined, joined)
    weights.add_affine(second, joined, WIDTH, EMBEDDING_SPREAD)
