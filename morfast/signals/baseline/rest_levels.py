"""Each bin's estimate of the unloaded level, and the selection of the estimates to accept.

Traffic loads a structure in one direction. Under continuous traffic the unloaded level is the minimum of the readings
and not their mode, so the least loaded frame of a bin gives the estimate. Only the bins near the lower envelope of
those estimates are accepted.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, minimum_filter1d

from morfast.signals.baseline.bin_statistics import RESOLUTION_QUANTILE, BinStatistic, BinStatistics
from morfast.signals.baseline.interpolation import extrapolate_rows
from morfast.signals.baseline.traffic import (
    NEIGHBOURHOOD_BINS,
    TrafficActivity,
    compute_bin_shape,
    detect_load_direction,
    measure_traffic,
)
from morfast.signals.order_statistics import compute_quantile, compute_upper_quartile_magnitude

MAX_UNDISTURBED_DEVIATION_RATIO = 4
"""A bin whose deviation exceeds this multiple of the lower quartile holds a transient, which biases its mean."""
MIN_RELATIVE_CHANGE = 1e-7
"""A smaller change, relative to the level, is within the rounding error of single precision."""
MIN_NEW_OFFSET_RATE_RATIO = 2
"""A level that changes across a gap at this multiple of the median rate between bins has not merely drifted."""

QUIET_QUANTILE = 0.1
"""The quantile over the bins that represents a structure at rest."""
MIN_POOLED_DEVIATION = 1e-3
"""This floor keeps the roughness finite where most channels have no readings."""
MAX_QUIET_ROUGHNESS = 1.5
"""A bin with less roughness is at rest, and serves as a reference for the bins around it."""
MAX_RELATIVE_ROUGHNESS = 2.0
"""A bin is rejected if it is this many times rougher than the smoothest in its neighbourhood."""

ENVELOPE_TOLERANCE = 0.07
"""A level within this fraction of the traffic's amplitude from the lower envelope is on the envelope."""
ENVELOPE_HALF_WIDTHS_PER_HOLD_TIME = 8
MIN_ENVELOPE_HALF_WIDTH_BINS = 2
"""The envelope's chords span a fraction of the hold time, so that they follow the curvature of the thermal drift."""

# Noise and vibration also put frames below a true rest level, so a cluster counts as loaded only if the least loaded
# frame is far below it. The depth is that distance, and the height is the distance to the most loaded frame.
MIN_DEPTH_TO_HEIGHT_RATIO = 0.2
MIN_DEPTH_TO_NOISE_RATIO = 3
MAX_NOISE_TO_HEIGHT_RATIO = 0.1
"""The noise is a low quantile of the depths. This cap applies where every cluster is loaded and inflates it."""
MAX_DEPTH_TO_SCATTER_RATIO = 3
"""Loaded clusters differ from bin to bin by about their depth. A level that recurs more closely than this is at rest,
and a frame below it is uplift, as from a lorry on the next span of a continuous girder."""


@dataclass(frozen=True)
class RestLevels:
    """The estimate of the unloaded level in each bin.

    Attributes:
        time: The time of each estimate, in bins from the start of the first, shape (bin,).
        levels: The estimates, shape (channel, bin).
        roughness: The bin's deviation relative to the quietest tenth of the bins, at least 1, shape (bin,).
        accepted: The ascending indices of the bins whose estimates are reliable.
        direction: The sign of each channel's response to transient loads, or 0 if it has none, shape (channel,).
        min_change: The smallest change that each channel can resolve, shape (channel,).
    """

    time: np.ndarray
    levels: np.ndarray
    roughness: np.ndarray
    accepted: np.ndarray
    direction: np.ndarray
    min_change: np.ndarray


