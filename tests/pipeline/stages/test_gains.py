"""The gains stage, on a beam whose gauges are a few percent off."""

import numpy as np
import pandas as pd
import pytest

from morfast.periods import ALWAYS
from morfast.pipeline.runner import ALL_STAGES
from morfast.queries.posterior import load_adaptation, load_posterior
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import GAUGE_OFFSET, START, BeamFleet
from tests.fixtures.stage_runs import run_pipeline

STAGES = ALL_STAGES[: ALL_STAGES.index("reconstruct") + 1]
GAINS = np.array([1.03, 0.96, 1.04, 0.97, 1.04, 0.96, 1.01])
SETTINGS = {"training": {"method": "auto", "steps": 1}}
REFERENCE = {"start": "2026-03-01T22:00", "end": "2026-03-01T23:00"}


class BiasedFleet(BeamFleet):
    def write_logger_file(self, file_index):
        super().write_logger_file(file_index)
        path = self.directory / "beam" / f"{file_index:03}.csv"
        readings = pd.read_csv(path, index_col=0)
        (GAUGE_OFFSET + (readings - GAUGE_OFFSET) * GAINS).round(2).to_csv(path)


def list_windows(context, name):
    return context.store.get_series(name).list_windows()


@pytest.fixture
def fleet(tmp_path):
    return BiasedFleet(tmp_path).write_fleet([0, 1], SETTINGS | {"reference": REFERENCE})


def test_gains_apply_after_the_reference_and_remove_the_discrepancy(fleet):
    context = run_pipeline(fleet.fleet_file, STAGES)
    adaptation = load_adaptation(context, ALWAYS)
    reference_end = START + pd.Timedelta("1h")
    assert list(adaptation.gain_time.values) == [reference_end]
    assert np.std(adaptation.gauge_gain.values / GAINS) < 0.5 * np.std(GAINS)
    assert adaptation.discrepancy.sel(time=reference_end - pd.Timedelta("1min")) > 0
    assert (adaptation.discrepancy.sel(time=slice(reference_end, None)) == 0).all()
    for window in list_windows(context, SeriesName.ESTIMATES):
        assert ("gains" in window.inputs) == (window.period.end > reference_end.value)
    stored = context.store.get_series(SeriesName.ESTIMATES).load_period(ALWAYS)["mean"].sel(hotspot="midspan")
    np.testing.assert_allclose(load_posterior(context, ALWAYS).sel(point=20).mean().M, stored, atol=1e-2)


def test_later_readings_leave_the_gains_and_another_reference_replaces_them(fleet):
    # The conditioned readings of the reference are provisional until those of their look-ahead have arrived.
    fleet.write_logger_file(3)
    gains_windows = list_windows(run_pipeline(fleet.fleet_file, STAGES), SeriesName.GAINS)
    fleet.write_logger_file(4)
    assert list_windows(run_pipeline(fleet.fleet_file, STAGES), SeriesName.GAINS) == gains_windows

    fleet.write_fleet([], SETTINGS | {"reference": {"start": "2026-03-01T23:00", "end": "2026-03-01T23:30"}})
    context = run_pipeline(fleet.fleet_file, STAGES)
    assert list(load_adaptation(context, ALWAYS).gain_time.values) == [START + pd.Timedelta("90min")]


def test_the_default_reference_gives_a_version_at_each_doubling(tmp_path):
    context = run_pipeline(BiasedFleet(tmp_path).write_fleet([0, 1], SETTINGS).fleet_file, STAGES)
    assert list(load_adaptation(context, ALWAYS).gain_time.values) == list(START + pd.to_timedelta([30, 60], "min"))


def test_a_model_without_a_gain_estimator_stores_no_gains(tmp_path):
    context = run_pipeline(BeamFleet(tmp_path).write_fleet([0]).fleet_file, STAGES)
    assert not list_windows(context, SeriesName.GAINS)
