"""The choice of a filter by the level of the load."""

import numpy as np
import pytest

from morfast.sensing.estimators.windowed.layout import WindowLayout
from morfast.sensing.estimators.windowed.load_level import (
    AMPLITUDE_EDGES,
    LOAD_LEVELS,
    choose_load_levels,
    compute_level_errors,
    create_level_monitor,
    find_amplitude_bins,
)
from morfast.sensing.estimators.windowed.regression import WindowRegression

LAYOUT = WindowLayout(np.arange(200))
BLOCK_COUNT = len(LAYOUT.block_sizes)


def create_regression(signal_variance):
    """One channel of a white signal, which is itself the target, with noise of unit variance."""
    covariance = signal_variance * np.eye(BLOCK_COUNT)
    return WindowRegression(LAYOUT, covariance, covariance[:1], np.ones(1), ridge=0.0, static_weight=0.0)


def test_the_amplitude_excludes_noise_static_loads_and_gaps():
    rng = np.random.default_rng(0)
    ratios = np.array([0.25, 1, 4, 1])
    features = 50 + rng.normal(0, np.sqrt(8 * ratios + 1)[:, None, None], (4, BLOCK_COUNT, 1))
    features[2, ::3] = features[3] = np.nan
    assert (
        find_amplitude_bins(create_regression(8), features).tolist()
        == np.searchsorted(AMPLITUDE_EDGES, ratios).tolist()
    )


@pytest.mark.parametrize(("signal_variance", "is_worthwhile"), [(1, True), (1000, False)])
def test_the_levels_are_those_of_the_wiener_filter_where_noise_matters(signal_variance, is_worthwhile):
    regression = create_regression(signal_variance)
    systems = map(regression.build_normal_equations, LOAD_LEVELS)
    gains = [np.linalg.solve(system.covariance, system.cross_covariance.T) for system in systems]
    rng = np.random.default_rng(0)
    ratios = [0.25, 1, 4]
    runs = [rng.normal(0, np.sqrt(ratio * signal_variance), (2000, BLOCK_COUNT, 1)) for ratio in ratios]
    errors = np.mean([compute_level_errors(regression, None, gains, run, run[:, 0]) for run in runs], axis=0)
    levels = choose_load_levels(errors, np.ones(1))
    assert (levels is not None) == is_worthwhile
    if is_worthwhile:
        assert levels[np.searchsorted(AMPLITUDE_EDGES, ratios)].tolist() == ratios


def test_the_level_follows_the_load_that_is_near_the_noise():
    # Both channels are targets, and only the gain of the weak one depends on the level.
    layout = WindowLayout(np.arange(5))
    covariance = np.diag(np.tile([1e6, 4.0], len(layout.block_sizes)))
    regression = WindowRegression(layout, covariance, covariance[:2], np.ones(2), ridge=0.0, static_weight=0.0)
    monitor = create_level_monitor(regression)
    assert np.trace(monitor @ covariance @ monitor.T) == pytest.approx(1)

    features = np.random.default_rng(0).normal(0, 1, (2, 500, len(layout.block_sizes), 2))
    quiet, loaded = features * np.array([[1e3, 1], [1e3, 17]])[:, None, None]
    quiet_bins, loaded_bins = (find_amplitude_bins(regression, run, monitor) for run in (quiet, loaded))
    assert np.median(quiet_bins) < np.median(find_amplitude_bins(regression, quiet))
    assert np.median(loaded_bins) > np.median(quiet_bins) + 4

    quiet[:, 3, 0] = np.nan
    assert np.array_equal(find_amplitude_bins(regression, quiet, monitor), find_amplitude_bins(regression, quiet))
