"""From a type to its JSON Schema, and from an answer to a value of that type."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _hints, _json
from ._errors import InvalidAnswerError

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)
else:
    from typing import TypeVar

    T = TypeVar("T")

# A type, or a JSON Schema as a dict or as its text.
Schema: TypeAlias = type[T] | Mapping[str, Any] | str


def _form(hint: Any) -> _hints.Form:
    # Unions and literals are equal in any order, so only a class may be a key.
    return _form_of_class(hint) if _is_class(hint) else _new_form(hint)


def _is_class(hint: Any) -> bool:
    # In Python 3.10, `list[int]` passes for an instance of `type`.
    return issubclass(type(hint), type)


def _new_form(hint: Any) -> _hints.Form:
    try:
        return _hints.form_of(hint)
    except _hints.NeedsPydantic:
        from . import _pydantic

        return _pydantic.form_of(hint)


_form_of_class = lru_cache(maxsize=128)(_new_form)


def schema_text(schema: Schema[Any]) -> str:
    if isinstance(schema, str):
        return schema
    return _json.dumps(
        schema if isinstance(schema, Mapping) else _form(schema).schema, "the schema"
    )


def json_schema(schema: Schema[Any]) -> dict[str, Any]:
    """The JSON Schema that a type stands for."""
    parsed: dict[str, Any] = json.loads(schema_text(schema))
    return parsed


def parse(schema: Schema[T], text: str) -> T:
    """Reads JSON that was written under `schema` as a value of that type.

    Under a schema that is not a type, the value is what `json.loads` gives.
    """
    value: T
    build = _json.plain if isinstance(schema, str | Mapping) else _form(schema).build
    try:
        value = build(_json.loads(text))
    except _hints.REFUSALS as cause:
        reason = str(cause) or repr(cause)
        raise InvalidAnswerError(f"the answer does not fit its type: {reason}") from cause
    return value
