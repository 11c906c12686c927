"""The unloaded bins of a load test, whose gauges were zeroed and whose loads may be held for any time.

All gauges read near zero at once only if they were zeroed in that state, so that state is unloaded. Loads are applied
in stages that are much faster than drift, and a stage is unloaded if those changes sum to about zero there.
"""

import numpy as np

from morfast.signals.baseline.rest_levels import RestLevels
from morfast.signals.order_statistics import compute_median, compute_quantile

MIN_BIN_COUNT = 5
MIN_GAUGE_COUNT = 2
AMPLITUDE_QUANTILE = 0.9
"""A gauge's amplitude is this quantile of its magnitude, which ignores brief faults."""
MIN_AMPLITUDE_TO_NOISE_RATIO = 10

# Levels below are fractions of each gauge's amplitude, and the load is their median over the gauges.
MAX_ZERO_MEDIAN = 0.1
MAX_ZERO_UPPER_QUARTILE = 0.25
"""A load leaves a permanent set, so a gauge need not return to zero exactly."""
MIN_FAST_CHANGE = 0.003
MIN_FAST_TO_MEDIAN_CHANGE_RATIO = 10
MIN_FAST_RANGE = 0.6
"""The fast changes must account for this much of the amplitude, or the gauges have merely drifted from zero."""

MAX_UNLOADED_LEVEL = 0.2
STAGE_TOLERANCE = 0.02
"""An unloaded stage is no higher than its neighbours, apart from this. The first stage of a load is higher."""
MAX_RESIDUAL_FRACTION = 0.15
"""A stage that retains less of the one before is unloaded too, even if the gauges are then zeroed again."""
MAX_SET_TO_MEDIAN_RATIO = 4
"""No gauge's permanent set, as a fraction of its load, exceeds the median of the gauges by more than this factor."""


def select_zeroed_bins(rest: RestLevels) -> np.ndarray | None:
    """Select the ascending indices of the unloaded bins, or return None if the levels are not those of a load test."""
    if len(rest.time) < MIN_BIN_COUNT:
        return None
    amplitude = compute_quantile(np.abs(rest.levels), AMPLITUDE_QUANTILE)
    noise = compute_median(np.abs(np.diff(rest.levels))) + rest.min_change
    is_responding = amplitude > MIN_AMPLITUDE_TO_NOISE_RATIO * noise
    if is_responding.sum() < MIN_GAUGE_COUNT:
        return None
    relative_levels = rest.levels[is_responding].T / amplitude[is_responding]
    magnitude = compute_median(np.abs(relative_levels))
    zero_bin = magnitude.argmin()
    upper_quartile = compute_quantile(np.abs(relative_levels[zero_bin]), 0.75)
    if magnitude[zero_bin] > MAX_ZERO_MEDIAN or upper_quartile > MAX_ZERO_UPPER_QUARTILE:
        return None

    changes = np.diff(compute_median(relative_levels * np.sign(relative_levels[magnitude.argmax()])))
    is_fast = np.abs(changes) > max(MIN_FAST_TO_MEDIAN_CHANGE_RATIO * np.median(np.abs(changes)), MIN_FAST_CHANGE)
    load = np.append(0.0, np.cumsum(changes * is_fast))
    if np.ptp(load) < MIN_FAST_RANGE:
        return None
    stages = np.split(np.arange(len(load)), np.flatnonzero(is_fast) + 1)
    return _select_unloaded_stages(np.abs(load - load[zero_bin]), stages, rest.accepted)


def compute_permanent_set(levels: np.ndarray, unloaded: np.ndarray) -> np.ndarray:
    """Compute what the loads of a test leave behind, so that each load is measured from the level before it.

    The change across a load is a permanent set as far as the gauges retain a like fraction of the load. The rest is
    drift.

    Args:
        levels: The rest levels, shape (channel, bin).
        unloaded: The ascending indices of the unloaded bins.

    Returns:
        The cumulative set, shape (channel, bin).
    """
    increments = np.zeros(levels.shape)
    for index in np.flatnonzero(np.diff(unloaded) > MIN_BIN_COUNT):
        before, after = unloaded[index : index + 2]
        load = compute_median(levels[:, before:after]) - levels[:, before]
        fraction = np.divide(levels[:, after] - levels[:, before], load, out=np.zeros_like(load), where=load != 0)
        max_fraction = np.clip(MAX_SET_TO_MEDIAN_RATIO * np.median(fraction), 0, MAX_RESIDUAL_FRACTION)
        increments[:, after] = load * fraction.clip(0, max_fraction)
    return increments.cumsum(axis=1)


def _select_unloaded_stages(load: np.ndarray, stages: list[np.ndarray], accepted: np.ndarray) -> np.ndarray | None:
    """Select the bins of the unloaded stages, preferring the `accepted` bins of each."""
    last_bin = len(load) - 1
    # A single bin between two fast changes is part of a transition.
    stages = [bins for bins in stages if len(bins) > 1 or bins[0] in (0, last_bin)]
    levels = np.array([np.inf, *(load[bins[0]] for bins in stages), np.inf])
    selected = []
    for bins, before, level, after in zip(stages, levels, levels[1:], levels[2:], strict=False):
        is_lowest = level <= min(before, after) + STAGE_TOLERANCE
        is_residual = np.isfinite(before) and len(bins) > 1 and level < MAX_RESIDUAL_FRACTION * before
        if level < MAX_UNLOADED_LEVEL and (is_lowest or is_residual):
            reliable_bins = np.intersect1d(bins, accepted)
            selected.append(reliable_bins if len(reliable_bins) else bins)
    return np.concatenate(selected) if selected else None
