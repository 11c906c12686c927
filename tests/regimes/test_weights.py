"""Tests of the weighting of the history by regime."""

import numpy as np
import pytest

from morfast.periods import SECOND
from morfast.regimes import BIN_NS, compute_weighted_history, filter_states, fit_regimes, weight_history
from morfast.regimes.weights import WeightedHistory
from tests.regimes.simulation import simulate_regimes

BIN_COUNT = 240
CHANNEL_COUNT = 5
FIRST_QUERY_FRAME = 900
TIMES = np.arange(0, BIN_COUNT * BIN_NS, 10 * SECOND)
IS_BUSY_BIN = np.arange(BIN_COUNT) // 30 % 2 == 1


@pytest.fixture
def readings():
    """Noise whose amplitude alternates between 1 and 4 every 30 bins."""
    amplitude = np.where(IS_BUSY_BIN[TIMES // BIN_NS], 4, 1)
    return np.random.default_rng(0).normal(size=(len(TIMES), CHANNEL_COUNT)) * amplitude[:, None]


def compute_weights(readings: np.ndarray) -> WeightedHistory:
    """Compute the weight of each history bin for each query bin, by using indicator vectors as the statistics."""
    queries = (TIMES[FIRST_QUERY_FRAME:], readings[FIRST_QUERY_FRAME:])
    return compute_weighted_history((TIMES, readings), queries, np.ones(CHANNEL_COUNT), lambda _, count: np.eye(count))


def test_weight_is_probability_of_sharing_query_state():
    starts, features, _ = simulate_regimes([0, 0.7], (10, 30), 200)
    probabilities = filter_states(fit_regimes(starts, features), starts, features)
    age_bins = np.subtract.outer(np.arange(200), np.arange(200))
    expected = probabilities.predicted @ probabilities.filtered.T * ((age_bins > 0) & (age_bins <= 50))
    assert weight_history(starts, probabilities, np.eye(200), look_back_ns=50 * BIN_NS) == pytest.approx(expected)


def test_busy_query_weights_busy_history(readings):
    starts, weights = compute_weights(readings)
    assert IS_BUSY_BIN[starts[10] // BIN_NS]
    assert weights[10, IS_BUSY_BIN].sum() > 10 * weights[10, ~IS_BUSY_BIN].sum()


@pytest.mark.parametrize("first_changed_frame", [900, 903, 1000, 1333])
def test_later_data_does_not_change_earlier_weights(readings, first_changed_frame):
    starts, expected = compute_weights(readings)
    readings[first_changed_frame:] *= 50
    _, actual = compute_weights(readings)
    is_earlier = starts <= TIMES[first_changed_frame]
    np.testing.assert_array_equal(actual[is_earlier], expected[is_earlier])
