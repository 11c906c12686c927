"""Parsing of timestamps in text, and detection of the date order."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from morfast import InputError
from morfast.io.loggers.timestamps.date_order import detect_date_order
from morfast.io.loggers.timestamps.text import parse_timestamps

DAY_FIRST_TIMESTAMPS = {
    "14/03/2026 10:30:05": "2026-03-14 10:30:05",
    "14/03/2026 10:30:05.123456789": "2026-03-14 10:30:05.123456789",
    "14.03.2026 10:30:05,25": "2026-03-14 10:30:05.25",
    "14.03.2026 10:30:05:250": "2026-03-14 10:30:05.25",
    "4.3.26 9:5:7": "2026-03-04 09:05:07",
    "14/03/2026": "2026-03-14",
    "14/03/2026 24:00": "2026-03-15",
    "31/12/2016 23:59:60": "2017-01-01",
    "14/03/2026 12:15 AM": "2026-03-14 00:15",
    "14/03/2026 1:15:30 p.m.": "2026-03-14 13:15:30",
    "2026/03/14 下午 1:15:30": "2026-03-14 13:15:30",
    "10:30:05 14/03/2026": "2026-03-14 10:30:05",
    "14 März 2026 10:30": "2026-03-14 10:30",
    "mardi 14 juillet 2026 10:30": "2026-07-14 10:30",
    "Mar 14, 2026 10:30:05": "2026-03-14 10:30:05",
    "14/03/2026 10:30:05 +05:30": "2026-03-14 05:00:05",
    "14/03/2026 10:30:05 CET": "2026-03-14 09:30:05",
    "2026-03-14_10-30-05": "2026-03-14 10:30:05",
    "20260314T103005": "2026-03-14 10:30:05",
    "31/02/2026 10:30:05": None,
    "14/03/2026 10:61:05": None,
    "14/03/2026 25:00": None,
    "Total": None,
    "": None,
}


def assert_parsed_as(texts, expected_times):
    times_ns = parse_timestamps(pa.array(texts, pa.string()), "dmy").times_ns
    np.testing.assert_array_equal(times_ns.view("M8[ns]"), np.array(expected_times, "M8[ns]"))


@pytest.mark.parametrize(("text", "expected_time"), DAY_FIRST_TIMESTAMPS.items())
def test_timestamp_is_parsed(text, expected_time):
    assert_parsed_as([text], [expected_time])


def test_formats_may_vary_within_a_column():
    assert_parsed_as([*DAY_FIRST_TIMESTAMPS, None], [*DAY_FIRST_TIMESTAMPS.values(), None])


def test_unpadded_fields_are_parsed_across_changes_of_width():
    times = pd.date_range("2026-09-30 22:00", periods=2000, freq="37500ms", unit="ns")
    texts = [f"{time.day}/{time.month}/{time.year} {time.hour % 12 or 12}:{time:%M:%S.%f %p}" for time in times]
    assert_parsed_as(texts, times)


def test_only_timestamps_without_an_offset_are_local():
    cells = pa.array(["14/03/2026 10:30", "14/03/2026 10:30 UTC"])
    assert list(parse_timestamps(cells, "dmy").is_local) == [True, False]


def test_duration_may_exceed_a_day():
    assert parse_timestamps(pa.array(["100:00:01.5"]), None).times_ns[0] == pd.Timedelta("100h 1.5s").value


@pytest.mark.parametrize(
    ("batches", "file_name", "heading", "expected_order"),
    [
        pytest.param([["01/02/2026 10:00"], ["13/02/2026 10:00"]], "", "", "dmy", id="day over 12 in a later batch"),
        pytest.param([["01/02/2026 23:50"], ["01/03/2026 00:00"]], "", "", "mdy", id="midnight between batches"),
        pytest.param([["01.02.2026 10:00"]], "", "", "dmy", id="dots"),
        pytest.param([["01/02/2026 10:00"]], "", "Date mm/dd/yyyy", "mdy", id="template in the heading"),
        pytest.param([["01/02/2026 10:00"]], "north_2026-02-01.csv", "", "dmy", id="date in the file name"),
    ],
)
def test_date_order_is_detected(batches, file_name, heading, expected_order):
    assert detect_date_order(map(pa.array, batches), file_name, heading) == expected_order


def test_ambiguous_date_order_is_rejected():
    with pytest.raises(InputError, match=r"'01/02/2026 10:00'; set logger\.date_order to dmy or mdy"):
        detect_date_order([pa.array(["01/02/2026 10:00"])], "log.csv")
