"""Assorted constraints, and validators for them that share no code with ocelli."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import jsonschema
import lark
from pydantic import UUID4, BaseModel, ConfigDict, Field, create_model

from tools.vocabularies.fetch import read_from_wheel

# A constraint by its option's name, as the C interface takes it.
Constraint = dict[str, Any]

SUMS = """
    ?start: sum
    ?sum: atom | atom ("+" | "-") atom -> operation
    ?atom: NUMBER
         | "(" NUMBER "*" NUMBER ")"
    %import common.NUMBER
    %ignore " "
"""


class Species(StrEnum):
    CAT = "cat"
    DOG = "dog"


class Pet(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str = Field(max_length=12)
    species: Species
    age: int | None = Field(default=None, ge=0, le=30)


class Owner(BaseModel):
    model_config = ConfigDict(extra="forbid")
    pet: Pet
    insured: bool


class Card(BaseModel):
    kind: Literal["card"] = "card"
    digits: str = Field(pattern=r"^\d{4}$")


class Cash(BaseModel):
    kind: Literal["cash"] = "cash"
    change: float = Field(ge=0)


def record(**fields: Any) -> Constraint:
    """The schema that Pydantic writes for fields given as a type, or as a type and a default."""
    return {"json_schema": create_model("Record", **fields).model_json_schema()}


def string(pattern: str, format_name: str) -> Any:
    """As Zod writes one: a format of its own naming, spelt out as a pattern."""
    return Annotated[str, Field(json_schema_extra={"format": format_name, "pattern": pattern})]


def outlines_grammar(name: str) -> str:
    return read_from_wheel("outlines==1.3.3", f"outlines/grammars/{name}.lark").decode()


def assorted() -> list[tuple[str, Constraint]]:
    """Each constraint with a prompt that suits it."""
    scores = {"type": "number", "minimum": -1, "maximum": 9.5, "multipleOf": 0.5}
    return [
        ("Describe a pet in JSON.", {"json_schema": Owner.model_json_schema()}),
        ("List three scores.", {"json_schema": {"type": "array", "items": scores, "maxItems": 3}}),
        ("Give a JSON object with one key, the colour of grass.", {"json_object": True}),
        ("When did people land on the Moon?", {"regex": r"[12][0-9]{3}-[01][0-9]-[0-3][0-9]"}),
        ("Say it with symbols.", {"regex": r"(🦀|鱻|é){2} [A-Za-z]{1,8}[.!]"}),
        ("Is the sky blue?", {"choice": ["yes", "no", "no idea", " maybe", "可能"]}),
        ("Write a sum that makes 12.", {"grammar": SUMS}),
        ("Write only a short formula that makes 12.", {"grammar": outlines_grammar("arithmetic")}),
        ("Write a JSON list of two numbers.", {"grammar": outlines_grammar("json")}),
    ]


def printed() -> list[tuple[str, Constraint]]:
    """Constraints whose values a model may write as they are printed, each with a prompt."""
    bill = "Invoice INV-204 of 18 Oct 2024, 3:45 PM: 342 kg for $3,126.29, paid by card 4417."
    slip = "Beleg vom 03.04.25 um 17:05 Uhr: Summe 1.234,50 EUR, bar bezahlt, 15,50 EUR zurück."
    pets = "We saw a Cat, two dogs and another cat."
    int64 = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
    float32 = Annotated[float, Field(ge=-3.4028234663852886e38, le=3.4028234663852886e38)]
    float64 = Annotated[float, Field(ge=-sys.float_info.max, le=sys.float_info.max)]
    payment = Annotated[Card | Cash, Field(discriminator="kind")]
    # Some releases of Pydantic give a Decimal's string a pattern with look-aheads.
    cents = float | string(r"^(?!^[-+.]*$)[+-]?(?=[\d.]{1,9}$)\d*(\.\d{0,2})?$", "decimal")
    span = r"^P(?=\d|T\d)(\d+D)?(T(?=\d)(\d+H)?(\d+M)?)?$"
    records = [
        (f"{bill} Give the date and the total.", record(date=date, total=float)),
        (f"{slip} Give the date, time and total.", record(date=date, time=time, total=Decimal)),
        ("The fee is due on 31 February 2025. Give the date.", record(due=date)),
        (f"{bill} When was it issued?", record(issued=datetime)),
        ("We land on 2025-03-09 at 06:30 +01:00. When?", record(landing=datetime)),
        (f"{bill} Give the weight.", record(weight=Annotated[int, Field(ge=1, le=500)])),
        ("Sales rose by 12.5%. By what share?", record(share=Annotated[float, Field(gt=0, lt=1)])),
        ("The loss was (1.2 million). Give it.", record(loss=Annotated[float32, Field(lt=0)])),
        (f"{slip} Give the total.", record(total=Annotated[float, Field(multiple_of=0.05)])),
        ("The counter reads 9,223,372,036,854,775,808. Give it.", record(counter=int64)),
        ("Give the speed of light and Avogadro's number.", record(speed=int64, number=float64)),
        (f"{bill} Give the total.", record(total=cents)),
        (f"{pets} Which species?", record(species=set[Species])),
        (f"{pets} Name them.", record(names=Annotated[set[str], Field(max_length=3)])),
        ("List 100, 200, 200 and 1,300.", record(numbers=Annotated[set[int], Field(max_length=4)])),
        (f"{pets} Count each species.", record(counts=dict[Species, int])),
        ("Tea is $2.50 and cake $4. Give the prices.", record(prices=dict[str, float])),
        ("Make up an identifier.", record(id=UUID)),
        ("Make up a random identifier.", record(id=UUID4)),
        (f"{bill} How was it paid?", record(payment=payment)),
        (f"{slip} How was it paid?", record(payment=payment)),
        (
            f"{bill} Is it paid? Give any tip and due date.",
            record(paid=bool, tip=(float | None, None), due=(date | None, None)),
        ),
        ("The file /tmp/a.txt says hi. Give its path and content.", record(path=Path, data=bytes)),
        ("The trip takes 2 hours. How long?", record(takes=timedelta)),
        ("The trip takes 2 hours. How long?", record(takes=string(span, "duration"))),
        (f"{bill} Give its number.", record(number=string("^INV.*", "starts_with"))),
        (f"{bill} Give its number.", record(number=string("-", "includes"))),
        ("Give the code of France.", record(code=string("^[^a-z]*$", "uppercase"))),
        ("Call +44 20 7946 0958. Which number?", record(phone=string(r"^\+\d{7,15}$", "e164"))),
        ("Encode hi in base64.", record(data=string(r"^([\w+/]{4})*([\w+/]{3}=)?$", "base64"))),
    ]
    return [(f"{prompt} Answer in JSON.", constraint) for prompt, constraint in records] + [
        (f"{bill} What is the date?", {"json_schema": {"type": "string", "format": "date"}}),
        (f"{bill} What is the time?", {"json_schema": {"type": "string", "format": "time"}}),
        (f"{bill} What is the total?", {"json_schema": {"type": "number"}}),
        (f"{bill} What is the weight?", {"json_schema": {"type": "integer", "maximum": 100}}),
        (f"{bill} Is it paid?", {"json_schema": {"type": "boolean"}}),
        (f"{bill} What is the total?", {"regex": "[0-9.]+"}),
        (f"{bill} What is the total?", {"regex": r"\$[0-9.]+"}),
        (f"{bill} How was it paid?", {"regex": "cash|card|bank transfer"}),
        (f"{pets} Name one species.", record(species=Annotated[str, Field(pattern="^(cat|dog)$")])),
    ]


def loads(text: str) -> Any:
    """JSON with exact numbers. A repeated key, `NaN` and `Infinity` raise a `ValueError`."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return dict(pairs)

    return json.loads(text, parse_float=Decimal, parse_constant=int, object_pairs_hook=unique)


