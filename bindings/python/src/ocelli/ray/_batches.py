"""Reads Ray's batches, which are Arrow tables or dicts of NumPy arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from .._errors import InvalidArgumentError

Batch: TypeAlias = pa.Table | Mapping[str, Any]


def column_names(batch: Batch) -> list[str]:
    if not isinstance(batch, pa.Table | Mapping):
        raise InvalidArgumentError(
            f'the batch is a {type(batch).__name__}; give map_batches batch_format="pyarrow"'
        )
    return list(batch.column_names if isinstance(batch, pa.Table) else batch)


def cell(batch: Batch, name: str, row: int) -> Any:
    """One at a time, since Arrow's bytes are copied."""
    value = batch[name][row]
    if isinstance(value, pa.Scalar) and not value.is_valid:
        return None
    if isinstance(value, pa.FixedShapeTensorScalar):
        return value.to_numpy()
    return value.as_py() if isinstance(value, pa.Scalar) else value


def repeated(batch: Batch, name: str, rows: list[int]) -> pa.Array | pa.ChunkedArray:
    """A column's values at `rows`, where a row may come several times."""
    column = batch[name] if isinstance(batch, pa.Table) else _from_numpy(batch[name])
    if rows == list(range(len(column))):
        return column
    return column.take(pa.array(rows, pa.int64()))


def _from_numpy(column: Any) -> pa.Array:
    """Arrays become nested lists, whose type is the same whatever their shapes."""
    first = next((value for value in column if value is not None), None)
    if not isinstance(first, np.ndarray):
        return pa.array(column)
    if first.ndim == 1 or first.dtype == object:
        return pa.array(list(column))
    kind = pa.from_numpy_dtype(first.dtype)
    for _ in range(first.ndim):
        kind = pa.list_(kind)
    return pa.array([None if value is None else value.tolist() for value in column], kind)
