"""Writes a Qwen2-VL checkpoint of full size with random weights, to test memory and large graphs.

CONFIG_FOLDER holds a real model's config.json, preprocessor_config.json and chat_template.json.
Needs requirements-oracle.txt and pip.
"""

import argparse
import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import torch

import fetch_vocabularies
from oracle_uncached import read_json
from tiny_checkpoints import write_json
from tiny_qwen2_vl import add_tower
from tiny_weights import Weights

SETTINGS = ["config.json", "preprocessor_config.json", "chat_template.json"]
TOWER_DEFAULTS = {"depth": 32, "embed_dim": 1280}
BYTES_PER_VALUE = 2
SHARD_BYTES = 4_000_000_000
VALUES_PER_WRITE = 1 << 22


@dataclass
class Entry:
    name: str
    shape: tuple[int, ...]
    spread: float
    mean: float

    @property
    def size(self) -> int:
        return math.prod(self.shape) * BYTES_PER_VALUE


class Layout(Weights):
    """Lists the tensors instead of drawing them."""

    def __init__(self) -> None:
        super().__init__(seed=0)
        self.entries: list[Entry] = []

    def add(self, name: str, shape: tuple[int, ...], spread: float, mean: float = 0.0) -> None:
        self.entries.append(Entry(name, shape, spread, mean))


def split_into_shards(entries: list[Entry]) -> list[list[Entry]]:
    shards: list[list[Entry]] = []
    for entry in entries:
        if not shards or sum(held.size for held in shards[-1]) + entry.size > SHARD_BYTES:
            shards.append([])
        shards[-1].append(entry)
    return shards


def write_shard(path: Path, entries: list[Entry]) -> None:
    """The safetensors package wants a whole file's tensors in memory, so this does without it."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    offset = 0
    for entry in entries:
        span = [offset, offset + entry.size]
        header[entry.name] = {"dtype": "BF16", "shape": entry.shape, "data_offsets": span}
        offset += entry.size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for entry in entries:
            for left in range(math.prod(entry.shape), 0, -VALUES_PER_WRITE):
                values = torch.normal(entry.mean, entry.spread, (min(left, VALUES_PER_WRITE),))
                file.write(values.bfloat16().view(torch.int16).numpy())


def write_checkpoint(source: Path, out: Path) -> None:
    config = read_json(source / "config.json")
    if config["model_type"] != "qwen2_vl" or "quantization_config" in config:
        raise SystemExit(f"{source} does not describe an unquantised Qwen2-VL")
    fetch_vocabularies.write_qwen(out, fetch_vocabularies.fetch_qwen_ranks())
    for name in SETTINGS:
        shutil.copyfile(source / name, out / name)
    stop_ids = [config["eos_token_id"], config["bos_token_id"]]
    write_json(out / "generation_config.json", eos_token_id=stop_ids)

    layout = Layout()
    add_tower(layout, TOWER_DEFAULTS | config["vision_config"])
    layout.add_qwen2_decoder("model", config)
    shards = split_into_shards(layout.entries)
    torch.manual_seed(0)
    weight_map: dict[str, str] = {}
    for number, shard in enumerate(shards, start=1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_shard(out / file, shard)
        weight_map |= {entry.name: file for entry in shard}
    write_json(
        out / "model.safetensors.index.json",
        metadata={"total_size": sum(entry.size for entry in layout.entries)},
        weight_map=weight_map,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, metavar="CONFIG_FOLDER")
    parser.add_argument("out", type=Path, metavar="OUT")
    args = parser.parse_args()
    write_checkpoint(args.source, args.out)


if __name__ == "__main__":
    main()
