"""Detection of the evenly sampled records in a source, and their assignment to cross-validation folds."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr

from morfast.sensing.readings import compute_time_keys, is_time_axis

STEP_TOLERANCE = 0.3
"""A step that differs from the median step by more than this fraction of it starts a new record."""
MAX_FOLDS = 5
MAX_RECORD_FRACTION = 0.7
"""A record with more than this fraction of the frames is held out in blocks, since too little would be left."""
QUIET_POWER_FRACTION = 0.01
"""A record with less than this fraction of the mean power teaches nothing, so its frames do not count in that."""


class Records(NamedTuple):
    """The runs of consecutive events in a source."""

    interval_ns: float
    slices: list[slice]


class Segment(NamedTuple):
    """Consecutive events of one record that have a complete window, and are held out together."""

    events: slice
    fold: int


def find_records(snapshots: xr.Dataset, variants: np.ndarray) -> Records | None:
    """Split the events at every jump in their `time` and at every change of variant.

    Args:
        snapshots: The source.
        variants: The variant index of each event, shape (event,).

    Returns:
        The records, or None if the events have no increasing `time`.
    """
    if "time" not in snapshots.variables or snapshots["time"].dims != ("event",):
        return None
    time = snapshots["time"].variable.to_index_variable().to_index()
    if not is_time_axis(time):
        return None
    steps_ns = np.diff(compute_time_keys(time))
    if not (steps_ns > 0).any():
        return None
    median_step_ns = np.quantile(steps_ns[steps_ns > 0], 0.5, method="lower")
    is_regular = (np.abs(steps_ns / median_step_ns - 1) <= STEP_TOLERANCE) & (np.diff(variants) == 0)
    if not is_regular.any():
        return None
    edges = np.r_[0, np.flatnonzero(~is_regular) + 1, len(time)].tolist()
    # The mean is exact even if the timestamps are rounded, and the median is not.
    return Records(float(steps_ns[is_regular].mean()), [slice(start, stop) for start, stop in pairwise(edges)])


def split_into_segments(records: Records, half_width: int, readings: np.ndarray) -> list[Segment]:
    """Trim both ends of each record, and assign the remainders to folds in rotation.

    Args:
        records: The records.
        half_width: The number of events to trim from each end.
        readings: The whitened readings, shape (event, channel).
    """
    trimmed = [slice(record.start + half_width, record.stop - half_width) for record in records.slices]
    trimmed = [events for events in trimmed if events.stop > events.start]
    if not trimmed:
        return []
    powers = compute_powers(readings, trimmed)
    active_counts = (powers >= QUIET_POWER_FRACTION * powers.mean()) * [len(readings[events]) for events in trimmed]
    blocks: list[tuple[int, int]] = []
    for events, active_count in zip(trimmed, active_counts, strict=True):
        block_count = MAX_FOLDS if active_count > MAX_RECORD_FRACTION * active_counts.sum() else 1
        blocks += pairwise(np.unique(np.linspace(events.start, events.stop, block_count + 1).astype(int)).tolist())
    return [Segment(slice(start, stop), index % MAX_FOLDS) for index, (start, stop) in enumerate(blocks)]


def compute_powers(readings: np.ndarray, ranges: list[slice]) -> np.ndarray:
    """Return the sum over the channels of their variance in each range of events, relative to that in all events."""
    total_variance = readings.var(axis=0) + 1
    return np.array([(readings[events].var(axis=0) / total_variance).sum() for events in ranges]) + 1e-12
