"""The soak's good requests, each as the server is sent it and as the command line is."""

import base64
import random
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

CHAT, RESPONSES, EXTRACT = "/v1/chat/completions", "/v1/responses", "/v1/extract"
WORDS = ["ferry", "island", "sheep", "harbour", "turbine", "puffin", "nurse", "oyster", "pier"]
# By how often each comes.
KINDS = {
    "plain": 16,
    "streamed": 16,
    "constrained": 8,
    "tool call": 5,
    "picture": 10,
    "several choices": 4,
    "Responses": 8,
    "extraction": 3,
}
# Every value is bounded, so even random weights come to an end within this.
BOUNDED_TOKENS = 400


def record(**properties: Json) -> Json:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


EXTRACTED = record(place={"enum": WORDS[:3]}, wet={"type": "boolean"})
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": record(to={"enum": WORDS[:4]})}}
    for name in ("sail", "write")
]


@dataclass
class Question:
    kind: str
    text: str
    # By the library's own names, which the server also takes.
    options: Json
    route: str = CHAT
    picture: bytes | None = None
    streamed: bool = False
    choices: int = 1
    earlier_turns: list[Json] = field(default_factory=list)

    def parts(self) -> list[Json]:
        pictures = [picture_part(self.picture)] if self.picture else []
        return [*pictures, {"type": "text", "text": self.text}]

    def rows(self) -> list[Json]:
        """For `ocelli batch`, one for each choice. Each further choice takes the next seed."""
        messages = [*self.earlier_turns, {"role": "user", "content": self.parts()}]
        seeds = range(self.options["seed"], self.options["seed"] + self.choices)
        return [{"messages": messages, "options": self.options | {"seed": seed}} for seed in seeds]

    def body(self) -> Json:
        """In OpenAI's words, and with the text before the picture as its clients have it."""
        body = self.options | {"stream": self.streamed}
        messages = [*self.earlier_turns, {"role": "user", "content": self.parts()[::-1]}]
        if self.route == EXTRACT:
            # The picture or else the text is the document, and there is no instruction.
            parts = self.parts()[:1]
            return {"messages": [{"role": "user", "content": parts}], **self.options}
        tokens, schema = body.pop("max_new_tokens"), body.pop("json_schema", None)
        named = {"name": "answer", "schema": schema}
        if self.route == RESPONSES:
            if schema:
                body["text"] = {"format": {"type": "json_schema", **named}}
            turns = [*self.earlier_turns, {"role": "user", "content": self.text}]
            return body | {"input": turns, "max_output_tokens": tokens}
        if schema:
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        if "logprobs" in body:
            body["logprobs"] = True
        if self.streamed:
            body["stream_options"] = {"include_usage": True}
        return body | {"messages": messages, "max_completion_tokens": tokens, "n": self.choices}


def sentence(chance: random.Random) -> str:
    words = " ".join(chance.choices(WORDS, k=chance.randint(2, 8)))
    return f"Say something about {words} {chance.randrange(10_000)}."


def png(chance: random.Random) -> bytes:
    """Of noise, so that no two have a view in common."""

    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    width, height = chance.randint(16, 48), chance.randint(16, 48)
    rows = b"".join(b"\0" + chance.randbytes(3 * width) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def picture_part(file: bytes) -> Json:
    url = f"data:image/png;base64,{base64.b64encode(file).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def constraint(chance: random.Random) -> Json:
    """Nearly always a new one, so that the cache of compiled constraints turns over."""
    schema = record(thing={"enum": chance.sample(WORDS, 4)}, big={"type": "boolean"})
    return {"json_schema": schema, "max_new_tokens": BOUNDED_TOKENS}


def question(chance: random.Random, sees: bool) -> Question:
    kinds = {kind: weight for kind, weight in KINDS.items() if sees or kind != "picture"}
    (kind,) = chance.choices(list(kinds), list(kinds.values()))
    options: Json = {"temperature": chance.choice([0, 1]), "seed": chance.randrange(2**31)}
    options["max_new_tokens"] = chance.randint(2, 10)
    asked = Question(kind, sentence(chance), options, streamed=chance.random() < 0.5)
    if chance.random() < 0.1:
        roles = ("user", "assistant")
        asked.earlier_turns = [{"role": role, "content": sentence(chance)} for role in roles]
    match kind:
        case "plain" | "streamed":
            asked.streamed = kind == "streamed"
        case "constrained":
            options |= constraint(chance)
        case "tool call":
            options |= {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
            options["max_new_tokens"] = BOUNDED_TOKENS
        case "picture":
            asked.picture = png(chance)
        case "several choices":
            asked.choices, options["temperature"] = chance.randint(2, 3), 1
        case "Responses":
            asked.route = RESPONSES
            options |= constraint(chance) if chance.random() < 0.25 else {}
        case "extraction":
            picture = png(chance) if sees else None
            return Question(kind, asked.text, {"json_schema": EXTRACTED}, EXTRACT, picture)
    # These show a fault in the cache that is too small to change a token.
    if asked.route == CHAT and kind != "tool call" and chance.random() < 0.5:
        options["logprobs"] = 0
    return asked
