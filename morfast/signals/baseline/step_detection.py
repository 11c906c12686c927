"""Classification of the changes in a sequence of rest levels as drift, held loads or steps.

Drift is slow. A level that changes faster than drift, and returns within the hold time, is a held load. One that does
not return is a step. Times are in bins, and a run is a range of indices into the levels.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from morfast.signals.baseline.interpolation import interpolate_rows
from morfast.signals.order_statistics import compute_median, compute_upper_quartile_magnitude

# A transition is detected with hysteresis. Both thresholds are in standard deviations of the first difference.
TRANSITION_THRESHOLD = 2.0
"""A transition continues while its first differences exceed this."""
MIN_TRANSITION_AMPLITUDE = 8.0
"""A transition whose range is smaller than this is noise."""

MAX_REMAINING_FRACTION = 0.2
"""A load has been removed when no more than this fraction of its largest offset remains, apart from noise."""
STEP_WINDOW_LEVELS = 15
"""A step must persist in the median of this many levels on each side, if the runs are that long."""
MIN_PERSISTENT_FRACTION = 0.7
"""A jump is a transient, and not a step, if less than this fraction of it persists."""
MAD_TO_STD = 1.48
"""The ratio of the standard deviation to the median absolute deviation, for a normal distribution."""

DRIFT_LAG_LEVELS = 4
"""Slopes are measured over this many levels, which reduces their noise."""
MIN_LEVELS_FOR_DRIFT_LAG = 8 * DRIFT_LAG_LEVELS
"""In a shorter sequence a few transitions would affect most lagged slopes, so the lag is 1."""
DRIFT_WINDOW_LEVELS = 64
"""The length of the running median of the slopes. It is long enough for transitions to be a minority."""
DRIFT_STRIDE_LEVELS = DRIFT_WINDOW_LEVELS // 4
"""Drift is slow, so the running median is evaluated at this stride and interpolated."""


@dataclass(frozen=True)
class DetrendedLevels:
    """Rest levels without their drift, in standard deviations of their first difference.

    Attributes:
        time: The time of each level in bins, shape (level,).
        offset: The standardised offset from the first level, shape (channel, level).
        noise_factor: The factor by which roughness and gaps increase the standard deviation of each first difference,
            shape (level - 1,).
        std: The robust standard deviation of the first difference in the channel's unit, shape (channel,).
    """

    time: np.ndarray
    offset: np.ndarray
    noise_factor: np.ndarray
    std: np.ndarray

    def select_channel(self, channel: int) -> DetrendedLevels:
        """Return one channel, with a channel axis of length 1."""
        rows = slice(channel, channel + 1)
        return DetrendedLevels(self.time, self.offset[rows], self.noise_factor, self.std[rows])


class LevelStep(NamedTuple):
    """The index of the last level before a step, and that of the first level after it."""

    before: int
    after: int


def detrend_levels(time: np.ndarray, levels: np.ndarray, roughness: np.ndarray, min_std: np.ndarray) -> DetrendedLevels:
    """Remove the drift from rest levels, and standardise them.

    Args:
        time: Ascending times in bins, shape (level,).
        levels: The rest levels, shape (channel, level).
        roughness: The relative dispersion of each level's bin, at least 1, shape (level,).
        min_std: The lower bound of each channel's standard deviation, shape (channel,).

    Returns:
        The detrended, standardised levels.
    """
    time_steps = np.diff(time)
    differences = np.diff(levels) - _estimate_drift_rate(time, levels) * time_steps
    # Across a gap the level is treated as a random walk, whose standard deviation grows as the root of the time.
    noise_factor = np.maximum(roughness[1:], roughness[:-1]) * np.sqrt(np.maximum(time_steps, 1))
    std = np.maximum(MAD_TO_STD * compute_median(np.abs(differences) / noise_factor), min_std)
    offset = np.pad(differences.cumsum(axis=1), [(0, 0), (1, 0)]) / std[:, None]
    return DetrendedLevels(time, offset, noise_factor, std)


def find_steady_runs(levels: DetrendedLevels) -> list[range]:
    """Find the runs of levels between the transitions that a quarter of the channels share."""
    is_changing = compute_upper_quartile_magnitude(np.diff(levels.offset)) > TRANSITION_THRESHOLD * levels.noise_factor
    transitions = np.flatnonzero(np.diff(is_changing, prepend=False, append=False)).reshape(-1, 2)
    runs = []
    run_start = 0
    for first, last in transitions:
        amplitude = compute_upper_quartile_magnitude(np.ptp(levels.offset[:, first : last + 1], axis=1))
        if amplitude > MIN_TRANSITION_AMPLITUDE * levels.noise_factor[first:last].max():
            runs.append(range(run_start, first + 1))
            run_start = last
    runs.append(range(run_start, len(levels.time)))
    return runs


def has_returned(levels: DetrendedLevels, departure: int, arrival: int) -> bool:
    """Return whether the channels are back at an earlier level after an excursion.

    Args:
        levels: The detrended levels.
        departure: The index of the last level before the excursion.
        arrival: The index of the level to test. It is less than `departure` in a search backwards in time.
    """
    first, last = sorted((departure, arrival))
    peak_offset = np.abs(levels.offset[:, first : last + 1] - levels.offset[:, departure, None]).max(axis=1)
    remaining_offset = levels.offset[:, arrival] - levels.offset[:, departure]
    noise_allowance = MIN_TRANSITION_AMPLITUDE / 2 * levels.noise_factor[first:last].max()
    tolerance = MAX_REMAINING_FRACTION * peak_offset + noise_allowance
    return bool(compute_upper_quartile_magnitude(remaining_offset / tolerance) < 1)


def select_unloaded_runs(
    levels: DetrendedLevels, runs: list[range], anchor: int, hold_bins: float, open_ended: bool
) -> list[range]:
    """Select the runs that are not under a held load, searching both ways from one that is known not to be.

    Args:
        levels: The detrended levels.
        runs: The steady runs, in time order.
        anchor: The index of an unloaded run.
        hold_bins: The longest duration of a held load.
        open_ended: How to classify a transition that has not returned when the levels end within the hold time: as a
            load if True, and as a step if False.

    Returns:
        The unloaded runs, in time order.
    """
    reversed_runs = [run[::-1] for run in reversed(runs[: anchor + 1])]
    backward_runs = _skip_held_loads(levels, reversed_runs, hold_bins, open_ended)
    earlier_runs = [run[::-1] for run in reversed(backward_runs[1:])]
    return earlier_runs + _skip_held_loads(levels, runs[anchor:], hold_bins, open_ended)


def detect_steps(levels: DetrendedLevels, runs: list[range]) -> list[LevelStep]:
    """Detect the persistent steps of one channel.

    Args:
        levels: The detrended levels of a single channel.
        runs: Its unloaded runs, in time order.

    Returns:
        The steps between consecutive runs.
    """
    offset = levels.offset[0]
    steps = []
    for earlier_run, later_run in pairwise(runs):
        step = LevelStep(before=earlier_run[-1], after=later_run[0])
        jump = offset[step.after] - offset[step.before]
        earlier_median = np.median(offset[earlier_run[-STEP_WINDOW_LEVELS:]])
        later_median = np.median(offset[later_run[:STEP_WINDOW_LEVELS]])
        persistent_jump = (later_median - earlier_median) * np.sign(jump)
        is_persistent = persistent_jump > max(MIN_TRANSITION_AMPLITUDE, MIN_PERSISTENT_FRACTION * abs(jump))
        if is_persistent and not has_returned(levels, step.before, step.after):
            steps.append(step)
    return steps


def _estimate_drift_rate(time: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Estimate the drift per bin between each level and the next, as the running median of the slopes."""
    lag = DRIFT_LAG_LEVELS if len(time) > MIN_LEVELS_FOR_DRIFT_LAG else 1
    slopes = (levels[:, lag:] - levels[:, :-lag]) / (time[lag:] - time[:-lag])
    slope_time = (time[lag:] + time[:-lag]) / 2
    # The last window may be short by less than one stride.
    start_limit = max(len(slope_time) - DRIFT_WINDOW_LEVELS + DRIFT_STRIDE_LEVELS, 1)
    windows = [slice(start, start + DRIFT_WINDOW_LEVELS) for start in range(0, start_limit, DRIFT_STRIDE_LEVELS)]
    median_slopes = np.stack([compute_median(slopes[:, window]) for window in windows], axis=1)
    window_time = np.array([slope_time[window].mean() for window in windows])
    return interpolate_rows((time[1:] + time[:-1]) / 2, window_time, median_slopes)


def _skip_held_loads(levels: DetrendedLevels, runs: list[range], hold_bins: float, open_ended: bool) -> list[range]:
    """Return the unloaded runs, given that the first is one. The runs may be in either time direction."""
    unloaded_runs = [runs[0]]
    current = 0
    while current < len(runs) - 1:
        return_index = _find_return(levels, runs, current, hold_bins)
        remaining_bins = abs(levels.time[runs[-1][-1]] - levels.time[runs[current][-1]])
        if return_index is not None:
            current = return_index
        elif open_ended and remaining_bins <= hold_bins:
            break
        else:
            current += 1
        unloaded_runs.append(runs[current])
    return unloaded_runs


def _find_return(levels: DetrendedLevels, runs: list[range], current: int, hold_bins: float) -> int | None:
    """Find the first later run that returns to the level of run `current` within the hold time."""
    departure = runs[current][-1]
    for index in range(current + 1, len(runs)):
        arrival = runs[index][0]
        if abs(levels.time[arrival] - levels.time[departure]) <= hold_bins and has_returned(levels, departure, arrival):
            return index
    return None
