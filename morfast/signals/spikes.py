"""Classification of excursions as electrical spikes or as loads.

A load that crosses a span between two samples looks like a spike on each gauge. It differs in its witnesses: the
gauges that respond together with that gauge in the surrounding hours, which on a viaduct are those of the same span.
"""

from typing import NamedTuple

import numpy as np

from morfast.periods import SECOND, Period
from morfast.signals.baseline.bin_statistics import BinStatistic, BinStatistics
from morfast.signals.channel_statistics import ChannelStatistic
from morfast.signals.excursions import LARGE_AMPLITUDE
from morfast.signals.load_patterns import (
    MAX_IMPULSE_MISFIT,
    MAX_LOAD_MISFIT,
    compute_correlation,
    compute_pattern_misfit,
    is_common_mode,
)
from morfast.signals.samples import ChannelSeries, reindex_channels

EXTREME_AMPLITUDE = 1e4
"""No load explains a larger excursion, even if it is on all channels."""
MIN_LOAD_DURATION_NS = SECOND // 4
"""No load arrives and leaves in less time."""
MAX_BRIEF_SPIKE_SAMPLES = 3
"""At a high rate, an excursion of more samples may be a vibration, however brief it is."""
MAX_ISOLATED_SPIKE_SAMPLES = 2
"""An excursion of more samples may be a local load, even if no other channel responds."""
MIN_WITNESS_CORRELATION = 0.5
"""Two gauges with a correlation of larger magnitude respond together."""
CLOSEST_WITNESS_RATIO = 0.75
"""A witness also has this fraction of the gauge's highest correlation, so that faults on all channels add none."""
MAX_LOCAL_SLEW_RATE = 5000.0
"""In median jumps a second. A faster rise on a minority of the channels is a fault of their shared cable or fibre."""
QUIET_BIN_QUANTILE = 0.1
MAX_BIN_POWER_RATIO = 300
"""No bin counts for more than this many quiet ones, so that a few faults do not dominate the correlation."""
MIN_LOADED_RANGE = 3.0
"""In median jumps. The range of a bin of noise is about one."""
MIN_ABRUPT_JUMP_FRACTION = 0.8
"""A bin is abrupt if one jump covers more than this fraction of its range."""
TRANSIT_NS = 10 * SECOND
"""A vehicle that crosses one gauge's span reaches another instrumented span within this time."""
MIN_TRANSIT_AMPLITUDE_RATIO = 1 / 8
"""The amplitude that such a vehicle causes on the other span is at least this fraction of that on the first."""


class _LoadBins(NamedTuple):
    is_included: np.ndarray  # (bin,)
    are_gradual: bool  # Whether most loads last several samples.


def classify_excursions(
    excursions: np.ndarray, response: ChannelSeries, statistics: np.ndarray, bins: BinStatistics, step_ns: int
) -> np.ndarray:
    """Decide which excursions no load explains.

    Args:
        excursions: Excursions in one interval, of type `EXCURSION_DTYPE`.
        response: The readings minus the baseline.
        statistics: The channel statistics around the interval, shape (ChannelStatistic, channel).
        bins: The bins around the interval.
        step_ns: The nominal sampling step.

    Returns:
        Whether each excursion is a spike, shape (excursion,).
    """
    median_jumps = statistics[ChannelStatistic.MEDIAN_JUMP]
    loads = _select_load_bins(bins, response.channels, median_jumps)
    second_moment = _estimate_second_moment(bins, loads.is_included, response.channels, median_jumps)
    amplitude = excursions["amplitude"]
    sample_count = excursions["sample_count"]
    frames = response.values[:, excursions["first"]].T
    amplitudes = frames / median_jumps
    is_other = ~np.isnan(amplitudes)
    is_other[np.arange(len(excursions)), excursions["channel"]] = False
    has_others = is_other.any(axis=1)
    is_confirmed = _confirm_excursions(excursions, response, is_other, second_moment, median_jumps, step_ns)

    is_abrupt = ~excursions["is_ringing"]
    is_unconfirmed = np.where(has_others, ~is_confirmed, is_abrupt & (sample_count == 1))
    is_brief = (sample_count <= MAX_BRIEF_SPIKE_SAMPLES) & ((sample_count + 1) * step_ns <= MIN_LOAD_DURATION_NS)
    is_isolated = has_others & ~is_confirmed & ~(is_other & _is_proportionate(amplitudes, amplitude)).any(axis=1)
    max_misfit = MAX_IMPULSE_MISFIT if loads.are_gradual else MAX_LOAD_MISFIT
    is_unlike_load = is_common_mode(frames) | (compute_pattern_misfit(amplitudes, second_moment) > max_misfit)
    is_short = sample_count <= MAX_ISOLATED_SPIKE_SAMPLES
    return (
        (amplitude > EXTREME_AMPLITUDE)
        | ((amplitude > LARGE_AMPLITUDE) & is_unconfirmed)
        | (excursions["exceeds_traffic"] & is_abrupt & (is_brief | (is_short & (is_isolated | is_unlike_load))))
    )


