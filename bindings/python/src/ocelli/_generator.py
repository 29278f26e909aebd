"""The ways of asking that a model and a session have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _snapshot
from ._batch import Batch, answer_all
from ._cancel import Cancel
from ._errors import InvalidArgumentError, OcelliError
from ._generation import AsyncStream, Generation, Stream
from ._image import Pictures, listed
from ._jobs import Job, Turn
from ._messages import Prompt
from ._native import Handle, Resource
from ._request import Request, RequestOptions
from ._results import Answer
from ._schema import Schema, T
from ._video import Clips, listed_clips

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Generator(Resource, ABC):
    """What answers prompts: a `Model` or a `Session`."""

    @abstractmethod
    def _generation(self, request: Request[T]) -> Generation[T]: ...

    @abstractmethod
    def _session(self) -> tuple[Handle, Turn]:
        """A share of the session that a batch runs in."""

    def generate(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        schema: Schema[T] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Answer[T]:
        """Answers a text, a list of texts, pictures and clips, or a list of messages.

        `images` and `videos` go before the text. With a `schema`, `value` has that type.
        """
        return self._generation(Request(prompt, images, videos, schema, options)).whole().run()

    async def agenerate(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        schema: Schema[T] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Answer[T]:
        """As `generate`. Cancelling the task cancels the request."""
        return (
            await self._generation(Request(prompt, images, videos, schema, options))
            .whole()
            .run_async()
        )

    def stream(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        schema: Schema[T] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Stream[T]:
        """As `generate`, in pieces. The request is checked now."""
        return Stream(self._generation(Request(prompt, images, videos, schema, options)))

    def astream(
        self,
        prompt: Prompt,
        images: Pictures | None = None,
        *,
        videos: Clips | None = None,
        schema: Schema[T] | None = None,
        **options: Unpack[RequestOptions],
    ) -> AsyncStream[T]:
        """As `stream`, for `async for`."""
        return AsyncStream(self._generation(Request(prompt, images, videos, schema, options)))

    def batch(self, *, keep_prefixes: int = 0) -> Batch:
        """An empty batch. It keeps the KV cache of up to `keep_prefixes` ended requests."""
        session, turn = self._session()
        with session, turn.lock():
            return Batch(session, turn, keep_prefixes)

    @overload
    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        images: Iterable[Pictures | None] | None = None,
        *,
        videos: Iterable[Clips | None] | None = None,
        schema: Schema[T] | None = None,
        return_exceptions: Literal[False] = False,
        **options: Unpack[RequestOptions],
    ) -> list[Answer[T]]: ...

    @overload
    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        images: Iterable[Pictures | None] | None = None,
        *,
        videos: Iterable[Clips | None] | None = None,
        schema: Schema[T] | None = None,
        return_exceptions: bool,
        **options: Unpack[RequestOptions],
    ) -> list[Answer[T] | OcelliError]: ...

    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        images: Iterable[Pictures | None] | None = None,
        *,
        videos: Iterable[Clips | None] | None = None,
        schema: Schema[T] | None = None,
        return_exceptions: bool = False,
        **options: Unpack[RequestOptions],
    ) -> list[Any]:
        """Answers the prompts together, in order. `images` and `videos` have each prompt's own.

        The first failure is raised; with `return_exceptions`, each stands in its answer's place.
        """
        return self._answering(prompts, images, videos, schema, return_exceptions, options).run()

    @overload
    async def agenerate_batch(
        self,
        prompts: Iterable[Prompt],
        images: Iterable[Pictures | None] | None = None,
        *,
        videos: Iterable[Clips | None] | None = None,
        schema: Schema[T] | None = None,
        return_exceptions: Literal[False] = False,
        **options: Unpack[RequestOptions],
    ) -> list[Answer[T]]: ...

    @overload
    async def agenerate_batch(
        self,
        prompts: Iterable[Prompt],
        images: Iterable[Pictures | None] | None = None,
        *,
        videos: Iterable[Clips | None] | None = None,
        schema: Schema[T] | None = None,
        return_exceptions: bool,
        **options: Unpack[RequestOptions],
    ) -> list[Answer[T] | OcelliError]: ...

    async def agenerate_batch(
        self,
        prompts: Iterable[Prompt],
        images: Iterable[Pictures | None] | None = None,
        *,
        videos: Iterable[Clips | None] | None = None,
        schema: Schema[T] | None = None,
        return_exceptions: bool = False,
        **options: Unpack[RequestOptions],
    ) -> list[Any]:
        """As `generate_batch`."""
        job = self._answering(prompts, images, videos, schema, return_exceptions, options)
        return await job.run_async()

    def _answering(
        self,
        prompts: Iterable[Prompt],
        images: Iterable[Pictures | None] | None,
        videos: Iterable[Clips | None] | None,
        schema: Schema[Any] | None,
        keeps_errors: bool,
        options: Mapping[str, Any],
    ) -> Job[list[Any]]:
        if isinstance(prompts, str | Mapping):
            raise InvalidArgumentError("prompts is a single prompt; put it in a list")
        prompts = list(prompts)
        pictures = [None] * len(prompts) if images is None else listed(images)
        clips = [None] * len(prompts) if videos is None else listed_clips(videos)
        for name, count in {"images": len(pictures), "videos": len(clips)}.items():
            if count != len(prompts):
                raise InvalidArgumentError(
                    f"there are {len(prompts)} prompts, and {name} for {count}"
                )
        cancel, options = Cancel(), _snapshot.of_options(options)
        requests = [
            Request(prompt, own_images, own_videos, schema, options, cancel)
            for prompt, own_images, own_videos in zip(prompts, pictures, clips, strict=True)
        ]
        session, turn = self._session()

        def work() -> list[Any]:
            with session, Batch(session, turn, 0) as batch:
                return answer_all(batch, requests, keeps_errors)

        return Job(work, cancel.trigger, turn)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
