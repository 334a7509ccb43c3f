"""Detection of the header among the first rows of a table, and naming of the columns."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamart.files.columns import is_missing_token
from streamart.files.errors import ErrorHint, ParseError, format_names
from streamart.files.limits import check_column_count
from streamart.files.number_formats import is_float_literal, is_number
from streamart.files.read_context import ReadContext, normalize_name

HEADER_SEARCH_ROWS = 500  # Instruments write a few hundred rows of metadata above the header.

_MAX_COMPARED_ROWS = 50
# The header cells that pandas and R write for an unnamed index.
_INDEX_COLUMN_PATTERN = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.1")


class NumberedRow(NamedTuple):
    """A nonblank row and the range of its line numbers."""

    cells: Sequence[Any]
    first_line: int
    last_line: int


class Header(NamedTuple):
    """The columns of a table."""

    names: list[str]
    index_columns: list[str]  # dropped from each block
    target_index: int | None
    last_line: int  # the line before the data


class HeaderCandidate(NamedTuple):
    """A row that may be the header, or the first row of a table without one."""

    rows: Sequence[NumberedRow]
    row_index: int
    cells: list[str]

    @property
    def following_rows(self) -> list[Sequence[Any]]:
        return [row.cells for row in self.rows[self.row_index + 1 :][:_MAX_COMPARED_ROWS]]

    @property
    def width_match_fraction(self) -> float:
        """The fraction of the following rows with the same width, apart from a row name."""
        width, trimmed_width = len(self.cells), compute_trimmed_width(self.cells)
        matches = [
            trimmed_width <= len(row) and compute_trimmed_width(row) <= width + 1
            for row in self.following_rows
        ]
        return sum(matches) / len(matches) if matches else 1.0

    @property
    def is_table_start(self) -> bool:
        """Whether the row spans most columns of the following rows, unlike a title or metadata."""
        if len(self.cells) < 2:
            return False
        n_names, has_index = sum(map(bool, self.cells)), not self.cells[0]
        widths = sorted(sum(map(is_nonempty, row)) for row in self.following_rows) or [0]
        return (
            n_names + has_index > widths[len(widths) // 2] / 2
            and (n_names > 1 or has_index)  # A single name is a title, unless it follows an index.
            and self.width_match_fraction > 0.5
        )

    @property
    def is_sparse_data_row(self) -> bool:
        """Whether the row has a number and as many cells as the next, even if most are empty."""
        has_same_width = [len(row) for row in self.following_rows[:1]] == [len(self.cells)]
        return has_same_width and len(self.cells) > 1 and any(map(is_number, self.cells))


def is_nonempty(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def compute_trimmed_width(cells: Sequence[Any]) -> int:
    """Return the number of cells, excluding trailing empty ones."""
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if is_nonempty(cell)), 0)


def is_comment(cells: Sequence[Any]) -> bool:
    return isinstance(cells[0], str) and cells[0].startswith(("#", "%", "//", "```"))


def find_header_candidate(
    rows: Sequence[NumberedRow], context: ReadContext, requires_target: bool
) -> HeaderCandidate | None:
    """Return the first row that starts a table and, if `requires_target`, names the target."""
    for index, row in enumerate(rows):
        variants = [_to_strings(row.cells)]
        if requires_target:
            first, *others = variants[0]
            if first.startswith("#"):  # NumPy writes the header as a comment.
                uncommented = [first.lstrip("# "), *others] if first != "#" else others
                is_wider = index + 1 < len(rows) and len(row.cells) > len(rows[index + 1].cells)
                variants.insert(0 if is_wider else 1, uncommented)
            variants = [v for v in variants if _find_column_index(context.target, v) is not None]
        elif is_comment(row.cells):
            continue
        if variants:
            candidate = HeaderCandidate(rows, index, variants[0])
            is_data = context.header is False and candidate.is_sparse_data_row
            if is_data or candidate.is_table_start:
                return candidate
    return None


def parse_header(
    candidate: HeaderCandidate, context: ReadContext, has_row_names: bool = False
) -> Header:
    """Validate `candidate` and name the columns. `has_row_names` prepends an index column."""
    row, cells = candidate.rows[candidate.row_index], candidate.cells
    check_column_count(len(cells), row.first_line)
    if context.header is None and _is_data_row(candidate, context):
        raise ParseError(
            f"the table seems to have no header. This row looks like data: {format_names(cells)}.",
            row.first_line,
            ErrorHint("To name the columns 1, 2, 3 and so on", "header", False),
            ErrorHint("If this row is the header", "header", True),
        )
    if n_skipped := candidate.row_index:
        first_line = candidate.rows[0].first_line
        context.warnings.add("Skipped the text above the table", first_line, n_skipped)
    if context.header is False:
        names = [str(i) for i in range(1, len(cells) + 1)]
        return Header(names, [], _find_column_index(context.target, names), row.first_line - 1)
    data_rows = candidate.following_rows
    width = max([compute_trimmed_width(cells), *map(len, data_rows)])
    cells = [""] * has_row_names + cells[:width]
    names = [cell or f"column {i}" for i, cell in enumerate(cells, 1)]
    names = _deduplicate_names(names, context, row.first_line)
    n_leading = len(list(itertools.takewhile(_INDEX_COLUMN_PATTERN.fullmatch, cells)))
    index_columns = [name for name in names[:n_leading] if not context.is_referenced(name)]
    for name in index_columns:
        c = names.index(name)
        if any(c < len(data_row) and is_nonempty(data_row[c]) for data_row in data_rows):
            context.warn_dropped_index(name)
    return Header(names, index_columns, _find_column_index(context.target, names), row.last_line)


def _to_strings(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _find_column_index(name: str | None, cells: list[str]) -> int | None:
    if not name:
        return None
    if name not in cells:
        name, cells = normalize_name(name), list(map(normalize_name, cells))
    return cells.index(name) if name in cells else None


def _is_data_row(candidate: HeaderCandidate, context: ReadContext) -> bool:
    """Return whether `candidate` resembles its neighbors. Ascending numbers count as names."""
    cells = candidate.cells
    if candidate.row_index and any(map(is_number, cells)):
        previous = _to_strings(candidate.rows[candidate.row_index - 1].cells)
        if len(previous) == len(cells) and all(previous) and any(map(is_number, previous)):
            return True
    rows = (row.cells for row in candidate.rows[candidate.row_index + 1 :])
    rows = (row for row in rows if len(row) == len(cells) and row != cells)
    columns = list(map(_to_strings, zip(*rows, strict=True)))
    if not columns or any(map(_is_numeric_column_name, cells, columns, strict=True)):
        return False
    numbers = [float(cell) for cell in cells if is_float_literal(cell)]
    if any(numbers == list(range(start, start + len(cells))) for start in (0, 1)):
        return False
    is_repeated = [bool(cell) and cell in columns[c] for c, cell in enumerate(cells)]
    is_sorted = len(numbers) > 2 and numbers == sorted(set(numbers))
    is_mostly_numeric = not is_sorted and 2 * sum(map(is_number, cells)) >= len(cells)
    if (target_index := _find_column_index(context.target, cells)) is None:
        return is_mostly_numeric or 2 * sum(is_repeated) >= len(cells)
    return is_repeated[target_index] or (is_mostly_numeric and any(n % 1 for n in numbers))


def _is_numeric_column_name(cell: str, column: Sequence[str]) -> bool:
    """Return whether `cell` is text and `column` is numeric."""
    if is_missing_token(cell) or is_number(cell):
        return False
    values = itertools.filterfalse(is_missing_token, column[:_MAX_COMPARED_ROWS])
    return is_number(next(values, None)) and all(map(is_number, values))


def _deduplicate_names(names: list[str], context: ReadContext, line_number: int) -> list[str]:
    """Number the duplicates of a name. Raise `ParseError` if an option refers to that name."""
    counts: collections.Counter[str] = collections.Counter()
    unique_names, original_names = [], set(names)
    for name in names:
        counts[name] += 1
        numbered_name = f"{name} ({counts[name]})"
        if counts[name] > 1:
            if context.is_referenced(name) or numbered_name in original_names:
                message = f"more than one column is named {name!r}. Rename one of them."
                raise ParseError(message, line_number)
            context.warnings.add(f"A second column named {name!r} was read as '{name} (2)'")
        unique_names.append(numbered_name if counts[name] > 1 else name)
    return unique_names
