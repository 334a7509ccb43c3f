"""Columns of categories, Booleans and free text."""

import contextlib
import datetime
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamart.encoding.scalars import MISSING_TOKENS, normalize_text, parse_scalar
from streamart.encoding.timestamps import parse_timestamp
from streamart.files.columns import ColumnContext, ColumnParser
from streamart.files.errors import ParseError
from streamart.files.limits import MAX_CELL_CHARACTERS
from streamart.files.number_formats import is_float_literal
from streamart.jit import Array

_TO_ASCII = str.maketrans("\u2018\u2019\u2013", "''-")  # curly quotes and the en dash
_BOOLEAN_SPELLINGS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_BOOLEAN_TO_FLOAT = {"true": 1.0, "false": 0.0, None: np.nan}
_CATEGORY_PREFIX = "#"
_WORD_PATTERN = re.compile(r"([^\W\d_]{3,30})\.?")
# More or longer values indicate ids or free text, which are not cached.
_MAX_CACHED_CATEGORIES, _MAX_CACHED_TEXT_LENGTH = 1000, 200


class TextParser(ColumnParser):
    """A parser to strings, with None for a missing value.

    If `is_nominal`, numbers and dates get the prefix "#", so that a model treats them as
    categories. Otherwise, words that differ in case or in a trailing period become the first form.
    """

    type_name = "categories"
    is_structured = False

    def __init__(self, name: str, context: ColumnContext, is_nominal: bool) -> None:
        super().__init__(name, context)
        self.is_nominal = is_nominal
        self._values_by_cell: dict[Any, Any] = {}
        self._canonical_forms: dict[str, str] | None = None if is_nominal else {}

    def parse_cells(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        if isinstance(cells, np.ndarray):
            cells = cells.tolist()
        values = self._values_by_cell
        with contextlib.suppress(KeyError, TypeError):
            return np.fromiter(map(values.__getitem__, cells), object, len(cells))
        try:
            unseen = [cell for cell in dict.fromkeys(cells) if cell not in values]
        except TypeError:  # Some cells are lists or dicts.
            self.is_structured = True
            return super().parse_cells(cells, line_numbers)
        is_cache_full = len(values) + len(unseen) > _MAX_CACHED_CATEGORIES
        if is_cache_full or max(map(len, map(str, unseen))) > _MAX_CACHED_TEXT_LENGTH:
            values, self._canonical_forms = dict(values), None
        for cell in unseen:
            try:
                values[cell] = self._parse_cell(cell)
            except (TypeError, ValueError) as error:
                line_number = line_numbers[cells.index(cell)]
                raise ParseError(f"{error}.", line_number, self.drop_hint) from None
        return np.fromiter(map(values.__getitem__, cells), object, len(cells))

    def _parse_cell(self, cell: Any) -> Any:
        if isinstance(cell, datetime.time):
            self.type_name, self.is_structured = "times of day", True
            return cell
        if not isinstance(cell, str):
            is_date = isinstance(cell, datetime.date)
            if (cell := str(cell) if is_date else parse_scalar(self.name, cell, True)) is None:
                return None
        if len(cell) > MAX_CELL_CHARACTERS:
            limit = f"{MAX_CELL_CHARACTERS:,} characters"
            raise ValueError(f"a cell of {self.name!r} exceeds the limit of {limit}")
        text = cell.strip() if cell.isascii() else normalize_text(cell).translate(_TO_ASCII)
        if text in self.context.missing_tokens or text.lower() in MISSING_TOKENS:
            return None
        if self.is_nominal:
            return _CATEGORY_PREFIX + text if _needs_category_prefix(text) else text
        text, forms = _BOOLEAN_SPELLINGS.get(text, text), self._canonical_forms
        return text if forms is None else self._canonicalize_text(text, forms)

    def _canonicalize_text(self, text: str, forms: dict[str, str]) -> str:
        match = _WORD_PATTERN.fullmatch(unicodedata.normalize("NFKC", text))
        if not (match and (match[1].islower() or match[1].isupper() or match[1].istitle())):
            return text
        canonical = forms.setdefault(match[1].casefold(), text)
        if canonical != text:
            self.context.warnings.add(f"Read {text!r} in {self.name!r} as {canonical!r}")
        return canonical


class BooleanParser(TextParser):
    """A parser of true to 1 and false to 0, the values of JSON and Python Booleans in a model."""

    type_name = "true or false"

    def parse_cells(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        texts = super().parse_cells(cells, line_numbers).tolist()
        with contextlib.suppress(KeyError, TypeError):
            return np.fromiter(map(_BOOLEAN_TO_FLOAT.__getitem__, texts), float, len(texts))
        values = (_BOOLEAN_TO_FLOAT.get(v, v) if type(v) is str else v for v in texts)
        return np.fromiter(values, object, len(texts))

    def _parse_cell(self, cell: Any) -> Any:
        return None if self.context.is_missing(cell) else super()._parse_cell(cell)


def is_boolean_column(values: list[Any]) -> bool:
    return all(isinstance(v, str) and v.strip().lower() in ("true", "false") for v in values)


def remove_category_prefix(value: Any) -> Any:
    """Remove the prefix that `TextParser` adds to a nominal number or date."""
    has_prefix = isinstance(value, str) and value.startswith(_CATEGORY_PREFIX)
    return value[1:] if has_prefix and _needs_category_prefix(value[1:]) else value


def _needs_category_prefix(text: str) -> bool:
    return is_float_literal(text) or bool(parse_timestamp(text))
