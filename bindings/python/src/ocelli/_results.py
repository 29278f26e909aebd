"""What a model gives back, read from the library's JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from . import _json
from ._errors import InvalidAnswerError, InvalidArgumentError
from ._schema import Schema, T, parse
from ._tools import Tool, ToolCall

FinishReason = Literal["stop", "length", "cancelled"]
Record = TypeVar("Record")


def _record(kind: type[Record], members: Mapping[str, Any], **known: Any) -> Record:
    """Passes over the members that a later library may add."""
    names = {each.name for each in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: members[name] for name in names & members.keys()} | known)


@dataclass(frozen=True)
class AnswerWarning:
    """Something that was ambiguous, changed or left out. `path` is a JSON Pointer."""

    code: str
    message: str
    path: str | None = None


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class Timings:
    load_ms: float
    vision_ms: float
    prefill_ms: float
    first_token_ms: float
    decode_ms: float


@dataclass(frozen=True)
class Logprob:
    """A token's log-probability, those of the likeliest ids there, and its bytes in the text."""

    id: int
    logprob: float
    top: dict[int, float]
    byte_range: range


@dataclass(frozen=True)
class ChoiceScores:
    """The likeliest choice's place in the list, and each one's probability."""

    index: int
    probabilities: list[float]


@dataclass(frozen=True)
class Delta:
    """What an answer has gained. The parts were written in this order."""

    reasoning: str = ""
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class _Output(Generic[T]):
    text: str
    token_ids: list[int] = field(repr=False)
    finish_reason: FinishReason | None = None
    stop_token_id: int | None = field(default=None, repr=False)
    reasoning: str = ""
    tool_calls: list[ToolCall]
    logprobs: list[Logprob] = field(repr=False)
    warnings: list[AnswerWarning]
    _schema: Schema[T] | None = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def value(self) -> T:
        """The text as a value of the request's `schema`."""
        if self._schema is None:
            raise InvalidArgumentError("the answer has no value, as its request had no schema")
        if self.tool_calls:
            raise InvalidAnswerError("the answer has no value, as it calls tools")
        # The start of a number would parse.
        if self.finish_reason != "stop":
            raise InvalidAnswerError(
                f"the answer is not whole: its finish_reason is {self.finish_reason!r}"
            )
        return parse(self._schema, self.text)

    def to_message(self) -> dict[str, Any]:
        """The assistant's turn for the next request, as OpenAI spells it."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text.removeprefix(" ")}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments_json},
                }
                for call in self.tool_calls
            ]
        return message


@dataclass(frozen=True, kw_only=True)
class Beam(_Output[T]):
    """One of the answers of a beam search."""

    score: float


@dataclass(frozen=True, kw_only=True)
class Answer(_Output[T]):
    """An answer, with the fields of `ocelli run --json`. Its text may start with a space."""

    usage: Usage
    timings: Timings = field(repr=False, compare=False)
    choice: ChoiceScores | None = field(repr=False)
    sequences: list[Beam[T]] = field(repr=False)
    dropped_messages: int = field(default=0, repr=False)
    _json: str = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """As `ocelli run --json` prints it."""
        members: dict[str, Any] = json.loads(self._json)
        return members


def read_answer(text: str, schema: Schema[T] | None, tools: Mapping[str, Tool]) -> Answer[T]:
    def call(members: Any) -> ToolCall:
        name, arguments = members["name"], _json.dumps(members["arguments"], "a call")
        return ToolCall(members["id"], name, arguments, tools.get(name))

    def logprob(members: Any) -> Logprob:
        top = {each["id"]: each["logprob"] for each in members["top"]}
        place = range(members["byte_range"]["start"], members["byte_range"]["end"])
        return Logprob(members["id"], members["logprob"], top, place)

    def output(kind: type[Record], exact: Any, **known: Any) -> Record:
        members = _json.plain(exact)
        return _record(
            kind,
            members,
            tool_calls=[call(each) for each in exact.get("tool_calls", [])],
            logprobs=[logprob(each) for each in members.get("logprobs") or []],
            warnings=[_record(AnswerWarning, each) for each in members["warnings"]],
            _schema=schema,
            **known,
        )

    whole = _json.loads(text)
    choice = _json.plain(whole.get("choice"))
    return output(
        Answer,
        whole,
        usage=_record(Usage, whole["usage"]),
        timings=_record(Timings, _json.plain(whole["timings"])),
        choice=choice and _record(ChoiceScores, choice),
        sequences=[output(Beam, each) for each in whole.get("sequences") or []],
        _json=text,
    )


@dataclass(frozen=True)
class Field:
    """How sure an extracted value is, and what was printed or how likely each choice is."""

    confidence: float
    printed: str | None = None
    probabilities: dict[str, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Extraction(Generic[T]):
    """The values that a document shows. `fields` is keyed by JSON Pointer, such as "/total"."""

    value_json: str
    fields: dict[str, Field]
    warnings: list[AnswerWarning]
    usage: Usage = field(repr=False)
    timings: Timings = field(repr=False, compare=False)
    _schema: Schema[T] = field(repr=False, compare=False)
    _origin: dict[str, Any] = field(repr=False, compare=False)
    _json: str = field(repr=False, compare=False)

    @cached_property
    def value(self) -> T:
        """Of the schema's type. If a validator of that refuses it, `InvalidAnswerError`."""
        return parse(self._schema, self.value_json)

    def to_dict(self) -> dict[str, Any]:
        """As a row of `ocelli extract`, with `source` and `page` if one file was read."""
        members = json.loads(self._json)
        return self._origin | {name: members[name] for name in ("value", "fields", "warnings")}


def read_extraction(
    text: str, value_json: str, schema: Schema[T], origin: dict[str, Any]
) -> Extraction[T]:
    members = json.loads(text)
    return Extraction(
        value_json=value_json,
        fields={pointer: _record(Field, each) for pointer, each in members["fields"].items()},
        warnings=[_record(AnswerWarning, each) for each in members["warnings"]],
        usage=_record(Usage, members["usage"]),
        timings=_record(Timings, members["timings"]),
        _schema=schema,
        _origin=origin,
        _json=text,
    )


@dataclass(frozen=True)
class Embeddings:
    """A prompt as the decoder reads it. `numpy.asarray` takes the views without a copy.

    `values` has a row of float32 for each token, and `positions` one of int64.
    """

    token_ids: list[int]
    values: memoryview[float]
    positions: memoryview[int]

    def __reduce__(self) -> tuple[Any, ...]:
        views = [
            (view.tobytes(), view.format, view.shape) for view in (self.values, self.positions)
        ]
        return _unpickled_embeddings, (self.token_ids, *views)


def _unpickled_embeddings(token_ids: list[int], *views: Any) -> Embeddings:
    values, positions = (memoryview(bytearray(data)).cast(*layout) for data, *layout in views)
    return Embeddings(token_ids, values, positions)
