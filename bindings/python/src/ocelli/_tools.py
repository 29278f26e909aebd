"""Tools that a model may call, and its calls."""

from __future__ import annotations

import dataclasses
import inspect
import json
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeAlias

from . import _json
from ._errors import InvalidArgumentError
from ._image import is_picture
from ._schema import Schema, parse, schema_text
from ._video import Video


@dataclass(frozen=True)
class Tool:
    """A tool. `parameters` is a type or a JSON Schema; `function` is what `ToolCall.run` calls."""

    name: str
    description: str | None = None
    parameters: Schema[Any] | None = None
    function: Callable[..., Any] | None = None

    @classmethod
    def of(
        cls, source: Callable[..., Any], *, name: str | None = None, description: str | None = None
    ) -> Tool:
        """From a function, a dataclass or a Pydantic model, with its name and its docstring."""
        named = source.func if isinstance(source, partial) else source
        name = name or getattr(named, "__name__", type(named).__name__)
        if isinstance(source, type):
            own = vars(source).get("__doc__") or ""
            # A dataclass without a docstring is given its signature as one.
            own = "" if own.startswith(f"{source.__name__}(") else inspect.cleandoc(own)
            return cls(name, description or own or None, source)
        parameters = _parameters(source, named, name)
        return cls(name, description or inspect.getdoc(named), parameters, source)


ToolLike: TypeAlias = Tool | Callable[..., Any] | Mapping[str, Any]


def _parameters(function: Callable[..., Any], named: Any, name: str) -> type:
    """A dataclass with a field for each parameter."""
    try:
        annotated = named if inspect.isroutine(named) else named.__call__
        hints = typing.get_type_hints(annotated, include_extras=True)
        signature = inspect.signature(function)
    except (NameError, ValueError) as cause:
        raise InvalidArgumentError(f"the signature of {name} cannot be read: {cause}") from cause
    bound = function.keywords if isinstance(function, partial) else {}
    fields: list[Any] = []
    for key, parameter in signature.parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidArgumentError(
                f"the tool {name} has the parameter {parameter}, which a call cannot name"
            )
        if key not in bound:
            fields.append((key, hints.get(key, Any), _field(parameter.default)))
    return dataclasses.make_dataclass(name, fields, kw_only=True)


def _field(default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return field()
    is_mutable = type(default).__hash__ is None
    return field(default_factory=lambda: default) if is_mutable else field(default=default)


def offered(tools: Iterable[ToolLike] | str) -> tuple[str, dict[str, Tool]]:
    """The option's JSON, and the tools that have types. The library reads the dicts."""
    if isinstance(tools, str):
        return tools, {}
    if isinstance(tools, Tool | Mapping) or callable(tools):
        raise InvalidArgumentError("tools is a single tool; put it in a list")
    definitions: list[Any] = []
    typed = {}
    for given in tools:
        tool = Tool.of(given) if callable(given) else given
        if not isinstance(tool, Tool):
            definitions.append(tool)
            continue
        typed[tool.name] = tool
        definition: dict[str, Any] = {"name": tool.name}
        if tool.description:
            definition["description"] = tool.description
        if tool.parameters is not None:
            try:
                definition["parameters"] = _json.loads(schema_text(tool.parameters))
            except json.JSONDecodeError as cause:
                message = f"the parameters of {tool.name} are not JSON: {cause}"
                raise InvalidArgumentError(message) from None
        definitions.append(definition)
    return _json.dumps(definitions, "tools"), typed


@dataclass(frozen=True)
class ToolCall:
    """The model's request to run a tool. Its arguments fit the tool's parameters."""

    id: str
    name: str
    arguments_json: str
    _tool: Tool | None = field(default=None, repr=False, compare=False)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """As `json.loads` gives them."""
        parsed: dict[str, Any] = json.loads(self.arguments_json)
        return parsed

    @cached_property
    def value(self) -> Any:
        """The arguments with their types: an instance of a class, or a function's keywords."""
        if self._tool is None or self._tool.parameters is None:
            return self.arguments
        value = parse(self._tool.parameters, self.arguments_json)
        if self._tool.function is None or isinstance(value, dict):
            return value
        return dict(vars(value))

    def run(self) -> Any:
        """Calls the tool's function. ocelli never does that by itself."""
        if self._tool is None or self._tool.function is None:
            raise InvalidArgumentError(f"the tool {self.name} has no function; use `value`")
        return self._tool.function(**self.value)

    def result(self, content: Any) -> dict[str, Any]:
        """The tool's message for this call: a text, a picture, a clip, or anything else as JSON."""
        if isinstance(content, Video) or (
            is_picture(content) and not hasattr(content, "__array__")
        ):
            content = [content]
        elif not isinstance(content, str):
            content = _json.dumps(content, f"the result of {self.name}")
        return {"role": "tool", "tool_call_id": self.id, "content": content}

    def __getstate__(self) -> dict[str, Any]:
        # The class that holds a function's parameters cannot be pickled.
        state = dict(vars(self))
        if self._tool and self._tool.function:
            state |= {
                "value": self.value,
                "_tool": dataclasses.replace(self._tool, parameters=None),
            }
        return state
