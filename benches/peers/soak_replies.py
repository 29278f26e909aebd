"""Brings the server's answers and the command line's to one form, in which they must be equal."""

import json
from dataclasses import dataclass, field

from processes import Failure
from soak_questions import CHAT, EXTRACT, Json, Question


@dataclass
class Choice:
    text: str = ""
    # Each with its name and arguments. Their ids are random.
    calls: list[tuple[str, object]] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    finish_reason: str | None = None


@dataclass
class Reply:
    choices: list[Choice]
    prompt_tokens: int
    completion_tokens: int


# An extraction is its value and its fields, with their confidences.
Outcome = Reply | Json


def of_extraction(extraction: Json) -> Json:
    return {key: extraction[key] for key in ("value", "fields")}


def of_batch(results: list[Json]) -> Reply:
    choices = []
    for result in results:
        calls = [(call["name"], call["arguments"]) for call in result.get("tool_calls", [])]
        logprobs = [token["logprob"] for token in result.get("logprobs") or []]
        reason = result["finish_reason"]
        reason = "tool_calls" if calls and reason == "stop" else reason
        choices.append(Choice(result["text"], calls, logprobs, reason))
    tokens = sum(result["usage"]["completion_tokens"] for result in results)
    return Reply(choices, results[0]["usage"]["prompt_tokens"], tokens)


def of_chat(chunks: list[Json]) -> Reply:
    """A whole completion is like a stream of one chunk."""
    choices: dict[int, Choice] = {}
    for part in (part for chunk in chunks for part in chunk["choices"]):
        choice = choices.setdefault(part["index"], Choice())
        gained = part.get("message") or part["delta"]
        choice.text += gained.get("content") or ""
        functions = [call["function"] for call in gained.get("tool_calls", [])]
        choice.calls += [(called["name"], json.loads(called["arguments"])) for called in functions]
        if part["logprobs"]:
            choice.logprobs += [token["logprob"] for token in part["logprobs"]["content"]]
        choice.finish_reason = part["finish_reason"]
    usage, ordered = chunks[-1]["usage"], [choices[index] for index in range(len(choices))]
    return Reply(ordered, usage["prompt_tokens"], usage["completion_tokens"])


def of_response(response: Json) -> Reply:
    text = "".join(part["text"] for item in response["output"] for part in item["content"])
    reason = {"completed": "stop", "incomplete": "length"}[response["status"]]
    usage = response["usage"]
    return Reply([Choice(text, [], [], reason)], usage["input_tokens"], usage["output_tokens"])


def of_server(question: Question, body: bytes) -> Outcome:
    if not question.streamed:
        whole = json.loads(body)
        if question.route == EXTRACT:
            return of_extraction(whole)
        return of_chat([whole]) if question.route == CHAT else of_response(whole)
    data = [
        line.removeprefix(b"data: ") for line in body.splitlines() if line.startswith(b"data: ")
    ]
    if question.route == CHAT:
        if data.pop() != b"[DONE]":
            raise Failure(f"the stream broke off: {body[-500:]!r}")
        return of_chat([json.loads(chunk) for chunk in data])
    events = [json.loads(event) for event in data]
    reply = of_response(events[-1]["response"])
    pieces = [event["delta"] for event in events if event["type"] == "response.output_text.delta"]
    if "".join(pieces) != reply.choices[0].text:
        raise Failure(f"the pieces {pieces} are not those of {reply.choices[0].text!r}")
    return reply
