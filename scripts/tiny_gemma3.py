"""Tiny Gemma 3 checkpoints: whole as released, and text alone as transformers 5 saves it."""

from pathlib import Path

import torch

import tiny_tokenizers
from tiny_checkpoints import write_json, write_tensors, write_tokenizer
from tiny_weights import Config, Weights

IMAGE_TOKENS = {
    "boi_token": "<start_of_image>",
    "eoi_token": "<end_of_image>",
    "image_token": "<image_soft_token>",
}
TOKENS_PER_IMAGE = 16

# As in Gemma's, there is no system turn: its text opens the first turn of the user.
TEMPLATE = r"""
{%- macro spelt(content) -%}
  {%- for part in ([{'type': 'text', 'text': content}] if content is string else content) -%}
    {{- '<start_of_image>' if part.type == 'image' else part.text | trim -}}
  {%- endfor -%}
{%- endmacro -%}
{%- set has_system = messages[0].role == 'system' -%}
{{- bos_token -}}
{%- for turn in (messages[1:] if has_system else messages) -%}
  {{- '<start_of_turn>' ~ ('model' if turn.role == 'assistant' else turn.role) ~ '\n' -}}
  {{- spelt(messages[0].content) ~ '\n\n' if has_system and loop.first else '' -}}
  {{- spelt(turn.content) ~ '<end_of_turn>\n' -}}
{%- endfor -%}
{{- '<start_of_turn>model\n' if add_generation_prompt else '' -}}
""".lstrip()

# The heads together are wider than the model, and their scores are not scaled by their width.
TEXT: Config = {
    "head_dim": 16,
    "hidden_size": 32,
    "intermediate_size": 64,
    "max_position_embeddings": 1024,
    "model_type": "gemma3_text",
    "num_attention_heads": 4,
    "num_hidden_layers": 3,
    "num_key_value_heads": 2,
    "query_pre_attn_scalar": 7,
    "sliding_window": 20,
}

VISION: Config = {
    "hidden_size": 32,
    "image_size": 32,
    "intermediate_size": 48,
    "model_type": "siglip_vision_model",
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "patch_size": 4,
    "vision_use_head": False,
}


def write_gemma3(folder: Path, seed: int) -> None:
    ids = write_text_files(folder, processor_class="Gemma3Processor")
    text: Config = TEXT | {
        "rope_local_base_freq": 50.0,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
        "rope_theta": 1000.0,
        "sliding_window_pattern": 2,
        "vocab_size": len(ids),
    }
    write_json(
        folder / "config.json",
        architectures=["Gemma3ForConditionalGeneration"],
        mm_tokens_per_image=TOKENS_PER_IMAGE,
        model_type="gemma3",
        text_config=text,
        vision_config=VISION,
        **{f"{name}_index": ids[token] for name, token in IMAGE_TOKENS.items()},
    )
    write_json(folder / "chat_template.json", chat_template=TEMPLATE)
    write_json(
        folder / "preprocessor_config.json",
        image_mean=[0.5] * 3,
        image_processor_type="Gemma3ImageProcessor",
        image_std=[0.5] * 3,
        resample=2,
        size=dict.fromkeys(["height", "width"], VISION["image_size"]),
    )
    write_json(
        folder / "processor_config.json",
        image_seq_length=TOKENS_PER_IMAGE,
        processor_class="Gemma3Processor",
    )

    weights, width = Weights(seed), VISION["hidden_size"]
    add_decoder(weights, "language_model.model", text)
    weights.add_vision_tower("vision_tower.vision_model", VISION)
    weights.add("multi_modal_projector.mm_soft_emb_norm.weight", (width,), 0.2)
    weights.add(
        "multi_modal_projector.mm_input_projection_weight", (width, text["hidden_size"]), 0.3
    )
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_gemma3_text(folder: Path, seed: int) -> None:
    config = TEXT | {
        "architectures": ["Gemma3ForCausalLM"],
        "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
        "rope_parameters": {
            "full_attention": {"factor": 2.0, "rope_theta": 500.0, "rope_type": "linear"},
            "sliding_attention": {"rope_theta": 30.0, "rope_type": "default"},
        },
        "sliding_window": 8,
        "vocab_size": len(write_text_files(folder)),
    }
    write_json(folder / "config.json", **config)
    weights = Weights(seed)
    add_decoder(weights, "model", config)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def write_text_files(folder: Path, **settings: object) -> dict[str, int]:
    """Returns the vocabulary."""
    tokenizer = tiny_tokenizers.gemma(["<start_of_turn>", "<end_of_turn>", *IMAGE_TOKENS.values()])
    write_tokenizer(
        folder,
        tokenizer,
        whole=True,
        add_bos_token=True,
        chat_template=TEMPLATE,
        extra_special_tokens=IMAGE_TOKENS,
        tokenizer_class="GemmaTokenizer",
        **{f"{name}_token": f"<{name}>" for name in ("bos", "eos", "pad", "unk")},
        **settings,
    )
    ids: dict[str, int] = tokenizer.get_vocab()
    write_json(folder / "generation_config.json", eos_token_id=[ids["<eos>"], ids["<end_of_turn>"]])
    return ids


def add_decoder(weights: Weights, prefix: str, config: Config) -> None:
    weights.add_decoder(prefix, config | {"tie_word_embeddings": True})
    weights.add_head_norms(prefix, config)
    for index in range(config["num_hidden_layers"]):
        for name in ("pre_feedforward_layernorm", "post_feedforward_layernorm"):
            weights.add_norm(f"{prefix}.layers.{index}.{name}", config["hidden_size"])
    for name, tensor in weights.tensors.items():
        if name.endswith("norm.weight"):
            tensor -= 1
