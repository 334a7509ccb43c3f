"""The base class and the shared context of the number, date and text parsers."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamart.encoding.scalars import MISSING_TOKENS, is_null
from streamart.files.errors import ErrorHint, WarningLog
from streamart.files.format_detection import FormatDetector
from streamart.jit import Array

_MISSING_TOKEN_PATTERN = re.compile(
    r"na|n\.[ad]\.?|none|nil|nat|[-+]?inf|unknown|missing|<na>|[-\u2013\u2014.]{1,3}"
    r"|\\n|#[a-z/0]+[!?]",
    re.IGNORECASE,
)


def is_missing_token(text: str) -> bool:
    """Return whether `text` denotes a missing number or date, as in R, SAS, MySQL or Excel."""
    text = text.strip()
    return text.lower() in MISSING_TOKENS or _MISSING_TOKEN_PATTERN.fullmatch(text) is not None


@dataclasses.dataclass
class ColumnContext:
    """The state and the `TableFile` options that the column parsers of one pass share."""

    format_detector: FormatDetector
    warnings: WarningLog
    decimal_separator: str | None
    date_order: str | None
    missing_tokens: Collection[str]

    def is_missing(self, cell: Any) -> bool:
        """Return whether `cell` is missing in a column of numbers or dates."""
        if isinstance(cell, str):
            return is_missing_token(cell) or cell.strip() in self.missing_tokens
        return not isinstance(cell, list | dict) and is_null(cell)


class ColumnParser:
    """A parser of one column, block by block. The base class returns the cells unchanged."""

    type_name = "nested values"
    is_structured = True  # whether values may be other than numbers and text

    def __init__(self, name: str, context: ColumnContext) -> None:
        self.name, self.context = name, context
        self.drop_hint = ErrorHint("To exclude the column", "drop", [name])

    def parse_cells(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        return np.fromiter(cells, object, len(cells))
