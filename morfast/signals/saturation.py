"""Bounds on the true response of clipped samples, from the other gauges and from the slopes beside them."""

from typing import NamedTuple

import numpy as np

from morfast.signals.load_patterns import (
    MAX_LOAD_MISFIT,
    compute_correlation,
    compute_pattern_misfit,
    compute_precision,
    group_equal_rows,
)

UPPER_BOUND_DEVIATIONS = 4.0
"""A point load directly over a gauge raises it by about three standard deviations over what the others predict."""
MAX_IMPUTED_RATIO = 1.25
"""Where the other gauges put a sample this far above its clipping level, any estimator respects that level."""
SLOPE_FACTOR = 2.0
"""The response may grow steeper by this factor while it is clipped, as it does when a further axle arrives."""
SLOPE_FRAMES = 2
"""The slope beside a clipped run is the steepest of this many differences, as the nearest is itself cut short."""


class SaturatedFrames(NamedTuple):
    """The true response of clipped samples, shape (frame, channel). NaN where no load explains a clipped sample.

    Attributes:
        likely: The response that fits the other gauges best, among those that reach the clipping level.
        extreme: The response furthest from zero that the other gauges allow.
    """

    likely: np.ndarray
    extreme: np.ndarray


def estimate_saturated_frames(readings: np.ndarray, levels: np.ndarray, second_moment: np.ndarray) -> SaturatedFrames:
    """Estimate what clipped gauges would have read, from the other gauges of each frame.

    With each channel scaled to unit variance, the likely frame y minimises yᵀR⁻¹y subject to |y| ≥ |level|.

    Args:
        readings: The valid readings, shape (frame, channel). NaN is missing or clipped.
        levels: The response at which each clipped sample saturated, and otherwise NaN, shape (frame, channel).
        second_moment: The mean products of the channels' responses to loads, with noise, shape (channel, channel).
    """
    # The import takes 0.2 s, and most records have no clipped sample.
    from scipy.optimize import nnls

    scale = np.sqrt(second_moment.diagonal())
    correlation = compute_correlation(second_moment)
    is_clipped = np.isfinite(levels)
    frames = np.where(is_clipped, levels, readings) / scale
    deviations = np.zeros(frames.shape)
    rows = np.flatnonzero(is_clipped.any(axis=1))
    for pattern, indices in group_equal_rows(np.hstack([np.isfinite(frames[rows]), is_clipped[rows]])):
        is_present, is_bounded = np.split(pattern, 2)
        precision = compute_precision(correlation, is_present)
        whitening = np.linalg.cholesky(precision).T
        is_free = is_bounded[is_present]
        conditional_std = np.sqrt(np.linalg.inv(precision[np.ix_(is_free, is_free)]).diagonal())
        for row in rows[indices]:
            sign = np.sign(frames[row, is_bounded])
            excess, distance = nnls(whitening[:, is_free] * sign, -whitening @ frames[row, is_present])
            frames[row, is_bounded] += sign * excess
            # The patterns vary in proportion to the load, of which the distance is a measure.
            load_factor = max(1.0, distance / np.sqrt(is_present.sum()))
            deviations[row, is_bounded] = sign * load_factor * conditional_std

    is_clipped[rows] &= (compute_pattern_misfit(frames[rows], correlation) <= MAX_LOAD_MISFIT)[:, None]
    likely = np.where(is_clipped, frames * scale, np.nan)
    return SaturatedFrames(likely, likely + UPPER_BOUND_DEVIATIONS * deviations * scale)


def impute_clipped_samples(readings: np.ndarray, levels: np.ndarray, second_moment: np.ndarray) -> np.ndarray:
    """Return the readings with a value for each clipped sample that the other gauges alone would put too low.

    Any other clipped sample stays missing, so that the estimator infers it with its own uncertainty.

    Args:
        readings: The valid readings, shape (frame, channel). NaN is missing or clipped.
        levels: The response at which each clipped sample saturated, and otherwise NaN, shape (frame, channel).
        second_moment: The mean products of the channels' responses to loads, with noise, shape (channel, channel).
    """
    likely = estimate_saturated_frames(readings, levels, second_moment).likely
    return np.where(np.abs(likely) < MAX_IMPUTED_RATIO * np.abs(levels), likely, readings)


def estimate_largest_response(readings: np.ndarray, levels: np.ndarray, second_moment: np.ndarray) -> np.ndarray:
    """Estimate the response furthest from zero that both the other gauges and the slopes allow for clipped samples.

    Args:
        readings: The valid readings of consecutive frames, shape (frame, channel). NaN is missing or clipped.
        levels: The response at which each clipped sample saturated, and otherwise NaN, shape (frame, channel).
        second_moment: The mean products of the channels' responses to loads, with noise, shape (channel, channel).

    Returns:
        The response, shape (frame, channel). It is NaN for a sample that is not clipped, or that no load explains.
    """
    likely, extreme = estimate_saturated_frames(readings, levels, second_moment)
    extrapolated = np.column_stack(list(map(extrapolate_clipped_runs, readings.T, levels.T, strict=True)))
    return np.sign(likely) * np.maximum(np.abs(likely), np.minimum(np.abs(extreme), extrapolated))


def extrapolate_clipped_runs(readings: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Bound the magnitude of clipped samples by the lines that continue the slopes into and out of each run.

    Args:
        readings: One channel's valid readings in consecutive frames, shape (frame,). NaN is missing or clipped.
        levels: The response at which each clipped sample saturated, and otherwise NaN, shape (frame,).

    Returns:
        The largest magnitude of each clipped sample, and otherwise NaN. It is infinite if a run has no valid neighbour.
    """
    magnitudes = np.full(len(levels), np.nan)
    edges = np.flatnonzero(np.diff(np.isfinite(levels), prepend=False, append=False))
    padded = np.pad(readings, SLOPE_FRAMES, constant_values=np.nan)
    for start, stop in edges.reshape(-1, 2):
        sign = np.sign(levels[start])
        level = np.abs(levels[start:stop])
        entry_slope = _compute_approach_slope(sign * padded[start : start + SLOPE_FRAMES], level[0])
        exit_slope = _compute_approach_slope(sign * padded[stop + SLOPE_FRAMES :][:SLOPE_FRAMES][::-1], level[-1])
        steps = np.arange(1, stop - start + 1)
        magnitudes[start:stop] = level + SLOPE_FACTOR * np.minimum(entry_slope * steps, exit_slope * steps[::-1])
    return magnitudes


def _compute_approach_slope(approach: np.ndarray, level: float) -> float:
    """Return the steepest rise of the samples that lead to `level`, or infinity if they are missing."""
    slope = np.fmax.reduce(np.diff(approach, append=level))
    return np.inf if np.isnan(slope) else max(float(slope), 0.0)
