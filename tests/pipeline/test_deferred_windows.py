"""A scheduled run retains the provisional windows that hardly change, and a later run replaces them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from morfast.periods import ALWAYS, HOUR
from morfast.pipeline.runner import run_stages
from morfast.pipeline.stages.condition.tolerance import is_within_tolerance
from morfast.queries.deferred_windows import get_verified_inputs
from morfast.queries.outdated_results import find_outdated_cause
from morfast.signals.window_assembly import AssembledWindow
from morfast.store import Series
from morfast.store.series_metadata import FrameExtent, SeriesName
from tests.fixtures.beams import GAUGE_POINTS, START, BeamFleet, simulate_true_moments
from tests.fixtures.stage_runs import load_context, run_pipeline

SAMPLE_RATE_HZ = 10
"""A conditioned window then lasts an hour."""
ROWS_PER_MINUTE = 60 * SAMPLE_RATE_HZ
FIRST_HOUR = 2
"""The record starts at midnight, which is a multiple of the catch-up interval."""


class LiveBeam:
    def __init__(self, directory):
        self.fleet = BeamFleet(directory, file_format="parquet").write_fleet([])
        (directory / "beam").mkdir()
        self.context = replace(load_context(self.fleet.fleet_file), is_scheduled=True)

    def deliver_minutes(self, start_minute, end_minute, offset=0.0):
        hour, first_minute = divmod(start_minute, 60)
        moments = simulate_true_moments(FIRST_HOUR + hour, SAMPLE_RATE_HZ)
        readings = moments[list(GAUGE_POINTS.values())].set_axis(list(GAUGE_POINTS), axis=1)
        readings += np.random.default_rng(hour).normal(offset, 1, readings.shape)
        rows = slice(first_minute * ROWS_PER_MINUTE, (end_minute - 60 * hour) * ROWS_PER_MINUTE)
        readings[rows].round(2).to_parquet(self.fleet.directory / "beam" / f"{start_minute:03}.parquet")

    def run_schedule(self):
        assert run_stages(self.context).problems == []

    def list_deferred_hours(self):
        return sorted((period.start - START.value) // HOUR - FIRST_HOUR for period in get_verified_inputs(self.context))


def list_fingerprints(context, name):
    return [window.fingerprint for window in context.store.get_series(name).list_windows()]


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    beam = LiveBeam(tmp_path_factory.mktemp("live"))
    for start_minute, end_minute in ((0, 60), (60, 120), (120, 140)):
        beam.deliver_minutes(start_minute, end_minute)
    beam.run_schedule()
    return beam.fleet.directory


@pytest.fixture
def beam(template_directory, tmp_path):
    beam = LiveBeam(tmp_path)
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    return beam


def test_scheduled_run_assesses_only_new_readings_and_then_catches_up_with_batch(beam):
    earlier_assessments = list_fingerprints(beam.context, SeriesName.ASSESSMENT)
    beam.deliver_minutes(140, 150)
    beam.run_schedule()

    assert beam.list_deferred_hours() == [0, 1]
    assessments = list_fingerprints(beam.context, SeriesName.ASSESSMENT)
    assert assessments[:2] == earlier_assessments[:2]
    last_window = beam.context.store.get_series(SeriesName.ESTIMATES).list_windows()[-1]
    assert FrameExtent.from_window(last_window).frame_count == 30 * ROWS_PER_MINUTE
    assert find_outdated_cause(beam.context, ALWAYS, 10**8, START.value) is None

    beam.run_schedule()
    assert beam.list_deferred_hours() == []
    incremental = {name: list_fingerprints(beam.context, name) for name in SeriesName}
    shutil.rmtree(beam.fleet.directory / "store")
    batch_context = run_pipeline(beam.fleet.fleet_file)
    assert incremental == {name: list_fingerprints(batch_context, name) for name in SeriesName}


def test_deferred_window_is_outdated_by_further_readings_and_replaced_by_unscheduled_run(beam):
    beam.deliver_minutes(140, 150)
    run_stages(beam.context, ["ingest", "condition"])
    beam.deliver_minutes(150, 160)
    run_stages(beam.context, ["ingest"])
    assert "series `baseline`" in find_outdated_cause(beam.context, ALWAYS, 10**8, START.value)

    run_pipeline(beam.fleet.fleet_file, ["condition"])
    assert beam.list_deferred_hours() == []


def test_window_with_changed_readings_is_not_deferred(beam):
    earlier_windows = list_fingerprints(beam.context, SeriesName.CONDITIONED)
    beam.deliver_minutes(60, 120, offset=3.0)
    run_stages(beam.context, ["ingest", "condition"])
    assert list_fingerprints(beam.context, SeriesName.CONDITIONED)[1] != earlier_windows[1]


def test_window_that_can_be_final_is_replaced_at_catch_up_interval(beam):
    for start_minute, end_minute in ((140, 180), (180, 240), (240, 300), (300, 310)):
        beam.deliver_minutes(start_minute, end_minute)
    run_stages(beam.context, ["ingest", "condition"])
    beam.deliver_minutes(310, 360)
    run_stages(beam.context, ["ingest", "condition"])
    assert beam.list_deferred_hours() == [1, 3, 4]
    beam.deliver_minutes(360, 370)
    run_stages(beam.context, ["ingest", "condition"])
    assert beam.list_deferred_hours() == [4, 5]


@pytest.mark.parametrize(
    ("variable", "channel", "change", "expected"),
    [
        ("response", 0, 0.05, True),
        ("response", 0, 0.2, False),
        ("response", 0, np.nan, False),
        ("flags", 0, 16, False),
        ("baseline", 0, 0.05, True),
        ("baseline", 1, 0.001, False),
    ],
)
def test_tolerance_is_a_tenth_of_the_noise_and_zero_for_flags_and_thermometers(variable, channel, change, expected):
    response = np.column_stack([np.random.default_rng(0).normal(size=1000), np.full(1000, np.nan)])
    dims = ("time", "channel")
    frames = xr.Dataset({"response": (dims, response), "flags": (dims, np.zeros((1000, 2), np.uint8))})
    minutes = xr.Dataset({"baseline": (dims, np.full((3, 2), 20.0))})
    result = AssembledWindow(frames.copy(deep=True), minutes.copy(deep=True), 1)
    (result.minutes if variable == "baseline" else result.frames)[variable].values[1, channel] += change
    assert is_within_tolerance(result, frames, minutes) == expected


def test_scheduled_context_decodes_a_window_once_and_returns_independent_copies(beam, monkeypatch):
    series = beam.context.store.get_series(SeriesName.BASELINE)
    window = series.list_windows()[0]
    expected = load_context(beam.fleet.fleet_file).store.get_series(SeriesName.BASELINE).load_window(window)
    series.load_window(window)["availability"].values[:] = -1
    monkeypatch.delattr(Series, "open_window")
    series.load_window(window)["availability"].values[:] = -1
    xr.testing.assert_identical(series.load_window(window), expected)
