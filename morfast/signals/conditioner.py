"""Baseline removal and quality flags for channels of one rate, with the same result however the periods are split.

Nodes lie at fixed UTC times, half a hold time apart. Each node estimates a baseline from the three hold times around
it, and a sample's baseline is the linear blend of the estimates of the nodes before and after it. No result therefore
depends on data more than `TimeScales.margin_ns` away.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from morfast.periods import MINUTE, Period
from morfast.settings.conditioning import ConditioningSettings
from morfast.signals.baseline.bin_statistics import BinStatistic, BinStatistics, compute_bin_statistics
from morfast.signals.baseline.estimate import Baseline, estimate_baseline
from morfast.signals.baseline.traffic import NEIGHBOURHOOD_BINS
from morfast.signals.channel_statistics import ChannelStatistic, compute_channel_statistics
from morfast.signals.flags import Flag
from morfast.signals.quality import QualityInputs, flag_samples
from morfast.signals.samples import ChannelSeries, find_period_indices, reindex_channels
from morfast.signals.time_scales import NODE_HALF_WIDTH, TimeScales

CHUNK_SAMPLES = 24_000
"""The approximate number of samples of each channel that are binned at a time, which bounds the memory use."""
NODE_CACHE_COUNT = 4
"""Consecutive periods share the nodes around their boundary, so the latest few are cached."""
REZERO_MARGIN_NS = MINUTE
"""A stated time of re-zeroing is approximate, so the readings this close to it are flagged as a step."""
MIN_STEP_WEIGHT = 0.25
"""A bin is flagged as a step if the nodes that detect one have more than this weight in the blend."""

# numba has no bit operations for an IntFlag.
_GAP = int(Flag.GAP)
_STEP = int(Flag.STEP)


@dataclass(frozen=True)
class ConditionedSignal:
    """Conditioned channels at their logged rate.

    Attributes:
        time: Ascending timestamps in nanoseconds, shape (time,).
        step_ns: The nominal sampling step.
        channels: The channel names.
        values: The readings, shape (channel, time). NaN is missing or out of range.
        response: The readings minus the baseline, whether flagged or not, shape (channel, time).
        flags: The `Flag` bits of each sample, shape (channel, time).
    """

    time: np.ndarray
    step_ns: int
    channels: tuple[str, ...]
    values: np.ndarray
    response: np.ndarray
    flags: np.ndarray


class _NodeEstimate(NamedTuple):
    bins: BinStatistics
    baseline: np.ndarray  # (field of Baseline, channel, bin)
    channel_statistics: np.ndarray  # (ChannelStatistic, channel)


class _RangeCheckResult(NamedTuple):
    samples: ChannelSeries  # The samples that are out of range are NaN.
    logged_values: np.ndarray  # (channel, time)
    valid_ranges: np.ndarray  # (channel, 2)


class Conditioner:
    """Conditions any period of a record, and caches the work that neighbouring periods share.

    Args:
        read_samples: A function that returns the samples of a period.
        scales: The time scales for the record's sampling rate.
        settings: The baseline method, and the flags to ignore.
        get_valid_range: A function that returns the minimum and the maximum valid reading of a channel.
        rezero_times_ns: The times at which the logger was re-zeroed, across which the baseline is discontinuous.
    """

    def __init__(
        self,
        read_samples: Callable[[Period], ChannelSeries],
        scales: TimeScales,
        settings: ConditioningSettings,
        get_valid_range: Callable[[str], tuple[float, float]],
        rezero_times_ns: Sequence[int] = (),
    ) -> None:
        self._read_samples = read_samples
        self._scales = scales
        self._rezero_bins = np.array(rezero_times_ns, np.int64) // scales.bin_ns
        self._get_valid_range = cache(get_valid_range)
        self._removes_baseline = settings.baseline != "none"
        ignored_flags = {Flag[name.upper()] for name in settings.ignore}
        self._enabled_flags = sum(set(Flag) - ignored_flags)
        self._chunk_bins = max(1, min(CHUNK_SAMPLES * scales.step_ns // scales.bin_ns, scales.node_spacing_bins))
        # The cache holds the chunks of a few consecutive nodes, and the partial chunks at their ends.
        cached_bins = (2 * NODE_HALF_WIDTH + 2) * scales.node_spacing_bins
        self._get_chunk = lru_cache(cached_bins // self._chunk_bins + NODE_CACHE_COUNT)(self._compute_chunk)
        # At a slow rate the margins of the flags span several nodes, which the next period reads again.
        margin_node_count = 2 * scales.flag_margin_ns // (scales.node_spacing_bins * scales.bin_ns)
        self._get_node = lru_cache(NODE_CACHE_COUNT + margin_node_count)(self._estimate_node)

    def condition_period(self, period: Period) -> ConditionedSignal:
        """Remove the baseline from the samples in `period`, and flag their faults."""
        scales = self._scales
        samples, logged_values, valid_ranges = self._read_in_range(
            period.add_margins(scales.flag_margin_ns, scales.flag_margin_ns)
        )
        time = samples.time
        response = np.empty(samples.values.shape, np.float32)
        flags = np.zeros(samples.values.shape, np.uint8)

        # An interval runs from one node to the next.
        preceding_nodes = time // scales.bin_ns // scales.node_spacing_bins
        nodes, interval_starts, intervals = np.unique(preceding_nodes, return_index=True, return_inverse=True)
        statistics = np.empty((len(nodes), len(ChannelStatistic), len(samples.channels)))
        bins = []
        for interval, (start, stop) in enumerate(pairwise([*interval_starts, len(time)])):
            node = int(nodes[interval])
            self._remove_baseline(node, samples, slice(start, stop), response, flags)
            estimate = self._get_node(node)
            bins.append(estimate.bins)
            statistics[interval] = reindex_channels(
                estimate.channel_statistics.T, estimate.bins.channels, samples.channels
            ).T

        inputs = QualityInputs(samples, logged_values, valid_ranges, intervals, statistics, bins, scales)
        flag_samples(inputs, response, flags)
        flags &= self._enabled_flags
        indices = find_period_indices(time, period)
        return ConditionedSignal(
            time=time[indices],
            step_ns=scales.step_ns,
            channels=samples.channels,
            values=np.ascontiguousarray(samples.values[:, indices]),
            response=np.ascontiguousarray(response[:, indices]),
            flags=np.ascontiguousarray(flags[:, indices]),
        )

    def _read_in_range(self, period: Period) -> _RangeCheckResult:
        samples = self._read_samples(period)
        bounds = np.reshape([self._get_valid_range(name) for name in samples.channels], (-1, 2))
        is_out_of_range = (samples.values < bounds[:, :1]) | (samples.values > bounds[:, 1:])
        values = np.where(is_out_of_range, np.nan, samples.values) if is_out_of_range.any() else samples.values
        in_range = ChannelSeries(samples.time, samples.channels, np.ascontiguousarray(values))
        return _RangeCheckResult(in_range, samples.values, bounds)

    def _remove_baseline(
        self, node: int, samples: ChannelSeries, indices: slice, response: np.ndarray, flags: np.ndarray
    ) -> None:
        """Fill `response` and `flags` at `indices`, which are the samples between `node` and the next node."""
        scales = self._scales
        first_bin = node * scales.node_spacing_bins
        baselines = []
        for estimate in (self._get_node(node), self._get_node(node + 1)):
            between_nodes = estimate.bins.find_bins(first_bin, first_bin + scales.node_spacing_bins)
            baselines.append(
                reindex_channels(estimate.baseline[:, :, between_nodes], estimate.bins.channels, samples.channels)
            )
        # Both nodes hold the same bins in this interval, so either gives their times.
        bins = estimate.bins.slice_bins(between_nodes)
        earlier, later = baselines
        later_weight = (bins.index - first_bin + 0.5) / scales.node_spacing_bins
        level, slope, step_weight = earlier + later_weight * (later - earlier)

        bin_numbers, offset_ns = np.divmod(samples.time[indices], scales.bin_ns)
        bin_indices = np.searchsorted(bins.index, bin_numbers)
        offset_bins = offset_ns / scales.bin_ns - bins.mean_time[bin_indices]
        _subtract_baseline(
            samples.values, indices.start, bin_indices, offset_bins, level, slope, step_weight, response, flags
        )

    def _estimate_node(self, node: int) -> _NodeEstimate:
        spacing_bins = self._scales.node_spacing_bins
        first_bin = (node - NODE_HALF_WIDTH) * spacing_bins
        stop_bin = (node + NODE_HALF_WIDTH) * spacing_bins
        bins = self._load_bins(first_bin, stop_bin)
        baseline = np.zeros((len(Baseline._fields), len(bins.channels), len(bins.index)))
        if not bins.channels:
            return _NodeEstimate(bins, baseline, np.empty((len(ChannelStatistic), 0)))
        statistics = compute_channel_statistics(bins)
        if not self._removes_baseline:
            return _NodeEstimate(bins, baseline, statistics)

        # A noisy channel that is constant throughout a bin is stuck, so that bin gives no rest level.
        is_noisy = statistics[ChannelStatistic.IS_NOISY] > 0
        is_stuck = (bins.values[BinStatistic.CHANGE_FRACTION] == 0) & is_noisy[:, None]
        bins.values[BinStatistic.REST_LEVEL][is_stuck] = np.nan

        # The level may change during a long gap, so each segment between such gaps has a separate baseline.
        follows_gap = np.diff(bins.index, prepend=first_bin - 1) > NEIGHBOURHOOD_BINS
        is_step = np.zeros(len(bins.index), bool)
        for rezero_bin in self._rezero_bins[(self._rezero_bins >= first_bin) & (self._rezero_bins < stop_bin)]:
            uncertain = self._find_uncertain_bins(bins, rezero_bin)
            is_step[uncertain] = True
            follows_gap[uncertain.start : uncertain.start + 1] = True
            follows_gap[uncertain.stop : uncertain.stop + 1] = True
        for start, stop in pairwise(sorted({0, *np.flatnonzero(follows_gap), len(bins.index)})):
            segment = bins.slice_bins(slice(start, stop))
            if segment.channels:
                estimate = estimate_baseline(segment, 2 * spacing_bins, starts_record=bool(follows_gap[start]))
                baseline[:, :, start:stop] = reindex_channels(np.array(estimate), segment.channels, bins.channels)
        baseline[Baseline._fields.index("is_step"), :, is_step] = 1
        return _NodeEstimate(bins, baseline, statistics)

    def _find_uncertain_bins(self, bins: BinStatistics, rezero_bin: int) -> slice:
        """Find the bins that may lie on either side of a re-zeroing. There are none if it followed a gap."""
        if rezero_bin - 1 not in bins.index:
            return bins.find_bins(rezero_bin, rezero_bin)
        margin_bins = REZERO_MARGIN_NS // self._scales.bin_ns
        return bins.find_bins(rezero_bin - margin_bins, rezero_bin + margin_bins + 1)

    def _load_bins(self, first_bin: int, stop_bin: int) -> BinStatistics:
        """Return a copy of the bins numbered from `first_bin` up to, but not including, `stop_bin`."""
        chunk_numbers = range(first_bin // self._chunk_bins, (stop_bin - 1) // self._chunk_bins + 1)
        chunks = [self._get_chunk(number) for number in chunk_numbers]
        bins = BinStatistics.concatenate([chunk for chunk in chunks if chunk is not None])
        return bins.slice_bins(bins.find_bins(first_bin, stop_bin))

    def _compute_chunk(self, number: int) -> BinStatistics | None:
        chunk_ns = self._chunk_bins * self._scales.bin_ns
        samples = self._read_in_range(Period(number * chunk_ns, (number + 1) * chunk_ns)).samples
        if not len(samples.time):
            return None
        return compute_bin_statistics(samples, self._scales.bin_ns, self._scales.step_ns)


@njit(cache=True)
def _subtract_baseline(
    values: np.ndarray,
    start: int,
    bin_indices: np.ndarray,
    offset_bins: np.ndarray,
    level: np.ndarray,
    slope: np.ndarray,
    step_weight: np.ndarray,
    response: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Subtract a baseline that is linear in each bin from the samples from `start` on, and flag gaps and steps."""
    for channel in range(len(values)):
        channel_values = values[channel, start:]
        channel_response = response[channel, start:]
        channel_flags = flags[channel, start:]
        for sample in range(len(bin_indices)):
            index = bin_indices[sample]
            value = channel_values[sample]
            channel_response[sample] = value - level[channel, index] - slope[channel, index] * offset_bins[sample]
            if np.isnan(value):
                channel_flags[sample] = _GAP
            elif step_weight[channel, index] > MIN_STEP_WEIGHT:
                channel_flags[sample] = _STEP
