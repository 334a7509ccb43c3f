"""Parsing of row counts and durations, such as 500 or 30d."""

import datetime
import re

_UNITS = {"s": "seconds", "min": "minutes", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION_PATTERN = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_UNITS)})?")


def parse_rows_or_duration(text: str) -> int | datetime.timedelta:
    """Parse an integer as a row count, and a number with a unit as a duration.

    >>> parse_rows_or_duration("500"), parse_rows_or_duration("36h")
    (500, datetime.timedelta(days=1, seconds=43200))
    """
    match = _DURATION_PATTERN.fullmatch(text.strip())
    if match and match[2] and float(match[1]) < 1e8:
        return datetime.timedelta(**{_UNITS[match[2]]: float(match[1])})
    if match and match[0].isdigit():
        return int(match[0])
    raise ValueError(
        f"{text!r} is neither a number of rows, such as 500, nor a duration, such as 30d; "
        f"the units are {', '.join(_UNITS)}"
    )
