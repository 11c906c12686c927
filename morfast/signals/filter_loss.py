"""The part of the response that the anti-aliasing filter removes, where the frames are slower than the readings."""

from collections.abc import Sequence

import numpy as np

from morfast.periods import MINUTE
from morfast.signals.conditioner import ConditionedSignal
from morfast.signals.order_statistics import compute_median
from morfast.signals.samples import reindex_channels

NOISE_ALLOWANCE = 3.0
"""In standard deviations of the noise, which widens a minute's range by about this much."""
_MEDIAN_SECOND_DIFFERENCE = 0.6745 * np.sqrt(6)  # That of white noise of unit variance, in magnitude.


def compute_minute_ranges(time: np.ndarray, response: np.ndarray, minute_starts: np.ndarray) -> np.ndarray:
    """Compute the peak-to-peak range in each minute.

    Args:
        time: Ascending timestamps in nanoseconds, shape (time,).
        response: The response, shape (channel, time). NaN is missing.
        minute_starts: The start of each minute in nanoseconds, shape (minute,).

    Returns:
        The ranges, shape (channel, minute). NaN where a minute has no sample.
    """
    ranges = np.full((len(response), len(minute_starts)), np.nan, np.float32)
    for index, samples in enumerate(_list_minute_slices(time, minute_starts)):
        if samples.stop > samples.start:
            values = response[:, samples]
            ranges[:, index] = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    return ranges


def compute_logged_ranges(
    signals: Sequence[ConditionedSignal], channels: tuple[str, ...], minute_starts: np.ndarray
) -> np.ndarray:
    """Compute the peak-to-peak range of the unflagged samples in each minute, less the part that noise explains.

    Args:
        signals: The signals at their logged rates. If several hold a channel, the largest range counts.
        channels: The channels of the result.
        minute_starts: The start of each minute in nanoseconds, shape (minute,).

    Returns:
        The ranges, shape (channel, minute). NaN where a minute has fewer than three samples.
    """
    result = np.full((len(channels), len(minute_starts)), np.nan, np.float32)
    for signal in signals:
        response = np.where(signal.flags, np.nan, signal.response)
        noise = np.full((len(response), len(minute_starts)), np.nan, np.float32)
        for index, samples in enumerate(_list_minute_slices(signal.time, minute_starts)):
            second_differences = np.diff(response[:, samples], 2)
            if second_differences.size:
                noise[:, index] = compute_median(np.abs(second_differences)) / _MEDIAN_SECOND_DIFFERENCE
        ranges = np.maximum(compute_minute_ranges(signal.time, response, minute_starts) - NOISE_ALLOWANCE * noise, 0)
        result = np.fmax(result, reindex_channels(ranges, signal.channels, channels))
    return result


def compute_filter_loss(logged_ranges: np.ndarray, frame_ranges: np.ndarray) -> float:
    """Compute the fraction of the ranges that the filter removes, weighted as fatigue weights them: by their cubes.

    Args:
        logged_ranges: The ranges at the logged rate, in comparable units. NaN is missing.
        frame_ranges: The ranges of the frames, with the same shape and units.
    """
    is_valid = np.isfinite(logged_ranges + frame_ranges)
    logged_sum = np.sum(logged_ranges[is_valid].astype(float) ** 3)
    frame_sum = np.sum(frame_ranges[is_valid].astype(float) ** 3)
    return float(1 - np.cbrt(frame_sum / logged_sum)) if logged_sum > frame_sum else 0.0


def _list_minute_slices(time: np.ndarray, minute_starts: np.ndarray) -> list[slice]:
    starts = np.searchsorted(time, minute_starts)
    stops = np.searchsorted(time, minute_starts + MINUTE)
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]
