"""A loaded model, and its sessions."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Mapping, Sequence
from ctypes import byref, c_size_t
from typing import TYPE_CHECKING, Any

from ._errors import InvalidArgumentError
from ._generation import Generation
from ._generator import Generator
from ._header import EmbeddingsView
from ._image import Picture, Pictures, listed, origin
from ._jobs import Job, Turn
from ._loading import ModelName, ModelOptions, loading_job
from ._messages import Message, Prompt, is_conversation
from ._native import Handle, call, read, read_text, text
from ._request import Request, RequestOptions
from ._results import Embeddings, Extraction, read_extraction
from ._schema import Schema, T
from ._video import Clips, Video, clip_origin

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Model(Generator):
    """A model from a folder, a GGUF file or the hub. Any number of threads may use it at once."""

    def __init__(self, name: ModelName, **options: Unpack[ModelOptions]) -> None:
        self._loading(name, options).run()

    @classmethod
    async def aload(cls, name: ModelName, **options: Unpack[ModelOptions]) -> Self:
        """As the constructor, without blocking the event loop."""
        model = cls.__new__(cls)
        await model._loading(name, options).run_async()
        return model

    def _loading(self, name: ModelName, options: Mapping[str, Any]) -> Job[Handle]:
        spelt = text(name)
        self.name = os.fspath(name)
        self._handle = model = Handle("model")
        return loading_job(options, lambda made: model.make("model_load", *spelt, made), model)

    def __repr__(self) -> str:
        return f"ocelli.Model({self.name!r})"

    @property
    def info(self) -> dict[str, Any]:
        """The family, context length and stop tokens, and the engine and device of each stage."""
        members: dict[str, Any] = json.loads(read_text("model_info", self._handle))
        return members

    def session(self, *, keep_history: bool = False) -> Session:
        """A conversation's KV cache. With `keep_history`, a request gives only its new turns."""
        return Session(self, keep_history=keep_history)

    def extract(
        self,
        schema: Schema[T],
        document: Pictures | Video | Sequence[Picture | Video] | Sequence[Message] | None,
        *,
        prompt: str | None = None,
        **options: Unpack[RequestOptions],
    ) -> Extraction[T]:
        """Reads a schema's values from pictures, a PDF or a `Video`, field by field.

        `prompt` is an instruction for every field. With no document, it is the text to read.
        """
        return self._extracting(schema, document, prompt, options).run()

    async def aextract(
        self,
        schema: Schema[T],
        document: Pictures | Video | Sequence[Picture | Video] | Sequence[Message] | None,
        *,
        prompt: str | None = None,
        **options: Unpack[RequestOptions],
    ) -> Extraction[T]:
        """As `extract`. Cancelling the task cancels the extraction."""
        return await self._extracting(schema, document, prompt, options).run_async()

    def count_tokens(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        schema: Schema[Any] | None = None,
        **options: Unpack[RequestOptions],
    ) -> int:
        """How many tokens the prompt would have, without running anything."""
        request = Request(prompt, images, videos, schema, options)

        def work() -> int:
            return read("model_count_tokens", c_size_t, self._handle, *request.handles())

        return Job(work, request.cancel.trigger).run()

    def embed(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        **options: Unpack[RequestOptions],
    ) -> Embeddings:
        """Encodes the pictures and embeds the prompt, for a decoder of your own."""
        return self._embedding(Request(prompt, images, videos, None, options)).run()

    async def aembed(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        **options: Unpack[RequestOptions],
    ) -> Embeddings:
        """As `embed`."""
        return await self._embedding(Request(prompt, images, videos, None, options)).run_async()

    def _extracting(
        self, schema: Schema[T], document: Any, prompt: str | None, options: Mapping[str, Any]
    ) -> Job[Extraction[T]]:
        if is_conversation(document):
            if prompt is not None:
                raise InvalidArgumentError("the document is messages; put the prompt in the last")
            request, source = Request(document, None, None, schema, options), {}
        else:
            shown = listed(document)
            clips = [each for each in shown if isinstance(each, Video)]
            pictures = [each for each in shown if not isinstance(each, Video)]
            request = Request([] if prompt is None else prompt, pictures, clips, schema, options)
            origin_of = clip_origin if clips else origin
            source = origin_of(shown[0]) if len(shown) == 1 else {}

        def work() -> Extraction[T]:
            with Handle("extraction") as made:
                made.make("model_extract", self._handle, *request.handles())
                whole = read_text("extraction_json", made)
                return read_extraction(whole, read_text("extraction_value", made), schema, source)

        return Job(work, request.cancel.trigger)

    def _embedding(self, request: Request[Any]) -> Job[Embeddings]:
        def work() -> Embeddings:
            view = EmbeddingsView()
            with Handle("embeddings") as made:
                made.make("model_embed", self._handle, *request.handles())
                call("embeddings_read", made, byref(view))
                return Embeddings(
                    view.token_ids[: view.tokens],
                    _matrix(view.values, "f", view.tokens, view.width),
                    _matrix(view.positions, "q", view.tokens, view.axes),
                )

        return Job(work, request.cancel.trigger)

    def _generation(self, request: Request[T]) -> Generation[T]:
        return Generation("model_generate", self._handle, request, Turn())

    def _session(self) -> tuple[Handle, Turn]:
        return Handle("session").make("session_new", self._handle), Turn()


def _matrix(start: Any, code: Any, rows: int, columns: int) -> Any:
    data = ctypes.string_at(start, rows * columns * ctypes.sizeof(start._type_))
    return memoryview(bytearray(data)).cast(code, (rows, columns))


class Session(Generator):
    """One conversation. A request computes only what follows the prefix that the cache holds.

    While `keep_history` is true, the last request and its answer go before each new one. Calls
    from several threads take turns; while a stream or a batch is open, others raise `BusyError`.
    """

    def __init__(self, model: Model, *, keep_history: bool = False) -> None:
        self._handle, self._turn = model._session()
        self.keep_history = keep_history

    def _generation(self, request: Request[T]) -> Generation[T]:
        starter = "session_continue" if self.keep_history else "session_generate"
        return Generation(starter, self._handle, request, self._turn)

    def _session(self) -> tuple[Handle, Turn]:
        if self.keep_history:
            raise InvalidArgumentError(
                "a batch cannot go on from a session's history; "
                "give each prompt the whole conversation, without keep_history"
            )
        return self._handle.share(), self._turn
