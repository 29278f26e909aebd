"""Answers from transformers' Qwen2-VL."""

from pathlib import Path
from typing import Any

import torch
import transformers

from cases import Message, Options
from oracle import open_pictures
from oracle_uncached import Prompt, UncachedOracle, load_pretrained, load_processor, numbered_views


class Qwen2VlOracle(UncachedOracle):
    def __init__(self, folder: Path) -> None:
        self.model = load_pretrained(transformers.Qwen2VLForConditionalGeneration, folder)
        self.processor = load_processor(folder)
        super().__init__(
            self.model.model.language_model,
            self.model.lm_head,
            self.processor.tokenizer,
            set(self.model.generation_config.eos_token_id),
        )

    def prompt(self, messages: list[Message], options: Options) -> Prompt:
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        pictures = open_pictures(messages)
        if not pictures:
            prompt = self.text_prompt(self.tokenizer.encode(text))
            prompt.positions = prompt.positions.repeat(1, 3)
            return prompt

        request = {"text": text, "images": pictures, "size": self._areas(options)}
        inputs = self.processor(**request, return_tensors="pt")
        raw = self.processor(**request, do_rescale=False, do_normalize=False, return_tensors="pt")
        positions, _ = self.model.model.get_rope_index(
            inputs["input_ids"], inputs["mm_token_type_ids"], inputs["image_grid_thw"]
        )
        return Prompt(
            inputs["input_ids"][0].tolist(),
            self.model(**inputs, output_hidden_states=True).hidden_states[0][0],
            positions[:, 0].T,
            numbered_views(self._views(raw)),
        )

    def _areas(self, options: Options) -> dict[str, int]:
        images = self.processor.image_processor
        most = images.size["longest_edge"]
        if "max_image_tokens" in options:
            most = options["max_image_tokens"] * (images.patch_size * images.merge_size) ** 2
        return {"shortest_edge": images.size["shortest_edge"], "longest_edge": most}

    def _views(self, inputs: Any) -> list[torch.Tensor]:
        """Puts the processor's rows of patches together again."""
        images = self.processor.image_processor
        patch, merge, frames = images.patch_size, images.merge_size, images.temporal_patch_size
        grids = inputs["image_grid_thw"]
        views = []
        for rows, (_, height, width) in zip(
            inputs["pixel_values"].split(grids.prod(1).tolist()), grids.tolist(), strict=True
        ):
            blocks = rows.reshape(-1, width // merge, merge, merge, 3, frames, patch, patch)
            frame = blocks[:, :, :, :, :, 0].permute(4, 0, 2, 5, 1, 3, 6)
            views.append(frame.reshape(3, height * patch, width * patch))
        return views
