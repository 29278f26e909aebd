"""Runs the exports of the newer families on their engines, against the fixtures' expectations.

A failing Rust test then points at ocelli, not at the export. Needs tools/requirements/export.txt.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch
from safetensors.torch import load_file

from tools.cases import read_cases
from tools.fixtures.minicpmv.networks import patch_waves
from tools.oracles.uncached import Tensors, read_json
from tools.repository import FIXTURES

TOLERANCE = 2e-4
EXACT = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}


class OpenVino:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.request = cache(self._compile)

    def run(self, part: str, **inputs: torch.Tensor) -> torch.Tensor:
        outputs = self.request(part).infer({name: t.numpy() for name, t in inputs.items()})
        return torch.from_numpy(outputs[0])

    def embed(self, ids: list[int]) -> torch.Tensor:
        return torch.from_numpy(self.request("text_embeddings").infer(np.array([ids]))[0])[0]

    def reset(self) -> None:
        self.request("language").reset_state()

    def step(self, **inputs: torch.Tensor) -> torch.Tensor:
        return self.run("language", **inputs, beam_idx=torch.zeros(1, dtype=torch.int32))

    def _compile(self, part: str) -> Any:
        path = self.folder / f"openvino_{part}_model.xml"
        return openvino.Core().compile_model(path, "CPU", EXACT).create_infer_request()


class Onnx:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sessions = {
            path.stem: onnxruntime.InferenceSession(path) for path in folder.glob("onnx/*.onnx")
        }
        self.past: Tensors = {}

    def run(self, part: str, **inputs: torch.Tensor) -> torch.Tensor:
        return self._run(part, inputs)[0]

    def embed(self, ids: list[int]) -> torch.Tensor:
        return self.run("embed_tokens", input_ids=torch.tensor([ids]))[0]

    def reset(self) -> None:
        self.past = {
            port.name: torch.zeros(1, port.shape[1], 0, port.shape[3])
            for port in self.sessions["decoder_model_merged"].get_inputs()
            if port.name.startswith("past_key_values")
        }

    def step(self, **inputs: torch.Tensor) -> torch.Tensor:
        logits, *present = self._run("decoder_model_merged", inputs | self.past)
        self.past = dict(zip(self.past, present, strict=True))
        return logits

    def _run(self, part: str, inputs: Tensors) -> list[torch.Tensor]:
        outputs = self.sessions[part].run(None, {name: t.numpy() for name, t in inputs.items()})
        return [torch.from_numpy(output) for output in outputs]


Engine = OpenVino | Onnx
# From a normalised view, [3, height, width], to its features.
Encode = Callable[[Engine, torch.Tensor], torch.Tensor]


def encode_qwen2_vl(engine: Engine, view: torch.Tensor) -> torch.Tensor:
    patch, merge, frames = 14, 2, 2

    def in_block_order(grid: torch.Tensor) -> torch.Tensor:
        return grid.unfold(0, merge, merge).unfold(1, merge, merge).movedim(2, -1).flatten(0, 3)

    cut = view[:, None].expand(-1, frames, -1, -1).unfold(2, patch, patch).unfold(3, patch, patch)
    grid = cut.permute(2, 3, 0, 1, 4, 5).flatten(2)
    rows, columns, _ = grid.shape
    patches = in_block_order(grid)
    if isinstance(engine, Onnx):
        sizes = torch.tensor([[1, rows, columns]])
        return engine.run("vision_encoder", pixel_values=patches, grid_thw=sizes)

    tower = read_json(engine.folder / "config.json")["vision_config"]
    count = tower["embed_dim"] // tower["num_heads"] // 4
    cells = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
    places = in_block_order(cells.reshape(rows, columns, 2))
    return engine.run(
        "vision_embeddings_merger",
        hidden_states=engine.run("vision_embeddings", hidden_states=patches),
        attention_mask=torch.zeros(1, len(patches), len(patches)),
        rotary_pos_emb=(places[:, :, None] * 10000 ** -(torch.arange(count) / count)).flatten(1),
    )


def encode_internvl(engine: Engine, view: torch.Tensor) -> torch.Tensor:
    return engine.run("vision_embeddings", pixel_values=view[None].contiguous())[0]


def encode_minicpmv(engine: Engine, view: torch.Tensor) -> torch.Tensor:
    config = read_json(engine.folder / "config.json")
    patch = config["patch_size"]
    side = config["vision_config"]["image_size"] // patch
    rows, columns = view.shape[1] // patch, view.shape[2] // patch
    row, column = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T
    patches = engine.run(
        "vision_embeddings",
        pixel_values=torch.cat(view.split(patch, dim=1), dim=2)[None],
        patch_attention_mask=torch.ones(1, 1, rows * columns),
        position_ids=(row * side // rows * side + column * side // columns)[None],
    )
    return engine.run(
        "resampler",
        image_feature=patches,
        pos_embed=patch_waves(rows, columns, config["hidden_size"]),
        key_padding_mask=torch.zeros(1, rows * columns),
    )[0]


def normalised_views(fixture: Path, expected: Tensors) -> list[torch.Tensor]:
    settings = read_json(fixture / "preprocessor_config.json")
    prefix = "norm" if "norm_mean" in settings else "image"
    mean, std = (torch.tensor(settings[f"{prefix}_{k}"])[:, None, None] for k in ("mean", "std"))
    if "pixels" in expected:
        views = list(expected["pixels"].permute(0, 3, 1, 2))
    else:
        count = sum(name.startswith("pixels.") for name in expected)
        views = [expected[f"pixels.{index}"] for index in range(count)]
    return [(view / 255 - mean) / std for view in views]


def decode(
    engine: Engine, embeddings: torch.Tensor, positions: torch.Tensor, tokens: list[int]
) -> torch.Tensor:
    """The logits before each of `tokens`, through the export's own cache."""
    engine.reset()
    rows, seen = [], 0
    for token in tokens:
        seen += len(embeddings)
        logits = engine.step(
            inputs_embeds=embeddings[None],
            attention_mask=torch.ones(1, seen, dtype=torch.int64),
            position_ids=positions.T[:, None].squeeze(0).contiguous(),
        )
        rows.append(logits[0, -1])
        embeddings = engine.embed([token])
        positions = torch.full_like(positions[:1], positions.max() + 1)
    return torch.stack(rows)


