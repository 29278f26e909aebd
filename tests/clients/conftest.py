from collections.abc import Iterator

import pytest
from openai import OpenAI

import tiny_models
from checked_client import checked_client
from tools.checks.server import serving


@pytest.fixture(scope="session")
def client(tmp_path_factory: pytest.TempPathFactory) -> Iterator[OpenAI]:
    """Of a server with the tiny models, in the precision that gives transformers' tokens."""
    folder = tmp_path_factory.mktemp("models")
    tiny_models.write_all(folder)
    flags = ["--precision", "f32", "--threads", "1"]
    with serving(*tiny_models.MODELS, *flags, folder=folder) as url, checked_client(url) as client:
        yield client
