"""Conversion of timestamps, as objects or ISO 8601 text, to four numeric components."""

import contextlib
import datetime
import functools
import math
import operator
import re
from collections.abc import Hashable, Sequence
from types import NoneType
from typing import Any

import numpy as np

from streamart.jit import Array, kernel

# In the order of `COMPONENT_RANGES`. For a time of day without a date, all but the hour are NaN.
type TimestampComponents = tuple[float, float, float, float]

# The period of each cyclic component, in column order.
COMPONENT_RANGES: dict[str, tuple[float, float] | None] = {
    "hour": (0, 24),  # 13.5 is 13:30 local time
    "season": (1, 13),  # the month plus its elapsed fraction
    "time": None,  # Unix seconds; a naive timestamp counts as UTC
    "weekday": (0, 7),  # Monday is 0
}
DATETIME_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")

_SECONDS_PER_DAY = 86_400
_MARCH_TO_JANUARY_DAYS = 306
_EPOCH_ORDINAL = datetime.date(1970, 1, 1).toordinal()
_EPOCH_WEEKDAY = 3
_MAX_MONTH_DAYS = 31
_MIN_DATETIME = np.datetime64(datetime.datetime.min)
_DIGITS_TO_ZEROS = str.maketrans("123456789", "000000000")
_TIME_PATTERN = r"\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?:Z|[+-]\d\d(?::?\d\d)?))?"
# `fromisoformat` also accepts "20260131" and "1345", which must remain numbers.
_is_iso_date = re.compile(
    rf"\d{{4}}-(?:\d\d-\d\d|W\d\d-\d)(?:[T ]{_TIME_PATTERN}|T\d\d)?|\d{{8}}T\d{{4,6}}[\d.:Z+-]*",
    re.ASCII,
).fullmatch
_is_numpy_date = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?").fullmatch
_is_iso_time = re.compile(_TIME_PATTERN, re.ASCII).fullmatch
# Databases and Java append the name of the time zone.
_match_zone_suffix = re.compile(r"(.{10,40}?)(?: UTC|\[[\w/+-]+\])").fullmatch
_parse_iso_datetime = datetime.datetime.fromisoformat


def get_component_names(name: Hashable) -> list[str]:
    """Return the feature names of the components of the timestamp feature `name`."""
    return [f"{name}@{component}" for component in COMPONENT_RANGES]


def get_timestamp_component(name: Hashable) -> str | None:
    """Return the key of `COMPONENT_RANGES` that the feature `name` represents, if any."""
    if not (isinstance(name, str) and "@" in name):
        return None
    component = name.rpartition("@")[2]
    return component if component in COMPONENT_RANGES else None


def get_source_feature(name: Hashable) -> Hashable:
    """Return the timestamp feature of which `name` is a component, or else `name`."""
    return str(name).rpartition("@")[0] if get_timestamp_component(name) else name


def parse_timestamp(value: Any) -> TimestampComponents | None:
    """Return the components of a timestamp, a date or a time of day, and otherwise None."""
    if isinstance(value, str) and (value[:1].isalpha() or (value := parse_iso_text(value)) is None):
        return None
    if type(value) is not datetime.datetime:
        if isinstance(value, datetime.time):
            return _get_second_of_day(value) / 3600, math.nan, math.nan, math.nan
        if (value := to_datetime(value)) is None:
            return None
    offset = delta.total_seconds() if (delta := value.utcoffset()) else 0.0
    day, second = value.toordinal() - _EPOCH_ORDINAL, _get_second_of_day(value)
    return _compute_components(day, value.month, value.day, second, offset)  # type: ignore[no-any-return]


@kernel(inline=True)
def _compute_components(day: Any, month: Any, day_of_month: Any, second: Any, offset: Any) -> Any:
    """Return the components for scalars or arrays, with bit-identical results for both.

    `day` counts from 1970, `second` from local midnight, and `offset` is the UTC offset in seconds.
    """
    return (
        second / 3600,
        month + (day_of_month - 1) / _MAX_MONTH_DAYS,
        day * _SECONDS_PER_DAY - offset + second,
        (day + _EPOCH_WEEKDAY) % 7.0,
    )


@kernel(inline=True)
def convert_datetime_fields(fields: Array) -> TimestampComponents:
    """Return the components of a naive timestamp from its `DATETIME_FIELDS`, of shape (7,)."""
    year, month, day_of_month = fields[0], fields[1], fields[2]
    hour, minute, second, microsecond = fields[3], fields[4], fields[5], fields[6]
    # Years start in March, so that a leap day is the last day.
    years, months = year - (month <= 2), (month + 9) % 12
    days = years * 365 + years // 4 - years // 100 + years // 400 + (153 * months + 2) // 5
    day = days + day_of_month - _MARCH_TO_JANUARY_DAYS - _EPOCH_ORDINAL
    seconds = hour * 3600 + minute * 60 + second + microsecond / 1e6
    return _compute_components(day, month, day_of_month, seconds, 0.0)  # type: ignore[no-any-return]


def _get_second_of_day(value: datetime.datetime | datetime.time) -> float:
    return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6


def parse_iso_text(text: str) -> datetime.datetime | datetime.time | None:
    """Parse an ISO 8601 timestamp, date or time of day. Return None for other text."""
    text = text.strip()
    try:
        if _is_iso_date(text):
            return _parse_iso_datetime(text)
        if _is_iso_time(text):
            return datetime.time.fromisoformat(text)
        match = _match_zone_suffix(text)
        return _parse_iso_datetime(match[1]) if match and _is_iso_date(match[1]) else None
    except ValueError:  # such as February 31
        return None


