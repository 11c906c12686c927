"""The generalised least squares that cancels the scatter which products of components share."""

import numpy as np
import pytest

from morfast.assessment.pair_weights import _decorrelate_pair_scores

SHAPE = (2, 10)


def simulate_products(rng, passage_count):
    """Simulate independent noise, and a scatter that is common to all products."""
    return rng.normal(size=(passage_count, *SHAPE)) + 2 * rng.normal(size=(passage_count, 1, 1))


def test_shared_scatter_cancels_in_later_passages():
    rng = np.random.default_rng(0)
    shift = np.zeros((*SHAPE, 1))
    shift[0] = 1
    scores, _ = _decorrelate_pair_scores(np.ones(SHAPE), shift, simulate_products(rng, 400))
    later_products = simulate_products(rng, 4000)

    def compute_z_score(weights):
        return np.vdot(weights, shift) / np.tensordot(later_products, weights).std()

    # By the Sherman-Morrison formula, the best possible is √(10 − 4 · 10² / (1 + 4 · 20)).
    assert compute_z_score(scores) == pytest.approx(np.sqrt(10 - 400 / 81), rel=0.1)
    assert compute_z_score(scores) > 4 * compute_z_score(shift)


def test_leverages_correct_the_variance_of_a_short_reference():
    rng = np.random.default_rng(0)
    shifts = rng.normal(size=(*SHAPE, 5))
    ratios = []
    for _ in range(100):
        products = simulate_products(rng, 60)
        scores, leverages = _decorrelate_pair_scores(np.ones(SHAPE), shifts, products)
        corrected = np.tensordot(products, scores) / (1 - leverages[:, None])
        ratios.append(corrected.var(axis=0) / np.tensordot(simulate_products(rng, 500), scores).var(axis=0))
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)
