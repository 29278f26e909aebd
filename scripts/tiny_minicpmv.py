"""A tiny MiniCPM-V 2.6 checkpoint."""

from pathlib import Path

import torch

import qwen_vocabulary
import tiny_tokenizers
from tiny_checkpoints import write_json, write_tensors
from tiny_decoders import qwen2_config, write_qwen2_tokenizer
from tiny_weights import EMBEDDING_SPREAD, QUERY_KEY_GAIN, Config, Weights

RESOLUTION, PATCH, QUERIES, MOST_SLICES = 32, 4, 4, 9
# The overviews of the long pictures have more patches to a side than this.
TABLE_SIDE = 13

MARKERS = {
    "im_start": "<image>",
    "im_end": "</image>",
    "slice_start": "<slice>",
    "slice_end": "</slice>",
    "im_id_start": "<image_id>",
    "im_id_end": "</image_id>",
}


def write_minicpmv(folder: Path, seed: int) -> None:
    specials = [*qwen_vocabulary.CHAT_TOKENS, *MARKERS.values()]
    tokenizer = tiny_tokenizers.qwen2(specials, inside=["<unk>"])
    write_qwen2_tokenizer(
        folder,
        tokenizer,
        auto_map={"AutoTokenizer": ["tokenization_minicpmv_fast.MiniCPMVTokenizerFast", None]},
        bos_token="<|im_start|>",
        tokenizer_class="MiniCPMVTokenizerFast",
        unk_token="<unk>",
    )
    vision: Config = {
        "hidden_size": 32,
        "image_size": TABLE_SIDE * PATCH,
        "intermediate_size": 48,
        "model_type": "siglip",
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "patch_size": PATCH,
    }
    config: Config = qwen2_config(tokenizer) | {
        "architectures": ["MiniCPMV"],
        "batch_vision_input": True,
        "drop_vision_last_layer": False,
        # The least that gives the resampler a head.
        "hidden_size": 128,
        "image_size": RESOLUTION,
        "intermediate_size": 64,
        "model_type": "minicpmv",
        "num_hidden_layers": 1,
        "patch_size": PATCH,
        "query_num": QUERIES,
        "slice_config": {
            "max_slice_nums": MOST_SLICES,
            "model_type": "minicpmv",
            "patch_size": PATCH,
        },
        "slice_mode": True,
        "version": 2.6,
        "vision_config": vision,
    }
    write_json(folder / "config.json", **config)
    ids = {name: config[name] for name in ("bos_token_id", "eos_token_id")}
    write_json(folder / "generation_config.json", **ids)
    write_json(
        folder / "preprocessor_config.json",
        image_feature_size=QUERIES,
        image_processor_type="MiniCPMVImageProcessor",
        max_slice_nums=MOST_SLICES,
        norm_mean=[0.5] * 3,
        norm_std=[0.5] * 3,
        patch_size=PATCH,
        processor_class="MiniCPMVProcessor",
        scale_resolution=RESOLUTION,
        slice_mode=True,
        unk="<unk>",
        use_image_id=True,
        version=2.6,
        **MARKERS,
    )

    weights = Weights(seed)
    weights.add_vision_tower("vpm", vision)
    add_resampler(weights, vision["hidden_size"], config["hidden_size"])
    weights.add_qwen2_decoder("llm.model", config, "llm.lm_head")
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def add_resampler(weights: Weights, inputs: int, width: int) -> None:
    weights.add("resampler.query", (QUERIES, width), 1.0)
    weights.add_linear("resampler.kv_proj", inputs, width)
    for name in ("ln_q", "ln_kv", "ln_post"):
        weights.add_layer_norm(f"resampler.{name}", width)
    weights.add("resampler.attn.in_proj_weight", (3 * width, width), QUERY_KEY_GAIN * width**-0.5)
    weights.add("resampler.attn.in_proj_bias", (3 * width,), 0.15)
    weights.add_affine("resampler.attn.out_proj", width, width)
    weights.add("resampler.proj", (width, width), EMBEDDING_SPREAD * width**-0.5)
