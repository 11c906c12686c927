"""Conversion of the timestamps that a logger wrote to the times of its samples, in nanoseconds.

A logger whose timestamps are coarser than its sampling step writes the same timestamp on several rows.
"""

from typing import NamedTuple

import numpy as np

from morfast.periods import SECOND

REGULAR_STEP_TOLERANCE = 1e-4
"""The relative tolerance for rounding the step of regular timestamps, which give it almost exactly."""
IRREGULAR_STEP_TOLERANCE = 0.02
"""The relative tolerance for timestamps with jitter, whose mean step differs from file to file."""
MIN_REPEATED_FRACTION = 0.2
"""If a smaller fraction of the timestamps repeat, the repeats are duplicate rows and not a coarse resolution."""
MAX_SIGNIFICANT_DIGITS = 4
"""A step that needs more significant digits is not a round number, and is left as measured."""
MIN_MINUTE_STEP_NS = 50 * SECOND
"""A longer step may be a round number of minutes that is not a round number of seconds."""
BINARY_RATES_HZ = tuple(2**exponent / divisor for exponent in range(4, 18) for divisor in (1, 10))
"""The rates of vibration loggers, such as 2048 Hz and 51.2 Hz, which are not round in decimal."""


class EqualValueRuns(NamedTuple):
    """The run-length encoding of an array: the first index and the length of each run, shape (run,)."""

    starts: np.ndarray
    lengths: np.ndarray


def find_runs(values: np.ndarray) -> EqualValueRuns:
    """Find the runs of equal consecutive values in a one-dimensional array."""
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    starts = np.flatnonzero(is_start)
    return EqualValueRuns(starts, np.diff(starts, append=len(values)))


def compute_ordinals(timestamps: np.ndarray) -> np.ndarray:
    """Compute each row's index within its run of equal timestamps, from 0."""
    runs = find_runs(timestamps)
    return np.arange(len(timestamps)) - np.repeat(runs.starts, runs.lengths)


def interpolate_timestamps(timestamps: np.ndarray, ordinals: np.ndarray, step_ns: int) -> np.ndarray:
    """Give distinct times to the rows that share a timestamp.

    The rows follow their timestamp one step apart, or closer if the last would otherwise overrun the next timestamp.

    Args:
        timestamps: Sorted timestamps, as int64 nanoseconds or `datetime64[ns]`, shape (row,).
        ordinals: Each row's index within its timestamp, ascending within each, shape (row,).
        step_ns: The nominal sampling step.

    Returns:
        Strictly increasing times with the dtype of `timestamps`, shape (row,).
    """
    if not ordinals.any():
        return timestamps
    time_ns = timestamps.view(np.int64)
    runs = find_runs(time_ns)
    intervals_ns = np.diff(time_ns[runs.starts])
    resolution_ns = int(np.median(intervals_ns)) if len(intervals_ns) else max(SECOND, step_ns)
    # The cap gives a timestamp the same times before an outage, at the end of a file and in the middle of one.
    available_ns = np.minimum(np.r_[intervals_ns, resolution_ns], resolution_ns)
    row_counts = ordinals[runs.starts + runs.lengths - 1].astype(np.int64) + 1
    spacing_ns = np.minimum(step_ns, available_ns // row_counts)
    return (time_ns + ordinals * np.repeat(spacing_ns, runs.lengths)).view(timestamps.dtype)


def estimate_nominal_step(timestamps: np.ndarray) -> int | None:
    """Estimate the sampling step, rounded so that every file of a logger gives the same value.

    Args:
        timestamps: Sorted timestamps in nanoseconds, shape (row,).

    Returns:
        The step in nanoseconds, or None if there are fewer than two rows.
    """
    differences_ns = np.diff(timestamps)
    if not len(differences_ns):
        return None
    if differences_ns[0] > 0 and (differences_ns == differences_ns[0]).all():
        return round(round_step(float(differences_ns[0]), REGULAR_STEP_TOLERANCE))

    runs = find_runs(timestamps)
    intervals_ns = np.diff(timestamps[runs.starts])
    if not len(intervals_ns):
        return SECOND // len(timestamps)
    median_interval_ns = np.quantile(intervals_ns, 0.5, method="lower")
    inlier_intervals_ns = intervals_ns[np.abs(intervals_ns - median_interval_ns) <= median_interval_ns / 2]
    row_counts = _select_inlier_row_counts(runs.lengths)
    is_regular = np.ptp(inlier_intervals_ns) <= REGULAR_STEP_TOLERANCE * median_interval_ns and np.ptp(row_counts) == 0
    tolerance = REGULAR_STEP_TOLERANCE if is_regular else IRREGULAR_STEP_TOLERANCE
    return round(round_step(inlier_intervals_ns.mean() / row_counts.mean(), tolerance))


def round_step(step_ns: float, tolerance: float) -> float:
    """Round a sampling step to the fewest significant digits, as a period or as a rate.

    Args:
        step_ns: The measured step.
        tolerance: The largest permitted relative change.

    Returns:
        The rounded step in nanoseconds, or `step_ns` if no round value is within the tolerance.
    """
    for digit_count in range(1, MAX_SIGNIFICANT_DIGITS + 1):
        candidates_ns = [_round_to_digits(step_ns, digit_count)]
        if step_ns > MIN_MINUTE_STEP_NS:
            candidates_ns.append(_round_to_digits(step_ns / 60, digit_count) * 60)
        if step_ns < SECOND:
            rates_hz = (_round_to_digits(SECOND / step_ns, digit_count), *BINARY_RATES_HZ)
            candidates_ns += [SECOND / rate_hz for rate_hz in rates_hz]
        nearest_ns = min(candidates_ns, key=lambda candidate_ns: abs(candidate_ns - step_ns))
        if abs(nearest_ns - step_ns) <= tolerance * step_ns:
            return nearest_ns
    return step_ns


def _select_inlier_row_counts(run_lengths: np.ndarray) -> np.ndarray:
    """Select the counts of rows per timestamp that are within a factor of two of their median."""
    # The first and the last timestamp may be incomplete.
    row_counts = run_lengths[1:-1] if len(run_lengths) > 2 else run_lengths.max(keepdims=True)
    if (row_counts > 1).mean() < MIN_REPEATED_FRACTION:
        return np.ones(1)
    median_count = np.median(row_counts)
    return row_counts[(row_counts <= 2 * median_count) & (row_counts >= median_count / 2)]


def _round_to_digits(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")
