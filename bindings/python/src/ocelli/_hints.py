"""JSON Schemas for the standard library's types, and the way back from JSON to each type."""

from __future__ import annotations

import dataclasses
import datetime
import inspect
import re
import sys
import typing
from collections import abc
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union
from uuid import UUID

from ._errors import InvalidConstraintError
from ._json import Number, dumps, loads, plain

# How a form, or a class's own check, refuses a value.
REFUSALS = (ValueError, ArithmeticError, AssertionError)
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?"
_UUID = r"[\dA-F]{8}(-[\dA-F]{4}){3}-[\dA-F]{12}"


class Form(NamedTuple):
    schema: dict[str, Any]
    # From parsed JSON. It refuses a value of another form, by which a union chooses.
    build: Callable[[Any], Any]


class NeedsPydantic(Exception):
    """The type has a part that only Pydantic understands."""


def form_of(hint: Any) -> Form:
    reader = _Reader()
    schema, build = reader.read(hint, getattr(hint, "__name__", "the schema"))
    return Form(schema | {"$defs": reader.definitions} if reader.definitions else schema, build)


def _expect(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        raise ValueError(f"{value!r} is not a {kinds[0].__name__}")
    return value


def _whole(value: Any) -> int:
    number = Decimal(str(_expect(value, int, float)))
    if number != int(number):
        raise ValueError(f"{value} is not an int")
    return int(number)


def _spelt(value: Any, name: str, pattern: str) -> str:
    """Python's own parsers also take texts that the format does not allow, such as "1234"."""
    if not re.fullmatch(pattern, _expect(value, str), re.ASCII | re.IGNORECASE):
        raise ValueError(f"{value!r} is not a {name}")
    return str(value)


def _iso(kind: Any, name: str, pattern: str) -> Form:
    def build(value: Any) -> Any:
        # Python 3.10 reads no Z, and only three or six decimals.
        written = _spelt(value, name, pattern).upper().replace("Z", "+00:00")
        return kind.fromisoformat(re.sub(r"\.\d+", lambda it: it[0].ljust(7, "0")[:7], written))

    return Form({"type": "string", "format": name}, build)


_SCALARS: dict[Any, Form] = {
    Any: Form({}, plain),
    object: Form({}, plain),
    NoneType: Form({"type": "null"}, lambda value: _expect(value, NoneType)),
    bool: Form({"type": "boolean"}, lambda value: _expect(value, bool)),
    int: Form({"type": "integer"}, _whole),
    float: Form({"type": "number"}, lambda value: float(_expect(value, float, int))),
    Decimal: Form({"type": "number"}, lambda value: Decimal(str(_expect(value, float, int)))),
    str: Form({"type": "string"}, lambda value: _expect(value, str)),
    UUID: Form({"type": "string", "format": "uuid"}, lambda it: UUID(_spelt(it, "uuid", _UUID))),
    datetime.date: _iso(datetime.date, "date", _DATE),
    datetime.time: _iso(datetime.time, "time", _TIME),
    datetime.datetime: _iso(datetime.datetime, "date-time", f"{_DATE}T{_TIME}"),
}
_COLLECTIONS: dict[Any, type] = {
    list: list,
    abc.Sequence: list,
    tuple: tuple,
    set: set,
    abc.Set: set,
    frozenset: frozenset,
}
_PYDANTIC_PACKAGES = ("pydantic", "pydantic_core", "annotated_types")


def _is_pydantics(thing: Any) -> bool:
    hooks = ("__pydantic_core_schema__", "__get_pydantic_core_schema__")
    package = str(getattr(thing, "__module__", "")).partition(".")[0]
    return package in _PYDANTIC_PACKAGES or any(hasattr(thing, hook) for hook in hooks)


def _comparable(value: Any) -> Any:
    """Parsed JSON, with exact numbers, and with true unlike 1."""
    if isinstance(value, dict):
        return {name: _comparable(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, bool):
        return (value,)
    return Decimal(value.digits) if isinstance(value, Number) else value


def _choices(members: list[Any]) -> Form:
    values = [member.value if isinstance(member, Enum) else member for member in members]
    written = _comparable(loads(dumps(values, "the schema")))

    def build(value: Any) -> Any:
        if (own := _comparable(value)) in written:
            return members[written.index(own)]
        raise ValueError(f"{value!r} is not one of {values}")

    return Form({"enum": values}, build)


def _union(branches: list[Form]) -> Form:
    def build(value: Any) -> Any:
        causes = []
        for branch in branches:
            try:
                return branch.build(value)
            except REFUSALS as cause:
                causes.append(str(cause) or repr(cause))
        raise ValueError("; ".join(causes))

    return Form({"anyOf": [branch.schema for branch in branches]}, build)


def _fixed_tuple(items: list[Form]) -> Form:
    def build(value: Any) -> Any:
        pairs = zip(items, _expect(value, list), strict=True)
        return tuple(item.build(each) for item, each in pairs)

    counts = {"minItems": len(items), "maxItems": len(items)}
    return Form({"type": "array", "prefixItems": [item.schema for item in items]} | counts, build)


def _collection(kind: type, item: Form) -> Form:
    def build(value: Any) -> Any:
        items = [item.build(each) for each in _expect(value, list)]
        try:
            return kind(items)
        except TypeError as cause:
            raise ValueError(f"a set cannot hold its items: {cause}") from cause

    unique = {"uniqueItems": True} if kind in (set, frozenset) else {}
    schema = {"type": "array", "items": item.schema, **unique}
    return Form(schema, build)


def _mapping(member: Form) -> Form:
    def build(value: Any) -> Any:
        return {name: member.build(each) for name, each in _expect(value, dict).items()}

    return Form({"type": "object", "additionalProperties": member.schema}, build)


def keywords_of(notes: abc.Iterable[Any]) -> dict[str, Any]:
    """A text is a description, and a dict holds keywords of JSON Schema."""
    keywords: dict[str, Any] = {}
    for note in notes:
        if isinstance(note, str):
            keywords["description"] = note
        elif isinstance(note, Mapping):
            keywords |= note
    return keywords


def _annotated(form: Form, notes: abc.Sequence[Any]) -> Form:
    if any(map(_is_pydantics, notes)):
        raise NeedsPydantic
    return Form(form.schema | keywords_of(notes), form.build)


def _is_hashable(hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Annotated:
        return _is_hashable(arguments[0])
    if origin in (Union, UnionType, tuple):
        return all(map(_is_hashable, arguments))
    return not isinstance(origin, type) or _COLLECTIONS.get(origin, origin).__hash__ is not None


class _Reader:
    def __init__(self) -> None:
        # Only of the classes that hold themselves. The others are written in place.
        self.definitions: dict[str, Any] = {}
        self._names: dict[type, str] = {}
        self._builders: dict[type, Callable[[Any], Any]] = {}
        self._unfinished: list[type] = []

    def read(self, hint: Any, place: str) -> Form:
        hint = NoneType if hint is None else hint
        if isinstance(hint, str) and self._unfinished:
            # Python 3.10 leaves the name in `list["Tree"]` unresolved.
            owner = self._unfinished[-1]
            names = {**vars(sys.modules[owner.__module__]), owner.__name__: owner}
            hint = names.get(hint, hint)
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin is Annotated:
            return _annotated(self.read(arguments[0], place), arguments[1:])
        if isinstance(hint, dataclasses.InitVar) or hint is dataclasses.InitVar:
            return self.read(Any if isinstance(hint, type) else hint.type, place)
        if origin is Literal:
            return _choices(list(arguments))
        if origin in (Union, UnionType):
            return _union([self.read(branch, place) for branch in arguments])
        if getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
            return self.read(arguments[0], place)
        if _is_pydantics(origin):
            raise NeedsPydantic
        for inner in ("__supertype__", "__value__"):  # NewType, and the `type` statement.
            if hasattr(hint, inner):
                return self.read(getattr(hint, inner), place)
        if isinstance(origin, type):
            if form := self._read_class(origin, arguments, place):
                return form
        elif hint is Any:
            return _SCALARS[Any]
        raise InvalidConstraintError(
            f"{place} has the type {hint!r}, which has no JSON Schema here; "
            "use another type, or a Pydantic model"
        )

    def _read_class(self, kind: type, arguments: tuple[Any, ...], place: str) -> Form | None:
        if kind in _SCALARS:
            return _SCALARS[kind]
        if issubclass(kind, Enum):
            return _choices(list(kind))
        if dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__"):
            return self._record(kind)
        if kind is tuple and arguments and arguments[-1] is not Ellipsis:
            return _fixed_tuple([self.read(item, place) for item in arguments])
        if kind in _COLLECTIONS:
            item = self.read(arguments[0] if arguments else Any, place)
            if _COLLECTIONS[kind] in (set, frozenset) and not all(map(_is_hashable, arguments)):
                raise InvalidConstraintError(
                    f"{place} is a set of {arguments[0]!r}, which cannot be hashed; use a list"
                )
            return _collection(_COLLECTIONS[kind], item)
        if kind in (dict, abc.Mapping) and arguments[:1] in ((), (str,)):
            return _mapping(self.read(arguments[1] if arguments else Any, place))
        return None

    def _record(self, kind: type) -> Form:
        if kind in self._unfinished:
            name = self._names.setdefault(kind, f"{kind.__name__}{len(self._names) or ''}")
            return Form({"$ref": f"#/$defs/{name}"}, lambda value: self._builders[kind](value))
        self._unfinished.append(kind)
        members, required = self._members(kind)
        self._unfinished.pop()

        def build(value: Any) -> Any:
            if not set(required) <= _expect(value, dict).keys() <= members.keys():
                raise ValueError(f"{list(value)} are not the fields of {kind.__name__}")
            return kind(**{name: members[name].build(each) for name, each in value.items()})

        schema = {
            "type": "object",
            "properties": {name: member.schema for name, member in members.items()},
            "required": required,
            "additionalProperties": False,
        }
        self._builders[kind] = build
        if kind in self._names:
            self.definitions[self._names[kind]] = schema
        return Form(schema, build)

    def _members(self, kind: Any) -> tuple[dict[str, Form], list[str]]:
        """Those of a dataclass or a TypedDict, and the names of the required ones."""
        hints = hints_of(kind)

        def member(name: str) -> Form:
            return self.read(hints[name], f"{kind.__name__}.{name}")

        if not hasattr(kind, "__dataclass_fields__"):
            required = [name for name in hints if _is_required_key(kind, name, hints[name])]
            return {name: member(name) for name in hints}, required
        # `fields` leaves out each InitVar, which the constructor takes too.
        stored, signature = dataclasses.fields(kind), inspect.signature(kind)
        fields = [
            field
            for field in kind.__dataclass_fields__.values()
            if field.init and (field in stored or field.name in signature.parameters)
        ]
        # A Pydantic Field may stand as a default.
        if any(_is_pydantics(field.default) for field in fields):
            raise NeedsPydantic
        members = {
            field.name: _annotated(member(field.name), [field.metadata.get("description")])
            for field in fields
        }
        absent = dataclasses.MISSING
        required = [f.name for f in fields if f.default is absent and f.default_factory is absent]
        try:
            signature.bind(**dict.fromkeys(required))
            signature.bind(**members)
        except TypeError as cause:
            message = f"{kind.__name__} cannot be made from its fields: {cause}"
            raise InvalidConstraintError(message) from None
        return members, required


def _is_required_key(kind: Any, name: str, hint: Any) -> bool:
    """`__required_keys__` overlooks a marker in an annotation that is a string."""
    marker = getattr(typing.get_origin(hint), "_name", None)
    return marker == "Required" or (marker != "NotRequired" and name in kind.__required_keys__)


def hints_of(kind: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(kind, include_extras=True)
    except NameError:
        return _local_hints(kind)


def _local_hints(kind: type) -> dict[str, Any]:
    """A class that is defined in a function may still name itself."""
    try:
        return typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    except NameError as cause:
        raise InvalidConstraintError(
            f"the annotations of {kind.__name__} cannot be read: {cause}; "
            "define that type at the top of its module"
        ) from cause
