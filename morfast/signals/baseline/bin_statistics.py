"""Statistics of short time bins: the level at which each channel rests, and its distribution about the mean.

An unloaded structure repeats the same reading on all channels at once, whereas no two lorries give the same reading.
The rest level is therefore the mode of a bin's frames, which a k-nearest-neighbour density estimate locates. It stays
correct when the deck is empty for only a twentieth of the time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from morfast.signals.samples import ChannelSeries, reindex_channels

MAX_POINTS = 100
"""A bin's frames are averaged down to this many points, because the cost of pairwise distances is quadratic."""

# The density at a point is measured at its k-th nearest neighbour. A small k finds a rest level that few points share.
MIN_NEIGHBOURS = 2
POINTS_PER_EXTRA_NEIGHBOUR = 33

CLUSTER_RADIUS_FACTOR = 1.5
"""The cluster extends this far beyond the k-th neighbour's distance, so that more points average out the noise."""
TRIM_DEVIATIONS = 4
"""A cluster member more than this many mean absolute deviations from the cluster's mean is an outlier."""
TRIM_RELATIVE_TOLERANCE = 1e-9
"""This allowance for rounding error retains the members of a cluster of equal values."""
RESOLUTION_QUANTILE = 0.1
"""Each bin's smallest difference is at least the resolution, so a low quantile over the bins estimates it."""


class BinStatistic(IntEnum):
    """The index of each statistic in `BinStatistics.values`."""

    MEAN = 0
    MEAN_DEVIATION = 1
    """The mean absolute deviation about the mean."""
    SKEWNESS = 2
    MINIMUM = 3
    MAXIMUM = 4
    JUMP = 5
    """The largest absolute first difference."""
    RESOLUTION = 6
    """The smallest absolute first difference that is not zero."""
    CHANGE_FRACTION = 7
    """The fraction of the first differences that are not zero."""
    REST_LEVEL = 8
    """The trimmed mean of the densest cluster."""
    REST_DEVIATION = 9
    """The mean absolute deviation of that cluster."""


