"""Comparison of frames with the patterns in which a structure's gauges respond together."""

from collections.abc import Iterator

import numpy as np

PATTERN_TOLERANCE = 0.02
"""The fraction of its variance by which a gauge may depart from the known patterns under a real load."""
MAX_LOAD_MISFIT = 5.0
"""A frame with a larger misfit is not the response to a load. Loads give about 1, and one faulty gauge up to 50."""
MAX_IMPULSE_MISFIT = 2.5
"""The stricter limit for a response of one or two samples, on a structure whose loads usually last longer."""
COMMON_MODE_TOLERANCES = {3: 0.02, 5: 0.15}
"""By least number of channels, the relative spread of magnitudes below which a frame is interference on them all.

A few gauges may read much the same under a load, such as those at midspan of parallel girders.
"""
MIN_WITNESS_RATIO = 0.2
"""A load moves a second gauge by at least this fraction of the first, each in units of its RMS response."""
MAX_LOAD_FACTOR = 100.0
"""In units of a gauge's RMS response to loads. A larger value is an error code."""


def compute_correlation(second_moment: np.ndarray) -> np.ndarray:
    """Scale a matrix of second moments to a unit diagonal. A channel that never responds correlates with no other."""
    scale = np.sqrt(second_moment.diagonal())
    scale = np.where(scale > 0, scale, np.inf)
    correlation = second_moment / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1)
    return correlation


def compute_precision(correlation: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Invert the correlation matrix of some channels, with an allowance of `PATTERN_TOLERANCE`.

    Args:
        correlation: The correlation between all channels, shape (channel, channel).
        is_present: Whether to include each channel, shape (channel,).
    """
    return np.linalg.inv(correlation[np.ix_(is_present, is_present)] + PATTERN_TOLERANCE * np.eye(is_present.sum()))


def group_equal_rows(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each distinct row of a boolean matrix, with the indices of the rows that equal it."""
    indices_by_row: dict[bytes, list[int]] = {}
    for index, row in enumerate(mask):
        indices_by_row.setdefault(row.tobytes(), []).append(index)
    for indices in indices_by_row.values():
        yield mask[indices[0]], np.array(indices)


def compute_pattern_misfit(frames: np.ndarray, second_moment: np.ndarray) -> np.ndarray:
    """Compute how unlike a load each frame is, whatever its magnitude.

    With each channel scaled to unit variance, the misfit of a frame y is yᵀR⁻¹y / yᵀy, where R is the correlation.

    Args:
        frames: The responses, shape (frame, channel). NaN is missing.
        second_moment: The mean products of the channels' responses to loads, shape (channel, channel).

    Returns:
        The misfit, shape (frame,). It is 0 for a frame with no response.
    """
    correlation = compute_correlation(second_moment)
    scale = np.sqrt(second_moment.diagonal())
    scaled_frames = frames / np.where(scale > 0, scale, np.nan)
    misfit = np.zeros(len(frames))
    for is_present, rows in group_equal_rows(np.isfinite(scaled_frames)):
        values = scaled_frames[np.ix_(rows, is_present)]
        squared_distance = ((values @ compute_precision(correlation, is_present)) * values).sum(axis=1)
        misfit[rows] = squared_distance / np.maximum((values**2).sum(axis=1), np.finfo(float).tiny)
    return misfit


def is_common_mode(frames: np.ndarray) -> np.ndarray:
    """Return whether all channels have the same magnitude in each frame, shape (frame, channel). NaN is missing."""
    magnitudes = np.abs(frames)
    largest = np.fmax.reduce(magnitudes, axis=1, initial=0)
    smallest = np.fmin.reduce(magnitudes, axis=1, initial=np.inf)
    channel_counts = np.isfinite(frames).sum(axis=1)
    matches = [
        (channel_counts >= min_count) & (smallest > (1 - tolerance) * largest)
        for min_count, tolerance in COMMON_MODE_TOLERANCES.items()
    ]
    return np.any(matches, axis=0)


def is_plausible_load(frames: np.ndarray, second_moment: np.ndarray) -> np.ndarray:
    """Return whether a load could have caused each frame that was flagged as a fault.

    Args:
        frames: The responses with the flagged samples restored, shape (frame, channel). NaN is missing.
        second_moment: The mean products of the channels' responses to loads, shape (channel, channel).
    """
    amplitudes = np.nan_to_num(np.abs(frames) / np.sqrt(second_moment.diagonal()))
    # The column of zeros is the second largest amplitude where there is only one channel.
    second_largest, largest = np.sort(np.pad(amplitudes, [(0, 0), (1, 0)]), axis=1)[:, -2:].T
    return (
        (second_largest > MIN_WITNESS_RATIO * largest)
        & (largest < MAX_LOAD_FACTOR)
        & ~is_common_mode(frames)
        & (compute_pattern_misfit(frames, second_moment) <= MAX_IMPULSE_MISFIT)
    )
