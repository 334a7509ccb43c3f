"""Parses a scalar as a number, a category or a missing value."""

import datetime
import decimal
import enum
import hashlib
import math
import numbers
import re
import string
import unicodedata
import uuid
from collections.abc import Hashable
from typing import Any

import numpy as np

MISSING_TOKENS = frozenset({"", "?", "n/a", "#n/a", "nan", "null"})
"""The strings that denote a missing value, in lower case and stripped."""

LONG_ID_THRESHOLD = 10**15
"""An integer of this magnitude is parsed as a category, since floats are exact only to 9e15."""

_NON_NUMERIC_INITIALS = frozenset(string.ascii_letters) - set("iInN")  # "inf" and "nan" are floats
_NUMBER_TYPES = (int, float, np.bool_, decimal.Decimal, numbers.Real)
_TIMESTAMP_TYPES = (datetime.date, datetime.time, np.datetime64)
_PANDAS_TYPE_NAMES = ("Interval", "Period")  # matched by name, since pandas is slow to import
_is_integer_text = re.compile(r"\s*[+-]?\d+\s*").fullmatch
_UNIX_TIME_RANGE_SECONDS = (1.2e9, 2.2e9)  # from 2008 to 2039


def is_null(value: object) -> bool:
    """Return whether `value` is None, NaN, NaT or `pd.NA`."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def has_category_prefix(text: str) -> bool:
    """Return whether `text` is stripped and cannot start a number, timestamp or missing token."""
    return text[:1] in _NON_NUMERIC_INITIALS and not text[-1].isspace()


def normalize_text(text: str) -> str:
    """Return `text` stripped, in Unicode form NFC, and with no-break spaces replaced by spaces."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").strip())


def parse_text(text: str) -> float | str | None:
    """Return `text` as a finite number, as None if it is missing, or else as a category."""
    if text[:1] in _NON_NUMERIC_INITIALS:  # This avoids the cost of an exception.
        return _parse_category(text)
    try:
        number = float(text)
    except ValueError:
        return _parse_category(text)
    return number if math.isfinite(number) else None


def parse_scalar(
    name: Hashable, value: Any, nominal: bool = False, *, detect_long_ids: bool = True
) -> float | str | None:
    """Return a finite number, a category, or None for a missing value or a timestamp object.

    With `nominal`, every value is a category, and 7, 7.0 and "7" are the same one. `name` is used
    only in the `TypeError` for an unsupported type.
    """
    if isinstance(value, str):
        parsed = _parse_category(value) if nominal else parse_text(value)
    elif isinstance(value, datetime.timedelta | np.timedelta64):
        return parse_scalar(name, float(value / np.timedelta64(1, "s")), nominal)
    elif isinstance(value, _NUMBER_TYPES):
        try:
            parsed = float(value)
        except OverflowError:
            return None
        if not math.isfinite(parsed):
            return None
        if nominal:
            return str(int(value)) if parsed.is_integer() else str(parsed)  # type: ignore[arg-type]
    else:
        return _parse_object(name, value, nominal)
    is_large = isinstance(parsed, float) and abs(parsed) >= LONG_ID_THRESHOLD
    return str(int(value)) if is_large and detect_long_ids and _is_long_id(value) else parsed


def _is_long_id(value: Any) -> bool:
    """Return whether a large `value` is an integer other than a round Unix time in µs or ns."""
    if isinstance(value, str | decimal.Decimal):
        if not _is_integer_text(str(value)):
            return False
    elif not isinstance(value, numbers.Integral):
        return False
    integer, (low, high) = int(value), _UNIX_TIME_RANGE_SECONDS
    return bool(integer % 1000) or not any(low < integer / unit < high for unit in (1e6, 1e9))


def _parse_object(name: Hashable, value: Any, nominal: bool) -> str | None:
    if isinstance(value, enum.Enum | uuid.UUID) or type(value).__name__ in _PANDAS_TYPE_NAMES:
        return str(value)
    if not hasattr(value, "__len__") and is_null(value):
        return None
    if isinstance(value, _TIMESTAMP_TYPES):
        value = value.astype("datetime64[us]").item() if isinstance(value, np.datetime64) else value
        return str(value) if nominal else None
    raise TypeError(
        f"feature {name!r} is of type {type(value).__name__}; "
        "a value must be a number, text, a date, a dict, a list or missing"
    )


def _parse_category(text: str) -> str | None:
    text = str.strip(text)
    return None if text.lower() in MISSING_TOKENS else text


def hash_category(category: str) -> float:
    """Return a category's code: a 48-bit hash that is the same in every process."""
    digest = hashlib.blake2b(category.encode(errors="surrogatepass"), digest_size=6).digest()
    return float(int.from_bytes(digest))
