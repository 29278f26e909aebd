"""Clients that each send a server their next request as soon as the last has been answered.

They share the server's cores, so they parse only a stream's first token and its usage.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from processes import Failure
from request import Sample, now_ms
from servers import JSON, Server

# A message's content: a text, or a list of parts.
Content = str | list[dict[str, Any]]
# Prompts share the start of the chat template, and nothing else.
MOST_CACHED_TOKENS = 40


@dataclass
class Streamed:
    first_token_ms: float
    prompt_tokens: int


def encode(content: Content, tokens: int) -> bytes:
    body = {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": tokens,
        "ignore_eos": True,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    return json.dumps(body).encode()


def has_text(event: bytes) -> bool:
    """A server may send the role before it has computed anything."""
    return any(choice["delta"].get("content") for choice in json.loads(event).get("choices", []))


def stream(server: Server, body: bytes, tokens: int) -> Streamed:
    started, first, last = now_ms(), None, b"{}"
    with server.connect() as connection:
        connection.request("POST", "/v1/chat/completions", body, JSON)
        response = connection.getresponse()
        if response.status != 200:
            raise Failure(f"status {response.status}: {response.read()!r}")
        for line in response:
            if line.startswith(b"data: {"):
                last = line.removeprefix(b"data: ")
                if first is None and has_text(last):
                    first = now_ms()
    usage = json.loads(last).get("usage")
    if first is None or not usage or usage["completion_tokens"] != tokens:
        raise Failure(f"an answer was to have {tokens} tokens, and ended with {last!r}")
    if (cached := usage["prompt_tokens_details"]["cached_tokens"]) > MOST_CACHED_TOKENS:
        raise Failure(f"{cached} tokens of a fresh prompt came from a cache")
    return Streamed(first - started, usage["prompt_tokens"])


def percentile(values: list[float], percent: int) -> float:
    """By nearest rank, so it is always a value that was seen."""
    return sorted(values)[-(-len(values) * percent // 100) - 1]


def closed_loop(server: Server, prompts: list[list[Content]], tokens: int) -> Sample:
    """Each list of prompts is one client's."""

    def client(bodies: list[bytes]) -> list[Streamed]:
        return [stream(server, body, tokens) for body in bodies]

    queues = [[encode(content, tokens) for content in own] for own in prompts]
    started, used = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(len(queues)) as pool:
        answers = [answer for own in pool.map(client, queues) for answer in own]
    seconds = time.perf_counter() - started
    waits = [answer.first_token_ms for answer in answers]
    return {
        "requests": len(answers),
        "prompt_tokens": fmean(answer.prompt_tokens for answer in answers),
        "tokens": tokens,
        "throughput": len(answers) * tokens / seconds,
        "first_token_ms": median(waits),
        "first_token_p95_ms": percentile(waits, 95),
        "clients_cpu": (time.process_time() - used) / seconds * 100,
        "peak_mib": server.status("VmHWM") / 1024,
    }
