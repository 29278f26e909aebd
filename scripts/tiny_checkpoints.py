"""Tiny checkpoints in the layouts that real ones are published in.

Between them they cover each storage type, shards, both spellings of the rotary settings and each
place where a chat template may be kept.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer

import tiny_tokenizers
from tiny_weights import EMBEDDING_SPREAD, Config, Weights

CHATML_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]

SMOLVLM_TEMPLATE = r"""
{{- '<|im_start|>' -}}
{%- for turn in messages -%}
  {%- set parts = [{'type': 'text', 'text': turn.content}] if turn.content is string
                  else turn.content -%}
  {{- turn.role | capitalize ~ (':' if parts[0].type == 'image' else ': ') -}}
  {%- for part in parts -%}
    {{- '<image>' if part.type == 'image' else part.text -}}
  {%- endfor -%}
  {{- '<end_of_utterance>\n' -}}
{%- endfor -%}
{{- 'Assistant:' if add_generation_prompt else '' -}}
""".lstrip()

CHATML_TEMPLATE = r"""
{%- if messages[0].role != 'system' -%}
  {{- '<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n' -}}
{%- endif -%}
{%- for turn in messages -%}
  {{- '<|im_start|>' + turn.role + '\n' + turn.content + '<|im_end|>\n' -}}
{%- endfor -%}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' -}}
""".lstrip()

# As in Mistral's, the system text joins the last user turn, so a new turn rewrites the history.
INST_TEMPLATE = r"""
{%- set has_system = messages[0].role == 'system' -%}
{{- bos_token -}}
{%- for turn in (messages[1:] if has_system else messages) -%}
  {%- if turn.role != loop.cycle('user', 'assistant') -%}
    {{- raise_exception('User and assistant must take turns, starting with the user.') -}}
  {%- elif turn.role == 'assistant' -%}
    {{- ' ' + turn.content | trim + eos_token -}}
  {%- elif has_system and loop.last -%}
    {{- '[INST] ' + messages[0].content + '\n\n' + turn.content + '[/INST]' -}}
  {%- else -%}
    {{- '[INST] ' + turn.content + '[/INST]' -}}
  {%- endif -%}
{%- endfor -%}
""".lstrip()

DECODER: Config = {
    "head_dim": 16,
    "hidden_act": "silu",
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "use_cache": True,
}


def write_idefics3(folder: Path, seed: int) -> None:
    write_tiled(folder, seed, "Idefics3", tile=32, scale_factor=2, longest_edge=128)


def write_smolvlm2(folder: Path, seed: int) -> None:
    """As in the 2.2B model, a tile has pixels to spare beyond its last patches."""
    write_tiled(
        folder, seed, "SmolVLM", tile=38, scale_factor=3, longest_edge=114, dtype=torch.bfloat16
    )


def write_tiled(
    folder: Path,
    seed: int,
    name: str,
    *,
    tile: int,
    scale_factor: int,
    longest_edge: int,
    dtype: torch.dtype = torch.float32,
) -> None:
    patch = 4
    tile_tokens = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    markers = ["<fake_token_around_image>", "<image>", "<end_of_utterance>"]
    tokenizer = tiny_tokenizers.byte_level(
        CHATML_TOKENS, ["<global-img>", *tile_tokens, *markers], merge_count=101
    )
    write_tokenizer(
        folder,
        tokenizer,
        add_prefix_space=False,
        additional_special_tokens=markers,
        bos_token="<|im_start|>",
        chat_template=SMOLVLM_TEMPLATE,
        eos_token="<end_of_utterance>",
        model_max_length=2048,
        pad_token="<|im_end|>",
        processor_class=f"{name}Processor",
        tokenizer_class="GPT2Tokenizer",
        unk_token="<|endoftext|>",
    )
    write_json(folder / "chat_template.json", chat_template=SMOLVLM_TEMPLATE)

    # As in SmolVLM, the decoder's own EOS is not the token that ends a turn.
    text: Config = DECODER | {
        "bos_token_id": 1,
        "eos_token_id": 2,
        "max_position_embeddings": 2048,
        "model_type": "llama",
        "pad_token_id": 2,
        "rope_scaling": None,
        "rope_theta": 100000,
        "vocab_size": tokenizer.get_vocab_size(),
    }
    vision: Config = {
        "hidden_act": "gelu_pytorch_tanh",
        "hidden_size": 48,
        "image_size": tile,
        "intermediate_size": 72,
        "layer_norm_eps": 1e-6,
        "max_image_size": {"longest_edge": tile},
        "model_type": "smolvlm_vision" if name == "SmolVLM" else "idefics3",
        "num_attention_heads": 3,
        "num_channels": 3,
        "num_hidden_layers": 2,
        "patch_size": patch,
        "size": {"longest_edge": longest_edge},
    }
    write_json(
        folder / "config.json",
        architectures=[f"{name}ForConditionalGeneration"],
        image_token_id=tokenizer.token_to_id("<image>"),
        model_type=name.lower(),
        scale_factor=scale_factor,
        text_config=text,
        tie_word_embeddings=False,
        torch_dtype="float32",
        use_cache=True,
        vision_config=vision,
        vocab_size=text["vocab_size"],
    )
    write_json(
        folder / "generation_config.json",
        bos_token_id=0,
        eos_token_id=tokenizer.token_to_id("<end_of_utterance>"),
        pad_token_id=2,
    )
    write_json(
        folder / "preprocessor_config.json",
        do_convert_rgb=True,
        do_image_splitting=True,
        do_normalize=True,
        do_pad=True,
        do_rescale=True,
        do_resize=True,
        image_mean=[0.5] * 3,
        image_processor_type=f"{name}ImageProcessor",
        image_std=[0.5] * 3,
        max_image_size={"longest_edge": tile},
        processor_class=f"{name}Processor",
        resample=1,
        rescale_factor=1 / 255,
        size={"longest_edge": longest_edge},
    )
    write_json(
        folder / "processor_config.json",
        image_seq_len=(tile // patch // scale_factor) ** 2,
        processor_class=f"{name}Processor",
    )

    weights = Weights(seed)
    weights.add_vision_tower("model.vision_model", vision)
    weights.add_linear(
        "model.connector.modality_projection.proj",
        vision["hidden_size"] * scale_factor**2,
        text["hidden_size"],
        EMBEDDING_SPREAD,
    )
    weights.add_decoder("model.text_model", text)
    write_tensors(folder / "model.safetensors", weights.tensors, dtype)


def write_llama(folder: Path, seed: int) -> None:
    tokenizer = tiny_tokenizers.byte_level(CHATML_TOKENS, [], merge_count=141)
    write_tokenizer(
        folder,
        tokenizer,
        add_prefix_space=False,
        additional_special_tokens=["<|im_start|>", "<|im_end|>"],
        bos_token="<|im_start|>",
        chat_template=CHATML_TEMPLATE,
        eos_token="<|im_end|>",
        model_max_length=256,
        pad_token="<|im_end|>",
        tokenizer_class="GPT2Tokenizer",
        unk_token="<|endoftext|>",
    )
    config = DECODER | {
        "architectures": ["LlamaForCausalLM"],
        "attention_bias": False,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "max_position_embeddings": 256,
        "mlp_bias": False,
        "model_type": "llama",
        # The wavelengths are 6, 15, 35, 84 and up: two are kept, one blended, the rest slowed.
        "rope_scaling": {
            "factor": 4.0,
            "high_freq_factor": 4.0,
            "low_freq_factor": 1.0,
            "original_max_position_embeddings": 64,
            "rope_type": "llama3",
        },
        "rope_theta": 1000.0,
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
        "vocab_size": tokenizer.get_vocab_size() + 16,
    }
    write_json(folder / "config.json", **config)
    write_json(folder / "generation_config.json", bos_token_id=1, eos_token_id=[2, 0])

    weights = Weights(seed)
    weights.add_decoder("model", config)
    write_two_shards(folder, weights.tensors, torch.bfloat16)


def write_mistral(folder: Path, seed: int) -> None:
    tokenizer = tiny_tokenizers.sentencepiece(["[INST]", "[/INST]"], merge_count=140)
    write_tokenizer(
        folder,
        tokenizer,
        add_bos_token=True,
        add_eos_token=False,
        add_prefix_space=True,
        bos_token="<s>",
        eos_token="</s>",
        legacy=False,
        model_max_length=512,
        tokenizer_class="LlamaTokenizer",
        unk_token="<unk>",
    )
    (folder / "chat_template.jinja").write_text(INST_TEMPLATE)
    config = DECODER | {
        "architectures": ["MistralForCausalLM"],
        "bos_token_id": 1,
        "dtype": "float16",
        "eos_token_id": 2,
        "max_position_embeddings": 512,
        "model_type": "mistral",
        "num_attention_heads": 6,
        "rope_parameters": {"rope_theta": 500.0, "rope_type": "default"},
        "sliding_window": 8,
        "vocab_size": tokenizer.get_vocab_size(),
    }
    write_json(folder / "config.json", **config)
    write_json(folder / "generation_config.json", bos_token_id=1, eos_token_id=2)

    weights = Weights(seed)
    weights.add_decoder("model", config)
    write_tensors(folder / "model.safetensors", weights.tensors, torch.float16)


def write_tokenizer(
    folder: Path, tokenizer: Tokenizer, *, whole: bool = True, **settings: object
) -> None:
    """Writes tokenizer.json or, unless `whole`, only the older vocab.json and merges.txt."""
    if whole:
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    else:
        tokenizer.model.save(str(folder))
    added = {token.pop("id"): token for token in json.loads(tokenizer.to_str())["added_tokens"]}
    write_json(
        folder / "tokenizer_config.json",
        added_tokens_decoder=added,
        clean_up_tokenization_spaces=False,
        **settings,
    )


def write_two_shards(folder: Path, tensors: dict[str, torch.Tensor], dtype: torch.dtype) -> None:
    names = list(tensors)
    middle = len(names) // 2
    weight_map: dict[str, str] = {}
    for number, shard in enumerate([names[:middle], names[middle:]], start=1):
        file = f"model-{number:05}-of-00002.safetensors"
        write_tensors(folder / file, {name: tensors[name] for name in shard}, dtype)
        weight_map |= dict.fromkeys(shard, file)
    write_json(
        folder / "model.safetensors.index.json",
        metadata={"total_size": sum(t.numel() for t in tensors.values()) * dtype.itemsize},
        weight_map=weight_map,
    )


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], dtype: torch.dtype) -> None:
    save_file({name: t.to(dtype) for name, t in tensors.items()}, path, {"format": "pt"})


def write_json(path: Path, **fields: object) -> None:
    path.write_text(json.dumps(fields, indent=2, sort_keys=True) + "\n")
