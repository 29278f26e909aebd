"""A model whose prompt ends inside its reasoning, and which is made to write only one letter."""

from typing import Any

from openai import OpenAI, pydantic_function_tool

from forms import Alarm
from tiny_models import THINKER, insisting_on

QUESTION: Any = {"role": "user", "content": "When?"}
BUDGET = 5
REQUEST: dict[str, Any] = {
    "model": THINKER,
    "messages": [QUESTION],
    "temperature": 0,
    "logit_bias": insisting_on("x"),
    "extra_body": {"reasoning_budget": BUDGET},
}


def test_reasoning_is_apart_from_the_content(client: OpenAI) -> None:
    completion = client.chat.completions.create(**REQUEST, max_completion_tokens=20)
    message = completion.choices[0].message
    assert message.reasoning_content == "x" * BUDGET
    assert set(message.content) == {"x"}
    usage = completion.usage
    assert usage.completion_tokens == 20
    assert BUDGET <= usage.completion_tokens_details.reasoning_tokens <= 20 - len(message.content)


def test_streamed_reasoning_comes_before_the_content(client: OpenAI) -> None:
    chunks = client.chat.completions.create(**REQUEST, max_completion_tokens=20, stream=True)
    deltas = [chunk.choices[0].delta for chunk in chunks]
    start = next(index for index, delta in enumerate(deltas) if delta.content)
    reasoning = [getattr(delta, "reasoning_content", None) or "" for delta in deltas]
    assert ("".join(reasoning[:start]), "".join(reasoning[start:])) == ("x" * BUDGET, "")


def test_a_schema_holds_after_the_reasoning(client: OpenAI) -> None:
    whole = client.chat.completions.parse(**REQUEST, response_format=Alarm)
    with client.chat.completions.stream(**REQUEST, response_format=Alarm) as stream:
        streamed = stream.get_final_completion()
    for completion in [whole, streamed]:
        message = completion.choices[0].message
        assert message.reasoning_content == "x" * BUDGET
        assert isinstance(message.parsed, Alarm)


def test_a_message_with_reasoning_and_a_call_can_be_sent_back(client: OpenAI) -> None:
    request = {**REQUEST, "tools": [pydantic_function_tool(Alarm)], "parallel_tool_calls": False}
    message = client.chat.completions.parse(**request, tool_choice="required").choices[0].message
    [call] = message.tool_calls
    assert message.reasoning_content == "x" * BUDGET
    assert isinstance(call.function.parsed_arguments, Alarm)

    result = {"role": "tool", "tool_call_id": call.id, "content": "Set."}
    request |= {"messages": [QUESTION, message, result], "max_completion_tokens": 20}
    assert set(client.chat.completions.create(**request).choices[0].message.content) == {"x"}


def test_reasoning_is_an_item_of_a_response(client: OpenAI) -> None:
    extra = {"reasoning_budget": BUDGET, "logit_bias": insisting_on("x")}
    request: Any = {"model": THINKER, "temperature": 0, "text_format": Alarm, "extra_body": extra}
    whole = client.responses.parse(**request, input=[QUESTION])
    with client.responses.stream(**request, input=[QUESTION, *whole.output, QUESTION]) as stream:
        deltas = [it.delta for it in stream if it.type == "response.reasoning_text.delta"]
        streamed = stream.get_final_response()
    assert "".join(deltas) == "x" * BUDGET
    for response in [whole, streamed]:
        assert [item.type for item in response.output] == ["reasoning", "message"]
        assert [part.text for part in response.output[0].content] == ["x" * BUDGET]
        assert isinstance(response.output_parsed, Alarm)
        assert response.usage.output_tokens_details.reasoning_tokens >= BUDGET
