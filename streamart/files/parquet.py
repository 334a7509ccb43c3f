"""Parquet files, read with pyarrow."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.files import limits
from streamart.files.blocks import Block
from streamart.files.errors import ParseError
from streamart.files.read_context import ReadContext, normalize_name

_UNNAMED_INDEX_PREFIXES = ("__index_level_", "__null_dask_index", "Unnamed: 0")
_SIZE_SAMPLE_ROWS = 32
_BUFFER_BYTES = 65_536  # Without a buffer, pyarrow loads an entire row group.


def read_parquet(source: IO[bytes], context: ReadContext) -> Iterator[Block]:
    context.warnings.location_unit = "row"
    try:
        file = pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        names = _select_columns(file.schema_arrow, context)
        yield Block(dict.fromkeys(names, ()), ())
        target, n_rows = normalize_name(context.target or ""), 0
        for batch in file.iter_batches(_compute_batch_rows(file), use_threads=False):
            row_numbers = range(n_rows + 1, n_rows + len(batch) + 1)
            n_rows += len(batch)
            context.progress = n_rows / file.metadata.num_rows
            columns = {n: _convert_column(batch[n], normalize_name(n) == target) for n in names}
            yield Block(columns, row_numbers)
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise ParseError(f"this is not a valid Parquet file ({cause}).") from None


def _select_columns(schema: Any, context: ReadContext) -> list[str]:
    """Return the column names without the pandas index, unless that is named and temporal."""
    names: list[str] = schema.names
    limits.check_column_count(len(names))
    if len(set(names)) < len(names):
        raise ParseError("two columns have the same name. Rename one of them.")
    index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
    selected = []
    for name in names:
        is_named_index = name in index_columns and not pa.types.is_temporal(schema.field(name).type)
        is_index = is_named_index or name.startswith(_UNNAMED_INDEX_PREFIXES)
        if is_index and not context.is_referenced(name):
            context.warn_dropped_index(name)
        else:
            selected.append(name)
    return selected


def _compute_batch_rows(file: Any) -> int:
    """Return the number of rows that fit in a block.

    The metadata counts a dictionary-encoded string once, so the first rows are measured too.
    """
    metadata = file.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    sizes = [group.total_byte_size // max(1, group.num_rows) for group in groups]
    sample = itertools.islice(file.iter_batches(_SIZE_SAMPLE_ROWS, use_threads=False), 1)
    row_bytes = max([*sizes, *(batch.nbytes // len(batch) for batch in sample)], default=0)
    n_rows = limits.BLOCK_CHARACTERS // max(1, row_bytes)
    return max(1, min(n_rows, limits.compute_block_rows(metadata.num_columns)))


def _convert_column(column: Any, is_target: bool) -> Any:
    """Return an array for a numeric or naive timestamp feature, and otherwise a list."""
    dtype = column.type
    if pa.types.is_timestamp(dtype):
        column = column.cast(pa.timestamp("us", dtype.tz), safe=False)
    elif pa.types.is_time64(dtype):
        column = column.cast(pa.time64("us"), safe=False)
    elif pa.types.is_duration(dtype):
        column = column.cast(pa.duration("us"), safe=False)
    elif pa.types.is_binary(dtype) or pa.types.is_large_binary(dtype):
        with contextlib.suppress(pa.ArrowInvalid):  # Older writers store text as bytes.
            column = column.cast(pa.large_string())
    if not is_target:
        if pa.types.is_floating(dtype) or pa.types.is_integer(dtype):
            # `to_numpy` imports pandas if it is installed, which takes 0.25 s.
            has_nulls = column.null_count > 0
            array = column.to_numpy(zero_copy_only=False) if has_nulls else np.from_dlpack(column)
            numbers = array.astype(np.float64)
            if pa.types.is_floating(dtype) or not (abs(numbers) >= LONG_ID_THRESHOLD).any():
                return numbers
        elif pa.types.is_date(dtype) or (pa.types.is_timestamp(dtype) and not dtype.tz):
            return column.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_nested(dtype) else None)
