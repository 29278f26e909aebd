"""Holds what the server sends to three published descriptions of the protocol.

They are OpenAI's OpenAPI document and that of Open Responses, both as llm-comply carries them, and
the types of the `openai` package, which are generated from a later version of the first.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

import httpx2
from jsonschema import Draft202012Validator
from openai.pagination import SyncPage
from openai.types import ErrorObject, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, Field, TypeAdapter, ValidationError


def with_nulls(schema: Any) -> Any:
    """Spells OpenAPI 3.0's `nullable` as JSON Schema does."""
    if isinstance(schema, list):
        return [with_nulls(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {key: with_nulls(value) for key, value in schema.items() if key != "nullable"}
    return {"if": {"type": "null"}, "else": rest} if schema.get("nullable") else rest


class Document:
    def __init__(self, file: str) -> None:
        document = json.loads(files("llm_comply.specs").joinpath(file).read_bytes())
        self.name = "{title} {version}".format(**document["info"])
        self.schemas = with_nulls(document["components"]["schemas"])
        self.events = {
            schema["properties"]["type"]["enum"][0]: name
            for name, schema in self.schemas.items()
            if name.startswith("Response") and name.endswith("Event") and "properties" in schema
        }

    def faults(self, name: str, body: Any) -> list[str]:
        schema = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": self.schemas}}
        errors = Draft202012Validator(schema).iter_errors(body)
        return [f"{self.name}: {error.json_path}: {error.message}" for error in errors]


OPENAI = Document("openai_chat.json")
OPEN_RESPONSES = Document("openresponses.json")

# No body could satisfy both documents in these two places. OpenAI's has no null for the usage of an
# unfinished response, though its own example of `response.created` does.
_response = OPENAI.schemas["Response"]["allOf"][-1]["properties"]
_response["usage"] = with_nulls({**_response["usage"], "nullable": True})
# And Open Responses allows nothing but null for the schema that a response repeats.
OPEN_RESPONSES.schemas["JsonSchemaResponseFormat"]["properties"]["schema"] = {"type": "object"}


AnyEvent = Annotated[ResponseStreamEvent, Field(discriminator="type")]


class ErrorBody(BaseModel):
    error: ErrorObject


@dataclass(frozen=True)
class Shape:
    """A kind of body: its type in the package, and its name in each document that has it."""

    package: Any
    openai: str | None
    open_responses: str | None = None

    def faults(self, body: Any) -> list[str]:
        names = [(OPENAI, self.openai), (OPEN_RESPONSES, self.open_responses)]
        found = [fault for it, name in names if name for fault in it.faults(name, body)]
        try:
            adapter(self.package).validate_python(body, strict=True)
        except ValidationError as error:
            found += [f"openai's types: {it['loc']}: {it['msg']}" for it in error.errors()]
        return found


@cache
def adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


ERROR = Shape(ErrorBody, "ErrorResponse")
CHUNK = Shape(ChatCompletionChunk, "CreateChatCompletionStreamResponse")
MODEL = Shape(Model, "Model")
BY_PATH = {
    "/v1/chat/completions": Shape(ChatCompletion, "CreateChatCompletionResponse"),
    "/v1/responses": Shape(Response, "Response", "ResponseResource"),
    "/v1/models": Shape(SyncPage[Model], "ListModelsResponse"),
}


def event_shape(event: Any) -> Shape:
    kind = event["type"]
    # Parts of reasoning, and their own events, are younger than OpenAI's document.
    is_younger = event.get("part", {}).get("type") == "reasoning_text"
    openai = None if is_younger else OPENAI.events.get(kind)
    return Shape(AnyEvent, openai, OPEN_RESPONSES.events.get(kind))


def events(stream: str) -> list[dict[str, str]]:
    """The fields of each server-sent event, comments aside."""
    blocks = [block.split("\n") for block in stream.split("\n\n")]
    fields = [[line.split(": ", 1) for line in lines if line[:1].isalpha()] for lines in blocks]
    return [dict(event) for event in fields if event]


def chat_stream_faults(stream: str) -> list[str]:
    *chunks, last = [event["data"] for event in events(stream)]
    found = [fault for chunk in chunks for fault in CHUNK.faults(json.loads(chunk))]
    return found if last == "[DONE]" else [*found, "the stream does not end in [DONE]"]


def response_stream_faults(stream: str) -> list[str]:
    found = []
    for event in events(stream):
        if event["data"] == "[DONE]":
            continue
        body = json.loads(event["data"])
        found += event_shape(body).faults(body)
        if event.get("event") != body["type"]:
            found.append(f"the event {event.get('event')} has the type {body['type']}")
    return found


def faults(response: httpx2.Response) -> list[str]:
    response.read()
    path, kind = response.request.url.path, response.headers.get("content-type", "")
    if kind.startswith("text/event-stream"):
        is_chat = path == "/v1/chat/completions"
        return (chat_stream_faults if is_chat else response_stream_faults)(response.text)
    if not kind.startswith("application/json"):
        return [f"the content type is {kind!r}"]
    if response.is_error:
        return ERROR.faults(response.json())
    return (MODEL if path.startswith("/v1/models/") else BY_PATH[path]).faults(response.json())
