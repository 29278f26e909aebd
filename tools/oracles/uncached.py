"""Greedy answers in f32 that run the whole sequence again for each token.

With no cache, nothing depends on how transformers carries positions or rotary factors from one
step to the next.
"""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file

from tools.cases import Case, Message, Options
from tools.fixtures.tiny.weights import Config
from tools.oracles.generate import DECIMALS, Answer

Tensors = dict[str, torch.Tensor]


@dataclass
class Prompt:
    ids: list[int]
    # [tokens, width], with the pictures' features in place.
    embeddings: torch.Tensor
    # [tokens, axes].
    positions: torch.Tensor
    pixels: Tensors = field(default_factory=dict)
    # The processor's, for an oracle that runs the whole model.
    inputs: Tensors = field(default_factory=dict)


class UncachedOracle(ABC):
    # Where the table is padded with rows that no token stands for, the number of the others.
    token_count: int | None = None

    def __init__(self, decoder: Any, head: Any, tokenizer: Any, stop_ids: set[int]) -> None:
        self.decoder, self.head, self.tokenizer, self.stop_ids = decoder, head, tokenizer, stop_ids

    @abstractmethod
    def prompt(self, messages: list[Message], options: Options) -> Prompt: ...

    def answer(
        self, name: str, messages: list[Message], max_new_tokens: int, options: Options
    ) -> Answer:
        with torch.inference_mode():
            prompt = self.prompt(messages, options)
            case: Case = {
                "name": name,
                "messages": messages,
                "prompt_token_ids": prompt.ids,
                "token_ids": [],
                "stop_token_id": None,
                "text": "",
                "logprobs": [],
                "gaps": [],
            }
            logits = self._decode_greedily(prompt, case, max_new_tokens)
        if options:
            case["options"] = options
        case["text"] = self.tokenizer.decode(case["token_ids"], skip_special_tokens=True)
        tensors = {"logits": logits, "positions": prompt.positions, **prompt.pixels}
        if prompt.pixels:
            tensors["embeddings"] = prompt.embeddings
        return Answer(case, tensors)

    def text_prompt(self, ids: list[int]) -> Prompt:
        embeddings = self.decoder.embed_tokens(torch.tensor(ids))
        return Prompt(ids, embeddings, torch.arange(len(ids))[:, None])

    def merge(self, prompt: Prompt, token: str, features: torch.Tensor) -> None:
        """Puts the views' `features` in the rows of the placeholder `token`."""
        slots = torch.tensor(prompt.ids) == self.tokenizer.convert_tokens_to_ids(token)
        prompt.embeddings[slots] = features.flatten(0, 1)

    def next_logits(self, prompt: Prompt, answer: list[int]) -> torch.Tensor:
        embeddings = self.decoder.embed_tokens(torch.tensor(answer, dtype=torch.int64))
        further = prompt.positions.max() + 1 + torch.arange(len(answer))
        positions = torch.cat(
            [prompt.positions, further[:, None].expand(-1, prompt.positions.shape[1])]
        )
        hidden = self.decoder(
            inputs_embeds=torch.cat([prompt.embeddings, embeddings])[None],
            attention_mask=torch.ones(1, len(positions), dtype=torch.int64),
            # [batch, tokens], or [axes, batch, tokens] with several axes.
            position_ids=positions.T[:, None].squeeze(0),
            use_cache=False,
        ).last_hidden_state
        return self.head(hidden[0, -1])

    def _decode_greedily(self, prompt: Prompt, case: Case, max_new_tokens: int) -> torch.Tensor:
        rows = torch.empty(0, self.head.out_features)
        for _ in range(max_new_tokens):
            logits = self.next_logits(prompt, case["token_ids"])
            leaders = logits[: self.token_count].topk(2)
            token = int(leaders.indices[0])
            if token in self.stop_ids:
                case["stop_token_id"] = token
                break
            rows = torch.cat([rows, logits[None]])
            case["token_ids"].append(token)
            case["logprobs"].append(round(float(logits.log_softmax(-1)[token]), DECIMALS))
            case["gaps"].append(round(float(leaders.values[0] - leaders.values[1]), DECIMALS))
        return rows


def load_pretrained(loader: Any, folder: Path) -> Any:
    model, report = loader.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if any(report.values()):
        raise ValueError(f"the weights in {folder} do not fit its config: {report}")
    return model


def build_decoder(config: Config, tensors: Tensors) -> Any:
    """The text model inside a checkpoint that transformers cannot load whole."""
    settings = transformers.AutoConfig.for_model(**copy.deepcopy(config))
    model = transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.float32)
    if config["tie_word_embeddings"]:
        tensors = tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"]}
    model.load_state_dict(tensors)
    return model.eval()


def read_json(path: Path) -> Config:
    fields: Config = json.loads(path.read_text(encoding="utf-8"))
    return fields


def read_weights(folder: Path, prefix: str) -> Tensors:
    """The tensors under `prefix`, without it."""
    stored = load_file(folder / "model.safetensors").items()
    return {name.removeprefix(prefix): t.float() for name, t in stored if name.startswith(prefix)}


def renamed(tensors: Tensors, replacements: Mapping[str, str]) -> Tensors:
    for old, new in replacements.items():
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    return tensors


def flattened(messages: list[Message], image: str = "", between: str = "") -> list[dict[str, str]]:
    """Each turn as one text, with `image` standing for a picture."""
    return [
        {
            "role": turn["role"],
            "content": between.join(part.get("text", image) for part in turn["content"]),
        }
        for turn in messages
    ]


def expanded(text: str, tag: str, replacements: list[str]) -> str:
    first, *rest = text.split(tag)
    return first + "".join(new + after for new, after in zip(replacements, rest, strict=True))


def planes(view: Image.Image) -> torch.Tensor:
    """u8 [3, height, width]."""
    return torch.from_numpy(np.array(view)).permute(2, 0, 1)


def numbered_views(views: list[torch.Tensor]) -> Tensors:
    """Views of several sizes, each u8 [3, height, width]."""
    return {f"pixels.{index}": view.to(torch.uint8) for index, view in enumerate(views)}


def stacked_views(views: torch.Tensor) -> Tensors:
    """Views of one size, from [views, 3, height, width] to u8 [views, height, width, 3]."""
    return {"pixels": views.permute(0, 2, 3, 1).to(torch.uint8)}
