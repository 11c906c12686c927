"""The scores against closed forms."""

import numpy as np
import pytest
from scipy.stats import norm

from morfast.sensing.scores import NOMINAL_COVERAGES, compute_fair_crps, compute_sample_statistics


def test_the_fair_crps_of_three_normal_samples_is_unbiased():
    samples = np.random.default_rng(0).normal(size=(3, 200_000))
    expected = 0.7 * (2 * norm.cdf(0.7) - 1) + 2 * norm.pdf(0.7) - np.pi**-0.5
    assert compute_fair_crps(np.array(0.7), samples).mean() == pytest.approx(expected, rel=0.01)


def test_intervals_from_samples_of_the_true_distribution_have_their_nominal_coverage():
    truth, *samples = np.random.default_rng(0).normal(size=(200, 100, 100))
    coverages = compute_sample_statistics(truth, np.array(samples)).mean(axis=0)[-len(NOMINAL_COVERAGES) :]
    np.testing.assert_allclose(coverages, NOMINAL_COVERAGES, atol=0.015)
