"""Chat completions, held to transformers' answers."""

from typing import Any

import openai
import pytest
from openai import OpenAI

from forms import Trip
from tiny_models import PLAIN, case, picture_part
from tools.checks.server import data_url
from tools.repository import FIXTURES

LOGPROB_TOLERANCE = 1e-3
CASES = ["text", "turns", "one_image", "two_images"]
QUESTION: list[Any] = [{"role": "user", "content": "Where to?"}]


def counts(usage: Any) -> tuple[int, int, int]:
    return usage.prompt_tokens, usage.completion_tokens, usage.total_tokens


@pytest.mark.parametrize("name", CASES)
def test_an_answer_and_its_usage(client: OpenAI, name: str) -> None:
    expected = case(name)
    completion = client.chat.completions.create(**expected.request)
    [choice] = completion.choices
    assert (choice.message.content, choice.finish_reason) == (expected.text, "length")
    assert (completion.model, choice.message.tool_calls, choice.logprobs) == (PLAIN, None, None)
    assert counts(completion.usage) == (expected.prompt_tokens, 8, expected.prompt_tokens + 8)


@pytest.mark.parametrize("name", CASES)
def test_a_stream_and_its_usage(client: OpenAI, name: str) -> None:
    expected = case(name)
    *chunks, last = client.chat.completions.create(
        **expected.request, stream=True, stream_options={"include_usage": True}
    )
    choices = [choice for chunk in chunks for choice in chunk.choices]
    pieces = [choice.delta.content for choice in choices if choice.delta.content]
    assert "".join(pieces) == expected.text
    assert len(pieces) > 1
    assert [choice.delta.role for choice in choices] == ["assistant"] + [None] * (len(choices) - 1)
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["length"]
    assert {(chunk.id, chunk.usage) for chunk in chunks} == {(last.id, None)}
    assert last.choices == []
    assert counts(last.usage) == (expected.prompt_tokens, 8, expected.prompt_tokens + 8)


def test_a_stream_has_no_chunk_of_usage_unless_asked(client: OpenAI) -> None:
    chunks = client.chat.completions.create(**case("text").request, stream=True)
    assert {(len(chunk.choices), chunk.usage) for chunk in chunks} == {(1, None)}


def complete(client: OpenAI, is_streamed: bool, **request: Any) -> Any:
    """A stream goes through the client's own accumulator."""
    if not is_streamed:
        return client.chat.completions.create(**request)
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        # The final completion is an exception for an answer that a limit has cut.
        return stream.until_done().current_completion_snapshot


either_way = pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])


@either_way
def test_logprobs(client: OpenAI, is_streamed: bool) -> None:
    expected = case("turns")
    completion = complete(client, is_streamed, **expected.request, logprobs=True, top_logprobs=2)
    tokens = completion.choices[0].logprobs.content
    assert [it.logprob for it in tokens] == pytest.approx(expected.logprobs, abs=LOGPROB_TOLERANCE)
    assert b"".join(bytes(it.bytes) for it in tokens).decode(errors="replace") == expected.text
    for token, gap in zip(tokens, expected.gaps, strict=True):
        first, second = token.top_logprobs
        assert (first.token, first.bytes) == (token.token, token.bytes)
        assert first.logprob - second.logprob == pytest.approx(gap, abs=LOGPROB_TOLERANCE)


@either_way
def test_n_greedy_choices_count_the_prompt_once(client: OpenAI, is_streamed: bool) -> None:
    expected = case("one_image")
    completion = complete(client, is_streamed, **expected.request, n=3)
    assert [(it.index, it.message.role, it.message.content) for it in completion.choices] == [
        (index, "assistant", expected.text) for index in range(3)
    ]
    assert counts(completion.usage) == (expected.prompt_tokens, 24, expected.prompt_tokens + 24)


def test_n_sampled_choices_differ_and_a_seed_repeats_them(client: OpenAI) -> None:
    request = {**case("text").request, "temperature": 1, "seed": 7, "n": 3}
    whole, streamed = (
        [choice.message.content for choice in complete(client, is_streamed, **request).choices]
        for is_streamed in [False, True]
    )
    assert len(set(whole)) == 3
    assert streamed == whole


@either_way
def test_a_stop_string(client: OpenAI, is_streamed: bool) -> None:
    expected = case("turns")
    [choice] = complete(client, is_streamed, **expected.request, stop="torn").choices
    assert (choice.message.content, choice.finish_reason) == (
        expected.text.split("torn")[0],
        "stop",
    )


def test_a_developer_is_the_system(client: OpenAI) -> None:
    expected = case("turns")
    expected.messages[0]["role"] = "developer"
    completion = client.chat.completions.create(**expected.request)
    assert completion.choices[0].message.content == expected.text


def test_a_picture_after_its_question_is_put_first(client: OpenAI) -> None:
    expected = case("one_image")
    expected.messages[0]["content"].reverse()
    [choice] = complete(client, False, **expected.request, logprobs=True).choices
    logprobs = [token.logprob for token in choice.logprobs.content]
    assert logprobs == pytest.approx(expected.logprobs, abs=LOGPROB_TOLERANCE)


def test_a_scanned_pdf_is_seen_as_its_picture(client: OpenAI) -> None:
    def logprobs(part: dict[str, Any]) -> list[float]:
        request = case("one_image").request
        request["messages"][0]["content"][0] = part
        [choice] = complete(client, False, **request, logprobs=True).choices
        return [token.logprob for token in choice.logprobs.content]

    folder = FIXTURES / "pdfs"
    file = {"filename": "scan.pdf", "file_data": data_url(folder / "scan-one-page.pdf")}
    seen = pytest.approx(logprobs({"type": "file", "file": file}), abs=LOGPROB_TOLERANCE)
    assert logprobs(picture_part(folder / "paper.png")) == seen
    assert logprobs(picture_part(folder / "fax.png")) != seen


def test_parse_gives_a_nested_type_whole_and_streamed(client: OpenAI) -> None:
    request: Any = {"model": PLAIN, "messages": QUESTION, "response_format": Trip, "temperature": 0}
    [whole] = client.chat.completions.parse(**request).choices
    with client.chat.completions.stream(**request) as stream:
        [streamed] = stream.get_final_completion().choices
    assert isinstance(whole.message.parsed, Trip)
    assert (streamed.message.parsed, streamed.finish_reason) == (whole.message.parsed, "stop")


def test_parse_knows_that_a_limit_cut_the_answer(client: OpenAI) -> None:
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(
            model=PLAIN, messages=QUESTION, response_format=Trip, max_completion_tokens=3
        )
