"""Resampling of channels with different rates and clocks onto one axis of frames.

Logged rows become frames unchanged wherever that is possible. Faster channels are low-pass filtered to prevent
aliasing, and channels of a similar rate are interpolated linearly. A much slower channel is sampled only at the frames
nearest its samples, because interpolation would imply that no load occurred between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from morfast.periods import SECOND, Period
from morfast.signals.conditioner import ConditionedSignal
from morfast.signals.flags import Flag
from morfast.signals.samples import find_period_indices, reindex_channels

FILTER_HALF_WIDTH = 8
"""The half-width of the anti-aliasing filter, in frames."""
FILTER_CUTOFF = 0.33
"""In cycles per frame. With a Blackman window of that half-width, the stopband includes the Nyquist frequency."""
MIN_FILTER_WEIGHT_RATIO = 0.4
"""The minimum ratio of the sum of the weights to the sum of their magnitudes.

If the samples under the main lobe are missing, the side lobes cancel, and normalising them amplifies the noise.
"""
MIN_DECIMATION_RATIO = 1.1
"""A signal is filtered if the frame step exceeds its step by more than this factor, which allows for clock error."""
MAX_INTERPOLATION_GAP_STEPS = 1.5
"""Two samples this many steps apart, or more, have a missing sample between them and are not interpolated."""
MAX_INTERPOLATION_STEP_RATIO = 2
"""A signal is interpolated if its step is at most this many frame steps."""
LOAD_RESOLVING_STEP_NS = SECOND // 10
"""A signal with this step or a shorter one resolves every load, so it is interpolated at any frame rate."""
MAX_INTERLEAVED_STEP_RATIO = 0.9
"""Rows closer than this fraction of the step may come from different loggers."""

# numba compiles a NumPy scalar as a constant, but has no bit operations for an IntFlag.
_GAP = np.uint8(Flag.GAP)


class FrameAxis(NamedTuple):
    """The timestamp and the nominal step of each frame, in nanoseconds, shape (frame,)."""

    time: np.ndarray
    step_ns: np.ndarray

    def slice_period(self, period: Period) -> FrameAxis:
        """Return the frames in `period`."""
        indices = find_period_indices(self.time, period)
        return FrameAxis(self.time[indices], self.step_ns[indices])


class AlignedFrames(NamedTuple):
    """The response and the flags on a frame axis, shape (channel, frame). A flagged response is NaN."""

    response: np.ndarray
    flags: np.ndarray


def create_logged_axis(signals: Sequence[ConditionedSignal]) -> FrameAxis:
    """Create an axis from the rows of the first signal, and fill its gaps with the rows of each later one."""
    time = np.empty(0, np.int64)
    step_ns = np.empty(0, np.int64)
    for signal in signals:
        new_time = signal.time[_select_frame_rows(signal)]
        if len(time):
            new_time = new_time[~_is_covered(FrameAxis(time, step_ns), new_time)]
        time = np.append(time, new_time)
        step_ns = np.append(step_ns, np.full(len(new_time), signal.step_ns))
        order = np.argsort(time, kind="stable")
        time = time[order]
        step_ns = step_ns[order]
    return FrameAxis(time, step_ns)


def create_regular_axis(signals: Sequence[ConditionedSignal], step_ns: int) -> FrameAxis:
    """Create an axis of evenly spaced frames.

    Args:
        signals: The signals to cover.
        step_ns: The frame step.

    Returns:
        The multiples of `step_ns` that are nearest to a sample of any signal.
    """
    rounded_times = [(signal.time + step_ns // 2) // step_ns * step_ns for signal in signals]
    time = np.unique(np.concatenate(rounded_times))
    return FrameAxis(time, np.full(len(time), step_ns))


def align_signals(signals: Sequence[ConditionedSignal], channels: tuple[str, ...], axis: FrameAxis) -> AlignedFrames:
    """Resample signals onto a frame axis.

    Args:
        signals: The signals. If several hold a channel, each frame comes from the first that has no gap there.
        channels: The channels of the result.
        axis: The frames of the result.

    Returns:
        The response and flags of `channels`. A frame that no signal covers is flagged as a gap.
    """
    response = np.full((len(channels), len(axis.time)), np.nan, np.float32)
    flags = np.full(response.shape, _GAP)
    for index, signal in enumerate(signals):
        resampled = _resample_signal(signal, axis)
        signal_response = reindex_channels(resampled.response, signal.channels, channels)
        signal_flags = reindex_channels(resampled.flags, signal.channels, channels, _GAP)
        if index == 0:
            response = signal_response
            flags = signal_flags
        else:
            is_gap = flags == _GAP
            response = np.where(is_gap, signal_response, response)
            flags = np.where(is_gap, signal_flags, flags)
    return AlignedFrames(response, flags)


def _is_covered(axis: FrameAxis, time: np.ndarray) -> np.ndarray:
    """Return whether each timestamp coincides with a frame, or lies between two consecutive frames with no gap."""
    after = np.minimum(np.searchsorted(axis.time, time), len(axis.time) - 1)
    next_time = axis.time[after]
    previous_time = axis.time[np.maximum(after - 1, 0)]
    has_no_gap = next_time - previous_time < 2 * axis.step_ns[after]
    return (time == next_time) | ((previous_time < time) & (time < next_time) & has_no_gap)


def _select_frame_rows(signal: ConditionedSignal) -> np.ndarray:
    """Return a mask of the rows that are frames. Of interleaved loggers, that of the first channel gives the frames."""
    pair_starts = np.flatnonzero(np.diff(signal.time) < MAX_INTERLEAVED_STEP_RATIO * signal.step_ns)
    in_earlier_row = (signal.flags[:, pair_starts] & _GAP) == 0
    in_later_row = (signal.flags[:, pair_starts + 1] & _GAP) == 0
    is_disjoint = ~(in_earlier_row & in_later_row).any(axis=0)
    earlier_channel = _find_first_channel(in_earlier_row)
    later_channel = _find_first_channel(in_later_row)
    is_frame = np.ones(len(signal.time), bool)
    is_frame[pair_starts[is_disjoint & (earlier_channel > later_channel)]] = False
    is_frame[pair_starts[is_disjoint & (earlier_channel < later_channel)] + 1] = False
    return is_frame


def _find_first_channel(has_reading: np.ndarray) -> np.ndarray:
    """Find the first channel with a reading in each row. A row with none gets the channel count."""
    return np.where(has_reading.any(axis=0), has_reading.argmax(axis=0), len(has_reading))


def _resample_signal(signal: ConditionedSignal, axis: FrameAxis) -> AlignedFrames:
    shape = (len(signal.channels), len(axis.time))
    output = AlignedFrames(np.empty(shape, np.float32), np.empty(shape, np.uint8))
    _interpolate_frames(signal.time, signal.step_ns, signal.response, signal.flags, *axis, *output)
    decimated_frames = np.flatnonzero(axis.step_ns > MIN_DECIMATION_RATIO * signal.step_ns)
    if len(decimated_frames):
        _apply_low_pass(signal.time, signal.response, signal.flags, decimated_frames, *axis, *output)
    return output


@njit(cache=True)
def _interpolate_frames(
    sample_time: np.ndarray,
    sample_step_ns: int,
    sample_response: np.ndarray,
    sample_flags: np.ndarray,
    frame_time: np.ndarray,
    frame_step_ns: np.ndarray,
    frame_response: np.ndarray,
    frame_flags: np.ndarray,
) -> None:
    """Fill each frame with its coincident sample, or else by linear interpolation, or else with the nearest sample."""
    sample_count = len(sample_time)
    next_samples = np.searchsorted(sample_time, frame_time)
    max_gap_ns = MAX_INTERPOLATION_GAP_STEPS * sample_step_ns
    for channel in range(len(sample_response)):
        response = sample_response[channel]
        flags = sample_flags[channel]
        for frame in range(len(frame_time)):
            time_ns = frame_time[frame]
            after = next_samples[frame]
            if after < sample_count and sample_time[after] == time_ns and flags[after] != _GAP:
                frame_response[channel, frame] = np.nan if flags[after] else response[after]
                frame_flags[channel, frame] = flags[after]
                continue

            # The rows of an interleaved logger are gaps in this channel, so the search skips them.
            before = after - 1
            while before >= 0 and flags[before] == _GAP and time_ns - sample_time[before] < max_gap_ns:
                before -= 1
            while after < sample_count and flags[after] == _GAP and sample_time[after] - time_ns < max_gap_ns:
                after += 1
            lag_ns = time_ns - sample_time[before] if before >= 0 and flags[before] != _GAP else np.inf
            lead_ns = sample_time[after] - time_ns if after < sample_count and flags[after] != _GAP else np.inf

            max_step_ns = max(LOAD_RESOLVING_STEP_NS, MAX_INTERPOLATION_STEP_RATIO * frame_step_ns[frame])
            if lag_ns + lead_ns < max_gap_ns and sample_step_ns <= max_step_ns:
                value = (lead_ns * response[before] + lag_ns * response[after]) / (lag_ns + lead_ns)
                flag = flags[before] | flags[after]
            elif min(lag_ns, lead_ns) <= min(frame_step_ns[frame], sample_step_ns) / 2:
                nearest = before if lag_ns <= lead_ns else after
                value = response[nearest]
                flag = flags[nearest]
            else:
                value = np.nan
                flag = _GAP
            frame_response[channel, frame] = np.nan if flag else value
            frame_flags[channel, frame] = flag


@njit(cache=True, error_model="numpy")
def _apply_low_pass(
    sample_time: np.ndarray,
    sample_response: np.ndarray,
    sample_flags: np.ndarray,
    frame_indices: np.ndarray,
    frame_time: np.ndarray,
    frame_step_ns: np.ndarray,
    frame_response: np.ndarray,
    frame_flags: np.ndarray,
) -> None:
    """Replace each unflagged frame by the normalised convolution of the unflagged samples with a windowed sinc."""
    for frame in frame_indices:
        half_width_ns = FILTER_HALF_WIDTH * frame_step_ns[frame]
        start = np.searchsorted(sample_time, frame_time[frame] - half_width_ns)
        stop = np.searchsorted(sample_time, frame_time[frame] + half_width_ns)
        weights = np.empty(stop - start)
        for tap in range(stop - start):
            weights[tap] = _evaluate_kernel((sample_time[start + tap] - frame_time[frame]) / frame_step_ns[frame])

        for channel in range(len(sample_response)):
            if frame_flags[channel, frame]:
                continue
            weighted_sum = 0.0
            weight_sum = 0.0
            absolute_weight_sum = 0.0
            for tap in range(stop - start):
                if not sample_flags[channel, start + tap]:
                    weighted_sum += weights[tap] * sample_response[channel, start + tap]
                    weight_sum += weights[tap]
                    absolute_weight_sum += abs(weights[tap])
            if weight_sum > MIN_FILTER_WEIGHT_RATIO * absolute_weight_sum:
                frame_response[channel, frame] = weighted_sum / weight_sum
            else:
                frame_response[channel, frame] = np.nan
                frame_flags[channel, frame] = _GAP


@njit(cache=True, error_model="numpy")
def _evaluate_kernel(offset_frames: float) -> float:
    """Evaluate the Blackman-windowed sinc at an offset from its peak."""
    angle = np.pi * offset_frames / FILTER_HALF_WIDTH
    blackman_window = 0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle)
    return np.sinc(2 * FILTER_CUTOFF * offset_frames) * blackman_window
