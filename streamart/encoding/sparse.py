"""The sparse columns of a pandas frame, whose fill values are treated as missing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamart.encoding.limits import check_feature_count
from streamart.jit import Array

MAX_DENSIFIED_VALUES = 2**21  # of sparse columns, at one time
BLOCK_ROWS = 128  # small, because a block has the union of its rows' columns


class SparseColumn(Sequence[Any]):
    """A column of length `n_rows` that is missing except at the ascending `row_indexes`."""

    def __init__(self, row_indexes: Array, values: Array, n_rows: int) -> None:
        self.row_indexes, self.values, self.n_rows = row_indexes, values, n_rows

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.to_dense()[index]
        start, stop, _ = index.indices(self.n_rows)
        entries = slice(*self.row_indexes.searchsorted((start, stop)))
        return SparseColumn(self.row_indexes[entries] - start, self.values[entries], stop - start)

    def to_dense(self) -> Array:
        column = np.full(self.n_rows, np.nan, float if self.values.dtype.kind in "biuf" else object)
        column[self.row_indexes] = self.values
        return column


def needs_row_blocks(columns: Mapping[Any, Any], n_rows: int) -> bool:
    """Return whether `columns` have too many sparse values to densify all rows at once."""
    if n_rows <= BLOCK_ROWS or len(columns) * n_rows <= MAX_DENSIFIED_VALUES:
        return False
    n_sparse = sum(isinstance(column, SparseColumn) for column in columns.values())
    return n_sparse * n_rows > MAX_DENSIFIED_VALUES


def iter_row_blocks(columns: Mapping[Any, Any], n_rows: int) -> Iterator[tuple[slice, Any]]:
    """Yield the row range and the non-empty columns of each block of BLOCK_ROWS rows."""
    names_by_block: list[list[Any]] = [[] for _ in range(0, n_rows, BLOCK_ROWS)]
    feature_counts = np.zeros(n_rows, np.int64)
    for name, column in columns.items():
        rows = column.row_indexes if isinstance(column, SparseColumn) else np.arange(n_rows)
        feature_counts[rows] += 1
        for block in set((rows // BLOCK_ROWS).tolist()):
            names_by_block[block].append(name)
    check_feature_count(int(feature_counts.max()))
    for block, names in enumerate(names_by_block):
        row_range = slice(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, n_rows))
        yield row_range, {name: columns[name][row_range] for name in names}
