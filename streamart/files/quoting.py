"""Splitting of lines with NumPy or `csv`, and detection of stray quotes that would merge rows."""

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.files.errors import ParseError, WarningLog
from streamart.files.header import Header
from streamart.files.lines import LineReader
from streamart.jit import Array

_ESCAPED_QUOTE_PATTERN = re.compile(r'[^"\\]\\"\w')  # R and MySQL write \" instead of "".


class Dialect(NamedTuple):
    """The syntax of a table. The separator " " matches any run of spaces and tabs."""

    separator: str
    escape_character: str | None

    @classmethod
    def from_sample(cls, text: str, separator: str) -> Dialect:
        has_quotes = f'{separator}"' in text or '\n"' in text
        return cls(separator, "\\" if has_quotes and _ESCAPED_QUOTE_PATTERN.search(text) else None)

    @property
    def is_whitespace(self) -> bool:
        return self.separator == " "

    def create_reader(self, lines: Iterable[str], strict: bool, quoted: bool = True) -> Any:
        if self.is_whitespace:
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            escapechar=self.escape_character,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )


def split_columns(
    lines: list[str], dtypes: Iterable[type], separator: str | None, quote: str | None = None
) -> list[Array] | None:
    """Return a column for each of `dtypes`, or None if a line is blank.

    Raise `ValueError` if a row does not match. A `separator` of None matches runs of whitespace.
    """
    if not lines[0].strip():  # NumPy warns if all lines are blank.
        return None
    dtype = np.dtype([("", column_type) for column_type in dtypes])
    table = np.loadtxt(lines, dtype, comments=None, delimiter=separator, quotechar=quote, ndmin=1)
    return [table[field] for field in dtype.names or ()] if len(table) == len(lines) else None


def split_rows(
    lines: list[str], reader: LineReader, dialect: Dialect, header: Header, warnings: WarningLog
) -> tuple[list[list[str]], Sequence[int]]:
    """Consume the rows that start in the peeked `lines`. Return them with their line numbers."""
    with contextlib.suppress(csv.Error):
        rows = list(dialect.create_reader(lines, strict=True))
        if len(rows) == len(lines):
            return rows, reader.skip(len(lines))
    splitter = _MultilineRowSplitter(lines, dialect, header, warnings)
    rows, line_numbers, end = [], [], reader.line_number + len(lines)
    while reader.line_number < end:
        row, n_lines = splitter.split_next_row(reader)
        rows.append(row)
        line_numbers.append(reader.skip(n_lines).start)
    return rows, line_numbers


class _MultilineRowSplitter:
    """The slow path, for `lines` with a quote that is not closed on the same line."""

    def __init__(
        self, lines: list[str], dialect: Dialect, header: Header, warnings: WarningLog
    ) -> None:
        self.lines, self.dialect, self.warnings = lines, dialect, warnings
        self.n_columns, self.target_index = len(header.names), header.target_index or 0

    def split_next_row(self, reader: LineReader) -> tuple[list[str], int]:
        """Return the cells of the next row and its number of lines."""
        csv_reader = self.dialect.create_reader(reader.iter_lookahead(), strict=True)
        with contextlib.suppress(csv.Error):
            row: list[str] = next(csv_reader)
            if (n_lines := csv_reader.line_num) == 1:
                return row, 1
            if not self._contains_data_rows(itertools.islice(reader.iter_lookahead(), n_lines)):
                self.warnings.add("Read a quoted cell that spans lines", reader.line_number)
                return row, n_lines
        line = next(reader.iter_lookahead())
        row = self._split_line(line, quoted=False)
        if self._is_valid_row(row) and not self._has_space_after_quote(line):
            self.warnings.add("Read a stray quotation mark as text", reader.line_number)
            return row, 1
        if line.count('"') % 2 == 0:
            return self._split_line(line), 1
        raise ParseError(
            "an unclosed quotation mark would merge the following rows. Close it or remove it.",
            reader.line_number,
        )

    def _split_line(self, line: str, quoted: bool = True) -> list[str]:
        rows = self.dialect.create_reader([line.rstrip("\n")], strict=False, quoted=quoted)
        return next(rows, [])

    def _has_space_after_quote(self, line: str) -> bool:
        """Return whether spaces follow a closing quote, which strict `csv` rejects."""
        separator = re.escape(self.dialect.separator)
        return not line.count('"') % 2 and bool(re.search(rf'" +({separator}|$)', line))

    def _is_valid_row(self, cells: list[str]) -> bool:
        return len(cells) == self.n_columns and '"' not in cells[self.target_index]

    def _contains_data_rows(self, lines: Iterable[str]) -> bool:
        """Return whether the `lines` of one quoted cell are table rows rather than free text."""
        rows = [self._split_line(line, quoted=False) for line in lines]
        is_labeled = [
            len(row) == self.n_columns and row[self.target_index].strip(' "') in self._labels
            for row in rows
        ]
        if self.dialect.separator == "\t" and all(map(self._is_valid_row, rows)):
            return True  # Free text rarely has tabs, so these are rows even with unseen labels.
        return all(is_labeled) or any(is_labeled[1:-1])

    @functools.cached_property
    def _labels(self) -> set[str]:
        """The labels that `csv` finds in `lines`."""
        rows = self.dialect.create_reader(self.lines, strict=False)
        return {row[self.target_index].strip() for row in rows if len(row) == self.n_columns} - {""}
