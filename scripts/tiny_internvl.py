"""Tiny InternVL checkpoints, in the original form and in transformers' own, and NVLM-D."""

from pathlib import Path

import torch
from tokenizers import Tokenizer

import qwen_vocabulary
import tiny_sentencepiece
import tiny_tokenizers
from internvl_prompts import NVLM_SYSTEM
from tiny_checkpoints import CHATML_TEMPLATE, write_json, write_tensors
from tiny_decoders import (
    PHI3_TEMPLATE,
    SIZES,
    phi3_config,
    qwen2_config,
    write_phi3_tokenizer,
    write_qwen2_tokenizer,
)
from tiny_weights import (
    EMBEDDING_SPREAD,
    LOGIT_SPREAD,
    QUERY_KEY_GAIN,
    Config,
    Weights,
    attention_widths,
)

TILE, PATCH, WIDTH, HEADS, MOST_TILES = 24, 4, 48, 3, 6
GRID = TILE // PATCH
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
IMAGE_TOKENS = ["<img>", "</img>", "<IMG_CONTEXT>"]

TOWER: Config = {
    "hidden_act": "gelu",
    "hidden_size": WIDTH,
    "intermediate_size": 72,
    "layer_norm_eps": 1e-6,
    "norm_type": "layer_norm",
    "num_attention_heads": HEADS,
    "num_channels": 3,
    "num_hidden_layers": 2,
}
TOWER_300M = TOWER | {
    "architectures": ["InternVisionModel"],
    "image_size": TILE,
    "model_type": "intern_vit_6b",
    "patch_size": PATCH,
    "qk_normalization": False,
    "qkv_bias": True,
}
TOWER_6B = TOWER_300M | {"norm_type": "rms_norm", "qk_normalization": True, "qkv_bias": False}

NATIVE_TEMPLATE = r"""
{%- for turn in messages -%}
  {%- set parts = [{'type': 'text', 'text': turn.content}] if turn.content is string
                  else turn.content -%}
  {{- '<|im_start|>' ~ turn.role ~ '\n' -}}
  {%- for part in parts -%}
    {{- '<IMG_CONTEXT>\n' if part.type == 'image' else part.text -}}
  {%- endfor -%}
  {{- '<|im_end|>\n' -}}
{%- endfor -%}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' -}}
""".lstrip()


