"""Detection of excursions: runs of samples that leave a channel's level with a jump, and return with another.

The search skips missing samples. `valid` holds the indices of a channel's other samples, and a position is an index
into `valid`. The amplitude of an excursion is its first jump over the channel's median jump.
"""

import numpy as np
from numba import njit

from morfast.signals.channel_statistics import ChannelStatistic

MIN_AMPLITUDE = 4.0
"""Noise and traffic explain a smaller excursion."""
LARGE_AMPLITUDE = 30.0
"""A larger excursion needs witnesses, however many samples it lasts."""
RETURN_FRACTION = 0.25
"""An excursion has ended when no more than this fraction of its first jump remains."""
MIN_RETURN_JUMP_FRACTION = 0.7
"""A spike ends with a jump of at least this fraction of its height, whereas a load decays over several samples."""
MAX_DECAYING_AMPLITUDE = 1000.0
"""A larger excursion needs witnesses even if it decays gradually, as when something passes through a laser's beam."""
RINGING_WINDOW_SAMPLES = 3
"""The number of samples on each side of an excursion that are checked for the ringing that an impact causes."""
MIN_RINGING_FRACTION = 0.25
"""A neighbouring difference above this fraction of the first jump is ringing and not noise."""

EXCURSION_DTYPE = np.dtype(
    [
        ("channel", np.int64),
        ("first", np.int64),
        ("last", np.int64),
        ("sample_count", np.int64),
        ("amplitude", np.float64),
        ("exceeds_traffic", np.bool_),
        ("is_ringing", np.bool_),
    ]
)
"""An excursion. `first` and `last` are sample indices, and `sample_count` omits the missing samples between them."""


def find_excursions(
    time: np.ndarray, response: np.ndarray, statistics: np.ndarray, intervals: np.ndarray, max_duration_ns: int
) -> np.ndarray:
    """Find the excursions that are large, or that exceed the jumps of heavy traffic.

    Args:
        time: Ascending timestamps in nanoseconds, shape (time,).
        response: The readings minus the baseline, shape (channel, time). NaN is a missing sample.
        statistics: The channel statistics of consecutive intervals, shape (interval, ChannelStatistic, channel).
        intervals: Each sample's index into `statistics`, shape (time,).
        max_duration_ns: The maximum duration of an excursion.

    Returns:
        The excursions, of type `EXCURSION_DTYPE`.
    """
    return np.array(_list_excursions(time, response, statistics, intervals, max_duration_ns), EXCURSION_DTYPE)


@njit(cache=True, error_model="numpy")
def _list_excursions(
    time: np.ndarray, responses: np.ndarray, statistics: np.ndarray, intervals: np.ndarray, max_duration_ns: int
) -> list[tuple[int, int, int, int, float, bool, bool]]:
    excursions = []
    index_buffer = np.empty(len(time), np.int64)
    for channel in range(len(responses)):
        response = responses[channel]
        valid_count = 0
        for sample in range(len(time)):
            index_buffer[valid_count] = sample
            valid_count += not np.isnan(response[sample])
        valid = index_buffer[:valid_count]
        for start in range(len(valid)):
            first = valid[start]
            has_predecessor = start > 0 and time[first] - time[valid[start - 1]] < max_duration_ns
            level = response[valid[start - 1]] if has_predecessor else 0.0
            jump = abs(response[first] - level)
            amplitude = jump / statistics[intervals[first], ChannelStatistic.MEDIAN_JUMP.value, channel]
            leaves_baseline = abs(response[first]) > abs(level) + jump / 2
            if not (amplitude > MIN_AMPLITUDE and leaves_baseline):
                continue
            busy_jump = statistics[intervals[first], ChannelStatistic.BUSY_JUMP.value, channel]
            exceeds_traffic = jump > MIN_AMPLITUDE * busy_jump
            if not (exceeds_traffic or amplitude > LARGE_AMPLITUDE):
                continue
            stop = _find_return(time, response, valid, start, level, amplitude, max_duration_ns)
            if stop > start:
                is_ringing = _is_ringing(time, response, valid, start, stop, jump, max_duration_ns)
                last = valid[stop - 1]
                excursions.append((channel, first, last, stop - start, amplitude, exceeds_traffic, is_ringing))
    return excursions


@njit(cache=True)
def _find_return(
    time: np.ndarray,
    response: np.ndarray,
    valid: np.ndarray,
    start: int,
    level: float,
    amplitude: float,
    max_duration_ns: int,
) -> int:
    """Find the position at which the response is back at `level`. It is `start` if that rules out a spike."""
    jump = abs(response[valid[start]] - level)
    deadline_ns = time[valid[start]] + max_duration_ns
    stop = start + 1
    while stop < len(valid) and time[valid[stop]] < deadline_ns:
        if abs(response[valid[stop]] - level) <= RETURN_FRACTION * jump:
            height = max(jump, abs(response[valid[(start + stop) // 2]] - level))
            return_jump = abs(response[valid[stop - 1]] - response[valid[stop]])
            is_abrupt = return_jump >= MIN_RETURN_JUMP_FRACTION * height
            return stop if is_abrupt or amplitude > MAX_DECAYING_AMPLITUDE else start
        stop += 1
    # With no return to observe, only a single large sample before a gap or the end can be a spike.
    return stop if stop == start + 1 and amplitude >= LARGE_AMPLITUDE else start


@njit(cache=True)
def _is_ringing(
    time: np.ndarray, response: np.ndarray, valid: np.ndarray, start: int, stop: int, jump: float, max_distance_ns: int
) -> bool:
    """Return whether the signal oscillates on either side of the excursion at positions `start` to `stop`."""
    for position in range(max(start - RINGING_WINDOW_SAMPLES, 0), min(stop + RINGING_WINDOW_SAMPLES, len(valid) - 1)):
        sample = valid[position]
        next_sample = valid[position + 1]
        is_outside = position < start - 1 or position >= stop
        is_near = abs(time[next_sample] - time[valid[start]]) < max_distance_ns
        if is_outside and is_near and abs(response[next_sample] - response[sample]) > MIN_RINGING_FRACTION * jump:
            return True
    return False
