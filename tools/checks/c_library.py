"""As much of ocelli's C interface as the checks need, through ctypes.

The library is the file in OCELLI_LIBRARY, or else the one that `cargo build` makes.
"""

import ctypes
import json
import os
import sys
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_float, c_size_t, c_uint32, c_void_p
from enum import IntEnum
from functools import cache
from typing import Any

from tools.repository import ROOT

INVALID_ARGUMENT = 1
INVALID_CONSTRAINT = 3
LIMIT_EXCEEDED = 5
INVALID_ANSWER = 19


class State(IntEnum):
    PARTIAL = 1
    VALID = 2
    COMPLETE = 3


class OcelliError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@cache
def library() -> ctypes.CDLL:
    name = {"darwin": "libocelli.dylib", "win32": "ocelli.dll"}.get(sys.platform, "libocelli.so")
    return ctypes.CDLL(os.environ.get("OCELLI_LIBRARY", str(ROOT / "target" / "debug" / name)))


def call(name: str, *arguments: Any) -> None:
    function = library()[f"ocelli_{name}"]
    function.restype = c_void_p
    if error := c_void_p(function(*arguments)):
        describe = library()["ocelli_error_message"]
        describe.restype = c_char_p
        failure = OcelliError(library().ocelli_error_code(error), describe(error).decode())
        library().ocelli_error_free(error)
        raise failure


def text(value: str | bytes) -> tuple[bytes, c_size_t]:
    data = value.encode() if isinstance(value, str) else value
    return data, c_size_t(len(data))


def ids(values: Sequence[int]) -> tuple[Any, c_size_t]:
    return (c_uint32 * len(values))(*values), c_size_t(len(values))


class Handle:
    """What the function `maker` makes. ctypes passes it as its pointer."""

    def __init__(self, kind: str, maker: str, *arguments: Any) -> None:
        self._as_parameter_ = c_void_p()
        self._free = library()[f"ocelli_{kind}_free"]
        call(maker, *arguments, byref(self._as_parameter_))

    def __del__(self) -> None:
        self._free(self._as_parameter_)


def options(values: Mapping[str, object]) -> Handle:
    handle = Handle("options", "options_new")
    for name, value in values.items():
        call("options_set_json", handle, *text(name), *text(json.dumps(value)))
    return handle


def vocabulary(tokenizer_json: str, stop_ids: Sequence[int]) -> Handle:
    maker = "vocabulary_from_tokenizer_json"
    return Handle("vocabulary", maker, *text(tokenizer_json), *ids(stop_ids))


def vocabulary_of(tokens: Sequence[bytes], stop_ids: Sequence[int]) -> Handle:
    lengths, count = (c_size_t * len(tokens))(*map(len, tokens)), c_size_t(len(tokens))
    maker = "vocabulary_from_tokens"
    return Handle("vocabulary", maker, b"".join(tokens), lengths, count, *ids(stop_ids))


class Sampler(Handle):
    def __init__(
        self, tokens: Handle, values: Mapping[str, object], prompt: Sequence[int] = ()
    ) -> None:
        super().__init__("sampler", "sampler_new", tokens, options(values), *ids(prompt))

    def sample(self, address: int, count: int) -> int:
        """From `count` logits of type f32 at `address`."""
        token, logits = c_uint32(), ctypes.cast(address, POINTER(c_float))
        call("sampler_sample", self, logits, c_size_t(count), byref(token))
        return token.value

    def mask(self, size: int) -> list[int]:
        """The tokens that may come next, in a vocabulary of `size`."""
        words, count = ids([0] * -(-size // 32))
        call("sampler_mask", self, words, count)
        return [
            32 * at + bit
            for at, word in enumerate(words)
            if word
            for bit in range(32)
            if word >> bit & 1
        ]

    def reset(self) -> None:
        call("sampler_reset", self)

    def accept(self, token: int) -> None:
        call("sampler_accept", self, c_uint32(token))

    def forced_tokens(self) -> list[int]:
        (buffer, capacity), count = ids([0] * 64), c_size_t()
        call("sampler_forced_tokens", self, buffer, capacity, byref(count))
        return list(buffer[: count.value])

    def state(self) -> State:
        state = c_uint32()
        call("sampler_state", self, byref(state))
        return State(state.value)

    def allows(self, tokens: Sequence[int]) -> bool:
        """Whether these tokens are a whole output."""
        self.reset()
        try:
            for token in tokens:
                self.accept(token)
        except OcelliError as error:
            if error.code != INVALID_ARGUMENT:
                raise
            return False
        return self.state() != State.PARTIAL


class Model(Handle):
    def __init__(self, name: str, values: Mapping[str, object]) -> None:
        super().__init__("model", "model_load", *text(name), options(values))

    def ask(self, parts: Sequence[str | bytes], values: Mapping[str, object]) -> dict[str, Any]:
        """A part that is bytes is a picture's file. The streamed pieces must join to the text."""
        messages = Handle("messages", "messages_new")
        for part in parts:
            call(
                f"messages_add_{'text' if isinstance(part, str) else 'image'}",
                messages,
                *text(part),
            )
        generation = Handle("generation", "model_generate", self, messages, options(values))
        pieces = list(iter(lambda: lent_text("generation_next", generation), ""))
        answer: dict[str, Any] = json.loads(lent_text("generation_json", generation))
        if "".join(pieces) != answer["text"]:
            raise ValueError(f"the pieces {pieces} do not join to {answer['text']!r}")
        return answer


def lent_text(name: str, handle: Handle) -> str:
    start, length = c_void_p(), c_size_t()
    call(name, handle, byref(start), byref(length))
    return ctypes.string_at(start, length.value).decode() if start else ""
