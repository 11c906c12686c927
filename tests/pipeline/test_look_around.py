"""A model that uses neighbouring frames, in the pipeline. The record crosses midnight, where two windows meet."""

import numpy as np
import pandas as pd
import pytest
import yaml

from morfast.periods import ALWAYS, SECOND
from morfast.pipeline.stages import reconstruct
from morfast.pipeline.stages.train import campaign
from morfast.pipeline.stages.train.snapshots import load_source_snapshots
from morfast.queries.models import get_current_model
from morfast.queries.posterior import StaleEstimatesError, load_posterior
from morfast.queries.sustained_load import open_estimates
from tests.fixtures.beams import BeamFleet
from tests.fixtures.monopile import SEA_STATES, SENSORS, SOURCE_SETTINGS, simulate_record, write_models
from tests.fixtures.stage_runs import load_context, run_pipeline

MIDNIGHT = pd.Timestamp("2026-03-02")
STAGES = ("ingest", "condition", "train", "trends", "screen", "sustained", "summarise", "segment", "reconstruct")


def write_logger_file(directory, name, readings):
    (directory / "logger").mkdir(exist_ok=True)
    readings.to_csv(directory / "logger" / f"{name}.csv")


def load_stored_mean(context, period=ALWAYS):
    return open_estimates(context, period)["mean"].values


def compute_posterior_mean(context, period=ALWAYS):
    return load_posterior(context, period).combine(get_current_model(context).hotspots).mean().values


def test_estimates_depend_neither_on_window_boundaries_nor_on_when_a_file_arrives(tmp_path):
    write_models(tmp_path)
    SENSORS.to_csv(tmp_path / "sensors.csv", index=False)
    (tmp_path / "hotspots.csv").write_text("name,field,z\nmudline,stress,0\n")
    settings = {
        "timezone": "UTC",
        "archives": "logger/*.csv",
        "sensors": "sensors.csv",
        "hotspots": "hotspots.csv",
        "conditioning": {"baseline": "none"},
        "source": {"modes": SOURCE_SETTINGS | {"records": 10}},
        "training": {"steps": 1},
    }
    fleet_file = tmp_path / "fleet.yaml"
    fleet_file.write_text(yaml.safe_dump({"structures": {"turbine": settings}}))
    readings = simulate_record([SEA_STATES["high"]], 360, seed=0).readings
    readings.index += MIDNIGHT - readings.index[900]
    write_logger_file(tmp_path, "before", readings[:900])
    write_logger_file(tmp_path, "after", readings[900:1200])
    context = run_pipeline(fleet_file, STAGES)
    assert get_current_model(context).look_around_ns > 5 * SECOND
    before_midnight = context.parse_period(end=MIDNIGHT)
    first_mean = load_stored_mean(context, before_midnight)

    # The posterior of the whole record comes from one array, with no boundary.
    np.testing.assert_allclose(load_stored_mean(context), compute_posterior_mean(context), atol=1e-3)
    part = context.parse_period("2026-03-01T23:59:50", "2026-03-01T23:59:58")
    np.testing.assert_allclose(load_stored_mean(context, part), compute_posterior_mean(context, part), atol=1e-3)

    # A corrected file changes only the later window's readings, and yet the end of the earlier window's estimates.
    write_logger_file(tmp_path, "after", 1.2 * readings[900:1200])
    context = run_pipeline(fleet_file, STAGES[:-1])
    with pytest.raises(StaleEstimatesError):
        load_posterior(context, before_midnight)
    context = run_pipeline(fleet_file, STAGES)
    assert np.abs(load_stored_mean(context, before_midnight) - first_mean)[-10:].max() > 0.05
    np.testing.assert_allclose(load_stored_mean(context), compute_posterior_mean(context), atol=1e-3)
    assert reconstruct.plan_jobs(context, ALWAYS) == []


@pytest.mark.parametrize(("method", "expected_step_seconds"), [("auto", 0.5), ("gaussian", 2)])
def test_a_long_campaign_keeps_runs_of_frames_for_auto(tmp_path, monkeypatch, method, expected_step_seconds):
    monkeypatch.setattr(campaign, "MAX_FRAME_COUNT", 2000)
    monkeypatch.setattr(campaign, "SEGMENT_FRAME_COUNT", 300)
    source = {"campaign": {"start": "2026-03-01T22:00", "end": "2026-03-01T23:00"}}
    fleet = BeamFleet(tmp_path).write_fleet([0], {"source": source, "training": {"method": method}})
    run_pipeline(fleet.fleet_file, ("ingest", "condition"))
    times = load_source_snapshots(load_context(fleet.fleet_file)).time.to_series()
    assert len(times) == pytest.approx(1800, abs=10)
    assert times.diff().median().total_seconds() == expected_step_seconds
    assert (times.max() - times.min()).total_seconds() > 3000
