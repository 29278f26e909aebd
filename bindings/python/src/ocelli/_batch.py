"""Requests that share the decoder's steps."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from ctypes import byref, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

from ._cancel import Cancel
from ._errors import OcelliError
from ._generation import finish
from ._image import Pictures
from ._jobs import Job, Turn
from ._messages import Prompt
from ._native import Handle, Resource, call, copied, read, unsigned
from ._request import Request, RequestOptions
from ._results import Answer
from ._schema import Schema
from ._video import Clips

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Outcome = Answer[Any] | OcelliError
# A request's index, with more of its text or with its outcome.
Step = tuple[int, str | Outcome]


class Batch(Resource):
    """Requests that run together, and may be added at any time and from any thread.

    Iterating runs them, and yields each one's index with its answer or its error as it ends.
    Ctrl-C, or cancelling a task that waits for the batch, closes it.
    """

    def __init__(self, session: Handle, turn: Turn, keep_prefixes: int) -> None:
        self._turn = turn
        self._cancel = Cancel()
        self._pending: dict[int, Request[Any]] = {}
        self._handle = Handle("batch").make("batch_new", session)
        try:
            if keep_prefixes:
                call("batch_keep_prefixes", self._handle, unsigned(keep_prefixes, "keep_prefixes"))
        except BaseException:
            self.close()
            raise

    def add(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        schema: Schema[Any] | None = None,
        **options: Unpack[RequestOptions],
    ) -> int:
        """Checks a request as `generate` does, and returns its index. They count from 0."""
        return self._adding(Request(prompt, images, videos, schema, options, self._cancel)).run()

    async def aadd(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        schema: Schema[Any] | None = None,
        **options: Unpack[RequestOptions],
    ) -> int:
        """As `add`."""
        request = Request(prompt, images, videos, schema, options, self._cancel)
        return await self._adding(request).run_async()

    def stream(self) -> Iterator[Step]:
        """Also yields each request's text, as pieces of `str` before its outcome."""
        while step := Job(self._step, self.close, self._turn).run():
            yield step

    async def astream(self) -> AsyncIterator[Step]:
        """As `stream`."""
        while step := await Job(self._step, self.close, self._turn).run_async():
            yield step

    def __iter__(self) -> Iterator[tuple[int, Outcome]]:
        return ((index, it) for index, it in self.stream() if not isinstance(it, str))

    def __aiter__(self) -> AsyncIterator[tuple[int, Outcome]]:
        return ((index, it) async for index, it in self.astream() if not isinstance(it, str))

    def close(self) -> None:
        """Ends the requests that are left, and frees the session."""
        self._cancel.trigger()
        super().close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def _adding(self, request: Request[Any]) -> Job[int]:
        return Job(lambda: self._add(request), request.cancel.trigger, self._turn)

    def _add(self, request: Request[Any]) -> int:
        index = read("batch_add", c_size_t, self._handle, *request.handles())
        self._pending[index] = request
        return index

    def _step(self) -> Step | None:
        index, piece, length = c_size_t(), c_void_p(), c_size_t()
        with self._handle.share() as batch, Handle("generation") as generation:
            generation.make("batch_next_piece", batch, byref(index), byref(piece), byref(length))
            if piece:
                return index.value, copied(piece.value, length.value)
            if not generation.is_open:
                return None
            try:
                return index.value, finish(generation, self._pending.pop(index.value))
            except OcelliError as error:
                return index.value, error.with_traceback(None)


def answer_all(batch: Batch, requests: list[Request[Any]], keeps_errors: bool) -> list[Any]:
    """The outcomes in the requests' order. It runs within one job, which holds the turn."""
    outcomes: dict[int, Outcome] = {}
    # The library numbers only the requests that it accepts.
    places = {}
    for place, request in enumerate(requests):
        try:
            places[batch._add(request)] = place
        except OcelliError as error:
            if not keeps_errors:
                raise _within(place, error) from None
            outcomes[place] = error.with_traceback(None)
    while step := batch._step():
        index, outcome = step
        if isinstance(outcome, OcelliError) and not keeps_errors:
            raise _within(places[index], outcome)
        if not isinstance(outcome, str):
            outcomes[places[index]] = outcome
    return [outcomes[place] for place in range(len(requests))]


def _within(place: int, error: OcelliError) -> OcelliError:
    return type(error)(f"prompts[{place}]: {error}")
