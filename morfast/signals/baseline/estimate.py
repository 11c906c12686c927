"""The unloaded baseline of every channel over a segment of bins.

Bins in which the structure never came to rest, and bins under a held load, are excluded. A smoothing spline through
the other bins follows temperature and drift, and is discontinuous at each channel's steps.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_opening, binary_propagation

from morfast.signals.baseline.bin_statistics import BinStatistic, BinStatistics
from morfast.signals.baseline.interpolation import extrapolate_rows, interpolate_rows
from morfast.signals.baseline.load_test import compute_permanent_set, select_zeroed_bins
from morfast.signals.baseline.rest_levels import RestLevels, estimate_rest_levels
from morfast.signals.baseline.smoothing_spline import fit_smoothing_spline
from morfast.signals.baseline.step_detection import (
    MAX_REMAINING_FRACTION,
    STEP_WINDOW_LEVELS,
    TRANSITION_THRESHOLD,
    DetrendedLevels,
    detect_steps,
    detrend_levels,
    find_steady_runs,
    has_returned,
    select_unloaded_runs,
)
from morfast.signals.order_statistics import compute_median, compute_quantile, compute_upper_quartile_magnitude

MIN_LEVELS = 5
"""Fewer levels give no usable estimate of the drift and the noise, so no held load or step is detected."""
MIN_ANCHOR_LEVELS = 3
"""A shorter run may be an outlier, so it cannot be the reference for the unloaded state."""
MAX_LOAD_TEST_HOLD_TIMES = 2
"""A record no longer than this many hold times may be a load test, which starts and ends unloaded."""
MIN_LOAD_TEST_RATIO = 10
"""Gauges were zeroed before a load test if their median level exceeds their first level by this factor."""

DEVIATION_TO_MIN_STD_RATIO = 3
"""A single channel's change must also stand out from its traffic, so its deviation over this bounds its noise."""
SINGLE_CHANNEL_THRESHOLD = 1.5 * TRANSITION_THRESHOLD
"""A channel is searched for steps only if a first difference exceeds this many standard deviations."""
MIN_STEP_TO_JUMP_RATIO = 3
"""A step must exceed this multiple of the lower quartile of the bins' largest first differences."""
MAX_STEP_LEVELS = 2
"""A gauge steps abruptly, so a transition over more levels than this is left to the spline."""
MAX_UNCONFIRMED_STEP_BINS = 6
MIN_CONFIRMED_FRACTION = 0.5
"""A step between unloaded bins that are further apart must show, by this fraction, in all the bins around them."""
MIN_SHARED_FRACTION = 0.3
"""One channel's change is a load if a quarter of the channels move with it by this fraction, in standard units."""
MAX_DEVIATION_TO_STEP_RATIO = 0.1
"""Beside a step that channels share, the levels' median absolute deviation is less than this fraction of the step."""
MIN_SHARED_STEP_CHANNELS = 3
MAX_SHARED_STEP_BINS = 6
"""A sudden step of many channels stays flagged for this many bins, since the baseline cannot time it within a bin."""

ROUGHNESS_WEIGHT_EXPONENT = -4.0
"""This is steeper than inverse-variance weighting, because a rough bin's level is biased as well as noisy."""
MIN_SPLINE_WEIGHT = 1e-5
"""This floor keeps the spline's linear system well conditioned."""


class Baseline(NamedTuple):
    """A baseline that is linear within each bin. Every array has shape (channel, bin).

    Attributes:
        level: The baseline at the bin's mean time.
        slope: Its change over the bin.
        is_step: Whether the channel steps in or next to the bin.
    """

    level: np.ndarray
    slope: np.ndarray
    is_step: np.ndarray


class _StepCorrection(NamedTuple):
    """Every array has shape (channel, bin)."""

    levels: np.ndarray  # The rest levels, with the excursions of single channels replaced by interpolation.
    step_offset: np.ndarray  # The cumulative sum of the steps.
    is_step: np.ndarray


