"""The calibrators on errors of known scale and shape."""

import numpy as np
import pytest

from morfast.sensing.estimators.auto.calibration import CALIBRATION_FEATURE_COUNT, StdCalibrator, TailCalibrator
from morfast.sensing.posterior.scale_mixture import compute_mixing_scale

FRAME_COUNT = 2000
PROBE_COUNT = 100


@pytest.fixture
def features():
    """Features that are uniform between −1 and 1."""
    return np.random.default_rng(0).uniform(-1, 1, (FRAME_COUNT, CALIBRATION_FEATURE_COUNT))


@pytest.fixture
def normal_errors():
    """Standard normal errors on (frame, probe)."""
    return np.random.default_rng(1).normal(size=(FRAME_COUNT, PROBE_COUNT))


def test_identity_calibrators_change_nothing(features):
    tails = TailCalibrator.create_identity(2).predict(features[:, 0])
    np.testing.assert_array_equal(StdCalibrator.create_identity().predict(features), 1)
    np.testing.assert_array_equal(tails.std_factor, np.ones((FRAME_COUNT, 2)))
    np.testing.assert_array_equal(tails.tail_weight, np.zeros((FRAME_COUNT, 2)))


def test_the_std_factor_recovers_a_log_linear_dependence(features, normal_errors):
    log_std = 0.5 * features[:, 0] - 0.3 * features[:, 2]
    calibrator = StdCalibrator.fit(features, normal_errors * np.exp(log_std)[:, None], FRAME_COUNT)
    np.testing.assert_allclose(np.log(calibrator.predict(features)), log_std - log_std.mean(), atol=0.04)


def test_the_std_factor_is_constant_beyond_the_fitted_range(features, normal_errors):
    calibrator = StdCalibrator.fit(features, normal_errors * np.exp(features.sum(axis=1, keepdims=True)), FRAME_COUNT)
    near_factor, far_factor = calibrator.predict(np.outer([2, 100], np.ones(CALIBRATION_FEATURE_COUNT)))
    assert near_factor == pytest.approx(far_factor)


def test_few_events_give_the_simplest_calibrators(features, normal_errors):
    all_probes = [np.ones(PROBE_COUNT, bool)]
    assert len(StdCalibrator.fit(features, normal_errors, event_count=50).knots) == 2
    assert len(TailCalibrator.fit(features[:, 0], normal_errors, all_probes, event_count=50).knots) == 1


def test_the_scale_and_tail_weight_of_each_field_are_recovered(features, normal_errors):
    is_heavy_tailed = np.arange(PROBE_COUNT) < PROBE_COUNT // 2
    η = np.random.default_rng(2).normal(size=normal_errors.shape)
    errors = normal_errors * np.where(is_heavy_tailed, 2 * compute_mixing_scale(np.array(0.3), η), 0.5)
    calibrator = TailCalibrator.fit(features[:, 0], errors, [is_heavy_tailed, ~is_heavy_tailed], event_count=100)
    tails = calibrator.predict(np.zeros(1))
    np.testing.assert_allclose(tails.std_factor, [[2, 0.5]], rtol=0.08)
    np.testing.assert_allclose(tails.tail_weight, [[0.3, 0]], atol=0.03)


def test_the_tail_calibration_follows_its_feature(features, normal_errors):
    feature = features[:, 0]
    errors = normal_errors * np.where(feature > np.median(feature), 3, 1)[:, None]
    calibrator = TailCalibrator.fit(feature, errors, [np.ones(PROBE_COUNT, bool)], event_count=240)
    np.testing.assert_allclose(calibrator.predict(np.array([-1, 1])).std_factor[:, 0], [1, 3], rtol=0.03)
