"""Parsing of event times, which are timestamps or numbers.

A timestamp keeps its time zone until the caller selects a unit: `LateLabels` counts Unix seconds,
and a chunk stores `datetime64[us]`.
"""

import datetime
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.encoding.scalars import parse_scalar
from streamart.encoding.timestamps import (
    ZonedTimestampColumn,
    convert_datetimes,
    parse_iso_text,
    parse_timestamp,
    to_datetime,
    to_timestamp_column,
)
from streamart.jit import Array

_MAX_UNIX_SECONDS = 253_402_300_799  # the end of the year 9999


class EventTimes(NamedTuple):
    """A parsed column. Each row has a number, a timestamp or neither."""

    numbers: Array  # float64, with NaN in the other rows
    timestamps: ZonedTimestampColumn | None  # with NaT in the other rows; None if there are none


def parse_event_time(name: Hashable, value: Any) -> datetime.datetime | float | None:
    """Parse a value of the feature `name`. Return None if it is missing or is a time of day."""
    if type(value) is datetime.datetime:
        return value
    timestamp = parse_iso_text(value) if isinstance(value, str) else to_datetime(value)
    if timestamp is not None:
        return timestamp if isinstance(timestamp, datetime.datetime) else None
    scalar = parse_scalar(name, value, detect_long_ids=False)
    if not isinstance(scalar, str):
        return scalar
    try:  # This accepts more forms than `parse_iso_text`, which must not match categories.
        return datetime.datetime.fromisoformat(scalar)
    except ValueError:
        message = f"{name!r} holds {value!r}, which is not a timestamp or a number"
        raise ValueError(message) from None


def parse_event_times(name: Hashable, values: Array | Sequence[Any]) -> EventTimes:
    """Apply `parse_event_time` to a column."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return EventTimes(values.astype(np.float64), None)
    if (column := to_timestamp_column(values)) is not None:
        return EventTimes(np.full(len(values), np.nan), column)
    times = [parse_event_time(name, value) for value in values]
    numbers = np.array([t if isinstance(t, float) else np.nan for t in times], np.float64)
    timestamps = [t if isinstance(t, datetime.datetime) else None for t in times]
    return EventTimes(numbers, convert_datetimes(timestamps) if any(timestamps) else None)


def parse_time_array(name: Hashable, values: Array | Sequence[Any]) -> Array:
    """Parse a column to floats or, if it has timestamps, to `datetime64[us]` in UTC.

    A number among timestamps is in Unix seconds. A column of times of day raises `ValueError`.
    """
    numbers, timestamps = parse_event_times(name, values)
    if timestamps is not None:
        if (abs(numbers) > _MAX_UNIX_SECONDS).any():
            raise ValueError(f"{name!r} mixes timestamps with numbers that are not Unix seconds")
        unix_times = (numbers * 1e6).round().astype("datetime64[us]")
        return np.where(np.isnan(numbers), timestamps.utc.astype("datetime64[us]"), unix_times)
    is_float_array = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    if not is_float_array and np.isnan(numbers).all() and any(map(parse_timestamp, values)):
        raise ValueError(f"{name!r} holds times of day, which have no date")
    return numbers