@dataclass(frozen=True)
class BinStatistics:
    """The statistics of the bins that hold samples. Times are in units of the bin width.

    Attributes:
        index: The number of each bin, counted from 1970, shape (bin,).
        mean_time: The mean time of the samples, from the start of the bin, shape (bin,).
        rest_time: The mean time of the densest cluster, from the start of the bin, shape (bin,).
        channels: The channel names.
        values: The statistics, shape (BinStatistic, channel, bin). NaN is undefined.
        points: The frames minus the bin's mean, averaged down or padded with zeros, shape (point, channel, bin).
    """

    index: np.ndarray
    mean_time: np.ndarray
    rest_time: np.ndarray
    channels: tuple[str, ...]
    values: np.ndarray
    points: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate consecutive bins into new arrays, on the union of their channels."""
        channels = tuple(sorted({name for part in parts for name in part.channels}))
        return cls(
            index=np.concatenate([part.index for part in parts]),
            mean_time=np.concatenate([part.mean_time for part in parts]),
            rest_time=np.concatenate([part.rest_time for part in parts]),
            channels=channels,
            values=np.concatenate([reindex_channels(part.values, part.channels, channels) for part in parts], -1),
            points=np.concatenate([reindex_channels(part.points, part.channels, channels, 0) for part in parts], -1),
        )

    @property
    def has_multiple_points(self) -> bool:
        """Whether the sampling rate gives a bin more than one sample."""
        return len(self.points) > 1

    def find_bins(self, first_bin: int, stop_bin: int) -> slice:
        """Find a range of bins by number.

        Args:
            first_bin: The number of the first bin to include.
            stop_bin: The number of the first bin to exclude.

        Returns:
            The slice of the bin axis that holds them.
        """
        return slice(*np.searchsorted(self.index, [first_bin, stop_bin]))

    def slice_bins(self, indices: slice) -> BinStatistics:
        """Return a slice of the bin axis, without the channels that have no reading in it."""
        values = self.values[:, :, indices]
        has_readings = np.isfinite(values[BinStatistic.MEAN]).any(axis=1)
        # A slice avoids the copy that a mask makes.
        rows = slice(None) if has_readings.all() else has_readings
        return BinStatistics(
            index=self.index[indices],
            mean_time=self.mean_time[indices],
            rest_time=self.rest_time[indices],
            channels=tuple(self.channels[row] for row in np.flatnonzero(has_readings)),
            values=values[:, rows],
            points=self.points[:, rows, indices],
        )


class _TrimmedMoments(NamedTuple):
    mean: float
    mean_deviation: float


def compute_bin_statistics(samples: ChannelSeries, bin_ns: int, step_ns: int) -> BinStatistics:
    """Divide samples into bins at fixed UTC times, and compute the statistics of each.

    Args:
        samples: The readings, with at least one timestamp.
        bin_ns: The bin width.
        step_ns: The nominal sampling step, at most `bin_ns`.

    Returns:
        The statistics of the bins that hold samples.
    """
    index, starts = np.unique(samples.time // bin_ns, return_index=True)
    edges = np.append(starts, len(samples.time))
    time_in_bin = samples.time % bin_ns / bin_ns
    values = np.ascontiguousarray(samples.values)
    statistics = np.full((len(BinStatistic), len(samples.channels), len(index)), np.nan)
    points = np.zeros((min(MAX_POINTS, bin_ns // step_ns), len(samples.channels), len(index)), np.float32)
    _fill_moments(values, edges, statistics)
    rest_time = _locate_rest_clusters(values, time_in_bin, edges, statistics, points)
    mean_time = np.add.reduceat(time_in_bin, starts) / np.diff(edges)
    return BinStatistics(index, mean_time, rest_time, samples.channels, statistics, points)


@njit(cache=True, error_model="numpy")
def _fill_moments(values: np.ndarray, edges: np.ndarray, statistics: np.ndarray) -> None:
    """Fill every statistic but those of the densest cluster, in two passes over each bin."""
    for channel in range(len(values)):
        for bin_index in range(len(edges) - 1):
            samples = values[channel, edges[bin_index] : edges[bin_index + 1]]
            count = 0
            total = 0.0
            change_count = 0
            max_difference = 0.0
            min_difference = np.inf
            previous = np.nan
            for value in samples:
                if not np.isnan(value):
                    difference = abs(value - previous)
                    if difference > 0:
                        change_count += 1
                        max_difference = max(max_difference, difference)
                        min_difference = min(min_difference, difference)
                    count += 1
                    total += value
                    previous = value
            if count == 0:
                continue

            # The mean of a constant bin is its value exactly, with no rounding error.
            mean = total / count if change_count else previous
            absolute_sum = 0.0
            square_sum = 0.0
            cube_sum = 0.0
            minimum = previous
            maximum = previous
            for value in samples:
                if not np.isnan(value):
                    deviation = value - mean
                    absolute_sum += abs(deviation)
                    square_sum += deviation * deviation
                    cube_sum += deviation * deviation * deviation
                    minimum = min(minimum, value)
                    maximum = max(maximum, value)

            output = statistics[:, channel, bin_index]
            output[BinStatistic.MEAN.value] = mean
            output[BinStatistic.MEAN_DEVIATION.value] = absolute_sum / count
            output[BinStatistic.CHANGE_FRACTION.value] = change_count / (count - 1)
            output[BinStatistic.MINIMUM.value] = minimum
            output[BinStatistic.MAXIMUM.value] = maximum
            if change_count:
                output[BinStatistic.SKEWNESS.value] = cube_sum / count / (square_sum / count) ** 1.5
                output[BinStatistic.JUMP.value] = max_difference
                output[BinStatistic.RESOLUTION.value] = min_difference


@njit(cache=True, error_model="numpy")
def _locate_rest_clusters(
    values: np.ndarray, time_in_bin: np.ndarray, edges: np.ndarray, statistics: np.ndarray, centred_points: np.ndarray
) -> np.ndarray:
    """Fill the statistics of each bin's densest cluster and `centred_points`, and return the clusters' mean times."""
    rest_time = np.zeros(len(edges) - 1)
    for bin_index in range(len(edges) - 1):
        sample_count = edges[bin_index + 1] - edges[bin_index]
        point_count = min(sample_count, len(centred_points))
        block_edges = edges[bin_index] + np.arange(point_count + 1) * sample_count // point_count
        points = _average_blocks(values, block_edges)
        mean = statistics[BinStatistic.MEAN.value, :, bin_index]
        members = _find_densest_cluster(points, mean, statistics[BinStatistic.MEAN_DEVIATION.value, :, bin_index])
        for point in members:
            block_time = (time_in_bin[block_edges[point]] + time_in_bin[block_edges[point + 1] - 1]) / 2
            rest_time[bin_index] += block_time / len(members)

        for channel in range(len(values)):
            untrimmed = _compute_trimmed_moments(points[channel], members, 0.0, np.inf)
            # A spike on one channel barely changes a distance summed over many, so it can be inside the cluster.
            half_width = TRIM_DEVIATIONS * untrimmed.mean_deviation + TRIM_RELATIVE_TOLERANCE * abs(untrimmed.mean)
            trimmed = _compute_trimmed_moments(points[channel], members, untrimmed.mean, half_width)
            statistics[BinStatistic.REST_LEVEL.value, channel, bin_index] = trimmed.mean
            statistics[BinStatistic.REST_DEVIATION.value, channel, bin_index] = trimmed.mean_deviation
            for point in range(point_count):
                if not np.isnan(points[channel, point]):
                    centred_points[point, channel, bin_index] = points[channel, point] - mean[channel]
    return rest_time


@njit(cache=True, error_model="numpy")
def _average_blocks(values: np.ndarray, block_edges: np.ndarray) -> np.ndarray:
    """Return the mean of each block of samples, ignoring NaN, shape (channel, block)."""
    means = np.empty((len(values), len(block_edges) - 1))
    for channel in range(len(values)):
        for block in range(len(block_edges) - 1):
            total = 0.0
            count = 0.0
            for value in values[channel, block_edges[block] : block_edges[block + 1]]:
                if not np.isnan(value):
                    total += value
                    count += 1
            means[channel, block] = total / count
    return means


@njit(cache=True, error_model="numpy")
def _find_densest_cluster(points: np.ndarray, mean: np.ndarray, mean_deviation: np.ndarray) -> np.ndarray:
    """Find the points around the one with the nearest k-th neighbour, by Manhattan distance in standardised units."""
    point_count = points.shape[1]
    distances = np.zeros((point_count, point_count), np.float32)
    standardised = np.empty(point_count, np.float32)
    for channel in range(len(points)):
        if mean_deviation[channel] > 0:
            for point in range(point_count):
                value = points[channel, point]
                standardised[point] = 0.0 if np.isnan(value) else (value - mean[channel]) / mean_deviation[channel]
            for point in range(point_count):
                distance_row = distances[point]
                coordinate = standardised[point]
                for other in range(point_count):
                    distance_row[other] += abs(standardised[other] - coordinate)

    neighbour_rank = min(point_count - 1, MIN_NEIGHBOURS + point_count // POINTS_PER_EXTRA_NEIGHBOUR)
    densest_point = 0
    min_radius = np.inf
    for point in range(point_count):
        radius = _select_order_statistic(distances[point], neighbour_rank, min_radius)
        if radius < min_radius:
            densest_point = point
            min_radius = radius
    return np.flatnonzero(distances[densest_point] <= CLUSTER_RADIUS_FACTOR * min_radius)


@njit(cache=True)
def _select_order_statistic(values: np.ndarray, rank: int, upper_bound: float) -> float:
    """Select the value of a rank, counted from zero, by partial insertion sort. The result is at most `upper_bound`."""
    smallest = np.full(rank + 1, upper_bound)
    for value in values:
        if value < smallest[rank]:
            index = rank
            while index > 0 and smallest[index - 1] > value:
                smallest[index] = smallest[index - 1]
                index -= 1
            smallest[index] = value
    return smallest[rank]


@njit(cache=True, error_model="numpy")
def _compute_trimmed_moments(
    values: np.ndarray, members: np.ndarray, midpoint: float, half_width: float
) -> _TrimmedMoments:
    """Compute the mean and the mean absolute deviation of the members within `half_width` of `midpoint`."""
    total = 0.0
    count = 0.0
    for index in members:
        if abs(values[index] - midpoint) <= half_width:
            total += values[index]
            count += 1
    mean = total / count
    absolute_sum = 0.0
    for index in members:
        if abs(values[index] - midpoint) <= half_width:
            absolute_sum += abs(values[index] - mean)
    return _TrimmedMoments(mean, absolute_sum / count)