def estimate_rest_levels(bins: BinStatistics, hold_bins: int) -> RestLevels:
    """Estimate the unloaded level in each bin, and select the reliable estimates.

    Args:
        bins: Bins with no long gap. Every channel has a reading in at least one of them.
        hold_bins: The longest duration of a held load.

    Returns:
        The rest levels.
    """
    shape = compute_bin_shape(bins)
    direction = detect_load_direction(bins, shape.skewness)
    is_one_sided = bool(compute_upper_quartile_magnitude(direction) > 0)
    time = bins.index - bins.index[0] + (bins.rest_time if is_one_sided else bins.mean_time)
    levels = _select_levels(bins, is_one_sided)
    _interpolate_missing_levels(time, levels)

    resolution = np.nan_to_num(compute_quantile(bins.values[BinStatistic.RESOLUTION], RESOLUTION_QUANTILE))
    min_change = np.maximum(resolution / 2, MIN_RELATIVE_CHANGE * np.abs(levels).max(axis=1) + 1e-30)
    deviation = bins.values[BinStatistic.REST_DEVIATION if is_one_sided else BinStatistic.MEAN_DEVIATION]
    roughness = _compute_roughness(deviation, min_change)
    is_accepted = roughness <= MAX_RELATIVE_ROUGHNESS * minimum_filter1d(roughness, 2 * NEIGHBOURHOOD_BINS + 1)

    if is_one_sided:
        traffic = measure_traffic(bins, shape, direction, levels, min_change, hold_bins)
        is_accepted |= _substitute_least_loaded_points(bins, traffic, levels)
        load = traffic.weights @ levels
        tolerance = ENVELOPE_TOLERANCE * traffic.amplitude
        half_width_bins = max(hold_bins // ENVELOPE_HALF_WIDTHS_PER_HOLD_TIME, MIN_ENVELOPE_HALF_WIDTH_BINS)
        is_accepted &= ~traffic.is_busy | (_compute_height_above_envelope(time, load, half_width_bins) <= tolerance)
        is_quiet = is_accepted & (roughness < MAX_QUIET_ROUGHNESS)
        is_accepted &= _compute_height_above_quiet_bins(time, load, is_quiet, hold_bins) <= tolerance
    return RestLevels(time, levels, roughness, np.flatnonzero(is_accepted), direction, min_change)


def _select_levels(bins: BinStatistics, is_one_sided: bool) -> np.ndarray:
    """Select the mode or the mean as the level of each channel and bin."""
    mean = bins.values[BinStatistic.MEAN]
    mode = bins.values[BinStatistic.REST_LEVEL]
    deviation = bins.values[BinStatistic.MEAN_DEVIATION]
    # Under symmetric loads the mean is the rest level, with far less variance than the mode, if the bin is undisturbed.
    is_undisturbed = deviation <= MAX_UNDISTURBED_DEVIATION_RATIO * compute_quantile(deviation, 0.25)[:, None]
    levels = np.where(is_one_sided | ~is_undisturbed | np.isnan(mode), mode, mean)
    # A channel that is stuck in every bin has no mode at all.
    return np.where(np.isfinite(levels).any(axis=1, keepdims=True), levels, mean)


def _interpolate_missing_levels(time: np.ndarray, levels: np.ndarray) -> None:
    """Fill each channel's gaps linearly or, if it returns with a new offset, with a step at the middle of the gap."""
    for channel in np.flatnonzero(np.isnan(levels).any(axis=1)):
        (valid,) = np.nonzero(np.isfinite(levels[channel]))
        values = levels[channel, valid]
        levels[channel] = np.interp(time, time[valid], values)
        if len(valid) <= NEIGHBOURHOOD_BINS:
            continue
        bin_counts = np.diff(valid)
        rates = np.abs(np.diff(values)) / bin_counts
        is_new_offset = (bin_counts > 1) & (rates > MIN_NEW_OFFSET_RATE_RATIO * np.median(rates))
        for first, last in zip(valid[:-1][is_new_offset], valid[1:][is_new_offset], strict=True):
            middle = (first + last + 1) // 2
            levels[channel, first:middle] = levels[channel, first]
            levels[channel, middle:last] = levels[channel, last]


def _compute_roughness(deviation: np.ndarray, min_change: np.ndarray) -> np.ndarray:
    """Pool the channels' deviations, each relative to its value at rest, into one number for each bin."""
    quiet_deviation = compute_quantile(deviation, QUIET_QUANTILE) + min_change
    relative_deviation = np.nan_to_num((deviation + min_change[:, None]) / quiet_deviation[:, None])
    pooled = np.maximum(compute_upper_quartile_magnitude(relative_deviation), MIN_POOLED_DEVIATION)
    return np.maximum(pooled / compute_quantile(pooled, QUIET_QUANTILE), 1)


def _substitute_least_loaded_points(bins: BinStatistics, traffic: TrafficActivity, levels: np.ndarray) -> np.ndarray:
    """Replace, in `levels`, each busy bin whose densest cluster is loaded. Return the mask of the replaced bins."""
    mean = np.where(np.isnan(bins.values[BinStatistic.REST_LEVEL]), levels, bins.values[BinStatistic.MEAN])
    # This is the load of each point relative to the bin's level, shape (point, bin).
    load = np.einsum("c,pcb->pb", traffic.weights.astype(np.float32), bins.points) + traffic.weights @ (mean - levels)
    depth = -load.min(axis=0)
    height = load.max(axis=0)
    noise = compute_quantile(depth, QUIET_QUANTILE).clip(max=MAX_NOISE_TO_HEIGHT_RATIO * height)
    is_loaded = (depth > MIN_DEPTH_TO_HEIGHT_RATIO * height) & (depth > MIN_DEPTH_TO_NOISE_RATIO * noise)
    is_replaced = traffic.is_busy & is_loaded & ~_is_below_recurring_level(levels, traffic.weights, depth)
    least_loaded_points = load.argmin(axis=0)[is_replaced]
    levels[:, is_replaced] = mean[:, is_replaced] + bins.points[least_loaded_points, :, is_replaced].T
    return is_replaced


def _is_below_recurring_level(levels: np.ndarray, weights: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return whether each bin's least loaded frame lies far below a level that the bins around it agree on."""
    window_bins = 2 * NEIGHBOURHOOD_BINS + 1
    differences = np.abs(weights) @ np.abs(np.diff(levels, prepend=levels[:, -1:]))
    scatter = median_filter(differences, window_bins, mode="mirror")
    load = weights @ levels
    return median_filter(load, window_bins, mode="mirror") - (load - depth) > MAX_DEPTH_TO_SCATTER_RATIO * scatter


def _compute_height_above_envelope(time: np.ndarray, load: np.ndarray, half_width_bins: int) -> np.ndarray:
    """Compute each load's height above the local lower convex hull: the lowest chord from an earlier to a later bin."""
    last = len(time) - 1
    shifts = np.arange(1, half_width_bins + 1)
    # These indices broadcast to shape (bin, earlier neighbour, later neighbour).
    current = np.arange(len(time))[:, None, None]
    before = np.maximum(current - shifts[:, None], 0)
    after = np.minimum(current + shifts, last)
    fraction = (time[current] - time[before]) / np.maximum(time[after] - time[before], 1e-9)
    envelope = (load[before] + fraction * (load[after] - load[before])).min(axis=(1, 2))
    # Near the ends there are too few chords, so the running minimum replaces the hull.
    is_near_end = np.minimum(current, last - current).ravel() < half_width_bins // 2
    return load - np.where(is_near_end, minimum_filter1d(load, half_width_bins + 1), envelope)


def _compute_height_above_quiet_bins(
    time: np.ndarray, load: np.ndarray, is_quiet: np.ndarray, hold_bins: int
) -> np.ndarray:
    """Compute each load's height above the line through the quiet bins, or 0 if none is within the hold time."""
    if not is_quiet.any():
        return np.zeros(len(time))
    has_quiet_neighbour = np.abs(time[:, None] - time[is_quiet]).min(axis=1) <= hold_bins
    quiet_load = extrapolate_rows(time, time[is_quiet], load[None, is_quiet])[0]
    return (load - quiet_load) * has_quiet_neighbour
