"""Answers from MiniCPM-V 2.6, sliced by the geometry of transformers' MiniCPM-V 4.6."""

from pathlib import Path

import torch
import transformers
from PIL import Image

from cases import Message, Options
from networks_minicpmv import Resampler, build_language_model, build_tower, patch_waves, run_tower
from oracle import open_pictures
from oracle_uncached import (
    Prompt,
    UncachedOracle,
    expanded,
    flattened,
    numbered_views,
    planes,
    read_json,
)

TAG = "(<image>./</image>)"

# Each u8 [3, height, width]: an overview, and rows of slices.
Sliced = tuple[torch.Tensor, list[list[torch.Tensor]]]


class MiniCpmVOracle(UncachedOracle):
    def __init__(self, folder: Path) -> None:
        self.config = read_json(folder / "config.json")
        self.settings = read_json(folder / "preprocessor_config.json")
        self.tower = build_tower(folder, self.config)
        self.resampler = Resampler(folder, self.config)
        model = build_language_model(folder, self.config)
        tokenizer = transformers.Qwen2Tokenizer.from_pretrained(folder)
        stop_ids = set(tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|endoftext|>"]))
        super().__init__(model.model, model.lm_head, tokenizer, stop_ids)

    def prompt(self, messages: list[Message], options: Options) -> Prompt:
        settings = self.settings | options
        images = [self._slice(p, settings["max_slice_nums"]) for p in open_pictures(messages)]
        texts = [self._image_text(rows) for _, rows in images]
        if settings["use_image_id"]:
            texts = [f"<image_id>{index}</image_id>{text}" for index, text in enumerate(texts)]
        chat = self.tokenizer.apply_chat_template(
            flattened(messages, image=TAG, between="\n"), add_generation_prompt=True, tokenize=False
        )
        prompt = self.text_prompt(self.tokenizer.encode(expanded(chat, TAG, texts)))
        views = [view for overview, rows in images for row in [[overview], *rows] for view in row]
        if views:
            self.merge(prompt, "<unk>", torch.cat([self._encode(view) for view in views]))
            prompt.pixels = numbered_views(views)
        return prompt

    def _image_text(self, rows: list[list[torch.Tensor]]) -> str:
        features = "<unk>" * self.config["query_num"]
        lines = (f"<slice>{features}</slice>" * len(row) for row in rows)
        return f"<image>{features}</image>" + "\n".join(lines)

    def _slice(self, picture: Image.Image, most: int) -> Sliced:
        def resized(height: int, width: int) -> torch.Tensor:
            return planes(picture.convert("RGB").resize((width, height), Image.Resampling.BICUBIC))

        geometry = transformers.MiniCPMV4_6ImageProcessorPil()
        size, resolution = (picture.height, picture.width), self.settings["scale_resolution"]
        # In this mode it rounds to two of its patches, so it is told of patches half the size.
        rounding = (resolution, self.settings["patch_size"] // 2, "4x")
        grid = geometry.get_sliced_grid(size, most, resolution)
        overview = resized(*geometry.find_best_resize(size, *rounding, allow_upscale=grid is None))
        if grid is None:
            return overview, []
        whole = resized(*geometry.get_refine_size(size, grid, *rounding, allow_upscale=True))
        return overview, [list(row.chunk(grid[1], dim=2)) for row in whole.chunk(grid[0], dim=1)]

    def _encode(self, view: torch.Tensor) -> torch.Tensor:
        patch = self.settings["patch_size"]
        rows, columns = view.shape[1] // patch, view.shape[2] // patch
        mean, std = (
            torch.tensor(self.settings[k])[:, None, None] for k in ("norm_mean", "norm_std")
        )
        patches = run_tower(self.tower, ((view / 255 - mean) / std)[None])
        return self.resampler(patches, patch_waves(rows, columns, self.config["hidden_size"]))
