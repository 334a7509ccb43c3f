"""Conversion of blocks of raw cells to chunks of labels, features and event times."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.encoding.event_time import parse_time_array
from streamart.encoding.limits import MAX_FEATURES
from streamart.files.blocks import Block
from streamart.files.chunks import Chunk, build_records
from streamart.files.columns import ColumnContext
from streamart.files.errors import ParseError, format_names
from streamart.files.labels import LabelParser
from streamart.files.type_inference import FeatureParser
from streamart.jit import Array


class ColumnRoles(NamedTuple):
    """The column arguments of `TableFile`, resolved to the exact names in the file."""

    target: str
    drop: Collection[str]
    nominal: Collection[str]
    time: str | None
    label_time: str | None


class BlockParser:
    """The column parsers of one pass over a file, whose state persists between blocks."""

    def __init__(self, roles: ColumnRoles, context: ColumnContext, is_typed: bool) -> None:
        self.roles, self.context = roles, context
        target, is_verbatim = roles.target, roles.target in roles.nominal
        self.label_parser = LabelParser(target, not is_typed, is_verbatim, context.missing_tokens)
        self.feature_parsers: dict[str, FeatureParser] = {}
        self._excluded_columns = {target, roles.label_time, *roles.drop}
        names = filter(None, (roles.time, roles.label_time))
        self._time_parsers = {n: FeatureParser(n, context, is_nominal=False) for n in names}

    def parse_block(self, block: Block) -> Chunk:
        label_cells = _get_dense_column(block, self.roles.target)
        labels = self.label_parser.parse_cells(label_cells, block.line_numbers)
        if not all(labels) and (n_unlabeled := labels.count(None)):
            line_number = block.line_numbers[labels.index(None)]
            self.context.warnings.add("A row has no label", line_number, n_unlabeled)
        columns: dict[Hashable, Array] = {}
        is_structured = False
        # The names are sorted because river's forests sample features by position.
        for name in sorted(block.columns.keys() - self._excluded_columns):
            is_nominal = name in self.roles.nominal or name in block.nominal_columns
            parser = self.feature_parsers.get(name) or FeatureParser(name, self.context, is_nominal)
            if len(self.feature_parsers) < MAX_FEATURES:
                self.feature_parsers[name] = parser
            columns[name] = parser.parse_cells(block.columns[name], block.get_line_numbers(name))
            is_structured |= parser.is_structured
        times, label_times = self._parse_times(block)
        chunk = Chunk(labels, columns, (), block.weights, times, label_times, is_structured)
        if block.row_indexes is not None:
            chunk.records = build_records(columns, len(labels), block.row_indexes)
            chunk.columns = None
        return chunk

    def get_numeric_types(self) -> dict[str, type]:
        """Return `int` or `float` for each column that a reader may convert itself, for speed."""
        parsers = self.feature_parsers.items()
        return {name: dtype for name, parser in parsers if (dtype := parser.numeric_type)}

    def validate_columns(self) -> None:
        """Raise `ParseError` if the file has no labels or no features. Warn of empty columns."""
        target, parsers = self.roles.target, self.feature_parsers
        if not self.label_parser.first_occurrences:
            raise ParseError(f"no row has a label in {target!r}.")
        empty_columns = [name for name, parser in parsers.items() if parser.type_name == "empty"]
        if len(empty_columns) == len(parsers):
            raise ParseError(f"there are no features besides the target {target!r}.")
        if names := [name for name in empty_columns if not name.startswith("column ")]:
            self.context.warnings.add(f"Found no values in {format_names(names)}")

    def _parse_times(self, block: Block) -> tuple[Array | None, Array | None]:
        times = label_times = None
        if name := self.roles.time:
            times = self._parse_time_column(block, name)
            if (is_missing := np.isnan(times)).any():
                line_number = block.line_numbers[int(is_missing.argmax())]
                raise ParseError(f"this row has no time in {name!r}.", line_number)
        if name := self.roles.label_time:
            label_times = self._parse_time_column(block, name)
            if times is not None and label_times.dtype != times.dtype:
                if not np.isnan(label_times).all():
                    message = f"{name!r} and {self.roles.time!r} must both be dates or numbers."
                    raise ParseError(message)
                label_times = np.full(len(times), None, times.dtype)
        return times, label_times

    def _parse_time_column(self, block: Block, name: str) -> Array:
        cells, line_numbers = _get_dense_column(block, name), block.line_numbers
        values = self._time_parsers[name].parse_cells(cells, line_numbers)
        try:
            return parse_time_array(name, values)
        except TypeError, ValueError:
            message = f"column {name!r} holds neither dates nor numbers."
            raise ParseError(message, line_numbers[0]) from None


def _get_dense_column(block: Block, name: str) -> Sequence[Any]:
    """Return one cell per row, with None where a sparse block has no cell."""
    if block.row_indexes is None and name in block.columns:
        column: Sequence[Any] = block.columns[name]
        return column
    cells: list[Any] = [None] * len(block.line_numbers)
    if block.row_indexes and name in block.row_indexes:
        for index, cell in zip(block.row_indexes[name], block.columns[name], strict=True):
            cells[index] = cell
    return cells