def estimate_baseline(bins: BinStatistics, hold_bins: int, starts_record: bool) -> Baseline:
    """Estimate the unloaded baseline of every channel.

    Args:
        bins: Bins with no long gap. Every channel has a reading in at least one of them.
        hold_bins: The longest duration of a held load.
        starts_record: Whether nothing was logged shortly before the first bin.

    Returns:
        The baseline in every bin.
    """
    rest = estimate_rest_levels(bins, hold_bins)
    correction = _StepCorrection(rest.levels.copy(), np.zeros(rest.levels.shape), np.zeros(rest.levels.shape, bool))
    unloaded = select_zeroed_bins(rest)
    if unloaded is None:
        unloaded = _select_unloaded_bins(rest, hold_bins, starts_record)
        unloaded = _correct_steps(bins, rest, unloaded, hold_bins, correction)
    else:
        correction.step_offset[:] = compute_permanent_set(rest.levels, unloaded)

    knot_time = rest.time[unloaded]
    weights = np.maximum(rest.roughness[unloaded] ** ROUGHNESS_WEIGHT_EXPONENT, MIN_SPLINE_WEIGHT)
    # Under wind or waves the structure is never at rest, so the levels hold the slow part of the load.
    has_two_sided_load = bins.has_multiple_points and compute_upper_quartile_magnitude(rest.direction) == 0
    continuous_levels = (correction.levels - correction.step_offset)[:, unloaded]
    spline = fit_smoothing_spline(knot_time, continuous_levels, weights, groups_channels=has_two_sided_load)

    bin_starts = bins.index - bins.index[0]
    level = extrapolate_rows(bin_starts + bins.mean_time, knot_time, spline)
    slope = extrapolate_rows(bin_starts + 1, knot_time, spline) - extrapolate_rows(bin_starts, knot_time, spline)
    return Baseline(level + correction.step_offset, slope, correction.is_step)


def _select_unloaded_bins(rest: RestLevels, hold_bins: int, starts_record: bool) -> np.ndarray:
    """Select the indices of the accepted bins in which the structure as a whole carries no held load."""
    is_load_test = starts_record and _is_load_test(rest, hold_bins)
    candidates = np.union1d(rest.accepted, [0, len(rest.time) - 1]) if is_load_test else rest.accepted
    if len(candidates) < MIN_LEVELS:
        return rest.accepted
    levels = detrend_levels(
        rest.time[candidates], rest.levels[:, candidates], rest.roughness[candidates], rest.min_change
    )
    runs = find_steady_runs(levels)

    # The anchor is the run that is most certainly unloaded.
    is_short_record = starts_record and levels.time[-1] <= MAX_LOAD_TEST_HOLD_TIMES * hold_bins
    if is_load_test or len(runs) == 1:
        anchor = 0
    elif compute_upper_quartile_magnitude(rest.direction) > 0:
        anchor = _find_least_loaded_run(levels, runs, rest.direction)
    elif is_short_record and has_returned(levels, runs[0][-1], runs[-1][-1]):
        anchor = 0
    else:
        anchor = _find_longest_run(levels, runs)
    return candidates[np.concatenate(select_unloaded_runs(levels, runs, anchor, hold_bins, open_ended=True))]


def _is_load_test(rest: RestLevels, hold_bins: int) -> bool:
    """Return whether the record is short, and its gauges start at zero and are far from zero for most of it."""
    if rest.time[-1] > MAX_LOAD_TEST_HOLD_TIMES * hold_bins:
        return False
    ratio = compute_median(np.abs(rest.levels)) / (np.abs(rest.levels[:, 0]) + rest.min_change)
    return bool(compute_upper_quartile_magnitude(ratio) > MIN_LOAD_TEST_RATIO)


def _find_least_loaded_run(levels: DetrendedLevels, runs: list[range], direction: np.ndarray) -> int:
    signed_offset = (direction[:, None] * levels.offset)[direction != 0]
    load = compute_median(signed_offset.T)
    return int(np.argmin([load[run].mean() if len(run) >= MIN_ANCHOR_LEVELS else np.inf for run in runs]))


def _find_longest_run(levels: DetrendedLevels, runs: list[range]) -> int:
    return int(np.argmax([levels.time[run[-1]] - levels.time[run[0]] for run in runs]))


