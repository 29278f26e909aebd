"""Generation for `map_batches`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .._batch import Outcome
from .._errors import InvalidArgumentError, OcelliError
from .._image import Image
from .._loading import ModelName
from .._schema import Schema
from ._batches import Batch, cell
from ._worker import Work, Worker, WorkerOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Requests in the library's batch at once. Each holds its picture.
_OPEN_REQUESTS = 16


class Generate(Worker):
    """Answers `prompt`, or each row's text in `prompt_column`, about the row's document if any.

    It adds the columns `text`, `finish_reason`, `answer_json`, `warnings` and `error`. The options
    are those of the table, of loading and of generation. A batch's rows share the decoder's steps.
    """

    def __init__(
        self,
        model: ModelName,
        prompt: str | None = None,
        *,
        prompt_column: str | None = None,
        schema: Schema[Any] | None = None,
        **options: Unpack[WorkerOptions],
    ) -> None:
        if (prompt is None) == (prompt_column is None):
            raise InvalidArgumentError("give either a prompt or a prompt_column")
        if not (prompt_column or options.get("path_column") or options.get("content_column")):
            raise InvalidArgumentError("give a prompt_column, a path_column or a content_column")
        self._prompt, self._prompt_column = prompt, prompt_column
        super().__init__(model, {**options, "schema": schema})

    def _fields(self) -> dict[str, pa.DataType]:
        return dict.fromkeys(("text", "finish_reason", "answer_json"), pa.string())

    def _needed_columns(self) -> list[str]:
        return super()._needed_columns() + ([self._prompt_column] if self._prompt_column else [])

    def _try_request(self, picture: Image | None) -> None:
        # A raw prompt must have a placeholder for each picture.
        is_as_in_rows = self._prompt is not None and bool(picture)
        options = self._options if is_as_in_rows else self._options | {"raw": None}
        with self._model.batch() as requests:
            requests.add(self._prompt or "?", picture, **options)

    def _answer(self, batch: Batch, works: Iterable[Work]) -> None:
        running: dict[int, Work] = {}
        with self._model.batch() as requests:
            for work in works:
                prompt = self._prompt_of(batch, work.row)
                try:
                    if prompt is None:
                        raise InvalidArgumentError(f"the row's {self._prompt_column!r} is null")
                    running[requests.add(prompt, work.picture, **self._options)] = work
                except OcelliError as error:
                    self._fail(work, error)
                if len(running) == _OPEN_REQUESTS:
                    index, outcome = next(iter(requests))
                    self._record(running.pop(index), outcome)
            for index, outcome in requests:
                self._record(running.pop(index), outcome)

    def _prompt_of(self, batch: Batch, row: int) -> str | None:
        prompt = cell(batch, self._prompt_column, row) if self._prompt_column else self._prompt
        if prompt is not None and not isinstance(prompt, str):
            raise InvalidArgumentError(
                f"the column {self._prompt_column!r} holds {type(prompt).__name__}, not text"
            )
        return prompt

    def _record(self, work: Work, outcome: Outcome) -> None:
        if isinstance(outcome, OcelliError):
            return self._fail(work, outcome)
        work.columns = {
            "text": outcome.text,
            "finish_reason": outcome.finish_reason,
            "answer_json": outcome._json,
            "warnings": [asdict(warning) for warning in outcome.warnings],
        }
