"""Public files from real loggers."""

import numpy as np
import pandas as pd
import pytest

import morfast


def read_first_match(directory, pattern, timezone=None, **settings):
    return morfast.read(next(directory.glob(pattern)), timezone, **settings)


def test_every_row_of_the_footbridge_is_a_sample(real_data):
    paths = list(real_data.glob("footbridge/*.gz"))
    assert paths
    for path in paths:
        readings = morfast.read(path)
        table = pd.read_csv(path, sep="\t")
        assert len(readings) == 72
        assert readings.get_index("time").is_unique
        np.testing.assert_allclose(readings.to_dataarray().T, table[list(readings)])


@pytest.mark.parametrize(
    ("name", "row_count", "step_ms", "start"),
    [("09_08_25", 14_739, 100, "06:43:51"), ("12_05_10", 10_398, 200, "09:30:30")],
)
def test_catman_export_gives_times_names_and_units(real_data, name, row_count, step_ms, start):
    readings = read_first_match(real_data, f"catman/*{name}*", "Europe/Berlin", encoding="cp1252")
    expected_times = pd.date_range(f"2025-05-06 {start}", periods=row_count, freq=f"{step_ms}ms")
    np.testing.assert_array_equal(readings.time, expected_times)
    assert readings.to_dataarray().min() > -1e5
    assert len(readings) == 13
    assert list(readings)[:2] == ["DMS_1 CH=4", "Kraft_N CH=23"]
    assert readings["Temperatur_Brücke CH=26"].units == "°C"
    assert readings["NMA_5 CH=47"].isnull().all()
    assert readings.notes == []


def test_catman_encoding_is_detected(real_data):
    with pytest.warns(UserWarning, match="guessed to be cp1252"):
        readings = read_first_match(real_data, "catman/*12_05_10*", "Europe/Berlin")
    assert readings["Temperatur_Brücke CH=26"].units == "°C"
    assert len(readings.notes) == 1


def test_tdms_times_do_not_drift(real_data):
    readings = read_first_match(real_data, "tdms/*.tdms", "Europe/Berlin")
    assert len(readings) == 8
    assert readings["TP_ACC_LAT19_315deg_X"].units == "g"
    elapsed_seconds = (readings.time.values - np.datetime64("2020-04-09T22:00")) / np.timedelta64(1, "s")
    np.testing.assert_allclose(elapsed_seconds, np.arange(18_000) / 30, rtol=0, atol=1e-6)


def test_toa5_saved_by_a_spreadsheet_is_read(real_data):
    readings = read_first_match(real_data, "toa5/*.csv")
    times = readings.get_index("time")
    assert readings.Spd80mN.units == "Metres/Second"
    assert readings.Spd80mN.max() == 17.04
    assert len(times) == 188
    assert times[0] == pd.Timestamp("2016-01-09 15:30")
    assert times[-1] == pd.Timestamp("2016-01-10 23:50")
