"""The validated parameters of `LateLabels`: the label timeout, the default label and the limits."""

import datetime
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamart.core.durations import parse_rows_or_duration
from streamart.core.parameters import check_count, check_number
from streamart.encoding.columns import ColumnValues
from streamart.encoding.event_time import parse_event_time, parse_event_times
from streamart.encoding.timestamps import COMPONENT_RANGES, parse_timestamp
from streamart.jit import Array
from streamart.tasks.labels import check_label, is_missing_label

DEFAULT_MAX_PENDING_ROWS = 100_000  # only without a timeout
_UNLIMITED_ROWS = 10**9
_UNIX_TIME_INDEX = list(COMPONENT_RANGES).index("time")


class LabelTimeoutPolicy:
    """`timeout` counts rows or, if `uses_event_time`, seconds or the unit of a numeric time."""

    def __init__(
        self,
        wait: Any,
        otherwise: Any,
        time: Hashable | None,
        max_waiting: int | None,
        max_waiting_mb: int,
    ) -> None:
        if max_waiting is not None:
            check_count("max_waiting", max_waiting)
        check_count("max_waiting_mb", max_waiting_mb)
        default_max_rows = DEFAULT_MAX_PENDING_ROWS if wait is None else _UNLIMITED_ROWS
        self.max_rows = max_waiting or default_max_rows
        self.max_bytes = max_waiting_mb << 20
        check_label(otherwise)
        self.default_label = None if is_missing_label(otherwise) else otherwise
        if self.default_label is not None and wait is None:
            raise ValueError("otherwise needs wait, the timeout after which that label is applied")
        wait = parse_rows_or_duration(wait) if isinstance(wait, str) else wait
        self.time_feature, self.uses_event_time = time, wait is not None and time is not None
        self.is_in_seconds = isinstance(wait, datetime.timedelta | np.timedelta64)
        if self.is_in_seconds and time is None:
            raise ValueError(f"wait={wait} is a duration, so time must name the feature of times")
        if self.is_in_seconds:
            wait = wait / np.timedelta64(1, "s")
        if self.uses_event_time:
            check_number("wait", wait, 0, exclusive_low=True)
        elif wait is not None:
            check_count("wait, as a number of rows,", wait)
        self.timeout = math.inf if wait is None else float(wait)

    def parse_event_time(self, value: Any) -> float:
        """Return a timestamp in Unix seconds, a number unchanged, or NaN for a missing value."""
        time = parse_event_time(self.time_feature, value)
        if not isinstance(time, datetime.datetime):
            return math.nan if time is None else time
        if not self.is_in_seconds:
            raise self._build_unit_error()
        return parse_timestamp(time)[_UNIX_TIME_INDEX]  # type: ignore[index]

    def parse_event_times(self, values: ColumnValues) -> Array:
        """Apply `parse_event_time` to a column."""
        numbers, timestamps = parse_event_times(self.time_feature, values)
        if timestamps is None:
            return numbers
        if not self.is_in_seconds:
            raise self._build_unit_error()
        seconds = timestamps.compute_components()[_UNIX_TIME_INDEX]
        return np.where(np.isnan(numbers), seconds, numbers)

    def check_event_time(self, event_time: float, previous_event_time: float) -> None:
        """Raise `ValueError` if `event_time` is missing and there is no previous one to reuse."""
        if not (math.isfinite(event_time) or math.isfinite(previous_event_time)):
            raise ValueError(f"the first row has no time in its feature {self.time_feature!r}")

    def _build_unit_error(self) -> ValueError:
        return ValueError(
            f"{self.time_feature!r} holds timestamps, so wait must be a duration such as '30d'; "
            "to wait a number of rows, omit time"
        )
