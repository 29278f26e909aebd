"""Extraction for `map_batches`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .._errors import InvalidArgumentError, OcelliError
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
        # An extraction of nothing is refused for that only once its schema and options have passed.
        try:
            self._model.extract(self._schema, None, **self._options)
        except InvalidArgumentError as error:
            if not str(error).startswith("extraction needs a last message"):
                raise
        with self._model.batch() as requests:
            requests.add(self._prompt or "?", picture, **self._options)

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
