"""Columns of timestamps. dateutil parses each distinct date and time that is not ISO 8601."""

import contextlib
import datetime
import functools
import itertools
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from dateutil import parser

from streamart.encoding import timestamps
from streamart.files.columns import ColumnContext, ColumnParser, is_missing_token
from streamart.files.errors import ErrorHint, ParseError
from streamart.jit import Array

DAY_FIRST, MONTH_FIRST = DATE_ORDERS = ("day-first", "month-first")
TYPE_SAMPLE_SIZE = 30  # values from which the type of a column is inferred

_MONTH_PATTERN = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY_PATTERN = r"\d\d?(?:st|nd|rd|th)?"
_TIME_PATTERN = re.compile(r"\d\d?:\d\d.{0,30}")
_DATETIME_PATTERN = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},?[ ])?
        (?P<date> \d{{4}}([-/.])\d\d?\2\d\d?
          | (?P<ambiguous> \d\d?([-/.])\d\d?\4\d{{4}} | \d\d?/\d\d?/\d\d | \d\d([-.])\d\d\5\d\d )
          | {_DAY_PATTERN}\.?[ /-]?{_MONTH_PATTERN}[ /,-]*(?:\d{{4}}|\d\d)
          | {_MONTH_PATTERN}[ -]{_DAY_PATTERN},?[ -]+\d{{4}}
          | \d{{4}}[ -]{_MONTH_PATTERN}[ -]\d\d? )
        (?:[ T,:]+(?P<time>{_TIME_PATTERN.pattern}))?""",
    re.IGNORECASE | re.VERBOSE,
)
_END_OF_DAY = "24:"  # `time.fromisoformat` returns 00:00 for it, which belongs to the next day
_MAX_CACHE_ENTRIES = 100_000  # more than the seconds in a day; dateutil takes 30 µs per call


def is_date_column(cells: list[Any]) -> bool:
    """Return whether more than half of `cells` are dates, which tolerates typing errors."""
    return 2 * sum(map(_is_date, cells)) > len(cells)


def _is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return any(_parse_datetime(cell, order) for order in DATE_ORDERS)
    return isinstance(cell, datetime.date)


def detect_date_order(texts: Sequence[str]) -> str | None:
    """Return the order of the first date that is valid in only one of `DATE_ORDERS`, if any."""
    sample = itertools.islice(itertools.filterfalse(is_missing_token, texts), TYPE_SAMPLE_SIZE)
    if not is_date_column(list(sample)):
        return None
    for text in {text.partition(":")[0]: text for text in texts}.values():  # one per hour
        if len(orders := [order for order in DATE_ORDERS if _parse_datetime(text, order)]) == 1:
            return orders[0]
    return None


class DateParser(ColumnParser):
    """A parser to `datetime64[us]`, or to `datetime` objects if any cell has a time zone."""

    type_name = "dates"

    def __init__(self, name: str, context: ColumnContext) -> None:
        super().__init__(name, context)
        self.date_order = context.date_order

    def parse_cells(self, cells: Sequence[Any], line_numbers: Sequence[int]) -> Array:
        if isinstance(cells, np.ndarray):
            return cells
        if (iso_values := timestamps.parse_iso_column(cells)) is not None:
            return iso_values
        with contextlib.suppress(TypeError, ValueError):
            return _parse_date_time_cells(cells, self.date_order)
        values = list(map(self._parse_cell, cells, line_numbers, strict=True))
        return timestamps.to_timestamp_array(values)

    def _parse_cell(self, cell: Any, line_number: int) -> datetime.datetime | None:
        if isinstance(cell, datetime.date):
            return timestamps.to_datetime(cell)
        if isinstance(cell, str):
            if not self.date_order and len({_parse_datetime(cell, o) for o in DATE_ORDERS}) > 1:
                self.date_order = self._resolve_date_order(cell, line_number)
            if timestamp := _parse_datetime(cell, self.date_order or DAY_FIRST):
                return timestamp
            if _is_date(cell):
                cause = f"column {self.name!r} was read {self.date_order}, which {cell!r} is not"
                raise ParseError(f"{cause}. Use one date format.", line_number, self.drop_hint)
            if isinstance(iso_value := timestamps.parse_iso_text(cell), datetime.datetime):
                return iso_value  # a form that `_is_date` rejects, such as 2024-W05-3
        if not self.context.is_missing(cell):
            message = f"Read an invalid date in {self.name!r} as missing"
            self.context.warnings.add(message, line_number)
        return None

    def _resolve_date_order(self, cell: str, line_number: int) -> str:
        if order := self.context.format_detector.detect_in_file(self.name, detect_date_order):
            return order
        if re.match(r"\s*\d+\.", cell):  # No locale writes the month first with periods.
            return DAY_FIRST
        raise ParseError(
            f"column {self.name!r} holds {cell!r}, and no date in the file shows whether the day "
            "or the month comes first.",
            line_number,
            ErrorHint("If it is the day", "dates", DAY_FIRST),
            ErrorHint("If the month", "dates", MONTH_FIRST),
        )


def _parse_date_time_cells(cells: Sequence[Any], order: str | None) -> Array:
    """Parse cells of the form "DATE TIME" without a time zone, each distinct half once."""
    texts = ["" if cell is None else cell for cell in cells]
    dates, _, times = zip(*map(str.partition, texts, itertools.repeat(" ")), strict=True)
    midnights = {date: _parse_date_microseconds(date, order) for date in set(dates)}
    if any(itertools.compress(times, map(operator.not_, dates))):
        raise ValueError("a cell starts with a space")
    microseconds = np.fromiter(map(midnights.__getitem__, dates), np.int64, len(cells))
    microseconds += np.fromiter(map(_parse_time_microseconds, times), np.int64, len(cells))
    return microseconds.view("datetime64[us]")


def _parse_date_microseconds(text: str, order: str | None) -> int:
    """Return an unambiguous date in Unix microseconds, or the integer of NaT for empty text."""
    dates = {_parse_datetime(text, o) for o in ([order] if order else DATE_ORDERS)}
    if text and (len(dates) > 1 or None in dates or ":" in text):
        raise ValueError(f"{text!r} is not an unambiguous date")
    return int(np.datetime64(dates.pop(), "us").astype(np.int64))


@functools.lru_cache(_MAX_CACHE_ENTRIES)
def _parse_time_microseconds(text: str) -> int:
    time = _parse_time_of_day(text or "0:00") if not text or _TIME_PATTERN.fullmatch(text) else None
    if time is None or time.tzinfo:
        raise ValueError(f"{text!r} is not a time of day without a time zone")
    hour = 24 if text.startswith(_END_OF_DAY) else time.hour
    return ((hour * 60 + time.minute) * 60 + time.second) * 10**6 + time.microsecond


def _parse_datetime(text: str, order: str) -> datetime.datetime | None:
    if not (match := _DATETIME_PATTERN.fullmatch(text.strip())):
        return None
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text)
    date = _parse_date(match["date"], order if match["ambiguous"] else None)
    time = _parse_time_of_day(time_text := match["time"] or "0:00")
    if not (date and time):
        return None
    with contextlib.suppress(OverflowError):
        date += datetime.timedelta(days=time_text.startswith(_END_OF_DAY))
    return datetime.datetime.combine(date, time)


@functools.lru_cache(_MAX_CACHE_ENTRIES)
def _parse_date(text: str, order: str | None) -> datetime.date | None:
    try:
        date = parser.parse(text, dayfirst=order == DAY_FIRST).date()
    except ValueError, OverflowError:
        return None
    # dateutil swaps the day and the month if the date is invalid in the requested order.
    first_field = date.day if order == DAY_FIRST else date.month
    return date if order is None or first_field == int(re.split(r"\D", text)[0]) else None


@functools.lru_cache(_MAX_CACHE_ENTRIES)
def _parse_time_of_day(text: str) -> datetime.time | None:
    """Parse a time of day. Time zone names other than UTC are ambiguous, and are ignored."""
    with contextlib.suppress(ValueError):
        return datetime.time.fromisoformat(text)
    try:
        return parser.parse(text, tzinfos=lambda _, offset: offset).timetz()
    except ValueError, OverflowError:
        return None
