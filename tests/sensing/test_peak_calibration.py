"""The spread at a frame's peaks, on errors whose dependence on the predicted size is known."""

from dataclasses import replace

import numpy as np
import pytest

from morfast.sensing.estimators.auto.peak_calibration import HeldOutPosterior, PeakCalibrator
from morfast.sensing.posterior.coefficients import CoefficientPosterior, CovarianceFactor, MultiplicativeError
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.posterior.random_streams import IndependentNormals, RandomStream

POINT_COUNT = 40
FRAME_COUNT = 1500
ERROR_STD = 0.05
OUTPUTS = OutputOperator(
    np.zeros(POINT_COUNT), np.ones(POINT_COUNT), np.eye(POINT_COUNT, dtype=np.float32), np.zeros(POINT_COUNT, int)
)


def simulate_held_out(peak_error_ratio, sign=1):
    """Return frames with one peak each, whose true error is `peak_error_ratio` times the stated one."""
    rng = np.random.default_rng(0)
    is_peak = np.arange(POINT_COUNT) == rng.integers(POINT_COUNT, size=(FRAME_COUNT, 1))
    mean = np.where(is_peak, sign, rng.normal(0, 0.05, is_peak.shape)).astype(np.float32)
    truth = mean + ERROR_STD * np.where(is_peak, peak_error_ratio, 1) * rng.normal(size=mean.shape)
    factor = CovarianceFactor(slice(None), OUTPUTS.modes, np.full_like(mean, ERROR_STD), RandomStream.BASE)
    return HeldOutPosterior(CoefficientPosterior(np.arange(FRAME_COUNT), mean, lambda: [factor]), truth)


def calibrate_posterior(held_out):
    calibrator = PeakCalibrator.fit([held_out], OUTPUTS, field_count=1)
    return replace(held_out.posterior, peak_scaling=calibrator.predict(held_out.posterior.mean))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("peak_error_ratio", [1.0, 1.4])
def test_the_spread_at_the_peaks_is_recovered(peak_error_ratio, sign):
    posterior = calibrate_posterior(simulate_held_out(peak_error_ratio, sign))
    relative_std = posterior.compute_std(OUTPUTS) / ERROR_STD
    is_peak = np.abs(posterior.mean) == 1
    assert relative_std[is_peak].mean() == pytest.approx(peak_error_ratio, abs=0.12)
    assert relative_std[~is_peak].mean() == pytest.approx(1, abs=0.02)


def test_samples_agree_with_the_std_and_the_relative_error_is_not_scaled():
    posterior = calibrate_posterior(simulate_held_out(1.4))
    relative_error = MultiplicativeError(np.ones(POINT_COUNT), np.full((FRAME_COUNT, 1), 0.1, np.float32))
    widened = replace(posterior, multiplicative_errors=[relative_error])
    std = widened.compute_std(OUTPUTS)
    np.testing.assert_allclose(std, np.hypot(posterior.compute_std(OUTPUTS), 0.1 * posterior.mean), rtol=1e-5)
    standardised = (widened.draw_samples(OUTPUTS, IndependentNormals(20, 0)) - widened.mean[:, None]) / std[:, None]
    assert standardised.swapaxes(1, 2)[widened.mean == 1].std() == pytest.approx(1, abs=0.02)
