"""Detection of one-sided loads and of continuous traffic, from the skewness and dispersion of each bin."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from morfast.signals.baseline.bin_statistics import BinStatistic, BinStatistics
from morfast.signals.order_statistics import compute_median

NEIGHBOURHOOD_BINS = 15
"""A bin is compared with this many bins on each side: several minutes, in which the traffic is about stationary."""

MIN_SKEWNESS_Z_SCORE = 3
"""A channel's summed skewness must be this many standard errors from zero for its loads to be one-sided."""
MIN_SINGLE_SAMPLE_Z_SCORE = 1.5
"""The same for one sample in a bin, where the substitute for skewness has less statistical power."""
MIN_MEAN_SKEWNESS = 0.03
"""A smaller mean skewness is negligible, however significant a long record makes it."""

# With one sample in a bin, its residual from the mean of its neighbours substitutes for the distribution in the bin.
RESIDUAL_TREND_BINS = 7
"""The length of the moving average that removes the curvature of the temperature cycle from the residuals."""
RESIDUAL_SATURATION = 4
"""In mean absolute residuals. Larger residuals count as this much, so that spikes have bounded influence."""
RESIDUAL_TAPER = 2
"""In mean absolute residuals. Smaller residuals are mostly noise, and are weighted down in proportion."""

MAX_MEAN_TO_MEDIAN_RATIO = 10
"""A channel's scale is its mean deviation, capped at this multiple of the median so that a fault cannot inflate it."""
COVARIANCE_POINTS = 10
"""At most this many points of each bin are used for the load weights, because neighbouring points are correlated."""
MAX_STANDARDISED_POINT = 5
"""Points are clipped at this multiple of the channel's scale, so that spikes have bounded influence."""
MIN_BUSY_SKEWNESS = 0.15
"""If the running median of the skewness is higher, most bins of the neighbourhood hold traffic."""
MIN_BUSY_AMPLITUDE_RATIO = 0.5
"""A bin whose amplitude is less than this fraction of the running median is a pause in the traffic."""

# Second differences are as large at a long lag as at lag 1 for independent loads, and larger for a thermal change.
LAGS_PER_HOLD_TIME = 10
"""The long lag is the hold time over this number."""
MIN_LONG_LAG_BINS = 3
"""A shorter lag cannot be distinguished from lag 1."""
MAX_SECOND_DIFFERENCE_RATIO = 1.4
"""If the long lag increases the median second difference by more, the levels are serially correlated."""


class BinShape(NamedTuple):
    """The distribution within each bin.

    Attributes:
        skewness: The skewness, clipped to ±1 so that spikes have bounded influence, shape (channel, bin).
        deviation: The mean absolute deviation, shape (channel, bin).
    """

    skewness: np.ndarray
    deviation: np.ndarray


class TrafficActivity(NamedTuple):
    """A scalar measure of the total load, and the bins in which that load is continuous.

    Attributes:
        weights: The linear combination of the channels that measures the load, shape (channel,).
        amplitude: The running median of the load's mean absolute deviation, shape (bin,).
        is_busy: Whether each bin is in continuous traffic, shape (bin,).
    """

    weights: np.ndarray
    amplitude: np.ndarray
    is_busy: np.ndarray


def compute_bin_shape(bins: BinStatistics) -> BinShape:
    """Compute the bounded skewness and the deviation of each bin, or substitutes if a bin holds one sample."""
    if bins.has_multiple_points:
        skewness = np.nan_to_num(np.clip(bins.values[BinStatistic.SKEWNESS], -1, 1))
        return BinShape(skewness, bins.values[BinStatistic.MEAN_DEVIATION])
    padded = np.pad(bins.values[BinStatistic.MEAN], [(0, 0), (1, 1)], "edge")
    residual = np.nan_to_num(padded[:, 1:-1] - (padded[:, :-2] + padded[:, 2:]) / 2)
    residual -= uniform_filter1d(residual, RESIDUAL_TREND_BINS)
    scale = np.abs(residual).mean(axis=1, keepdims=True) + 1e-30
    # The mean of a skewed distribution differs from its median, so residuals about the median have a non-zero mean.
    residual -= compute_median(residual)[:, None]
    standardised = residual / scale
    skewness = np.clip(standardised / RESIDUAL_SATURATION, -1, 1) * np.abs(standardised / RESIDUAL_TAPER).clip(max=1)
    return BinShape(skewness, np.abs(residual))