def is_integer(_: Any, value: Any) -> bool:
    return type(value) is int or isinstance(value, Decimal) and value == value.to_integral_value()


def multiple_of(validator: Any, step: Any, value: Any, _: Any) -> Iterator[Exception]:
    # Decimal's own remainder fails beyond 28 digits.
    if validator.is_type(value, "number") and Fraction(value) % Fraction(step):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def unique_items(validator: Any, is_set: bool, value: Any, _: Any) -> Iterator[Exception]:
    # jsonschema compares only neighbours after sorting, and so misses [[1], [true], [1]].
    if is_set and isinstance(value, list):
        for at, item in enumerate(value):
            if validator.evolve(schema={"enum": value[:at]}).is_valid(item):
                yield jsonschema.ValidationError(f"{item} is repeated")


ExactValidator = jsonschema.validators.extend(
    jsonschema.Draft202012Validator,
    {"multipleOf": multiple_of, "uniqueItems": unique_items},
    type_checker=jsonschema.Draft202012Validator.TYPE_CHECKER.redefine("integer", is_integer),
)


@cache
def formats(needs_zone: bool) -> Any:
    standard, checker = ExactValidator.FORMAT_CHECKER, jsonschema.FormatChecker(())
    # Without its optional packages, jsonschema passes any text for these.
    if missing := {"date-time", "duration", "hostname", "uri"} - set(standard.checkers):
        raise ImportError(f"install jsonschema[format] to check {sorted(missing)}")
    checker.checkers.update(standard.checkers)

    def add(name: str, holds: Callable[[str], bool]) -> None:
        checker.checks(name)(lambda value: not isinstance(value, str) or holds(value))

    def with_any_zone(name: str) -> Callable[[str], bool]:
        return lambda text: any(standard.conforms(text + zone, name) for zone in ("", "Z"))

    add("uuid4", lambda text: standard.conforms(text, "uuid") and UUID(text).version == 4)
    if not needs_zone:
        add("time", with_any_zone("time"))
        add("date-time", with_any_zone("date-time"))
    return checker


def as_ecmascript(pattern: str) -> str:
    r"""There `\d` and `\w` are ASCII, `\s` is not, and `$` does not match before a last newline."""
    space = r"[\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]"
    spellings, part = {"$": r"\Z", r"\s": space}, r"\\.|\[(?:\\.|[^\]])*\]|\$"
    return "(?a:" + re.sub(part, lambda found: spellings.get(found[0], found[0]), pattern) + ")"


def schema_validator(schema: Any, needs_zone: bool = True) -> Any:
    """A Draft 2020-12 validator, formats included, for values from `loads`."""

    def adapted(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("pattern"), str):
            node["pattern"] = as_ecmascript(node["pattern"])
        if patterns := node.get("patternProperties"):
            node["patternProperties"] = {as_ecmascript(key): patterns[key] for key in patterns}
        return node

    exact = json.loads(json.dumps(schema), parse_float=Decimal, object_hook=adapted)
    return ExactValidator(exact, format_checker=formats(needs_zone))


def is_valid(constraint: Constraint, text: str, needs_zone: bool = True) -> bool:
    ((kind, value),) = constraint.items()
    try:
        match kind:
            case "json_schema":
                return schema_validator(value, needs_zone).is_valid(loads(text))
            case "json_object":
                return isinstance(json.loads(text), dict)
            case "regex":
                return re.fullmatch(value, text) is not None
            case "choice":
                return text in value
            case _:
                lark.Lark(value).parse(text)
    except (ValueError, lark.UnexpectedInput):
        return False
    return True
