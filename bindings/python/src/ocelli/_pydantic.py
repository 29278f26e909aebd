"""The forms of types that need Pydantic. It is imported only when one is met."""

from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from ._errors import InvalidConstraintError
from ._hints import Form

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


def form_of(hint: Any) -> Form:
    try:
        adapter = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(schema_generator=_Generator)
    except pydantic.PydanticUserError as cause:
        raise InvalidConstraintError(f"{hint!r} has no JSON Schema: {cause}") from cause
    # `validate_json` would round a Decimal to a float. Parsed JSON has dates as texts, which a
    # strict model takes only from there.
    return Form(schema, lambda value: adapter.validate_python(value, strict=False))
