"""Tiny LLaVA 1.5 and LLaVA-NeXT checkpoints, with configs as sparse as the released ones."""

from pathlib import Path

import torch

import tiny_tokenizers
from tiny_checkpoints import write_json, write_tensors, write_tokenizer
from tiny_weights import EMBEDDING_SPREAD, Config, Weights

PATCH = 6

# As in LLaVA's, the start token is left to the tokenizer, and a turn's pictures come first.
TEMPLATE = r"""
{%- for turn in messages -%}
  {{- '' if turn.role == 'system' else turn.role.upper() ~ ': ' -}}
  {{- '<image>\n' * (turn.content | selectattr('type', 'equalto', 'image') | list | length) -}}
  {{- turn.content | selectattr('type', 'equalto', 'text') | map(attribute='text') | join ~ ' ' -}}
{%- endfor -%}
{{- 'ASSISTANT:' if add_generation_prompt else '' -}}
""".lstrip()

TEXT: Config = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "max_position_embeddings": 1024,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "num_key_value_heads": 1,
}


def write_llava(folder: Path, seed: int) -> None:
    write(folder, seed, "Llava", "CLIP", 4 * PATCH, {"model_type": "llava"}, "llama")


def write_llava_next(folder: Path, seed: int) -> None:
    tile = 3 * PATCH
    sizes = [
        [rows * tile, columns * tile] for rows, columns in [(1, 2), (2, 1), (2, 2), (3, 1), (1, 3)]
    ]
    config: Config = {"image_grid_pinpoints": sizes, "model_type": "llava_next"}
    write(folder, seed, "LlavaNext", "LlavaNext", tile, config, "mistral")


def write(
    folder: Path, seed: int, name: str, images: str, tile: int, config: Config, decoder: str
) -> None:
    tokenizer = tiny_tokenizers.sentencepiece(["<image>", "<pad>"], merge_count=100)
    write_tokenizer(
        folder,
        tokenizer,
        add_bos_token=True,
        bos_token="<s>",
        eos_token="</s>",
        legacy=False,
        pad_token="<pad>",
        processor_class=f"{name}Processor",
        tokenizer_class="LlamaTokenizer",
        unk_token="<unk>",
    )
    write_json(folder / "chat_template.json", chat_template=TEMPLATE)
    write_json(folder / "generation_config.json", bos_token_id=1, eos_token_id=2)
    text: Config = TEXT | {"model_type": decoder, "vocab_size": tokenizer.get_vocab_size()}
    # The last of the layers is never run.
    vision: Config = {
        "hidden_size": 32,
        "image_size": tile,
        "intermediate_size": 48,
        "model_type": "clip_vision_model",
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "patch_size": PATCH,
    }
    write_json(
        folder / "config.json",
        architectures=[f"{name}ForConditionalGeneration"],
        image_token_index=tokenizer.token_to_id("<image>"),
        text_config=text,
        vision_config=vision,
        **config,
    )
    write_json(
        folder / "preprocessor_config.json",
        crop_size={"height": tile, "width": tile},
        image_processor_type=f"{images}ImageProcessor",
        size={"shortest_edge": tile},
        **{key: value for key, value in config.items() if key != "model_type"},
    )
    write_json(
        folder / "processor_config.json",
        num_additional_image_tokens=1,
        patch_size=PATCH,
        processor_class=f"{name}Processor",
        vision_feature_select_strategy="default",
    )

    weights, width = Weights(seed), text["hidden_size"]
    weights.add_decoder(
        "language_model.model", text | {"tie_word_embeddings": False}, "language_model.lm_head"
    )
    add_clip(weights, "vision_tower.vision_model", vision)
    weights.add_affine("multi_modal_projector.linear_1", vision["hidden_size"], width)
    weights.add_affine("multi_modal_projector.linear_2", width, width, EMBEDDING_SPREAD)
    if "image_grid_pinpoints" in config:
        weights.add("image_newline", (width,), EMBEDDING_SPREAD)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.float16)


def add_clip(weights: Weights, prefix: str, config: Config) -> None:
    width, positions = config["hidden_size"], 1 + (config["image_size"] // PATCH) ** 2
    weights.add_vision_tower(prefix, config)
    del weights.tensors[f"{prefix}.embeddings.patch_embedding.bias"]
    weights.add(f"{prefix}.embeddings.class_embedding", (width,), 1.0)
    weights.add(f"{prefix}.embeddings.position_embedding.weight", (positions, width), 0.5)
    weights.add_layer_norm(f"{prefix}.pre_layrnorm", width)
