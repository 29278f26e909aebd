"""OpenAI's client, which here fails a test on any body or event that is off the schemas."""

import httpx2
import pytest
from openai import OpenAI

import schemas


def validate(response: httpx2.Response) -> None:
    if found := schemas.faults(response):
        # The client would take an ordinary exception for a broken connection.
        pytest.fail("\n".join([*dict.fromkeys(found), response.text]))


def checked_client(url: str, transport: httpx2.BaseTransport | None = None) -> OpenAI:
    hooks = {"response": [validate]}
    http = httpx2.Client(event_hooks=hooks, transport=transport, trust_env=False)
    return OpenAI(base_url=url, api_key="unused", http_client=http, max_retries=0, timeout=300)
