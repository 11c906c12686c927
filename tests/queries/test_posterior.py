"""The posterior is rebuilt from the model and the inputs behind the stored estimates, or else is refused."""

import numpy as np
import pytest

from morfast.errors import InputError
from morfast.periods import ALWAYS
from morfast.queries.models import get_current_model
from morfast.queries.posterior import StaleEstimatesError, get_model_of_estimates, load_posterior
from morfast.store.series_metadata import SeriesName
from tests.fixtures.beams import HOTSPOT_POINTS, BeamFleet, create_sensors
from tests.fixtures.stage_runs import load_context, run_pipeline

# File 1 ends, and file 2 begins, at this boundary between two windows.
MIDNIGHT = "2026-03-02T00:00"


def keep_sensors(fleet, sensor_count):
    """Reduce the fleet's sensor table to its first rows."""
    create_sensors()[:sensor_count].to_csv(fleet.directory / "sensors.csv", index=False)


def assert_posterior_matches_estimates(context, period):
    """Assert that the rebuilt posterior has the frames and the upper bounds of the stored estimates."""
    stored = context.store.get_series(SeriesName.ESTIMATES).load_period(period).sel(hotspot="midspan")
    upper = load_posterior(context, period).sel(point=HOTSPOT_POINTS["midspan"]).quantile(0.95).M
    np.testing.assert_array_equal(upper.time, stored.time)
    np.testing.assert_allclose(upper, stored.upper, atol=1e-3)


@pytest.fixture
def fleet(tmp_path):
    """A fleet whose two windows have estimates from version 1 of the model."""
    fleet = BeamFleet(tmp_path).write_fleet([1, 2])
    run_pipeline(fleet.fleet_file)
    return fleet


def test_retraining_does_not_change_the_posterior_of_stored_estimates(fleet):
    keep_sensors(fleet, 2)
    context = run_pipeline(fleet.fleet_file, ("train",))
    assert get_current_model(context).version == 2
    assert get_model_of_estimates(context, ALWAYS).version == 1
    assert_posterior_matches_estimates(context, ALWAYS)


def test_a_period_with_estimates_from_two_models_is_refused(fleet):
    keep_sensors(fleet, 5)
    context = run_pipeline(fleet.fleet_file, start=MIDNIGHT)
    with pytest.raises(InputError, match=r"several models \(versions 1, 2\)"):
        load_posterior(context, ALWAYS)
    assert get_model_of_estimates(context, context.parse_period(end=MIDNIGHT)).version == 1
    assert_posterior_matches_estimates(context, context.parse_period(start=MIDNIGHT))


def test_estimates_whose_readings_have_changed_are_refused_until_they_are_reconstructed(fleet):
    fleet.write_logger_file(3)
    context = run_pipeline(fleet.fleet_file, ("ingest", "condition"))
    with pytest.raises(StaleEstimatesError, match=r"conditioned readings changed.*morfast reconstruct"):
        load_posterior(context, ALWAYS)
    assert_posterior_matches_estimates(run_pipeline(fleet.fleet_file), ALWAYS)


def test_estimates_whose_adaptation_has_changed_are_refused(fleet):
    keep_sensors(fleet, 5)
    context = run_pipeline(fleet.fleet_file, ("train", "screen", "summarise", "segment"))
    with pytest.raises(StaleEstimatesError, match="adaptation of the intervals changed"):
        load_posterior(context, ALWAYS)


def test_a_period_with_no_estimates_is_refused(tmp_path):
    context = load_context(BeamFleet(tmp_path).write_fleet(file_indices=()).fleet_file)
    with pytest.raises(InputError, match="there are no estimates in that period"):
        load_posterior(context, ALWAYS)
