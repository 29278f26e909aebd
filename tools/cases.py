"""The format of a recorded conversation and its expected answer."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NotRequired, TypedDict

from tools.repository import ROOT


class Message(TypedDict):
    role: str
    content: list[dict[str, str]]


# Settings of one request, such as `max_image_tokens`.
Options = dict[str, int | bool]


class Case(TypedDict):
    name: str
    messages: list[Message]
    options: NotRequired[Options]
    prompt_token_ids: list[int]
    token_ids: list[int]
    stop_token_id: int | None
    text: str
    logprobs: list[float]
    # Each token's lead over the runner-up: how much error greedy decoding can take there.
    gaps: list[float]


Conversations = dict[str, list[Message]]


def is_animated(path: Path) -> bool:
    return path.suffix == ".gif" or path.parent.name == "animations"


def message(role: str, *parts: str | Path) -> Message:
    """A turn made of texts and paths of pictures or animations."""
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {
            "type": "video" if is_animated(part) else "image",
            "path": part.relative_to(ROOT).as_posix(),
        }
        for part in parts
    ]
    return {"role": role, "content": content}


def write_cases(path: Path, cases: Iterable[Mapping[str, object]]) -> None:
    """Writes a JSON list with one case a line, so that a diff names the case that changed."""
    lines = (json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


def read_cases(path: Path) -> list[Case]:
    cases: list[Case] = json.loads(path.read_text(encoding="utf-8"))
    return cases
