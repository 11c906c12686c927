"""The condition stage, from logger files to frames."""

import numpy as np
import pandas as pd
import pytest
import yaml

import morfast
from tests.fixtures.stage_runs import run_pipeline

DURATION_SECONDS = 120


def condition_table(directory, table, **structure_settings):
    """Write a table as a logger file, and return its conditioned response as a (time, channel) DataFrame."""
    table.to_csv(directory / "logger.csv", index_label="time")
    structure = {"timezone": "UTC", "archives": "*.csv", "conditioning": {"baseline": "none"}} | structure_settings
    fleet_file = directory / "fleet.yaml"
    fleet_file.write_text(yaml.safe_dump({"structures": {"north": structure}}))
    run_pipeline(fleet_file, ("ingest", "condition"))
    return morfast.open_fleet(fleet_file)["north"].conditioned().response.to_pandas()


def sample_signals(rate_hz, signals):
    """Return a table with a column for each function of time in seconds."""
    seconds = np.arange(DURATION_SECONDS * rate_hz) / rate_hz
    times = pd.Timestamp("2026-03-01") + pd.to_timedelta(np.round(seconds * 1000), "ms")
    return pd.DataFrame({column: signal(seconds) for column, signal in signals.items()}, times)


def test_a_faster_channel_is_resampled_to_the_frame_rate_without_aliasing(tmp_path):
    table = sample_signals(100, {"A": lambda seconds: np.sin(seconds) + np.sin(2 * np.pi * 30.1 * seconds)})
    frames = condition_table(tmp_path, table, conditioning={"rate": 10, "baseline": "none"})
    expected = np.sin(np.arange(1200) / 10)
    np.testing.assert_allclose(frames.A[50:1150], expected[50:1150], atol=0.02)


def test_a_gauge_keeps_its_unit_conversion_when_its_column_changes(tmp_path):
    table = sample_signals(2, {"one [mm]": np.sin, "two [mm]": np.cos})
    change = {"start": "2026-03-01T00:01", "column": "two [mm]"}
    channels = {"sag": {"column": "one [mm]", "units": "m", "changes": [change]}}
    frames = condition_table(tmp_path, table, channels=channels)
    expected = np.concatenate([table["one [mm]"].iloc[:120], table["two [mm]"].iloc[120:]]) / 1000
    assert frames.sag.to_numpy() == pytest.approx(expected, abs=1e-8)
