"""The validation that every other test leans on can fail: a true body is spoilt on its way."""

from collections.abc import Callable
from typing import Any

import httpx2
import pytest
from openai import OpenAI

import schemas
from checked_client import checked_client
from tiny_models import PLAIN

CHAT: dict[str, Any] = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 4}
RESPONSE: dict[str, Any] = {"input": "Hello.", "max_output_tokens": 4}
GREEDY: dict[str, Any] = {"model": PLAIN, "temperature": 0}

CALLS: dict[str, Callable[[OpenAI], object]] = {
    "chat": lambda it: it.chat.completions.create(**CHAT, **GREEDY),
    "chunks": lambda it: it.chat.completions.create(**CHAT, **GREEDY, stream=True),
    "response": lambda it: it.responses.create(**RESPONSE, **GREEDY),
    "events": lambda it: it.responses.create(**RESPONSE, **GREEDY, stream=True),
    "models": lambda it: it.models.list(),
    "model": lambda it: it.models.retrieve(PLAIN),
    "error": lambda it: it.models.retrieve("absent"),
}


def test_the_documents_are_the_ones_that_the_manual_names() -> None:
    assert schemas.OPENAI.name == "OpenAI API 2.3.0"
    assert schemas.OPEN_RESPONSES.name == "Open Responses 2026-04-24"


@pytest.mark.parametrize(
    ("call", "true", "spoilt", "complaint"),
    [
        ("chat", '"refusal"', '"other"', "OpenAI API.*'refusal' is a required"),
        ("chat", '"length"', "null", "OpenAI API.*finish_reason"),
        ("chat", '"total_tokens"', '"other"', "openai's types.*total_tokens"),
        ("chunks", '"length"', '""', "OpenAI API.*finish_reason"),
        ("chunks", "data: [DONE]", "", "does not end in"),
        ("response", '"annotations"', '"other"', "OpenAI API.*output"),
        ("response", '"store"', '"other"', "Open Responses.*'store' is a required"),
        ("events", '"item_id"', '"other"', "OpenAI API.*'item_id' is a required"),
        ("events", '"sequence_number"', '"other"', "Open Responses.*'sequence_number' is a"),
        ("events", "response.output_text.delta", "response.other", "openai's types.*other"),
        ("events", "event: response.created", "event: other", "the event other has the type"),
        ("models", '"owned_by"', '"other"', "OpenAI API.*'owned_by' is a required"),
        ("model", '"created"', '"other"', "OpenAI API.*'created' is a required"),
        ("error", '"param"', '"other"', "OpenAI API.*'param' is a required"),
    ],
)
def test_a_spoilt_body_fails(
    client: OpenAI, call: str, true: str, spoilt: str, complaint: str
) -> None:
    def spoil(request: httpx2.Request) -> httpx2.Response:
        with httpx2.Client(trust_env=False) as http:
            response = http.send(request)
        assert true in response.text
        headers = {"content-type": response.headers["content-type"]}
        text = response.text.replace(true, spoilt)
        return httpx2.Response(response.status_code, headers=headers, text=text)

    spoiling = checked_client(str(client.base_url), httpx2.MockTransport(spoil))
    with pytest.raises(pytest.fail.Exception, match=complaint):
        CALLS[call](spoiling)
