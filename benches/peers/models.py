"""Fetches the checkpoints, and converts them once with each peer's own tool."""

import json
from pathlib import Path

from install import llama_cpp, llama_cpp_source, llama_logits, once, python, site_packages
from instructions import Instructions
from processes import HERE, build
from request import Sample

HUB_NAMES = {
    "smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct",
    "smolvlm-500m": "HuggingFaceTB/SmolVLM-500M-Instruct",
    "smolvlm2": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "docling": "ibm-granite/granite-docling-258M",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
QUANTISATIONS = ("q8_0", "q4_k_m", "q4_0")
QWEN_HUB_NAME = "Qwen/Qwen2-VL-2B-Instruct"
QWEN = "qwen2-vl-2b-random"
QWEN3_5 = "qwen3.5-0.8b-random"
# The converter knows a tokenizer by a hash of its ids, so a made-up one has to name its kind.
CONVERT_QWEN3_5 = (
    "import sys; from tools.fixtures.gguf.converter import convert;"
    "convert(*sys.argv[1:], pre_tokenizer='qwen35')"
)


def download(work: Path, hub_name: str, patterns: list[str]) -> Path:
    code = (
        "import sys; from huggingface_hub import snapshot_download;"
        "print(snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:]))"
    )
    return Path(build([python(work, "genai"), "-c", code, hub_name, *patterns]).strip())


def checkpoint(work: Path, model: str) -> Path:
    if model == QWEN:
        return random_qwen(work, None)
    if model == QWEN3_5:
        command = [python(work, "oracle"), "-m", "tools.fixtures.qwen_vl.full_size_3_5"]
        return once(work / "models" / model, lambda out: build([*command, out]))
    patterns = ["*.json", "*.txt", "*.jinja", "*.safetensors"]
    return once(
        work / "models" / model,
        lambda out: out.symlink_to(download(work, HUB_NAMES[model], patterns)),
    )


def random_qwen(work: Path, settings: Path | None) -> Path:
    def make(out: Path) -> None:
        source = settings or download(work, QWEN_HUB_NAME, ["*config.json", "chat_template.json"])
        build([python(work, "oracle"), "-m", "tools.fixtures.qwen_vl.full_size", source, out])

    return once(work / "models" / QWEN, make)


def openvino(work: Path, model: str) -> Path:
    def make(out: Path) -> None:
        command = [python(work, "export"), "-m", "tools.exports.make", checkpoint(work, model)]
        build([*command, out, "--layout", "openvino", "--weights", "int8"])

    return once(work / "models" / f"{model}-openvino-int8", make)


def onnx(work: Path, model: str) -> Path:
    def make(out: Path) -> None:
        # The builder needs PyTorch and a new transformers, which are too large to install again.
        command = [python(work, "oracle"), "-m", "onnxruntime_genai.models.builder"]
        command += ["-i", checkpoint(work, model), "-o", out, "-c", work / "builder-cache"]
        options = ["accuracy_level=4", "prune_lm_head=true", "hf_token=false"]
        build(
            [*command, "-p", "int8", "-e", "cpu", "--extra_options", *options],
            {"PYTHONPATH": site_packages(work, "genai")},
        )

    return once(work / "models" / f"{model}-onnx-int8", make)


def gguf(work: Path, model: str, weights: str, *, tower: bool = False) -> Path:
    def make(out: Path) -> None:
        oracle, source = python(work, "oracle"), llama_cpp_source(work)
        folder, kind = checkpoint(work, model), ["--outtype", weights] + ["--mmproj"] * tower
        if model == QWEN3_5 and not tower:
            # It has no layer that predicts further tokens, which neither runtime would run.
            command = [oracle, "-c", CONVERT_QWEN3_5, folder, out, *kind, "--no-mtp"]
            build(command, {"LLAMA_CPP": source})
        else:
            build([oracle, source / "convert_hf_to_gguf.py", folder, "--outfile", out, *kind])

    return once(work / "models" / f"{'mmproj-' * tower}{model}-{weights}.gguf", make)


def quantised(work: Path, instructions: Instructions, model: str, weights: str) -> Path:
    """The converter writes Q8_0 itself, and the quantiser the others."""
    if weights == "q8_0":
        return gguf(work, model, weights)

    def make(out: Path) -> None:
        quantize = llama_cpp(work, instructions, "llama-quantize")
        build([quantize, gguf(work, model, "f16"), out, weights.upper()])

    return once(work / "models" / f"{model}-{weights}.gguf", make)


def gguf_losses(work: Path, instructions: Instructions, model: str) -> dict[str, Sample]:
    """The `kl` and `weight_bytes` of each quantisation, which are the same in every run."""

    def make(out: Path) -> None:
        command = [python(work, "oracle"), HERE / "gguf_loss.py", checkpoint(work, model)]
        command += [llama_logits(work, instructions)]
        command += [quantised(work, instructions, model, weights) for weights in QUANTISATIONS]
        out.write_text(build(command, {"PYTHONPATH": llama_cpp_source(work) / "gguf-py"}))

    file = once(work / "models" / f"{model}-losses{instructions.suffix}.json", make)
    return dict(zip(QUANTISATIONS, json.loads(file.read_text()), strict=True))
