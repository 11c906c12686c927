"""Leave-one-out prediction against direct conditioning."""

import numpy as np
import pytest

from tests.sensing.cases import create_random_gaussian


def test_each_channel_is_predicted_from_the_other_observed_channels():
    gaussian = create_random_gaussian()
    readings = np.array([[1.0, np.nan, -2, 0.5, 3]])
    other_channels = [0, 3, 4]
    covariance = gaussian.covariance + np.eye(5)
    weights = np.linalg.solve(covariance[np.ix_(other_channels, other_channels)], covariance[other_channels, 2])

    prediction = gaussian.predict_leave_one_out(readings, np.ones(1))
    variance = prediction.signal_variance + prediction.noise_gain
    assert prediction.mean[0, 2] == pytest.approx(weights @ readings[0, other_channels])
    assert variance[0, 2] == pytest.approx(covariance[2, 2] - weights @ covariance[other_channels, 2])
