"""The event-time parser, and its results in seconds and in microseconds."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from hypothesis import given
from hypothesis import strategies as st

from streamart.delayed.timeout_policy import LabelTimeoutPolicy
from streamart.encoding.event_time import parse_event_time, parse_time_array

MIDNIGHT = datetime(2024, 1, 29)
MIDNIGHT_SECONDS = 1_706_486_400
POLICY = LabelTimeoutPolicy("1d", None, "t", None, 1)

TIMESTAMPS = st.datetimes(
    datetime(1900, 1, 1),
    datetime(2200, 1, 1),
    timezones=st.none() | st.integers(-720, 840).map(lambda n: timezone(timedelta(minutes=n))),
)


@pytest.mark.parametrize(
    "value",
    [
        MIDNIGHT,
        date(2024, 1, 29),
        datetime(2024, 1, 29, 9, tzinfo=timezone(timedelta(hours=9))),
        datetime(2024, 1, 29, tzinfo=tz.UTC),  # an unhashable time zone
        np.datetime64("2024-01-29"),
        np.datetime64("2024-01-29T00:00:00.000000999"),
        pd.Timestamp("2024-01-29 01:00", tz="Europe/Paris"),
        pd.Period("2024-01-29", "D"),
        "2024-01-29",
        " 2024-01-29T00:00Z ",
        "2024-01-28 19:00:00-05:00",
        "2024-01-29 00:00:00 UTC",
        "2024-01-29T01:00+01:00[Europe/Paris]",
        "20240129T0000",
        "2024-01-29 00",
        "2024-W05",
    ],
)
def test_timestamp_forms_give_same_time(value):
    assert parse_time_array("t", [value, None]).tolist() == [MIDNIGHT, None]
    assert POLICY.parse_event_time(value) == MIDNIGHT_SECONDS
    assert POLICY.parse_event_times([value]).tolist() == [MIDNIGHT_SECONDS]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (5, 5.0),
        (Decimal("1.5"), 1.5),
        ("20240129", 20_240_129.0),
        (timedelta(minutes=1), 60.0),
        (1_706_486_400_123_456_789, 1.706486400123456789e18),
    ],
)
def test_numbers_are_floats(value, expected):
    assert parse_event_time("t", value) == expected
    for column in ([value], np.array([value])):
        times = parse_time_array("t", column)
        assert (times.dtype, times.tolist()) == (np.float64, [expected])


@pytest.mark.parametrize(
    "value", [None, np.nan, "", "n/a", pd.NA, pd.NaT, np.datetime64("NaT", "s")]
)
def test_missing_value_is_nan_or_nat(value):
    assert parse_event_time("t", value) is None
    assert np.isnan(parse_time_array("t", [value])).all()
    assert parse_time_array("t", ["2024-01-29", value]).tolist() == [MIDNIGHT, None]


def test_number_among_timestamps_is_in_unix_seconds():
    column = [MIDNIGHT, MIDNIGHT_SECONDS + 0.5, None]
    assert parse_time_array("t", column).tolist() == [
        MIDNIGHT,
        MIDNIGHT + timedelta(seconds=0.5),
        None,
    ]
    expected = [MIDNIGHT_SECONDS, MIDNIGHT_SECONDS + 0.5, np.nan]
    np.testing.assert_array_equal(POLICY.parse_event_times(column), expected)
    with pytest.raises(ValueError, match="not Unix seconds"):
        parse_time_array("t", [MIDNIGHT, MIDNIGHT_SECONDS * 1000])


@pytest.mark.parametrize("value", ["soon", "2024-02-31", "31/01/2024"])
def test_other_text_is_rejected(value):
    with pytest.raises(ValueError, match=f"'t' holds '{value}', which is not a timestamp"):
        parse_time_array("t", ["2024-01-29", value])


@pytest.mark.parametrize("value", ["10:30", time(10, 30)])
def test_time_of_day_is_missing_and_a_column_of_them_is_rejected(value):
    assert parse_event_time("t", value) is None
    with pytest.raises(ValueError, match="'t' holds times of day"):
        parse_time_array("t", [None, value])


@pytest.mark.parametrize("as_text", [False, True])
@given(timestamps=st.lists(TIMESTAMPS, min_size=1))
def test_column_matches_values_and_standard_library(timestamps, as_text):
    column = [None, *(t.isoformat() if as_text else t for t in timestamps)]
    expected = [t.astimezone(UTC).replace(tzinfo=None) if t.tzinfo else t for t in timestamps]
    assert parse_time_array("t", column).tolist() == [None, *expected]
    seconds = [POLICY.parse_event_time(value) for value in column]
    np.testing.assert_array_equal(POLICY.parse_event_times(column), seconds)
    assert seconds[1:] == pytest.approx(
        [t.replace(tzinfo=UTC).timestamp() for t in expected], rel=0, abs=2e-6
    )
