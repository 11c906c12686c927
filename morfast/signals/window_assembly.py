"""Assembly of one window's frames and minute statistics from the conditioned channels of every rate."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from morfast.periods import MINUTE, Period
from morfast.signals.alignment import (
    MIN_DECIMATION_RATIO,
    FrameAxis,
    align_signals,
    create_logged_axis,
    create_regular_axis,
)
from morfast.signals.conditioner import ConditionedSignal
from morfast.signals.filter_loss import compute_logged_ranges, compute_minute_ranges
from morfast.signals.flags import AMBIGUOUS_FLAGS, FLAG_NAMES, Flag
from morfast.signals.minute_statistics import compute_minute_statistics


class AssembledWindow(NamedTuple):
    """The Datasets that conditioning stores for one window.

    Attributes:
        frames: `response` and `flags` on (time, channel). If a flagged sample may be real, `flagged_response` holds
            its response, which for a clipped sample is the level that it is known to exceed.
        minutes: `baseline` and `availability` on (time, channel), and `flagged` on (time, channel, flag). If
            a signal is filtered, `logged_range` and `frame_range` hold the ranges before and after the filter.
        step_ns: The median nominal step of the frames.
    """

    frames: xr.Dataset
    minutes: xr.Dataset
    step_ns: int


def assemble_window(
    responses: Sequence[ConditionedSignal],
    environment: Sequence[ConditionedSignal],
    units: Mapping[str, str],
    period: Period,
    sensors: Collection[str] = (),
    step_ns: int | None = None,
) -> AssembledWindow | None:
    """Align the conditioned signals of one window, and summarise them by minute.

    Args:
        responses: The signals of the structural channels, fastest rate first.
        environment: The signals of the environment channels, which are stored by minute only.
        units: The unit of every channel of the result.
        period: The window.
        sensors: The channels that the model reads.
        step_ns: The step of a regular frame axis. If None, the frames are the rows of the fastest rate that carries
            any of the `sensors`.

    Returns:
        The window's Datasets, or None if it has no frame.
    """
    sensor_signals = [signal for signal in responses if set(signal.channels) & set(sensors)]
    timing_signals = sensor_signals or responses or environment
    if not timing_signals:
        return None
    axis = create_regular_axis(timing_signals, step_ns) if step_ns else create_logged_axis(timing_signals)
    axis = axis.slice_period(period)
    if not len(axis.time):
        return None

    channels = tuple(sorted(units))
    environment_channels = {name for signal in environment for name in signal.channels}
    channel_coords = {
        "channel": list(channels),
        "units": ("channel", [units[name] for name in channels]),
        # The stored name is `temperature`, but the coordinate marks every environment channel.
        "temperature": ("channel", [name in environment_channels for name in channels]),
    }
    dims = ("time", "channel")

    aligned = align_signals(responses, channels, axis)
    frames = xr.Dataset(
        {"response": (dims, aligned.response.T.copy()), "flags": (dims, aligned.flags.T.copy())},
        channel_coords | {"time": axis.time.view("datetime64[ns]")},
    )

    flagged_response = _align_flagged_response(responses, channels, axis, aligned.flags)
    if flagged_response is not None:
        frames["flagged_response"] = (dims, flagged_response.T.copy())

    environment_baselines = [_convert_to_baseline(signal) for signal in environment]
    minute_starts = np.unique(axis.time // MINUTE) * MINUTE
    statistics = compute_minute_statistics([*responses, *environment_baselines], channels, minute_starts)
    minutes = xr.Dataset(
        {
            "baseline": (dims, statistics.baseline.T),
            "availability": (dims, statistics.availability.T.astype(np.float32)),
            "flagged": ((*dims, "flag"), statistics.flag_counts.T),
        },
        channel_coords | {"time": minute_starts.view("datetime64[ns]"), "flag": list(FLAG_NAMES)},
    )
    frame_step_ns = int(np.quantile(axis.step_ns, 0.5, method="lower"))
    if filtered := [signal for signal in responses if frame_step_ns > MIN_DECIMATION_RATIO * signal.step_ns]:
        minutes["logged_range"] = (dims, compute_logged_ranges(filtered, channels, minute_starts).T)
        minutes["frame_range"] = (dims, compute_minute_ranges(axis.time, aligned.response, minute_starts).T)
    return AssembledWindow(frames, minutes, frame_step_ns)


def _align_flagged_response(
    signals: Sequence[ConditionedSignal], channels: tuple[str, ...], axis: FrameAxis, frame_flags: np.ndarray
) -> np.ndarray | None:
    """Return the response of the frames with an ambiguous flag, shape (channel, frame), or None if none has one."""
    is_ambiguous = (frame_flags & np.uint8(AMBIGUOUS_FLAGS)) > 0
    if not is_ambiguous.any():
        return None
    unflagged_signals = []
    for signal in signals:
        is_restored = ((signal.flags & np.uint8(AMBIGUOUS_FLAGS)) > 0) & np.isfinite(signal.response)
        unflagged_signals.append(replace(signal, flags=np.where(is_restored, np.uint8(0), signal.flags)))
    response = np.where(is_ambiguous, align_signals(unflagged_signals, channels, axis).response, np.nan)
    return response if np.isfinite(response).any() else None


def _convert_to_baseline(signal: ConditionedSignal) -> ConditionedSignal:
    """Return an environment signal whose baseline is its reading, with only its gaps and range violations flagged."""
    # A water level or a wind speed may stay constant, saturate or jump, so the checks for gauge faults do not apply.
    flags = signal.flags & np.uint8(Flag.GAP | Flag.RANGE)
    return replace(signal, response=np.zeros_like(signal.response), flags=flags)
