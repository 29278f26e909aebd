"""Tiny Qwen2 and Phi-3 checkpoints, and the parts of them that vision models build on."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer

import qwen_vocabulary
import tiny_sentencepiece
import tiny_tokenizers
from tiny_checkpoints import CHATML_TEMPLATE, write_json, write_tensors, write_tokenizer
from tiny_weights import Config, Weights

PHI3_TOKENS = ["<|endoftext|>", "<|assistant|>", "<|system|>", "<|end|>", "<|user|>"]

PHI3_TEMPLATE = r"""
{%- for turn in messages -%}
  {{- '<|' ~ turn.role ~ '|>\n' ~ turn.content ~ '<|end|>\n' -}}
{%- endfor -%}
{{- '<|assistant|>\n' if add_generation_prompt else eos_token -}}
""".lstrip()

# No `head_dim`: these families' configs leave it to be worked out.
SIZES: Config = {
    "hidden_act": "silu",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
    "use_cache": True,
}


def qwen2_config(tokenizer: Tokenizer) -> Config:
    return SIZES | {
        "architectures": ["Qwen2ForCausalLM"],
        "bos_token_id": tokenizer.token_to_id("<|endoftext|>"),
        "eos_token_id": tokenizer.token_to_id("<|im_end|>"),
        "max_position_embeddings": 1024,
        "max_window_layers": 1,
        "model_type": "qwen2",
        "rms_norm_eps": 1e-6,
        "rope_theta": 1000.0,
        # Short enough to change the answer if it is not ignored.
        "sliding_window": 8,
        "use_sliding_window": False,
        "vocab_size": tokenizer.get_vocab_size(),
    }


def write_qwen2_tokenizer(
    folder: Path, tokenizer: Tokenizer, *, whole: bool = True, **changes: object
) -> None:
    settings = qwen_vocabulary.SETTINGS | {"chat_template": CHATML_TEMPLATE} | changes
    write_tokenizer(folder, tokenizer, whole=whole, model_max_length=1024, **settings)


def write_qwen2_generation(folder: Path, tokenizer: Tokenizer, **settings: object) -> None:
    end_of_text, end_of_turn = map(tokenizer.token_to_id, ["<|endoftext|>", "<|im_end|>"])
    write_json(
        folder / "generation_config.json",
        bos_token_id=end_of_text,
        eos_token_id=[end_of_turn, end_of_text],
        pad_token_id=end_of_text,
        **settings,
    )


def write_qwen2(folder: Path, seed: int) -> None:
    tokenizer = tiny_tokenizers.qwen2(qwen_vocabulary.CHAT_TOKENS)
    write_qwen2_tokenizer(folder, tokenizer, whole=False)
    config = qwen2_config(tokenizer) | {
        "max_position_embeddings": 256,
        # The first layer sees everything, and the other two slide.
        "num_hidden_layers": 3,
        # One frequency is kept, two are blended and the rest slowed.
        "rope_scaling": {"factor": 4.0, "original_max_position_embeddings": 64, "type": "yarn"},
        "use_sliding_window": True,
    }
    write_json(folder / "config.json", **config)
    write_qwen2_generation(folder, tokenizer)

    weights = Weights(seed)
    weights.add_qwen2_decoder("model", config)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)


def phi3_config(ids: dict[str, int], rope_type: str, frequencies: int, short: int) -> Config:
    """LongRoPE takes its long factors once a sequence has more than `short` tokens."""
    return SIZES | {
        "architectures": ["Phi3ForCausalLM"],
        "bos_token_id": 1,
        "eos_token_id": ids["<|endoftext|>"],
        "max_position_embeddings": short * 8,
        "model_type": "phi3",
        "original_max_position_embeddings": short,
        "pad_token_id": ids["<|endoftext|>"],
        "rms_norm_eps": 1e-5,
        "rope_scaling": {
            "long_factor": [1.25 + index for index in range(frequencies)],
            "short_factor": [1.0 + index / 8 for index in range(frequencies)],
            "type": rope_type,
        },
        "rope_theta": 1000.0,
        "vocab_size": max(ids.values()) + 1,
    }


def write_phi3_tokenizer(folder: Path, more: Sequence[str], **settings: object) -> dict[str, int]:
    """Returns the ids of the added tokens."""
    size = tiny_sentencepiece.write_model(folder, dummy_prefix=True)
    added = dict(enumerate([*PHI3_TOKENS, *more], start=size))
    tiny_sentencepiece.write_settings(
        folder,
        added,
        stripping=["</s>", *PHI3_TOKENS[1:]],
        add_eos_token=False,
        legacy=False,
        tokenizer_class="LlamaTokenizer",
        **settings,
    )
    return {token: index for index, token in added.items()}


def write_phi3(folder: Path, seed: int) -> None:
    ids = write_phi3_tokenizer(
        folder, [], add_bos_token=False, chat_template=PHI3_TEMPLATE, eos_token="<|endoftext|>"
    )
    config = phi3_config(ids, "longrope", frequencies=6, short=32) | {
        "partial_rotary_factor": 0.75,
        "sliding_window": 12,
    }
    write_json(folder / "config.json", **config)
    write_json(
        folder / "generation_config.json",
        bos_token_id=1,
        eos_token_id=[ids["<|end|>"], ids["<|assistant|>"], ids["<|endoftext|>"]],
    )

    weights = Weights(seed)
    weights.add_phi3_decoder("model", config)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.bfloat16)
