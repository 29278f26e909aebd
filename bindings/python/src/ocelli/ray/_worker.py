"""What extracting and generating share: the model, rows to pages, and outcomes to a table."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypedDict

import pyarrow as pa

from .._errors import (
    ContextOverflowError,
    DeadlineExceededError,
    EngineError,
    InternalError,
    InvalidAnswerError,
    InvalidArgumentError,
    InvalidConstraintError,
    InvalidImageError,
    LimitExceededError,
    OcelliError,
)
from .._image import Image, is_picture
from .._loading import ModelName, ModelOptions
from .._model import Model
from .._request import RequestOptions, option_names
from ._batches import Batch, Role, as_arrow, cell, column_names, repeated
from ._share import threads_for_share

WARNINGS = pa.list_(pa.struct([(name, pa.string()) for name in ("code", "message", "path")]))
_ERROR = pa.struct([("kind", pa.string()), ("message", pa.string())])
# What one document can cause, once the options have been checked. Any other failure stops the job.
_FAILURES_OF_A_ROW = (
    ContextOverflowError,
    DeadlineExceededError,
    EngineError,
    InternalError,
    InvalidAnswerError,
    InvalidArgumentError,
    InvalidConstraintError,
    InvalidImageError,
    LimitExceededError,
)


class _TableOptions(TypedDict, total=False):
    path_column: str | None
    """The column of the documents' paths."""
    content_column: str | None
    """Or else that of their bytes or arrays, which the output leaves out."""
    keep_content: bool
    """Keeps that column too."""
    each_page: bool
    """A row for each page. Otherwise a document is all its pages."""
    prefix: str
    """Goes before the names of the new columns."""
    max_consecutive_failures: int | None
    """The job stops when more of a worker's documents than this fail in a row, damage aside."""


class WorkerOptions(_TableOptions, ModelOptions, RequestOptions, total=False):
    pass


@dataclass
class Work:
    """A row of the output. It gets either `columns` or an `error`."""

    row: int
    page: int | None = None
    picture: Image | None = None
    columns: Mapping[str, Any] | None = None
    error: OcelliError | None = None


