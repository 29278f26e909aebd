"""Tiny Qwen2-VL checkpoints: one as released, and one as transformers 5 saves it again."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

import qwen_vocabulary
import tiny_tokenizers
from tiny_checkpoints import write_json, write_tensors
from tiny_decoders import qwen2_config, write_qwen2_generation, write_qwen2_tokenizer
from tiny_weights import EMBEDDING_SPREAD, QUERY_KEY_GAIN, Config, Weights

PATCH, MERGE, FRAMES, MLP_RATIO = 14, 2, 2, 4
PIXELS_PER_TOKEN = (PATCH * MERGE) ** 2

TEMPLATE = r"""
{%- if messages[0].role != 'system' -%}
  {{- '<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n' -}}
{%- endif -%}
{%- for turn in messages -%}
  {%- set parts = [{'type': 'text', 'text': turn.content}] if turn.content is string
                  else turn.content -%}
  {{- '<|im_start|>' ~ turn.role ~ '\n' -}}
  {%- for part in parts -%}
    {{- '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text -}}
  {%- endfor -%}
  {{- '<|im_end|>\n' -}}
{%- endfor -%}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' -}}
""".lstrip()


def write_qwen2_vl(folder: Path, seed: int) -> None:
    write_released(folder, seed, {"tie_word_embeddings": True}, tower_width=32, most_tokens=24)


def write_qwen2_vl_resaved(folder: Path, seed: int) -> None:
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "num_key_value_heads": 1,
    }
    with TemporaryDirectory() as released:
        write_released(Path(released), seed, sizes, tower_width=16, most_tokens=8)
        model = transformers.AutoModelForImageTextToText.from_pretrained(released)
        # Left to itself it restores the released tensor names, which the other fixture has.
        model.save_pretrained(folder, save_original_format=False)
        transformers.AutoProcessor.from_pretrained(released).save_pretrained(folder)


def write_released(
    folder: Path, seed: int, changes: Config, tower_width: int, most_tokens: int
) -> None:
    tokenizer = tiny_tokenizers.qwen2(qwen_vocabulary.SPECIAL_TOKENS)
    write_qwen2_tokenizer(
        folder, tokenizer, chat_template=TEMPLATE, processor_class="Qwen2VLProcessor"
    )
    write_json(folder / "chat_template.json", chat_template=TEMPLATE)

    text = qwen2_config(tokenizer) | changes
    config: Config = text | {
        "architectures": ["Qwen2VLForConditionalGeneration"],
        "image_token_id": tokenizer.token_to_id("<|image_pad|>"),
        "model_type": "qwen2_vl",
        "rope_scaling": {"mrope_section": [2, 3, 3], "type": "mrope"},
        # Low, so that even the slow frequencies, which read the column, turn within a picture.
        "rope_theta": 50.0,
        "video_token_id": tokenizer.token_to_id("<|video_pad|>"),
        # The patch size, the merging, the MLP and its activation are left to their defaults.
        "vision_config": {
            "depth": 2,
            "embed_dim": tower_width,
            "hidden_size": text["hidden_size"],
            "in_chans": 3,
            "model_type": "qwen2_vl",
            "num_heads": 2,
            "spatial_patch_size": PATCH,
        },
        "vision_end_token_id": tokenizer.token_to_id("<|vision_end|>"),
        "vision_start_token_id": tokenizer.token_to_id("<|vision_start|>"),
        "vision_token_id": tokenizer.token_to_id("<|vision_pad|>"),
    }
    write_json(folder / "config.json", **config)
    write_qwen2_generation(
        folder, tokenizer, do_sample=True, temperature=0.01, top_k=1, top_p=0.001
    )
    write_preprocessor(folder, least_tokens=4, most_tokens=most_tokens)

    weights = Weights(seed)
    add_tower(weights, config["vision_config"])
    weights.add_qwen2_decoder("model", config)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_preprocessor(folder: Path, least_tokens: int, most_tokens: int) -> None:
    write_json(
        folder / "preprocessor_config.json",
        image_mean=[0.48145466, 0.4578275, 0.40821073],
        image_processor_type="Qwen2VLImageProcessor",
        image_std=[0.26862954, 0.26130258, 0.27577711],
        max_pixels=most_tokens * PIXELS_PER_TOKEN,
        merge_size=MERGE,
        min_pixels=least_tokens * PIXELS_PER_TOKEN,
        patch_size=PATCH,
        processor_class="Qwen2VLProcessor",
        temporal_patch_size=FRAMES,
    )


def add_tower(weights: Weights, config: Config) -> None:
    width = config["embed_dim"]
    inner, merged = width * MLP_RATIO, width * MERGE**2
    kernel = (width, 3, FRAMES, PATCH, PATCH)
    weights.add("visual.patch_embed.proj.weight", kernel, (3 * FRAMES * PATCH**2) ** -0.5)
    for index in range(config["depth"]):
        block = f"visual.blocks.{index}"
        weights.add_layer_norm(f"{block}.norm1", width)
        weights.add_affine(f"{block}.attn.qkv", width, 3 * width, QUERY_KEY_GAIN)
        weights.add_affine(f"{block}.attn.proj", width, width, 0.6)
        weights.add_layer_norm(f"{block}.norm2", width)
        weights.add_affine(f"{block}.mlp.fc1", width, inner)
        weights.add_affine(f"{block}.mlp.fc2", inner, width, 0.6)
    weights.add_layer_norm("visual.merger.ln_q", width)
    weights.add_affine("visual.merger.mlp.0", merged, merged)
    weights.add_affine("visual.merger.mlp.2", merged, config["hidden_size"], EMBEDDING_SPREAD)
