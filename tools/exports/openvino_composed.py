"""Exports InternVL and MiniCPM-V in optimum-intel's layout, without the checkpoints' own code.

Its command line needs that code. Here it exports only the text model, and the vision graphs are
converted from the oracle's modules with the ports that it would give them.
"""

from functools import partial
from pathlib import Path
from typing import Any

import openvino
import torch
import transformers
from optimum.exporters.openvino import model_configs
from optimum.exporters.openvino.convert import export_pytorch

from tools.exports.onnx import Graph, Tensors, Traceable, attention_bias, copy_settings
from tools.fixtures.internvl import networks as networks_internvl
from tools.fixtures.minicpmv import networks as networks_minicpmv
from tools.fixtures.tiny.files import write_json
from tools.oracles.uncached import read_json

# Above one and unequal, so that the trace takes no shortcut that suits only these.
VIEWS, PATCHES = 2, 5


def export_internvl(checkpoint: Path, out: Path) -> None:
    config = read_json(checkpoint / "config.json")
    export_text(networks_internvl.build_language_model(checkpoint, config), checkpoint, out)
    # The exporter adds this to the config.
    tokenizer = transformers.Qwen2Tokenizer.from_pretrained(checkpoint)
    feature_id = tokenizer.convert_tokens_to_ids("<IMG_CONTEXT>")
    write_json(out / "config.json", **config, img_context_token_id=feature_id)

    encoder, tile = networks_internvl.Encoder(checkpoint, config), config["force_image_size"]
    pixels = (torch.zeros(VIEWS, 3, tile, tile), {0: "views", 2: "height", 3: "width"})
    graph = Graph(lambda ports: [encoder(**ports)], {"pixel_values": pixels}, {})
    convert(encoder, graph, out / "openvino_vision_embeddings_model.xml")


def export_minicpmv(checkpoint: Path, out: Path) -> None:
    config = read_json(checkpoint / "config.json")
    export_text(networks_minicpmv.build_language_model(checkpoint, config), checkpoint, out)
    tower = networks_minicpmv.build_tower(checkpoint, config)
    convert(tower, strip_encoder(tower), out / "openvino_vision_embeddings_model.xml")

    resampler = networks_minicpmv.Resampler(checkpoint, config)
    samples = {
        "image_feature": torch.zeros(VIEWS, PATCHES, tower.config.hidden_size),
        "pos_embed": torch.zeros(PATCHES, VIEWS, config["hidden_size"]),
        "key_padding_mask": torch.zeros(VIEWS, PATCHES),
    }
    inputs = {name: (t, dict.fromkeys(range(t.ndim), "any")) for name, t in samples.items()}
    graph = Graph(lambda ports: [resampler(**ports)], inputs, {})
    convert(resampler, graph, out / "openvino_resampler_model.xml")


def strip_encoder(tower: Any) -> Graph:
    """The tower on views whose patches lie side by side in one row."""
    patch, embeddings = tower.config.patch_size, tower.embeddings

    def run(ports: Tensors) -> list[torch.Tensor]:
        hidden = embeddings.patch_embedding(ports["pixel_values"]).flatten(2).transpose(1, 2)
        hidden = hidden + embeddings.position_embedding(ports["position_ids"])
        bias = attention_bias(ports["patch_attention_mask"][:, None] > 0, torch.float32)
        hidden = tower.encoder(inputs_embeds=hidden, attention_mask=bias).last_hidden_state
        return [tower.post_layernorm(hidden)]

    strips = torch.zeros(VIEWS, 3, patch, patch * PATCHES)
    mask, positions = torch.ones(VIEWS, 1, PATCHES), torch.zeros(VIEWS, PATCHES, dtype=torch.int64)
    inputs = {
        "pixel_values": (strips, {0: "views", 2: "height", 3: "width"}),
        "patch_attention_mask": (mask, {0: "views", 1: "rows", 2: "patches"}),
        "position_ids": (positions, {0: "views", 1: "patches"}),
    }
    return Graph(run, inputs, {})


def export_text(model: Any, checkpoint: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    copy_settings(checkpoint, out)
    kind = (model.config.model_type, model.config, "int64", "fp32")
    table = model.get_input_embeddings()
    table.config = model.config
    export = partial(export_pytorch, library_name="transformers")
    settings = model_configs.get_vlm_text_embeddings_config(*kind)
    export(table, settings, out / "openvino_text_embeddings_model.xml")
    settings = model_configs.get_vlm_text_generation_config(*kind)
    export(model, settings, out / "openvino_language_model.xml", stateful=True)


def convert(model: torch.nn.Module, graph: Graph, path: Path) -> None:
    shapes = [
        [-1 if axis in varying else size for axis, size in enumerate(sample.shape)]
        for sample, varying in graph.inputs.values()
    ]
    samples = tuple(sample for sample, _ in graph.inputs.values())
    with torch.no_grad():
        traced = torch.jit.trace(Traceable(model, graph).eval(), samples, strict=False)
    converted = openvino.convert_model(traced, example_input=samples, input=shapes)
    for port, name in zip(converted.inputs, graph.inputs, strict=True):
        port.get_tensor().set_names({name})
    converted.output(0).get_tensor().set_names({"last_hidden_state"})
    openvino.save_model(converted, path, compress_to_fp16=False)
