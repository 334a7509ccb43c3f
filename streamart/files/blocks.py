"""Blocks of raw cells, the output of the reader of each file format."""

import collections
import contextlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

_MAX_DENSE_CELLS_PER_VALUE = 8  # above this ratio, a block is stored as sparse


class Block(NamedTuple):
    """Consecutive rows, stored by column. A column is a sequence of cells or an array."""

    columns: dict[str, Any]
    line_numbers: Sequence[int]  # the first line of each row
    row_indexes: dict[str, list[int]] | None = None  # the row of each cell, if the block is sparse
    nominal_columns: Collection[str] = ()  # as declared by the file
    weights: Sequence[float] | None = None

    def get_line_numbers(self, name: str) -> Sequence[int]:
        """Return the line number of each cell of the column `name`."""
        if self.row_indexes is None:
            return self.line_numbers
        return [self.line_numbers[i] for i in self.row_indexes[name]]


def build_block(records: Sequence[dict[str, Any]], line_numbers: Sequence[int]) -> Block:
    """Convert one dict per row to a dense or a sparse block."""
    if len(set(map(len, records))) == 1:
        with contextlib.suppress(KeyError):  # Usually all rows have the same keys.
            dense_columns = {name: [row[name] for row in records] for name in records[0]}
            return Block(dense_columns, line_numbers)
    names = set().union(*records)
    if len(names) * len(records) <= _MAX_DENSE_CELLS_PER_VALUE * sum(map(len, records)):
        return Block({name: [row.get(name) for row in records] for name in names}, line_numbers)
    columns, row_indexes = collections.defaultdict(list), collections.defaultdict(list)
    for index, row in enumerate(records):
        for name, value in row.items():
            columns[name].append(value)
            row_indexes[name].append(index)
    return Block(dict(columns), line_numbers, dict(row_indexes))
