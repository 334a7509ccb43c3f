"""Columns of numbers."""

import contextlib
import datetime
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamart.encoding.scalars import LONG_ID_THRESHOLD, parse_text
from streamart.files.columns import ColumnContext, ColumnParser
from streamart.files.errors import ErrorHint, ParseError
from streamart.files.format_detection import get_text_cells
from streamart.files.number_formats import (
    detect_decimal_separator,
    is_text_unit,
    parse_formatted_number,
    strip_number_formatting,
)
from streamart.jit import Array

_SEPARATOR_NAMES = {".": "point", ",": "comma"}
_DEFAULT_MISSING_VALUES = dict.fromkeys(["", "?", "NA"], math.nan)
_TRAILING_ZERO_PATTERN = re.compile(r"\s*-?[1-9]\d{0,2}\.\d\d0\s*")
_INTEGER_PATTERN = re.compile(r"\s*[-+]?\d{1,300}\s*")


def parse_unformatted_numbers(cells: Sequence[Any]) -> Array | None:
    """Return `cells` as floats if some are numbers and the others are common missing tokens."""
    if isinstance(cells, np.ndarray):
        return None
    for values in (cells, map(_DEFAULT_MISSING_VALUES.get, cells, cells, strict=True)):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            numbers = np.fromiter(values, float, len(cells))
            return numbers if np.isfinite(numbers).any() else None
    return None


