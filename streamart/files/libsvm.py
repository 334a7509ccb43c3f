"""The LIBSVM and SVMlight format. river's reader is slower, and takes 0.5 s to import."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, TextIO

from streamart.encoding.limits import MAX_FEATURES
from streamart.files import limits
from streamart.files.blocks import Block, build_block
from streamart.files.errors import ParseError, WarningLog
from streamart.files.lines import LineReader

TARGET_COLUMN = "label"

_INDEX_PATTERN = re.compile(r" ([^ :]+):")
_QUERY_ID_KEY = "qid"
_FIRST_ROW_PATTERN = re.compile(
    r"(\s*#.*\n)*\s*[-+]?[\d.]+([ \t]+(\d+|qid):[-+.\deE]+)+[ \t]*(#|\n|\S*$)"
)


def is_libsvm(head: str) -> bool:
    """Return whether `head` starts with a LIBSVM row. Most such files have no suffix."""
    return _FIRST_ROW_PATTERN.match(head) is not None


def read_libsvm(stream: TextIO, warnings: WarningLog) -> Iterator[Block]:
    """Yield blocks with 0 for each absent index. A first pass collects the indexes."""
    names: set[str] = set()
    for _, row in _iter_rows(stream):
        names.update(_INDEX_PATTERN.findall(row))
        if len(names) > MAX_FEATURES:
            warnings.add(f"With over {MAX_FEATURES:,} features, an absent one was read as missing")
            names.clear()
            break
    zeros = dict.fromkeys(names - {_QUERY_ID_KEY}, 0.0)
    stream.seek(0)
    records, line_numbers, n_cells = [], [], 0
    for line_number, row in _iter_rows(stream):
        records.append(zeros | _parse_record(row, line_number))
        line_numbers.append(line_number)
        n_cells += len(records[-1])
        if n_cells >= limits.BLOCK_CELLS or len(records) >= limits.BLOCK_ROWS:
            yield build_block(records, line_numbers)
            records, line_numbers, n_cells = [], [], 0
    if records:
        yield build_block(records, line_numbers)


def _iter_rows(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Yield the line number and the text of each row, with single spaces and no comment."""
    for line_number, line in LineReader(stream).iter_numbered_lines():
        if row := " ".join(line.partition("#")[0].split()):
            yield line_number, row


def _parse_record(row: str, line_number: int) -> dict[Any, Any]:
    label, *pairs = row.split(" ")
    if ":" in label or "," in label:
        raise ParseError(f"a LIBSVM row starts with one label, not {label[:60]!r}.", line_number)
    try:
        x: dict[Any, Any] = {k: float(v) for k, v in map(str.split, pairs, itertools.repeat(":"))}
    except ValueError:
        raise ParseError("expected a label and then pairs such as 3:0.5.", line_number) from None
    if len(x) != len(pairs) or TARGET_COLUMN in x:
        raise ParseError("this row has a duplicate feature.", line_number)
    x.pop(_QUERY_ID_KEY, None)
    x[TARGET_COLUMN] = label
    return x
