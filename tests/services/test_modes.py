"""`morfast.identify_modes` and `morfast inspect --modes`."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from tests.fixtures.ambient import simulate_record

FREQUENCIES = [1.3, 3.4]


@pytest.fixture(scope="module")
def readings():
    values = simulate_record(np.random.default_rng(0), FREQUENCIES, channel_count=3, frame_count=6000).values
    time = pd.date_range("2026-03-01", periods=len(values), freq="50ms", tz="UTC", name="time")
    return pd.DataFrame(values, time, ["A", "B", "C"])


def test_every_form_of_readings_gives_the_same_dataset(readings):
    expected = morfast.identify_modes(readings)
    assert expected.frequency.values == pytest.approx(FREQUENCIES, rel=0.01)
    assert expected["shape"].dims == ("mode", "channel")
    assert expected.channel.values.tolist() == ["A", "B", "C"]
    dataset = xr.Dataset.from_dataframe(readings.tz_convert(None))
    in_seconds = readings.set_axis(np.arange(len(readings)) / 20)
    for form in (dataset, dataset.to_dataarray("channel"), readings.reset_index(), in_seconds, readings[::-1]):
        xr.testing.assert_allclose(morfast.identify_modes(form), expected)


def test_absent_rows_are_gaps(readings):
    with_nan = readings.copy()
    with_nan.iloc[2000:2300] = np.nan
    xr.testing.assert_allclose(morfast.identify_modes(with_nan.dropna()), morfast.identify_modes(with_nan))


def test_rounded_times_a_long_outage_and_a_slow_channel_are_harmless(readings):
    time = readings.index[0] + pd.to_timedelta(np.arange(6000) / 256, "s").round("ms")
    fast = readings.set_axis(time.where(np.arange(6000) < 3000, time + pd.Timedelta(days=400)))
    slow = pd.DataFrame({"T": np.arange(20.0)}, pd.date_range(time[0] + pd.Timedelta("100us"), periods=20, freq="s"))
    modes = morfast.identify_modes(pd.concat([fast, slow]))
    assert modes.frequency.values == pytest.approx(np.multiply(FREQUENCIES, 256 / 20), rel=0.01)
    assert modes.attrs["unused_channels"] == ["T"]


def test_no_modes_is_an_empty_dataset(readings):
    assert morfast.identify_modes(readings, max_frequency=1).sizes == {"mode": 0, "channel": 3}


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda table: table.reset_index(drop=True), "a time for every row"),
        (lambda table: table.set_axis(np.random.default_rng(0).exponential(size=6000).cumsum()), "evenly sampled"),
        (lambda table: pd.concat([table[:3000], table[3000::2]]), "evenly sampled"),
        (lambda table: pd.concat([table, table[5:6]]), "repeats"),
        (lambda table: table[:100], "at least 256 readings, but there are 100"),
        (lambda table: table * np.nan, "at least 256 readings, but there are 0"),
        (lambda table: table * 0, "constant"),
        (lambda table: table[[]], "no channel"),
        (lambda table: table.assign(B="high"), "channel 'B': must hold numbers"),
        (lambda table: table.to_numpy(), "not ndarray"),
    ],
)
def test_bad_readings_are_refused(readings, corrupt, message):
    with pytest.raises(morfast.InputError, match=message):
        morfast.identify_modes(corrupt(readings))


@pytest.mark.parametrize("max_frequency", [0, -1.0, np.nan, "5"])
def test_bad_max_frequency_is_refused(readings, max_frequency):
    with pytest.raises(morfast.InputError, match="max_frequency"):
        morfast.identify_modes(readings, max_frequency)


def test_inspect_gives_the_modes_as_json(readings, cli, tmp_path):
    readings.to_csv(tmp_path / "record.csv", date_format="%Y-%m-%dT%H:%M:%S.%fZ")
    modes = json.loads(cli("inspect", tmp_path / "record.csv", "--modes", "--json").stdout)["modes"]
    assert [mode["frequency"] for mode in modes] == pytest.approx(FREQUENCIES, rel=0.01)


def test_inspect_prints_the_modes_of_a_real_tower(real_data, cli):
    output = cli("inspect", real_data / "tdms" / "good_tdms_1.tdms", "--modes").stdout
    assert " 0.37" in output.partition("Frequency (Hz)")[2]
    assert "Harmonics, not modes: 0.803" in output
