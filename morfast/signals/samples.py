"""Channels that share a time axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from morfast.periods import Period


@dataclass(frozen=True)
class ChannelSeries:
    """The readings of several channels at the same timestamps.

    Attributes:
        time: Ascending timestamps in nanoseconds, shape (time,).
        channels: The channel names.
        values: The readings, shape (channel, time). NaN is a missing reading.
    """

    time: np.ndarray
    channels: tuple[str, ...]
    values: np.ndarray

    def slice_period(self, period: Period) -> ChannelSeries:
        """Return a view of the samples in `period`."""
        indices = find_period_indices(self.time, period)
        return ChannelSeries(self.time[indices], self.channels, self.values[:, indices])


def find_period_indices(time: np.ndarray, period: Period) -> slice:
    """Find the timestamps that lie in a period.

    Args:
        time: Ascending timestamps in nanoseconds, shape (time,).
        period: The half-open interval to select.

    Returns:
        The slice of `time` that lies in `period`.
    """
    return slice(*np.searchsorted(time, [period.start, period.end]))


def reindex_channels(
    values: np.ndarray, source_channels: Sequence[str], target_channels: Sequence[str], fill_value: Any = np.nan
) -> np.ndarray:
    """Conform the channel axis of an array to another list of channels.

    Args:
        values: The array, shape (..., source channel, time).
        source_channels: The channel names of `values`.
        target_channels: The channel names of the result.
        fill_value: The value of a target channel that is not among the source channels.

    Returns:
        An array of shape (..., target channel, time). It is `values` itself if the two lists are equal.
    """
    if tuple(source_channels) == tuple(target_channels):
        return values
    source_index = {name: index for index, name in enumerate(source_channels)}
    target_rows = [index for index, name in enumerate(target_channels) if name in source_index]
    source_rows = [source_index[target_channels[index]] for index in target_rows]
    result = np.full((*values.shape[:-2], len(target_channels), values.shape[-1]), fill_value, values.dtype)
    result[..., target_rows, :] = values[..., source_rows, :]
    return result


def concatenate_series(parts: Sequence[ChannelSeries]) -> ChannelSeries:
    """Concatenate consecutive series in time, on the union of their channels."""
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return ChannelSeries(np.empty(0, np.int64), (), np.empty((0, 0)))
    channels = tuple(sorted({name for part in parts for name in part.channels}))
    values = np.concatenate([reindex_channels(part.values, part.channels, channels) for part in parts], axis=-1)
    return ChannelSeries(np.concatenate([part.time for part in parts]), channels, values)