def _correct_steps(
    bins: BinStatistics, rest: RestLevels, unloaded: np.ndarray, hold_bins: int, correction: _StepCorrection
) -> np.ndarray:
    """Write to `correction` the steps of single channels among the `unloaded` bins, and remove their excursions.

    Returns:
        The `unloaded` bins, without those in which an excursion proved to be a load.
    """
    if len(unloaded) < MIN_LEVELS:
        return unloaded
    median_deviation = compute_median(bins.values[BinStatistic.MEAN_DEVIATION])
    min_std = np.maximum(rest.min_change, median_deviation / DEVIATION_TO_MIN_STD_RATIO)
    detrended = detrend_levels(rest.time[unloaded], rest.levels[:, unloaded], rest.roughness[unloaded], min_std)
    min_steps = MIN_STEP_TO_JUMP_RATIO * np.nan_to_num(compute_quantile(bins.values[BinStatistic.JUMP], 0.25))
    is_large_difference = np.abs(np.diff(detrended.offset)) > SINGLE_CHANNEL_THRESHOLD * detrended.noise_factor
    is_loaded = np.zeros(len(unloaded), bool)

    for channel in np.flatnonzero(is_large_difference.any(axis=1)).tolist():
        levels = detrended.select_channel(channel)
        runs = find_steady_runs(levels)
        if len(runs) == 1:
            continue
        runs = select_unloaded_runs(levels, runs, _find_longest_run(levels, runs), hold_bins, open_ended=False)
        step_offset = correction.step_offset[channel]
        for before, after in detect_steps(levels, runs):
            amplitude = (levels.offset[0, after] - levels.offset[0, before]) * levels.std[0]
            # What a held load leaves behind is a permanent set. As a step it would flag the readings under the load.
            spanned_levels = rest.levels[channel, unloaded[before] : unloaded[after]]
            permanent_set = MAX_REMAINING_FRACTION * np.abs(compute_median(spanned_levels) - spanned_levels[0])
            is_step = abs(amplitude) > max(min_steps[channel], permanent_set) and after - before <= MAX_STEP_LEVELS
            is_shared = _is_shared(detrended.offset[:, after] - detrended.offset[:, before], channel)
            step_bins = (unloaded[before], unloaded[after])
            if is_step and _is_step_confirmed(rest.levels[channel], *step_bins, amplitude, is_shared):
                step_offset[unloaded[before] + 1 :] += amplitude
                correction.is_step[channel, unloaded[before] : unloaded[after] + 1] = True
        steady = np.concatenate(runs)
        continuous_levels = (rest.levels[channel] - step_offset)[unloaded[steady]]
        interpolated = np.interp(levels.time, levels.time[steady], continuous_levels)
        correction.levels[channel, unloaded] = step_offset[unloaded] + interpolated
        is_loaded |= _find_shared_excursions(detrended, channel, steady)
    _unflag_shared_steps(correction.is_step)
    return unloaded[~is_loaded] if np.count_nonzero(~is_loaded) >= MIN_LEVELS else unloaded


def _is_shared(changes: np.ndarray, channel: int) -> bool:
    """Return whether other channels move with `channel`, given the standardised `changes`, shape (channel,)."""
    return len(changes) > 1 and compute_upper_quartile_magnitude(changes) > MIN_SHARED_FRACTION * abs(changes[channel])


def _find_shared_excursions(levels: DetrendedLevels, channel: int, steady: np.ndarray) -> np.ndarray:
    """Find the levels between the `steady` ones of `channel` in which the other channels move with it.

    A load that builds slowly exceeds the thresholds only at the gauges next to it. If those alone were corrected, the
    response would have a pattern that no load causes.
    """
    excursions = levels.offset - interpolate_rows(levels.time, levels.time[steady], levels.offset[:, steady])
    is_shared = np.zeros(len(levels.time), bool)
    for gap in np.flatnonzero(np.diff(steady) > 1):
        indices = slice(steady[gap] + 1, steady[gap + 1])
        is_shared[indices] = _is_shared(excursions[:, indices] @ excursions[channel, indices], channel)
    return is_shared


def _is_step_confirmed(levels: np.ndarray, first_bin: int, last_bin: int, amplitude: float, is_shared: bool) -> bool:
    """Return whether one channel's `levels`, accepted or not, have moved by `amplitude` between two unloaded bins.

    A vehicle on one span lifts the next, so on a continuous structure the least loaded bins may be a few loaded ones
    that lie far apart. A difference between two of them is no step, and would flag all the readings between them.
    A change that other channels share is a step only if it is sudden, and the levels on both sides of it are steady.
    """
    is_sudden = last_bin - first_bin <= MAX_UNCONFIRMED_STEP_BINS
    earlier_levels = levels[: first_bin + 1][-STEP_WINDOW_LEVELS:]
    later_levels = levels[last_bin:][:STEP_WINDOW_LEVELS]
    if is_shared:
        deviation = max(np.median(np.abs(side - np.median(side))) for side in (earlier_levels, later_levels))
        return bool(is_sudden and deviation < MAX_DEVIATION_TO_STEP_RATIO * abs(amplitude))
    return bool(is_sudden or (np.median(later_levels) - np.median(earlier_levels)) / amplitude > MIN_CONFIRMED_FRACTION)


def _unflag_shared_steps(is_step: np.ndarray) -> None:
    """Clear, in place, the long runs of step flags that several channels share, because they cover a load."""
    is_shared = is_step.sum(axis=0) >= MIN_SHARED_STEP_CHANNELS
    if is_shared.any():
        is_long = binary_opening(is_step, np.ones((1, MAX_SHARED_STEP_BINS + 1), bool))
        is_step &= ~binary_propagation(is_long & is_shared, np.ones((1, 3), bool), mask=is_step)
