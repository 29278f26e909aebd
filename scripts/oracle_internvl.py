"""Answers from InternVL, in the original form and in transformers' own, and from NVLM-D."""

from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from cases import Conversations, Message, Options, write_cases
from internvl_prompts import TEMPLATES, internvl_image, nvlm_image
from networks_internvl import Encoder, build_language_model
from oracle import load_processor, open_pictures
from oracle_sentencepiece import SentencePieceTokenizer
from oracle_uncached import (
    Prompt,
    UncachedOracle,
    expanded,
    flattened,
    load_pretrained,
    read_json,
    stacked_views,
)


class InternVlChatOracle(UncachedOracle):
    feature_token = "<IMG_CONTEXT>"
    image_text = staticmethod(internvl_image)

    def __init__(self, folder: Path) -> None:
        self.config = read_json(folder / "config.json")
        self.template = TEMPLATES[self.config["template"]]
        self.encoder = Encoder(folder, self.config)
        colours, tile = (
            read_json(folder / "preprocessor_config.json"),
            self.config["force_image_size"],
        )
        self.tiler = transformers.GotOcr2ImageProcessorPil(
            crop_to_patches=True,
            image_mean=colours["image_mean"],
            image_std=colours["image_std"],
            min_patches=self.config["min_dynamic_patch"],
            size={"height": tile, "width": tile},
        )
        tokenizer: Any = (
            SentencePieceTokenizer(folder)
            if (folder / "tokenizer.model").exists()
            else transformers.Qwen2Tokenizer.from_pretrained(folder)
        )
        # The config does not name the tokens that end a turn, so take those of every template.
        added = read_json(folder / "tokenizer_config.json")["added_tokens_decoder"]
        ends = {"</s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|end|>"}
        stop_ids = {int(index) for index, token in added.items() if token["content"] in ends}
        model = build_language_model(folder, self.config)
        super().__init__(model.model, model.lm_head, tokenizer, stop_ids)

    def prompt(self, messages: list[Message], options: Options) -> Prompt:
        pictures = open_pictures(messages)
        tiles = [self._tiles(picture, options) for picture in pictures]
        text = expanded(
            self.template.render(flattened(messages, image="<image>\n")),
            "<image>",
            [self.image_text(len(views), self.encoder.tokens_per_view) for views in tiles],
        )
        prompt = self.text_prompt(self.tokenizer.encode(text))
        if pictures:
            self.merge(prompt, self.feature_token, self.encoder(torch.cat(tiles)))
            raw = [self._tiles(p, options, do_rescale=False, do_normalize=False) for p in pictures]
            prompt.pixels = stacked_views(torch.cat(raw))
        return prompt

    def _tiles(self, picture: Image.Image, options: Options, **changes: bool) -> torch.Tensor:
        most = self.config["max_dynamic_patch"]
        if "max_image_tokens" in options:
            # Several tiles bring a thumbnail with them.
            most = max(options["max_image_tokens"] // self.encoder.tokens_per_view - 1, 1)
        return self.tiler(picture, max_patches=most, return_tensors="pt", **changes)["pixel_values"]


class NvlmOracle(InternVlChatOracle):
    feature_token = "<|vision_pad|>"
    image_text = staticmethod(nvlm_image)


class NativeInternVlOracle(UncachedOracle):
    def __init__(self, folder: Path) -> None:
        self.model = load_pretrained(transformers.InternVLForConditionalGeneration, folder)
        self.processor = load_processor(folder)
        super().__init__(
            self.model.model.language_model,
            self.model.lm_head,
            self.processor.tokenizer,
            set(self.processor.tokenizer.convert_tokens_to_ids(["<|im_end|>", "<|endoftext|>"])),
        )

    def prompt(self, messages: list[Message], options: Options) -> Prompt:
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        pictures = open_pictures(messages)
        request = {"text": text, "images": pictures or None, "return_tensors": "pt"}
        inputs = self.processor(**request)
        prompt = self.text_prompt(inputs["input_ids"][0].tolist())
        if pictures:
            prompt.embeddings = self.model(**inputs, output_hidden_states=True).hidden_states[0][0]
            raw = self.processor(**request, do_rescale=False, do_normalize=False)
            prompt.pixels = stacked_views(raw["pixel_values"])
        return prompt


def write_prompts(folder: Path, template: str, conversations: Conversations) -> None:
    """Records the prompts that the checkpoint would get if its config named `template`."""
    oracle = InternVlChatOracle(folder)
    oracle.template = TEMPLATES[template]
    with torch.inference_mode():
        cases = [
            {"name": name, "messages": turns, "prompt_token_ids": oracle.prompt(turns, {}).ids}
            for name, turns in conversations.items()
        ]
    write_cases(folder / f"expected-{template}.json", cases)
