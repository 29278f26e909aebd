"""Exports checkpoints in the layouts that people already have.

    python -m tools.exports.make MODEL OUT --layout openvino|onnx --weights fp16
    python -m tools.exports.make --fixtures  the small exports in tests/fixtures/exports
    python -m tools.exports.make --full OUT  SmolVLM-256M and SmolLM2-135M, to check by hand

Needs tools/requirements/export.txt. Run OpenVINO's `opt_in_out --opt_out` first, or its exporter
sends telemetry.
"""

import argparse
import shutil
from pathlib import Path

from huggingface_hub import snapshot_download

from tools.checks import exports as check_exports
from tools.exports import onnx as export_onnx
from tools.exports import onnx_qwen2_vl as export_onnx_qwen2_vl
from tools.exports import openvino as export_openvino
from tools.exports import openvino_composed as export_openvino_composed
from tools.repository import FIXTURES

LAYOUTS = {"openvino": export_openvino.WEIGHTS, "onnx": export_onnx.WEIGHTS}
WHOLE_IN_TRANSFORMERS = [
    "gemma3",
    "llava",
    "llava_next",
    "qwen2_5_vl",
    "qwen2_vl",
    "qwen3_vl",
    "smolvlm",
]


def locate(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"]))


def export_fixtures() -> None:
    out = FIXTURES / "exports"
    shutil.rmtree(out, ignore_errors=True)
    idefics3, llama, qwen2_vl = FIXTURES / "idefics3", FIXTURES / "llama", FIXTURES / "qwen2_vl"
    for checkpoint, name, weights in [
        (idefics3, "idefics3-openvino", "fp32"),
        (llama, "llama-openvino", "fp32"),
        (llama, "llama-openvino-int8", "int8"),
        *((FIXTURES / name, f"{name}-openvino", "fp32") for name in WHOLE_IN_TRANSFORMERS),
    ]:
        export_openvino.export(checkpoint, out / name, weights, tokenizer_graphs=False)
    for weights in export_onnx.WEIGHTS:
        export_onnx.export(idefics3, out / "idefics3-onnx", weights)
    export_onnx.export(llama, out / "llama-onnx", "fp32")
    export_onnx_qwen2_vl.export(qwen2_vl, out / "qwen2_vl-onnx")
    export_openvino_composed.export_internvl(
        FIXTURES / "internvl_qwen2", out / "internvl_qwen2-openvino"
    )
    export_openvino_composed.export_minicpmv(FIXTURES / "minicpmv", out / "minicpmv-openvino")
    check_exports.main()


def export_full_size(out: Path) -> None:
    smolvlm = locate("HuggingFaceTB/SmolVLM-256M-Instruct")
    smollm2 = locate("HuggingFaceTB/SmolLM2-135M-Instruct")
    for weights in ("fp16", "int8", "int4"):
        export_openvino.export(smolvlm, out / f"smolvlm-openvino-{weights}", weights)
        export_openvino.export(smollm2, out / f"smollm2-openvino-{weights}", weights)
    for weights in export_onnx.WEIGHTS:
        export_onnx.export(smolvlm, out / "smolvlm-onnx", weights)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("model", nargs="?", metavar="MODEL", help="a folder or a hub name")
    mode.add_argument("--fixtures", action="store_true")
    mode.add_argument("--full", type=Path, metavar="OUT")
    parser.add_argument("out", nargs="?", type=Path, metavar="OUT")
    parser.add_argument("--layout", choices=LAYOUTS)
    parser.add_argument("--weights", choices=export_openvino.WEIGHTS, default="fp32")
    args = parser.parse_args()

    if args.fixtures:
        export_fixtures()
    elif args.full:
        export_full_size(args.full)
    elif args.out is None or args.layout is None:
        parser.error("MODEL needs OUT and --layout")
    elif args.weights not in LAYOUTS[args.layout]:
        parser.error(f"the {args.layout} layout takes {' or '.join(LAYOUTS[args.layout])} weights")
    elif args.layout == "onnx":
        export_onnx.export(locate(args.model), args.out, args.weights)
    else:
        export_openvino.export(locate(args.model), args.out, args.weights)


if __name__ == "__main__":
    main()
