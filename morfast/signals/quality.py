"""The quality checks of conditioning, relative to each channel's statistics in the surrounding hours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morfast.signals.baseline.bin_statistics import BinStatistics
from morfast.signals.constant_runs import flag_constant_runs
from morfast.signals.excursions import find_excursions
from morfast.signals.flags import Flag
from morfast.signals.range_violations import flag_range_violations
from morfast.signals.samples import ChannelSeries
from morfast.signals.spikes import classify_excursions
from morfast.signals.time_scales import TimeScales


@dataclass(frozen=True)
class QualityInputs:
    """The samples to check, with the statistics of the consecutive intervals that they lie in.

    Attributes:
        samples: The readings, in which those outside the valid range are NaN.
        logged_values: The readings before the range check, shape (channel, time).
        valid_ranges: The minimum and the maximum valid reading, shape (channel, 2).
        intervals: Each sample's index into `statistics` and `bins`, shape (time,).
        statistics: The channel statistics around each interval, shape (interval, ChannelStatistic, channel).
        bins: The bins around each interval.
        scales: The time scales for the sampling rate.
    """

    samples: ChannelSeries
    logged_values: np.ndarray
    valid_ranges: np.ndarray
    intervals: np.ndarray
    statistics: np.ndarray
    bins: Sequence[BinStatistics]
    scales: TimeScales


def flag_samples(inputs: QualityInputs, response: np.ndarray, flags: np.ndarray) -> None:
    """Set the RANGE, FLAT, CLIPPED and SPIKE flags.

    Args:
        inputs: The samples and their statistics.
        response: The readings minus the baseline, shape (channel, time), NaN where `inputs.samples` is. It is updated
            in place at the samples that are out of range, as `flag_range_violations` describes.
        flags: The flags, shape (channel, time), which are updated in place.
    """
    time = inputs.samples.time
    values = inputs.samples.values
    duration_ns = inputs.scales.fault_duration_ns
    for channel in range(len(values)):
        valid = np.flatnonzero(~np.isnan(response[channel]))
        statistics = np.ascontiguousarray(inputs.statistics[:, :, channel])
        flag_constant_runs(
            time, values[channel], response[channel], valid, statistics, inputs.intervals, duration_ns, flags[channel]
        )
    _flag_spikes(inputs, response, flags)

    # This comes last, because it gives a response to samples that the other checks must skip.
    is_out_of_range = np.isnan(values) & ~np.isnan(inputs.logged_values)
    for channel in np.flatnonzero(is_out_of_range.any(axis=1)).tolist():
        flag_range_violations(
            time,
            inputs.logged_values[channel],
            is_out_of_range[channel],
            inputs.valid_ranges[channel],
            inputs.statistics[:, :, channel],
            inputs.intervals,
            duration_ns,
            response[channel],
            flags[channel],
        )


def _flag_spikes(inputs: QualityInputs, response: np.ndarray, flags: np.ndarray) -> None:
    samples = inputs.samples
    excursions = find_excursions(
        samples.time, response, inputs.statistics, inputs.intervals, inputs.scales.fault_duration_ns
    )
    excursion_intervals = inputs.intervals[excursions["first"]]
    for interval in np.unique(excursion_intervals):
        selected = excursions[excursion_intervals == interval]
        is_spike = classify_excursions(
            selected,
            ChannelSeries(samples.time, samples.channels, response),
            inputs.statistics[interval],
            inputs.bins[interval],
            inputs.scales.step_ns,
        )
        for channel, first, last in selected[["channel", "first", "last"]][is_spike].tolist():
            run_flags = flags[channel, first : last + 1]
            is_valid = ~np.isnan(response[channel, first : last + 1])
            # A spike that reaches the end of the logger's range is no lower bound of a load.
            run_flags[is_valid] = run_flags[is_valid] & np.uint8(~Flag.CLIPPED) | np.uint8(Flag.SPIKE)
