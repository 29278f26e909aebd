import json
from collections.abc import Iterator
from pathlib import Path

import pytest

import ocelli
from support import TEXT_MODEL, VISION_MODEL, edited_copy, load


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "real_weights: downloads a model")


@pytest.fixture(scope="session")
def llama() -> Iterator[ocelli.Model]:
    with load(TEXT_MODEL) as model:
        yield model


@pytest.fixture(scope="session")
def vision() -> Iterator[ocelli.Model]:
    with load(VISION_MODEL) as model:
        yield model


@pytest.fixture(scope="session")
def endless_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The vision model, with so long a context that only a cancel ends `ignore_eos` in time."""
    folder = edited_copy(VISION_MODEL, tmp_path_factory.mktemp("endless") / "model", {})
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 500_000
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def endless(endless_folder: Path) -> Iterator[ocelli.Model]:
    with load(endless_folder) as model:
        yield model


@pytest.fixture(scope="session")
def thinker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ocelli.Model]:
    """The text model, with room for tools and with prompts that open a thought."""
    flags = '"single_word":false,"lstrip":false,"rstrip":false,"normalized":false,"special":true'
    tokens = f',{{"id":400,"content":"<think>",{flags}}},{{"id":401,"content":"</think>",{flags}}}'
    edits = {
        "config.json": (": 256", ": 2048"),
        "tokenizer_config.json": ("else '' -}}", "else '' -}}<think>"),
        "tokenizer.json": ('],"normalizer"', tokens + '],"normalizer"'),
    }
    folder = edited_copy(TEXT_MODEL, tmp_path_factory.mktemp("thinker") / "model", edits)
    with load(folder) as model:
        yield model
