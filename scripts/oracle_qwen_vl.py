"""Answers from transformers' Qwen2-VL, Qwen2.5-VL and Qwen3-VL."""

from typing import Any

import torch

from cases import Options
from oracle_uncached import Tensors, numbered_views
from oracle_whole import WholeOracle


class QwenVlOracle(WholeOracle):
    def settings(self, options: Options) -> dict[str, Any]:
        images = self.processor.image_processor
        most = images.size["longest_edge"]
        if "max_image_tokens" in options:
            most = options["max_image_tokens"] * (images.patch_size * images.merge_size) ** 2
        return {"size": {"shortest_edge": images.size["shortest_edge"], "longest_edge": most}}

    def positions(self, inputs: Any) -> torch.Tensor:
        positions, _ = self.model.model.get_rope_index(
            inputs["input_ids"], inputs["mm_token_type_ids"], inputs.get("image_grid_thw")
        )
        return positions[:, 0].T

    def views(self, raw: Any) -> Tensors:
        """Puts the processor's rows of patches together again."""
        images = self.processor.image_processor
        patch, merge, frames = images.patch_size, images.merge_size, images.temporal_patch_size
        grids = raw["image_grid_thw"]
        views = []
        for rows, (_, height, width) in zip(
            raw["pixel_values"].split(grids.prod(1).tolist()), grids.tolist(), strict=True
        ):
            blocks = rows.reshape(-1, width // merge, merge, merge, 3, frames, patch, patch)
            frame = blocks[:, :, :, :, :, 0].permute(4, 0, 2, 5, 1, 3, 6)
            views.append(frame.reshape(3, height * patch, width * patch))
        return numbered_views(views)
