"""Each refusal reaches a program as the client's own exception for it."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx2
import openai
import pytest
from openai import OpenAI

import tiny_models
from checked_client import checked_client
from tiny_models import CONTEXT, PLAIN, insisting_on
from tools.checks.server import serving

KEY = "a-key-for-the-tests-only"
HELLO: list[Any] = [{"role": "user", "content": "Hello."}]

either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
either_api = pytest.mark.parametrize("api", ["chat", "responses"])


def ask(client: OpenAI, api: str, messages: list[Any] = HELLO, **request: Any) -> Any:
    request = {"model": PLAIN, "temperature": 0, **request}
    if api == "chat":
        return client.chat.completions.create(messages=messages, max_tokens=1, **request)
    return client.responses.create(input=messages, max_output_tokens=1, **request)


@either_way
@either_api
def test_a_prompt_beyond_the_context(client: OpenAI, api: str, stream: bool) -> None:
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(client, api, [{"role": "user", "content": "1" * CONTEXT}], stream=stream)
    assert refusal.value.code == "context_length_exceeded"
    assert refusal.value.type == "invalid_request_error"


@either_way
@either_api
def test_an_unknown_model(client: OpenAI, api: str, stream: bool) -> None:
    with pytest.raises(openai.NotFoundError, match="tiny/absent") as refusal:
        ask(client, api, model="tiny/absent", stream=stream)
    assert refusal.value.code == "model_not_found"


def test_an_unknown_model_is_not_retrieved(client: OpenAI) -> None:
    with pytest.raises(openai.NotFoundError, match="tiny/absent"):
        client.models.retrieve("tiny/absent")


def test_an_endpoint_that_is_not_served(client: OpenAI) -> None:
    with pytest.raises(openai.NotFoundError):
        client.embeddings.create(model=PLAIN, input="Hello.")


@either_api
def test_a_value_out_of_range(client: OpenAI, api: str) -> None:
    with pytest.raises(openai.BadRequestError, match="top_p"):
        ask(client, api, top_p=7)


@either_way
def test_a_picture_that_is_none(client: OpenAI, stream: bool) -> None:
    part = {"type": "image_url", "image_url": {"url": "data:image/png;base64,SGVsbG8u"}}
    with pytest.raises(openai.BadRequestError):
        ask(client, "chat", [{"role": "user", "content": [part]}], stream=stream)


def test_a_response_that_needs_a_stored_one(client: OpenAI) -> None:
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        ask(client, "responses", previous_response_id="resp_1")


@either_api
@pytest.mark.parametrize("header", [{"Origin": "https://a.example"}, {"Host": "a.example"}])
def test_a_request_from_a_foreign_page(client: OpenAI, api: str, header: dict[str, str]) -> None:
    with pytest.raises(openai.PermissionDeniedError):
        ask(client, api, extra_headers=header)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A server with a key, room for two answers, and a context so long that they need not end."""
    folder = tmp_path_factory.mktemp("guarded")
    tiny_models.write(folder / PLAIN, context=1_000_000)
    Path(folder, "key").write_text(KEY + "\n")
    flags = ["--api-key-file", "key", "--threads", "1", "--batch-size", "2", "--queue-size", "0"]
    with serving(PLAIN, *flags, folder=folder) as url:
        yield url


@either_api
def test_a_wrong_key(guarded: str, api: str) -> None:
    with checked_client(guarded) as client:
        with pytest.raises(openai.AuthenticationError) as refusal:
            ask(client.with_options(api_key=KEY[:-1]), api)
        assert refusal.value.code == "invalid_api_key"
        assert ask(client.with_options(api_key=KEY), api).model == PLAIN


def test_a_full_queue(guarded: str) -> None:
    with ExitStack() as stack:
        client = stack.enter_context(checked_client(guarded)).with_options(api_key=KEY)
        # The checked client reads a stream to its end before it gives any of it.
        unchecked = client.with_options(http_client=httpx2.Client(trust_env=False))
        endless: Any = {"model": PLAIN, "messages": HELLO, "logit_bias": insisting_on("a")}
        for _ in range(2):
            stream = stack.enter_context(unchecked.chat.completions.create(**endless, stream=True))
            assert next(stream).choices[0].delta.role == "assistant"
        for api in ["chat", "responses"]:
            with pytest.raises(openai.RateLimitError) as refusal:
                ask(client, api)
            assert refusal.value.code == "queue_full"
