"""Inference of a column's type from its first values: numbers, dates, codes or text."""

import datetime
import decimal
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamart.files.columns import ColumnContext, ColumnParser
from streamart.files.dates import TYPE_SAMPLE_SIZE, DateParser, is_date_column
from streamart.files.number_formats import (
    FormattedNumber,
    is_float_literal,
    is_number,
    is_text_unit,
    parse_formatted_number,
)
from streamart.files.numeric_columns import NumberParser, parse_unformatted_numbers
from streamart.files.serial_dates import convert_serial_dates, is_serial_date_column
from streamart.files.text_columns import BooleanParser, TextParser, is_boolean_column
from streamart.jit import Array

_MAX_UNIT_CATEGORIES = 8  # distinct values with a unit, such as 3G and 4G
_MAX_MIXED_CATEGORIES = 25  # such as 2, 4 and "more"; so few lose little as categories
_LETTER_CODE_PATTERN = re.compile(r"[A-Z]{1,3}\d[\d.]*")
_MEASUREMENT_PATTERN = re.compile(
    r"[<>~≈≤≥$€£].*|(ca|approx|about|over|under)\b.*|[\d.,]+( \D+|[kmc]?[gmls]|k|h|min|[kmg]b)",
    re.IGNORECASE,
)
_NUMERIC_TYPES = (int, float, decimal.Decimal, datetime.timedelta)


class FeatureParser:
    """A parser of one column, which selects a `ColumnParser` at the first nonempty block."""

    def __init__(self, name: str, context: ColumnContext, is_nominal: bool) -> None:
        self.name, self.context = name, context
        self._parser: ColumnParser | None = TextParser(name, context, True) if is_nominal else None
        self._has_serial_dates = False

    @property
    def type_name(self) -> str:
        if self._has_serial_dates:
            return DateParser.type_name
        return self._parser.type_name if self._parser else "empty"

    @property
    def numeric_type(self) -> type | None:
        return self._parser.numeric_type if isinstance(self._parser, NumberParser) else None

    @property
    def is_nominal(self) -> bool:
        """Whether numbers and dates get the category prefix."""
        return isinstance(self._parser, TextParser) and self._parser.is_nominal

    @property
    def is_structured(self) -> bool:
        return self._has_serial_dates or (self._parser is not None and self._parser.is_structured)

    def parse_cells(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        if self._parser is not None:
            values = self._parser.parse_cells(cells, line_numbers)
        else:
            values = self._parse_first_block(cells, line_numbers)
            if is_serial_date_column(self.name, values):
                self._has_serial_dates = True
                self.context.warnings.add(f"Read {self.name!r} as a spreadsheet's serial dates")
        return convert_serial_dates(values) if self._has_serial_dates else values

    def _parse_first_block(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        if (numbers := parse_unformatted_numbers(cells)) is not None:
            self._parser = NumberParser(self.name, self.context, cells)
            return self._parser.parse_first_block(cells, line_numbers, numbers)
        parser = self._parser = self._select_parser(cells)
        return parser.parse_cells(cells, line_numbers) if parser else np.full(len(cells), np.nan)

    def _select_parser(self, cells: Sequence[Any]) -> ColumnParser | None:
        """Return a parser for the type of `cells`, or None if all are missing."""
        name, context = self.name, self.context
        if isinstance(cells, np.ndarray):
            is_date = cells.dtype.kind == "M"
            return DateParser(name, context) if is_date else NumberParser(name, context, cells)
        try:
            counts = Counter(cells)
        except TypeError:
            return ColumnParser(name, context)
        values = [cell for cell in counts if not context.is_missing(cell)]
        if not values:
            return None
        if is_date_column(sample := values[:TYPE_SAMPLE_SIZE]):
            return DateParser(name, context)
        if is_boolean_column(values):
            return BooleanParser(name, context, is_nominal=False)
        if all(map(is_number, sample)) and 2 * sum(map(_is_numeric_literal, sample)) < len(sample):
            return NumberParser(name, context, cells)  # Codes would lack number formatting.
        if all(isinstance(value, str) and value.isidentifier() for value in values):
            return TextParser(name, context, is_nominal=False)
        literals = set(filter(_is_numeric_literal, values))
        texts = Counter({str(v).strip(): counts[v] for v in values if v not in literals})
        formatted = {text: number for text in texts if (number := parse_formatted_number(text))}
        if len(formatted) <= _MAX_UNIT_CATEGORIES:
            formatted = {text: n for text, n in formatted.items() if not is_text_unit(n.unit)}
        units = {number.unit for number in formatted.values()}
        has_one_format = len(formatted) == len(texts) and len(units) <= 1
        if has_one_format and not (literals and any(map(is_text_unit, units))):
            return NumberParser(name, context, cells)
        if _is_code_column({str(v).strip(): counts[v] for v in literals}, texts, formatted):
            if literals:
                context.warnings.add(f"Read {name!r} as categories: it mixes numbers and codes")
            return TextParser(name, context, is_nominal=bool(literals))
        n_numbers = sum(counts[v] for v in literals) + sum(texts[text] for text in formatted)
        if 2 * n_numbers > sum(map(counts.__getitem__, values)):
            return NumberParser(name, context, cells)  # It reports the first invalid cell.
        return TextParser(name, context, is_nominal=False)


def _is_numeric_literal(cell: Any) -> bool:
    return is_float_literal(cell) if isinstance(cell, str) else isinstance(cell, _NUMERIC_TYPES)


def _is_code_column(
    literals: dict[str, int], texts: Counter[str], formatted: dict[str, FormattedNumber]
) -> bool:
    """Return whether a mixed column holds codes, such as seats, and not mistyped measurements.

    `literals` counts the unformatted numbers and `texts` the other cells, of which `formatted`
    parse as numbers.
    """
    words = [text for text in texts if text not in formatted or is_text_unit(formatted[text].unit)]
    if sum(map(texts.__getitem__, words)) < 2:
        return False
    if len(words) > 1 and all(map(_LETTER_CODE_PATTERN.fullmatch, words)):
        return True
    if any(re.search(r"\d[.,]\d", text) for text in itertools.chain(literals, formatted)):
        return False
    n_distinct, n_cells = len(literals) + len(texts), sum(literals.values()) + texts.total()
    if n_distinct <= min(_MAX_MIXED_CATEGORIES, n_cells / 3):
        return True
    codes = [w for w in words if re.search(r"\d", w) and not _MEASUREMENT_PATTERN.fullmatch(w)]
    n_units = len({number.unit for number in formatted.values()})  # many in street addresses
    return 2 * len(codes) > len(words) or n_units > _MAX_UNIT_CATEGORIES
