"""Detection of model discrepancy from gauges with known gain errors."""

import numpy as np
import pytest

from morfast.sensing.adaptation.discrepancy import (
    UNGAUGED_ERROR,
    compute_field_discrepancy,
    compute_regression_sums,
    estimate_gain_error,
    regress_residual_modes,
)
from morfast.sensing.posterior.linear_gaussian import JointGaussian

FRAME_COUNT = 2000
# The model has 40 channels and 4 modes, so 36 combinations of the channels contain only noise.
A = np.random.default_rng(0).normal(size=(40, 4)) * [40, 30, 20, 10]
GAUSSIAN = JointGaussian(A.T, A @ A.T)


def _simulate_readings(gain_error=0.0, load_scale=1.0):
    rng = np.random.default_rng(1)
    gains = 1 + gain_error * rng.normal(size=len(A))
    loads = load_scale * rng.normal(size=(FRAME_COUNT, A.shape[1]))
    return loads @ A.T * gains + rng.normal(size=(FRAME_COUNT, len(A)))


def _estimate_pooled_gain_error(readings):
    sums = compute_regression_sums(GAUSSIAN, readings, np.zeros(len(readings), int), 1)
    return estimate_gain_error(regress_residual_modes(sums, GAUSSIAN), GAUSSIAN).item()


@pytest.mark.parametrize("load_scale", [0.0, 1.0, 3.0, np.array([0.2, 1, 1, 4])], ids=str)
def test_an_exact_model_has_no_discrepancy_under_any_traffic(load_scale):
    assert _estimate_pooled_gain_error(_simulate_readings(load_scale=load_scale)) == 0


@pytest.mark.parametrize("gain_error", [0.005, 0.05])
def test_the_gain_error_is_recovered_even_below_the_noise_level(gain_error):
    assert _estimate_pooled_gain_error(_simulate_readings(gain_error)) == pytest.approx(gain_error, rel=0.3)


def test_missing_readings_are_not_taken_for_a_discrepancy():
    readings = _simulate_readings()
    readings[::2, :5] = np.nan
    assert _estimate_pooled_gain_error(readings) == 0


def test_the_sums_of_bins_add_up_to_the_pooled_sums():
    readings = _simulate_readings(0.05)
    binned = compute_regression_sums(GAUSSIAN, readings, np.arange(FRAME_COUNT) % 3, 3)
    pooled = compute_regression_sums(GAUSSIAN, readings, np.zeros(FRAME_COUNT, int), 1)
    np.testing.assert_allclose(binned.sum(axis=0, keepdims=True), pooled)


def test_a_small_gain_error_gives_a_large_error_only_in_ungauged_fields():
    discrepancy = compute_field_discrepancy(np.array([0, 0.01]), is_gauged=np.array([True, False]))
    np.testing.assert_allclose(discrepancy, [[0, 0], [0.03, UNGAUGED_ERROR]])
