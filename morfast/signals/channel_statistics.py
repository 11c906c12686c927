"""Robust statistics of each channel over a few hours, which scale the thresholds of the quality checks."""

from enum import IntEnum

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from morfast.signals.baseline.bin_statistics import RESOLUTION_QUANTILE, BinStatistic, BinStatistics
from morfast.signals.order_statistics import compute_median, compute_quantile

MIN_CONSTANT_BINS = 15
"""A channel with readings in fewer bins may be constant by chance."""
MIN_NOISY_CHANGE_FRACTION = 0.55
"""A channel is noisy if more than this fraction of its samples differ from their predecessor, in the median bin."""
BUSY_JUMP_QUANTILE = 0.9
"""The quantile of the bins' largest jumps that represents heavy traffic."""

# A fault that affects most bins would raise the median jump, so a multiple of a low quantile caps it.
QUIET_JUMP_QUANTILE = 0.05
MAX_MEDIAN_TO_QUIET_JUMP_RATIO = 10

MIN_RAIL_BINS = 3
"""Loads do not give exactly the same extreme in this many bins."""
MIN_RAIL_HEIGHT = 100
"""In units of the resolution. Lower peaks take so few distinct values that they recur by chance."""

# With one sample in a bin, the differences between bins replace those within a bin.
SINGLE_SAMPLE_WINDOW_BINS = 6
"""The number of consecutive differences from which the change fraction is estimated."""
SINGLE_SAMPLE_JUMP_FACTOR = 3
"""The factor from one difference to the largest of the several that a bin would otherwise hold."""


class ChannelStatistic(IntEnum):
    """The row index of each statistic. A jump is a bin's largest absolute first difference."""

    MEDIAN_JUMP = 0
    BUSY_JUMP = 1
    RESOLUTION = 2
    IS_NOISY = 3
    """1 if the channel seldom repeats a value, even at rest, and otherwise 0."""
    IS_CONSTANT = 4
    """1 if the channel never changes, and otherwise 0."""
    MINIMUM = 5
    MAXIMUM = 6
    LOWER_RAIL = 7
    """The minimum if it recurs so often that the logger must saturate there, and otherwise NaN."""
    UPPER_RAIL = 8
    """The same for the maximum."""


def compute_channel_statistics(bins: BinStatistics) -> np.ndarray:
    """Reduce the bins to an array of shape (ChannelStatistic, channel), a form that the compiled checks can read."""
    mean = bins.values[BinStatistic.MEAN]
    jump = bins.values[BinStatistic.JUMP]
    resolution = bins.values[BinStatistic.RESOLUTION]
    change_fraction = bins.values[BinStatistic.CHANGE_FRACTION]

    mean_difference = np.abs(np.diff(mean, prepend=np.nan))
    mean_changes = mean_difference > 0
    never_changes = np.isnan(jump).all(axis=1) & ~mean_changes.any(axis=1)
    has_one_sample_per_bin = np.isnan(change_fraction).all()
    if has_one_sample_per_bin:
        resolution = np.where(mean_changes, mean_difference, np.nan)
        jump = SINGLE_SAMPLE_JUMP_FACTOR * resolution
        padded_changes = np.pad(mean_changes, [(0, 0), (SINGLE_SAMPLE_WINDOW_BINS - 1, 0)])
        change_fraction = sliding_window_view(padded_changes, SINGLE_SAMPLE_WINDOW_BINS, axis=1).mean(axis=2)
    median_change_fraction = compute_median(np.where(change_fraction > 0, change_fraction, np.nan))
    jump_cap = MAX_MEDIAN_TO_QUIET_JUMP_RATIO * compute_quantile(jump, QUIET_JUMP_QUANTILE)

    statistics = np.empty((len(ChannelStatistic), len(bins.channels)))
    statistics[ChannelStatistic.MEDIAN_JUMP] = np.minimum(compute_median(jump), jump_cap)
    statistics[ChannelStatistic.BUSY_JUMP] = compute_quantile(jump, BUSY_JUMP_QUANTILE)
    statistics[ChannelStatistic.RESOLUTION] = compute_quantile(resolution, RESOLUTION_QUANTILE)
    statistics[ChannelStatistic.IS_NOISY] = median_change_fraction > MIN_NOISY_CHANGE_FRACTION
    statistics[ChannelStatistic.IS_CONSTANT] = never_changes & (np.isfinite(mean).sum(axis=1) >= MIN_CONSTANT_BINS)
    statistics[ChannelStatistic.MINIMUM] = compute_quantile(bins.values[BinStatistic.MINIMUM], 0)
    statistics[ChannelStatistic.MAXIMUM] = compute_quantile(bins.values[BinStatistic.MAXIMUM], 1)
    for rail, extreme, bin_extreme in (
        (ChannelStatistic.LOWER_RAIL, ChannelStatistic.MINIMUM, BinStatistic.MINIMUM),
        (ChannelStatistic.UPPER_RAIL, ChannelStatistic.MAXIMUM, BinStatistic.MAXIMUM),
    ):
        height = np.abs(bins.values[bin_extreme] - mean) / statistics[ChannelStatistic.RESOLUTION, :, None]
        is_at_extreme = (bins.values[bin_extreme] == statistics[extreme, :, None]) & (height > MIN_RAIL_HEIGHT)
        statistics[rail] = _find_rails(statistics[extreme], is_at_extreme)
    return statistics


def _find_rails(extremes: np.ndarray, is_at_extreme: np.ndarray) -> np.ndarray:
    """Keep the extremes that recur, or that two channels reach in the same bin. `is_at_extreme` is (channel, bin)."""
    has_equal_extreme = (extremes[:, None] == extremes) & ~np.eye(len(extremes), dtype=bool)
    is_rail = is_at_extreme.sum(axis=1) >= MIN_RAIL_BINS
    if has_equal_extreme.any():
        is_rail |= ((has_equal_extreme @ is_at_extreme) & is_at_extreme).any(axis=1)
    return np.where(is_rail, extremes, np.nan)
