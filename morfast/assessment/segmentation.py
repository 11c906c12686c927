"""Segmentation of readings into passages: segments of a few seconds, about as long as one vehicle's crossing.

Frames are strongly correlated but passages are nearly independent, so the variance between passages gives valid
cluster-robust standard errors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from morfast.periods import SECOND

type Passages = NDArray[np.float32]
"""Readings with shape (passage, frame, gauge). NaN is missing."""
type GaugeMask = NDArray[np.bool_]
"""A selection of gauges, shape (gauge,)."""

MIN_STEP_NS = SECOND // 5
"""Faster frames are averaged down to about this step, because a vehicle's load changes slowly."""
PASSAGE_NS = 5 * SECOND
MIN_PASSAGE_FRAMES = 8
"""At a low rate a passage is lengthened to this many frames, so that removing its mean leaves enough variation."""
MIN_AVAILABILITY = 0.8
"""A gauge with a smaller fraction of readings would be mostly imputed, and is omitted."""
MAX_MISSING_FRACTION = 0.25
"""A passage is dropped if any frame lacks more than this fraction of the gauges, as too few remain to impute from."""
INDEPENDENT_FRAMES_PER_PASSAGE = 2
"""A logger's filter correlates successive samples of noise, so a passage counts as only this many independent ones."""
COHERENCE_MARGIN = 1.1
"""The largest eigenvalue of a finite sample of noise exceeds its asymptotic value by less than this factor."""
MIN_BURST_POWER_RATIO = 20
"""Stationary noise never gives a passage this multiple of the gauge's median power."""


@dataclass(frozen=True, eq=False)
class ReadingBlock:
    """The readings of one block of time, which is the unit of screening.

    Attributes:
        passages: The readings, in units of each gauge's noise.
        temperature: The structure's temperature in °C, or NaN if there is no thermometer.
    """

    passages: Passages
    temperature: float = np.nan

    @cached_property
    def has_response(self) -> bool:
        """Whether the gauges show a response to loads, and not only noise. This needs no reference period."""
        gauges = find_available_gauges(self.passages)
        if not gauges.any():
            return False
        # With many gauges few passages are complete, so a missing reading gets the mean of its passage.
        readings = np.ma.masked_invalid(self.passages[..., gauges])
        readings = readings[np.ma.getmaskarray(readings).mean(axis=(1, 2)) <= MAX_MISSING_FRACTION]
        passages = np.ma.filled(readings - readings.mean(axis=1, keepdims=True), 0)
        if not len(passages):
            return False
        power = np.square(passages).mean(axis=1)
        is_bursty = power.max(axis=0) > MIN_BURST_POWER_RATIO * np.median(power, axis=0)
        # A burst in one gauge of several is that gauge's fault.
        return bool(is_bursty.sum() >= min(2, len(is_bursty))) or is_coherent(passages)


def get_passage_frame_count(step_ns: int) -> int:
    """Return the number of logged frames in one passage."""
    decimation = _get_decimation(step_ns)
    return decimation * max(MIN_PASSAGE_FRAMES, round(PASSAGE_NS / (decimation * step_ns)))


