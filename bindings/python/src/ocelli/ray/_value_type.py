"""The Arrow type of a JSON Schema's values. It depends on the schema alone, never on the rows."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from .. import _json

# Text that holds JSON, for the parts that have no one type in Arrow.
JSON = None
# A plain type, a list's item, an object's members, or JSON.
Shape = str | list["Shape"] | dict[str, "Shape"] | None

_PLAIN = {
    "string": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
}
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
# Readers of Parquet refuse deep schemas, and references can make a short schema very wide.
_DEEPEST = 16
_MOST_PARTS = 10_000


class ValueType:
    def __init__(self, schema: Any) -> None:
        self._root, self._parts = schema, 0
        self._shape = self._shape_of(schema, ())
        self.arrow = _arrow_type(self._shape)

    def convert(self, value_json: str) -> tuple[Any, list[str]]:
        """With the JSON Pointers of the parts that their type cannot hold, which are null."""
        misfits: list[str] = []
        return _converted(_json.loads(value_json), self._shape, "", misfits), misfits

    def _shape_of(self, schema: Any, outer: tuple[int, ...]) -> Shape:
        self._parts += 1
        if not isinstance(schema, dict) or id(schema) in outer:
            return JSON
        if len(outer) > _DEEPEST or self._parts > _MOST_PARTS:
            return JSON
        outer = (*outer, id(schema))
        if "const" in schema or "enum" in schema:
            choices = [schema["const"]] if "const" in schema else schema["enum"]
            return _common([_KINDS.get(type(choice)) for choice in choices])
        members = [
            *(member for key in ("anyOf", "oneOf", "allOf") for member in schema.get(key, [])),
            *([self._target(schema["$ref"])] if "$ref" in schema else []),
        ]
        kinds = schema.get("type", [])
        kinds = [kinds] if isinstance(kinds, str) else list(kinds)
        kinds = kinds or [kind for key, kind in _IMPLIED.items() if key in schema]
        shapes = [self._shape_of_kind(kind, schema, outer) for kind in kinds]
        if shapes and all(isinstance(shape, str) for shape in shapes):
            members = []
        return _common(shapes + [self._shape_of(member, outer) for member in members])

    def _shape_of_kind(self, kind: str, schema: dict[str, Any], outer: tuple[int, ...]) -> Shape:
        if kind == "array":
            is_tuple = "prefixItems" in schema or isinstance(schema.get("items"), list)
            return JSON if is_tuple else [self._shape_of(schema.get("items"), outer)]
        if kind != "object":
            return kind
        properties = schema.get("properties", {})
        has_others = (
            schema.get("additionalProperties", False) is not False
            or "patternProperties" in schema
            or not set(schema.get("required", [])) <= set(properties)
        )
        # Parquet cannot store a struct without members.
        if has_others or not properties:
            return JSON
        return {name: self._shape_of(member, outer) for name, member in properties.items()}

    def _target(self, reference: str) -> Any:
        start, *steps = unquote(reference).split("/")
        target = self._root if start == "#" else None
        for step in steps:
            name = step.replace("~1", "/").replace("~0", "~")
            target = target.get(name) if isinstance(target, dict) else None
        return target


_IMPLIED = {"properties": "object", "items": "array"}


def _common(shapes: list[Shape]) -> Shape:
    """Any column may be null."""
    shapes = [shape for shape in shapes if shape != "null"]
    if "number" in shapes:
        shapes = [shape for shape in shapes if shape != "integer"]
    if not shapes:
        return "null"
    return shapes[0] if all(shape == shapes[0] for shape in shapes) else JSON


def _arrow_type(shape: Shape) -> pa.DataType:
    if isinstance(shape, dict):
        return pa.struct([(name, _arrow_type(member)) for name, member in shape.items()])
    if isinstance(shape, list):
        return pa.list_(_arrow_type(shape[0]))
    return _PLAIN.get(shape or "", pa.string())


def _converted(value: Any, shape: Shape, pointer: str, misfits: list[str]) -> Any:
    if value is None:
        return None
    if shape is JSON:
        return _json.dumps(value, "the value")
    if isinstance(shape, dict) and isinstance(value, dict):
        places = {
            name: pointer + "/" + name.replace("~", "~0").replace("/", "~1") for name in value
        }
        misfits += [place for name, place in places.items() if name not in shape]
        return {
            name: _converted(value.get(name), member, places.get(name, ""), misfits)
            for name, member in shape.items()
        }
    if isinstance(shape, list) and isinstance(value, list):
        return [
            _converted(item, shape[0], f"{pointer}/{index}", misfits)
            for index, item in enumerate(value)
        ]
    if isinstance(value, str | bool):
        if shape == _KINDS[type(value)]:
            return value
    elif isinstance(value, int | float):
        number = _number(str(value), shape)
        if number is not None:
            return number
    misfits.append(pointer)
    return None


def _number(digits: str, shape: Shape) -> int | float | None:
    """None if the type cannot hold it. A fraction may be rounded, but not a whole number."""
    number = float(digits)
    if shape not in ("integer", "number") or not math.isfinite(number):
        return None
    # Every whole number below this is a float.
    exact = Decimal(number if abs(number) < 2**53 else digits)
    is_whole = exact == int(exact)
    if shape == "integer":
        return int(exact) if is_whole and -(2**63) <= exact < 2**63 else None
    # 6.02e23 is no float either, but the nearest has all the digits that were written.
    keeps_digits = int(exact.as_tuple().exponent) > 0 and exact == Decimal(repr(number))
    return number if not is_whole or exact == Decimal(number) or keeps_digits else None
