"""The forms of types that need Pydantic. It is imported only when one is met."""

import dataclasses
import typing
from collections.abc import Callable, Iterator
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Union

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from . import _json
from ._errors import InvalidConstraintError
from ._hints import Form, hints_of, keywords_of

_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


class _Generator(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Pydantic's own allows a string too, and the library converts only numbers."""
        number: dict[str, Any] = {"type": "number"}
        places, digits = schema.get("decimal_places"), schema.get("max_digits")
        if places is not None:
            number["multipleOf"] = float(f"1e-{places}")
        if digits is not None:
            bound = 10 ** (digits - (places or 0))
            number |= {"exclusiveMinimum": -bound, "exclusiveMaximum": bound}
        return number | {word: schema[key] for key, word in _KEYWORDS.items() if key in schema}

    def model_field_schema(self, schema: Any) -> dict[str, Any]:
        return super().model_field_schema(self._reachable(schema))

    def dataclass_field_schema(self, schema: Any) -> dict[str, Any]:
        return super().dataclass_field_schema(self._reachable(schema))

    def typed_dict_field_schema(self, schema: Any) -> dict[str, Any]:
        return super().typed_dict_field_schema(self._reachable(schema))

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return _with_field_notes(schema["cls"], super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        return _with_field_notes(schema.get("cls"), super().typed_dict_schema(schema))

    def _reachable(self, field: Any) -> Any:
        """For a path, Pydantic's schema has the field's name, which its validator passes over."""
        alias = field.get("validation_alias")
        settings = ("populate_by_name", "validate_by_name")
        if (
            isinstance(alias, list)
            and not any(isinstance(path, list) and len(path) == 1 for path in alias)
            and not any(getattr(self._config, name, False) for name in settings)
        ):
            raise InvalidConstraintError(
                f"a field is read only from the AliasPath {alias}, which its JSON Schema lacks; "
                "set populate_by_name=True, or use a plain alias"
            )
        return field


class _DecimalFinder(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "number", "format": "decimal"}


def form_of(hint: Any) -> Form:
    try:
        adapter = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(schema_generator=_Generator)
        places = adapter.json_schema(schema_generator=_DecimalFinder)
    except pydantic.PydanticUserError as cause:
        raise InvalidConstraintError(f"{hint!r} has no JSON Schema: {cause}") from cause
    _add_notes(hint, schema)

    def build(value: Any) -> Any:
        # `validate_json` rounds a Decimal to a float, unless it is in quotes.
        rounded = []

        def quoted(number: _json.Number, is_contested: bool) -> Any:
            if not is_contested:
                return number.digits
            if Decimal(number.digits) != Decimal(repr(float(number))):
                rounded.append(number)
            return number

        written = _json.dumps(_at_decimals(quoted, value, [places], places), "the answer")
        if not rounded:
            return adapter.validate_json(written)
        exact = _at_decimals(lambda number, _: number, value, [places], places)
        return adapter.validate_python(exact, strict=False)

    return Form(schema, build)


def _branches(schemas: list[Any], root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for schema in schemas:
        if not isinstance(schema, dict):
            continue
        inner = [each for word in ("anyOf", "oneOf", "allOf") for each in schema.get(word, [])]
        if "$ref" in schema:
            inner.append(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]))
        yield from _branches(inner, root) if inner else [schema]


def _at_decimals(
    change: Callable[[_json.Number, bool], Any], value: Any, schemas: list[Any], root: Any
) -> Any:
    """Changes the numbers that may be Decimals, and makes the others plain floats.

    `change` is told whether a union has another type there that would take a text.
    """
    branches = list(_branches(schemas, root))

    def member(name: str) -> Iterator[Any]:
        for branch in branches:
            yield branch.get("properties", {}).get(name, branch.get("additionalProperties"))
            yield from branch.get("patternProperties", {}).values()

    def item(at: int) -> Iterator[Any]:
        for branch in branches:
            first = branch.get("prefixItems", [])
            yield first[at] if at < len(first) else branch.get("items")

    if isinstance(value, dict):
        return {key: _at_decimals(change, it, [*member(key)], root) for key, it in value.items()}
    if isinstance(value, list):
        return [_at_decimals(change, it, [*item(at)], root) for at, it in enumerate(value)]
    others = [branch for branch in branches if branch.get("format") != "decimal"]
    if isinstance(value, _json.Number) and len(others) < len(branches):
        return change(value, any(it.get("type") in (None, "string", "number") for it in others))
    return _json.plain(value)


def _with_field_notes(kind: Any, schema: dict[str, Any]) -> dict[str, Any]:
    try:
        hints = hints_of(kind) if kind else {}
    except InvalidConstraintError:  # Pydantic knows the names in a function too.
        return schema
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    unasked = {field.name for field in fields if not field.init}
    for name, hint in hints.items():
        if name not in unasked and typing.get_origin(hint) is not typing.ClassVar:
            _add_notes(hint, schema.get("properties", {}).get(name))
    return schema


def _add_notes(hint: Any, schema: Any, aliases: tuple[Any, ...] = ()) -> None:
    """Pydantic passes over the texts and dicts in `Annotated`. `schema` is None if it is lost."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    own = schema if isinstance(schema, dict) else {}
    parts: list[Any]
    if origin is Annotated:
        _add_notes(arguments[0], schema, aliases)
        keywords = keywords_of(arguments[1:])
        if keywords and own is not schema:
            raise InvalidConstraintError(
                f"{hint!r} has notes that find no place in Pydantic's schema; use its Field"
            )
        own |= keywords
        return
    if isinstance(hint, dataclasses.InitVar):
        arguments, parts = (hint.type,), [schema]
    elif hasattr(hint, "__supertype__"):
        arguments, parts = (hint.__supertype__,), [schema]
    elif origin is None and hasattr(hint, "__value__") and hint not in aliases:
        arguments, parts, aliases = (hint.__value__,), [schema], (*aliases, hint)
    elif getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
        parts = [schema]
    elif origin in (Union, UnionType):
        arguments = tuple(each for each in arguments if each is not NoneType)
        parts = [each for each in own.get("anyOf", []) if each != {"type": "null"}]
    elif "additionalProperties" in own:
        parts = [None, own["additionalProperties"]]
    else:
        arguments = tuple(each for each in arguments if each is not Ellipsis)
        parts = own.get("prefixItems", [own.get("items")])
    if len(parts) != len(arguments):
        parts = [None] * len(arguments)
    for argument, part in zip(arguments, parts, strict=True):
        _add_notes(argument, part, aliases)
