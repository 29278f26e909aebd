"""Records what PyTorch answers with fixtures whose configs are changed, and its position buckets.

Needs tools/requirements/oracle.txt.
"""

import json
import re
import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.vision_utils import get_vision_nearest_position_ids

from tools.cases import Case, Message, message, write_cases
from tools.fixtures.minicpmv.networks import position_buckets
from tools.fixtures.models import CHECKPOINTS, ONE_IMAGE, TEXT_ONLY
from tools.fixtures.tiny.weights import Config
from tools.oracles.generate import Oracle
from tools.oracles.uncached import read_json
from tools.repository import FIXTURES, PICTURES, REFERENCES

MAX_NEW_TOKENS = 4
# Along a side of MiniCPM-V's table of positions.
TABLE_SIDE = 70
MOST_PATCHES = 1024


@dataclass
class Variant:
    fixture: str
    config: Config
    messages: list[Message] = field(default_factory=lambda: TEXT_ONLY["text"])
    processor: Config = field(default_factory=dict)
    # Tensors whose rows are repeated until there are this many.
    rows: dict[str, int] = field(default_factory=dict)
    # Tensors that first get another name, or with None are dropped.
    renamed: dict[str, str | None] = field(default_factory=dict)
    # A pattern for the tensors that the config no longer calls for. Only the oracle is spared them.
    unused: str | None = None
    processor_file: str = "preprocessor_config.json"

    def keys(self) -> dict[str, Config]:
        files = {"config.json": self.config, self.processor_file: self.processor}
        return {name: keys for name, keys in files.items() if keys}

    def write(self, folder: Path) -> None:
        shutil.copytree(FIXTURES / self.fixture, folder)
        for name, keys in self.keys().items():
            (folder / name).write_text(json.dumps(read_json(folder / name) | keys))
        if not (self.rows or self.renamed or self.unused):
            return
        stored = load_file(folder / "model.safetensors").items()
        tensors = {new: tensor for old, tensor in stored if (new := self.renamed.get(old, old))}
        if self.unused:
            tensors = {name: t for name, t in tensors.items() if not re.search(self.unused, name)}
        for name, rows in self.rows.items():
            tensors[name] = tensors[name][torch.arange(rows) % len(tensors[name])]
        save_file(tensors, folder / "changed.safetensors")
        (folder / "changed.safetensors").replace(folder / "model.safetensors")

    def answer(self, name: str) -> Case:
        with TemporaryDirectory() as place:
            folder = Path(place) / "model"
            self.write(folder)
            oracle = CHECKPOINTS[self.fixture].oracle
            if oracle is None:
                return Oracle(folder).answer(name, self.messages, MAX_NEW_TOKENS).case
            return oracle(folder).answer(name, self.messages, MAX_NEW_TOKENS, {}).case


def yarn(**keys: float) -> Variant:
    scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
    return Variant("qwen2", {"rope_scaling": scaling | keys})


def with_vision(fixture: str, **keys: object) -> Config:
    return {"vision_config": read_json(FIXTURES / fixture / "config.json")["vision_config"] | keys}


def internvl3_5_native() -> Variant:
    """Qwen3 has no biases, and two of them serve as the norms of its heads."""
    text = read_json(FIXTURES / "internvl_native" / "config.json")["text_config"]
    layers = [f"language_model.model.layers.{index}.self_attn" for index in range(2)]
    parts = {"q": "q_norm.weight", "k": "k_norm.weight", "v": None}
    renamed = {
        f"{layer}.{letter}_proj.bias": norm and f"{layer}.{norm}"
        for layer in layers
        for letter, norm in parts.items()
    }
    return Variant(
        "internvl_native",
        {"text_config": text | {"head_dim": 16, "model_type": "qwen3"}},
        ONE_IMAGE,
        rows=dict.fromkeys(filter(None, renamed.values()), 16),
        renamed=renamed,
    )


def lfm2_vl(text: Config, dropped: str, processor: Config, **keys: object) -> Variant:
    """Without the tensors whose names match `dropped`."""
    folder = FIXTURES / "lfm2_vl"
    keys["text_config"] = read_json(folder / "config.json")["text_config"] | text
    names = filter(re.compile(dropped).search, load_file(folder / "model.safetensors"))
    return Variant("lfm2_vl", keys, ONE_IMAGE, processor, renamed=dict.fromkeys(sorted(names)))


