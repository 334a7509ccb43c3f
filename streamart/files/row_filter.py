"""Removal of the rows that are not data: comments, units, totals and repeated headers."""

import re
from collections.abc import Sequence
from typing import Any

from streamart.files.blocks import Block
from streamart.files.errors import ParseError, WarningLog, format_names
from streamart.files.header import Header, compute_trimmed_width, is_comment, is_nonempty
from streamart.files.number_formats import is_number

_TOTAL_PATTERN = re.compile(r"\s*((grand )?totals?|sum|summe|gesamt|totale)\s*:?\s*", re.IGNORECASE)
_EMPTY_UNIT_TOKENS = (None, "", "-", "[-]", "[]")
_LONG_ROW_CAUSES = "an unquoted decimal comma, thousands separator or cell separator"
_SHORT_ROW_CAUSES = "a footnote, an unclosed quotation mark or a truncated file"


class RowFilter:
    """A builder of blocks from a table's data rows, which warns of each skipped nonblank row."""

    def __init__(self, header: Header, warnings: WarningLog) -> None:
        self.header, self.warnings = header, warnings
        self._is_first_block = True

    def build_empty_block(self) -> Block:
        return self.build_block_from_columns([()] * len(self.header.names), ())

    def build_block_from_rows(self, rows: list[Any], line_numbers: Sequence[int]) -> Block:
        names = self.header.names
        if set(map(len, rows)) != {len(names)} or [""] * len(names) in rows or names in rows:
            rows, line_numbers = self._filter_rows(rows, line_numbers)
        if self._is_first_block and len(rows) > 1 and self._is_unit_row(rows[0], rows[1]):
            self.warnings.add("Skipped a row of units", line_numbers[0])
            rows, line_numbers = rows[1:], line_numbers[1:]
        if not rows:
            return self.build_empty_block()
        return self.build_block_from_columns(list(zip(*rows, strict=True)), line_numbers)

    def has_only_data_rows(self, columns: list[Any]) -> bool:
        """Return whether the target column rules out blank rows, units and repeated headers."""
        index = self.header.target_index or 0
        return {*_EMPTY_UNIT_TOKENS, self.header.names[index]}.isdisjoint(columns[index])

    def build_block_from_columns(self, columns: list[Any], line_numbers: Sequence[int]) -> Block:
        self._is_first_block &= not line_numbers
        if line_numbers and self._has_totals_row(columns):
            self.warnings.add("Skipped a row of totals", line_numbers[-1])
            columns, line_numbers = [cells[:-1] for cells in columns], line_numbers[:-1]
        columns_by_name = dict(zip(self.header.names, columns, strict=True))
        for name in self.header.index_columns:
            del columns_by_name[name]
        return Block(columns_by_name, line_numbers)

    def _is_unit_row(self, row: Sequence[Any], next_row: Sequence[Any]) -> bool:
        index = self.header.target_index
        is_unlabeled = index is not None and row[index] in _EMPTY_UNIT_TOKENS
        return is_unlabeled and not any(map(is_number, row)) and any(map(is_number, next_row))

    def _has_totals_row(self, columns: list[Any]) -> bool:
        """Return whether only the last row starts with a word like "Total", and has no class."""
        column = next((cells for cells in columns if is_nonempty(cells[-1])), columns[0])
        cell, index = column[-1], self.header.target_index
        if index is None or not (isinstance(cell, str) and _TOTAL_PATTERN.fullmatch(cell)):
            return False
        *labels, last_label = columns[index]
        return column.count(cell) == 1 and (not is_nonempty(last_label) or last_label not in labels)

    def _filter_rows(
        self, rows: list[Any], line_numbers: Sequence[int]
    ) -> tuple[list[Any], list[int]]:
        """Return the data rows, each with one cell per column, and their line numbers."""
        names, width = self.header.names, len(self.header.names)
        data_rows, data_line_numbers = [], []
        for row, line_number in zip(rows, line_numbers, strict=True):
            if not (trimmed_width := compute_trimmed_width(row)):
                continue
            if row == names:
                self.warnings.add("Skipped a repeat of the header", line_number)
            elif trimmed_width <= width <= len(row):
                data_rows.append(row[:width])
                data_line_numbers.append(line_number)
            elif is_comment(row):
                self.warnings.add("Skipped a comment", line_number)
            else:
                causes = _LONG_ROW_CAUSES if len(row) > width else _SHORT_ROW_CAUSES
                message = f"{len(row)} cells where the table has {width}. Look for {causes}."
                raise ParseError(f"{message} Columns found: {format_names(names)}.", line_number)
        return data_rows, data_line_numbers
