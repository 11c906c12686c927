"""The likelihood of the scale of operation against SciPy's multivariate normal."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from morfast.sensing.adaptation.scale_likelihood import SCALE_GRID, ScaleLikelihood
from tests.sensing.cases import create_random_gaussian


def test_missing_readings_are_marginalised_out_of_the_likelihood():
    gaussian = create_random_gaussian()
    readings = np.random.default_rng(1).normal(size=(3, 5))
    readings[1, [0, 3]] = np.nan
    grid_index = 80
    covariance = np.eye(5) + SCALE_GRID[grid_index] * gaussian.covariance
    expected = 0
    for y in readings:
        is_observed = np.isfinite(y)
        expected += multivariate_normal(cov=covariance[np.ix_(is_observed, is_observed)]).logpdf(y[is_observed])

    likelihood = ScaleLikelihood.from_readings(gaussian, readings, np.zeros(3, int), 1)
    deviance = likelihood.quadratic_form + likelihood.log_determinant + likelihood.reading_count * np.log(2 * np.pi)
    assert -deviance[0, grid_index] / 2 == pytest.approx(expected)
