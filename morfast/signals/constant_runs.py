"""Detection of flat lines and of clipping, from the runs of equal values in one channel.

The checks skip missing samples. `valid` holds the indices of the channel's other samples, and a position is an index
into `valid`.
"""

import numpy as np
from numba import njit

from morfast.signals.channel_statistics import ChannelStatistic
from morfast.signals.flags import Flag

MIN_PLATEAU_SAMPLES = 3
"""Two equal samples can straddle a genuine peak, so a shorter run needs further evidence of clipping."""
LONG_PLATEAU_SAMPLES = 6
"""A noisy channel does not repeat its extreme this often by chance, however slowly it approaches it."""
SLOPE_SAMPLES = 2
"""The slope into and out of a plateau is measured over this many samples, as the nearest may be close to the limit."""
MIN_PLATEAU_RISE = 8
"""In units of the resolution. Quantisation alone flattens a peak that the signal approaches more slowly."""
MIN_PAIR_RISE = 500
"""In units of the resolution. Two samples of so steep a peak are equal by chance in less than 1% of peaks."""
MIN_LOADED_AMPLITUDE = 2.0
"""In units of the channel's median jump. Noise does not give a larger response."""
MIN_APPROACH_FRACTION = 0.5
"""A load reaches a long plateau through this fraction of it, whereas a broken cable jumps there from rest."""

# numba has no bit operations for an IntFlag.
_FLAT = int(Flag.FLAT)
_CLIPPED = int(Flag.CLIPPED)


@njit(cache=True, error_model="numpy")
def flag_constant_runs(
    time: np.ndarray,
    values: np.ndarray,
    response: np.ndarray,
    valid: np.ndarray,
    statistics: np.ndarray,
    intervals: np.ndarray,
    fault_duration_ns: int,
    flags: np.ndarray,
) -> None:
    """Flag one channel's long runs of equal values as flat lines, and its runs at a saturation level as clipped.

    Args:
        time: Ascending timestamps in nanoseconds, shape (time,).
        values: The readings, shape (time,).
        response: The readings minus the baseline, shape (time,).
        valid: The indices of the samples that are not missing.
        statistics: The channel's statistics in consecutive intervals, shape (interval, ChannelStatistic).
        intervals: Each sample's index into `statistics`, shape (time,).
        fault_duration_ns: The minimum duration of a flat line.
        flags: The flags, shape (time,), which are updated in place.
    """
    minima = statistics[:, ChannelStatistic.MINIMUM.value]
    maxima = statistics[:, ChannelStatistic.MAXIMUM.value]
    start = 0
    for stop in range(1, len(valid) + 1):
        first = valid[start]
        last = valid[stop - 1]
        value = values[first]
        if stop < len(valid) and values[valid[stop]] == value and time[valid[stop]] - time[last] < fault_duration_ns:
            continue
        is_long = time[last] - time[first] >= fault_duration_ns
        if is_long:
            # A channel with a coarse resolution repeats its value at rest, which is not a fault.
            for sample in valid[start:stop]:
                is_noisy = statistics[intervals[sample], ChannelStatistic.IS_NOISY.value]
                is_constant = statistics[intervals[sample], ChannelStatistic.IS_CONSTANT.value]
                if is_noisy or is_constant:
                    flags[sample] |= _FLAT

        interval = intervals[first]
        if (value == minima[interval] or value == maxima[interval]) and start >= SLOPE_SAMPLES:
            run_statistics = statistics[interval]
            if is_long:
                is_clipped = _is_reached_by_load(time, response, valid, start, run_statistics, fault_duration_ns)
            else:
                is_clipped = _is_clipped(time, values, response, valid, start, stop, run_statistics, fault_duration_ns)
            if is_clipped:
                # Later samples lie too far from the start of the run for it to be within every window's margin.
                for sample in valid[start:stop]:
                    if time[sample] - time[first] < fault_duration_ns:
                        flags[sample] |= _CLIPPED
        start = stop


@njit(cache=True, error_model="numpy")
def _is_reached_by_load(
    time: np.ndarray, response: np.ndarray, valid: np.ndarray, start: int, statistics: np.ndarray, max_gap_ns: int
) -> bool:
    """Return whether a noisy channel rose gradually to the flat line that begins at position `start`."""
    first = valid[start]
    previous = valid[start - 1]
    return (
        statistics[ChannelStatistic.IS_NOISY.value] != 0
        and time[first] - time[valid[start - SLOPE_SAMPLES]] < max_gap_ns
        and abs(response[first]) > MIN_LOADED_AMPLITUDE * statistics[ChannelStatistic.MEDIAN_JUMP.value]
        and response[previous] / response[first] > MIN_APPROACH_FRACTION
    )


@njit(cache=True)
def _is_clipped(
    time: np.ndarray,
    values: np.ndarray,
    response: np.ndarray,
    valid: np.ndarray,
    start: int,
    stop: int,
    statistics: np.ndarray,
    fault_duration_ns: int,
) -> bool:
    """Return whether the run at positions `start` to `stop`, which is at the channel's extreme, is saturation."""
    if stop + SLOPE_SAMPLES > len(valid):
        return False
    first = valid[start]
    before = valid[start - SLOPE_SAMPLES]
    after = valid[stop - 1 + SLOPE_SAMPLES]
    if time[after] - time[before] >= 2 * fault_duration_ns:
        return False

    value = values[first]
    sample_count = stop - start
    rise = min(abs(value - values[before]), abs(value - values[after]))
    resolution = statistics[ChannelStatistic.RESOLUTION.value]
    is_plateau = (
        sample_count >= MIN_PLATEAU_SAMPLES and rise > MIN_PLATEAU_RISE * resolution and abs(response[first]) > rise / 2
    )
    is_rail = value in (statistics[ChannelStatistic.LOWER_RAIL.value], statistics[ChannelStatistic.UPPER_RAIL.value])
    if not statistics[ChannelStatistic.IS_NOISY.value]:
        # A load that stands still gives a plateau on a channel without noise.
        return is_plateau and is_rail
    is_loaded = abs(response[first]) > MIN_LOADED_AMPLITUDE * statistics[ChannelStatistic.MEDIAN_JUMP.value]
    is_steep_pair = sample_count > 1 and rise > MIN_PAIR_RISE * resolution
    return is_plateau or (is_loaded and (is_rail or is_steep_pair or sample_count >= LONG_PLATEAU_SAMPLES))
