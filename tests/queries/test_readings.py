"""Conditioned readings as one (time, channel) array."""

import numpy as np
import pytest

from morfast.queries.gauge_faults import GaugeExclusion
from morfast.queries.readings import load_gauge_readings, select_channel_values, slice_period
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import GAUGE_POINTS, BeamFleet
from tests.fixtures.stage_runs import run_pipeline


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    fleet = BeamFleet(tmp_path_factory.mktemp("readings")).write_fleet()
    return run_pipeline(fleet.fleet_file, ("ingest", "condition", "train"))


@pytest.fixture(scope="module")
def window(context):
    return context.store.get_series(SeriesName.CONDITIONED).list_windows()[0]


def test_readings_are_the_conditioned_response_in_the_order_of_the_sensor_table(context, window):
    readings = load_gauge_readings(context, window)
    response = context.store.get_series(SeriesName.CONDITIONED).load_window(window).response
    assert readings.dims == ("time", "channel")
    assert list(readings.to_pandas().columns) == list(GAUGE_POINTS)
    np.testing.assert_array_equal(readings, response.sel(channel=list(GAUGE_POINTS)))


def test_an_exclusion_removes_one_gauge_during_its_period(context, window):
    period = context.parse_period("2026-03-01T22:10", "2026-03-01T22:11")
    readings = load_gauge_readings(context, window, [GaugeExclusion("M9", period)])
    assert slice_period(readings, period).sel(channel="M9").isnull().all()
    assert readings.isnull().sum() == 120


def test_channel_values_are_selected_by_name(context, window):
    readings = load_gauge_readings(context, window)
    channels = ["M22", "M4"]
    np.testing.assert_array_equal(select_channel_values(readings, channels), readings.sel(channel=channels))
