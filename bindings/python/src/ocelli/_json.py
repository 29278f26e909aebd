"""JSON whose numbers keep all their digits, which the `json` module rounds to floats."""

from __future__ import annotations

import dataclasses
import datetime
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from ._errors import InvalidArgumentError


class Number(float):
    """A float whose `str` is as it was written. Pydantic makes a Decimal from that too."""

    digits: str

    def __new__(cls, digits: str) -> Number:
        number = super().__new__(cls, digits)
        number.digits = digits
        return number

    def __str__(self) -> str:
        return self.digits

    def __reduce__(self) -> tuple[type[Number], tuple[str]]:
        return Number, (self.digits,)


def loads(text: str) -> Any:
    return json.loads(text, parse_float=Number)


def plain(value: Any) -> Any:
    """With ordinary floats."""
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, Number) else value


def dumps(value: Any, what: str) -> str:
    """`what` names the value in an error."""
    try:
        return _written(value)
    except (TypeError, ValueError, RecursionError) as cause:
        raise InvalidArgumentError(f"{what} cannot be written as JSON: {cause}") from None


def _written(value: Any) -> str:
    if isinstance(value, Enum):
        return _written(value.value)
    if isinstance(value, Number | Decimal) and math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(value, Mapping):
        return _object(value.items())
    if isinstance(value, os.PathLike):
        return _written(os.fspath(value))
    if isinstance(value, datetime.date | datetime.time):
        return _written(value.isoformat())
    if isinstance(value, UUID):
        return _written(str(value))
    if isinstance(value, type):
        raise TypeError(f"it holds the class {value.__name__}; give a type as `schema`")
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return _written({name: getattr(value, name) for name in names})
    if hasattr(value, "model_dump"):  # Pydantic's models.
        return _written(value.model_dump(mode="json"))
    if hasattr(value, "keys"):  # pandas' tables and series, and a database's rows.
        names = value.keys()
        return _object(value.items() if hasattr(value, "items") else ((n, value[n]) for n in names))
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and numbers.
        return _written(value.tolist())
    # What any other iterable yields may be only a part of it, such as a table's headings.
    is_list = isinstance(value, Sequence | Set | ValuesView | Iterator)
    if is_list and not isinstance(value, bytes | bytearray):
        return "[" + ", ".join(map(_written, value)) + "]"
    raise TypeError(f"it holds a {type(value).__name__}; give lists and dicts")


def _object(members: Iterable[tuple[Any, Any]]) -> str:
    return "{" + ", ".join(f"{_name(name)}: {_written(each)}" for name, each in members) + "}"


def _name(key: Any) -> str:
    written = _written(key)
    return written if written.startswith('"') else json.dumps(written)
