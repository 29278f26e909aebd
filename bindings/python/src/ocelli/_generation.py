"""One answer in the making, and the streams over it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from ctypes import byref
from typing import TYPE_CHECKING, Generic

from . import _header, _json
from ._errors import InvalidArgumentError, OcelliError
from ._jobs import Job, Turn
from ._native import Handle, Resource, call, copied
from ._request import Request
from ._results import Answer, Delta
from ._schema import T
from ._tools import ToolCall

if TYPE_CHECKING:
    from typing_extensions import Self


def finish(generation: Handle, request: Request[T]) -> Answer[T]:
    """Pulls what is left of an answer."""
    delta = _header.Delta()
    while not delta.has_ended:
        call("generation_next_delta", generation, byref(delta))
    return request.answer(generation)


class Generation(Generic[T]):
    """The jobs that start and pull an answer, for a caller that blocks or one that awaits."""

    def __init__(self, starter: str, owner: Handle, request: Request[T], turn: Turn) -> None:
        self._starter, self._owner, self._turn = starter, owner.share(), turn
        self._request: Request[T] = request
        self._handle = Handle("generation")
        self._answer: Answer[T] | None = None
        self._has_ended = False
        self._is_pulling = False
        self._is_abandoned = False

    def whole(self) -> Job[Answer[T]]:
        def work() -> Answer[T]:
            # Not `_handle`: to see a cancel, and drop the turn from a session, it must be pulled.
            with self._started(Handle("generation")) as generation:
                return finish(generation, self._request)

        return Job(work, self.cancel, self._turn)

    def start(self) -> Job[Handle]:
        return Job(lambda: self._started(self._handle), self._abandon, self._turn)

    def pull(self) -> Job[Delta | None]:
        return Job(self._next, self._abandon, self._turn)

    def cancel(self) -> None:
        self._request.cancel.trigger()

    def close(self) -> None:
        if self._is_pulling:
            self._abandon()
            return
        # The child of a fork cannot read it, and must still be able to close it.
        with suppress(OcelliError):
            if self._handle.is_open:
                self._answer = self._request.answer(self._handle)
        self._end()

    def leave(self, has_failed: bool) -> None:
        """Ends a `with` block. After an exception, a cut answer stays out of the history."""
        if has_failed:
            self._abandon()
        else:
            self.close()

    def answer(self) -> Answer[T]:
        if self._answer is not None:
            return self._answer
        if not self._handle.is_open:
            raise InvalidArgumentError("the stream has no answer: it has not started, or it failed")
        return self._request.answer(self._handle)

    def _started(self, generation: Handle) -> Handle:
        with self._owner:
            return generation.make(self._starter, self._owner, *self._request.handles())

    def _abandon(self) -> None:
        self._is_abandoned = True
        self.cancel()
        # Only a pull sees the cancel, and so keeps the turn out of the session's history. If one is
        # under way, this one is refused, and that one goes on to the end.
        with suppress(OcelliError):
            if self._handle.is_open:
                self._answer = finish(self._handle, self._request)
        self._end()

    def _end(self) -> None:
        self._has_ended = True
        self._handle.close()
        self._owner.close()

    def _next(self) -> Delta | None:
        if self._has_ended:
            return None
        self._is_pulling = True
        try:
            with self._handle.share() as generation:
                delta = _header.Delta()
                call("generation_next_delta", generation, byref(delta))
                if not delta.has_ended and not self._is_abandoned:
                    return self._copied(delta, generation)
                self._answer = finish(generation, self._request)
            self._end()
            return None
        except BaseException:
            self._end()
            raise
        finally:
            self._is_pulling = False

    def _copied(self, delta: _header.Delta, generation: Handle) -> Delta:
        reasoning = copied(delta.reasoning, delta.reasoning_length)
        text = copied(delta.text, delta.text_length)
        calls = []
        for index in range(delta.first_tool_call, delta.first_tool_call + delta.tool_call_count):
            lent = _header.ToolCall()
            call("generation_tool_call", generation, index, byref(lent))
            name, written = lent.name.decode(), copied(lent.arguments, lent.arguments_length)
            # Spelt as in the answer.
            arguments = _json.dumps(_json.loads(written), "a call")
            calls.append(ToolCall(lent.id.decode(), name, arguments, self._request.tools.get(name)))
        return Delta(reasoning, text, calls)


class _AnyStream(Resource, Generic[T]):
    def __init__(self, generation: Generation[T]) -> None:
        self._generation: Generation[T] = generation

    @property
    def answer(self) -> Answer[T]:
        """The answer so far. It has a `finish_reason` once the stream has run out."""
        return self._generation.answer()

    def cancel(self) -> None:
        """Has the answer finish as `cancelled`. Any thread may call this."""
        self._generation.cancel()

    def close(self) -> None:
        """Ends an unfinished answer, and frees its session."""
        self._generation.close()

    def __exit__(self, *exception: object) -> None:
        self._generation.leave(has_failed=any(exception))


class Stream(_AnyStream[T]):
    """Yields an answer's text in pieces. The model runs only while the next one is awaited."""

    def __init__(self, generation: Generation[T]) -> None:
        super().__init__(generation)
        generation.start().run()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while delta := self._generation.pull().run():
            if delta.text:
                return delta.text
        raise StopIteration

    def deltas(self) -> Iterator[Delta]:
        """Yields the reasoning and the calls too, as they come."""
        while delta := self._generation.pull().run():
            yield delta


class AsyncStream(_AnyStream[T]):
    """As `Stream`, for `async for`. The request starts with `async with`, or at the first piece."""

    def __init__(self, generation: Generation[T]) -> None:
        super().__init__(generation)
        self._start: Callable[[], Job[Handle]] | None = generation.start

    async def _started(self) -> Generation[T]:
        start, self._start = self._start, None
        if start:
            await start().run_async()
        return self._generation

    async def _pull(self) -> Delta | None:
        return await (await self._started()).pull().run_async()

    async def __aenter__(self) -> Self:
        await self._started()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__(*exception)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        while delta := await self._pull():
            if delta.text:
                return delta.text
        raise StopAsyncIteration

    async def deltas(self) -> AsyncIterator[Delta]:
        """Yields the reasoning and the calls too, as they come."""
        while delta := await self._pull():
            yield delta