def _confirm_excursions(
    excursions: np.ndarray,
    response: ChannelSeries,
    is_other: np.ndarray,
    second_moment: np.ndarray,
    median_jumps: np.ndarray,
    step_ns: int,
) -> np.ndarray:
    """Return whether other channels jump with each excursion. `is_other` marks those that have a reading then."""
    first = excursions["first"]
    previous = np.maximum(first - 1, 0)
    has_previous = (first > 0) & (response.time[first] - response.time[previous] < 2 * step_ns)
    # Under a standing load every channel has a response, so only a change confirms an excursion.
    previous_frames = np.nan_to_num(response.values[:, previous] * has_previous)
    jumps = (response.values[:, first] - previous_frames).T / median_jumps
    is_responding = _is_proportionate(jumps, excursions["amplitude"])

    correlation = np.abs(compute_correlation(second_moment))[excursions["channel"]] * is_other
    min_correlation = np.maximum(MIN_WITNESS_CORRELATION, CLOSEST_WITNESS_RATIO * correlation.max(axis=1))
    is_witness = correlation > min_correlation[:, None]
    may_be_local = np.fmax.reduce(np.abs(jumps), axis=1) * SECOND / step_ns < MAX_LOCAL_SLEW_RATE
    is_confirmed = _is_majority(is_responding, is_other) | (may_be_local & _is_majority(is_responding, is_witness))
    for index in np.flatnonzero(may_be_local & ~is_witness.any(axis=1) & ~is_confirmed):
        is_confirmed[index] = _has_transit(excursions[index], response, median_jumps)
    return is_confirmed


def _is_proportionate(amplitudes: np.ndarray, excursion_amplitudes: np.ndarray) -> np.ndarray:
    """Return whether each channel moves by more than its noise, and as a load of that amplitude would move it."""
    return np.abs(amplitudes) > np.maximum(1, excursion_amplitudes / LARGE_AMPLITUDE)[:, None]


def _estimate_second_moment(
    bins: BinStatistics, is_included: np.ndarray, channels: tuple[str, ...], median_jumps: np.ndarray
) -> np.ndarray:
    """Estimate the mean products of the channels' amplitudes, up to a factor, shape (channel, channel)."""
    amplitudes = reindex_channels(bins.points, bins.channels, channels, 0) / median_jumps[:, None]
    amplitudes = np.nan_to_num(amplitudes, copy=False, posinf=0, neginf=0)
    power = np.einsum("pcb,pcb->b", amplitudes, amplitudes)
    max_power = MAX_BIN_POWER_RATIO * np.quantile(power, QUIET_BIN_QUANTILE) or 1.0
    amplitudes *= is_included / np.sqrt(np.maximum(power, max_power))
    return np.tensordot(amplitudes, amplitudes, axes=((0, 2), (0, 2)))


def _select_load_bins(bins: BinStatistics, channels: tuple[str, ...], median_jumps: np.ndarray) -> _LoadBins:
    """Leave out the bins that may hold a spike, since spikes would otherwise confirm each other."""
    values = reindex_channels(bins.values, bins.channels, channels)
    ranges = np.nan_to_num((values[BinStatistic.MAXIMUM] - values[BinStatistic.MINIMUM]) / median_jumps[:, None])
    largest_range = ranges.max(axis=0)
    largest_jump = np.fmax.reduce(values[BinStatistic.JUMP] / median_jumps[:, None], initial=0)
    is_loaded = largest_range > MIN_LOADED_RANGE
    is_abrupt = is_loaded & (largest_jump > MIN_ABRUPT_JUMP_FRACTION * largest_range)
    are_gradual = bool(2 * is_abrupt.sum() < is_loaded.sum())
    is_on_one_channel = (ranges > MIN_TRANSIT_AMPLITUDE_RATIO * largest_range).sum(axis=0) == 1
    is_suspect = is_abrupt & (are_gradual | is_on_one_channel | is_common_mode(values[BinStatistic.JUMP].T))
    return _LoadBins(~is_suspect, are_gradual)


def _is_majority(is_responding: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """Return whether at least half of the member channels respond, and at least one, in each row."""
    return 2 * (is_responding & is_member).sum(axis=1) >= np.maximum(is_member.sum(axis=1), 1)


def _has_transit(excursion: np.void, response: ChannelSeries, median_jumps: np.ndarray) -> bool:
    """Return whether any other channel has a comparable response at about the time of an excursion."""
    time_ns = int(response.time[excursion["first"]])
    nearby = response.slice_period(Period(time_ns - TRANSIT_NS, time_ns + TRANSIT_NS + 1))
    amplitudes = (np.fmax.reduce(nearby.values, axis=1) - np.fmin.reduce(nearby.values, axis=1)) / median_jumps
    amplitudes[excursion["channel"]] = 0
    return bool((amplitudes > max(MIN_LOADED_RANGE, MIN_TRANSIT_AMPLITUDE_RATIO * excursion["amplitude"])).any())
