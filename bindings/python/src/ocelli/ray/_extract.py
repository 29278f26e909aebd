"""Extraction for `map_batches`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .._errors import InvalidAnswerError, InvalidArgumentError, OcelliError
from .._image import Image
from .._loading import ModelName
from .._results import AnswerWarning, Extraction
from .._schema import Schema, json_schema, schema_text
from ._batches import Batch
from ._value_type import ValueType
from ._worker import Work, Worker, WorkerOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CHOICE = pa.struct([("choice", pa.string()), ("probability", pa.float64())])
_FIELD = pa.struct(
    [
        ("path", pa.string()),
        ("confidence", pa.float64()),
        ("printed", pa.string()),
        ("probabilities", pa.list_(_CHOICE)),
    ]
)
_MISFIT = "the column's type cannot hold this value, so it is only in value_json"


class Extract(Worker):
    """Reads a schema's values from each row's document, as `ocelli extract` does.

    It adds the columns `value`, `value_json`, `fields`, `warnings` and `error`. The options are
    those of the table, of loading and of generation. `prompt` is an instruction for every field.
    """

    def __init__(
        self,
        model: ModelName,
        schema: Schema[Any],
        *,
        prompt: str | None = None,
        **options: Unpack[WorkerOptions],
    ) -> None:
        if not (options.get("path_column") or options.get("content_column")):
            raise InvalidArgumentError("give the documents' path_column or content_column")
        self._schema, self._prompt = schema_text(schema).removeprefix("\ufeff"), prompt
        super().__init__(model, options)
        self._value_type = ValueType(json_schema(self._schema))

    def _fields(self) -> dict[str, pa.DataType]:
        value = self._value_type.arrow
        return {"value": value, "value_json": pa.string(), "fields": pa.list_(_FIELD)}

    def _try_request(self, picture: Image | None) -> None:
        with self._model.batch() as requests:
            requests.add(self._prompt or "?", picture, **self._options)
        try:
            self._try_questions(None)
        except InvalidArgumentError:
            # The model may insist on a picture. Any other fault comes again.
            self._try_questions(picture)

    def _try_questions(self, picture: Image | None) -> None:
        """Only an extraction makes the schema's questions, so one is run, with short answers."""
        options: dict[str, Any] = self._options | {"timeout_ms": None}
        # max_new_tokens would override max_length, which the questions must fit too.
        if options.get("max_length") is None:
            options |= {"max_new_tokens": 1, "min_new_tokens": None}
        with suppress(InvalidAnswerError):
            self._model.extract(self._schema, picture, prompt=self._prompt or "?", **options)

    def _answer(self, batch: Batch, works: Iterable[Work]) -> None:
        for work in works:
            try:
                extraction = self._model.extract(
                    self._schema, work.picture, prompt=self._prompt, **self._options
                )
            except OcelliError as error:
                self._fail(work, error)
            else:
                work.columns = self._columns(extraction)

    def _columns(self, extraction: Extraction[Any]) -> dict[str, Any]:
        value, misfits = self._value_type.convert(extraction.value_json)
        warnings = [AnswerWarning("value_not_in_column", _MISFIT, path) for path in misfits]
        fields = [
            {
                "path": path,
                "confidence": field.confidence,
                "printed": field.printed,
                "probabilities": list(field.probabilities.items()) if field.probabilities else None,
            }
            for path, field in extraction.fields.items()
        ]
        return {
            "value": value,
            "value_json": extraction.value_json,
            "fields": fields,
            "warnings": [asdict(warning) for warning in extraction.warnings + warnings],
        }
