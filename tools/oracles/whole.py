"""Answers from a model and a processor that transformers has whole: Gemma 3, LLaVA and SmolVLM2."""

from pathlib import Path
from typing import Any

import torch
import transformers

from tools.cases import Message, Options
from tools.oracles.generate import load_processor, open_pictures
from tools.oracles.uncached import (
    Prompt,
    Tensors,
    UncachedOracle,
    load_pretrained,
    stacked_views,
)

# What each input that runs along the tokens is, for a token of the answer.
IN_AN_ANSWER = {"attention_mask": 1, "mm_token_type_ids": 0, "token_type_ids": 0}


class WholeOracle(UncachedOracle):
    """The pictures go through the model again for each token, since features alone may not do."""

    load_processor = staticmethod(load_processor)

    def __init__(self, folder: Path) -> None:
        self.model = load_pretrained(transformers.AutoModelForImageTextToText, folder)
        self.processor = self.load_processor(folder)
        listed = self.model.generation_config.eos_token_id
        super().__init__(
            self.model.get_decoder(),
            self.model.lm_head,
            self.processor.tokenizer,
            set(listed if isinstance(listed, list) else [listed]),
        )

    def prompt(self, messages: list[Message], options: Options) -> Prompt:
        text = self.processor.apply_chat_template(self.turns(messages), add_generation_prompt=True)
        pictures, start = open_pictures(messages), self.tokenizer.bos_token
        request = self.settings(options) | {
            "text": [text],
            "images": [pictures] if pictures else None,
            # As `apply_chat_template` has it when it tokenises.
            "add_special_tokens": not (start and text.startswith(start)),
            "return_tensors": "pt",
        }
        inputs = self.processor(**request)
        prompt = Prompt(
            inputs["input_ids"][0].tolist(),
            self.model(**inputs, output_hidden_states=True).hidden_states[0][0],
            self.positions(inputs),
            inputs=dict(inputs),
        )
        if pictures:
            prompt.pixels = self.views(
                self.processor(**request, do_rescale=False, do_normalize=False)
            )
        return prompt

    def next_logits(self, prompt: Prompt, answer: list[int]) -> torch.Tensor:
        inputs = prompt.inputs | {"input_ids": torch.tensor([prompt.ids + answer])}
        for name in IN_AN_ANSWER.keys() & inputs.keys():
            inputs[name] = torch.nn.functional.pad(
                inputs[name], (0, len(answer)), value=IN_AN_ANSWER[name]
            )
        return self.model(**inputs, use_cache=False).logits[0, -1]

    def turns(self, messages: list[Message]) -> list[Any]:
        """The messages as the template takes them."""
        return messages

    def settings(self, options: Options) -> dict[str, Any]:
        """The processor's arguments that stand for a request's options."""
        if options:
            raise ValueError(f"this family has no oracle for {options}")
        return {}

    def positions(self, inputs: Any) -> torch.Tensor:
        return torch.arange(inputs["input_ids"].shape[1])[:, None]

    def views(self, raw: Any) -> Tensors:
        return stacked_views(raw["pixel_values"].flatten(0, -4))


class LlavaNextOracle(WholeOracle):
    def views(self, raw: Any) -> Tensors:
        """Without the blank views that make all pictures equally long."""
        count = transformers.models.llava_next.modeling_llava_next.image_size_to_num_patches
        grids, tile = self.model.config.image_grid_pinpoints, raw["pixel_values"].shape[-1]
        pictures = zip(raw["pixel_values"], raw["image_sizes"], strict=True)
        return stacked_views(
            torch.cat([views[: count(size, grids, tile)] for views, size in pictures])
        )
