"""What a text file states about its own clock, and times whose meaning only a whole column shows."""

import numpy as np
import pandas as pd
import pytest

from morfast import InputError

SUMMER = pd.date_range("2026-07-20 11:20", periods=6, freq="20min", unit="ns")


def format_rows(timestamps):
    return [f"{timestamp},{index}.5" for index, timestamp in enumerate(timestamps)]


@pytest.mark.parametrize(
    ("header", "offset_hours"),
    [
        (["TimeZone,UTC", "time,S1"], 0),
        (["# Time zone: UTC+05:30", "time,S1"], 5.5),
        (["UTC offset: -7", "time,S1"], -7),
        (["timezone = America/New_York", "time,S1"], -4),
        (["Time zone: CET/CEST", "time,S1"], 2),
        (["Date-Time (CET/CEST),S1"], 2),
        (["Date-Time (PDT/PST),S1"], -7),
        (["Time (Europe/London),S1"], 1),
        (["Time zone: Europe/Berlin", "Time (UTC),S1"], 0),
    ],
)
@pytest.mark.parametrize("timezone", ["America/Chicago", None])
def test_stated_zone_overrides_the_setting(read_lines, header, offset_hours, timezone):
    readings = read_lines([*header, *format_rows(SUMMER)], timezone)
    np.testing.assert_array_equal(readings.time, SUMMER - pd.Timedelta(hours=offset_hours))


@pytest.mark.parametrize("zone", ["(UTC+01:00) Amsterdam", "CET", "Local"])
def test_indefinite_zone_is_left_to_the_setting(read_lines, zone):
    with pytest.warns(UserWarning, match="not a definite one"):
        readings = read_lines([f"Time zone: {zone}", "time,S1", *format_rows(SUMMER)], "Europe/Amsterdam")
    np.testing.assert_array_equal(readings.time, SUMMER - pd.Timedelta("2h"))


def test_wrongly_stated_zone_can_be_ignored(read_lines):
    readings = read_lines(["TimeZone,UTC", "time,S1", *format_rows(SUMMER)], "+02:00", ignore_stated_zone=True)
    np.testing.assert_array_equal(readings.time, SUMMER - pd.Timedelta("2h"))


@pytest.mark.parametrize(("start", "offset"), [("2026-03-29 00:00", "+01:00"), ("2026-10-25 00:00", "+02:00")])
@pytest.mark.parametrize("follows_summer_time", [False, True])
def test_rows_show_whether_a_stated_offset_holds_across_a_transition(read_lines, start, offset, follows_summer_time):
    times = pd.date_range(start, periods=9, freq="20min", unit="ns") - pd.Timedelta("40min")
    logged = times.tz_localize("UTC").tz_convert("Europe/Berlin" if follows_summer_time else offset).tz_localize(None)
    readings = read_lines([f'"Date Time, GMT{offset}",S1', *format_rows(logged)], "Europe/Berlin")
    np.testing.assert_array_equal(readings.time, times)


@pytest.mark.parametrize("date_format", ["%y.%m.%d", "%d.%m.%y", "%m/%d/%y"])
def test_midnight_shows_the_order_of_a_separate_date(read_lines, date_format):
    times = pd.date_range("2026-05-11 23:00", periods=6, freq="20min", unit="ns")
    readings = read_lines(["Date,Time,S1", *format_rows(times.strftime(f"{date_format},%H:%M:%S"))])
    np.testing.assert_array_equal(readings.time, times)


def test_daily_dates_are_not_read_as_years(read_lines):
    days = pd.date_range("2026-05-14", periods=5, unit="ns")
    np.testing.assert_array_equal(read_lines(["Date,S1", *format_rows(days.strftime("%y.%m.%d"))]).time, days)


def test_format_above_the_header_gives_the_date_order(read_lines):
    readings = read_lines(["DateFormat,MM/DD/YY", "time,S1", *format_rows(["01/02/26 10:00", "01/02/26 10:01"])])
    assert readings.time[0] == np.datetime64("2026-01-02T10:00")


@pytest.mark.parametrize(
    ("am", "pm"),
    [(" dop.", " odp."), (" vorm.", " nachm."), (" a.\xa0m.", " p.\xa0m."), (" π.μ.", " μ.μ."), (" SA", " CH")],
)
@pytest.mark.parametrize(("header", "separator"), [("time,S1", " "), ("Date,Time,S1", ",")])
def test_local_words_for_am_and_pm_are_read(read_lines, am, pm, header, separator):
    timestamps = [f"{time:%d.%m.%Y}{separator}{time:%I:%M:%S}{pm if time.hour >= 12 else am}" for time in SUMMER]
    np.testing.assert_array_equal(read_lines([header, *format_rows(timestamps)]).time, SUMMER)


def test_am_and_pm_may_have_a_column_of_their_own(read_lines):
    readings = read_lines(["Date,Time,AM/PM,S1", *format_rows(SUMMER.strftime("%m/%d/%Y,%I:%M:%S,%p"))])
    assert list(readings) == ["S1"]
    np.testing.assert_array_equal(readings.time, SUMMER)


def test_unknown_word_after_twelve_hour_times_is_rejected(read_lines):
    with pytest.raises(InputError, match=r"'popoldne' in .* may mean AM or PM"):
        read_lines(["time,S1", *format_rows(SUMMER.strftime("%d.%m.%Y %I:%M popoldne"))])


@pytest.mark.parametrize("word", ["Uhr", "BST"])
def test_word_after_a_time_need_not_be_am_or_pm(read_lines, word):
    readings = read_lines(["time,S1", *format_rows(SUMMER[:3].strftime(f"%d.%m.%Y %H:%M {word}"))])
    np.testing.assert_array_equal(readings.time, SUMMER[:3])


@pytest.mark.parametrize("step", ["20ms", "7ms", "125ms", "1030ms"])
@pytest.mark.parametrize("is_count", [False, True], ids=["trimmed decimals", "unpadded milliseconds"])
def test_fractions_of_varying_width_are_read(read_lines, step, is_count):
    times = pd.date_range("2026-04-27 10:15:03", periods=60, freq=step, unit="ns")
    fractions = [str(time.microsecond // 1000) if is_count else f"{time:%f}".rstrip("0") or "0" for time in times]
    timestamps = [f"{time:%Y-%m-%d %H:%M:%S}.{fraction}" for time, fraction in zip(times, fractions, strict=True)]
    np.testing.assert_array_equal(read_lines(["time,S1", *format_rows(timestamps)]).time, times)


def test_few_fractions_of_varying_width_are_decimals(read_lines):
    readings = read_lines(["time,S1", *format_rows(["2026/03/14 10:00:00.250000", "2026/03/14 10:05:00.25"])])
    assert readings.time.dt.microsecond.values.tolist() == [250_000, 250_000]


@pytest.mark.parametrize(
    "header",
    [
        [";Start_time, 2026-07-20, 11:20:00.000", ";Time, S1"],
        [";Start_time, 2026-07-20, 11:20:00.000", ";Headers, time,S1"],
        ["! Recording started at 2026-07-20 11:20:00", "Time,S1"],
    ],
)
def test_start_in_a_remark_dates_elapsed_times(read_lines, header):
    readings = read_lines([*header, *format_rows(1200.0 * np.arange(6))])
    assert list(readings) == ["S1"]
    np.testing.assert_array_equal(readings.time, SUMMER)
