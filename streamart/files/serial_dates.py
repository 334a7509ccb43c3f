"""Dates that a spreadsheet saved as serial numbers, such as 45322.5."""

import re

import numpy as np

from streamart.jit import Array

_DATE_NAME_TOKENS = {"date", "datetime", "timestamp", "when", "datum", "fecha"}
_NAME_TOKEN_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The years 1980 to 2039. This excludes Unix times, years and dates such as 20240131.
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 29_221, 51_136
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_DAYS_TO_YEAR_9999 = 2_958_465
_SECONDS_PER_DAY = 86_400


def is_serial_date_column(name: str, numbers: Array) -> bool:
    """Return whether `name` suggests a date and all `numbers` are in the range of serial dates."""
    tokens = _NAME_TOKEN_PATTERN.findall(name)
    if _DATE_NAME_TOKENS.isdisjoint(map(str.lower, tokens)) or numbers.dtype != float:
        return False
    days = numbers[~np.isnan(numbers)]
    return bool(len(days) and days.min() >= _MIN_SERIAL_DATE and days.max() < _MAX_SERIAL_DATE)


def convert_serial_dates(numbers: Array) -> Array:
    """Convert serial numbers to `datetime64[us]`, rounded to seconds as in a spreadsheet."""
    days = numbers.astype(float)
    seconds = np.where(abs(days) < _DAYS_TO_YEAR_9999, days * _SECONDS_PER_DAY, np.nan).round()
    dates: Array = _SPREADSHEET_EPOCH + seconds.astype("timedelta64[s]")
    return dates
