"""Exports an Idefics3 or Llama checkpoint from PyTorch in the hub's ONNX layout.

As on the hub, an `_fp16` graph keeps f32 pixels, embeddings and logits at its ports. Its decoder
has an f16 cache, and takes `num_logits_to_keep` so that both of the hub's signatures are covered.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import onnx
import torch
import transformers

WEIGHTS = ("fp32", "fp16")
OPSET = 17

Axes = dict[int, str]
Tensors = dict[str, torch.Tensor]

TOKEN_AXES: Axes = {0: "batch_size", 1: "sequence_length"}
VIEW_AXES: Axes = {0: "batch_size", 1: "num_images"}


@dataclass
class Graph:
    """A function of named tensors to trace, with the axes of its ports that may vary."""

    run: Callable[[Tensors], list[torch.Tensor]]
    inputs: dict[str, tuple[torch.Tensor, Axes]]
    outputs: dict[str, Axes]


class Traceable(torch.nn.Module):  # type: ignore[misc]
    """The tracer wants a module that owns the weights and takes its inputs by position."""

    def __init__(self, model: torch.nn.Module, graph: Graph) -> None:
        super().__init__()
        self.model = model
        self.graph = graph

    def forward(self, *values: torch.Tensor) -> list[torch.Tensor]:
        return self.graph.run(dict(zip(self.graph.inputs, values, strict=True)))


def export(checkpoint: Path, out: Path, weights: str) -> None:
    has_vision = (checkpoint / "preprocessor_config.json").exists()
    loader = (
        transformers.Idefics3ForConditionalGeneration
        if has_vision
        else transformers.LlamaForCausalLM
    )
    dtype, suffix = (torch.float16, "_fp16") if weights == "fp16" else (torch.float32, "")
    model = loader.from_pretrained(checkpoint, dtype=dtype, attn_implementation="eager")

    folder = out / "onnx"
    folder.mkdir(parents=True, exist_ok=True)
    copy_settings(checkpoint, out)
    if has_vision:
        text = model.model.text_model
        onnx.save(trace(model, embed_tokens(text)), folder / f"embed_tokens{suffix}.onnx")
        onnx.save(trace(model, vision_encoder(model)), folder / f"vision_encoder{suffix}.onnx")
        save_with_external_data(
            trace(model, decoder(text, model.lm_head, takes_ids=False)),
            folder / f"decoder_model_merged{suffix}.onnx",
        )
    else:
        graph = decoder(model.model, model.lm_head, takes_ids=True)
        onnx.save(trace(model, graph), folder / f"model{suffix}.onnx")


def embed_tokens(text: torch.nn.Module) -> Graph:
    return Graph(
        lambda ports: [text.embed_tokens(ports["input_ids"]).float()],
        {"input_ids": (torch.zeros(2, 3, dtype=torch.int64), TOKEN_AXES)},
        {"inputs_embeds": TOKEN_AXES},
    )


def vision_encoder(model: torch.nn.Module) -> Graph:
    tower, config = model.model.vision_model, model.config.vision_config
    tile, patch = config.image_size, config.patch_size
    side = tile // patch
    tokens = (side // model.config.scale_factor) ** 2

    def run(ports: Tensors) -> list[torch.Tensor]:
        pixels = ports["pixel_values"].flatten(0, 1).to(model.dtype)
        covered = ports["pixel_attention_mask"].reshape(-1, side, patch, side, patch)
        visible = covered.float().sum(dim=(2, 4)) > 0
        hidden = tower.embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2)
        hidden = hidden + tower.embeddings.position_embedding(patch_positions(visible, side))
        bias = attention_bias(visible.reshape(-1, 1, 1, side * side), model.dtype)
        hidden = tower.encoder(inputs_embeds=hidden, attention_mask=bias).last_hidden_state
        features = model.model.connector(tower.post_layernorm(hidden)).float()
        # A no-op that lets the graph declare these two sizes.
        return [features.reshape(-1, tokens, model.config.text_config.hidden_size)]

    return Graph(
        run,
        {
            "pixel_values": (torch.zeros(1, 1, 3, tile, tile), VIEW_AXES),
            "pixel_attention_mask": (torch.ones(1, 1, tile, tile, dtype=torch.bool), VIEW_AXES),
        },
        {"image_features": {0: "num_views"}},
    )


def patch_positions(visible: torch.Tensor, side: int) -> torch.Tensor:
    """Spreads each view's visible patches over the position table; a full view gets 0, 1, 2...

    This replaces the model's own code, which in transformers 4.55.1 to 4.57.6 rounds a full view
    down to rows and columns 0, 0, 1, 2...
    """
    steps = torch.arange(side)[None] * side
    rows = steps // visible[:, :, 0].long().sum(1, keepdim=True).clamp(min=1)
    columns = steps // visible[:, 0, :].long().sum(1, keepdim=True).clamp(min=1)
    return ((rows[:, :, None] * side + columns[:, None, :]) * visible.long()).flatten(1)


def decoder(text: torch.nn.Module, head: torch.nn.Module, *, takes_ids: bool) -> Graph:
    config, dtype = text.config, text.dtype
    head_dim = text.layers[0].self_attn.head_dim
    slots = [(layer, f"{layer}.key", f"{layer}.value") for layer in range(len(text.layers))]

    def run(ports: Tensors) -> list[torch.Tensor]:
        embeddings = text.embed_tokens(ports["input_ids"]) if takes_ids else ports["inputs_embeds"]
        cache = transformers.DynamicCache()
        for layer, key, value in slots:
            cache.update(ports[f"past_key_values.{key}"], ports[f"past_key_values.{value}"], layer)
        hidden = text(
            inputs_embeds=embeddings.to(dtype),
            attention_mask=causal_bias(ports["attention_mask"], embeddings.shape[1], dtype),
            position_ids=ports["position_ids"],
            past_key_values=cache,
            use_cache=True,
        ).last_hidden_state
        if "num_logits_to_keep" in ports:
            hidden = hidden[:, -ports["num_logits_to_keep"] :]
        present = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
        return [head(hidden).float(), *present]

    # Unequal sizes above one, so that the trace takes no shortcut that suits only these.
    batch, new, past = 2, 3, 5
    ids = torch.zeros(batch, new, dtype=torch.int64)
    inputs = (
        {"input_ids": (ids, TOKEN_AXES)}
        if takes_ids
        else {"inputs_embeds": (torch.zeros(batch, new, config.hidden_size), TOKEN_AXES)}
    )
    inputs["attention_mask"] = (
        torch.ones(batch, past + new, dtype=torch.int64),
        {0: "batch_size", 1: "total_sequence_length"},
    )
    inputs["position_ids"] = (torch.arange(past, past + new).repeat(batch, 1), TOKEN_AXES)
    outputs = {"logits": TOKEN_AXES}
    if dtype == torch.float16:
        inputs["num_logits_to_keep"] = (torch.tensor(1), {})
        outputs["logits"] = {0: "batch_size", 1: "num_logits_to_keep"}
    for _, *names in slots:
        for name in names:
            inputs[f"past_key_values.{name}"] = (
                torch.zeros(batch, config.num_key_value_heads, past, head_dim, dtype=dtype),
                {0: "batch_size", 2: "past_sequence_length"},
            )
            outputs[f"present.{name}"] = {0: "batch_size", 2: "total_sequence_length"}
    return Graph(run, inputs, outputs)


def causal_bias(attention_mask: torch.Tensor, new: int, dtype: torch.dtype) -> torch.Tensor:
    """[batch, 1, new, total]. The model's own mask code cannot be traced."""
    places = torch.arange(attention_mask.shape[1])
    earlier = places[None, :] <= places[-new:, None]
    return attention_bias(earlier[None, None] & attention_mask[:, None, None, :].bool(), dtype)


def attention_bias(allowed: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    # Half the lowest value, so that adding a score cannot overflow.
    return torch.where(allowed, 0.0, torch.finfo(dtype).min / 2).to(dtype)


def trace(model: torch.nn.Module, graph: Graph) -> onnx.ModelProto:
    axes = {name: varying for name, (_, varying) in graph.inputs.items()} | graph.outputs
    file = BytesIO()
    with torch.no_grad():
        torch.onnx.export(
            Traceable(model, graph).eval(),
            tuple(sample for sample, _ in graph.inputs.values()),
            file,
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def save_with_external_data(graph: onnx.ModelProto, path: Path) -> None:
    data = path.with_suffix(".onnx_data")
    # onnx appends to a data file that is already there.
    data.unlink(missing_ok=True)
    onnx.save(graph, path, save_as_external_data=True, location=data.name)


def copy_settings(checkpoint: Path, out: Path) -> None:
    for pattern in ("*config.json", "*token*.json", "chat_template.*", "vocab.json", "merges.txt"):
        for file in checkpoint.glob(pattern):
            shutil.copyfile(file, out / file.name)