def gemma4_text(without: str = "", **keys: object) -> Config:
    text = read_json(FIXTURES / "gemma4" / "config.json")["text_config"] | keys
    return {"text_config": {key: value for key, value in text.items() if key != without}}


def gemma4_cutting(**keys: object) -> Config:
    processor = read_json(FIXTURES / "gemma4" / "processor_config.json")
    return {"image_processor": processor["image_processor"] | keys}


def with_text(fixture: str, **keys: object) -> Config:
    return {"text_config": read_json(FIXTURES / fixture / "config.json")["text_config"] | keys}


LINEAR = {"rope_type": "linear", "factor": 3.0}

VARIANTS = {
    "yarn_mscale": yarn(mscale=2.0, mscale_all_dim=0.5),
    "yarn_mscale_alone": yarn(mscale=2.0),
    "yarn_mscale_all_dim_zero": yarn(mscale=2.0, mscale_all_dim=0),
    "yarn_attention_factor": yarn(attention_factor=0.8, mscale=2.0, mscale_all_dim=0.5),
    "yarn_untruncated": yarn(truncate=False),
    "yarn_betas": yarn(beta_fast=4.0, beta_slow=0),
    "yarn_below_one": yarn(factor=0.5),
    "linear_attention_factor": Variant("qwen2", {"rope_scaling": LINEAR | {"attention_factor": 2}}),
    "scaling_beside_parameters": Variant("mistral", {"rope_scaling": LINEAR, "rope_theta": 500.0}),
    "scaling_beside_layer_parameters": Variant("gemma3_text", {"rope_scaling": LINEAR}),
    "mistral_always_slides": Variant(
        "mistral", {"use_sliding_window": False, "max_window_layers": 1}
    ),
    # Neither DeepStack's key nor `mrope_interleaved` is read.
    "qwen3_5_leftovers": Variant(
        "qwen3_5",
        with_vision("qwen3_5", deepstack_visual_indexes=[0, 1], hidden_act="silu")
        | with_text(
            "qwen3_5",
            layer_types=None,
            rope_parameters={
                "mrope_interleaved": False,
                "mrope_section": [6, 2, 4],
                "partial_rotary_factor": 0.5,
                "rope_theta": 20.0,
                "rope_type": "default",
            },
        ),
        ONE_IMAGE,
    ),
    "one_merger": Variant(
        "minicpmv4_6",
        {"downsample_mode": "4x"},
        ONE_IMAGE,
        {"downsample_mode": "4x", "max_slice_nums": 2},
    ),
    # The tower's own `insert_layer_id` gives way to the model's.
    "merger_after_the_last_block": Variant(
        "minicpmv4_6",
        with_vision("minicpmv4_6", hidden_act="silu", insert_layer_id=0, layer_norm_eps=0.1)
        | {"insert_layer_id": 2},
        ONE_IMAGE,
        {"image_std": [0.2, 0.4, 0.6], "resample": 2, "slice_mode": False, "use_image_id": False},
    ),
    "axes_with_plain_positions": Variant(
        "minicpmv4_6",
        with_text(
            "minicpmv4_6",
            rope_parameters={"mrope_section": [2, 1, 1], "rope_theta": 50, "rope_type": "default"},
        ),
    ),
    # One view of 24 by 100 patches, where the two rules for buckets differ.
    "buckets_by_division": Variant(
        "minicpmv4_6",
        with_vision("minicpmv4_6", image_size=3 * TABLE_SIDE),
        [message("user", PICTURES / "shapes.png", "What is in it?")],
        {"max_slice_nums": 1, "scale_resolution": 148},
        {"model.vision_tower.embeddings.position_embedding.weight": TABLE_SIDE**2},
    ),
    "tower_theta": Variant(
        "qwen2_vl", with_vision("qwen2_vl", rope_parameters={"rope_theta": 20.0}), ONE_IMAGE
    ),
    "internvl3_5_native": internvl3_5_native(),
    "lfm2_5_vl": lfm2_vl(
        {"block_auto_adjust_ff_dim": False, "block_ff_dim": 96, "conv_bias": False},
        r"conv\..*bias|projector\.layer_norm",
        {"resample": 2},
        projector_use_layernorm=False,
    ),
    "lfm2_vl_bare_tiles": lfm2_vl(
        {"full_attn_idxs": [1], "layer_types": None},
        r"projector\.linear.*bias",
        {"min_tiles": 4, "max_tiles": 5, "use_thumbnail": False},
        projector_bias=False,
        projector_hidden_act="silu",
        # transformers runs every block whatever this says.
        vision_feature_layer=-2,
    ),
    "lfm2_vl_tolerant": Variant("lfm2_vl", {}, ONE_IMAGE, {"max_pixels_tolerance": 200.0}),
    "lfm2_vl_unsplit": Variant("lfm2_vl", {}, ONE_IMAGE, {"do_image_splitting": False}),
    "gemma4_tower_as_released": Variant(
        "gemma4",
        with_vision("gemma4", standardize=False, rope_parameters=None, rms_norm_eps=0.5),
        ONE_IMAGE,
        unused=r"\.std_",
    ),
    "gemma4_other_tower": Variant(
        "gemma4",
        with_vision(
            "gemma4",
            use_clipped_linears=False,
            hidden_activation="silu",
            pooling_kernel_size=2,
            rms_norm_eps=0.5,
        ),
        ONE_IMAGE,
        gemma4_cutting(
            pooling_kernel_size=2,
            resample=2,
            do_normalize=True,
            image_mean=[0.1, 0.3, 0.2],
            image_std=[0.9, 0.5, 0.7],
        ),
        unused=r"put_(min|max)$",
        processor_file="processor_config.json",
    ),
    "gemma4_other_padding": Variant("gemma4", gemma4_text(pad_token_id=3), ONE_IMAGE),
    "gemma4_as_saved": Variant(
        "gemma4",
        gemma4_text("global_head_dim", per_layer_config={at: {"head_dim": 32} for at in "14"}),
    ),
    "gemma4_usual_rotary": Variant("gemma4", gemma4_text("rope_parameters", sliding_window=5)),
    "gemma4_other_arithmetic": Variant(
        "gemma4",
        gemma4_text(
            final_logit_softcapping=None,
            hidden_activation="silu",
            rms_norm_eps=0.05,
            rope_parameters={
                "full_attention": {
                    "rope_type": "proportional",
                    "rope_theta": 90.0,
                    "partial_rotary_factor": 0.6,
                    "factor": 3.0,
                },
                "sliding_attention": LINEAR | {"rope_theta": 20.0},
            },
        ),
    ),
    # The last layer is taken for a full one whatever the list says.
    "gemma4_plain_layers": Variant(
        "gemma4",
        gemma4_text(
            num_hidden_layers=2,
            layer_types=["sliding_attention"] * 2,
            num_kv_shared_layers=0,
            hidden_size_per_layer_input=0,
        ),
        unused=r"per_layer|language_model\.layers\.[234]",
    ),
    "gemma4_keys_as_values": Variant(
        "gemma4",
        gemma4_text(attention_k_eq_v=True, num_global_key_value_heads=1),
        rows={"model.language_model.layers.1.self_attn.k_proj.weight": 32},
        unused=r"language_model\.layers\.[14]\.self_attn\.v_proj",
    ),
    # One view of 25 by 16 patches, over a table of the published size.
    "side_of_25_patches": Variant(
        "minicpmv",
        with_vision("minicpmv", image_size=4 * TABLE_SIDE),
        ONE_IMAGE,
        {"max_slice_nums": 1, "scale_resolution": 80},
        {"vpm.embeddings.position_embedding.weight": TABLE_SIDE**2},
    ),
}


def buckets_by_division(patches: int, side: int) -> torch.Tensor:
    return get_vision_nearest_position_ids(torch.tensor([[1, patches]]), side)


def write_buckets() -> None:
    """For each side of a table, the CRC-32 of the buckets of 1, 2, 3... patches."""
    for suffix, buckets in [("", position_buckets), ("-by-division", buckets_by_division)]:
        checksums = {
            side: [zlib.crc32(bytes(buckets(n, side).tolist())) for n in range(1, most + 1)]
            for side, most in [(TABLE_SIDE, MOST_PATCHES), (13, 200), (27, 200)]
        }
        (REFERENCES / f"position-buckets{suffix}.json").write_text(json.dumps(checksums) + "\n")


def main() -> None:
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    write_buckets()
    records = [
        {"fixture": it.fixture, "keys": it.keys(), "rows": it.rows, "case": it.answer(name)}
        | ({"renamed": it.renamed} if it.renamed else {})
        for name, it in VARIANTS.items()
    ]
    write_cases(REFERENCES / "variants.json", records)


if __name__ == "__main__":
    main()