def detect_load_direction(bins: BinStatistics, skewness: np.ndarray) -> np.ndarray:
    """Detect the sign of each channel's response to transient loads, by a z-test on its summed skewness.

    Args:
        bins: The bin statistics.
        skewness: The bounded skewness, shape (channel, bin).

    Returns:
        1 or −1 for each channel, or 0 where neither sign dominates, shape (channel,).
    """
    skewness_sum = skewness.sum(axis=1)
    standard_error = np.linalg.norm(skewness, axis=1)
    min_z_score = MIN_SKEWNESS_Z_SCORE if bins.has_multiple_points else MIN_SINGLE_SAMPLE_Z_SCORE
    threshold = np.maximum(min_z_score * standard_error, MIN_MEAN_SKEWNESS * skewness.shape[1])
    return np.sign(skewness_sum) * (np.abs(skewness_sum) > threshold)


def measure_traffic(
    bins: BinStatistics,
    shape: BinShape,
    direction: np.ndarray,
    levels: np.ndarray,
    min_change: np.ndarray,
    hold_bins: int,
) -> TrafficActivity:
    """Measure the traffic on a structure whose loads are one-sided.

    Args:
        bins: The bin statistics.
        shape: The skewness and deviation of each bin.
        direction: The sign of each channel's response to a load, shape (channel,).
        levels: The rest levels, shape (channel, bin).
        min_change: The smallest change that each channel can resolve, shape (channel,).
        hold_bins: The longest duration of a held load.

    Returns:
        The load weights, the load's amplitude and the bins in continuous traffic.
    """
    max_scale = MAX_MEAN_TO_MEDIAN_RATIO * compute_median(shape.deviation)
    scale = np.minimum(np.nanmean(shape.deviation, axis=1), max_scale) + min_change
    weights = _compute_load_weights(bins, direction, scale)
    amplitude = np.abs(weights) @ np.nan_to_num(shape.deviation)
    if bins.has_multiple_points:
        is_busy = _detect_busy_bins(direction @ shape.skewness / np.abs(direction).sum(), amplitude)
    else:
        is_busy = amplitude > 0
    is_busy &= _is_serially_uncorrelated(levels / scale[:, None], is_busy, hold_bins // LAGS_PER_HOLD_TIME)
    return TrafficActivity(weights, median_filter(amplitude, NEIGHBOURHOOD_BINS, mode="mirror"), is_busy)


def _compute_load_weights(bins: BinStatistics, direction: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Weight each channel by its covariance with the signed sum of all channels, which is one power iteration."""
    if not bins.has_multiple_points:
        return direction / scale
    stride = 1 + len(bins.points) // COVARIANCE_POINTS
    standardised = np.clip(bins.points[::stride] / scale[:, None], -MAX_STANDARDISED_POINT, MAX_STANDARDISED_POINT)
    signed_sum = np.einsum("c,pcb->pb", direction, standardised)
    covariance = np.einsum("pcb,pb->c", standardised, signed_sum)
    return covariance / (np.abs(covariance).max() + 1e-300) / scale


def _detect_busy_bins(skewness: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
    """Detect the bins that hold traffic, in a neighbourhood where most bins do."""
    window_bins = 2 * NEIGHBOURHOOD_BINS + 1
    median_skewness = median_filter(skewness, window_bins, mode="mirror")
    median_amplitude = median_filter(amplitude, window_bins, mode="mirror")
    return (median_skewness > MIN_BUSY_SKEWNESS) & (amplitude > MIN_BUSY_AMPLITUDE_RATIO * median_amplitude)


def _is_serially_uncorrelated(levels: np.ndarray, is_busy: np.ndarray, long_lag: int) -> bool:
    """Return whether the busy bins' levels vary independently, as under loads, and not smoothly, as under sunshine."""
    long_lag = min(long_lag, len(is_busy) // 4)
    indices = long_lag + np.flatnonzero(is_busy[long_lag : len(is_busy) - long_lag])
    if long_lag < MIN_LONG_LAG_BINS or not len(indices):
        return True

    def compute_median_second_difference(lag: int) -> float:
        second_difference = 2 * levels[:, indices] - levels[:, indices - lag] - levels[:, indices + lag]
        return float(np.median(np.abs(second_difference).sum(axis=0)))

    return compute_median_second_difference(long_lag) < MAX_SECOND_DIFFERENCE_RATIO * compute_median_second_difference(
        1
    )
