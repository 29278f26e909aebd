"""The Responses API, held to transformers' answers."""

from itertools import groupby
from typing import Any

import pytest
from openai import OpenAI, pydantic_function_tool

from forms import Alarm, Trip, Weather
from tiny_models import HERMES, PLAIN, case

GREEDY: dict[str, Any] = {"model": PLAIN, "temperature": 0}


def as_input(message: dict[str, Any]) -> Any:
    kind = "output_text" if message["role"] == "assistant" else "input_text"
    parts = [
        {"type": kind, "text": part["text"]}
        if part["type"] == "text"
        else {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
        for part in message["content"]
    ]
    return {"role": message["role"], "content": parts}


def kinds(events: list[Any]) -> list[str]:
    """With each run of deltas as one."""
    return [kind.removeprefix("response.") for kind, _ in groupby(it.type for it in events)]


@pytest.mark.parametrize("name", ["text", "turns", "one_image", "two_images"])
def test_a_response_and_its_usage(client: OpenAI, name: str) -> None:
    expected = case(name)
    items = [as_input(message) for message in expected.messages]
    response = client.responses.create(**GREEDY, input=items, max_output_tokens=8)
    assert (response.output_text, response.model) == (expected.text, PLAIN)
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert (response.usage.input_tokens, response.usage.output_tokens) == (
        expected.prompt_tokens,
        8,
    )
    assert response.usage.total_tokens == expected.prompt_tokens + 8


def test_instructions_are_the_system_message(client: OpenAI) -> None:
    expected = case("turns")
    system, *turns = [{**it, "content": it["content"][0]["text"]} for it in expected.messages]
    response = client.responses.create(
        **GREEDY, instructions=system["content"], input=turns, max_output_tokens=8
    )
    assert (response.output_text, response.instructions) == (expected.text, system["content"])


def test_a_stream_has_its_events_in_order(client: OpenAI) -> None:
    expected = case("text")
    question = expected.messages[0]["content"][0]["text"]
    events = list(
        client.responses.create(**GREEDY, input=question, max_output_tokens=8, stream=True)
    )
    assert kinds(events) == [
        "created",
        "in_progress",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_text.done",
        "content_part.done",
        "output_item.done",
        "incomplete",
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    *_, text_done, part_done, item_done, end = events
    assert "".join(getattr(event, "delta", "") for event in events) == expected.text
    assert {text_done.text, part_done.part.text, end.response.output_text} == {expected.text}
    assert end.response.output == [item_done.item]
    assert {it.item_id for it in events if hasattr(it, "item_id")} == {item_done.item.id}
    assert end.response.id == events[0].response.id


def test_parse_gives_a_nested_type_whole_and_streamed(client: OpenAI) -> None:
    whole = client.responses.parse(**GREEDY, input="Where to?", text_format=Trip)
    with client.responses.stream(**GREEDY, input="Where to?", text_format=Trip) as stream:
        streamed = stream.get_final_response()
    assert isinstance(whole.output_parsed, Trip)
    assert streamed.output_parsed == whole.output_parsed
    assert whole.status == streamed.status == "completed"


@pytest.mark.parametrize("model", [PLAIN, HERMES])
@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
def test_a_functions_round_trip(client: OpenAI, model: str, is_streamed: bool) -> None:
    tools = [pydantic_function_tool(Alarm), pydantic_function_tool(Weather)]
    request: Any = {"model": model, "tools": tools, "temperature": 0}
    question = {"role": "user", "content": "Will it rain?"}
    first = {**request, "input": [question], "tool_choice": {"type": "function", "name": "Weather"}}
    if is_streamed:
        with client.responses.stream(**first) as stream:
            events = list(stream)
            response = stream.get_final_response()
        assert kinds(events)[2:] == [
            "output_item.added",
            "function_call_arguments.delta",
            "function_call_arguments.done",
            "output_item.done",
            "completed",
        ]
        assert events[-4].snapshot == events[-3].arguments == response.output[0].arguments
    else:
        response = client.responses.parse(**first)
    [call] = response.output
    assert (call.type, call.name, response.status) == ("function_call", "Weather", "completed")
    assert isinstance(call.parsed_arguments, Weather)

    def answer(result: str) -> Any:
        returned = {"type": "function_call_output", "call_id": call.call_id, "output": result}
        items = [question, *response.output, returned]
        return client.responses.parse(**request, input=items, text_format=Alarm, tool_choice="none")

    short, long = answer("1"), answer("12345")
    assert isinstance(short.output_parsed, Alarm)
    # A digit is a token, so the result is in the prompt, once.
    assert long.usage.input_tokens - short.usage.input_tokens == 4