def check(name: str, layout: str, encode: Encode, feature_token: str) -> None:
    fixture, folder = FIXTURES / name, FIXTURES / "exports" / f"{name}-{layout}"
    engine = Onnx(folder) if layout == "onnx" else OpenVino(folder)
    added = read_json(fixture / "tokenizer_config.json")["added_tokens_decoder"]
    (feature_id,) = (int(i) for i, token in added.items() if token["content"] == feature_token)
    stored = load_file(fixture / "expected.safetensors")
    errors = []
    for case in read_cases(fixture / "expected.json"):
        prefix = f"{case['name']}."
        expected = {k.removeprefix(prefix): t for k, t in stored.items() if k.startswith(prefix)}
        embeddings = engine.embed(case["prompt_token_ids"])
        if views := normalised_views(fixture, expected):
            slots = torch.tensor(case["prompt_token_ids"]) == feature_id
            embeddings[slots] = torch.cat([encode(engine, view) for view in views])
            errors.append((embeddings - expected["embeddings"]).abs().max())
        logits = decode(engine, embeddings, expected["positions"], case["token_ids"])
        errors.append((logits - expected["logits"]).abs().max())
    worst = float(torch.stack(errors).max())
    print(f"{folder.name}: off by at most {worst:.1e}")
    if not worst <= TOLERANCE:
        raise SystemExit(f"{folder.name} does not match its fixture")


def main() -> None:
    onnxruntime.disable_telemetry_events()
    check("qwen2_vl", "openvino", encode_qwen2_vl, "<|image_pad|>")
    check("qwen2_vl", "onnx", encode_qwen2_vl, "<|image_pad|>")
    check("internvl_qwen2", "openvino", encode_internvl, "<IMG_CONTEXT>")
    check("minicpmv", "openvino", encode_minicpmv, "<unk>")


if __name__ == "__main__":
    main()
