"""A stream adapter for a feature table and a label series."""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamart.encoding import frames
from streamart.encoding.scalars import is_null
from streamart.files.chunks import Chunk
from streamart.jit import Array

FRAME_CHUNK_ROWS = 4096


def is_frame_pair(stream: Any) -> bool:
    """Return whether `stream` is `(X, y)`, where `X` is a data frame or a 2-D array."""
    is_pair = isinstance(stream, tuple | list) and len(stream) == 2
    return is_pair and len(getattr(stream[0], "shape", ())) == 2


class FrameStream:
    """A stream of the rows of a pandas or polars frame, or of a 2-D array."""

    name = "frame"

    def __init__(self, X: Any, y: Any) -> None:
        if isinstance(X, np.ndarray):
            columns, n_rows = dict(enumerate(X.T)), len(X)
        else:
            columns, n_rows = frames.read_frame(X, frozenset())
        if len(getattr(y, "shape", [0])) != 1 or not hasattr(y, "__len__") or len(y) != n_rows:
            raise ValueError(f"y must be a series with a label for each of the {n_rows:,} rows")
        labels = frames.read_series(y)
        labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
        arrays: dict[Any, Array] = {name: _to_column_array(columns[name]) for name in columns}
        self._rows = Chunk(labels, arrays, is_structured=any(map(_is_structured, arrays.values())))

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for chunk in self.chunks():
            yield from zip(chunk.rows, chunk.labels, strict=True)

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, len(self._rows), FRAME_CHUNK_ROWS):
            yield self._rows[start : start + FRAME_CHUNK_ROWS]


def _to_column_array(values: Any) -> Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufM":
        return values.astype("M8[us]") if values.dtype.kind == "M" else values
    objects = (None if not hasattr(v, "__len__") and is_null(v) else v for v in values)
    return np.fromiter(objects, object, len(values))


def _is_structured(column: Array) -> bool:
    """Return whether `column` has dates or nested values, which river's models do not support."""
    structured_types = (datetime.date, datetime.time, dict, list)
    has_objects = column.dtype == object and any(isinstance(v, structured_types) for v in column)
    return has_objects or column.dtype.kind == "M"
