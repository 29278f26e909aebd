"""Reads Ray's batches, which are Arrow tables or dicts of NumPy arrays."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from .._errors import InvalidArgumentError

Batch: TypeAlias = pa.Table | Mapping[str, Any]
Role: TypeAlias = Literal["paths", "content"]
# Rows, pixels and channels: one type for pictures of every size.
_PICTURE = pa.list_(pa.list_(pa.list_(pa.uint8())))


def column_names(batch: Batch) -> list[str]:
    if not isinstance(batch, pa.Table | Mapping):
        raise InvalidArgumentError(
            f'the batch is a {type(batch).__name__}; give map_batches batch_format="pyarrow"'
        )
    return list(batch.column_names if isinstance(batch, pa.Table) else batch)


def cell(batch: Batch, name: str, row: int) -> Any:
    """One at a time, since Arrow's bytes are copied. Nested lists of uint8 become an array."""
    value = batch[name][row]
    if isinstance(value, pa.Scalar) and not value.is_valid:
        return None
    if isinstance(value, pa.FixedShapeTensorScalar):
        return value.to_numpy()
    if isinstance(value, pa.ListScalar) and value.type == _PICTURE:
        return _pixels_of(value.values)
    value = value.as_py() if isinstance(value, pa.Scalar) else value
    return None if _is_null(value) else _stacked(value)


def as_arrow(batch: Batch, name: str, role: Role | None) -> pa.ChunkedArray:
    """A column for the output."""
    if isinstance(batch, pa.Table):
        return batch[name]
    try:
        column = _documents(batch, name, role) if role else _from_numpy(batch[name])
    except (pa.ArrowException, OverflowError) as cause:
        raise InvalidArgumentError(
            f"the column {name!r} has no one type in Arrow ({cause}); "
            'drop it, or give map_batches batch_format="pyarrow"'
        ) from None
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def repeated(column: pa.ChunkedArray, rows: list[int]) -> pa.ChunkedArray:
    """A column's values at `rows`, where a row may come several times."""
    if rows == list(range(len(column))):
        return column
    try:
        return column.take(pa.array(rows, pa.int64()))
    except pa.ArrowNotImplementedError:
        # Views and runs have no `take`, also inside a list or a struct.
        slices = [chunk for row in rows for chunk in column.slice(row, 1).chunks]
        return pa.chunked_array(slices, column.type)


def _is_null(value: Any) -> bool:
    """pandas marks a missing value with NaN."""
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def _pixels_of(rows: pa.Array) -> Any:
    """Uneven lists, and those with nulls, stay lists."""
    shape, values = [len(rows)], rows
    while pa.types.is_list(values.type):
        lengths = values.value_lengths().unique().to_pylist()
        if len(lengths) != 1 or values.null_count:
            return rows.to_pylist()
        shape, values = shape + lengths, values.flatten()
    return rows.to_pylist() if values.null_count else values.to_numpy().reshape(shape)


def _stacked(value: Any) -> Any:
    """Arrow's nested lists reach NumPy as arrays of arrays."""
    if not (isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1):
        return value
    try:
        return np.stack([_stacked(part) for part in value])
    except ValueError:
        return value


def _documents(batch: Batch, name: str, role: Role) -> pa.Array:
    """A cell that is no document is null, so that it cannot change the column's type."""
    cells = [cell(batch, name, row) for row in range(len(batch[name]))]
    if role == "paths":
        paths = [os.fsdecode(it) if isinstance(it, str | os.PathLike) else None for it in cells]
        return pa.array(paths, pa.string())
    files = [it if isinstance(it, bytes | bytearray | memoryview) else None for it in cells]
    if not any(isinstance(it, np.ndarray) for it in cells):
        return pa.array(files, pa.binary())
    if any(file is not None for file in files):
        raise pa.ArrowTypeError("it has both bytes and arrays")
    return pa.array(
        [np.atleast_3d(it).tolist() if _has_pixels(it) else None for it in cells], _PICTURE
    )


def _has_pixels(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim in (2, 3)


def _from_numpy(column: Any) -> pa.Array:
    """Arrays become nested lists, whose type is the same whatever their shapes."""
    first = next((value for value in column if not _is_null(value)), None)
    if isinstance(first, list) and (kind := _map_type(column)):
        return pa.array(column, kind)
    if not isinstance(first, np.ndarray):
        return pa.array(column, from_pandas=isinstance(first, str | bytes))
    if first.ndim == 1 or first.dtype == object:
        return pa.array(list(column))
    kind = pa.from_numpy_dtype(first.dtype)
    for _ in range(first.ndim):
        kind = pa.list_(kind)
    return pa.array([None if value is None else value.tolist() for value in column], kind)


def _map_type(column: Any) -> pa.DataType | None:
    """Arrow's maps reach NumPy as lists of pairs."""
    pairs = [pair for value in column if isinstance(value, list) for pair in value]
    if not pairs or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        return None
    keys, items = zip(*pairs, strict=True)
    return pa.map_(pa.array(keys).type, pa.array(items).type)