def write_internvl_qwen2(folder: Path, seed: int) -> None:
    tokenizer = tiny_tokenizers.qwen2([*qwen_vocabulary.CHAT_TOKENS, *IMAGE_TOKENS])
    write_qwen2_tokenizer(folder, tokenizer, whole=False)
    text = qwen2_config(tokenizer) | {"tie_word_embeddings": True}
    write_settings(folder, text, TOWER_300M, template="Hermes-2")

    weights = original_vision(seed, TOWER_300M, text)
    weights.add_qwen2_decoder("language_model.model", text)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_internvl_internlm2(folder: Path, seed: int) -> None:
    # As in InternLM2, the turn markers take over the ids of spare pieces with other spellings.
    spare = ["[UNUSED_TOKEN_145]", "[UNUSED_TOKEN_146]"]
    size = tiny_sentencepiece.write_model(folder, dummy_prefix=False, user_defined=spare)
    added = dict(enumerate(["<|im_end|>", "<|im_start|>", *IMAGE_TOKENS], size - len(spare)))
    tiny_sentencepiece.write_settings(
        folder,
        added,
        auto_map={"AutoTokenizer": ["tokenization_internlm2.InternLM2Tokenizer", None]},
        chat_template="{{- bos_token -}}\n" + CHATML_TEMPLATE,
        eos_token="</s>",
        pad_token="</s>",
        tokenizer_class="InternLM2Tokenizer",
    )
    write_json(folder / "added_tokens.json", **{t: i for i, t in added.items() if i >= size})
    text = SIZES | {
        "architectures": ["InternLM2ForCausalLM"],
        "bias": False,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "max_position_embeddings": 1024,
        "model_type": "internlm2",
        "pad_token_id": 2,
        "rms_norm_eps": 1e-5,
        "rope_scaling": {"factor": 2.0, "type": "dynamic"},
        "rope_theta": 1000,
        "vocab_size": max(added) + 1,
    }
    vision = TOWER_6B | {"num_hidden_layers": 3}
    write_settings(folder, text, vision, template="internlm2-chat", select_layer=-2)

    weights = original_vision(seed, vision, text)
    add_internlm2_decoder(weights, text)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_internvl_phi3(folder: Path, seed: int) -> None:
    ids = write_phi3_tokenizer(
        folder,
        IMAGE_TOKENS,
        add_bos_token=True,
        chat_template="{{- bos_token -}}\n" + PHI3_TEMPLATE,
        eos_token="</s>",
        pad_token="</s>",
    )
    # The prompts with pictures take the long factors, and the others the short ones.
    text = phi3_config(ids, "su", frequencies=8, short=208) | {
        "num_key_value_heads": SIZES["num_attention_heads"],
        "sliding_window": 262144,
    }
    write_settings(folder, text, TOWER_300M, template="phi3-chat", ps_version="v1")

    weights = original_vision(seed, TOWER_300M, text)
    weights.add_phi3_decoder("language_model.model", text, "language_model.lm_head")
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_nvlm_d(folder: Path, seed: int) -> None:
    # As with Qwen's real vocabulary, the tags then merge across their borders.
    tags = ["<Image><tile_1><tile_global_thumbnail></Image>\n", "</Image>\n"]
    tokenizer = tiny_tokenizers.qwen2(qwen_vocabulary.SPECIAL_TOKENS, favoured=tags)
    template = CHATML_TEMPLATE.replace("You are a helpful assistant.", NVLM_SYSTEM)
    write_qwen2_tokenizer(folder, tokenizer, chat_template=template)
    text = qwen2_config(tokenizer)
    kind = {"architectures": ["NVLM_D"], "model_type": "NVLM_D"}
    write_settings(folder, text, TOWER_6B, template="chatml", **kind)

    weights = Weights(seed)
    add_original_tower(weights, TOWER_6B)
    pad_heads(weights.tensors, WIDTH // HEADS)
    weights.add_layer_norm("mlp1.0", 4 * WIDTH)
    weights.add_linear("mlp1.1", 4 * WIDTH, text["intermediate_size"])
    weights.add_linear("mlp1.3", text["intermediate_size"], text["hidden_size"], EMBEDDING_SPREAD)
    weights.add_qwen2_decoder("language_model.model", text, "language_model.lm_head")
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_internvl_native(folder: Path, seed: int) -> None:
    tokenizer = tiny_tokenizers.qwen2([*qwen_vocabulary.CHAT_TOKENS, *IMAGE_TOKENS, "<video>"])
    write_native_processor(folder, tokenizer)
    text = qwen2_config(tokenizer)
    vision = TOWER | {
        "attention_bias": True,
        "image_size": [TILE, TILE],
        "model_type": "internvl_vision",
        "patch_size": [PATCH, PATCH],
        "use_absolute_position_embeddings": True,
        "use_mean_pooling": True,
        "use_qk_norm": False,
    }
    write_json(
        folder / "config.json",
        architectures=["InternVLForConditionalGeneration"],
        downsample_ratio=0.5,
        image_seq_length=GRID**2 // 4,
        image_token_id=tokenizer.token_to_id("<IMG_CONTEXT>"),
        model_type="internvl",
        projector_hidden_act="gelu",
        text_config=text,
        torch_dtype="bfloat16",
        vision_config=vision,
        vision_feature_layer=-1,
        vision_feature_select_strategy="default",
    )
    ids = {name: text[name] for name in ("bos_token_id", "eos_token_id")}
    write_json(folder / "generation_config.json", **ids)

    weights = Weights(seed)
    add_native_tower(weights, vision)
    names = [f"multi_modal_projector.{name}" for name in ("layer_norm", "linear_1", "linear_2")]
    add_projector(weights, names, text["hidden_size"])
    weights.add_qwen2_decoder("language_model.model", text, "language_model.lm_head")
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_native_processor(folder: Path, tokenizer: Tokenizer) -> None:
    roles = {
        "context_image_token": "<IMG_CONTEXT>",
        "end_image_token": "</img>",
        "start_image_token": "<img>",
        "video_token": "<video>",
    }
    write_qwen2_tokenizer(folder, tokenizer, whole=True, extra_special_tokens=roles, **roles)
    (folder / "chat_template.jinja").write_text(NATIVE_TEMPLATE)
    write_json(
        folder / "preprocessor_config.json",
        # The processor turns tiling on whatever this says.
        crop_to_patches=False,
        do_convert_rgb=True,
        do_normalize=True,
        do_rescale=True,
        do_resize=True,
        image_processor_type="GotOcr2ImageProcessorFast",
        max_patches=MOST_TILES,
        min_patches=1,
        processor_class="InternVLProcessor",
        resample=3,
        rescale_factor=1 / 255,
        size={"height": TILE, "width": TILE},
        **IMAGENET,
    )
    write_json(
        folder / "processor_config.json",
        image_seq_length=GRID**2 // 4,
        processor_class="InternVLProcessor",
    )


def write_settings(folder: Path, text: Config, vision: Config, **changes: object) -> None:
    config: Config = {
        "architectures": ["InternVLChatModel"],
        "downsample_ratio": 0.5,
        "dynamic_image_size": True,
        "force_image_size": TILE,
        "llm_config": text,
        "max_dynamic_patch": MOST_TILES,
        "min_dynamic_patch": 1,
        "model_type": "internvl_chat",
        "ps_version": "v2",
        "select_layer": -1,
        "torch_dtype": "bfloat16",
        "use_thumbnail": True,
        "vision_config": vision,
    }
    write_json(folder / "config.json", **config | changes)
    # As published: it names no stop token, and the model never applies the crop below.
    write_json(folder / "generation_config.json", _from_model_config=True)
    write_json(
        folder / "preprocessor_config.json",
        crop_size=TILE,
        do_center_crop=True,
        do_normalize=True,
        do_resize=True,
        feature_extractor_type="CLIPFeatureExtractor",
        resample=3,
        size=TILE,
        **IMAGENET,
    )


def original_vision(seed: int, vision: Config, text: Config) -> Weights:
    weights = Weights(seed)
    add_original_tower(weights, vision)
    add_projector(weights, ["mlp1.0", "mlp1.1", "mlp1.3"], text["hidden_size"])
    return weights


def add_original_tower(weights: Weights, config: Config) -> None:
    names = ["class_embedding", "patch_embedding", "position_embedding"]
    add_embeddings(weights, [f"vision_model.embeddings.{name}" for name in names])
    add_norm = weights.add_norm if config["norm_type"] == "rms_norm" else weights.add_layer_norm
    add_qkv = weights.add_affine if config["qkv_bias"] else weights.add_linear
    for index in range(config["num_hidden_layers"]):
        layer = f"vision_model.encoder.layers.{index}"
        add_qkv(f"{layer}.attn.qkv", WIDTH, 3 * WIDTH, QUERY_KEY_GAIN)
        if config["qk_normalization"]:
            weights.add_norm(f"{layer}.attn.q_norm", WIDTH)
            weights.add_norm(f"{layer}.attn.k_norm", WIDTH)
        weights.add_affine(f"{layer}.attn.proj", WIDTH, WIDTH)
        for number in (1, 2):
            add_norm(f"{layer}.norm{number}", WIDTH)
            add_layer_scale(weights, f"{layer}.ls{number}")
        add_mlp(weights, layer, config)


def add_native_tower(weights: Weights, config: Config) -> None:
    names = ["cls_token", "patch_embeddings.projection", "position_embeddings"]
    add_embeddings(weights, [f"vision_tower.embeddings.{name}" for name in names])
    for index in range(config["num_hidden_layers"]):
        layer = f"vision_tower.encoder.layer.{index}"
        for name in ("q_proj", "k_proj", "v_proj"):
            weights.add_affine(f"{layer}.attention.{name}", WIDTH, WIDTH, QUERY_KEY_GAIN)
        weights.add_affine(f"{layer}.attention.projection_layer", WIDTH, WIDTH)
        for norm, scale in [("layernorm_before", "lambda_1"), ("layernorm_after", "lambda_2")]:
            weights.add_layer_norm(f"{layer}.{norm}", WIDTH)
            add_layer_scale(weights, f"{layer}.{scale}")
        add_mlp(weights, layer, config)


def add_embeddings(weights: Weights, names: list[str]) -> None:
    class_token, patches, positions = names
    weights.add(class_token, (1, 1, WIDTH), 1.0)
    weights.add(f"{patches}.weight", (WIDTH, 3, PATCH, PATCH), (3 * PATCH**2) ** -0.5)
    weights.add_bias(patches, WIDTH)
    weights.add(positions, (1, 1 + GRID**2, WIDTH), 0.5)


def add_layer_scale(weights: Weights, name: str) -> None:
    weights.add(name, (WIDTH,), 0.2, mean=0.6)


def add_mlp(weights: Weights, layer: str, config: Config) -> None:
    weights.add_affine(f"{layer}.mlp.fc1", WIDTH, config["intermediate_size"])
    weights.add_affine(f"{layer}.mlp.fc2", config["intermediate_size"], WIDTH)


def add_projector(weights: Weights, names: list[str], width: int) -> None:
    norm, first, second = names
    weights.add_layer_norm(norm, 4 * WIDTH)
    weights.add_affine(first, 4 * WIDTH, width)
    weights.add_affine(second, width, width, EMBEDDING_SPREAD)


def pad_heads(tensors: dict[str, torch.Tensor], extra: int) -> None:
    """Appends `extra` channels of zeros to the queries, the keys and the values."""
    pad = torch.nn.functional.pad
    for name, tensor in tensors.items():
        if name.endswith("attn.qkv.weight"):
            tensors[name] = pad(tensor.reshape(3, WIDTH, WIDTH), (0, 0, 0, extra)).flatten(0, 1)
        elif name.endswith(("attn.q_norm.weight", "attn.k_norm.weight", "attn.proj.weight")):
            tensors[name] = pad(tensor, (0, extra))


def add_internlm2_decoder(weights: Weights, config: Config) -> None:
    width, inner, tokens = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    queries, keys = attention_widths(config)
    weights.add("language_model.model.tok_embeddings.weight", (tokens, width), EMBEDDING_SPREAD)
    for index in range(config["num_hidden_layers"]):
        layer = f"language_model.model.layers.{index}"
        weights.add_norm(f"{layer}.attention_norm", width)
        weights.add_linear(f"{layer}.attention.wqkv", width, queries + 2 * keys, QUERY_KEY_GAIN)
        weights.add_linear(f"{layer}.attention.wo", queries, width, gain=0.5)
        weights.add_norm(f"{layer}.ffn_norm", width)
        weights.add_linear(f"{layer}.feed_forward.w1", width, inner)
        weights.add_linear(f"{layer}.feed_forward.w3", width, inner)
        weights.add_linear(f"{layer}.feed_forward.w2", inner, width)
    weights.add_norm("language_model.model.norm", width)
    weights.add_linear("language_model.output", width, tokens, LOGIT_SPREAD)
