"""Prepares the readings of one window for identification, and measures their vibration."""

from typing import NamedTuple

import numpy as np

SPIKE_STDS = 8.0
MAX_NEIGHBOUR_RATIO = 0.2
"""A sample beyond `SPIKE_STDS` is electrical if two on each side stay under this fraction of it. Impacts ring."""


class VibrationLevels(NamedTuple):
    """The root mean square and the largest magnitude about the mean, each of shape (channel,)."""

    rms: np.ndarray
    peak: np.ndarray


def place_on_grid(times_ns: np.ndarray, values: np.ndarray, step_ns: int) -> np.ndarray:
    """Space readings evenly, with NaN in their gaps.

    Each interval is rounded by itself, so a clock that drifts makes no false gap. Each channel is placed by itself, so
    the interleaved rows of two loggers of the same rate fall on one grid.

    Args:
        times_ns: The ascending times, shape (time,).
        values: The readings, shape (channel, time).
        step_ns: The sampling interval.

    Returns:
        The readings on (channel, frame). This is `values` itself if its rows are evenly spaced.
    """
    if (np.rint(np.diff(times_ns) / step_ns) == 1).all():
        return values
    placements = []
    for row in values:
        is_logged = np.isfinite(row)
        steps = np.rint(np.diff(times_ns[is_logged], prepend=times_ns[0]) / step_ns).astype(np.int64)
        steps[1:] = np.maximum(steps[1:], 1)
        placements.append((is_logged, np.cumsum(steps)))
    grid = np.full((len(values), 1 + max(indices.max(initial=0) for _, indices in placements)), np.nan)
    for grid_row, row, (is_logged, indices) in zip(grid, values, placements, strict=True):
        grid_row[indices] = row[is_logged]
    return grid


def remove_spikes_and_measure(values: np.ndarray) -> VibrationLevels:
    """Replace electrical spikes by NaN in place, and measure what is left.

    Args:
        values: Evenly spaced readings, shape (channel, frame).

    Returns:
        The levels. They are NaN for a channel with no reading, and zero for a constant one.
    """
    levels = np.full((2, len(values)), np.nan)
    for index, row in enumerate(values):
        levels[:, index] = rms, peak = _measure_row(row)
        while peak > SPIKE_STDS * rms and len(spikes := _find_spikes(row, rms)):
            row[spikes] = np.nan
            levels[:, index] = rms, peak = _measure_row(row)
    return VibrationLevels(*levels)


def _measure_row(row: np.ndarray) -> tuple[float, float]:
    readings = row[np.isfinite(row)] if np.isnan(row.sum()) else row
    if not len(readings):
        return np.nan, np.nan
    lowest, mean, highest = readings.min(), readings.mean(), readings.max()
    if lowest == highest:
        return 0.0, 0.0
    deviations = readings - mean
    return np.sqrt(deviations @ deviations / len(readings)), max(highest - mean, mean - lowest)


def _find_spikes(row: np.ndarray, rms: float) -> np.ndarray:
    magnitudes = np.pad(np.nan_to_num(np.abs(row - np.nanmean(row))), 2)
    indices = np.flatnonzero(magnitudes > SPIKE_STDS * rms)
    neighbours = magnitudes[indices[:, None] + np.array([-2, -1, 1, 2])].max(axis=1)
    return indices[neighbours < MAX_NEIGHBOUR_RATIO * magnitudes[indices]] - 2
