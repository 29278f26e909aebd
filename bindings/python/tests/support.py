"""The tiny models, what transformers answered with them, and the `ocelli` command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import ocelli

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "tests" / "fixtures"
TEXT_MODEL, VISION_MODEL = FIXTURES / "llama", FIXTURES / "idefics3"
RECEIPT = ROOT / "examples" / "receipt.png"
EXACT = ("--precision", "f32", "--threads", "1")
# Only a hang takes this long.
PATIENCE_SECONDS = 300


def load(folder: Path) -> ocelli.Model:
    return ocelli.Model(folder, precision="f32", threads=1)


def references(folder: Path) -> dict[str, Any]:
    """Twelve tokens at most. The paths of the pictures start at `ROOT`."""
    cases = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    return {case["name"]: case for case in cases}


TEXT_CASE = references(TEXT_MODEL)["text"]
QUESTION: str = TEXT_CASE["messages"][0]["content"][0]["text"]


def assert_matches(answer: object, case: Any) -> None:
    assert isinstance(answer, ocelli.Answer), answer
    assert (answer.token_ids, answer.text) == (case["token_ids"], case["text"])
    assert answer.stop_token_id == case["stop_token_id"]
    assert answer.usage.prompt_tokens == len(case["prompt_token_ids"])


def command(*arguments: object) -> Any:
    """The JSON that the `ocelli` command prints."""
    binary = os.environ.get("OCELLI_BINARY") or "ocelli"
    done = subprocess.run([binary, *map(str, arguments)], capture_output=True, encoding="utf-8")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def untimed(answer: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in answer.items() if name != "timings"}


def edited_copy(source: Path, folder: Path, edits: dict[str, tuple[str, str]]) -> Path:
    shutil.copytree(source, folder)
    for name, (old, new) in edits.items():
        text = (folder / name).read_text(encoding="utf-8")
        assert old in text
        (folder / name).write_text(text.replace(old, new), encoding="utf-8")
    return folder


def start_script(name: str, *arguments: object) -> "subprocess.Popen[str]":
    """Runs a function of scenarios.py in an interpreter of its own."""
    script = Path(__file__).with_name("scenarios.py")
    line = [sys.executable, str(script), name, *map(str, arguments)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def outcome(process: "subprocess.Popen[str]") -> tuple[int, str, str]:
    try:
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        process.kill()
    return process.returncode, output, errors
