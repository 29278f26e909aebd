"""Exports a checkpoint with optimum-intel's command line, as its users do."""

import json
import subprocess
import sys
from pathlib import Path

WEIGHTS = ("fp32", "fp16", "int8", "int4")


def export(checkpoint: Path, out: Path, weights: str, *, tokenizer_graphs: bool = True) -> None:
    has_vision = (checkpoint / "preprocessor_config.json").exists()
    task = "image-text-to-text" if has_vision else "text-generation-with-past"
    command = [sys.executable, "-m", "optimum.commands.optimum_cli", "export", "openvino"]
    command += ["--model", str(checkpoint), "--task", task, "--weight-format", weights]
    if weights == "int4":
        # The default of 128 does not divide the width of the Smol models.
        command += ["--group-size", "64"]
    if not tokenizer_graphs:
        command.append("--disable-convert-tokenizer")
    subprocess.run([*command, str(out)], check=True)
    forget_source_path(checkpoint, out)


def forget_source_path(checkpoint: Path, out: Path) -> None:
    """The record of a quantisation names the checkpoint's folder, which means nothing elsewhere."""
    record = out / "openvino_config.json"
    if record.exists():
        path, name = json.dumps(str(checkpoint)), json.dumps(checkpoint.name)
        record.write_text(record.read_text().replace(path, name))
