"""Tables with a row for each channel and time, and tables that only resemble them."""

import numpy as np
import pandas as pd
import pytest

from morfast.io.loggers.text import batch_reader

TIMES = pd.date_range("2026-02-17 08:00", periods=12, freq="10min", unit="ns")
INFLUX_HEADER = ["#group,false,false,true,true,false,false,true,true,true", "#default,_result,,,,,,,,"]
INFLUX_NAMES = ",result,table,_start,_stop,_time,_value,_field,_measurement,site"


def format_staggered_rows(labels):
    """Return rows in which each label is logged 7 s after the one before, with its index as the value's hundreds."""
    return [
        f"{time + pd.Timedelta(seconds=7 * index)},{label},{100 * index + row + 0.5}"
        for row, time in enumerate(TIMES)
        for index, label in enumerate(labels)
    ]


def format_influx_rows(series):
    query_period = "2026-02-17T00:00:00Z,2026-02-18T00:00:00Z"
    return [
        f",,{index},{query_period},{time:%Y-%m-%dT%H:%M:%SZ},{100 * index + row + 0.5},{field},bridge,{site}"
        for index, (site, field) in enumerate(series)
        for row, time in enumerate(TIMES)
    ]


def assert_channels(readings, expected_names):
    assert list(readings) == expected_names
    for index, name in enumerate(expected_names):
        np.testing.assert_array_equal(readings[name].dropna("time"), 100 * index + np.arange(len(TIMES)) + 0.5)


@pytest.mark.parametrize("header", ["time,MeasPoint,Value", "time,Stelle,Weg", "time,sensor,strain"])
@pytest.mark.parametrize("is_sorted_by_label", [False, True])
def test_staggered_rows_are_split_by_their_label(read_lines, header, is_sorted_by_label):
    rows = format_staggered_rows(["A", "B", "C"])
    if is_sorted_by_label:
        rows.sort(key=lambda row: row.split(",")[1])
    assert_channels(read_lines([header, *rows]), ["A", "B", "C"])


def test_numbered_nodes_with_staggered_rows_are_split(read_lines):
    assert_channels(read_lines(["time,node_id,tilt", *format_staggered_rows([11, 12])]), ["11", "12"])


def test_named_label_splits_rows_in_any_order(read_lines):
    labels = np.random.default_rng(0).choice(["A", "B"], len(TIMES))
    readings = read_lines(
        ["time,Location,tilt", *(f"{time},{label},1.5" for time, label in zip(TIMES, labels, strict=True))]
    )
    assert readings.A.count() == (labels == "A").sum()


def test_two_columns_name_a_channel_together(read_lines):
    rows = format_staggered_rows(["N1,x", "N1,y", "N2,x", "N2,y"])
    assert_channels(read_lines(["time,device,channel,value", *rows]), ["N1 x", "N1 y", "N2 x", "N2 y"])


def test_column_that_the_label_determines_is_not_part_of_the_name(read_lines):
    rows = format_staggered_rows(["N1,A", "N1,B", "N2,C"])
    assert_channels(read_lines(["time,device,channel,value", *rows]), ["A", "B", "C"])


def test_stated_columns_name_the_channel_although_they_are_constant(read_lines):
    lines = ["time,device,channel,value", *format_staggered_rows(["N1,x"])]
    assert_channels(read_lines(lines, channel_column=["device", "channel"]), ["N1 x"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("status", ["OK"] * 4 + ["LOW", "OK", "OK", "LOW", "LOW"] + ["OK"] * 3),
        ("wind", ["N", "NE", "N", "W", "NE", "W", "N", "N", "NE", "N", "W", "NE"]),
        ("pump", ["ON", "OFF"] * 6),
        ("device", ["old"] * 6 + ["new"] * 6),
    ],
)
def test_states_do_not_split_a_channel(read_lines, name, cells):
    rows = [f"{time},{cell},{row + 0.5}" for row, (time, cell) in enumerate(zip(TIMES, cells, strict=True))]
    assert_channels(read_lines([f"time,{name},S1", *rows]), ["S1"])


def test_labels_that_differ_only_in_case_are_reported(read_lines):
    with pytest.warns(UserWarning, match="'Web' and 'WEB' are spelled differently"):
        read_lines(["time,sensor,value", *format_staggered_rows(["Web", "WEB"])])


@pytest.mark.parametrize("name", ["sensor", "Set point"])
def test_integer_readings_that_recur_are_not_labels(read_lines, name):
    rows = [f"{time},{row % 3},1.5" for row, time in enumerate(TIMES)]
    assert list(read_lines([f"time,{name},S1", *rows])) == [name, "S1"]


def test_weekdays_do_not_split_a_channel(read_lines):
    days = pd.date_range("2026-02-01", periods=30)
    assert list(read_lines(["date,wd,S1", *(f"{day:%Y-%m-%d,%a},1.5" for day in days)])) == ["S1"]


@pytest.mark.parametrize(
    ("series", "expected_names"),
    [
        ([("web", "strain"), ("flange", "strain")], ["web", "flange"]),
        ([("web", "strain"), ("web", "temp")], ["strain", "temp"]),
        ([("web", "strain"), ("web", "temp"), ("deck", "strain")], ["web strain", "web temp", "deck strain"]),
        ([("1", "strain"), ("2", "strain")], ["1", "2"]),
    ],
)
@pytest.mark.parametrize("batch_bytes", [500, 2**20])
def test_influx_series_are_named_by_the_tags_that_vary(read_lines, monkeypatch, series, expected_names, batch_bytes):
    monkeypatch.setattr(batch_reader, "BATCH_BYTES", batch_bytes)
    assert_channels(read_lines([*INFLUX_HEADER, INFLUX_NAMES, *format_influx_rows(series)]), expected_names)


def test_influx_annotations_may_repeat(read_lines):
    rows = format_influx_rows([("web", "strain"), ("web", "temp")])
    header = [*INFLUX_HEADER, INFLUX_NAMES]
    assert_channels(read_lines([*header, *rows[:12], "", *header, *rows[12:]]), ["strain", "temp"])