def split_passages(values: NDArray, step_ns: int) -> Passages:
    """Split consecutive frames into passages, and drop the incomplete remainder.

    Args:
        values: The readings, shape (frame, gauge).
        step_ns: The frame step.

    Returns:
        The passages, shape (passage, frame, gauge).
    """
    decimation = _get_decimation(step_ns)
    logged_frame_count = get_passage_frame_count(step_ns)
    passage_count = len(values) // logged_frame_count
    shape = (passage_count, logged_frame_count // decimation, decimation, values.shape[1])
    return values[: passage_count * logged_frame_count].reshape(shape).mean(axis=2, dtype=np.float32)


def select_complete_passages(readings: Passages, gauges: GaugeMask) -> Passages:
    """Select the passages in which none of `gauges` lacks a reading, on those gauges and with zero mean."""
    selected = readings[..., gauges]
    complete = selected[np.isfinite(selected).all(axis=(1, 2))]
    return complete - complete.mean(axis=1, keepdims=True)


def is_coherent(passages: Passages) -> bool:
    """Return whether the gauges are more correlated than independent noise is, given passages with zero mean.

    For G gauges and N samples of independent noise, the eigenvalues of the correlation matrix lie below the
    Marchenko-Pastur edge, (1 + √(G / N))².
    """
    covariance = compute_covariance(passages)
    std = np.maximum(np.sqrt(covariance.diagonal()), np.finfo(np.float32).tiny)
    largest_eigenvalue = np.linalg.eigvalsh(covariance / np.outer(std, std))[-1]
    edge = (1 + np.sqrt(len(std) / (INDEPENDENT_FRAMES_PER_PASSAGE * len(passages)))) ** 2
    return bool(largest_eigenvalue > COHERENCE_MARGIN * edge)


def sample_evenly(length: int, max_count: int) -> NDArray[np.int_]:
    """Return at most `max_count` evenly spaced indices into a sequence of this length."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(int)


def find_available_gauges(readings: Passages) -> GaugeMask:
    """Find the gauges that have a reading in more than `MIN_AVAILABILITY` of the frames in which any gauge has."""
    is_valid = np.isfinite(readings)
    return is_valid.sum(axis=(0, 1)) > MIN_AVAILABILITY * is_valid.any(axis=2).sum()


def impute_and_demean(readings: Passages, precision: NDArray) -> Passages:
    """Impute missing readings, and subtract each passage's mean to remove any residual baseline.

    A missing reading gets its Gaussian conditional mean, which has no residual and so cannot indicate a fault.

    Args:
        readings: The passages.
        precision: The inverse covariance of the gauges, shape (gauge, gauge).

    Returns:
        A copy of the passages that lack few enough readings, with no NaN and zero mean.
    """
    gauge_count = readings.shape[2]
    max_missing_counts = np.isnan(readings).sum(axis=2).max(axis=1)
    readings = readings[max_missing_counts <= MAX_MISSING_FRACTION * gauge_count]
    frames = readings.reshape(-1, gauge_count)
    is_missing = np.isnan(frames)
    frames[is_missing] = 0
    missing_counts = is_missing.sum(axis=1)
    # With missing gauges m and observed gauges o, the conditional mean is −P[m, m]⁻¹ P[m, o] x[o]. Frames that lack
    # the same number of gauges are solved as one batch.
    for missing_count in np.unique(missing_counts[missing_counts > 0]):
        rows = np.flatnonzero(missing_counts == missing_count)
        columns = np.nonzero(is_missing[rows])[1].reshape(-1, missing_count)
        cross_term = np.take_along_axis(frames[rows] @ precision, columns, axis=1)
        missing_precision = precision[columns[:, :, None], columns[:, None, :]]
        frames[rows[:, None], columns] = -np.linalg.solve(missing_precision, cross_term[..., None])[..., 0]
    readings = frames.reshape(readings.shape)
    return readings - readings.mean(axis=1, keepdims=True)


def compute_passage_power(readings: Passages) -> NDArray[np.float64]:
    """Compute the mean square of each passage, over its frames and gauges."""
    return np.square(readings).mean(axis=(1, 2), dtype=np.float64)


def compute_gauge_power(readings: Passages) -> NDArray[np.float64]:
    """Compute each gauge's mean within-passage variance. It is NaN for a gauge with no complete passage."""
    variances = readings.var(axis=1, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return np.nansum(variances, axis=0) / np.isfinite(variances).sum(axis=0)


def compute_noise_floor(readings: Passages) -> NDArray[np.float64]:
    """Compute each gauge's RMS in its quiet passages: the lower quartile, over the passages that it has complete."""
    variances = np.sort(readings.var(axis=1, dtype=np.float64), axis=0)
    quartile_indices = np.isfinite(variances).sum(axis=0) // 4
    return np.sqrt(variances[quartile_indices, np.arange(readings.shape[2])])


def compute_covariance(readings: Passages) -> NDArray[np.float64]:
    """Compute the covariance of the gauges, shape (gauge, gauge), from passages with zero mean."""
    frames = readings.reshape(-1, readings.shape[2]).astype(np.float64)
    return frames.T @ frames / len(frames)


def compute_effective_sample_size(weights: NDArray) -> NDArray:
    """Compute Kish's effective sample size, (Σ w)² / Σ w², along the first axis."""
    return weights.sum(axis=0) ** 2 / np.maximum(np.square(weights).sum(axis=0), np.finfo(float).tiny)


def _get_decimation(step_ns: int) -> int:
    return max(1, MIN_STEP_NS // step_ns)
