"""Puts questions to `ocelli batch`."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# Several times what a right answer needs, so only one that runs on is cut off.
MAX_NEW_TOKENS = 200
# With this code, only some rows may have failed.
BAD_INPUT = 2


@dataclass(frozen=True)
class Picture:
    path: Path
    tokens: int = 64


# Compared by identity, as each is the key to its own answer.
@dataclass(frozen=True, eq=False)
class Row:
    picture: Picture
    question: str
    constraint: dict[str, Any] = field(default_factory=dict)

    def line(self, extra_options: dict[str, Any]) -> str:
        content = [
            {"type": "image_url", "image_url": {"url": str(self.picture.path)}},
            {"type": "text", "text": self.question},
        ]
        options = {"max_image_tokens": self.picture.tokens, "max_new_tokens": MAX_NEW_TOKENS}
        if self.constraint:
            options |= self.constraint | extra_options
        return json.dumps({"messages": [{"role": "user", "content": content}], "options": options})


@dataclass(frozen=True)
class Answer:
    text: str = ""
    finish_reason: str | None = None
    error: str | None = None
    warnings: tuple[object, ...] = ()

    @property
    def ended(self) -> bool:
        return self.finish_reason == "stop"


Answers = dict[Row, Answer]


def read_answer(line: str) -> Answer:
    row = json.loads(line)
    if "error" in row:
        return Answer(error=row["error"]["message"])
    result = row["result"]
    return Answer(result["text"], result["finish_reason"], None, tuple(result.get("warnings", [])))


def ask(
    command: list[str], rows: Iterable[Row], extra_options: dict[str, Any], folder: Path
) -> Answers:
    # Neighbours share their picture's encoding.
    ordered = sorted(rows, key=lambda row: row.picture.path)
    folder.mkdir(parents=True, exist_ok=True)
    source, output = folder / "rows.jsonl", folder / "answers.jsonl"
    source.write_text("".join(f"{row.line(extra_options)}\n" for row in ordered))
    # A batch would carry on from an older output, and pass its answers off as this program's.
    output.write_bytes(b"")
    # Standard output is for the report.
    done = subprocess.run([*command, "--input", source, "--output", output], stdout=2)
    lines = output.read_bytes().splitlines()
    if done.returncode not in (0, BAD_INPUT) or len(lines) != len(ordered):
        progress = f"{len(lines)} of {len(ordered)} rows"
        raise SystemExit(f"ocelli batch exited with {done.returncode} after {progress}")
    return {row: read_answer(line.decode()) for row, line in zip(ordered, lines, strict=True)}
