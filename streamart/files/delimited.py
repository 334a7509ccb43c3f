"""Text tables whose cells are separated by commas, semicolons, tabs, pipes or spaces."""

import contextlib
import csv
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamart.encoding.scalars import LONG_ID_THRESHOLD
from streamart.files import limits
from streamart.files.blocks import Block
from streamart.files.errors import ParseError
from streamart.files.header import (
    HEADER_SEARCH_ROWS,
    HeaderCandidate,
    NumberedRow,
    find_header_candidate,
    parse_header,
)
from streamart.files.lines import LineReader
from streamart.files.number_formats import is_number
from streamart.files.quoting import Dialect, split_columns, split_rows
from streamart.files.read_context import ReadContext
from streamart.files.row_filter import RowFilter

SEPARATORS = "\t;|, "  # The earlier one wins a tie, because it occurs less often inside cells.

_SEPARATOR_LINE_PATTERN = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_MAX_HEAD_CHARACTERS = 200_000
_MIN_HEAD_ROWS = 10


def read_delimited(reader: LineReader, context: ReadContext) -> Iterator[Block]:
    # The limit is process-wide, and its default rejects a cell of 128 kB.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))
    separators = context.separator or SEPARATORS
    if match := _SEPARATOR_LINE_PATTERN.fullmatch("".join(reader.peek(1))):
        separators = context.separator or match[1]
        reader.skip(1)
    head = reader.peek(HEADER_SEARCH_ROWS)
    if not (table := _find_table(head, reader.line_number, separators, context)):
        return
    candidate, dialect = table
    header = parse_header(candidate, context, _has_row_names(candidate, dialect, head, context))
    reader.skip(header.last_line + 1 - reader.line_number)
    row_filter = RowFilter(header, context.warnings)
    yield row_filter.build_empty_block()
    while lines := reader.peek(limits.compute_block_rows(len(header.names))):
        if not any(lines):
            reader.skip(len(lines))
            continue
        columns = _parse_unquoted_rows(lines, dialect, header.names, context.numeric_types)
        if columns and row_filter.has_only_data_rows(columns):
            yield row_filter.build_block_from_columns(columns, reader.skip(len(lines)))
        else:
            rows, line_numbers = split_rows(lines, reader, dialect, header, context.warnings)
            yield row_filter.build_block_from_rows(rows, line_numbers)


def _find_table(
    head: list[str], first_line: int, separators: str, context: ReadContext
) -> tuple[HeaderCandidate, Dialect] | None:
    """Return the header and the dialect for which most rows have the width of the header."""
    text = "\n".join(head)
    separators = "".join(s for s in separators if s in text) or separators[0]
    dialects = [Dialect.from_sample(text, separator) for separator in separators]
    tables = {d: rows for d in dialects if (rows := _parse_head_rows(head, first_line, d))}
    for requires_target in context.header_search_modes:
        matches = [
            (candidate, dialect)
            for dialect, rows in tables.items()
            if (candidate := find_header_candidate(rows, context, requires_target))
            and not _is_space_padding(candidate, dialect)
        ]
        if matches:  # Spaces have a penalty, because many cells contain them.
            return max(matches, key=lambda m: m[0].width_match_fraction - 0.01 * m[1].is_whitespace)
        # Fall back to the first row, so that the error names the row with the wrong width.
        first_rows = [
            (HeaderCandidate(rows, 0, [cell.strip() for cell in rows[0].cells]), dialect)
            for dialect, rows in tables.items()
        ]
        first_rows.sort(key=lambda match: (match[1].is_whitespace, -len(match[0].cells)))
        if first_rows and (not requires_target or context.target in first_rows[0][0].cells):
            return first_rows[0]
    return None


def _is_space_padding(candidate: HeaderCandidate, dialect: Dialect) -> bool:
    """Return whether `dialect` splits at spaces that follow another separator, as in "a, b"."""
    suffixes = tuple(SEPARATORS)
    return dialect.is_whitespace and any(cell.endswith(suffixes) for cell in candidate.cells)


def _parse_head_rows(head: list[str], first_line: int, dialect: Dialect) -> list[NumberedRow]:
    reader = dialect.create_reader((line + "\n" for line in head), strict=False)
    rows: list[NumberedRow] = []
    line_number, size = first_line, 0
    with contextlib.suppress(csv.Error):
        for cells in reader:
            if text := "".join(cells).strip():
                rows.append(NumberedRow(cells, line_number, first_line + reader.line_num - 1))
            line_number, size = first_line + reader.line_num, size + len(text) + len(cells)
            if size > _MAX_HEAD_CHARACTERS and len(rows) >= _MIN_HEAD_ROWS:
                break
    return rows


def _has_row_names(
    candidate: HeaderCandidate, dialect: Dialect, head: list[str], context: ReadContext
) -> bool:
    """Return whether each row starts with a unique name that has no header cell, as in R."""
    rows, width = candidate.following_rows, len(candidate.cells) + 1
    if context.header is False or not rows or any(len(row) != width for row in rows):
        return False
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in rows):
        return False
    if any("." in name and is_number(name) for name in names):
        return False
    is_quoted = any(line.startswith(f'"{names[0]}"') for line in head)
    is_sequential = names == [str(i) for i in range(1, len(names) + 1)]
    if dialect.separator == "," and not is_quoted and not is_sequential:
        decimal_commas = (re.search(r"\d,\d+(,|$)", ",".join(row)) for row in rows)
        if all(decimal_commas) and all(map(is_number, names)):
            raise ParseError(
                "each row has one cell more than the header. If that is a row name, start the "
                "header with a comma. If it is a decimal comma, put such numbers in quotes.",
                candidate.rows[candidate.row_index + 1].first_line,
            )
    return True


def _parse_unquoted_rows(
    lines: list[str], dialect: Dialect, names: list[str], numeric_types: Mapping[str, type]
) -> list[Any] | None:
    """Return the columns if all `lines` are complete, unquoted rows. NumPy is 3 times faster."""
    if '"' in "".join(lines):
        return None
    separator = None if dialect.is_whitespace else dialect.separator
    try:
        arrays = split_columns(lines, (numeric_types.get(n, object) for n in names), separator)
    except ValueError, OverflowError:
        return _parse_unquoted_rows(lines, dialect, names, {}) if numeric_types else None
    if arrays is None:
        return None
    columns = [array.tolist() if array.dtype == object else array.astype(float) for array in arrays]
    numbers = (column for column in columns if isinstance(column, np.ndarray))
    has_rounded_ids = any((abs(column) >= LONG_ID_THRESHOLD).any() for column in numbers)
    return None if has_rounded_ids else columns