class Worker(ABC):
    """`threads` is what the model was loaded with, or None for all cores."""

    def __init__(self, model: ModelName, options: Mapping[str, Any]) -> None:
        self._options: dict[str, Any] = dict(options)
        self._path_column: str | None = self._options.pop("path_column", None)
        self._content_column: str | None = self._options.pop("content_column", None)
        self._keeps_content: bool = self._options.pop("keep_content", False)
        self._each_page: bool = self._options.pop("each_page", False)
        self._prefix: str = self._options.pop("prefix", "")
        self._most_failures: int | None = self._options.pop("max_consecutive_failures", 1000)
        self._failures = 0
        if self._path_column and self._content_column:
            raise InvalidArgumentError("path_column and content_column are given; keep one")
        self._document_column = self._path_column or self._content_column
        if self._each_page and not self._document_column:
            raise InvalidArgumentError("each_page needs a path_column or a content_column")

        names = [*option_names()["loading"], "progress"]
        loading = {name: self._options.pop(name) for name in names if name in self._options}
        if loading.get("threads") is None:
            loading["threads"] = threads_for_share()
        self.threads: int | None = loading["threads"]
        self._model = Model(model, **loading)
        self._check_request()

    def __call__(self, batch: Batch) -> pa.Table:
        own = self._own_fields()
        names = self._kept_columns(batch, own)
        self._check_documents(batch)
        # Before the inference, which a column that cannot be kept would waste.
        kept = {name: as_arrow(batch, name, self._role(name)) for name in names}
        done: list[Work] = []

        def listed() -> Iterator[Work]:
            for row in range(len(batch[self._needed_columns()[0]])):
                for work in self._pages(batch, row):
                    done.append(work)
                    if work.error is None:
                        yield work
                    # A request has its own share, so only the running ones' bytes are held.
                    work.picture = None

        self._answer(batch, listed())
        for _, pages in groupby(done, lambda work: work.row):
            self._count(batch, list(pages))
        rows = [work.row for work in done]
        columns = {name: repeated(column, rows) for name, column in kept.items()}
        cells = [
            {
                "page": work.page,
                "error": work.error and work.error.to_dict(),
                **(work.columns or {}),
            }
            for work in done
        ]
        for name, kind in own.items():
            columns[self._prefix + name] = pa.array([each.get(name) for each in cells], kind)
        return pa.table(columns)

    @abstractmethod
    def _fields(self) -> dict[str, pa.DataType]:
        """The columns of a row that does not fail."""

    @abstractmethod
    def _try_request(self, picture: Image | None) -> None:
        """Has the library check a request like those of the rows."""

    @abstractmethod
    def _answer(self, batch: Batch, works: Iterable[Work]) -> None:
        """Gives each its outcome. A picture is there only until the next is asked for."""

    def _needed_columns(self) -> list[str]:
        return [self._document_column] if self._document_column else []

    def _fail(self, work: Work, error: OcelliError) -> None:
        if not isinstance(error, _FAILURES_OF_A_ROW):
            raise error
        # A copy, without the traceback that would keep the picture.
        work.error = type(error)(str(error))

    def _check_request(self) -> None:
        """A fault in the schema or the options must stop the job, rather than fail every row."""
        if self._document_column:
            try:
                return self._try_request(Image.from_pixels(bytes(224 * 224), "grey", 224, 224))
            except ContextOverflowError:
                # A picture of another shape may cost less, but the text alone must fit.
                pass
        self._try_request(None)

    def _own_fields(self) -> dict[str, pa.DataType]:
        page = {"page": pa.int32()} if self._each_page else {}
        return page | self._fields() | {"warnings": WARNINGS, "error": _ERROR}

    def _kept_columns(self, batch: Batch, own: Iterable[str]) -> list[str]:
        names = column_names(batch)
        for name in self._needed_columns():
            if name not in names:
                raise InvalidArgumentError(f"there is no column {name!r}; the batch has {names}")
        kept = [name for name in names if self._keeps_content or name != self._content_column]
        for name in own:
            if self._prefix + name in kept:
                raise InvalidArgumentError(
                    f"the input has a column {self._prefix + name!r}, which the output would "
                    "replace; rename it, or give another prefix"
                )
        return kept

    def _pages(self, batch: Batch, row: int) -> Iterator[Work]:
        if not self._document_column:
            yield Work(row)
            return
        document = cell(batch, self._document_column, row)
        whole = Work(row)
        try:
            if document is None:
                raise InvalidImageError(f"the row's {self._document_column!r} is null")
            if fault := self._type_fault(document):
                raise InvalidImageError(fault)
            whole.picture = Image(document)
        except OcelliError as error:
            self._fail(whole, error)
        if whole.picture is None or not self._each_page:
            yield whole
            return
        for index in range(whole.picture.page_count):
            work = Work(row, index + 1)
            try:
                work.picture = whole.picture.page(index)
            except OcelliError as error:
                self._fail(work, error)
            yield work

    def _role(self, name: str) -> Role | None:
        if name != self._document_column:
            return None
        return "paths" if self._path_column else "content"

    def _check_documents(self, batch: Batch) -> None:
        """A wrong type is the column's fault only if no cell has the right one."""
        if not self._document_column:
            return
        fault = None
        for row in range(len(batch[self._document_column])):
            document = cell(batch, self._document_column, row)
            if document is not None and not (fault := self._type_fault(document)):
                return
        if fault:
            raise InvalidArgumentError(fault)

    def _type_fault(self, document: object) -> str | None:
        is_path = isinstance(document, str | os.PathLike)
        held = f"the column {self._document_column!r} holds {type(document).__name__}"
        if self._path_column and not is_path:
            return f"{held}, not paths; content_column takes bytes or arrays"
        if self._content_column and (is_path or not is_picture(document)):
            return f"{held}, not bytes or arrays; path_column takes paths"
        return None

    def _count(self, batch: Batch, pages: list[Work]) -> None:
        """A document has failed if all its pages have. Damage neither adds to a run nor ends it."""
        errors = [work.error for work in pages if work.error]
        if len(errors) < len(pages):
            self._failures = 0
            return
        others = [error for error in errors if not isinstance(error, InvalidImageError)]
        if not others and self._is_readable_file(batch, pages[0].row):
            return
        self._failures += 1
        if self._most_failures is not None and self._failures > self._most_failures:
            error = (others or errors)[-1]
            raise type(error)(
                f"{self._failures} documents failed one after another, which is more than "
                f"max_consecutive_failures; the last: {error}"
            )

    def _is_readable_file(self, batch: Batch, row: int) -> bool:
        """The library has one kind of error for a damaged file and for one that is not there."""
        document = cell(batch, self._document_column, row) if self._document_column else None
        if self._content_column:
            return isinstance(document, bytes | bytearray | memoryview)
        if not isinstance(document, str | os.PathLike):
            return False
        return os.path.isfile(document) and os.access(document, os.R_OK)
