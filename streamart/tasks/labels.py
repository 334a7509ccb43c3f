"""Class labels: their validation, their normalization and their indexes."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamart.encoding.columns import ColumnValues
from streamart.encoding.scalars import is_null, normalize_text, parse_scalar
from streamart.jit import Array

NO_LABEL = -1
"""The class index of a missing label or prediction."""

_INTEGER_PATTERN = re.compile(r"([-+]?[1-9][0-9]{0,17}|0)(\.0+)?")
_BOOLEANS = {"true": True, "false": False}
_LOOKUP_TABLE_SIZE = 1024  # above MAX_CLASSES, so that any class numbers fit


def is_missing_label(y: object) -> bool:
    """Return whether `y` is None, NaN, another null value or the empty string."""
    return is_null(y) or (isinstance(y, str) and not y)


def check_label(y: object) -> None:
    """Raise `TypeError` unless `y` is hashable."""
    try:
        hash(y)
    except TypeError:
        message = f"a label must be hashable, such as text or a number, not {type(y).__name__}"
        raise TypeError(message) from None


def parse_label(value: Any, *, infer_type: bool = False) -> Any:
    """Return the label in a file's cell or a JSON field, or None if it is missing.

    Text is normalized. With `infer_type`, for formats that have only text, integers and Booleans
    get their types, which river's binary classifiers require.

    >>> [parse_label(text, infer_type=True) for text in (" spam ", "1.0", "TRUE", "null")]
    ['spam', 1, True, None]
    """
    if not isinstance(value, str):
        return None if is_null(value) else value
    text = normalize_text(value)
    if infer_type and (integer := _INTEGER_PATTERN.fullmatch(text)):
        return int(integer[1])
    if infer_type and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    return parse_scalar(None, text, nominal=True)


def normalize_label(label: object) -> str:
    """Return a key that ignores differences in case, character width and a final period."""
    text = unicodedata.normalize("NFKC", str(label))
    is_single_letter = len(text) <= 1  # "a" and "A" may be two classes.
    return text if is_single_letter else text.casefold().removesuffix(".")


def find_label_index(label: Any, labels: Sequence[Any]) -> int | None:
    """Return the index of `label` or of the only label with an equivalent spelling, or None.

    This matches a label from the command line, where "TRUE", "true" and "1" are equivalent.
    """

    def get_key(value: Any) -> str:
        text = normalize_label(str(value).strip()).casefold()
        return str(int(_BOOLEANS[text])) if text in _BOOLEANS else text

    if label in labels:
        return labels.index(label)
    matches = [index for index, other in enumerate(labels) if get_key(other) == get_key(label)]
    return matches[0] if len(matches) == 1 else None


class ValueIndexer(dict[Any, int]):
    """Maps values to indexes in order of first lookup, and each missing value to NO_LABEL."""

    def __init__(self, is_missing: Callable[[Any], bool]) -> None:
        self.is_missing = is_missing
        self.distinct_values: list[Any] = []

    def __missing__(self, value: Any) -> int:
        if self.is_missing(value):
            return NO_LABEL
        self[value] = len(self.distinct_values)
        self.distinct_values.append(value)
        return self[value]

    def encode(self, values: ColumnValues) -> Array:
        """Return the index of each of `values`."""
        if isinstance(values, np.ndarray):
            are_many_integers = values.dtype.kind in "iu" and len(values) > _LOOKUP_TABLE_SIZE
            if are_many_integers and values.min() >= 0 and values.max() < _LOOKUP_TABLE_SIZE:
                return self._encode_small_integers(values)
            values = values.tolist()
        return np.fromiter(map(self.__getitem__, values), np.int64, len(values))

    def _encode_small_integers(self, values: Array) -> Array:
        """Use a lookup table, which is much faster than the dict."""
        first_rows = np.full(_LOOKUP_TABLE_SIZE, len(values))
        np.minimum.at(first_rows, values, np.arange(len(values)))
        distinct_values = values[np.sort(first_rows[first_rows < len(values)])]
        table = np.empty(_LOOKUP_TABLE_SIZE, np.int64)
        table[distinct_values] = self.encode(distinct_values.tolist())
        return table[values]
