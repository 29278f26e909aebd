"""Greedy answers from transformers in f32, which the tests take as the truth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer

from tools.cases import Case, Message
from tools.repository import ROOT

DECIMALS = 5


@dataclass
class Answer:
    case: Case
    # `logits`, and for a prompt with pictures `embeddings` and `pixels`.
    tensors: dict[str, torch.Tensor]


class Oracle:
    """A checkpoint folder, loaded by transformers."""

    def __init__(self, folder: Path, keeps_tags: bool = False) -> None:
        # For a model that writes its answer in special tokens.
        self.keeps_tags = keeps_tags
        self.has_vision = (folder / "preprocessor_config.json").exists()
        if self.has_vision:
            loader = transformers.AutoModelForImageTextToText
            self.processor = load_processor(folder)
            self.tokenizer = self.processor.tokenizer
        else:
            loader = transformers.AutoModelForCausalLM
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.published_tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

        self.model, report = loader.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        if any(report.values()):
            raise ValueError(f"the weights in {folder} do not fit its config: {report}")

        listed = self.model.generation_config.eos_token_id
        self.stop_ids = {*(listed if isinstance(listed, list) else [listed])}
        self.stop_ids.add(self.tokenizer.eos_token_id)

    def answer(self, name: str, messages: list[Message], max_new_tokens: int) -> Answer:
        inputs = self.encode(messages)
        prompt_ids = inputs["input_ids"][0].tolist()
        self._check_tokenizer_file_agrees(prompt_ids)
        case: Case = {
            "name": name,
            "messages": messages,
            "prompt_token_ids": prompt_ids,
            "token_ids": [],
            "stop_token_id": None,
            "text": "",
            "logprobs": [],
            "gaps": [],
        }
        tensors = {}
        with torch.inference_mode():
            output = self.model(**inputs, use_cache=True, output_hidden_states=True)
            if "pixel_values" in inputs:
                tensors["embeddings"] = output.hidden_states[0][0]
                tensors["pixels"] = self._views(messages)
            tensors["logits"] = self._decode_greedily(output, case, max_new_tokens)
        case["text"] = self.tokenizer.decode(
            case["token_ids"],
            skip_special_tokens=not self.keeps_tags,
            clean_up_tokenization_spaces=False,
        )
        return Answer(case, tensors)

    def encode(self, messages: list[Message]) -> Any:
        if self.has_vision:
            prompt = self.processor.apply_chat_template(messages, add_generation_prompt=True)
            pictures = open_pictures(messages)
            return self.processor(
                text=prompt, images=[pictures] if pictures else None, return_tensors="pt"
            )
        flattened = [
            {"role": turn["role"], "content": "".join(part["text"] for part in turn["content"])}
            for turn in messages
        ]
        return self.tokenizer.apply_chat_template(
            flattened, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )

    def _check_tokenizer_file_agrees(self, prompt_ids: list[int]) -> None:
        """transformers rebuilds some tokenizers from their class, ignoring parts of the file."""
        prompt = self.published_tokenizer.decode(prompt_ids, skip_special_tokens=False)
        if self.published_tokenizer.encode(prompt, add_special_tokens=False).ids != prompt_ids:
            raise ValueError(f"transformers and tokenizer.json disagree on {prompt!r}")

    def _views(self, messages: list[Message]) -> torch.Tensor:
        """The resized views as u8 [views, height, width, 3]."""
        batch = self.processor.image_processor(
            [open_pictures(messages)], do_rescale=False, do_normalize=False, return_tensors="pt"
        )
        return batch["pixel_values"][0].permute(0, 2, 3, 1).to(torch.uint8)

    def _decode_greedily(self, output: Any, case: Case, max_new_tokens: int) -> torch.Tensor:
        """Continues from the prompt's output into `case`, and returns each token's logits."""
        # An embedding table may be padded with rows that no token stands for.
        known_ids = self.published_tokenizer.get_vocab_size()
        rows = []
        for _ in range(max_new_tokens):
            logits = output.logits[0, -1]
            leaders = logits[:known_ids].topk(2)
            token = int(leaders.indices[0])
            if token in self.stop_ids:
                case["stop_token_id"] = token
                break
            rows.append(logits)
            case["token_ids"].append(token)
            case["logprobs"].append(round(float(logits.log_softmax(-1)[token]), DECIMALS))
            case["gaps"].append(round(float(leaders.values[0] - leaders.values[1]), DECIMALS))
            output = self.model(
                input_ids=torch.tensor([[token]]),
                cache=output.cache,
                use_cache=True,
            )
        return torch.stack(rows)


def load_processor(folder: Path) -> Any:
    """With Pillow's resizing. Asking the whole processor for that fails on its video part."""
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor = transformers.AutoImageProcessor.from_pretrained(
        folder, backend="pil"
    )
    return processor


def open_pictures(messages: list[Message]) -> list[Image.Image]:
    parts = (part for turn in messages for part in turn["content"])
    return [Image.open(ROOT / part["path"]) for part in parts if part["type"] == "image"]