def parse_iso_column(texts: Array | Sequence[Any]) -> Array | None:
    """Parse ISO 8601 dates, of which None and "" are missing. Return None for any other value.

    The result has dtype `datetime64[us]`, or holds `datetime` objects if any has a time zone.
    """
    texts = ["" if text is None else text for text in texts]
    try:
        # Each distinct digit pattern is validated once. NumPy alone also accepts "2024" and "now".
        lines = "\n".join(texts).translate(_DIGITS_TO_ZEROS).split("\n")
        patterns = set(lines) - {""}
        if len(lines) != len(texts) or not all(map(_is_iso_date, patterns)):
            return None
        if all(map(_is_numpy_date, patterns)):
            with contextlib.suppress(ValueError):  # NumPy rejects the valid time 24:00.
                return np.array(texts, "datetime64[us]")
        return to_timestamp_array([_parse_iso_datetime(text) if text else None for text in texts])
    except TypeError, ValueError:
        return None


def to_timestamp_array(timestamps: list[datetime.datetime | None]) -> Array:
    """Return an array of `datetime64[us]`, or of objects if any timestamp has a time zone."""
    if any(timestamp.tzinfo for timestamp in timestamps if timestamp):
        return np.fromiter(timestamps, object, len(timestamps))
    return convert_datetimes(timestamps).local


def to_datetime(value: Any) -> datetime.datetime | None:
    """Convert a Python, NumPy or pandas timestamp or date. Return None for NaT or other types."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()  # an int if the year is out of range
    elif type(value).__name__ == "Period":  # of pandas
        value = value.start_time
    if isinstance(value, datetime.datetime):
        return value if value == value else None  # pandas' NaT is a datetime too
    if isinstance(value, datetime.date):
        return datetime.datetime(value.year, value.month, value.day)
    return None


class ZonedTimestampColumn(Sequence[Any]):
    """A column of timestamps as two datetime64 arrays, in local time and in UTC."""

    def __init__(self, local: Array, utc: Array) -> None:
        self.local, self.utc = local, utc

    def __len__(self) -> int:
        return len(self.local)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return ZonedTimestampColumn(self.local[index], self.utc[index])
        local, utc = (a[index].astype("datetime64[us]").item() for a in (self.local, self.utc))
        return local and local.replace(tzinfo=datetime.timezone(local - utc))

    def compute_components(self) -> Array:
        """Return the components, of shape (4, n_rows), with NaN for NaT."""
        microseconds = self.local.astype("datetime64[us]", copy=False).view(np.int64)
        day, microsecond = np.divmod(microseconds, _SECONDS_PER_DAY * 10**6)
        second, microsecond = np.divmod(microsecond, 10**6)
        second = second + microsecond / 1e6
        offset = 0.0 if self.utc is self.local else (self.local - self.utc) / np.timedelta64(1, "s")
        dates = day.view("datetime64[D]")
        months = dates.astype("datetime64[M]")
        month, day_of_month = months.view(np.int64) % 12 + 1, (dates - months).view(np.int64) + 1
        components = np.array(_compute_components(day, month, day_of_month, second, offset))
        components[:, np.isnat(self.local)] = np.nan
        return components


def parse_timestamp_column(values: Array | Sequence[Any]) -> Array | None:
    """Apply `parse_timestamp` to a column, or return None if it has no fast path."""
    column = to_timestamp_column(values)
    return None if column is None else column.compute_components()


def to_timestamp_column(values: Array | Sequence[Any]) -> ZonedTimestampColumn | None:
    """Convert `datetime64`, dates, datetimes or ISO text. Return None for other or mixed types."""
    if isinstance(values, ZonedTimestampColumn):
        return values
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return ZonedTimestampColumn(values, values)
    first = next((value for value in values if value is not None), None)
    if type(first) is datetime.date and set(map(type, values)) <= {datetime.date, NoneType}:
        return to_timestamp_column(np.array(values, "datetime64[D]"))
    if isinstance(first, str) and _is_iso_date(first):
        if (timestamps := parse_iso_column(values)) is None or "" in values:
            return None
        if timestamps.dtype != object and (timestamps < _MIN_DATETIME).any():
            return None  # NumPy accepts the year 0, which `parse_timestamp` rejects.
        return to_timestamp_column(timestamps)
    if type(first) is datetime.datetime and set(map(type, values)) <= {datetime.datetime, NoneType}:
        return convert_datetimes(values)
    return None


def convert_datetimes(values: Array | Sequence[Any]) -> ZonedTimestampColumn:
    """Convert `datetime` objects and None, several times faster than `np.array` does."""
    timestamps = [value for value in values if value is not None]
    to_array = functools.partial(np.fromiter, dtype=np.int64, count=len(timestamps))
    hour, minute, second, microsecond = (
        to_array(map(operator.attrgetter(field), timestamps)) for field in DATETIME_FIELDS[3:]
    )
    day = to_array(map(datetime.datetime.toordinal, timestamps)) - _EPOCH_ORDINAL
    second += day * _SECONDS_PER_DAY + hour * 3600 + minute * 60
    local = (second * 10**6 + microsecond).view("datetime64[us]")
    if len(timestamps) < len(values):
        present, local = local, np.full(len(values), None, local.dtype)
        local[[value is not None for value in values]] = present
    if not any(map(operator.attrgetter("tzinfo"), timestamps)):
        return ZonedTimestampColumn(local, local)
    deltas = (value and value.utcoffset() for value in values)
    offsets = np.array([delta.total_seconds() if delta else 0.0 for delta in deltas])
    return ZonedTimestampColumn(local, local - (offsets * 1e6).round().astype("timedelta64[us]"))
