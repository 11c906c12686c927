from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morfast.errors import SettingsError
from morfast.periods import ALWAYS, Period, format_time, parse_time, parse_timezone


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2026-07-01 12:00", "2026-07-01T10:00:00Z"),
        ("2026-01-01T12:00", "2026-01-01T11:00:00Z"),
        ("2026-07-01T12:00-03:00", "2026-07-01T15:00:00Z"),
        (date(2026, 7, 1), "2026-06-30T22:00:00Z"),
        (np.datetime64("2026-07-01T12:00"), "2026-07-01T12:00:00Z"),
    ],
)
def test_times_with_no_offset_are_in_the_given_zone(time, expected):
    assert format_time(parse_time(time, "europe/amsterdam")) == expected


@pytest.mark.parametrize("time", ["01/02/2026", "2026-13-01", "2026-10-25T02:30", "2026-03-29T02:30", "NaT", 5])
def test_ambiguous_and_impossible_times_are_refused(time):
    with pytest.raises(SettingsError, match="cannot read"):
        parse_time(time, "Europe/Amsterdam")


@pytest.mark.parametrize(("name", "hours"), [("+01:00", 1), ("-0330", -3.5), ("UTC+2", 2), ("utc", 0)])
def test_a_fixed_offset_is_a_time_zone(name, hours):
    assert parse_timezone(name).utcoffset(None) == timedelta(hours=hours)


@pytest.mark.parametrize("name", ["localtime", "Europe/Atlantis", "../etc/localtime", ""])
def test_unknown_zones_and_the_local_zone_are_refused(name):
    with pytest.raises(SettingsError, match="unknown time zone"):
        parse_timezone(name)


def test_open_ends_are_accepted_and_reversed_ends_are_refused():
    assert Period.from_user_times() == ALWAYS
    with pytest.raises(SettingsError, match="must come after"):
        Period.from_user_times("2026-02-01", "2026-01-01")


@given(st.integers(-100, 100), st.integers(1, 100), st.integers(1, 30))
def test_windows_are_the_aligned_ones_that_a_period_touches(start, length, width):
    touched = sorted({time // width * width for time in range(start, start + length)})
    assert Period(start, start + length).list_windows(width) == [Period(first, first + width) for first in touched]
