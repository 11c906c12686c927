"""The separation of load from drift, against a direct sum over the same grid."""

import numpy as np
import pytest
from scipy.stats import Covariance, multivariate_normal

from morfast.sustained import separation
from morfast.sustained.shapes import DEFAULT_SCATTER_RATIO, GaugeShapes

LOAD_SHAPES = np.array([[20.0, -20, 10, -10], [0, 0, 3, -3]])


@pytest.fixture
def shapes():
    return GaugeShapes.from_prior(LOAD_SHAPES.T @ LOAD_SHAPES, np.full(4, 0.5), ["MPa"] * 4)


@pytest.mark.parametrize("gauges", [[0, 1, 2, 3], [0, 1, 3]])
def test_evidence_and_posterior_match_dense_gaussians(shapes, monkeypatch, gauges):
    monkeypatch.setattr(separation._ScaleGrid, "_compute_log_prior", lambda self, common, bounds: 0.0)
    change = np.full((1, 4), np.nan)
    change[0, gauges] = np.array([2.1, -0.4, 1.3, 0.3])[gauges]
    actual = separation.separate_load(change, shapes, separation.DriftBounds(*np.ones((3, 1))))

    grid = separation._ScaleGrid(shapes, np.array(gauges))
    factors = shapes.load_factors[gauges]
    observed = change[0, gauges]
    densities, means, variances = [], [], []
    for load_variance, common_std, scatter in zip(
        grid._load_variance[:, 0], grid._common_std, grid._scatter, strict=True
    ):
        covariance = load_variance * factors @ factors.T + common_std**2 + scatter**2 * np.eye(len(gauges))
        gain = load_variance * np.linalg.solve(covariance, factors).T
        densities.append(
            multivariate_normal(cov=Covariance.from_cholesky(np.linalg.cholesky(covariance))).pdf(observed)
        )
        means.append(gain @ observed)
        variances.append(load_variance * (1 - np.diag(gain @ factors)))
    is_loaded = grid._load_variance[:, 0] > 0
    densities = np.array(densities)
    weights = densities * is_loaded
    expected_odds = densities[is_loaded].mean() / densities[~is_loaded].mean()
    assert actual.log_bayes_factor[0] == pytest.approx(np.log(expected_odds), abs=1e-3)
    np.testing.assert_allclose(actual.mean[0], np.average(means, 0, weights), rtol=1e-3)
    np.testing.assert_allclose(actual.variance[0], np.average(variances, 0, weights), rtol=1e-3)


def test_thermal_direction_is_learnt_from_a_period_of_no_load(shapes):
    sensitivities = np.array([1.1, 0.9, 1.05, 0.95])
    learnt = shapes.learn_thermal_direction(np.outer(np.linspace(0, 0.3, 30), sensitivities))
    np.testing.assert_allclose(learnt.thermal_direction, sensitivities, atol=0.01)
    assert learnt.scatter_ratio < 0.1


def test_noise_teaches_no_thermal_direction(shapes):
    learnt = shapes.learn_thermal_direction(np.random.default_rng(0).normal(size=(30, 4)))
    np.testing.assert_array_equal(learnt.thermal_direction, 1)
    assert learnt.scatter_ratio == DEFAULT_SCATTER_RATIO
