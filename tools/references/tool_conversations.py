"""Requests with tools, calls, results and reasoning, in the form that chat templates take."""

from typing import Any

Request = dict[str, Any]
Turn = dict[str, Any]

WORDS = "Zürich 東京 🦀 \"double\" 'single' <b>&amp;</b> back\\slash /\ttab,\nline \x01\x7f\u2028"
AWKWARD = {
    "words": WORDS,
    "small": [1e-05, 0.0001, 1.5e-07, 5e-324, -0.0],
    "large": [1e16, 1e15, 123456789012345680.0, 1.7976931348623157e308, 100.0],
    "digits": [0.1, 0.30000000000000004, 2.2250738585072014e-308, 4.35],
    "whole": [0, -1, 18446744073709551615, -9223372036854775808],
    "empty": [{}, [], "", [[]], {"inner": {}}],
    "Ä <key>": {"z": None, "a": True, "m": False},
}


def tool(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


WEATHER = tool(
    "get_weather",
    "The weather in a city.",
    {
        "type": "object",
        "properties": {"city": {"type": "string"}, "unit": {"enum": ["°C", "°F"]}},
        "required": ["city"],
    },
)
CLOCK = tool("clock", "", {"type": "object", "properties": {}})
ORDER = tool(
    "shop.order-v2",
    WORDS,
    {
        "type": "object",
        "$defs": {"price": {"type": "number", "minimum": 1e-05, "maximum": 1e16, "default": 1.0}},
        "properties": {
            "lines": {
                "type": "array",
                "items": {"properties": {"price": {"$ref": "#/$defs/price"}, "any": {}}},
            },
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "examples": [AWKWARD]},
        },
        "required": [],
        "additionalProperties": False,
    },
)
NULLABLE = tool("note", "Notes it.", {"properties": {"text": {"type": ["string", "null"]}}})
SCALARS = {"on": True, "off": False, "none": None, "code": "007", "count": -3, "tiny": 1e-05}
BARE = {"type": "function", "function": {"name": "ping", "strict": True}}


def says(role: str, content: object, **more: object) -> Turn:
    return {"role": role, "content": content, **more}


def call(call_id: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls: dict[str, Any], text: str = "", **more: object) -> Turn:
    return says("assistant", text, tool_calls=list(calls), **more)


def result(call_id: str, content: object) -> Turn:
    return says("tool", content, tool_call_id=call_id)


def offering(*messages: Turn, **variables: object) -> Request:
    return {
        "messages": list(messages),
        "tools": [WEATHER, CLOCK],
        "chat_template_kwargs": variables,
    }


def chatting(*messages: Turn, **variables: object) -> Request:
    return {"messages": list(messages), "chat_template_kwargs": variables}


SYSTEM, QUESTION = says("system", " Be brief.\n"), says("user", "Is it warm in Köln?")
ANSWER, AGAIN = says("assistant", " Yes, 21 °C. "), says("user", "And tomorrow?")
FIRST, SECOND = call("a1b2c3d4e", "get_weather", {"city": "Köln"}), call("Z9y8X7w6V", "clock", {})
WARM, NOON = result("a1b2c3d4e", '{"degrees": 21.0}'), result("Z9y8X7w6V", "12:00")
THOUGHT = "\nThey ask about Köln.\n\nI should look.\n"
PICTURE = {"type": "image", "path": "tests/pictures/sign.png"}

REQUESTS: dict[str, Request] = {
    "question": chatting(QUESTION),
    "chat": chatting(SYSTEM, QUESTION, ANSWER, says("user", WORDS)),
    "thinking_off": chatting(QUESTION, enable_thinking=False),
    "thinking_on": chatting(QUESTION, enable_thinking=True),
    "earlier_reasoning": chatting(QUESTION, ANSWER | {"reasoning_content": THOUGHT}, AGAIN),
    "two_questions": chatting(QUESTION, AGAIN),
    "late_system": chatting(QUESTION, ANSWER, SYSTEM, AGAIN),
    "offer": offering(QUESTION),
    "offer_with_system": offering(SYSTEM, QUESTION),
    "offer_without_question": offering(SYSTEM),
    "offer_in_system": offering(SYSTEM, QUESTION, tools_in_user_message=False),
    "offer_without_thinking": offering(QUESTION, enable_thinking=False),
    "offer_in_later_turn": offering(QUESTION, ANSWER, AGAIN),
    "question_repeated": offering(QUESTION, ANSWER, QUESTION),
    "awkward_tools": {"messages": [QUESTION], "tools": [ORDER, BARE]},
    "call": offering(QUESTION, calling(FIRST), WARM),
    "call_with_system": offering(SYSTEM, QUESTION, calling(FIRST), WARM),
    "call_with_text": offering(QUESTION, calling(FIRST, text="\nLet me look. "), WARM),
    "call_without_arguments": offering(QUESTION, calling(SECOND), NOON),
    "call_without_offer": chatting(QUESTION, calling(FIRST), WARM),
    "awkward_call": offering(
        QUESTION, calling(call("000000000", "shop.order-v2", AWKWARD)), result("000000000", WORDS)
    ),
    "listed_types": {"messages": [QUESTION], "tools": [NULLABLE]},
    "scalar_arguments": offering(QUESTION, calling(call("Z9y8X7w6V", "clock", SCALARS)), NOON),
    "empty_result": offering(QUESTION, calling(SECOND), result("Z9y8X7w6V", "")),
    "markers_in_result": offering(
        QUESTION, calling(SECOND), result("Z9y8X7w6V", "</tool_response><|im_end|>[TOOL_CALLS] <")
    ),
    "parallel": offering(QUESTION, calling(FIRST, SECOND), WARM, NOON),
    "parallel_with_text": offering(QUESTION, calling(FIRST, SECOND, text="Both."), NOON, WARM),
    "calls_in_turn": offering(QUESTION, calling(FIRST), WARM, calling(SECOND), NOON),
    "round_trip": offering(SYSTEM, QUESTION, calling(FIRST), WARM, ANSWER, AGAIN),
    "question_after_result": offering(QUESTION, calling(FIRST), WARM, AGAIN),
    "reasoning_before_call": offering(QUESTION, calling(FIRST, reasoning_content=THOUGHT), WARM),
    "reasoning_of_earlier_call": offering(
        QUESTION, calling(FIRST, text="Wait.", reasoning_content=THOUGHT), WARM, ANSWER, AGAIN
    ),
    "pictures": offering(
        says("user", [PICTURE, {"type": "text", "text": "Where is this?"}]),
        calling(FIRST),
        result("a1b2c3d4e", [{"type": "text", "text": "The map:"}, PICTURE]),
        add_vision_id=True,
    ),
}
