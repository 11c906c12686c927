"""Tests of the regime features, and of fitting the HSMM to simulated regimes."""

import numpy as np
import pytest

from morfast.periods import DAY
from morfast.regimes import BIN_NS, compute_bin_features, filter_states, fit_regimes
from tests.regimes.simulation import simulate_regimes


@pytest.mark.parametrize("levels", [[0], [0, 1], [-1, 0, 1.5], [-2, -1, 0, 1]])
def test_fit_recovers_state_count_and_labels(levels):
    starts, features, true_states = simulate_regimes(levels, (20, 60), 1500)
    hsmm = fit_regimes(starts, features)
    assert hsmm.emissions.compute_mean_levels() == pytest.approx(levels, abs=0.05)
    assert np.mean(filter_states(hsmm, starts, features).filtered.argmax(axis=1) == true_states) > 0.98


def test_fit_recovers_non_geometric_durations():
    starts, features, _ = simulate_regimes([0, 1], (17, 32), 3000)
    hsmm = fit_regimes(starts, features)
    assert (hsmm.hazard[:, :16] < 0.02).all()
    assert (hsmm.hazard[:, 16:32] > 0.08).all()


def test_segments_shorter_than_minimum_dwell_are_pooled():
    starts, features, _ = simulate_regimes([0, 3], (1, 4), 1000)
    assert fit_regimes(starts, features).state_count == 1


def test_gaps_and_empty_bins_are_treated_as_unobserved():
    starts, features, true_states = simulate_regimes([0, 1], (20, 60), 800)
    starts[400:] += 3650 * DAY
    features[100:130] = np.nan
    is_logged = np.random.default_rng(0).random(800) > 0.2
    hsmm = fit_regimes(starts[is_logged], features[is_logged])
    predicted, filtered = filter_states(hsmm, starts[is_logged], features[is_logged])
    is_observed = ~np.isnan(features[is_logged, 0])
    assert filtered[~is_observed] == pytest.approx(predicted[~is_observed])
    assert np.mean(filtered[is_observed].argmax(axis=1) == true_states[is_logged][is_observed]) > 0.97


@pytest.mark.parametrize(
    "features",
    [np.zeros((0, 2)), np.ones((1, 2)), np.ones((100, 2)), np.full((9, 2), np.nan)],
    ids=["empty", "single_bin", "constant", "unobserved"],
)
def test_degenerate_record_gives_one_state(features):
    assert fit_regimes(np.arange(len(features)) * BIN_NS, features).state_count == 1


def test_hsmm_arrays_have_their_stored_names():
    starts, features, _ = simulate_regimes([0], (20, 60), 10)
    hsmm = fit_regimes(starts, features)
    arrays = hsmm.to_arrays()
    assert list(arrays) == ["weight", "mean", "spread", "hazard", "transition"]
    assert arrays["spread"] is hsmm.emissions.std


def test_features_exclude_missing_readings():
    values = np.array([[2.0, 20], [2, np.nan], [np.nan, np.nan]])
    bins = compute_bin_features(np.array([5, BIN_NS - 1, 3 * BIN_NS]), values, np.array([1.0, 10]))
    assert bins.starts.tolist() == [0, 3 * BIN_NS]
    assert bins.features[0] == pytest.approx([np.log(2), 0.75])
    assert np.isnan(bins.features[1]).all()
