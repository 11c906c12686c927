"""Classification of the samples outside a channel's valid range as saturation by a load, or as a logger's error."""

import numpy as np

from morfast.signals.channel_mapping import MAX_VALID_MAGNITUDE
from morfast.signals.channel_statistics import ChannelStatistic
from morfast.signals.constant_runs import MIN_LOADED_AMPLITUDE
from morfast.signals.flags import Flag

EXTRAPOLATION_STEPS = 2
"""The slope beside a run of invalid samples is extrapolated over this many samples."""
MIN_APPROACH_FRACTION = 0.8
"""The extrapolated response must reach this fraction of a level for the run to be saturation at that level."""
MAX_OVERSHOOT_FACTOR = 2.0
"""A response within this factor of the end of the range is a reading, whereas an error code lies far beyond it."""


def flag_range_violations(
    time: np.ndarray,
    values: np.ndarray,
    is_out_of_range: np.ndarray,
    valid_range: np.ndarray,
    statistics: np.ndarray,
    intervals: np.ndarray,
    max_distance_ns: int,
    response: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Flag one channel's samples that are out of range, and flag those that a load explains as clipped too.

    Args:
        time: Ascending timestamps in nanoseconds, shape (time,).
        values: The readings as logged, shape (time,).
        is_out_of_range: Whether each reading is outside `valid_range`, shape (time,).
        valid_range: The minimum and the maximum valid reading.
        statistics: The channel's statistics in consecutive intervals, shape (interval, ChannelStatistic).
        intervals: Each sample's index into `statistics`, shape (time,).
        max_distance_ns: The largest distance from a sample at which a valid sample still gives its baseline.
        response: The readings minus the baseline, shape (time,). It is updated in place: a clipped sample gets the
            level that it is known to exceed, and any other gets its logged response unless that is an overflow.
        flags: The flags, shape (time,), which are updated in place.
    """
    flags[is_out_of_range] = Flag.RANGE
    valid = np.flatnonzero(~np.isnan(response))
    if not len(valid):
        return
    samples = np.flatnonzero(is_out_of_range)
    # The rows hold the two valid samples before each sample and the two after it.
    positions = np.searchsorted(valid, samples) + np.array([[-2], [-1], [0], [1]])
    neighbours = valid[positions.clip(0, len(valid) - 1)]
    is_near = (positions >= 0) & (positions < len(valid)) & (abs(time[neighbours] - time[samples]) < max_distance_ns)
    neighbour_response = np.where(is_near, response[neighbours], np.nan)
    neighbour_baseline = values[neighbours] - neighbour_response
    baseline = np.where(is_near[1], neighbour_baseline[1], neighbour_baseline[2])

    # From here on, a response is positive towards the end of the range that the sample has passed.
    is_above = values[samples] > valid_range[1]
    sign = np.where(is_above, 1.0, -1.0)
    second_before, before, after, second_after = sign * neighbour_response
    approach = np.fmax(_extrapolate_rise(before, second_before), _extrapolate_rise(after, second_after))
    sample_statistics = statistics[intervals[samples]].T
    extreme = np.where(
        is_above, sample_statistics[ChannelStatistic.MAXIMUM], sample_statistics[ChannelStatistic.MINIMUM]
    )
    extreme_level = sign * (extreme - baseline)
    range_level = sign * (np.where(is_above, valid_range[1], valid_range[0]) - baseline)
    is_reading = abs(values[samples]) < MAX_VALID_MAGNITUDE
    logged_level = np.where(is_reading, sign * (values[samples] - baseline), np.nan)

    reaches_range = (approach > MIN_APPROACH_FRACTION * range_level) | (
        logged_level < MAX_OVERSHOOT_FACTOR * range_level
    )
    # A logger that writes an error code on overflow saturates at an unknown level, above every valid reading.
    level = np.where(reaches_range, range_level, extreme_level)
    is_loaded = level > MIN_LOADED_AMPLITUDE * sample_statistics[ChannelStatistic.MEDIAN_JUMP]
    is_clipped = is_loaded & (reaches_range | (approach > MIN_APPROACH_FRACTION * extreme_level))
    response[samples] = sign * np.where(is_clipped, level, logged_level)
    flags[samples[is_clipped]] = Flag.RANGE | Flag.CLIPPED


def _extrapolate_rise(nearest: np.ndarray, second_nearest: np.ndarray) -> np.ndarray:
    return nearest + EXTRAPOLATION_STEPS * np.fmax(nearest - second_nearest, 0)
