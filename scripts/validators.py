"""Assorted constraints, and validators for them that share no code with ocelli."""

import json
import re
from enum import StrEnum
from typing import Any

import jsonschema
import lark
from pydantic import BaseModel, ConfigDict, Field

from fetch_vocabularies import read_from_wheel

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


def is_valid(constraint: Constraint, text: str) -> bool:
    ((kind, value),) = constraint.items()
    try:
        match kind:
            case "json_schema":
                jsonschema.validate(json.loads(text), value)
            case "json_object":
                return isinstance(json.loads(text), dict)
            case "regex":
                return re.fullmatch(value, text) is not None
            case "choice":
                return text in value
            case _:
                lark.Lark(value).parse(text)
    except (json.JSONDecodeError, jsonschema.ValidationError, lark.UnexpectedInput):
        return False
    return True
