"""Encodes rows as floats, and stores blocks of them sparsely."""

import collections
import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.encoding.scalars import hash_category
from streamart.encoding.values import ParseMode, parse_features
from streamart.encoding.vocabulary import ColumnKey
from streamart.jit import Array
from streamart.tasks.labels import ValueIndexer


class EncodedRow(NamedTuple):
    """The non-missing features of a row. Categories are hashed, so no lookup table grows."""

    names: tuple[Hashable, ...]
    is_categorical: tuple[bool, ...]
    values: tuple[float, ...]


def encode_row(x: Mapping[Any, Any], parse_modes: Mapping[Hashable, ParseMode]) -> EncodedRow:
    """Parse and encode `x`, with a fast path for a dict of finite floats."""
    has_only_floats = type(x) is dict and not parse_modes and set(map(type, x.values())) == {float}
    if has_only_floats and math.isfinite(sum(x.values())):
        return EncodedRow(tuple(x), (False,) * len(x), tuple(x.values()))
    features = parse_features(x, parse_modes)
    is_categorical = [isinstance(value, str) for value in features.values()]
    values = [_get_category_code(v) if isinstance(v, str) else v for v in features.values()]
    return EncodedRow(tuple(features), tuple(is_categorical), tuple(values))


_get_category_code = functools.lru_cache(maxsize=2**14)(hash_category)


class RowBlock:
    """Encoded rows in coordinate (COO) format. `column_counts` is ordered by column index."""

    def __init__(self, rows: Sequence[EncodedRow]) -> None:
        self.n_rows = len(rows)
        indexer = ValueIndexer(lambda column: False)
        lengths = [len(row.names) for row in rows]
        self._row_indexes = np.repeat(np.arange(len(rows), dtype=np.int32), lengths)

        @functools.cache  # Most rows have the same features.
        def index_columns(names: tuple[Hashable, ...], is_categorical: tuple[bool, ...]) -> Array:
            return indexer.encode(list(zip(names, is_categorical, strict=True))).astype(np.int32)

        indexes = [index_columns(row.names, row.is_categorical) for row in rows]
        self._column_indexes = np.concatenate(indexes)
        values = itertools.chain.from_iterable(row.values for row in rows)
        self._values = np.fromiter(values, np.float64, len(self._column_indexes))
        counts = np.bincount(self._column_indexes).tolist()
        self.column_counts = dict(zip(indexer.distinct_values, counts, strict=True))

    @property
    def nbytes(self) -> int:
        return self._row_indexes.nbytes + self._column_indexes.nbytes + self._values.nbytes

    def to_matrix(self, columns: Sequence[ColumnKey]) -> Array:
        """Return a dense (n_rows, len(columns)) matrix, with NaN for missing values."""
        index_by_column = {column: j for j, column in enumerate(columns)}
        n_columns = len(columns)  # also the index of a scratch column, for all other values
        indexes = [index_by_column.get(column, n_columns) for column in self.column_counts]
        matrix = np.full((self.n_rows, n_columns + 1), np.nan)
        matrix[self._row_indexes, np.array(indexes, np.int64)[self._column_indexes]] = self._values
        return matrix[:, :n_columns]


def select_most_frequent_columns(blocks: Iterable[RowBlock], max_columns: int) -> list[ColumnKey]:
    """Return the columns with the most values, sorted so that a row's key order is irrelevant."""
    counts: collections.Counter[ColumnKey] = collections.Counter()
    for block in blocks:
        counts.update(block.column_counts)
    return sorted(sorted(counts, key=lambda c: (-counts[c], repr(c)))[:max_columns], key=repr)
