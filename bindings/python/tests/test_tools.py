"""Tools and reasoning."""

import datetime
import enum
import functools
import json
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest

import ocelli
from ocelli._results import read_answer
from ocelli._tools import offered
from support import RECEIPT

# The model wants nothing but "a", so it thinks "aaaa", and then writes what it must.
THINKING: Any = {"logit_bias": {67: 100}, "reasoning_budget": 4}
LITRES = Decimal("1.1")


class Colour(enum.Enum):
    RED = "red"


def paint(colour: Colour, litres: Annotated[Decimal, {"const": LITRES}]) -> str:
    """Paints the wall."""
    return f"{litres} litres of {colour.name}"


@dataclass
class Paint:
    colour: Colour


class PaintModel(pydantic.BaseModel):
    """Paints."""

    colour: Literal["red"]


def test_a_call_runs_and_its_result_goes_back(thinker: ocelli.Model) -> None:
    options = THINKING | {"tools": [paint]}
    with thinker.session(keep_history=True) as session:
        answer = session.generate("Well?", tool_choice="paint", **options)
        (call,) = answer.tool_calls
        assert (answer.reasoning, answer.text, call.name) == ("aaaa", "", "paint")
        assert call.arguments == {"colour": "red", "litres": 1.1}
        assert call.value == {"colour": Colour.RED, "litres": LITRES}
        assert pickle.loads(pickle.dumps(answer)).tool_calls[0].run() == f"{LITRES} litres of RED"
        result = call.result(call.run())
        last = session.generate([result], regex="Done", **options)
    assert (last.text, last.usage.cached_tokens > 0) == ("Done", True)
    whole: Any = [{"role": "user", "content": "Well?"}, answer, result]
    assert thinker.count_tokens(whole, regex="Done", **options) == last.usage.prompt_tokens


@pytest.mark.parametrize(
    ("tool", "value"),
    [
        (Paint, Paint(Colour.RED)),
        (PaintModel, PaintModel(colour="red")),
        (ocelli.Tool("paint", parameters=Paint), Paint(Colour.RED)),
        (
            {
                "type": "function",
                "function": {"name": "f", "parameters": ocelli.json_schema(Paint)},
            },
            {"colour": "red"},
        ),
    ],
)
def test_deltas_have_the_reasoning_and_typed_calls(
    thinker: ocelli.Model, tool: Any, value: Any
) -> None:
    stream = thinker.stream(
        "Well?", tools=[tool], tool_choice="required", parallel_tool_calls=False, **THINKING
    )
    deltas = list(stream.deltas())
    calls = [call for delta in deltas for call in delta.tool_calls]
    assert "".join(delta.reasoning for delta in deltas) == "aaaa"
    assert calls == stream.answer.tool_calls
    assert [call.value for call in calls] == [value]
    with pytest.raises(ocelli.InvalidArgumentError, match="no function"):
        calls[0].run()


def test_arguments_keep_all_their_digits() -> None:
    digits = "1.000000000000000000010"
    written = '{"colour": "red", "litres": ' + digits + "}"
    call = '{"id": "1", "name": "paint", "arguments": ' + written + "}"
    timings = dict.fromkeys(ocelli.Timings.__annotations__, 0)
    usage = dict.fromkeys(ocelli.Usage.__annotations__, 0)
    rest = {"text": "", "token_ids": [], "warnings": [], "usage": usage, "timings": timings}
    text = '{"tool_calls": [' + call + "], " + json.dumps(rest)[1:]
    answer = read_answer(text, None, offered([paint])[1])
    assert answer.tool_calls[0].run() == f"{digits} litres of RED"
    assert answer.to_message()["tool_calls"][0]["function"]["arguments"] == written


def test_what_the_model_is_shown() -> None:
    def find(database: object, city: Annotated[str, "Its name"], days: int = 1) -> None:
        """Finds the weather."""

    tools = json.loads(offered([functools.partial(find, database=None), Paint, PaintModel])[0])
    assert [(tool["name"], tool.get("description")) for tool in tools] == [
        ("find", "Finds the weather."),
        ("Paint", None),
        ("PaintModel", "Paints."),
    ]
    assert tools[0]["parameters"] == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name"},
            "days": {"type": "integer"},
        },
        "required": ["city"],
        "additionalProperties": False,
    }


def test_a_result_may_be_any_value() -> None:
    call = ocelli.ToolCall("1", "f", "{}")
    value = {"day": datetime.date(2024, 10, 18), "paint": Paint(Colour.RED)}
    assert call.result(value)["content"] == '{"day": "2024-10-18", "paint": {"colour": "red"}}'
    assert call.result(RECEIPT) == {"role": "tool", "tool_call_id": "1", "content": [RECEIPT]}


def test_a_table_is_not_cut_to_its_headings() -> None:
    class Headings:
        def __iter__(self) -> Iterator[str]:
            return iter(["city"])

    class Table(Headings):
        """As pandas' DataFrame, which is no Mapping."""

        def keys(self) -> list[str]:
            return list(self)

        def items(self) -> list[tuple[str, Any]]:
            return [("city", {0: "Oslo"})]

    call = ocelli.ToolCall("1", "f", "{}")
    assert call.result(Table())["content"] == '{"city": {"0": "Oslo"}}'
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert call.result(database.execute("select 3 as days"))["content"] == '[{"days": 3}]'
    with pytest.raises(ocelli.InvalidArgumentError, match="holds a Headings"):
        call.result(Headings())


@pytest.mark.parametrize(
    ("tools", "words"),
    [([lambda: 0], "<lambda>"), ([lambda *rest: 0], r"\*rest"), (paint, "list"), ([7], "tool")],
)
def test_a_bad_tool_is_named(llama: ocelli.Model, tools: Any, words: str) -> None:
    with pytest.raises(ocelli.InvalidArgumentError, match=words):
        llama.generate("Hm?", tools=tools)
