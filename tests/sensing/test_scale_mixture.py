"""The tabulated scale mixture against Monte Carlo draws."""

import numpy as np
import pytest

from morfast.sensing.posterior.scale_mixture import compute_mixing_scale, compute_mixture_quantiles


def test_draws_have_unit_variance_and_the_tabulated_quantiles():
    ξ, η = np.random.default_rng(0).normal(size=(2, 1_000_000))
    τ = np.array([0.2])
    errors = ξ * compute_mixing_scale(τ, η)
    levels = np.array([0.005, 0.2, 0.95])
    assert errors.std() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(compute_mixture_quantiles(τ, levels)[0], np.quantile(errors, levels), rtol=0.015)
