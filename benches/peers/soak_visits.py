"""What one of the soak's clients does on a connection: ask, be refused, or leave."""

import json
import random
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from processes import Failure
from servers import HOST, JSON, PATIENCE_S, Server
from soak_gauges import QUEUED, metrics
from soak_questions import CHAT, Json, Question, constraint, picture_part, png, record, sentence
from soak_replies import Outcome, of_server

SLOTS = 8
MOST_BODY_BYTES = 2**20
# Far more than is written before the client has left.
LONG = {"max_tokens": 1500, "ignore_eos": True}
# Several at once would fill the queue, and then good requests would rightly be refused.
FILLING_THE_SLOTS = threading.Lock()


def post(
    server: Server, route: str, body: bytes, headers: dict[str, str] = JSON
) -> tuple[int, bytes]:
    with server.connect() as connection:
        # A server may refuse a request before it has been sent all of it.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request("POST", route, body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def ask(server: Server, question: Question) -> Outcome:
    status, body = post(server, question.route, json.dumps(question.body()).encode())
    if status != 200:
        raise Failure(f"status {status}: {body!r}")
    return of_server(question, body)


def chat(content: object, **fields: object) -> bytes:
    return json.dumps({"messages": [{"role": "user", "content": content}], **fields}).encode()


@dataclass
class Bad:
    body: bytes
    status: int
    code: str
    content_type: str = "application/json"

    def send(self, server: Server) -> None:
        status, body = post(server, CHAT, self.body, {"Content-Type": self.content_type})
        error = json.loads(body).get("error", {})
        if (status, error.get("code")) != (self.status, self.code) or not error["message"]:
            raise Failure(f"{self.status} {self.code} was due, not {status} {body[:500]!r}")


def bad_requests(chance: random.Random, context: int, sees: bool) -> dict[str, Callable[[], Bad]]:
    text, stream = sentence(chance), chance.random() < 0.5
    good = chat(text, stream=stream)

    def with_schema(schema: Json) -> bytes:
        named = {"name": "answer", "schema": schema}
        return chat(
            text, stream=stream, response_format={"type": "json_schema", "json_schema": named}
        )

    def damaged() -> Bad:
        file = png(chance)
        part = picture_part(file[: chance.randrange(20, len(file) // 2)])
        return Bad(chat([part], stream=stream), 400, "invalid_image")

    kinds = {
        "malformed JSON": lambda: Bad(good[: chance.randrange(len(good))], 400, "invalid_argument"),
        "unknown model": lambda: Bad(chat(text, model=text), 404, "model_not_found"),
        "bad schema": lambda: Bad(with_schema(record(a={"type": text})), 400, "invalid_constraint"),
        "context overflow": lambda: Bad(
            chat(text + " 7" * context, stream=stream), 400, "context_length_exceeded"
        ),
        "too large a body": lambda: Bad(good + b" " * MOST_BODY_BYTES, 413, "body_too_large"),
        "wrong content type": lambda: Bad(good, 415, "unsupported_media_type", "text/plain"),
    }
    return kinds | ({"damaged picture": damaged} if sees else {})


def head(body: bytes) -> bytes:
    lines = [f"POST {CHAT} HTTP/1.1", f"Host: {HOST}", "Content-Type: application/json"]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode()


@contextmanager
def leaving(server: Server, chance: random.Random, sent: bytes) -> Iterator[socket.socket]:
    """Half of these end with a reset, as the connections of a killed client do."""
    with socket.create_connection((HOST, server.port), PATIENCE_S) as connection:
        connection.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", chance.randrange(2), 0)
        )
        connection.sendall(sent)
        yield connection


def wait_for_an_event(connection: socket.socket) -> None:
    received = b""
    while b"data: " not in received:
        more = connection.recv(4096)
        received += more
        if not more or not received.startswith(b"HTTP/1.1 200"):
            raise Failure(f"no stream began: {received[:500]!r}")


def leave_in_the_headers(server: Server, chance: random.Random) -> int:
    whole = head(chat(sentence(chance)))
    with leaving(server, chance, whole[: chance.randrange(len(whole))]):
        return 0


def leave_in_the_body(server: Server, chance: random.Random) -> int:
    body = chat(sentence(chance) * chance.randint(1, 500))
    with leaving(server, chance, head(body) + body[: chance.randrange(len(body))]):
        time.sleep(0.005)
        return 0


def leave_before_the_answer(server: Server, chance: random.Random) -> int:
    """At any moment from the reading of the request on, so its answer may never have begun."""
    body = chat(sentence(chance), **chance.choice([LONG, constraint(chance)]))
    with leaving(server, chance, head(body) + body):
        time.sleep(chance.uniform(0, 0.02))
        return 0


def leave_in_the_stream(server: Server, chance: random.Random) -> int:
    body = chat(sentence(chance), stream=True, **LONG)
    with leaving(server, chance, head(body) + body) as connection:
        wait_for_an_event(connection)
        return 1


def leave_in_the_queue(server: Server, chance: random.Random) -> int:
    """Behind a request that takes every slot, and then leaves too."""
    ahead = chat(sentence(chance), stream=True, n=SLOTS, **LONG)
    behind = chat(sentence(chance), stream=chance.random() < 0.5, **LONG)
    with FILLING_THE_SLOTS, leaving(server, chance, head(ahead) + ahead) as connection:
        wait_for_an_event(connection)
        with leaving(server, chance, head(behind) + behind):
            time.sleep(0.01)
            for _ in range(100):
                if metrics(server)[QUEUED]:
                    return SLOTS
                time.sleep(0.01)
    raise Failure("a request was never queued, though every slot was taken")


# By how often each comes. Each returns how many answers it has surely left unfinished.
LEAVINGS: dict[str, tuple[int, Callable[[Server, random.Random], int]]] = {
    "left in the headers": (4, leave_in_the_headers),
    "left in the body": (4, leave_in_the_body),
    "left before the answer": (3, leave_before_the_answer),
    "left in the stream": (7, leave_in_the_stream),
    "left in the queue": (2, leave_in_the_queue),
}
