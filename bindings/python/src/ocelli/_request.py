"""Turns keyword arguments into the library's options, and a call's arguments into a request."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from typing import Any, Generic

from . import _json, _messages, _snapshot
from ._cancel import Cancel, following
from ._errors import InvalidArgumentError, OcelliError
from ._image import held, listed
from ._native import Handle, call, functions, read_text, text
from ._options import CONSTRAINTS, GenerationOptions
from ._results import Answer, read_answer
from ._schema import Schema, T, schema_text
from ._tools import Tool, offered
from ._video import held_clip, listed_clips


class RequestOptions(GenerationOptions, total=False):
    system: str | None
    """A system message, which goes before the prompt."""
    files: _messages.Files
    """Which files the texts in messages may name: none, those within a folder, or with True any."""
    cancel: Cancel | None
    """Ends the request from another thread."""


@cache
def option_names() -> dict[str, list[str]]:
    """Those for "loading" and those for "generation"."""
    names: dict[str, list[str]] = json.loads(functions()["options_names"]())
    return names


def refuse_options_of(purpose: str, values: Mapping[str, Any], remedy: str) -> None:
    """The library's options hold both kinds, and each call passes over the other."""
    for name in values:
        if name in option_names()[purpose]:
            raise InvalidArgumentError(f"{name} is an option of {purpose}; {remedy}")


def make_options(values: Mapping[str, Any], cancel: Cancel) -> Handle:
    """None stands for an option that is not given."""
    constraints = [name for name in CONSTRAINTS if values.get(name) not in (None, False)]
    if len(constraints) > 1:
        raise InvalidArgumentError(f"{' and '.join(constraints)} are given; keep one constraint")
    options = Handle("options").make("options_new")
    # A switch that is off goes first, or it would unset the constraint.
    for name, value in sorted(values.items(), key=lambda item: item[0] in constraints):
        if value is not None or not any(name in names for names in option_names().values()):
            call("options_set_json", options, *text(name), *text(_json.dumps(value, name)))
    call("options_set_cancel", options, cancel._handle)
    return options


def with_schema(values: Mapping[str, Any], schema: Schema[Any] | None) -> dict[str, Any]:
    if schema is None:
        return dict(values)
    if values.get("json_schema") is not None:
        raise InvalidArgumentError("schema and json_schema are given; keep one constraint")
    return {**values, "json_schema": schema_text(schema)}


class Request(Generic[T]):
    """A copy of a call's arguments. `handles` does the rest of the work, on a job's thread."""

    def __init__(
        self,
        prompt: Any,
        images: Any,
        videos: Any,
        schema: Schema[T] | None,
        options: Mapping[str, Any],
        leader: Cancel | None = None,
    ) -> None:
        self._values = _snapshot.of_options(options)
        refuse_options_of("loading", self._values, "give it to ocelli.Model")
        self.cancel = following(self._values.pop("cancel", None), leader)
        self._system = self._values.pop("system", None)
        self._files = self._values.pop("files", None) or False
        self._schema: Schema[T] | None = schema
        if isinstance(schema, Mapping):
            self._schema = _snapshot.of_options({"schema": schema})["schema"]
        self._prompt: Any = None
        self._images: list[Any] = []
        self._videos: list[Any] = []
        # It waits for `handles`, as a batch keeps each request's failure in its place.
        self._failure: OcelliError | None = None
        try:
            self._images = [held(picture) for picture in listed(images)]
            self._videos = [held_clip(clip) for clip in listed_clips(videos)]
            self._prompt = _snapshot.of_prompt(prompt)
        except OcelliError as failure:
            self._failure = failure.with_traceback(None)
        self.tools: dict[str, Tool] = {}

    def handles(self, loading: Mapping[str, Any] | None = None) -> tuple[Handle, Handle]:
        """The messages and the options."""
        if self._failure:
            raise type(self._failure)(*self._failure.args) from self._failure.__cause__
        values = with_schema(self._values, self._schema)
        if values.get("tools") is not None:
            values["tools"], self.tools = offered(values["tools"])
        options = make_options({**values, **(loading or {})}, self.cancel)
        # The request lives as long as its answer is pulled, and need not keep the pictures.
        prompt, images, videos = self._prompt, self._images, self._videos
        self._prompt, self._images, self._videos = None, [], []
        return _messages.build(prompt, images, videos, self._system, self._files, options), options

    def answer(self, generation: Handle) -> Answer[T]:
        schema = self._schema
        if schema is None and (self._values.get("json_schema") or self._values.get("json_object")):
            schema = "{}"
        return read_answer(read_text("generation_json", generation), schema, self.tools)
