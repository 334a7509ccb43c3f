"""A fast path for JSON Lines with a flat, fixed schema. pyarrow releases the GIL to parse it."""

from collections.abc import Collection
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.files.blocks import Block

_ARROW_TYPES: dict[tuple[type, ...], Any] = {  # by the types of a column's values
    (): pa.string(),
    (str,): pa.string(),
    (int,): pa.int64(),
    (bool,): pa.bool_(),
}


class FlatJsonParser:
    """A parser of lines with the schema of `sample`. It returns `numeric_columns` as arrays."""

    def __init__(self, sample: Block, numeric_columns: Collection[str]) -> None:
        types = {name: set(map(type, cells)) - {NoneType} for name, cells in sample.columns.items()}
        self._float_columns = {
            name for name in types if name in numeric_columns and types[name] <= {int, float}
        }
        schema = {name: _ARROW_TYPES.get(tuple(types[name])) for name in types}
        schema |= dict.fromkeys(self._float_columns, pa.float64())
        self._parse_options = None
        if sample.row_indexes is None and all(dtype is not None for dtype in schema.values()):
            self._parse_options = pyarrow.json.ParseOptions(pa.schema(schema), False, "error")

    def parse_columns(self, lines: list[str]) -> dict[str, Any] | None:
        """Return the columns, or None unless each line is one object that matches the schema."""
        if self._parse_options is None or not all(line[:1] == "{" for line in lines):
            return None
        data = "\n".join(lines).encode()
        try:
            read_options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            table = pyarrow.json.read_json(pa.BufferReader(data), read_options, self._parse_options)
            [batch] = table.to_batches()
            columns = {
                name: _to_float_array(cells) if name in self._float_columns else cells.to_pylist()
                for name, cells in zip(batch.schema.names, batch.columns, strict=True)
            }
        except ValueError:
            return None
        return columns if len(batch) == len(lines) else None


def _to_float_array(column: Any) -> Any:
    """Copy a float column to NumPy, with NaN for null. `to_numpy` takes 0.25 s to import pandas."""
    validity, values = column.buffers()
    numbers = np.frombuffer(values, np.float64, len(column)).copy()
    if column.null_count:
        bits = np.frombuffer(validity, np.uint8)
        numbers[np.unpackbits(bits, count=len(column), bitorder="little") == 0] = np.nan
    if (abs(numbers) >= LONG_ID_THRESHOLD).any():
        raise ValueError("a long id may have been rounded")
    return numbers
