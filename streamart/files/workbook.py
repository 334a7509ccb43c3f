"""Excel workbooks, read row by row with openpyxl."""

import contextlib
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import openpyxl

from streamart.files import limits
from streamart.files.blocks import Block
from streamart.files.errors import ErrorHint, ParseError, format_names
from streamart.files.header import (
    HEADER_SEARCH_ROWS,
    HeaderCandidate,
    NumberedRow,
    compute_trimmed_width,
    find_header_candidate,
    parse_header,
)
from streamart.files.read_context import ReadContext, resolve_name
from streamart.files.row_filter import RowFilter


def read_workbook(file: IO[bytes], context: ReadContext) -> Iterator[Block]:
    """Yield the blocks of the requested sheet, or of the only sheet with the target column."""
    context.warnings.location_unit = "row"
    # openpyxl warns of styles and extensions that would be lost if it saved the workbook.
    warnings.filterwarnings("ignore", module=r"openpyxl\.")
    with _translate_errors():
        sizes = [(info.compress_size, info.file_size) for info in zipfile.ZipFile(file).infolist()]
        limits.check_compression_ratio(*map(sum, zip(*sizes, strict=True)))
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    names = [resolve_name(context.member, sheets, "sheet")] if context.member else list(sheets)
    row_counts = {name: sheets[name].max_row or 0 for name in names}
    if not (table := _find_table({name: sheets[name] for name in names}, context)):
        return
    name, candidate = table
    header = parse_header(candidate, context)
    row_filter, width = RowFilter(header, context.warnings), len(header.names)
    yield row_filter.build_empty_block()
    rows = (row for row in _iter_rows(sheets[name]) if row.first_line > header.last_line)
    while batch := list(itertools.islice(rows, limits.compute_block_rows(width))):
        row_numbers = [row.first_line for row in batch]
        context.progress = row_numbers[-1] / max(row_counts[name], row_numbers[-1])
        yield row_filter.build_block_from_rows([_pad_row(row, width) for row in batch], row_numbers)


def _find_table(sheets: dict[str, Any], context: ReadContext) -> tuple[str, HeaderCandidate] | None:
    heads = {name: rows for name, sheet in sheets.items() if (rows := _read_head_rows(sheet))}
    for requires_target in context.header_search_modes:
        candidates = {
            name: candidate
            for name, rows in heads.items()
            if (candidate := find_header_candidate(rows, context, requires_target))
        }
        if not candidates:
            continue
        name = next(iter(candidates))
        if len(candidates) > 1 and (requires_target or context.header is False):
            message = f"the table could be on any of the sheets {format_names(candidates)}."
            raise ParseError(message, None, ErrorHint("To choose", "part", name))
        if len(heads) > 1:
            context.warnings.add(f"Read the sheet {name!r}")
        return name, candidates[name]
    return None


def _read_head_rows(sheet: Any) -> list[NumberedRow]:
    """Return the first rows of `sheet`, padded to equal width."""
    rows = list(itertools.islice(_iter_rows(sheet), HEADER_SEARCH_ROWS))
    width = max((compute_trimmed_width(row.cells) for row in rows), default=0)
    return [row._replace(cells=_pad_row(row, width)[:width]) for row in rows]


def _iter_rows(sheet: Any) -> Iterator[NumberedRow]:
    sheet.reset_dimensions()  # Many writers declare too few rows, and openpyxl would stop there.
    with _translate_errors():
        for row_number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            if compute_trimmed_width(cells):
                yield NumberedRow(cells, row_number, row_number)


def _pad_row(row: NumberedRow, width: int) -> list[Any]:
    return [*row.cells, *[None] * (width - len(row.cells))]


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except ParseError, OSError, MemoryError:
        raise
    except Exception as error:  # openpyxl propagates any error of its zip and XML readers.
        message = f"this is not a valid .xlsx workbook, or it is encrypted ({error})."
        raise ParseError(message) from None