class NumberParser(ColumnParser):
    """A parser to floats, with NaN for a missing value. Long ids remain Python integers.

    `decimal_separator` is None until it is detected, and a point is assumed until then.
    """

    type_name = "numbers"
    is_structured = False

    def __init__(self, name: str, context: ColumnContext, cells: Sequence[Any]) -> None:
        super().__init__(name, context)
        self.decimal_separator: str | None = "."
        if texts := get_text_cells(cells):
            self.decimal_separator = (
                context.decimal_separator
                or detect_decimal_separator(texts)
                or context.format_detector.detect_in_first_block(detect_decimal_separator)
            )
        self._is_unformatted = self.decimal_separator != ","
        self._unit: str | None = None
        self._has_parsed_values = self._has_formatted_values = False
        self._previous_integers = np.zeros(0)
        missing_values = map(parse_text, context.missing_tokens)
        self._missing_numbers = [value for value in missing_values if isinstance(value, float)]
        self._missing_values: dict[Any, float] = {}

    @property
    def numeric_type(self) -> type | None:
        """The type that can parse every cell so far: `int` while the separator is unknown."""
        if not self._is_unformatted:
            return None
        return int if self.decimal_separator is None else float

    def parse_cells(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        numbers = self._parse_vectorized(cells)
        if numbers is None:
            numbers = self._parse_each_cell(cells, line_numbers)
        return self._postprocess_numbers(numbers, cells, line_numbers)

    def parse_first_block(
        self, cells: Sequence[Any], line_numbers: Sequence[int], numbers: Array
    ) -> Array:
        """Parse `cells`, reusing `numbers`, the result of `parse_unformatted_numbers(cells)`."""
        if self.decimal_separator == ",":
            return self.parse_cells(cells, line_numbers)
        self._has_parsed_values = True
        if np.isnan(numbers).any() and not _DEFAULT_MISSING_VALUES.keys().isdisjoint(cells):
            self._is_unformatted, self._missing_values = False, dict(_DEFAULT_MISSING_VALUES)
        return self._postprocess_numbers(numbers, cells, line_numbers)

    def _postprocess_numbers(
        self, numbers: Array, cells: Sequence[Any], line_numbers: Sequence[int]
    ) -> Array:
        """Correct the results of `float` for thousands separators, missing tokens and long ids."""
        index = None if self.decimal_separator else self._find_ambiguous_index(numbers, cells)
        if index is not None:
            self._resolve_decimal_separator(str(cells[index]), line_numbers[index])
            return self.parse_cells(cells, line_numbers)
        if self._missing_numbers:
            numbers = np.where(np.isin(numbers, self._missing_numbers), np.nan, numbers)
        if (abs(numbers) < LONG_ID_THRESHOLD).all():
            return numbers
        numbers = np.where(np.isfinite(numbers), numbers, np.nan)
        if isinstance(cells, np.ndarray) or not (abs(numbers) >= LONG_ID_THRESHOLD).any():
            return numbers
        self._is_unformatted = False
        values = map(_restore_long_integer, cells, numbers.tolist(), strict=True)
        return np.array(list(values), object)

    def _parse_vectorized(self, cells: Sequence[Any]) -> Array | None:
        """Parse a block that has the format of the previous one, or else return None."""
        if isinstance(cells, np.ndarray):
            return cells
        separator, missing_values = self.decimal_separator, self._missing_values
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if separator and (separator == "," or self._has_formatted_values):
                literals = strip_number_formatting(cells, separator, self._unit or "")
                if literals is None:
                    return None
                cells = literals
            elif self._unit:
                return None
            values = map(missing_values.get, cells, cells, strict=True) if missing_values else cells
            numbers = np.fromiter(values, float, len(cells))
            self._has_parsed_values = True
            return numbers
        return None

    def _find_ambiguous_index(self, numbers: Array, cells: Sequence[Any]) -> int | None:
        """Return the index of a cell whose point may separate thousands, as 3.156 next to 332.

        If the cells with a point are clearly fractions, set `decimal_separator` to "." instead.
        """
        texts = get_text_cells(cells)
        if "." not in "".join(texts):
            self._previous_integers = numbers
            return None
        has_point = np.array([isinstance(cell, str) and "." in cell for cell in cells])
        if not (has_point := has_point & np.isfinite(numbers)).any():
            return None
        decimals = abs(numbers[has_point])
        integers = abs(np.concatenate([self._previous_integers, numbers[~has_point]]))
        integers = integers[integers > 0]
        may_be_thousands = decimals.min() >= 1 and (decimals.round(3) == decimals).all()
        if may_be_thousands and len(integers) and max(decimals.max(), integers.max()) < 1000:
            # A program that writes 332 without decimals does not pad a fraction to 2.630.
            has_trailing_zero = any(map(_TRAILING_ZERO_PATTERN.fullmatch, texts))
            if has_trailing_zero or np.median(integers) > decimals.max():
                return int(has_point.argmax())
        self.decimal_separator = "."
        return None

    def _parse_each_cell(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        self._is_unformatted = False
        values: dict[Any, float] = {}
        initial_separator = self.decimal_separator
        for cell, line_number in zip(cells, line_numbers, strict=True):
            if isinstance(cell, list | dict):
                raise self._build_non_numeric_error(cell, line_number)
            if cell not in values:
                values[cell] = self._parse_cell(cell, line_number)
        if initial_separator is None and self.decimal_separator == ",":
            return self._parse_each_cell(cells, line_numbers)  # Earlier cells assumed a point.
        self._missing_values = {cell: value for cell, value in values.items() if value != value}
        self._missing_values |= dict.fromkeys([None, "", *self.context.missing_tokens], math.nan)
        return np.fromiter(map(values.__getitem__, cells), float, len(cells))

    def _parse_cell(self, cell: Any, line_number: int) -> float:
        if isinstance(cell, datetime.timedelta):
            return cell.total_seconds()
        if self.context.is_missing(cell):
            return math.nan
        if not (isinstance(cell, str) and self.decimal_separator == "," and "." in cell):
            with contextlib.suppress(ValueError, TypeError):
                try:
                    number = float(cell)
                except OverflowError:
                    return math.nan
                self._check_unit("", number, cell, line_number)
                return number
        if not isinstance(cell, str) or not (formatted := parse_formatted_number(cell)):
            raise self._build_non_numeric_error(cell, line_number)
        values = formatted.values_by_separator
        if self.decimal_separator is None and ("," in cell or "." not in values):
            self._resolve_decimal_separator(cell, line_number)
        separator = self.decimal_separator or "."
        if separator not in values:
            cause = f"was read with a decimal {_SEPARATOR_NAMES[separator]}"
            raise self._build_format_error(f"{cause}, but holds {cell[:60]!r}", line_number)
        self._has_formatted_values = True
        self._check_unit(formatted.unit, values[separator], cell, line_number)
        return values[separator]

    def _check_unit(self, unit: str, number: float, cell: Any, line_number: int) -> None:
        """Raise `ParseError` if the column mixes units, as in 2 kg and 300 g, or 5% and 0.3."""
        if (not unit and not number) or not math.isfinite(number):
            return
        if self._unit is None:
            self._unit = "" if self._has_parsed_values else unit
            if self._unit:
                self.context.warnings.add(f"Read {self.name!r} as numbers, without the {unit!r}")
        if unit == self._unit:
            return
        nonempty_unit = unit or self._unit
        if (unit and self._unit) or is_text_unit(nonempty_unit) or nonempty_unit == "%":
            expected = f"the unit {self._unit!r}" if self._unit else "no unit"
            cause = f"holds {str(cell)[:60]!r}, but its numbers have {expected}"
            raise self._build_format_error(cause, line_number)
        self._unit = nonempty_unit  # Some cells may omit a currency symbol.

    def _resolve_decimal_separator(self, text: str, line_number: int) -> None:
        detector = self.context.format_detector
        self.decimal_separator = detector.detect_in_file(self.name, detect_decimal_separator)
        self._is_unformatted &= self.decimal_separator == "."
        if self.decimal_separator is None:
            raise ParseError(
                f"column {self.name!r} holds {text[:60]!r}, which may have a decimal or a "
                "thousands separator.",
                line_number,
                ErrorHint("If the file writes a half as 0.5", "decimal", "."),
                ErrorHint("If as 0,5", "decimal", ","),
            )

    def _build_format_error(self, cause: str, line_number: int, *hints: ErrorHint) -> ParseError:
        message = f"column {self.name!r} {cause}. Use one number format."
        nominal_hint = ErrorHint("If these are categories", "nominal", [self.name])
        return ParseError(message, line_number, nominal_hint, *hints, self.drop_hint)

    def _build_non_numeric_error(self, cell: Any, line_number: int) -> ParseError:
        text = str(cell).strip()[:60]
        hint = ErrorHint("If that denotes a missing value", "missing", [text])
        return self._build_format_error(f"is mostly numbers, but holds {text!r}", line_number, hint)


def _restore_long_integer(cell: Any, number: float) -> int | float | None:
    if number != number:
        return None
    is_integer = isinstance(cell, int) or _INTEGER_PATTERN.fullmatch(str(cell))
    return int(cell) if is_integer and abs(number) >= LONG_ID_THRESHOLD else number
