"""Accelerometers beside strain gauges, in screening and in the sustained load."""

import numpy as np
import pytest
import yaml

from morfast.periods import ALWAYS
from morfast.queries.health import evaluate_health
from morfast.queries.record_extent import get_record_period
from morfast.store.series_metadata import SeriesName
from tests.fixtures.monopile import SEA_STATES, SENSORS, SOURCE_SETTINGS, simulate_record, write_models
from tests.fixtures.stage_runs import run_pipeline

STAGES = ("ingest", "condition", "train", "trends", "screen", "sustained")


@pytest.fixture(scope="module")
def readings():
    """An hour of calm sea, which is the reference, and an hour of rough sea."""
    return simulate_record([SEA_STATES["calm"], SEA_STATES["rough"]], 3600, seed=3).readings


def run_fleet(directory, readings):
    write_models(directory)
    SENSORS.to_csv(directory / "sensors.csv", index=False)
    readings.to_parquet(directory / "readings.parquet")
    settings = {
        "timezone": "UTC",
        "archives": "readings.parquet",
        "sensors": "sensors.csv",
        "source": {"modes": SOURCE_SETTINGS | {"records": 10}},
        "training": {"method": "gaussian"},
        "reference": {"start": "2026-03-01T23:00", "end": "2026-03-02T00:00"},
    }
    (directory / "fleet.yaml").write_text(yaml.safe_dump({"structures": {"turbine": settings}}))
    return run_pipeline(directory / "fleet.yaml", STAGES)


def test_neither_a_rising_sea_nor_a_drifting_accelerometer_is_a_fault_or_a_load(tmp_path, readings):
    context = run_fleet(tmp_path, readings.assign(A120=readings.A120 + np.linspace(0, 0.2, len(readings))))
    health = evaluate_health(context, get_record_period(context))
    assert (health.gauge_faults, health.structural_alarms, health.common_faults) == ([], [], [])
    assert "3 gauges besides those of acceleration" in health.not_evaluated
    load = context.store.get_series(SeriesName.SUSTAINED).load_period(ALWAYS, ["load"])["load"]
    assert np.abs(load.sel(channel=["A80", "A120"])).max() < 1e-6


def test_an_accelerometer_that_loses_gain_is_found(tmp_path, readings):
    gains = np.where(readings.index < "2026-03-02T00:20", 1, 0.5)
    context = run_fleet(tmp_path, readings.assign(A120=gains * readings.A120))
    fault = evaluate_health(context, get_record_period(context)).gauge_faults[0]
    assert (fault.channel, fault.gain) == ("A120", pytest.approx(0.5, abs=0.05))
