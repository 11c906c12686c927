"""Identification of modes from a caller's readings or from one logger file."""

from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.modal.identification import MIN_FRAME_COUNT, identify_array_modes
from morfast.modal.preparation import MIN_COVERAGE
from morfast.periods import SECOND
from morfast.sensing.readings import ReadingsInput, compute_time_keys, extract_readings, is_time_axis, list_channels

MAX_JITTER = 0.35
"""An interval is regular if it is within this fraction of a step of a whole number of steps."""
MAX_IRREGULAR_FRACTION = 0.01
MAX_GAP_FRACTION = 0.25
"""If more of the intervals than this are longer than one step, the rate has changed."""
MAX_FRAMES_PER_ROW = 10


def identify_modes(readings: ReadingsInput, max_frequency: float | None = None) -> xr.Dataset:
    """Identify the modes in `readings`. See `morfast.identify_modes`."""
    if max_frequency is not None and not (isinstance(max_frequency, Real) and max_frequency > 0):
        raise InputError(f"max_frequency must be a positive number of Hz, not {max_frequency!r}")
    channels = list_channels(readings)
    if not channels:
        raise InputError("the readings have no channel")
    time, values = extract_readings(readings, channels)
    frames, rate_hz = _place_on_even_grid(time, values)
    modes = identify_array_modes(frames, rate_hz, max_frequency)
    if not modes.is_channel_used.any():
        raise InputError("every channel of the readings is constant, so there is no vibration to identify")
    hertz = {"units": "Hz"}
    return xr.Dataset(
        {
            "frequency": ("mode", modes.frequency, hertz),
            "damping_ratio": ("mode", modes.damping_ratio),
            "frequency_std": ("mode", modes.frequency_std, hertz),
            "damping_ratio_std": ("mode", modes.damping_ratio_std),
            "shape": (("mode", "channel"), modes.shape),
            "shape_std": (("mode", "channel"), modes.shape_std),
        },
        {"mode": np.arange(len(modes.frequency)), "channel": channels},
        {
            "rate_hz": rate_hz,
            "harmonic_frequencies": modes.harmonic_frequency.tolist(),
            "unused_channels": np.array(channels)[~modes.is_channel_used].tolist(),
        },
    )


def _place_on_even_grid(time: pd.Index, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `values` on (frame, channel) with a row of NaN for each absent frame, and the sampling rate in Hz."""
    if not is_time_axis(time) or time.hasnans:
        raise InputError("identifying modes needs a time for every row: index the readings by datetimes or by seconds")
    # The times at which only slower channels have a reading are not frames.
    is_valid = np.isfinite(values)
    valid_counts = is_valid.sum(axis=0)
    rows = np.flatnonzero(is_valid[:, valid_counts >= MIN_COVERAGE * valid_counts.max()].any(axis=1))
    if len(rows) < MIN_FRAME_COUNT:
        raise InputError(f"identifying modes needs at least {MIN_FRAME_COUNT} readings, but there are {len(rows)}")
    time_ns = compute_time_keys(time)
    rows = rows[np.argsort(time_ns[rows], kind="stable")]
    intervals_ns = np.diff(time_ns[rows])
    if not intervals_ns.all():
        raise InputError(
            f"the readings must be evenly sampled, but the time {time[rows[intervals_ns.argmin()]]} repeats"
        )

    step_ns = intervals_ns[np.rint(intervals_ns / np.quantile(intervals_ns, 0.5, method="lower")) == 1].mean()
    step_counts = np.rint(intervals_ns / step_ns).astype(np.int64).clip(1)
    is_irregular = np.abs(intervals_ns / step_ns - step_counts) > MAX_JITTER
    is_gap = step_counts > 1
    for is_uneven, max_fraction in ((is_irregular, MAX_IRREGULAR_FRACTION), (is_gap, MAX_GAP_FRACTION)):
        if is_uneven.mean() > max_fraction:
            raise InputError(
                f"the readings must be evenly sampled, but {is_uneven.mean():.0%} of the intervals differ from the "
                f"step of {step_ns / SECOND:.6g} s, first after {time[rows[is_uneven.argmax()]]}"
            )
    # No correlation spans a gap as long as this, so a longer one would only cost memory.
    frame_indices = np.concatenate([[0], np.cumsum(step_counts.clip(max=len(rows) // 10))])
    if frame_indices[-1] > MAX_FRAMES_PER_ROW * len(rows):
        raise InputError("gaps make up more than 90% of the readings' period; pass one continuous record at a time")
    frames = np.full((values.shape[1], frame_indices[-1] + 1), np.nan).T
    frames[frame_indices] = values[rows]
    return frames, float(SECOND / step_ns)
