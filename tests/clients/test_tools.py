"""Tool calls in chat completions, with a template that has a format for them and one without."""

from typing import Any

import pytest
from openai import OpenAI, pydantic_function_tool

from forms import Alarm, Weather
from tiny_models import HERMES, PLAIN, insisting_on

TOOLS = [pydantic_function_tool(Weather), pydantic_function_tool(Alarm)]
QUESTION: Any = {"role": "user", "content": "Will it rain?"}

either_format = pytest.mark.parametrize("model", [PLAIN, HERMES])


def named(name: str) -> Any:
    return {"type": "function", "function": {"name": name}}


def call_by(way: str, client: OpenAI, **request: Any) -> Any:
    if way != "stream":
        return getattr(client.chat.completions, way)(**request).choices[0]
    with client.chat.completions.stream(**request) as stream:
        return stream.get_final_completion().choices[0]


@pytest.mark.parametrize("way", ["create", "parse", "stream"])
@either_format
def test_a_round_trip(client: OpenAI, model: str, way: str) -> None:
    request: Any = {"model": model, "tools": TOOLS, "temperature": 0}
    choice = call_by(way, client, **request, messages=[QUESTION], tool_choice=named("Weather"))
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content or None) == ("tool_calls", None)
    assert (call.type, call.function.name) == ("function", "Weather")
    arguments = Weather.model_validate_json(call.function.arguments)
    assert way == "create" or call.function.parsed_arguments == arguments

    def answer(result: str) -> Any:
        # The client's own message goes back as it is, with whatever the client has added to it.
        returned = {"role": "tool", "tool_call_id": call.id, "content": result}
        return client.chat.completions.create(
            **request,
            messages=[QUESTION, choice.message, returned],
            logit_bias=insisting_on("a"),
            max_completion_tokens=3,
        )

    short, long = answer("1"), answer("12345")
    assert (short.choices[0].message.content, short.choices[0].message.tool_calls) == ("aaa", None)
    # A digit is a token, so the result is in the prompt, once.
    assert long.usage.prompt_tokens - short.usage.prompt_tokens == 4


@either_format
def test_a_streamed_call_is_the_whole_one(client: OpenAI, model: str) -> None:
    request: Any = {"model": model, "messages": [QUESTION], "tools": TOOLS, "temperature": 0}
    request |= {"tool_choice": "required", "parallel_tool_calls": False}
    [whole] = call_by("parse", client, **request).message.tool_calls
    [streamed] = call_by("stream", client, **request).message.tool_calls
    assert isinstance(whole.function.parsed_arguments, Weather | Alarm)
    assert streamed.function == whole.function


@either_format
def test_a_repeated_call_has_a_new_id(client: OpenAI, model: str) -> None:
    request: Any = {"model": model, "tools": TOOLS, "tool_choice": named("Alarm"), "temperature": 0}
    first = call_by("create", client, **request, messages=[QUESTION]).message
    result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "Try again."}
    second = call_by("create", client, **request, messages=[QUESTION, first, result]).message
    assert second.tool_calls[0].id != first.tool_calls[0].id


@pytest.mark.parametrize("way", ["parse", "stream"])
@either_format
def test_each_tool_can_be_named(client: OpenAI, model: str, way: str) -> None:
    choice = call_by(
        way, client, model=model, messages=[QUESTION], tools=TOOLS, tool_choice=named("Alarm")
    )
    [call] = choice.message.tool_calls
    assert isinstance(call.function.parsed_arguments, Alarm)


@either_format
def test_tool_choice_none_gives_text(client: OpenAI, model: str) -> None:
    request: Any = {"model": model, "messages": [QUESTION], "temperature": 0, "max_tokens": 8}
    without = call_by("create", client, **request).message
    forbidden = call_by("create", client, **request, tools=TOOLS, tool_choice="none").message
    assert without.content
    assert (forbidden.content, forbidden.tool_calls) == (without.content, None)


def test_parallel_calls_are_streamed_apart_and_answered_together(client: OpenAI) -> None:
    # With a strict tool, the client would raise for the limit that ends this answer.
    function = {"name": "Alarm", "parameters": Alarm.model_json_schema()}
    tools = [{"type": "function", "function": function}]
    request: Any = {"model": HERMES, "tools": tools, "temperature": 0}
    # It calls again and again, until the limit.
    eager = {"messages": [QUESTION], "logit_bias": insisting_on("<tool_call>"), "max_tokens": 200}
    whole = client.chat.completions.create(**request, **eager).choices[0].message
    with client.chat.completions.stream(**request, **eager) as stream:
        streamed = stream.until_done().current_completion_snapshot.choices[0].message
    calls = streamed.tool_calls
    assert len({call.id for call in calls}) == len(calls) > 1
    assert [Alarm.model_validate_json(call.function.arguments) for call in calls] == [
        Alarm.model_validate_json(call.function.arguments) for call in whole.tool_calls
    ]

    results = [{"role": "tool", "tool_call_id": call.id, "content": "Set."} for call in calls]
    completion = client.chat.completions.create(
        **request,
        messages=[QUESTION, streamed, *results],
        logit_bias=insisting_on("a"),
        max_tokens=3,
    )
    assert completion.choices[0].message.content == "aaa"
