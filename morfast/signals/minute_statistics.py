"""Statistics of each minute: the removed baseline, and the valid and flagged samples at each channel's logged rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from morfast.periods import MINUTE
from morfast.signals.conditioner import ConditionedSignal
from morfast.signals.flags import Flag
from morfast.signals.samples import reindex_channels

_FLAG_COUNT = len(Flag)


class MinuteStatistics(NamedTuple):
    """The statistics of each channel in each minute.

    Attributes:
        baseline: The mean baseline of the valid samples, shape (channel, minute). NaN where there is none.
        availability: The valid samples as a fraction of the expected samples, shape (channel, minute).
        flag_counts: The number of samples that carry each flag, shape (flag, channel, minute).
    """

    baseline: np.ndarray
    availability: np.ndarray
    flag_counts: np.ndarray


def compute_minute_statistics(
    sources: Sequence[ConditionedSignal], channels: tuple[str, ...], minute_starts: np.ndarray
) -> MinuteStatistics:
    """Compute the statistics of each minute from signals of any rate.

    Args:
        sources: The conditioned signals. If several hold a channel, the first with a valid sample gives its baseline.
        channels: The channels of the result.
        minute_starts: The start of each minute in nanoseconds, shape (minute,).

    Returns:
        The statistics of `channels` in those minutes.
    """
    shape = (len(channels), len(minute_starts))
    baseline = np.full(shape, np.nan)
    availability = np.zeros(shape)
    flag_counts = np.zeros((_FLAG_COUNT, *shape), np.int32)
    for source in sources:
        part = _compute_source_statistics(source, minute_starts)
        baseline = np.where(np.isnan(baseline), reindex_channels(part.baseline, source.channels, channels), baseline)
        availability += reindex_channels(part.availability, source.channels, channels, 0)
        flag_counts += reindex_channels(part.flag_counts, source.channels, channels, 0)
    return MinuteStatistics(baseline, np.minimum(availability, 1), flag_counts)


def _compute_source_statistics(source: ConditionedSignal, minute_starts: np.ndarray) -> MinuteStatistics:
    # A sample remains valid until the next is due, with an allowance for jitter, so that a channel slower than one
    # sample a minute is not reported as absent between its samples.
    validity_ns = MINUTE
    if source.step_ns >= MINUTE:
        validity_ns = source.step_ns + min(source.step_ns // 2, MINUTE)
    minute_ends = minute_starts + MINUTE
    return _aggregate_minutes(
        source.values,
        source.response,
        source.flags,
        look_back_starts=np.searchsorted(source.time, minute_ends - validity_ns),
        starts=np.searchsorted(source.time, minute_starts),
        stops=np.searchsorted(source.time, minute_ends),
        expected_count=max(MINUTE // source.step_ns, 1),
    )


@njit(cache=True, error_model="numpy")
def _aggregate_minutes(
    values: np.ndarray,
    response: np.ndarray,
    flags: np.ndarray,
    look_back_starts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    expected_count: int,
) -> MinuteStatistics:
    """Aggregate each minute's valid samples from index `look_back_starts`, and its flags from index `starts`."""
    baseline = np.empty((len(values), len(starts)))
    availability = np.empty((len(values), len(starts)))
    flag_counts = np.zeros((_FLAG_COUNT, len(values), len(starts)), np.int32)
    for channel in range(len(values)):
        for minute in range(len(starts)):
            baseline_sum = 0.0
            valid_count = 0.0
            for sample in range(look_back_starts[minute], stops[minute]):
                if not flags[channel, sample]:
                    baseline_sum += values[channel, sample] - response[channel, sample]
                    valid_count += 1
                elif sample >= starts[minute]:
                    for bit in range(_FLAG_COUNT):
                        flag_counts[bit, channel, minute] += (flags[channel, sample] >> bit) & 1
            baseline[channel, minute] = baseline_sum / valid_count
            availability[channel, minute] = valid_count / expected_count
    return MinuteStatistics(baseline, availability, flag_counts)
